//! Kubernetes' rules for a Secret, checked here first: the API server's own complaints can quote
//! the data.

use std::collections::BTreeMap;

use serde::de::IgnoredAny;

use crate::types::limits;
use crate::types::secret::Plaintext;

pub fn check_count(keys: usize) -> Result<(), String> {
    let limit = limits::KEYS_PER_SECRET;
    if keys > limit {
        return Err(format!("it has {keys} keys, and the limit is {limit}: split it"));
    }
    Ok(())
}

/// Checks that the type is allowed, and that the keys it requires exist.
pub fn check_type(secret_type: &str, has_key: impl Fn(&str) -> bool) -> Result<(), String> {
    let required: &[&str] = match secret_type {
        "kubernetes.io/service-account-token" | "bootstrap.kubernetes.io/token" => {
            return Err(format!(
                "the type {secret_type} is refused, because such a Secret grants access to the \
                 cluster: choose another type"
            ));
        }
        "kubernetes.io/basic-auth" if !has_key("username") && !has_key("password") => {
            return Err(format!("the type {secret_type} needs the key username or password"));
        }
        "kubernetes.io/tls" => &["tls.crt", "tls.key"],
        "kubernetes.io/ssh-auth" => &["ssh-privatekey"],
        other => docker_key(other).map_or(&[], std::slice::from_ref),
    };
    let missing: Vec<_> = required.iter().copied().filter(|key| !has_key(key)).collect();
    if missing.is_empty() {
        return Ok(());
    }
    Err(format!("the type {secret_type} needs the key {}", missing.join(" and the key ")))
}

pub fn check_size(data: &BTreeMap<String, Plaintext>) -> Result<(), String> {
    if data.values().map(|value| value.expose().len()).sum::<usize>() > limits::PLAINTEXT_BYTES {
        return Err(format!(
            "the values add up to more than a Secret's limit of {}: split them over several \
             KamusSecrets",
            limits::describe(limits::PLAINTEXT_BYTES)
        ));
    }
    Ok(())
}

/// Checks the decrypted values.
pub fn check_data(secret_type: &str, data: &BTreeMap<String, Plaintext>) -> Result<(), String> {
    check_size(data)?;
    let value = |key: &str| data.get(key).map(Plaintext::expose).unwrap_or_default();
    if let Some(key) = docker_key(secret_type)
        && serde_json::from_slice::<BTreeMap<String, IgnoredAny>>(value(key)).is_err()
    {
        return Err(format!("{key} must decrypt to a JSON object, as in Docker's config file"));
    }
    if secret_type == "kubernetes.io/ssh-auth" && value("ssh-privatekey").is_empty() {
        return Err("ssh-privatekey must not be empty: encrypt the private key".into());
    }
    Ok(())
}

fn docker_key(secret_type: &str) -> Option<&'static &'static str> {
    match secret_type {
        "kubernetes.io/dockerconfigjson" => Some(&".dockerconfigjson"),
        "kubernetes.io/dockercfg" => Some(&".dockercfg"),
        _ => None,
    }
}
