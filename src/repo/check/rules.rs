//! What can be found wrong with a file without a key or a cluster. No finding quotes a value.

use std::collections::HashSet;

use serde::Serialize;

use super::plaintext::{self, Mode};
use crate::cipher::{Ciphertext, DecryptError, legacy};
use crate::day::Day;
use crate::document::node::{Content, Entry, Node, Style, SyntaxError, literal};
use crate::document::objects::{is_kind, target_name};
use crate::document::template::{self, is_variable};
use crate::document::{Diagnostic, kamus_secret};
use crate::envelope::scan::scan;
use crate::envelope::{Claims, Envelope, FormatError, WrappedKey, public_key};
use crate::expiry::Stage;
use crate::kms::reference::has_all_keys;
use crate::names::{is_data_key, showable_key};
use crate::repo::found_values::recognize;
use crate::repo::stand_in::StandIn;
use crate::resource::{GROUP, KIND, SecretSpec};
use crate::scope::Namespaces;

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
    pub findings: Vec<(Rule, Diagnostic)>,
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
        checked.findings.sort_by_key(|(_, diagnostic)| diagnostic.line);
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
            self.findings.push((rule, Diagnostic { line: *line, message }));
        }
    }

    /// Adds a finding that is about the whole file.
    pub fn with_file_finding(mut self, rule: Rule, message: impl ToString) -> Self {
        self.findings.push((rule, Diagnostic { line: 1, message: message.to_string() }));
        self
    }

    fn add(&mut self, rule: Rule, place: &Node, message: String) {
        self.findings.push((rule, Diagnostic::at(place, message)));
    }

    fn kamus_secret(&mut self, object: &Node, options: &ManifestOptions<'_>) {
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
            Err(diagnostics) => self.findings.extend(
                diagnostics.into_iter().map(|diagnostic| (Rule::InvalidManifest, diagnostic)),
            ),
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

    /// Values in Helm values, or in a ConfigMap for the init container.
    fn other_object(&mut self, object: &Node, options: &ManifestOptions<'_>) {
        let own = object.text_at(&["metadata", "namespace"]).filter(|own| !is_variable(own));
        let namespaces: Vec<_> = match (options.placed_in, own) {
            (None, Some(own)) => vec![own],
            (placed, _) => {
                placed.or(options.namespaces).into_iter().flat_map(Namespaces::iter).collect()
            }
        };
        let namespaces = is_kind(object, "ConfigMap").then_some(&namespaces[..]);
        // SOPS keeps its own wrapped keys there, which look like Kamus's values.
        let ours = object.entries().iter().filter(|entry| entry.name() != "sops");
        let leaves = match object.entries() {
            [] => object.leaves(),
            _ => ours.flat_map(|entry| entry.value.leaves()).collect(),
        };
        for leaf in leaves {
            let text = leaf.typed().unwrap_or_default();
            match legacy::Value::parse(text).filter(legacy::Value::is_recognizable) {
                Some(_) => self.values.push((leaf.line, None)),
                None => self.loose_values(text, leaf.line, namespaces),
            }
        }
    }

    /// `config_map` has the namespaces of the ConfigMap that holds them, if one does.
    fn loose_values(&mut self, text: &str, first_line: usize, config_map: Option<&[&str]>) {
        self.values
            .extend(legacy::Value::lines_in(text).iter().map(|line| (first_line + line - 1, None)));
        for found in scan(text) {
            let line = first_line + found.line - 1;
            let mut add = |rule, message| self.findings.push((rule, Diagnostic { line, message }));
            match found.value {
                Ok(value) => {
                    let problem = config_map.and_then(|it| config_map_problem(&value.claims(), it));
                    problem
                        .into_iter()
                        .for_each(|it| add(Rule::WrongScope, format!("a value {it}")));
                    self.values.push((line, Some(value)));
                }
                Err(error) => add(Rule::Damaged, format!("a value {error}. Encrypt it again")),
            }
        }
    }
}

/// Values with one key each are not compared, since they differ during a rotation.
fn have_different_recipients(values: &[(usize, Option<Envelope>)]) -> bool {
    let keys =
        || values.iter().map(|(_, value)| value.as_ref().map(Envelope::keys).unwrap_or_default());
    let most = keys().max_by_key(Vec::len).unwrap_or_default();
    most.len() > 1 && keys().any(|keys| !has_all_keys(&most, &keys))
}

fn config_map_problem(claims: &Claims, namespaces: &[&str]) -> Option<String> {
    if let Some(namespace) = namespaces.iter().find(|it| !claims.namespaces.covers(it)) {
        return Some(format!(
            "was encrypted for [{claims}], not for namespace {}",
            showable_key(namespace)
        ));
    }
    let error = DecryptError::OnlyIntoSecret(claims.secret()?.into());
    Some(format!("{error}{}", error.advice()))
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
