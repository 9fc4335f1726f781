//! The text of `.kamus.yaml`.

use super::path_pattern::PathPattern;
use crate::document::node::{Content, Node};
use crate::document::objects::duplicate_keys;
use crate::document::{Diagnostic, yaml};
use crate::names::showable_key;
use crate::scope::Namespaces;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Version {
    One,
    Two,
}

pub struct Rule {
    pub path: PathPattern,
    pub line: usize,
    /// Each is a key itself, or the path of a file.
    pub public_keys: Vec<String>,
    pub namespaces: Option<Namespaces>,
    pub bind_name: Option<bool>,
}

pub fn config(text: &str) -> Result<(Version, Vec<Rule>), Diagnostic> {
    let shape = |line| Diagnostic { line, message: "it must hold one list, `rules`".into() };
    let [root] = &yaml::documents(text)?[..] else { return Err(shape(1)) };
    let version = match root.entry("version").map(|entry| (entry, entry.value.typed())) {
        None | Some((_, Some("1"))) => Version::One,
        Some((_, Some("2"))) => Version::Two,
        Some((entry, _)) => {
            let message = "version must be 1 or 2. A later one needs a newer release of kamus";
            return Err(Diagnostic::at(&entry.key, message));
        }
    };
    reject_unknown_fields(root, &["rules", "version"])?;
    let Content::List(rules) = &root.get("rules").ok_or_else(|| shape(root.line))?.content else {
        return Err(shape(root.line));
    };
    Ok((version, rules.iter().map(|node| rule(node, version)).collect::<Result<_, _>>()?))
}

/// Whether a text that may not parse has a version above 1, even under a misspelt name.
pub fn seems_binding(text: &str) -> bool {
    let lines = text.lines().filter_map(|line| line.split('#').next());
    let mut lines = lines.map(|line| line.replace(['"', '\'', ' '], ""));
    lines.any(|line| {
        line.ends_with(":2") || (line.contains("version:") && !line.contains("version:1"))
    })
}

fn rule(node: &Node, version: Version) -> Result<Rule, Diagnostic> {
    let is_two = version == Version::Two;
    if let Some(entry) = node.entry("bindName").filter(|_| !is_two) {
        return Err(Diagnostic::at(&entry.key, "bindName needs `version: 2`"));
    }
    let fields = ["path", "publicKey", "namespace", "bindName"];
    reject_unknown_fields(node, &fields[..if is_two { 4 } else { 3 }])?;
    let invalid = |message: &dyn std::fmt::Display| Diagnostic::at(node, message);

    let path = node.get("path").map(|path| text(path, "path")).transpose()?;
    let path = PathPattern::parse(path, is_two).map_err(|message| invalid(&message))?;
    let public_keys = texts(node, "publicKey", version)?;
    if is_two && public_keys.is_empty() {
        return Err(invalid(&"each rule needs a publicKey: a file, or a list of them"));
    }
    let namespaces = node.get("namespace").map(|_| {
        Namespaces::new(texts(node, "namespace", version)?).map_err(|error| invalid(&error))
    });
    if namespaces.is_some() && path.names_the_namespace() {
        return Err(invalid(&"{namespace} in the path gives the namespace, so remove that field"));
    }
    let bind_name = node.get("bindName").map(|value| {
        value
            .to_json()
            .as_bool()
            .ok_or_else(|| Diagnostic::at(value, "bindName must be true or false"))
    });
    Ok(Rule {
        path,
        line: node.line,
        public_keys: public_keys.into_iter().map(|text| text.trim().into()).collect(),
        namespaces: namespaces.transpose()?,
        bind_name: bind_name.transpose()?,
    })
}

fn text<'a>(value: &'a Node, field: &str) -> Result<&'a str, Diagnostic> {
    value.typed().ok_or_else(|| Diagnostic::at(value, format_args!("{field} must be text")))
}

/// Reads a field that holds a text or, from version 2 on, a list of them.
fn texts<'a>(rule: &'a Node, field: &str, version: Version) -> Result<Vec<&'a str>, Diagnostic> {
    let Some(value) = rule.get(field) else { return Ok(Vec::new()) };
    match (&value.content, version) {
        (Content::List(items), Version::Two) => {
            items.iter().map(|item| text(item, field)).collect()
        }
        (Content::List(_), Version::One) => Err(Diagnostic::at(
            value,
            format_args!("{field} must be text. A list needs `version: 2`"),
        )),
        _ => Ok(vec![text(value, field)?]),
    }
}

fn reject_unknown_fields(map: &Node, fields: &[&str]) -> Result<(), Diagnostic> {
    let unknown = map.entries().iter().find(|entry| !fields.contains(&entry.name())).map(|entry| {
        let name = showable_key(entry.name());
        let known = fields.join(", ");
        Diagnostic::at(
            &entry.key,
            format_args!("unknown field {name}. The fields here are {known}"),
        )
    });
    unknown.or(duplicate_keys(map).into_iter().next()).map_or(Ok(()), Err)
}
