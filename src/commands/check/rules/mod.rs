//! What can be found wrong with a file without a key or a cluster. No finding quotes a value.

mod kamus_secret;
mod other;

use serde::Serialize;

use super::plaintext::{self, Mode};
use crate::document::node::{Node, SyntaxError};
use crate::document::objects::is_kind;
use crate::document::{LineError, template};
use crate::envelope::{Envelope, WrappedKey, public_key};
use crate::resource::{GROUP, KIND};
use crate::types::day::Day;
use crate::types::expiry::Stage;
use crate::types::scope::Namespaces;

/// What kind of thing was found. The names are in the JSON report.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Rule {
    Unreadable,
    InvalidManifest,
    Plaintext,
    PlainSecret,
    Damaged,
    WrongScope,
    ForbiddenKey,
    /// A value or a public key that needs another key, or version, than the current public key.
    StaleKey,
    /// A value where `.kamus.yaml` of version 2 has no rule.
    NoRule,
    /// A value whose recipients or claims differ from what its rule demands.
    AgainstRule,
    Expired,
    Expiring,
    /// It could not be checked, or may be intended.
    Unchecked,
}

impl Rule {
    pub fn is_warning(self) -> bool {
        matches!(self, Self::Expiring | Self::Unchecked)
    }
}

#[derive(Default)]
pub struct ManifestOptions<'a> {
    /// For manifests that name none.
    pub namespaces: Option<&'a Namespaces>,
    /// The names of plain Secrets that may have data.
    pub allowed_secrets: &'a [String],
    /// The namespaces that kustomizations give its objects, in place of their own.
    pub placed_in: Option<&'a Namespaces>,
}

#[derive(Default)]
pub struct Checked {
    pub findings: Vec<(Rule, LineError)>,
    /// Each value and its line. `None` is an old value from Kamus.
    pub values: Vec<(usize, Option<Envelope>)>,
    /// The line of each public key, and its wrapped private half.
    pub public_keys: Vec<(usize, WrappedKey)>,
    /// KamusSecrets and Secrets.
    pub objects: usize,
    /// It could hold a Secret, and could not be read as manifests.
    pub is_unread: bool,
}

impl Checked {
    /// Only the values, in a text of any kind.
    pub fn of_text(text: &str) -> Self {
        let mut checked = Self::default();
        checked.loose_values(text, 1, None);
        checked
    }

    pub fn of_manifests(text: &str, options: &ManifestOptions<'_>) -> Result<Self, SyntaxError> {
        let mut checked = Self::default();
        for object in template::parse(text)? {
            // A kustomize patch that only removes an object.
            if object.text_at(&["$patch"]) == Some("delete") {
                continue;
            }
            checked.add_plaintext(plaintext::find(
                &object,
                options.allowed_secrets,
                Mode::Manifest,
            ));
            if is_kind(&object, KIND) {
                checked.kamus_secret(&object, options);
                continue;
            }
            let kind = object.text_at(&["kind"]).unwrap_or_default();
            let group = object.text_at(&["apiVersion"]).and_then(|version| version.split_once('/'));
            if group.is_some_and(|(group, _)| group == GROUP) || kind.eq_ignore_ascii_case(KIND) {
                checked.objects += 1;
                let place = object.get("kind").unwrap_or(&object);
                checked.add(Rule::InvalidManifest, place, format!("kind must be {KIND}"));
            }
            checked.other_object(&object, options);
        }
        checked.findings.sort_by_key(|(_, error)| error.line);
        Ok(checked)
    }

    pub(super) fn add_plaintext(&mut self, found: plaintext::Found) {
        self.objects += found.secrets;
        self.findings.extend(found.in_secrets.into_iter().map(|it| (Rule::PlainSecret, it)));
        self.findings.extend(found.elsewhere.into_iter().map(|it| (Rule::Plaintext, it)));
    }

    /// For a file that could not be read as manifests.
    pub fn unread(self, rule: Rule, message: impl ToString) -> Self {
        Self { is_unread: true, ..self.with_file_finding(rule, message) }
    }

    pub fn find_public_keys(&mut self, text: &str) {
        let found = public_key::scan(text).into_iter();
        self.public_keys = found.map(|(line, key)| (line, key.private_half().clone())).collect();
    }

    pub fn flag_expiry(&mut self, today: Day, warning_days: u32) {
        for (line, value) in &self.values {
            let Some(day) = value.as_ref().and_then(|it| it.claims().expires_on) else { continue };
            let Some(stage) = Stage::of(day, today, warning_days) else { continue };
            let rule = if stage == Stage::Expired { Rule::Expired } else { Rule::Expiring };
            let message = format!(
                "a value {} on {day}. Renew the secret, and seal the new one",
                stage.verb()
            );
            self.findings.push((rule, LineError { line: *line, message }));
        }
    }

    /// Adds a finding that is about the whole file.
    pub fn with_file_finding(mut self, rule: Rule, message: impl ToString) -> Self {
        self.findings.push((rule, LineError { line: 1, message: message.to_string() }));
        self
    }

    fn add(&mut self, rule: Rule, place: &Node, message: String) {
        self.findings.push((rule, LineError::at(place, message)));
    }
}
