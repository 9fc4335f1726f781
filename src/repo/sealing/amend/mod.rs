//! Changes the values of a KamusSecret in its file, for `seal --into` and `edit`.

pub mod choose;
mod error;
pub mod scope;
mod terms;

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Display;
use std::path::Path;

pub use self::error::EditError;
use super::encrypter::{Encrypter, to_strings};
use super::inspect::inspect;
use super::{same_keys, size};
use crate::document::node::Node;
use crate::document::{edit, kamus_secret, template};
use crate::envelope::{Claims, Envelope, Kem, Suite};
use crate::repo::rules::{Policy, Rules};
use crate::resource::validate::check_size;
use crate::resource::{KamusSecret, SecretSpec, Strings};
use crate::types::day::Day;
use crate::types::names::showable_key;
use crate::types::scope::Namespaces;
use crate::types::secret::Plaintext;
use crate::util::command::{CommandError, Console};
use crate::util::text::shown;

/// The file, and what the flags say of its new values.
pub struct Request<'a> {
    pub file: &'a Path,
    pub rules: &'a Rules,
    pub namespaces: Option<&'a Namespaces>,
    pub service_account: Option<&'a str>,
    pub binds_name: bool,
    pub expires_on: Option<Day>,
    pub allows_other_key: bool,
    pub console: &'a dyn Console,
}

/// How new values are sealed so that they fit one KamusSecret.
pub struct Sealer<'a> {
    request: &'a Request<'a>,
    object: &'a Node,
    policy: Option<&'a Policy>,
    encrypter: &'a Encrypter,
    pub claims: Claims,
}

/// The names of keys. Where several KamusSecrets were edited, each is `NAME/KEY`.
#[derive(Default)]
pub struct Changes {
    pub added: Vec<String>,
    pub replaced: Vec<String>,
    pub removed: Vec<String>,
}

impl<'a> Request<'a> {
    /// It fails before anything is typed if no value could be sealed.
    pub fn sealer(
        &'a self,
        object: &'a Node,
        policy: Option<&'a Policy>,
        encrypter: &'a mut Encrypter,
    ) -> Result<Sealer<'a>, CommandError> {
        let old = envelopes(object, |_| true);
        let old_claims = Vec::from_iter(old.iter().map(|value| value.claims().into_owned()));
        let terms = terms::terms(object, &old_claims, self, policy);
        let mut claims = terms.map_err(|problem| self.failed(problem))?.claims(policy)?;
        if old.iter().any(|value| value.suite() == Suite::Multi) {
            claims = claims.dated();
        }
        encrypter.check(&claims)?;
        if let Encrypter::Key(_, kem) = encrypter {
            *kem = Kem::new(old.iter().any(Envelope::is_post_quantum));
        }
        Ok(Sealer { request: self, object, policy, encrypter, claims })
    }

    /// Returns the file's new text.
    pub fn apply(
        &self,
        text: &str,
        position: usize,
        sealed: &Strings,
        removed: &[String],
    ) -> Result<String, CommandError> {
        let edited =
            edit::edit(text, position, sealed, removed).map_err(|error| self.failed(error))?;
        if let Some(manifest) = self.read(&edited.object)? {
            SecretSpec::read(&manifest).map_err(|invalid| self.failed(invalid.message))?;
        }
        let warning = size::check_size(&name_of(&edited.object), &edited.object.to_json());
        warning
            .map_err(|problem| self.failed(problem))?
            .iter()
            .for_each(|it| self.console.warn(it));
        Ok(edited.text)
    }

    /// `None` for a template, which can be validated only once it is rendered.
    pub fn read(&self, object: &Node) -> Result<Option<KamusSecret>, CommandError> {
        // `terms` checks the namespace.
        match kamus_secret::read_anywhere(object) {
            _ if template::has_variables(object) => Ok(None),
            Ok(manifest) => Ok(Some(manifest)),
            Err(all) => Err(CommandError::of_all(
                all.iter().map(|it| self.failed(it).to_string()).collect(),
            )),
        }
    }

    pub fn failed(&self, problem: impl Display) -> CommandError {
        CommandError::failed(format!("{}: {problem}", shown(self.file)))
    }
}

impl Sealer<'_> {
    pub async fn seal(
        &self,
        values: &BTreeMap<String, Plaintext>,
        removed: &[String],
    ) -> Result<Strings, CommandError> {
        let Self { request: Request { console, file, .. }, object, policy, .. } = self;
        let keys = keys_of(object);
        for (new, old) in [("tls.crt", "tls.key"), ("tls.key", "tls.crt")] {
            if values.contains_key(new) && !values.contains_key(old) && keys.contains(old) {
                console.warn(&format!("nothing shows whether the new {new} fits the sealed {old}"));
            }
        }
        check_size(values).map_err(CommandError::failed)?;
        inspect(&name_of(object), values, *console)?;

        let new = self.encrypter.encrypt_all(&self.claims, values).await?;
        if let Some(value) = new.values().next() {
            for warning in self.guard(value).await? {
                console.warn(&format!("{} {warning}", shown(file)));
            }
        }
        let kept =
            envelopes(object, |key| !new.contains_key(key) && !removed.iter().any(|it| it == key));
        if let Some(Policy { rule, keys: Some(of_rule), .. }) = policy
            && kept.iter().any(|value| !value.is_sealed_to_exactly(&of_rule.keys))
        {
            console.warn(&format!(
                "{} has values with other recipients than the new ones, which follow the rule at \
                 {rule}. Run `kamus reencrypt --to-rules` on it",
                shown(file)
            ));
        }
        Ok(to_strings(&new))
    }

    /// Fails if new values would be refused for their keys.
    pub async fn check_keys(&self) -> Result<(), CommandError> {
        self.guard(&self.encrypter.encrypt(&self.claims, &Plaintext::new("")).await?)
            .await
            .map(drop)
    }

    async fn guard(&self, new: &Envelope) -> Result<Vec<&'static str>, CommandError> {
        let (old, is_allowed) = (envelopes(self.object, |_| true), self.request.allows_other_key);
        let guarded = same_keys::guard((new, &old), self.encrypter, self.policy, is_allowed).await;
        guarded.map_err(|problem| self.request.failed(problem))
    }
}

impl Changes {
    /// `prefix` goes before each key.
    pub fn add(&mut self, object: &Node, sealed: &Strings, removed: &[String], prefix: &str) {
        let (keys, name) = (keys_of(object), |key: &String| format!("{prefix}{key}"));
        self.replaced.extend(sealed.keys().filter(|key| keys.contains(key.as_str())).map(name));
        self.added.extend(sealed.keys().filter(|key| !keys.contains(key.as_str())).map(name));
        self.removed.extend(removed.iter().map(name));
    }

    pub fn lines(&self, file: &Path) -> impl Iterator<Item = String> {
        let lists =
            [("added", &self.added), ("replaced", &self.replaced), ("removed", &self.removed)];
        let lists = lists.into_iter().filter(|(_, keys)| !keys.is_empty());
        lists.map(|(verb, keys)| format!("{}: {verb} {}", shown(file), keys.join(", ")))
    }
}

pub fn keys_of(object: &Node) -> BTreeSet<&str> {
    object.values().map(|(_, entry)| entry.name()).collect()
}

pub fn name_of(object: &Node) -> String {
    showable_key(object.text_at(&["metadata", "name"]).unwrap_or_default())
}

fn envelopes(object: &Node, is_wanted: impl Fn(&str) -> bool) -> Vec<Envelope> {
    let entries = object.values().filter(|(_, entry)| is_wanted(entry.name()));
    entries.filter_map(|(_, entry)| entry.value.text()?.parse().ok()).collect()
}
