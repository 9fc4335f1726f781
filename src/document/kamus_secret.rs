//! From a tree to a KamusSecret, checked against the CRD's schema.

use serde_json::Value;

use super::line_error::LineError;
use super::node::{Content, Entry, Node};
use super::objects::{duplicate_keys, misspelt_metadata, name_and_namespace};
use crate::resource::{API_VERSION, KamusSecret, crd};
use crate::types::names::showable_key;

/// For the rules that hold in every namespace. An object that names none is read as in `default`.
pub fn read_anywhere(object: &Node) -> Result<KamusSecret, Vec<LineError>> {
    read(object, Some("default"))
}

/// `namespace` is the default for an object that names none. An `Err` is never empty.
pub fn read(object: &Node, namespace: Option<&str>) -> Result<KamusSecret, Vec<LineError>> {
    let mut errors = [duplicate_keys(object), misspelt_metadata(object)].concat();
    // v1alpha1's `data` meant today's `stringData`, so reading it as ours would give other bytes.
    if object.text_at(&["apiVersion"]) != Some(API_VERSION) {
        let advice = "Coming from v1alpha1, also rename data to stringData";
        let place = object.get("apiVersion").unwrap_or(object);
        errors
            .push(LineError::at(place, format_args!("apiVersion must be {API_VERSION}. {advice}")));
    }
    let mut json = object.to_json();
    if let Some(fields) = json.as_object_mut() {
        fields.remove("status");
    }
    let fields = object.entries().iter();
    for field in fields.filter(|field| {
        !["$patch", "apiVersion", "kind", "metadata", "status"].contains(&field.name())
    }) {
        errors.extend(check_field(field, "", &crd::SCHEMA));
    }

    let namespace = name_and_namespace(object).and_then(|(name, own)| {
        let place = object.get("metadata").unwrap_or(object);
        own.or(namespace).ok_or_else(|| {
            LineError::at(place, format_args!("{name} names no namespace: pass one with -n"))
        })
    });
    match (namespace, serde_json::from_value::<KamusSecret>(json)) {
        (Ok(namespace), Ok(mut manifest)) if errors.is_empty() => {
            manifest.metadata.namespace = namespace.into();
            return Ok(manifest);
        }
        (Err(error), _) => errors.push(error),
        // With the other fields checked, only the metadata can be at fault.
        _ if errors.is_empty() => errors.push(LineError::at(
            object.get("metadata").unwrap_or(object),
            "metadata has a value of the wrong type. Put quotes around labels and annotations \
             that look like numbers or booleans",
        )),
        _ => {}
    }
    Err(errors)
}

/// A misspelt field would otherwise silently give an empty Secret.
fn check_field(field: &Entry, path: &str, parent: &Value) -> Vec<LineError> {
    let name = format!("{path}{}", showable_key(field.name()));
    let schema = parent["properties"].get(field.name()).or(parent.get("additionalProperties"));
    match (schema, parent["properties"].as_object()) {
        (Some(schema), _) => check_value(&field.value, field.key.line, &name, schema),
        (None, Some(known)) => {
            let known: Vec<_> =
                known.keys().map(String::as_str).filter(|name| *name != "status").collect();
            vec![LineError::at(
                &field.key,
                format_args!("unknown field {name}. The fields are {}", known.join(", ")),
            )]
        }
        (None, None) => Vec::new(),
    }
}

fn check_value(value: &Node, line: usize, name: &str, schema: &Value) -> Vec<LineError> {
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
    vec![LineError { line, message: format!("{name} must be {expected}") }]
}
