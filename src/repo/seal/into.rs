//! `seal --into`, on a file that exists.

use std::collections::BTreeSet;
use std::fmt::Display;
use std::path::Path;

use super::generate::Recipe;
use super::options::Options;
use super::regenerate::due_recipes;
use super::scope;
use super::size::warn_of_size;
use super::values::{PublicHalves, Values};
use crate::command::{CommandError, Console};
use crate::document::node::Node;
use crate::document::objects::{self, is_kind, name_and_namespace};
use crate::document::{Diagnostic, edit, kamus_secret};
use crate::envelope::{Envelope, Header};
use crate::files::atomic;
use crate::files::input::{FileError, Input};
use crate::kms::reference::is_same_key;
use crate::names::{matches_namespace, showable_key};
use crate::repo::defaults;
use crate::repo::encrypter::{Encrypter, to_strings};
use crate::resource::validate::check_size;
use crate::resource::{KIND, KamusSecret, SecretSpec, Strings};
use crate::scope::Scope;
use crate::text::abbreviate;

/// The names of keys.
pub struct Changes {
    pub added: Vec<String>,
    pub replaced: Vec<String>,
    pub removed: Vec<String>,
}

pub async fn edit(
    file: &Path,
    options: &Options,
    connect: impl AsyncFnOnce() -> Result<Encrypter, CommandError>,
    console: &dyn Console,
) -> Result<(Changes, PublicHalves), CommandError> {
    let input = Input::File(file.into());
    let failed = |problem: &dyn Display| CommandError::failed(format!("{input}: {problem}"));
    let (text, encoding) = input.text_and_encoding()?;
    let objects = objects::parse(&text).map_err(|error| failed(&Diagnostic::from(error)))?;
    let (position, object) = choose(&objects, options).map_err(|problem| failed(&problem))?;
    let keys: BTreeSet<_> = object.values().map(|(_, entry)| entry.name()).collect();
    if let Some(key) = options.remove.iter().find(|key| !keys.contains(key.as_str())) {
        return Err(failed(&format!("there is no key {} to remove", showable_key(key))));
    }
    let old_type = object.text_at(&["type"]).unwrap_or("Opaque");
    if options.secret_type.as_ref().is_some_and(|new| new != old_type) || options.format.is_some() {
        return Err(CommandError::usage(
            "--into changes only values, so it keeps the file's type and format",
        ));
    }
    read(object, &input)?;

    let only_removes =
        !options.remove.is_empty() && !options.values.any() && options.manifests.is_empty();
    let (sealed, public_halves) = if only_removes {
        (Strings::new(), PublicHalves::new())
    } else {
        let old = object.values().filter_map(|(_, entry)| entry.value.text()?.parse().ok());
        let headers: Vec<_> = old.map(|value: Envelope| value.header().clone()).collect();
        let scope = scope_of(object, &headers, options).map_err(|problem| failed(&problem))?;
        let recipes = due_recipes(&options.values.recipes, &options.regenerate, &keys, console)?;
        let encrypter = connect().await?;
        let (values, public_halves) = new_values(options, &recipes, &scope, console)?;
        let values = if options.replace_only {
            only_existing(values, &keys, console).map_err(|problem| failed(&problem))?
        } else {
            values
        };
        let new = encrypter.encrypt_all(&scope, &values).await?;
        if let Some(value) = new.values().next().filter(|_| !options.allow_other_key) {
            check_same_key(&encrypter, value.header(), &headers)
                .await
                .map_err(|problem| failed(&problem))?;
        }
        (to_strings(&new), public_halves)
    };

    let edited =
        edit::edit(&text, position, &sealed, &options.remove).map_err(|error| failed(&error))?;
    let (spec, _) = SecretSpec::read(&read(&edited.object, &input)?)
        .map_err(|invalid| failed(&invalid.message))?;
    warn_of_size(&spec.id.name, edited.object.to_json().to_string().len(), console);
    if edited.text != *text {
        atomic::replace(file, &encoding.encode(&text), &encoding.encode(&edited.text))?;
    }
    let (replaced, added) = sealed.into_keys().partition(|key| keys.contains(key.as_str()));
    Ok((Changes { added, replaced, removed: options.remove.clone() }, public_halves))
}

/// The KamusSecret to edit, and its position among `objects`.
fn choose<'a>(objects: &'a [Node], options: &Options) -> Result<(usize, &'a Node), String> {
    let has = |object: &Node, field, wanted: &Option<String>| {
        wanted.is_none() || object.text_at(&["metadata", field]) == wanted.as_deref()
    };
    let ours = objects.iter().enumerate().filter(|(_, object)| is_kind(object, KIND));
    let mut found: Vec<_> = ours.filter(|(_, object)| has(object, "name", &options.name)).collect();
    if found.len() > 1 {
        found.retain(|(_, object)| has(object, "namespace", &options.namespace));
        if found.len() != 1 {
            return Err(
                "it holds several KamusSecrets: choose one with --name, and -n if need be".into()
            );
        }
    }
    let named = options.name.as_ref().map(|name| format!(" named {name}")).unwrap_or_default();
    found.pop().ok_or(format!("it holds no KamusSecret{named}"))
}

fn scope_of(object: &Node, headers: &[Header], options: &Options) -> Result<Scope, String> {
    let account = object.text_at(&["serviceAccount"]).unwrap_or_default();
    let account = scope::account_of_kamus_secret(account, options.service_account.as_deref())?;
    let own = name_and_namespace(object).ok().and_then(|(_, namespace)| namespace);
    let of_values = headers.iter().map(|header| header.scope.namespace()).collect();
    let namespace =
        match scope::namespace_of_kamus_secret(own, &of_values, options.namespace.as_deref())? {
            Some(namespace) => namespace.into(),
            None => defaults::namespace(options.into.as_deref())
                .map_err(|error| error.to_string())?
                .ok_or("it names no namespace: pass one with -n")?,
        };
    Scope::new(&namespace, account).map_err(|error| error.to_string())
}

fn new_values(
    options: &Options,
    recipes: &[&Recipe],
    scope: &Scope,
    console: &dyn Console,
) -> Result<(Values, PublicHalves), CommandError> {
    let (values, public_halves) = if options.values.any() {
        options.values.gather(recipes, console)?
    } else {
        let Ok([secret]) = <[_; 1]>::try_from(options.read_secrets(console)?) else {
            return Err(CommandError::failed(
                "--into takes the values of one Secret, and there are several",
            ));
        };
        let namespace = scope.namespace();
        if let Some(own) = secret.namespace.filter(|own| !matches_namespace(namespace, own)) {
            console.warn(&format!("the values of a Secret in {own} are sealed for {namespace}"));
        }
        (secret.values, PublicHalves::new())
    };
    if let Some(key) = options.remove.iter().find(|key| values.contains_key(*key)) {
        return Err(CommandError::usage(format!("{key} is both set and removed")));
    }
    check_size(&values).map_err(CommandError::failed)?;
    Ok((values, public_halves))
}

/// A live Secret also holds what templates, merges and webhooks have put there.
fn only_existing(
    mut values: Values,
    keys: &BTreeSet<&str>,
    console: &dyn Console,
) -> Result<Values, &'static str> {
    values.retain(|key, _| keys.contains(key.as_str()));
    if values.is_empty() {
        return Err("it has none of the given keys, so --replace-only leaves nothing to seal");
    }
    let kept: Vec<_> = keys
        .iter()
        .filter(|key| !values.contains_key(**key))
        .map(|key| showable_key(key))
        .collect();
    if !kept.is_empty() {
        console.warn(&format!("no new value was given for {}", abbreviate(&kept)));
    }
    Ok(values)
}

fn read(object: &Node, input: &Input) -> Result<KamusSecret, FileError> {
    // Any namespace will do here, since `scope_of` checks the real one.
    kamus_secret::read(object, Some("any"))
        .map_err(|mut diagnostics| input.invalid(diagnostics.remove(0)))
}

/// A file whose values need the keys of two clusters opens in neither.
async fn check_same_key(encrypter: &Encrypter, new: &Header, old: &[Header]) -> Result<(), String> {
    let new = new.key.reference();
    for header in old {
        if is_same_key(header.key.reference(), new) || encrypter.can_decrypt(&header.key).await {
            return Ok(());
        }
    }
    old.first().map_or(Ok(()), |old| {
        Err(format!(
            "its values are under the key {}, and this would use {new}. Check the context or the \
             public key. If the cluster's key was rotated, run `kamus reencrypt`, or pass \
             --allow-other-key",
            old.key.reference(),
        ))
    })
}
