//! The text of `.kamus.yaml`.

use super::key_source::KeySource;
use super::path_pattern::PathPattern;
use crate::document::node::{Content, Node};
use crate::document::objects::duplicate_keys;
use crate::document::{LineError, yaml};
use crate::types::names::showable_key;
use crate::types::scope::Namespaces;

pub struct Rule {
    pub path: PathPattern,
    pub line: usize,
    pub public_keys: Vec<KeySource>,
    pub namespaces: Option<Namespaces>,
    pub bind_name: Option<bool>,
}

pub fn rules(text: &str) -> Result<Vec<Rule>, LineError> {
    let shape = |line| LineError { line, message: "it must hold one list, `rules`".into() };
    let [root] = &yaml::documents(text)?[..] else { return Err(shape(1)) };
    if let Some(version) = root.entry("version")
        && !matches!(version.value.scalar(), Some("1" | "2"))
    {
        let message = "version must be 1 or 2. A later one needs a newer release of kamus";
        return Err(LineError::at(&version.key, message));
    }
    reject_unknown_fields(root, &["rules", "version"])?;
    let Content::List(rules) = &root.get("rules").ok_or_else(|| shape(root.line))?.content else {
        return Err(shape(root.line));
    };
    rules.iter().map(rule).collect()
}

fn rule(node: &Node) -> Result<Rule, LineError> {
    reject_unknown_fields(node, &["path", "publicKey", "namespace", "bindName"])?;
    let invalid = |message: &dyn std::fmt::Display| LineError::at(node, message);

    let path = node.get("path").map(|path| text(path, "path")).transpose()?;
    let path = PathPattern::parse(path).map_err(|message| invalid(&message))?;
    let public_keys =
        Vec::from_iter(texts(node, "publicKey")?.iter().map(|item| KeySource::new(item.trim())));
    if public_keys.iter().any(|key| key.team_file().is_some()) && !path.names_the_namespace() {
        return Err(invalid(
            &"{namespace} in publicKey comes from the path, as in apps/{namespace}",
        ));
    }
    // A blank one is more likely a slip than a wish for any key.
    if node.entry("publicKey").is_some() && public_keys.is_empty() {
        return Err(invalid(&"publicKey is empty. Name a file or a list of them, or remove it"));
    }
    let namespaces = node
        .get("namespace")
        .map(|_| Namespaces::new(texts(node, "namespace")?).map_err(|error| invalid(&error)));
    if namespaces.is_some() && path.names_the_namespace() {
        return Err(invalid(&"{namespace} in the path gives the namespace, so remove that field"));
    }
    let bind_name = node.get("bindName").map(|value| {
        value
            .to_json()
            .as_bool()
            .ok_or_else(|| LineError::at(value, "bindName must be true or false"))
    });
    Ok(Rule {
        path,
        line: node.line,
        public_keys,
        namespaces: namespaces.transpose()?,
        bind_name: bind_name.transpose()?,
    })
}

fn text<'a>(value: &'a Node, field: &str) -> Result<&'a str, LineError> {
    value.scalar().ok_or_else(|| LineError::at(value, format_args!("{field} must be text")))
}

/// Reads a field that holds a text, or a list of them.
fn texts<'a>(rule: &'a Node, field: &str) -> Result<Vec<&'a str>, LineError> {
    let Some(value) = rule.get(field) else { return Ok(Vec::new()) };
    match &value.content {
        Content::List(items) => items.iter().map(|item| text(item, field)).collect(),
        _ => Ok(vec![text(value, field)?]),
    }
}

fn reject_unknown_fields(map: &Node, fields: &[&str]) -> Result<(), LineError> {
    let unknown = map.entries().iter().find(|entry| !fields.contains(&entry.name())).map(|entry| {
        let name = showable_key(entry.name());
        let known = fields.join(", ");
        LineError::at(&entry.key, format_args!("unknown field {name}. The fields here are {known}"))
    });
    unknown.or(duplicate_keys(map).into_iter().next()).map_or(Ok(()), Err)
}
