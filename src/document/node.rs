//! YAML or JSON as a tree with spans, so that a message can name the line and an edit can leave the
//! rest of the file alone.

use std::collections::HashSet;
use std::ops::Range;

use serde_json::Value;
use zeroize::Zeroizing;

pub const MAX_DEPTH: usize = 64;
pub const MAX_NODES: usize = 2_000_000;

/// Not `Debug`, because it may hold plaintext.
#[derive(Clone)]
pub struct Node {
    pub content: Content,
    pub line: usize,
    /// Bytes of the file's text, with any quotes or brackets.
    pub span: Range<usize>,
    /// The node has an anchor or comes from an alias, so editing its text would change another
    /// node.
    pub is_shared: bool,
}

#[derive(Clone)]
pub enum Content {
    Scalar(Zeroizing<String>, Style),
    List(Vec<Node>),
    Map(Vec<Entry>, Layout),
    /// A node whose YAML tag gives it a meaning that we don't know.
    Tagged,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Style {
    Plain,
    Quoted,
    /// `|` or `>`.
    Block,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Layout {
    Indented,
    Braces,
}

#[derive(Clone)]
pub struct Entry {
    pub key: Node,
    pub value: Node,
}

/// Parsers' own messages can quote a value, so only the line and the kind are kept.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum SyntaxError {
    #[error("not valid YAML or JSON; check the indentation, quotes and brackets there")]
    Invalid(usize),
    #[error(
        "past the limit of {MAX_DEPTH} levels of nesting, {MAX_NODES} items or 64 MiB \
         with aliases expanded; simplify or split the file"
    )]
    Limit(usize),
    #[error(
        "it has Git's conflict markers; finish the merge first. After a rotation, `kamus reencrypt --resolve` does"
    )]
    Conflict(usize),
}

impl SyntaxError {
    pub(super) fn starts_conflict(line: &str) -> bool {
        line.starts_with("<<<<<<< ")
    }
}

impl Entry {
    pub fn name(&self) -> &str {
        self.key.scalar().unwrap_or_default()
    }
}

impl Node {
    /// A scalar's text as typed, even if it looks like a number.
    pub fn scalar(&self) -> Option<&str> {
        match &self.content {
            Content::Scalar(text, _) => Some(text),
            _ => None,
        }
    }

    /// The scalar's text, if Kubernetes reads it as a string.
    pub fn text(&self) -> Option<&str> {
        if self.literal().is_none() { self.scalar() } else { None }
    }

    pub fn is_null(&self) -> bool {
        self.literal() == Some(Value::Null)
    }

    /// Empty unless the node is a map.
    pub fn entries(&self) -> &[Entry] {
        match &self.content {
            Content::Map(entries, _) => entries,
            _ => &[],
        }
    }

    /// Empty unless the field is a list.
    pub fn items(&self, field: &str) -> &[Node] {
        match self.get(field).map(|node| &node.content) {
            Some(Content::List(items)) => items,
            _ => &[],
        }
    }

    pub fn entry(&self, name: &str) -> Option<&Entry> {
        self.entries().iter().find(|entry| entry.name() == name)
    }

    pub fn get(&self, name: &str) -> Option<&Node> {
        self.entry(name).map(|entry| &entry.value).filter(|value| !value.is_null())
    }

    pub fn text_at(&self, path: &[&str]) -> Option<&str> {
        path.iter().try_fold(self, |node, name| node.get(name))?.text()
    }

    /// Every scalar that is a value, at any depth.
    pub fn leaves(&self) -> Vec<&Node> {
        match &self.content {
            Content::Scalar(..) => vec![self],
            Content::List(items) => items.iter().flat_map(Node::leaves).collect(),
            _ => self.entries().iter().flat_map(|entry| entry.value.leaves()).collect(),
        }
    }

    /// The entries of `data` and `stringData`, each with the name of its field.
    pub fn values(&self) -> impl Iterator<Item = (&'static str, &Entry)> {
        ["data", "stringData"].into_iter().flat_map(|field| {
            self.get(field)
                .map(Node::entries)
                .unwrap_or_default()
                .iter()
                .map(move |entry| (field, entry))
        })
    }

    /// Returns each entry, at any depth, that repeats an earlier key of its map.
    pub fn duplicates(&self) -> Vec<&Entry> {
        if let Content::List(items) = &self.content {
            return items.iter().flat_map(Node::duplicates).collect();
        }
        let mut seen = HashSet::new();
        let mut found = Vec::new();
        for entry in self.entries() {
            found.extend((!seen.insert(entry.name())).then_some(entry));
            found.extend(entry.value.duplicates());
        }
        found
    }

    /// Replaces each scalar that is a value with the text that `new` gives for it, if any.
    pub fn rewrite(&mut self, new: &mut impl FnMut(&Self) -> Option<String>) {
        match &mut self.content {
            Content::List(items) => items.iter_mut().for_each(|item| item.rewrite(new)),
            Content::Map(entries, _) => entries.iter_mut().for_each(|it| it.value.rewrite(new)),
            _ => {
                if let Some(text) = new(self) {
                    self.content = Content::Scalar(text.into(), Style::Quoted);
                }
            }
        }
    }

    pub fn to_json(&self) -> Value {
        self.convert(|literal, _| literal)
    }

    /// For comparing documents. Numbers keep their text, since [`literal`] turns most into 0.
    pub fn to_exact_json(&self) -> Value {
        self.convert(|literal, text| if literal.is_number() { [text].into() } else { literal })
    }

    fn convert(&self, of_literal: fn(Value, &str) -> Value) -> Value {
        match &self.content {
            Content::Scalar(text, _) => {
                self.literal().map_or_else(|| text.as_str().into(), |it| of_literal(it, text))
            }
            Content::List(items) => items.iter().map(|item| item.convert(of_literal)).collect(),
            Content::Map(entries, _) => {
                entries.iter().map(|it| (it.name(), it.value.convert(of_literal))).collect()
            }
            Content::Tagged => Value::Object(serde_json::Map::new()),
        }
    }

    fn literal(&self) -> Option<Value> {
        match &self.content {
            Content::Scalar(text, Style::Plain) => literal(text),
            _ => None,
        }
    }
}

/// Returns the value of unquoted text, or `None` if it is a string. Kubernetes' tools read YAML
/// 1.1, in which `on` is a boolean. Only plain integers keep their value; for other numbers only
/// the type matters.
pub fn literal(text: &str) -> Option<Value> {
    const TRUE: &[&str] =
        &["y", "Y", "yes", "Yes", "YES", "true", "True", "TRUE", "on", "On", "ON"];
    const FALSE: &[&str] =
        &["n", "N", "no", "No", "NO", "false", "False", "FALSE", "off", "Off", "OFF"];
    match text {
        "" | "~" | "null" | "Null" | "NULL" => Some(Value::Null),
        _ if TRUE.contains(&text) => Some(true.into()),
        _ if FALSE.contains(&text) => Some(false.into()),
        _ => is_number(text).then(|| text.parse::<i64>().unwrap_or_default().into()),
    }
}

fn is_number(text: &str) -> bool {
    if !text.starts_with(|c: char| c.is_ascii_digit() || matches!(c, '+' | '-' | '.')) {
        return false;
    }
    let digits = text.strip_prefix(['+', '-']).unwrap_or(text).replace('_', "").to_lowercase();
    let in_radix = |(prefix, radix)| {
        digits.strip_prefix(prefix).is_some_and(|rest| u64::from_str_radix(rest, radix).is_ok())
    };
    [("0x", 16), ("0o", 8), ("0b", 2)].into_iter().any(in_radix)
        || matches!(digits.as_str(), ".inf" | ".nan")
        || digits.parse().is_ok_and(f64::is_finite)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn unquoted_text_is_typed_as_kubectl_types_it() {
        for text in
            ["007", "-1", "+1.5", ".5", "1e3", "1_000", "0x1F", "0o7", "-.inf", "on", "N", "~"]
        {
            assert!(literal(text).is_some(), "{text}");
        }
        for text in ["1.2.3", "12e45678", "0x", "-", ".", "inf", "-inf", "2026-01-01", "1:30", "oN"]
        {
            assert_eq!(literal(text), None, "{text}");
        }
    }
}
