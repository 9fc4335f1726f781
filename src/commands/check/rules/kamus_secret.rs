//! The rules for a KamusSecret.

use std::collections::HashSet;

use super::{Checked, ManifestOptions, Rule};
use crate::cipher::{Ciphertext, DecryptError};
use crate::document::kamus_secret;
use crate::document::node::{Content, Entry, Node, Style, literal};
use crate::document::objects::target_name;
use crate::document::template::{self, is_variable};
use crate::envelope::{Claims, Envelope, FormatError};
use crate::kms::reference::has_all_keys;
use crate::repo::source::stand_in::StandIn;
use crate::repo::source::values::recognize;
use crate::resource::SecretSpec;
use crate::types::names::{is_data_key, showable_key};
use crate::types::scope::Namespaces;

impl Checked {
    pub(super) fn kamus_secret(&mut self, object: &Node, options: &ManifestOptions<'_>) {
        self.objects += 1;
        let own = Namespaces::new(object.text_at(&["metadata", "namespace"])).ok();
        let mut namespaces = options.placed_in.cloned().or(own).or(options.namespaces.cloned());
        if namespaces.is_none() {
            let message = "it names no namespace, so its values are only compared with each other. Pass one with -n";
            self.add(Rule::Unchecked, object.get("metadata").unwrap_or(object), message.into());
        }
        let mut seen = HashSet::new();
        let first_value = self.values.len();
        let account = object.text_at(&["serviceAccount"]);
        for (field, entry) in object.values() {
            let name = format!("{field}.{}", showable_key(entry.name()));
            if field == "data" {
                seen.insert(entry.name());
            } else if seen.contains(entry.name()) {
                self.add(
                    Rule::InvalidManifest,
                    &entry.key,
                    format!("{name} is in data too; remove one"),
                );
            }
            if let Some(problem) = key_problem(entry) {
                self.add(Rule::InvalidManifest, &entry.key, format!("{name} {problem}"));
            }
            let Some(claims) = self.value(&name, entry) else { continue };
            let namespaces = namespaces.get_or_insert_with(|| claims.namespaces.clone());
            let account = if account.is_some_and(is_variable) { claims.account() } else { account };
            if let Some(namespace) = namespaces.iter().find(|it| !claims.admits(it, account)) {
                let source = if options.placed_in.is_some() {
                    ", which a kustomization gives it,"
                } else {
                    ""
                };
                let message = format!(
                    "{name} was encrypted for [{claims}], not for namespace {namespace}{source} and this \
                     serviceAccount. Encrypt it again, or correct them"
                );
                self.add(Rule::WrongScope, &entry.key, message);
            } else if let Some((bound_to, target)) = claims.secret().zip(target_name(object))
                && bound_to != target
                && !is_variable(target)
            {
                let target = showable_key(target);
                let error = DecryptError::WrongName { bound_to: bound_to.into(), target };
                self.add(Rule::WrongScope, &entry.key, format!("{name} {error}{}", error.advice()));
            }
        }
        if have_different_recipients(&self.values[first_value..]) {
            let message = "its values have different recipients, so it opens only with a key that they all have. Run `kamus reencrypt --to`";
            self.add(Rule::Unchecked, object, message.into());
        }

        // The controller's own rules, for all but the values. Any namespace will do for those.
        match kamus_secret::read(object, Some("any")) {
            _ if template::has_variables(object) => {
                let message = "it has variables, so its fields can be checked only when rendered";
                self.add(Rule::Unchecked, object, message.into());
            }
            Ok(manifest) => {
                if let Err(invalid) = SecretSpec::read(&manifest) {
                    let place = object.entry(invalid.field).map_or(object, |entry| &entry.key);
                    self.add(Rule::InvalidManifest, place, invalid.message);
                }
            }
            Err(errors) => {
                self.findings.extend(errors.into_iter().map(|error| (Rule::InvalidManifest, error)))
            }
        }
    }

    /// Checks one value, and returns its claims if it states any.
    fn value(&mut self, name: &str, entry: &Entry) -> Option<Claims> {
        let parsed = entry.value.text().ok_or(FormatError::NotACiphertext).and_then(str::parse);
        match recognize(parsed) {
            Ok(Ciphertext::Current(value)) => {
                let claims = value.claims().into_owned();
                self.values.push((entry.key.line, Some(value)));
                return Some(claims);
            }
            Ok(Ciphertext::Legacy(_)) => self.values.push((entry.key.line, None)),
            Err(_) if entry.value.is_null() && entry.value.typed() != Some("") => {
                self.add(
                    Rule::Unchecked,
                    &entry.key,
                    format!("{name} is null, which is right only in a patch"),
                );
            }
            Err(_)
                if entry
                    .value
                    .typed()
                    .is_some_and(|it| StandIn::of(it.as_bytes()) == Some(StandIn::Reference)) =>
            {
                self.add(
                    Rule::Unchecked,
                    &entry.key,
                    format!("{name} is filled in later, so check the result"),
                );
            }
            Err(FormatError::NotACiphertext) => {
                let message = format!(
                    "{name} is not a ciphertext. Seal it with `kamus seal --into`, and change the \
                     secret if it was committed"
                );
                self.add(Rule::Plaintext, &entry.key, message);
            }
            Err(error) => {
                self.add(Rule::Damaged, &entry.key, format!("{name} {error}. Encrypt it again"))
            }
        }
        None
    }
}

/// Values with one key each are not compared, since they differ during a rotation.
fn have_different_recipients(values: &[(usize, Option<Envelope>)]) -> bool {
    let keys =
        || values.iter().map(|(_, value)| value.as_ref().map(Envelope::keys).unwrap_or_default());
    let most = keys().max_by_key(Vec::len).unwrap_or_default();
    most.len() > 1 && keys().any(|keys| !has_all_keys(&most, &keys))
}

fn key_problem(entry: &Entry) -> Option<&'static str> {
    let key = entry.name();
    let is_plain = matches!(entry.key.content, Content::Scalar(_, Style::Plain));
    if !is_data_key(key) {
        Some("is not a valid key. Use up to 253 letters, digits, '-', '_' and '.'")
    } else if is_plain
        && literal(key).is_some_and(|read| read.is_null() || format!("{read}") != key)
    {
        Some(
            "needs quotes around its key, which kubectl would read as a number or boolean, and rename",
        )
    } else {
        None
    }
}
