//! New KamusSecrets.

use std::path::Path;
use std::slice;

use super::options::Options;
use super::values::PublicHalves;
use crate::document::objects;
use crate::document::render::{Format, render};
use crate::envelope::Claims;
use crate::files::atomic;
use crate::repo::deployments::Destinations;
use crate::repo::rules::Policy;
use crate::repo::sealing::amend::scope;
use crate::repo::sealing::encrypter::{Encrypter, to_strings};
use crate::repo::sealing::inspect::inspect;
use crate::repo::sealing::plain::{Manifest, PlainSecret};
use crate::repo::sealing::size::check_size;
use crate::repo::sealing::terms::Terms;
use crate::resource::Strings;
use crate::resource::validate::{check_count, check_data, check_type};
use crate::types::names::{is_dns_subdomain, is_prefix};
use crate::util::command::{CommandError, Console};
use crate::util::text::shown;

const TLS: &str = "kubernetes.io/tls";

/// Returns the text of the new manifests.
pub async fn manifests(
    options: &Options,
    connect: impl AsyncFnOnce(Option<&Policy>) -> Result<Encrypter, CommandError>,
    console: &dyn Console,
) -> Result<(String, PublicHalves), CommandError> {
    // Check everything else first, so that nobody types a secret in vain.
    let policy = options.rules.policy_for_new_values(options.into.as_deref())?;
    let claims_of = |secrets: &[PlainSecret]| {
        let all = secrets.iter().map(|secret| claims_of(secret, options, policy.as_ref(), console));
        let all = all.collect::<Result<Vec<_>, _>>()?;
        match options.into.as_deref() {
            Some(file) if options.binds_name(policy.as_ref()) => {
                bind_as_deployed(file, secrets, all)
            }
            _ => Ok(all),
        }
    };
    let empty = options.values.any().then(|| empty_secret(options)).transpose()?;
    let claims = empty.as_ref().map(|secret| claims_of(slice::from_ref(secret))).transpose()?;
    let encrypter = connect(policy.as_ref()).await?;
    let (secrets, claims, public_halves) = match empty.zip(claims) {
        Some((secret, claims)) => {
            claims.iter().try_for_each(|claims| encrypter.check(claims))?;
            let recipes: Vec<_> = options.values.recipes.iter().collect();
            let (values, public_halves) = options.values.gather(&recipes, console)?;
            (vec![PlainSecret { values, ..secret }], claims, public_halves)
        }
        None => {
            let secrets = options.read_secrets(console)?;
            let claims = claims_of(&secrets)?;
            (secrets, claims, Vec::new())
        }
    };
    let mut manifests = Vec::new();
    for (secret, claims) in secrets.into_iter().zip(claims) {
        manifests.push(seal(secret, &claims, &encrypter, console).await?);
    }

    let format = options.format.or(options.into.as_deref().map(format_of));
    Ok((render(&manifests, format.unwrap_or(Format::Yaml))?, public_halves))
}

fn format_of(file: &Path) -> Format {
    if file.extension().is_some_and(|it| it == "json") { Format::Json } else { Format::Yaml }
}

/// A kustomization may list the new file already, and rename what it holds. Only a file that exists
/// can be rendered, so for that moment it holds the KamusSecrets with no values.
fn bind_as_deployed(
    file: &Path,
    secrets: &[PlainSecret],
    claims: Vec<Claims>,
) -> Result<Vec<Claims>, CommandError> {
    let without_values = secrets.iter().zip(&claims).map(|(secret, claims)| {
        let namespace = claims.namespaces.name().map(String::from);
        PlainSecret { name: secret.name.clone(), namespace, ..PlainSecret::default() }
            .manifest(None, Strings::new())
    });
    let text = render(&Vec::from_iter(without_values), format_of(file))?;
    let objects = objects::parse(&text)?;
    let names = atomic::with_content(file, text.as_bytes(), || {
        let all = Destinations::of_file(file)?;
        let names = objects
            .iter()
            .zip(secrets)
            .map(|(object, secret)| all.secret_name(file, object, &secret.name).map(String::from));
        names.collect::<Result<Vec<_>, _>>()
    })?;
    let names = names.map_err(|error| CommandError::failed(format!("{}: {error}", shown(file))))?;
    claims.into_iter().zip(names).map(|(claims, name)| Ok(claims.bound_to(Some(&name))?)).collect()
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
