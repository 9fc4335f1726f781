//! `seal --into`, on a file that exists.

use std::collections::BTreeSet;
use std::fmt::Display;
use std::path::Path;

use super::generate::Recipe;
use super::inspect::inspect;
use super::options::Options;
use super::regenerate::due_recipes;
use super::values::{PublicHalves, Values};
use super::{same_keys, scope};
use crate::command::{CommandError, Console};
use crate::document::node::Node;
use crate::document::objects::{self, is_kind, name_and_namespace, target_name};
use crate::document::{Diagnostic, edit, kamus_secret};
use crate::envelope::{Claims, Envelope, Kem, Suite};
use crate::files::atomic;
use crate::files::input::{FileError, Input};
use crate::names::showable_key;
use crate::repo::config::Policy;
use crate::repo::encrypter::{Encrypter, to_strings};
use crate::repo::terms::Terms;
use crate::repo::{defaults, size};
use crate::resource::validate::check_size;
use crate::resource::{KIND, KamusSecret, SecretSpec, Strings};
use crate::scope::Namespaces;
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
    connect: impl AsyncFnOnce(Option<&Policy>) -> Result<Encrypter, CommandError>,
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
        seal_values(&input, object, &keys, options, connect, console).await?
    };

    let edited =
        edit::edit(&text, position, &sealed, &options.remove).map_err(|error| failed(&error))?;
    let (spec, _) = SecretSpec::read(&read(&edited.object, &input)?)
        .map_err(|invalid| failed(&invalid.message))?;
    let warning = size::check_size(&spec.id.name, &edited.object.to_json())
        .map_err(|problem| failed(&problem))?;
    warning.iter().for_each(|warning| console.warn(warning));
    if edited.text != *text {
        atomic::replace(file, &encoding.encode(&text), &encoding.encode(&edited.text))?;
    }
    let (replaced, added) = sealed.into_keys().partition(|key| keys.contains(key.as_str()));
    Ok((Changes { added, replaced, removed: options.remove.clone() }, public_halves))
}

/// Returns the new ciphertexts for `object`, which has `keys` already.
async fn seal_values(
    input: &Input,
    object: &Node,
    keys: &BTreeSet<&str>,
    options: &Options,
    connect: impl AsyncFnOnce(Option<&Policy>) -> Result<Encrypter, CommandError>,
    console: &dyn Console,
) -> Result<(Strings, PublicHalves), CommandError> {
    let failed = |problem: String| CommandError::failed(format!("{input}: {problem}"));
    let policy = defaults::policy(input.path())?;
    let old = object.values().filter_map(|(_, entry)| entry.value.text()?.parse().ok());
    let old: Vec<Envelope> = old.collect();
    let terms = terms(object, &old, options, policy.as_ref()).map_err(failed)?;
    let mut claims = terms.claims(policy.as_ref())?;
    if old.iter().any(|value| value.suite() == Suite::Multi) {
        claims = claims.dated();
    }
    let recipes = due_recipes(&options.values.recipes, &options.regenerate, keys, console)?;
    let mut encrypter = connect(policy.as_ref()).await?;
    encrypter.check(&claims)?;
    if let Encrypter::Key(_, kem) = &mut encrypter {
        *kem = Kem::new(old.iter().any(Envelope::is_post_quantum));
    }

    let (mut values, public_halves) = new_values(options, &recipes, &claims, console)?;
    if options.replace_only {
        values = only_existing(values, keys, console).map_err(|problem| failed(problem.into()))?;
    }
    inspect(&input.to_string(), &values, console)?;
    let new = encrypter.encrypt_all(&claims, &values).await?;
    // Under a rule, the keys are the rule's.
    if let Some(value) = new.values().next().filter(|_| policy.is_none()) {
        if !options.allow_other_key {
            same_keys::check(&encrypter, value, &old).await.map_err(failed)?;
        }
        for warning in same_keys::warnings(value, &old) {
            console.warn(&format!("{input} {warning}"));
        }
    }
    Ok((to_strings(&new), public_halves))
}

/// The KamusSecret to edit, and its position among `objects`.
fn choose<'a>(objects: &'a [Node], options: &Options) -> Result<(usize, &'a Node), String> {
    let has = |object: &Node, field, wanted: Option<&str>| {
        wanted.is_none() || object.text_at(&["metadata", field]) == wanted
    };
    let ours = objects.iter().enumerate().filter(|(_, object)| is_kind(object, KIND));
    let mut found: Vec<_> =
        ours.filter(|(_, object)| has(object, "name", options.name.as_deref())).collect();
    if found.len() > 1 {
        let namespace = options.namespaces.as_ref().map(Namespaces::to_string);
        found.retain(|(_, object)| has(object, "namespace", namespace.as_deref()));
        if found.len() != 1 {
            return Err(
                "it holds several KamusSecrets: choose one with --name, and -n if need be".into()
            );
        }
    }
    let named = options.name.as_ref().map(|name| format!(" named {name}")).unwrap_or_default();
    found.pop().ok_or(format!("it holds no KamusSecret{named}"))
}

/// New values follow the `old` ones in their scope, and in being bound to a name.
fn terms<'a>(
    object: &'a Node,
    old: &[Envelope],
    options: &Options,
    policy: Option<&Policy>,
) -> Result<Terms<'a>, String> {
    let account = object.text_at(&["serviceAccount"]).unwrap_or_default();
    let account = scope::account_of_kamus_secret(account, options.service_account.as_deref())?;
    let own = name_and_namespace(object).ok().and_then(|(_, namespace)| namespace);
    let of_values = old.iter().map(|value| value.claims().namespaces.clone()).collect();
    let namespaces =
        match scope::namespaces_of_kamus_secret(own, &of_values, options.namespaces.as_ref())? {
            Some(namespaces) => namespaces,
            None => defaults::namespaces(options.into.as_deref())
                .map_err(|error| error.to_string())?
                .ok_or("it names no namespace: pass one with -n")?,
        };
    let was_bound = old.iter().any(|value| value.claims().secret().is_some());
    let stays_bound = was_bound && policy.is_none_or(|policy| policy.bind_name != Some(false));
    let secret = target_name(object).filter(|_| stays_bound || options.binds_name(policy));
    Ok(Terms { namespaces, account, secret, expires_on: options.expires_on })
}

fn new_values(
    options: &Options,
    recipes: &[&Recipe],
    claims: &Claims,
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
        let namespaces = &claims.namespaces;
        if let Some(own) = secret.namespace.filter(|own| !namespaces.covers(own)) {
            console.warn(&format!("the values of a Secret in {own} are sealed for {namespaces}"));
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
    // Any namespace will do here, since `terms` checks the real one.
    kamus_secret::read(object, Some("any"))
        .map_err(|mut diagnostics| input.invalid(diagnostics.remove(0)))
}
