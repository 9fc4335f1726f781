//! `seal --into`, on a file that exists.

use std::collections::BTreeSet;
use std::path::Path;

use super::values::Values;
use super::{Args, encrypt_all, texts, warn_of_size};
use crate::cli::args::encrypter::Encrypter;
use crate::cli::error::CliError;
use crate::cli::{defaults, tell};
use crate::document::edit;
use crate::document::node::Node;
use crate::document::objects::{self, Diagnostic, ManifestError, is_kind, name_and_namespace};
use crate::envelope::{Envelope, Header};
use crate::files::atomic;
use crate::files::input::Input;
use crate::kms::reference::is_same_key;
use crate::names::{matches_namespace, showable_key};
use crate::repo::seal::generate::{Kind, Recipe};
use crate::resource::validate::check_size;
use crate::resource::{KIND, KamusSecret, SecretSpec, Strings};
use crate::scope::Scope;

impl Args {
    pub(super) async fn edit(&self, file: &Path) -> Result<(), CliError> {
        let input = Input::File(file.into());
        let failed =
            |problem: &dyn std::fmt::Display| CliError::failed(format!("{input}: {problem}"));
        let (text, encoding) = input.text_and_encoding()?;
        let objects = objects::objects(&text).map_err(|error| failed(&Diagnostic::from(error)))?;
        let (position, object) = self.choose(&objects).map_err(|problem| failed(&problem))?;
        let keys: BTreeSet<_> = object.values().map(|(_, entry)| entry.name()).collect();
        if let Some(key) = self.remove.iter().find(|key| !keys.contains(key.as_str())) {
            return Err(failed(&format!("there is no key {} to remove", showable_key(key))));
        }
        let old_type = object.text_at(&["type"]).unwrap_or("Opaque");
        if self.secret_type.as_ref().is_some_and(|new| new != old_type) || self.output.is_some() {
            return Err(CliError::misuse(
                "--into changes only values, so it keeps the file's type and format",
            ));
        }
        read(object, &input)?;

        let (mut sealed, mut public) = (Strings::new(), Vec::new());
        if self.values.any() || !self.file.is_empty() || self.remove.is_empty() {
            let values = object.values().filter_map(|(_, entry)| entry.value.text()?.parse().ok());
            let headers: Vec<_> = values.map(|value: Envelope| value.header().clone()).collect();
            let scope = self.scope_of(object, &headers).map_err(|problem| failed(&problem))?;
            let (recipes, encrypter) =
                (self.due_recipes(&keys)?, self.encrypter.connect(Some(file)).await?);
            let values;
            (values, public) = self.new_values(&recipes, &scope)?;
            let new = encrypt_all(&encrypter, &scope, &values).await?;
            if let Some((_, value)) = new.first().filter(|_| !self.allow_other_key) {
                same_cluster(&encrypter, value.header(), &headers)
                    .await
                    .map_err(|problem| failed(&problem))?;
            }
            sealed = texts(&new);
        }

        let edited =
            edit::edit(&text, position, &sealed, &self.remove).map_err(|error| failed(&error))?;
        let after =
            objects::objects(&edited).map_err(|error| failed(&error))?.swap_remove(position);
        let (spec, _) =
            SecretSpec::read(&read(&after, &input)?).map_err(|invalid| failed(&invalid.message))?;
        warn_of_size(&spec.id.name, after.to_json().to_string().len());
        if edited != *text {
            atomic::replace(file, &encoding.encode(&text), &encoding.encode(&edited))?;
        }

        let (replaced, added): (Vec<_>, Vec<_>) =
            sealed.into_keys().partition(|key| keys.contains(key.as_str()));
        for (verb, keys) in [("added", &added), ("replaced", &replaced), ("removed", &self.remove)]
        {
            if !keys.is_empty() {
                tell(format_args!("{input}: {verb} {}", keys.join(", ")));
            }
        }
        public.iter().for_each(tell);
        Ok(())
    }

    fn choose<'a>(&self, objects: &'a [Node]) -> Result<(usize, &'a Node), String> {
        let has = |object: &Node, field, wanted: &Option<String>| {
            wanted.is_none() || object.text_at(&["metadata", field]) == wanted.as_deref()
        };
        let ours = objects.iter().enumerate().filter(|(_, object)| is_kind(object, KIND));
        let mut found: Vec<_> =
            ours.filter(|(_, object)| has(object, "name", &self.name)).collect();
        if found.len() > 1 {
            found.retain(|(_, object)| has(object, "namespace", &self.namespace));
            if found.len() != 1 {
                return Err(
                    "it holds several KamusSecrets: choose one with --name, and -n if need be"
                        .into(),
                );
            }
        }
        let named = self.name.as_ref().map(|name| format!(" named {name}")).unwrap_or_default();
        found.pop().ok_or(format!("it holds no KamusSecret{named}"))
    }

    /// The manifest's own, or the prefix for which its values were encrypted.
    fn scope_of(&self, object: &Node, headers: &[Header]) -> Result<Scope, String> {
        let account = object.text_at(&["serviceAccount"]).unwrap_or_default();
        if self.service_account.as_ref().is_some_and(|given| given != account) {
            return Err("-a differs from its serviceAccount. Leave -a out".into());
        }
        let own = name_and_namespace(object).ok().and_then(|(_, namespace)| namespace);
        let mut used: BTreeSet<_> = headers.iter().map(|header| header.scope.namespace()).collect();
        let agreed = used.pop_first().filter(|_| used.is_empty());
        let agreed = agreed.filter(|agreed| own.is_none_or(|own| matches_namespace(agreed, own)));
        let namespace = match (&self.namespace, agreed.or(own)) {
            (Some(given), Some(its))
                if !matches_namespace(its, given) && !matches_namespace(given, its) =>
            {
                return Err(format!(
                    "it is for the namespace {its}, not for {given}. Leave -n out"
                ));
            }
            (Some(given), _) if own.is_some_and(|own| !matches_namespace(given, own)) => {
                return Err(format!("it is not in the namespace {given}. Leave -n out"));
            }
            (Some(given), Some(its)) if matches_namespace(its, given) => its.into(),
            (Some(given), _) => given.clone(),
            (None, Some(its)) => its.into(),
            (None, None) => defaults::namespace(self.into.as_deref())
                .map_err(|error| error.to_string())?
                .ok_or("it names no namespace: pass one with -n")?,
        };
        // A KamusSecret for `default` opens values that name no account.
        Scope::new(&namespace, if account == "default" { "" } else { account })
            .map_err(|error| error.to_string())
    }

    /// The recipes whose keys are absent, or are to be made again.
    fn due_recipes(&self, keys: &BTreeSet<&str>) -> Result<Vec<&Recipe>, CliError> {
        let all = self.values.recipes();
        if !self.regenerate.iter().all(|key| all.iter().any(|recipe| recipe.key == *key)) {
            return Err(CliError::misuse(
                "--regenerate KEY needs --generate KEY=KIND, which says how",
            ));
        }
        let mut due = Vec::new();
        for recipe in &all {
            let (key, parts) = (&recipe.key, recipe.keys());
            match parts.iter().filter(|part| keys.contains(part.as_str())).count() {
                present if present == 0 || self.regenerate.contains(key) => due.push(*recipe),
                present if present == parts.len() => {
                    tell(format_args!("note: kept {key}. To replace it, pass --regenerate {key}"))
                }
                _ => {
                    let parts = parts.join(" and ");
                    return Err(CliError::failed(format!(
                        "only one of {parts} exists. To replace it, pass --regenerate {key}"
                    )));
                }
            }
        }

        let is_in_chain =
            |recipe: &&&Recipe| matches!(recipe.kind, Kind::Ca { .. } | Kind::Tls { .. });
        let renewed = due.iter().filter(is_in_chain).count();
        let has_authority = all.iter().any(|recipe| matches!(recipe.kind, Kind::Ca { .. }));
        if has_authority && renewed != 0 && renewed != all.iter().filter(is_in_chain).count() {
            return Err(CliError::failed(
                "a sealed ca cannot sign, so it and its tls certificates are made together: pass \
                 --regenerate for each that exists",
            ));
        }
        let remade: Vec<_> = due.iter().flat_map(|recipe| recipe.keys()).collect();
        let other = keys
            .iter()
            .find(|key| key.ends_with(".crt") && !remade.iter().any(|made| made == *key));
        if let Some(other) = other.filter(|_| renewed > 0) {
            tell(format_args!(
                "warning: {other} stays, and is in no chain with what is generated now"
            ));
        }
        Ok(due)
    }

    fn new_values(
        &self,
        recipes: &[&Recipe],
        scope: &Scope,
    ) -> Result<(Values, Vec<String>), CliError> {
        let (values, public) = if self.values.any() {
            self.values.gather(recipes)?
        } else {
            match <[_; 1]>::try_from(self.read_secrets()?) {
                Ok([secret]) => {
                    if let Some(own) =
                        secret.namespace.filter(|own| !matches_namespace(scope.namespace(), own))
                    {
                        tell(format_args!(
                            "warning: the values of a Secret in {own} are sealed for {}",
                            scope.namespace()
                        ));
                    }
                    (secret.values, Vec::new())
                }
                Err(_) => {
                    return Err(CliError::failed(
                        "--into takes the values of one Secret, and there are several",
                    ));
                }
            }
        };
        if let Some(key) = self.remove.iter().find(|key| values.contains_key(*key)) {
            return Err(CliError::misuse(format!("{key} is both set and removed")));
        }
        check_size(&values).map_err(CliError::failed)?;
        Ok((values, public))
    }
}

fn read(object: &Node, input: &Input) -> Result<KamusSecret, ManifestError> {
    // The namespace is judged with the scope.
    objects::kamus_secret(object, Some("any"))
        .map_err(|mut diagnostics| ManifestError::Invalid(input.clone(), diagnostics.remove(0)))
}

/// A file whose values need the keys of two clusters opens in neither.
async fn same_cluster(encrypter: &Encrypter, new: &Header, old: &[Header]) -> Result<(), String> {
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
