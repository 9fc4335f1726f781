//! New KamusSecrets.

use std::path::Path;

use super::options::Options;
use super::plain::{Manifest, PlainSecret};
use super::scope;
use super::size::warn_of_size;
use super::values::PublicHalves;
use crate::command::{CommandError, Console};
use crate::document::render::{Format, render};
use crate::names::is_dns_subdomain;
use crate::repo::defaults;
use crate::repo::encrypter::{Encrypter, to_strings};
use crate::resource::validate::{check_count, check_data, check_type};
use crate::scope::Scope;

/// Returns the text of the new manifests.
pub async fn manifests(
    options: &Options,
    connect: impl AsyncFnOnce() -> Result<Encrypter, CommandError>,
    console: &dyn Console,
) -> Result<(String, PublicHalves), CommandError> {
    // Check everything else first, so that nobody types a secret in vain.
    let empty = options.values.any().then(|| empty_secret(options, console)).transpose()?;
    let encrypter = connect().await?;
    let (secrets, public_halves) = match empty {
        Some(secret) => {
            let recipes: Vec<_> = options.values.recipes.iter().collect();
            let (values, public_halves) = options.values.gather(&recipes, console)?;
            (vec![PlainSecret { values, ..secret }], public_halves)
        }
        None => (options.read_secrets(console)?, Vec::new()),
    };
    let mut manifests = Vec::new();
    for secret in secrets {
        let scope = scope_of(&secret, options, console)?;
        manifests.push(seal(secret, &scope, &encrypter, console).await?);
    }

    let extension = options.into.as_deref().and_then(Path::extension);
    let usual = if extension.is_some_and(|it| it == "json") { Format::Json } else { Format::Yaml };
    Ok((render(&manifests, options.format.unwrap_or(usual))?, public_halves))
}

/// The Secret that the options describe, without its values.
fn empty_secret(options: &Options, console: &dyn Console) -> Result<PlainSecret, CommandError> {
    let stem = options.into.as_deref().and_then(|file| file.file_stem()?.to_str());
    let name = options.name.as_deref().or(stem.filter(|stem| is_dns_subdomain(stem)));
    let secret = PlainSecret {
        name: name.ok_or_else(|| CommandError::usage("pass --name"))?.into(),
        secret_type: options
            .secret_type
            .as_deref()
            .or(options.values.implied_type())
            .map(String::from),
        ..PlainSecret::default()
    };
    scope_of(&secret, options, console).map(|_| secret)
}

fn scope_of(
    secret: &PlainSecret,
    options: &Options,
    console: &dyn Console,
) -> Result<Scope, CommandError> {
    let name = &secret.name;
    let given = options.namespace.as_deref();
    let namespace = match scope::namespace_of_secret(secret.namespace.as_deref(), given) {
        Some(namespace) => namespace.into(),
        None => defaults::namespace(options.into.as_deref())?.ok_or_else(|| {
            CommandError::usage(format!("{name} has no namespace: pass one with -n"))
        })?,
    };
    if let Some(given) = given.filter(|given| *given != namespace) {
        console.warn(&format!(
            "{name} is sealed for its own namespace {namespace}, and not for {given}"
        ));
    }
    Scope::new(&namespace, options.service_account.as_deref().unwrap_or_default())
        .map_err(CommandError::usage)
}

async fn seal(
    mut secret: PlainSecret,
    scope: &Scope,
    encrypter: &Encrypter,
    console: &dyn Console,
) -> Result<Manifest, CommandError> {
    let name = secret.name.clone();
    let secret_type = secret.secret_type.as_deref().unwrap_or_default();
    check_count(secret.values.len())
        .and_then(|()| check_type(secret_type, |key| secret.values.contains_key(key)))
        .and_then(|()| check_data(secret_type, &secret.values))
        .map_err(|problem| CommandError::failed(format!("Secret {name}: {problem}")))?;

    let sealed = to_strings(&encrypter.encrypt_all(scope, &secret.values).await?);
    if !scope.is_prefix() {
        secret.namespace = Some(scope.namespace().into());
    }
    let manifest = secret.manifest(scope.account(), sealed);
    warn_of_size(&name, serde_json::json!(manifest).to_string().len(), console);
    Ok(manifest)
}
