//! The Kubernetes objects in a file, and the KamusSecrets among them.

use std::fmt;

use serde_json::Value;

use super::node::{Content, Entry, Node, Style, SyntaxError};
use super::yaml;
use crate::files::input::{Input, InputError};
use crate::names::{is_dns_label, is_dns_subdomain, showable_key};
use crate::resource::{API_VERSION, KIND, KamusSecret, crd};

const METADATA_FIELDS: [&str; 15] = [
    "annotations",
    "creationTimestamp",
    "deletionGracePeriodSeconds",
    "deletionTimestamp",
    "finalizers",
    "generateName",
    "generation",
    "labels",
    "managedFields",
    "name",
    "namespace",
    "ownerReferences",
    "resourceVersion",
    "selfLink",
    "uid",
];

#[derive(Debug, thiserror::Error)]
pub enum ManifestError {
    #[error(transparent)]
    Input(#[from] InputError),
    #[error("{0}: {1}")]
    Invalid(Input, Diagnostic),
}

/// Something wrong at one place in a file. It never quotes a value.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("line {line}: {message}")]
pub struct Diagnostic {
    pub line: usize,
    pub message: String,
}

impl Diagnostic {
    pub fn at(node: &Node, message: impl fmt::Display) -> Self {
        Self { line: node.line, message: message.to_string() }
    }
}

impl From<SyntaxError> for Diagnostic {
    fn from(error: SyntaxError) -> Self {
        let (SyntaxError::Invalid(line) | SyntaxError::Limit(line)) = error;
        Self { line, message: error.to_string() }
    }
}

pub struct Manifests {
    pub kamus_secrets: Vec<KamusSecret>,
    /// How many objects were of other kinds.
    pub others: usize,
}

/// `namespace` is for manifests that name none.
pub fn read(input: &Input, namespace: Option<&str>) -> Result<Manifests, ManifestError> {
    let objects = objects(&input.text()?)
        .map_err(|error| ManifestError::Invalid(input.clone(), error.into()))?;
    let (ours, others): (Vec<_>, Vec<_>) = objects.iter().partition(|object| is_kind(object, KIND));
    let read = |object| {
        kamus_secret(object, namespace)
            .map_err(|mut diagnostics| ManifestError::Invalid(input.clone(), diagnostics.remove(0)))
    };
    Ok(Manifests {
        kamus_secrets: ours.into_iter().map(read).collect::<Result<_, _>>()?,
        others: others.len(),
    })
}

/// The documents of a text, with each `List` replaced by its items.
pub fn objects(text: &str) -> Result<Vec<Node>, SyntaxError> {
    Ok(yaml::documents(text)?.into_iter().flat_map(unlist).collect())
}

fn unlist(document: Node) -> Vec<Node> {
    let kind = document.text_at(&["kind"]).and_then(|kind| kind.strip_suffix("List"));
    let items = match (kind, document.get("items").map(|items| &items.content), &document.content) {
        (Some(_), Some(Content::List(items)), _) | (_, _, Content::List(items)) => {
            items.iter().cloned()
        }
        _ => return vec![document],
    };
    // The API server leaves the kind out of the items of a `SecretList`.
    let with_kind = |mut item: Node| {
        let lacks_one = item.get("kind").is_none() && kind == Some("Secret");
        if let (true, Content::Map(fields, _), Some(field)) =
            (lacks_one, &mut item.content, document.entry("kind"))
        {
            let value = Node {
                content: Content::Scalar("Secret".to_owned().into(), Style::Plain),
                ..field.value.clone()
            };
            fields.push(Entry { key: field.key.clone(), value });
        }
        item
    };
    items.map(with_kind).flat_map(unlist).collect()
}

pub fn is_kind(object: &Node, kind: &str) -> bool {
    object.text_at(&["kind"]) == Some(kind)
}

/// Reads an object of our kind, or gives at least one diagnostic.
pub fn kamus_secret(
    object: &Node,
    namespace: Option<&str>,
) -> Result<KamusSecret, Vec<Diagnostic>> {
    let mut diagnostics = [duplicate_keys(object), misspelt_metadata(object)].concat();
    // v1alpha1's `data` meant today's `stringData`, so reading it as ours would give other bytes.
    if object.text_at(&["apiVersion"]) != Some(API_VERSION) {
        let advice = "Coming from v1alpha1, also rename data to stringData";
        let place = object.get("apiVersion").unwrap_or(object);
        diagnostics.push(Diagnostic::at(
            place,
            format_args!("apiVersion must be {API_VERSION}. {advice}"),
        ));
    }
    let mut json = object.to_json();
    if let Some(fields) = json.as_object_mut() {
        fields.remove("status");
    }
    let fields = object.entries().iter();
    for field in fields.filter(|field| {
        !["$patch", "apiVersion", "kind", "metadata", "status"].contains(&field.name())
    }) {
        diagnostics.extend(check_field(field, "", &crd::SCHEMA));
    }

    let namespace = name_and_namespace(object).and_then(|(name, own)| {
        let place = object.get("metadata").unwrap_or(object);
        own.or(namespace).ok_or_else(|| {
            Diagnostic::at(place, format_args!("{name} names no namespace: pass one with -n"))
        })
    });
    match (namespace, serde_json::from_value::<KamusSecret>(json)) {
        (Ok(namespace), Ok(mut manifest)) if diagnostics.is_empty() => {
            manifest.metadata.namespace = namespace.into();
            return Ok(manifest);
        }
        (Err(diagnostic), _) => diagnostics.push(diagnostic),
        // With the other fields checked, only the metadata can be at fault.
        _ if diagnostics.is_empty() => diagnostics.push(Diagnostic::at(
            object.get("metadata").unwrap_or(object),
            "metadata has a value of the wrong type. Put quotes around labels and annotations \
             that look like numbers or booleans",
        )),
        _ => {}
    }
    Err(diagnostics)
}

pub fn name_and_namespace(object: &Node) -> Result<(&str, Option<&str>), Diagnostic> {
    let metadata = object.get("metadata").unwrap_or(object);
    let invalid = |field: &str| {
        let place = metadata.get(field).unwrap_or(metadata);
        let advice = "Use lower-case letters, digits and '-', in quotes if it looks like a number";
        Diagnostic::at(
            place,
            format_args!("metadata.{field} is missing, or not a valid name. {advice}"),
        )
    };
    let name = object.text_at(&["metadata", "name"]).filter(|name| is_dns_subdomain(name));
    let name = name.ok_or_else(|| invalid("name"))?;
    let namespace = metadata.get("namespace").filter(|node| node.text() != Some("")).map(|node| {
        node.text().filter(|name| is_dns_label(name)).ok_or_else(|| invalid("namespace"))
    });
    Ok((name, namespace.transpose()?))
}

pub fn misspelt_metadata(object: &Node) -> Vec<Diagnostic> {
    let fields = object.get("metadata").map(Node::entries).unwrap_or_default().iter();
    let diagnostic = |field: &Entry| {
        let name = showable_key(field.name());
        let usual = "The usual ones are name, namespace, labels and annotations";
        Diagnostic::at(&field.key, format_args!("unknown field metadata.{name}. {usual}"))
    };
    fields.filter(|field| !METADATA_FIELDS.contains(&field.name())).map(diagnostic).collect()
}

pub fn duplicate_keys(object: &Node) -> Vec<Diagnostic> {
    let diagnostic = |entry: &Entry| {
        let key = showable_key(entry.name());
        Diagnostic::at(
            &entry.key,
            format_args!("the key {key} appears twice in one map; remove one"),
        )
    };
    object.duplicates().into_iter().map(diagnostic).collect()
}

/// A misspelt field would otherwise give an empty Secret without a word.
fn check_field(field: &Entry, path: &str, parent: &Value) -> Vec<Diagnostic> {
    let name = format!("{path}{}", showable_key(field.name()));
    let schema = parent["properties"].get(field.name()).or(parent.get("additionalProperties"));
    match (schema, parent["properties"].as_object()) {
        (Some(schema), _) => check_value(&field.value, field.key.line, &name, schema),
        (None, Some(known)) => {
            let known: Vec<_> =
                known.keys().map(String::as_str).filter(|name| *name != "status").collect();
            vec![Diagnostic::at(
                &field.key,
                format_args!("unknown field {name}. The fields are {}", known.join(", ")),
            )]
        }
        (None, None) => Vec::new(),
    }
}

fn check_value(value: &Node, line: usize, name: &str, schema: &Value) -> Vec<Diagnostic> {
    let is_allowed = || schema["enum"].as_array().is_none_or(|all| all.contains(&value.to_json()));
    let expected = match (schema["type"].as_str().unwrap_or_default(), &value.content) {
        _ if value.is_null() => return Vec::new(),
        ("object", Content::Map(entries, _)) => {
            return entries
                .iter()
                .flat_map(|field| check_field(field, &format!("{name}."), schema))
                .collect();
        }
        ("array", Content::List(items)) => {
            let name = format!("each of {name}");
            return items
                .iter()
                .flat_map(|item| check_value(item, item.line, &name, &schema["items"]))
                .collect();
        }
        ("string", _) if !is_allowed() => format!("one of {}", schema["enum"]),
        ("string", _) if value.text().is_some() => return Vec::new(),
        ("boolean", _) if value.to_json().is_boolean() => return Vec::new(),
        ("object", _) => "a map".into(),
        ("array", _) => "a list".into(),
        (other, _) => format!("a {other}"),
    };
    vec![Diagnostic { line, message: format!("{name} must be {expected}") }]
}
