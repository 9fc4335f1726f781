//! A Secret that is about to be sealed, and the manifests that hold such Secrets.

use std::collections::BTreeMap;

use serde::Serialize;
use serde_json::{Value, json};

use super::inspect::DECRYPT_SOPS_FIRST;
use super::revealing::drop_revealing;
use crate::document::LineError;
use crate::document::node::{Content, Node};
use crate::document::objects::{duplicate_keys, misspelt_metadata, name_and_namespace};
use crate::resource::{API_VERSION, KIND, Strings, inheritable, is_deployment_instruction};
use crate::types::names::{is_data_key, showable_key};
use crate::types::secret::Plaintext;
use crate::util::text::decode_base64;

const FIELDS: [&str; 7] =
    ["apiVersion", "kind", "metadata", "type", "data", "stringData", "immutable"];

#[derive(Clone, Default)]
pub struct PlainSecret {
    pub name: String,
    pub namespace: Option<String>,
    pub secret_type: Option<String>,
    pub labels: Strings,
    pub annotations: Strings,
    pub immutable: bool,
    pub values: BTreeMap<String, Plaintext>,
}

/// Returns what kind of Secret this is, if the cluster or Helm makes it and so it should not be
/// sealed.
pub fn reason_to_skip(secret: &Node) -> Option<&'static str> {
    let account =
        secret.text_at(&["metadata", "annotations", "kubernetes.io/service-account.name"]);
    match secret.text_at(&["type"]).unwrap_or_default() {
        "kubernetes.io/service-account-token" | "bootstrap.kubernetes.io/token" => Some("a token"),
        // OpenShift makes one for each account.
        "kubernetes.io/dockercfg" if account.is_some() => Some("a token"),
        other => other.starts_with("helm.sh/release").then_some("a Helm release"),
    }
}

impl PlainSecret {
    pub fn read(secret: &Node) -> Result<Self, Vec<LineError>> {
        if let Some(sops) = secret.entry("sops") {
            return Err(vec![LineError::at(
                &sops.key,
                format_args!("SOPS has encrypted it. {DECRYPT_SOPS_FIRST}"),
            )]);
        }
        let mut problems = [duplicate_keys(secret), misspelt_metadata(secret)].concat();
        let values = values(secret, &mut problems);
        match Self::read_settings(secret) {
            Ok(settings) if problems.is_empty() => return Ok(Self { values, ..settings }),
            settings => problems.extend(settings.err()),
        }
        problems.sort_by_key(|problem| problem.line);
        Err(problems)
    }

    /// All but the values.
    fn read_settings(secret: &Node) -> Result<Self, LineError> {
        if let Some(field) = secret.entries().iter().find(|field| !FIELDS.contains(&field.name())) {
            let name = showable_key(field.name());
            let known = FIELDS.join(", ");
            return Err(LineError::at(
                &field.key,
                format_args!("unknown field {name}. A Secret has {known}"),
            ));
        }
        let (name, namespace) = name_and_namespace(secret)?;
        let wrong_type =
            |field, node| LineError::at(node, format_args!("{field} has the wrong type"));
        let secret_type =
            secret.get("type").map(|node| node.text().ok_or_else(|| wrong_type("type", node)));
        let immutable = secret.get("immutable");
        let immutable = immutable
            .map(|node| node.to_json().as_bool().ok_or_else(|| wrong_type("immutable", node)));

        let metadata = secret.get("metadata").unwrap_or(secret);
        let strings = |field| strings(metadata, field).map(|all| inheritable(&all));
        Ok(Self {
            name: name.into(),
            namespace: namespace.map(String::from),
            secret_type: secret_type.transpose()?.map(String::from),
            labels: strings("labels")?,
            annotations: strings("annotations")?,
            immutable: immutable.transpose()?.unwrap_or_default(),
            values: BTreeMap::new(),
        })
    }

    /// Drops the labels and annotations that reveal a value, and returns a note for each.
    pub fn drop_revealing_metadata(&mut self) -> Vec<String> {
        drop_revealing(&self.values, &mut self.labels, &mut self.annotations)
    }

    /// Drops what tells a deployment tool how to treat this Secret, and returns a note for each. On the
    /// KamusSecret, Flux's `reconcile: disabled` would keep it from ever being applied.
    pub fn drop_instructions(&mut self) -> Vec<String> {
        let dropped = [&mut self.labels, &mut self.annotations]
            .into_iter()
            .flat_map(|strings| strings.extract_if(.., |key, _| is_deployment_instruction(key)));
        dropped
            .map(|(key, _)| format!("left out {key:?}, which instructs a deployment tool"))
            .collect()
    }

    pub fn manifest(self, account: Option<&str>, sealed: Strings) -> Manifest {
        let Self { name, namespace, secret_type, labels, annotations, immutable, .. } = self;
        Manifest {
            api_version: API_VERSION,
            kind: KIND,
            service_account: account.map(String::from),
            secret_type: secret_type.filter(|name| name != "Opaque"),
            propagate_annotations: (!annotations.is_empty()).then_some(true),
            target: immutable.then(|| json!({"immutable": true})),
            metadata: Metadata { name, namespace, labels, annotations },
            string_data: sealed,
            templates: Strings::new(),
        }
    }
}

/// A KamusSecret, with its fields in the order in which people write them.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Manifest {
    api_version: &'static str,
    kind: &'static str,
    pub metadata: Metadata,
    #[serde(skip_serializing_if = "Option::is_none")]
    service_account: Option<String>,
    #[serde(rename = "type", skip_serializing_if = "Option::is_none")]
    secret_type: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub propagate_annotations: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub target: Option<Value>,
    string_data: Strings,
    #[serde(skip_serializing_if = "Strings::is_empty")]
    pub templates: Strings,
}

#[derive(Serialize)]
pub struct Metadata {
    name: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    namespace: Option<String>,
    #[serde(skip_serializing_if = "Strings::is_empty")]
    labels: Strings,
    #[serde(skip_serializing_if = "Strings::is_empty")]
    pub annotations: Strings,
}

/// The map of text in `parent`'s `field`.
pub fn strings(parent: &Node, field: &str) -> Result<Strings, LineError> {
    let all = scalars(parent, field).into_iter();
    all.map(|found| found.map(|(key, _, text)| (key.into(), text.into()))).collect()
}

/// What a Secret's `data` and `stringData` hold.
pub fn values(secret: &Node, problems: &mut Vec<LineError>) -> BTreeMap<String, Plaintext> {
    let mut values = BTreeMap::new();
    // In this order, so that stringData wins.
    for field in ["data", "stringData"] {
        for found in scalars(secret, field) {
            let value = found.and_then(|(key, node, text)| {
                let problem = match (field, decode_base64(text.as_bytes())) {
                    _ if !is_data_key(key) => {
                        "is not a valid key. Use letters, digits, '-', '_' and '.'"
                    }
                    ("data", None) => "is not base64. Plain text belongs in stringData",
                    ("data", Some(bytes)) => return Ok((key.into(), Plaintext::new(&bytes[..]))),
                    _ => return Ok((key.into(), Plaintext::new(text))),
                };
                Err(LineError::at(node, format_args!("{field}.{} {problem}", showable_key(key))))
            });
            values.extend(value.map_err(|problem| problems.push(problem)));
        }
    }
    values
}

/// The entries of a map of text, as typed: `007` and `on` stay what they look like.
fn scalars<'a>(
    parent: &'a Node,
    field: &str,
) -> Vec<Result<(&'a str, &'a Node, &'a str), LineError>> {
    let Some(map) = parent.get(field) else { return Vec::new() };
    if !matches!(map.content, Content::Map(..)) {
        return vec![Err(LineError::at(map, format_args!("{field} must be a map")))];
    }
    let entries = map.entries().iter().map(|entry| {
        let problem = match entry.value.scalar() {
            Some(_) if entry.value.is_null() => {
                "is ambiguous: it is blank or null. Put quotes around the text"
            }
            Some(text) => return Ok((entry.name(), &entry.key, text)),
            None => "is not text. Put quotes around a value that starts with {, [ or !",
        };
        Err(LineError::at(
            &entry.key,
            format_args!("{field}.{} {problem}", showable_key(entry.name())),
        ))
    });
    entries.collect()
}
