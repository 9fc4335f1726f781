//! What can be found wrong with a file without a key or a cluster. No finding quotes a value.

use std::collections::HashSet;

use serde::Serialize;

use crate::cipher::{Ciphertext, legacy};
use crate::document::node::{Content, Entry, Node, Style, SyntaxError, literal};
use crate::document::objects::{self, is_kind, name_and_namespace};
use crate::document::{Diagnostic, kamus_secret};
use crate::envelope::scan::scan;
use crate::envelope::{FormatError, WrappedKey, public};
use crate::names::{is_data_key, matches_namespace, showable_key};
use crate::resource::{GROUP, KIND, LAST_APPLIED, SecretSpec};
use crate::scope::Scope;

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
    /// It could not be checked, or may be intended. This is the only rule that just warns.
    Unchecked,
}

#[derive(Default)]
pub struct ManifestOptions<'a> {
    /// For manifests that name none. It may be a prefix.
    pub namespace: Option<&'a str>,
    /// The names of plain Secrets that may have data.
    pub allowed_secrets: &'a [String],
}

#[derive(Default)]
pub struct Checked {
    pub findings: Vec<(Rule, Diagnostic)>,
    /// The line of each value, and its key. An old value from Kamus names none.
    pub values: Vec<(usize, Option<WrappedKey>)>,
    /// The line of each public key, and its private half.
    pub public_keys: Vec<(usize, WrappedKey)>,
    /// KamusSecrets and Secrets.
    pub objects: usize,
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
        for object in objects::parse(text)? {
            // A kustomize patch that only removes an object.
            if object.text_at(&["$patch"]) == Some("delete") {
                continue;
            }
            checked.other_plaintext(&object);
            if is_kind(&object, KIND) {
                checked.kamus_secret(&object, options.namespace);
                continue;
            }
            let kind = object.text_at(&["kind"]).unwrap_or_default();
            let group = object.text_at(&["apiVersion"]).and_then(|version| version.split_once('/'));
            if group.is_some_and(|(group, _)| group == GROUP) || kind.eq_ignore_ascii_case(KIND) {
                checked.objects += 1;
                let place = object.get("kind").unwrap_or(&object);
                checked.add(Rule::InvalidManifest, place, format!("kind must be {KIND}"));
            } else if kind == "Secret" && group.is_none() {
                checked.plain_secret(&object, options.allowed_secrets);
            }
            checked.other_object(&object, options.namespace);
        }
        checked.findings.sort_by_key(|(_, diagnostic)| diagnostic.line);
        Ok(checked)
    }

    pub fn find_public_keys(&mut self, text: &str) {
        let found = public::scan(text).into_iter();
        self.public_keys = found.map(|(line, key)| (line, key.private_half().clone())).collect();
    }

    /// Adds a finding that is about the whole file.
    pub fn with_file_finding(mut self, rule: Rule, message: impl ToString) -> Self {
        self.findings.push((rule, Diagnostic { line: 1, message: message.to_string() }));
        self
    }

    fn add(&mut self, rule: Rule, place: &Node, message: String) {
        self.findings.push((rule, Diagnostic::at(place, message)));
    }

    fn kamus_secret(&mut self, object: &Node, fallback: Option<&str>) {
        self.objects += 1;
        let own = name_and_namespace(object).ok().and_then(|(_, namespace)| namespace);
        let mut namespace = own.or(fallback).map(String::from);
        if namespace.is_none() {
            let message = "it names no namespace, so its values are only compared with each other. Pass one with -n";
            self.add(Rule::Unchecked, object.get("metadata").unwrap_or(object), message.into());
        }
        let mut seen = HashSet::new();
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
            if let Some(scope) = self.value(&name, entry) {
                let namespace = namespace.get_or_insert_with(|| scope.namespace().into());
                if !matches_namespace(scope.namespace(), namespace)
                    || scope.account().is_some_and(|only| Some(only) != account)
                {
                    let message = format!(
                        "{name} was encrypted for [{scope}], not for namespace {namespace} and this \
                         serviceAccount. Encrypt it again, or correct them"
                    );
                    self.add(Rule::WrongScope, &entry.key, message);
                }
            }
        }

        // The controller's own rules, for all but the values. Any namespace will do for those.
        match kamus_secret::read(object, Some("any")) {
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

    /// Checks one value, and returns its scope if it states one.
    fn value(&mut self, name: &str, entry: &Entry) -> Option<Scope> {
        let parsed = entry.value.text().ok_or(FormatError::NotACiphertext).and_then(str::parse);
        match parsed.and_then(|value: Ciphertext| {
            value.is_recognizable().then_some(value).ok_or(FormatError::NotACiphertext)
        }) {
            Ok(Ciphertext::Current(value)) => {
                self.values.push((entry.key.line, Some(value.header().key.clone())));
                return Some(value.header().scope.clone());
            }
            Ok(Ciphertext::Legacy(_)) => self.values.push((entry.key.line, None)),
            Err(_) if entry.value.is_null() && entry.value.typed() != Some("") => {
                self.add(
                    Rule::Unchecked,
                    &entry.key,
                    format!("{name} is null, which is right only in a patch"),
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

    fn plain_secret(&mut self, object: &Node, allowed: &[String]) {
        self.objects += 1;
        let name = object.text_at(&["metadata", "name"]).unwrap_or_default();
        let fields = object
            .entries()
            .iter()
            .filter(|field| ["data", "stringdata"].contains(&&*field.name().to_lowercase()));
        let is_sops = |text: &str| object.get("sops").is_some() && text.starts_with("ENC[");
        let is_plain = |entry: &&Entry| {
            entry.value.typed().is_none_or(|text| !text.is_empty() && !is_sops(text))
        };
        let first = fields.flat_map(|field| field.value.entries()).find(is_plain);
        if let Some(entry) = first.filter(|_| !allowed.iter().any(|allowed| allowed == name)) {
            let message = format!(
                "Secret {} holds data that is not encrypted. Seal it with `kamus seal -f`, or pass \
                 --allow-secret with its name",
                showable_key(name),
            );
            self.add(Rule::PlainSecret, &entry.key, message);
        }
    }

    /// Checks the places outside a Secret's own fields where tools keep its data.
    fn other_plaintext(&mut self, object: &Node) {
        let applied = ["metadata", "annotations", LAST_APPLIED]
            .iter()
            .try_fold(object, |node, name| node.get(name));
        if let Some(applied) = applied
            .filter(|node| node.typed().is_some_and(|json| json.contains(r#""kind":"Secret""#)))
        {
            self.add(
                Rule::Plaintext,
                applied,
                "the last-applied annotation holds a plain Secret; remove it".into(),
            );
        }
        if let Some(Content::List(generators)) =
            object.get("secretGenerator").map(|node| &node.content)
        {
            for literals in generators.iter().filter_map(|generator| generator.entry("literals")) {
                self.objects += 1;
                self.add(
                    Rule::PlainSecret,
                    &literals.key,
                    "secretGenerator has literals, which are not encrypted. Seal them".into(),
                );
            }
        }
    }

    /// Values in Helm values, or in a ConfigMap for the init container.
    fn other_object(&mut self, object: &Node, fallback: Option<&str>) {
        let namespace = object.text_at(&["metadata", "namespace"]).or(fallback);
        let namespace = namespace.filter(|_| is_kind(object, "ConfigMap"));
        for leaf in object.leaves() {
            let text = leaf.typed().unwrap_or_default();
            match legacy::Value::parse(text).filter(legacy::Value::is_recognizable) {
                Some(_) => self.values.push((leaf.line, None)),
                None => self.loose_values(text, leaf.line, namespace),
            }
        }
    }

    fn loose_values(&mut self, text: &str, first_line: usize, namespace: Option<&str>) {
        self.values
            .extend(legacy::Value::lines_in(text).iter().map(|line| (first_line + line - 1, None)));
        for found in scan(text) {
            let line = first_line + found.line - 1;
            let mut add = |rule, message| self.findings.push((rule, Diagnostic { line, message }));
            match found.value {
                Ok(value) => {
                    let scope = &value.header().scope;
                    if let Some(namespace) =
                        namespace.filter(|name| !matches_namespace(scope.namespace(), name))
                    {
                        add(
                            Rule::WrongScope,
                            format!(
                                "a value was encrypted for [{scope}], not for namespace {}",
                                showable_key(namespace)
                            ),
                        );
                    }
                    self.values.push((line, Some(value.header().key.clone())));
                }
                Err(error) => add(Rule::Damaged, format!("a value {error}. Encrypt it again")),
            }
        }
    }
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
