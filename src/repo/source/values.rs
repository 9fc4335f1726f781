//! The one finder of ciphertexts.
//!
//! The text shows where each ciphertext is spelled, even in comments and templates' actions. The
//! documents show which object holds it, and what escapes and aliases stand for.

use std::collections::BTreeSet;
use std::ops::Range;

use sha2::{Digest, Sha256};

use crate::cipher::{Ciphertext, legacy};
use crate::document::node::Node;
use crate::document::objects::is_kind;
use crate::document::path::{Step, ValuePath};
use crate::envelope::scan::scan;
use crate::envelope::{Envelope, FormatError};
use crate::resource::KIND;
use crate::types::names::showable_key;

/// Stands for the key of each of Kamus's old values.
pub const LEGACY: &str = "legacy";

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Encrypted {
    Current(Envelope),
    /// Made by Kamus. `None` if only its start could be read, as when it is folded.
    Legacy(Option<legacy::Value>),
}

pub struct FoundValue {
    pub line: usize,
    /// Where the file spells the value. `None` behind an alias or an escape.
    pub span: Option<Range<usize>>,
    /// The position of the value's document in the file.
    pub document: Option<usize>,
    pub slot: Slot,
    pub value: Result<Encrypted, FormatError>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Slot {
    /// A KamusSecret's own value, which counts even if it is no ciphertext.
    Entry {
        field: &'static str,
        key: String,
    },
    Field(ValuePath),
    /// A comment, a template's action, or a file that is no manifest.
    Text,
}

/// A part of a document that may hold values.
pub struct Leaf<'a> {
    pub node: &'a Node,
    pub line: usize,
    slot: Slot,
}

/// The object that holds a value, as far as its document says.
#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord, serde::Serialize)]
pub struct Holder {
    pub kind: Option<String>,
    pub namespace: Option<String>,
    pub name: Option<String>,
}

/// `is_plain` if `documents` are all that any tool reads of `text`.
pub fn in_file(text: &str, documents: &[Node], is_plain: bool) -> Vec<FoundValue> {
    let spelled = if documents.is_empty() { in_text(text) } else { spelled_in(text) };
    let starts =
        Vec::from_iter(spelled.iter().flat_map(|found| &found.span).map(|span| span.start));
    let mut spelled = Vec::from_iter(spelled.into_iter().map(Some));
    let mut all = Vec::new();
    for (position, document) in documents.iter().enumerate() {
        for leaf in Leaf::all(document) {
            let [from, to] = [leaf.node.span.start, leaf.node.span.end]
                .map(|offset| starts.partition_point(|start| *start < offset));
            let found = leaf.claim(text, spelled.get_mut(from..to).unwrap_or_default());
            all.extend(
                found.into_iter().map(|found| FoundValue { document: Some(position), ..found }),
            );
        }
    }
    // In a manifest, a damaged value that no leaf claimed is in a comment, and is ignored.
    let rest = spelled.into_iter().flatten().filter(|found| found.value.is_ok() || !is_plain);
    all.extend(rest.map(|found| {
        let start = found.span.as_ref().map_or(0, |span| span.start);
        let next = documents.partition_point(|document| document.span.end <= start);
        let is_inside = documents.get(next).is_some_and(|document| document.span.contains(&start));
        FoundValue { document: is_inside.then_some(next), ..found }
    }));
    all
}

/// Some of Kamus's old values are bare base64, and so are known only as a whole text.
pub fn in_text(text: &str) -> Vec<FoundValue> {
    match legacy::Value::parse(text).filter(legacy::Value::is_recognizable) {
        Some(whole) => {
            vec![FoundValue::in_text(1, 0..text.len(), Ok(Encrypted::Legacy(Some(whole))))]
        }
        None => spelled_in(text),
    }
}

/// Rejects text that only parses as one of Kamus's old values, as much plaintext does.
pub fn recognize(parsed: Result<Ciphertext, FormatError>) -> Result<Encrypted, FormatError> {
    match parsed? {
        Ciphertext::Current(value) => Ok(Encrypted::Current(value)),
        Ciphertext::Legacy(value) if value.is_recognizable() => Ok(Encrypted::Legacy(Some(value))),
        Ciphertext::Legacy(_) => Err(FormatError::NotACiphertext),
    }
}

fn spelled_in(text: &str) -> Vec<FoundValue> {
    let current = scan(text).into_iter();
    let mut all = Vec::from_iter(current.map(|found| {
        FoundValue::in_text(found.line, found.span, found.value.map(Encrypted::Current))
    }));
    let (mut line, mut counted) = (1, 0);
    for (span, value) in legacy::Value::scan(text) {
        line += text[counted..span.start].matches('\n').count();
        counted = span.start;
        all.push(FoundValue::in_text(line, span, Ok(Encrypted::Legacy(value))));
    }
    all.sort_by_key(|found| found.span.as_ref().map(|span| span.start));
    all
}

impl<'a> Leaf<'a> {
    /// A KamusSecret's own values come first, in the order of [`Node::values`].
    pub fn all(document: &'a Node) -> Vec<Self> {
        const SHORTEST_VALUE: usize = 16;
        let is_ours = is_kind(document, KIND);
        let mut leaves = Vec::new();
        if is_ours {
            leaves.extend(document.values().map(|(field, entry)| Self {
                node: &entry.value,
                line: entry.key.line,
                slot: Slot::Entry { field, key: entry.name().into() },
            }));
        }
        // SOPS keeps its own wrapped keys there, which look like Kamus's values.
        let skipped: &[_] = if is_ours { &["data", "stringData"] } else { &["sops"] };
        ValuePath::default().visit(document, &mut |path, node| {
            let is_skipped = matches!(path.0.first(), Some(Step::Key(field)) if skipped.contains(&field.as_str()));
            if !is_skipped && node.scalar().is_some_and(|text| text.len() >= SHORTEST_VALUE) {
                leaves.push(Self { node, line: node.line, slot: Slot::Field(path.clone()) });
            }
        });
        leaves
    }

    pub fn values(&self) -> Vec<FoundValue> {
        let text = self.node.text().unwrap_or_default();
        if matches!(self.slot, Slot::Entry { .. }) {
            return vec![self.found(self.line, recognize(text.parse()))];
        }
        in_text(text)
            .into_iter()
            .map(|found| self.found(self.line + found.line - 1, found.value))
            .collect()
    }

    /// The leaf's values. Each takes its spelling out of `spelled`, the values within the leaf's
    /// span.
    fn claim(&self, text: &str, spelled: &mut [Option<FoundValue>]) -> Vec<FoundValue> {
        let is_entry = matches!(self.slot, Slot::Entry { .. });
        let is_whole = |found: &mut FoundValue| {
            matches!(found.value, Ok(Encrypted::Current(_)))
                && found.span.clone().map(|span| &text[span]) == self.node.scalar()
        };
        let place = |value: FoundValue, spelling: Option<FoundValue>| match spelling {
            Some(FoundValue { line, span, .. }) => {
                FoundValue { line: if is_entry { self.line } else { line }, span, ..value }
            }
            None => value,
        };
        // The usual case, which needn't be decoded again.
        if let [only] = spelled
            && let Some(FoundValue { line, span, value, .. }) = only.take_if(is_whole)
        {
            let line = if is_entry { self.line } else { line };
            return vec![FoundValue { span, ..self.found(line, value) }];
        }
        let values = self.values().into_iter().map(|found| {
            let is_same_value = |other: &mut FoundValue| match (&found.value, &other.value) {
                (Ok(Encrypted::Legacy(_)), Ok(Encrypted::Legacy(_))) | (Err(_), Err(_)) => true,
                (own, other) => own == other,
            };
            let spelling = spelled.iter_mut().find_map(|other| other.take_if(is_same_value));
            place(found, spelling)
        });
        values.collect()
    }

    fn found(&self, line: usize, value: Result<Encrypted, FormatError>) -> FoundValue {
        FoundValue { line, span: None, document: None, slot: self.slot.clone(), value }
    }
}

impl FoundValue {
    fn in_text(line: usize, span: Range<usize>, value: Result<Encrypted, FormatError>) -> Self {
        Self { line, span: Some(span), document: None, slot: Slot::Text, value }
    }

    pub fn envelope(&self) -> Option<&Envelope> {
        self.value.as_ref().ok()?.envelope()
    }

    /// In a KamusSecret its key, and in another document its path.
    pub fn key(&self) -> Option<String> {
        match &self.slot {
            Slot::Entry { key, .. } => Some(showable_key(key)),
            Slot::Field(path) => Some(path.to_string()),
            Slot::Text => None,
        }
    }

    /// What a message calls this value.
    pub fn subject(&self) -> String {
        match &self.slot {
            Slot::Entry { field, key } => format!("{field}.{}", showable_key(key)),
            _ => "a value".into(),
        }
    }
}

impl Encrypted {
    pub fn envelope(&self) -> Option<&Envelope> {
        if let Self::Current(value) = self { Some(value) } else { None }
    }

    pub fn fingerprint(&self) -> Option<String> {
        self.envelope()?.fingerprint()
    }

    /// Two values with the same identity hold the same secret.
    pub fn identity(&self) -> String {
        let digest = |text: String| hex::encode(Sha256::digest(text));
        match self {
            Self::Current(value) => {
                value.fingerprint().unwrap_or_else(|| digest(value.to_string()))
            }
            Self::Legacy(value) => digest(format!("{value:?}")),
        }
    }

    /// The value's keys, as `--list-keys` shows them and `--forbid-key` takes them.
    pub fn key_references(&self) -> BTreeSet<String> {
        match self {
            Self::Current(value) => {
                value.keys().iter().map(|key| key.reference().to_string()).collect()
            }
            Self::Legacy(_) => [LEGACY.into()].into(),
        }
    }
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

#[cfg(test)]
mod tests {
    use crate::repo::fixtures::{sealed, source};

    #[test]
    fn each_value_is_found_once_with_its_span_and_its_owner() {
        let value = sealed("shop", None);
        let old = "AAAAAAAAAAAAAAAAAAAAAA==:AAAAAAAAAAAAAAAAAAAAAA==";
        #[rustfmt::skip]
        let rules: [(_, &[_]); 8] = [
            // The text; and the line, the key, and whether it is spelled there.
            ("kind: KamusSecret\ndata:\n  a:\n    V", &[(3, "a", true)]),
            ("kind: KamusSecret\ndata: {a: &v V, b: *v}", &[(2, "a", true), (2, "b", false)]),
            ("kind: KamusSecret\ndata:\n  a: {{ .a | default \"V\" }}", &[(3, "a", false), (3, "", true)]),
            ("a: |\n  x=V\n  y=V\n# V", &[(2, "a", true), (3, "a", true), (4, "", true)]),
            ("a: \"\\x6bT\"", &[(1, "a", false)]),
            ("a: 1 # C", &[]),
            ("a: [O]\n# O", &[(1, "a[0]", true), (2, "", true)]),
            ("a: [\nx=O;V", &[(2, "", true), (2, "", true)]),
        ];
        for (text, expected) in rules {
            let filled = String::from_iter(text.chars().map(|c| match c {
                'V' => value.clone(),
                'T' => value[1..].into(),
                'C' => value[..100].into(),
                'O' => old.into(),
                _ => c.into(),
            }));
            let found = source("a.yaml", &filled).values();
            let keys = Vec::from_iter(found.iter().map(|found| found.key().unwrap_or_default()));
            let seen =
                found.iter().zip(&keys).map(|(it, key)| (it.line, key.as_str(), it.span.is_some()));
            assert_eq!(Vec::from_iter(seen), expected, "{text}");
            for span in found.into_iter().filter_map(|found| found.span) {
                assert!([&value, old].contains(&&filled[span]), "{text}");
            }
        }
    }
}
