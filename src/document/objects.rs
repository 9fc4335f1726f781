//! The Kubernetes objects in a text, and what all kinds have in common.

use super::line_error::LineError;
use super::node::{Content, Entry, Node, Style, SyntaxError};
use super::yaml;
use crate::types::names::{is_dns_label, is_dns_subdomain, showable_key};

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

/// The documents of a text, with each `List` replaced by its items.
pub fn parse(text: &str) -> Result<Vec<Node>, SyntaxError> {
    Ok(yaml::documents(text)?.into_iter().flat_map(flatten_lists).collect())
}

fn flatten_lists(document: Node) -> Vec<Node> {
    let kind = document.text_at(&["kind"]).and_then(|kind| kind.strip_suffix("List"));
    let items = match (kind, document.get("items").map(|items| &items.content), &document.content) {
        (Some(_), Some(Content::List(items)), _) | (_, _, Content::List(items)) => {
            items.iter().cloned()
        }
        _ => return vec![document],
    };
    // The API server leaves the kind out of the items of a `SecretList`.
    let with_kind = |mut item: Node| {
        let lacks_kind = item.get("kind").is_none() && kind == Some("Secret");
        if let (true, Content::Map(fields, _), Some(field)) =
            (lacks_kind, &mut item.content, document.entry("kind"))
        {
            let value = Node {
                content: Content::Scalar("Secret".to_owned().into(), Style::Plain),
                ..field.value.clone()
            };
            fields.push(Entry { key: field.key.clone(), value });
        }
        item
    };
    items.map(with_kind).flat_map(flatten_lists).collect()
}

pub fn is_kind(object: &Node, kind: &str) -> bool {
    object.text_at(&["kind"]) == Some(kind)
}

pub fn name_and_namespace(object: &Node) -> Result<(&str, Option<&str>), LineError> {
    let metadata = object.get("metadata").unwrap_or(object);
    let invalid = |field: &str| {
        let place = metadata.get(field).unwrap_or(metadata);
        if place.scalar().is_some_and(|text| text.contains("${") || text.contains("{{")) {
            return LineError::at(
                place,
                format_args!("metadata.{field} holds a variable. Render it first"),
            );
        }
        let advice = "Use lower-case letters, digits and '-', in quotes if it looks like a number";
        LineError::at(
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

/// The name of the Secret that a KamusSecret writes.
pub fn target_name(kamus_secret: &Node) -> Option<&str> {
    let target = kamus_secret.text_at(&["target", "name"]).filter(|name| !name.is_empty());
    target.or_else(|| kamus_secret.text_at(&["metadata", "name"]))
}

pub fn misspelt_metadata(object: &Node) -> Vec<LineError> {
    let fields = object.get("metadata").map(Node::entries).unwrap_or_default().iter();
    let error = |field: &Entry| {
        let name = showable_key(field.name());
        let usual = "The usual ones are name, namespace, labels and annotations";
        LineError::at(&field.key, format_args!("unknown field metadata.{name}. {usual}"))
    };
    fields.filter(|field| !METADATA_FIELDS.contains(&field.name())).map(error).collect()
}

pub fn duplicate_keys(object: &Node) -> Vec<LineError> {
    let error = |entry: &Entry| {
        let key = showable_key(entry.name());
        LineError::at(
            &entry.key,
            format_args!("the key {key} appears twice in one map; remove one"),
        )
    };
    object.duplicates().into_iter().map(error).collect()
}
