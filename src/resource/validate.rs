//! Kubernetes' rules for a Secret, checked here first: the API server's own complaints can quote
//! the data.

use std::collections::BTreeMap;

use serde::de::IgnoredAny;

use crate::types::limits;
use crate::types::secret::Plaintext;

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum SecretError {
    #[error("it has {0} keys, and the limit is {limit}: split it", limit = limits::KEYS_PER_SECRET)]
    TooManyKeys(usize),
    #[error(
        "the type {0} is refused, because such a Secret grants access to the cluster: choose another type"
    )]
    RefusedType(String),
    #[error("the type {secret_type} needs the key {keys}")]
    MissingKeys { secret_type: String, keys: String },
    #[error(
        "the values add up to more than a Secret's limit of {}: split them over several KamusSecrets",
        limits::describe(limits::PLAINTEXT_BYTES)
    )]
    TooLarge,
    #[error("{0} must decrypt to a JSON object, as in Docker's config file")]
    NotDockerConfig(&'static str),
    #[error("ssh-privatekey must not be empty: encrypt the private key")]
    EmptySshKey,
}

pub fn check_count(keys: usize) -> Result<(), SecretError> {
    if keys > limits::KEYS_PER_SECRET { Err(SecretError::TooManyKeys(keys)) } else { Ok(()) }
}

/// Checks that the type is allowed, and that the keys it requires exist.
pub fn check_type(secret_type: &str, has_key: impl Fn(&str) -> bool) -> Result<(), SecretError> {
    let lacks = |keys| SecretError::MissingKeys { secret_type: secret_type.into(), keys };
    let required: &[&str] = match secret_type {
        "kubernetes.io/service-account-token" | "bootstrap.kubernetes.io/token" => {
            return Err(SecretError::RefusedType(secret_type.into()));
        }
        "kubernetes.io/basic-auth" if !has_key("username") && !has_key("password") => {
            return Err(lacks("username or password".into()));
        }
        "kubernetes.io/tls" => &["tls.crt", "tls.key"],
        "kubernetes.io/ssh-auth" => &["ssh-privatekey"],
        other => docker_key(other).map_or(&[], std::slice::from_ref),
    };
    let missing: Vec<_> = required.iter().copied().filter(|key| !has_key(key)).collect();
    if missing.is_empty() { Ok(()) } else { Err(lacks(missing.join(" and the key "))) }
}

pub fn check_size(data: &BTreeMap<String, Plaintext>) -> Result<(), SecretError> {
    let bytes: usize = data.values().map(|value| value.expose().len()).sum();
    if bytes > limits::PLAINTEXT_BYTES { Err(SecretError::TooLarge) } else { Ok(()) }
}

/// Checks the decrypted values.
pub fn check_data(
    secret_type: &str,
    data: &BTreeMap<String, Plaintext>,
) -> Result<(), SecretError> {
    check_size(data)?;
    let value = |key: &str| data.get(key).map(Plaintext::expose).unwrap_or_default();
    if let Some(key) = docker_key(secret_type)
        && serde_json::from_slice::<BTreeMap<String, IgnoredAny>>(value(key)).is_err()
    {
        return Err(SecretError::NotDockerConfig(key));
    }
    if secret_type == "kubernetes.io/ssh-auth" && value("ssh-privatekey").is_empty() {
        return Err(SecretError::EmptySshKey);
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
