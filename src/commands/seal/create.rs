//! New KamusSecrets.

use std::path::Path;

use super::options::Options;
use super::values::PublicHalves;
use crate::document::render::{Format, render};
use crate::envelope::Claims;
use crate::repo::rules::Policy;
use crate::repo::sealing::amend::scope;
use crate::repo::sealing::encrypter::{Encrypter, to_strings};
use crate::repo::sealing::inspect::inspect;
use crate::repo::sealing::plain::{Manifest, PlainSecret};
use crate::repo::sealing::size::check_size;
use crate::repo::sealing::terms::Terms;
use crate::resource::validate::{check_count, check_data, check_type};
use crate::types::names::{is_dns_subdomain, is_prefix};
use crate::util::command::{CommandError, Console};

const TLS: &str = "kubernetes.io/tls";

/// Returns the text of the new manifests.
pub async fn manifests(
    options: &Options,
    connect: impl AsyncFnOnce(Option<&Policy>) -> Result<Encrypter, CommandError>,
    console: &dyn Console,
) -> Result<(String, PublicHalves), CommandError> {
    // Check everything else first, so that nobody types a secret in vain.
    let policy = options.rules.policy_for_new_values(options.into.as_deref())?;
    let claims_of = |secret: &PlainSecret| claims_of(secret, options, policy.as_ref(), console);
    let empty = options.values.any().then(|| empty_secret(options)).transpose()?;
    let claims = empty.as_ref().map(claims_of).transpose()?;
    let encrypter = connect(policy.as_ref()).await?;
    let (secrets, public_halves) = match empty.zip(claims) {
        Some((secret, claims)) => {
            encrypter.check(&claims)?;
            let recipes: Vec<_> = options.values.recipes.iter().collect();
            let (values, public_halves) = options.values.gather(&recipes, console)?;
            (vec![PlainSecret { values, ..secret }], public_halves)
        }
        None => (options.read_secrets(console)?, Vec::new()),
    };
    let mut manifests = Vec::new();
    for secret in secrets {
        let claims = claims_of(&secret)?;
        manifests.push(seal(secret, &claims, &encrypter, console).await?);
    }

    let extension = options.into.as_deref().and_then(Path::extension);
    let usual = if extension.is_some_and(|it| it == "json") { Format::Json } else { Format::Yaml };
    Ok((render(&manifests, options.format.unwrap_or(usual))?, public_halves))
}

/// The Secret that the options describe, without its values.
fn empty_secret(options: &Options) -> Result<PlainSecret, CommandError> {
    let stem = options.into.as_deref().and_then(|file| file.file_stem()?.to_str());
    let name = options.name.as_deref().or(stem.filter(|stem| is_dns_subdomain(stem)));
    Ok(PlainSecret {
        name: name
            .ok_or_else(|| CommandError::usage("the KamusSecret needs a name, so pass --name"))?
            .into(),
        secret_type: options
            .secret_type
            .as_deref()
            .or(options.values.implied_type())
            .map(String::from),
        ..PlainSecret::default()
    })
}

fn claims_of(
    secret: &PlainSecret,
    options: &Options,
    policy: Option<&Policy>,
    console: &dyn Console,
) -> Result<Claims, CommandError> {
    let name = &secret.name;
    let given = options.namespaces.as_ref();
    let namespaces = match scope::namespaces_of_secret(secret.namespace.as_deref(), given) {
        Some(namespaces) => namespaces,
        None => options.rules.namespaces(options.into.as_deref())?.ok_or_else(|| {
            CommandError::usage(format!("{name} has no namespace: pass one with -n"))
        })?,
    };
    if let Some(given) = given.filter(|given| **given != namespaces) {
        console.warn(&format!(
            "{name} is sealed for its own namespace {namespaces}, and not for {given}"
        ));
    }
    let terms = Terms {
        namespaces,
        account: options.service_account.as_deref().unwrap_or_default(),
        secret: options.binds_name(policy).then(|| name.clone()),
        expires_on: options.expires_on,
    };
    terms.claims(policy)
}

async fn seal(
    mut secret: PlainSecret,
    claims: &Claims,
    encrypter: &Encrypter,
    console: &dyn Console,
) -> Result<Manifest, CommandError> {
    let name = secret.name.clone();
    let secret_type = secret.secret_type.as_deref().unwrap_or_default();
    check_count(secret.values.len())
        .and_then(|()| check_type(secret_type, |key| secret.values.contains_key(key)))
        .and_then(|()| check_data(secret_type, &secret.values))
        .map_err(|problem| CommandError::failed(format!("Secret {name}: {problem}")))?;

    inspect(&name, &secret.values, console)?;
    if secret_type.is_empty() && check_type(TLS, |key| secret.values.contains_key(key)).is_ok() {
        console.note(&format!(
            "{name} has tls.crt and tls.key, and is of type Opaque. An Ingress or a Gateway needs \
             --type {TLS}"
        ));
    }
    let sealed = to_strings(&encrypter.encrypt_all(claims, &secret.values).await?);
    // Under a prefix a Secret keeps its namespace. A manifest for several names none of them.
    if !claims.namespaces.only().is_some_and(is_prefix) {
        secret.namespace = claims.namespaces.name().map(String::from);
    }
    let manifest = secret.manifest(claims.account(), sealed);
    let warning = check_size(&name, &serde_json::json!(manifest)).map_err(CommandError::failed)?;
    warning.iter().for_each(|warning| console.warn(warning));
    Ok(manifest)
}
