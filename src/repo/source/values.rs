//! The encrypted values of a file, each with where it stands.

use crate::cipher::{Ciphertext, legacy};
use crate::document::node::Node;
use crate::document::objects::is_kind;
use crate::document::path::{Step, ValuePath};
use crate::envelope::scan::{Found, scan};
use crate::envelope::{FormatError, PREFIX};
use crate::resource::KIND;
use crate::types::names::showable_key;

pub struct FoundValue {
    pub line: usize,
    /// In a KamusSecret, its key. In another document, its path.
    pub key: Option<String>,
    pub value: Result<Ciphertext, FormatError>,
}

impl From<Found> for FoundValue {
    fn from(found: Found) -> Self {
        Self { line: found.line, key: None, value: found.value.map(Ciphertext::Current) }
    }
}

/// The object that holds a value, as far as its document says.
#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord, serde::Serialize)]
pub struct Holder {
    pub kind: Option<String>,
    pub namespace: Option<String>,
    pub name: Option<String>,
}

impl Holder {
    pub fn of(object: &Node) -> Self {
        let text =
            |path: &[&str]| object.text_at(path).filter(|it| !it.is_empty()).map(String::from);
        Self {
            kind: text(&["kind"]),
            namespace: text(&["metadata", "namespace"]),
            name: text(&["metadata", "name"]),
        }
    }

    /// As `shop/db`, and empty for a document that is no object.
    pub fn label(&self) -> String {
        Vec::from_iter(self.namespace.iter().chain(&self.name).map(String::as_str)).join("/")
    }
}

/// In a KamusSecret, a value that is no ciphertext counts too.
pub fn in_object(object: &Node) -> Vec<FoundValue> {
    let mut found = Vec::new();
    if is_kind(object, KIND) {
        found.extend(object.values().map(|(_, entry)| FoundValue {
            line: entry.key.line,
            key: Some(showable_key(entry.name())),
            value: recognize(entry.value.text().unwrap_or_default().parse()),
        }));
        return found;
    }
    ValuePath::default().visit(object, &mut |path, leaf| {
        // SOPS keeps its own wrapped keys there, which look like Kamus's values.
        if !matches!(path.0.first(), Some(Step::Key(field)) if field == "sops") {
            found.extend(in_text(leaf.typed().unwrap_or_default()).into_iter().map(|it| {
                FoundValue {
                    line: leaf.line + it.line - 1,
                    key: Some(path.to_string()),
                    value: it.value,
                }
            }));
        }
    });
    found
}

/// The values of `text` that are not among `known`: those in comments, and in a template's actions.
pub fn beside<'a>(known: impl Iterator<Item = &'a FoundValue>, text: &str) -> Vec<FoundValue> {
    let mut known = Vec::from_iter(known.filter_map(|it| it.value.as_ref().ok()?.envelope()));
    if text.matches(PREFIX).count() <= known.len() {
        return Vec::new();
    }
    let mut found = scan(text);
    found.retain(|Found { value, .. }| {
        let position = known.iter().position(|it| Ok(*it) == value.as_ref());
        position.map(|position| known.remove(position)).is_none() && value.is_ok()
    });
    found.into_iter().map(FoundValue::from).collect()
}

pub fn in_text(text: &str) -> Vec<FoundValue> {
    let placed = |line, value| FoundValue { line, key: None, value };
    if let Some(whole) = legacy::Value::parse(text).filter(legacy::Value::is_recognizable) {
        return vec![placed(1, Ok(Ciphertext::Legacy(whole)))];
    }
    let lines = (1..).zip(text.lines()).filter(|(_, line)| line.contains("==:"));
    let old = lines.flat_map(|(number, line)| {
        let values = legacy::Value::within(line).into_iter();
        values.map(move |value| placed(number, Ok(Ciphertext::Legacy(value))))
    });
    old.chain(scan(text).into_iter().map(FoundValue::from)).collect()
}

/// Rejects text that only parses as one of Kamus's old values, as much plaintext does.
pub fn recognize(parsed: Result<Ciphertext, FormatError>) -> Result<Ciphertext, FormatError> {
    parsed.and_then(|it| it.is_recognizable().then_some(it).ok_or(FormatError::NotACiphertext))
}
