//! Tokens that stand for values while kustomize runs.
//!
//! They keep plaintext out of the scratch files and out of kustomize's errors. And whatever patches do,
//! a token in the result tells which file and line it came from.

use std::path::Path;
use std::sync::Arc;

use serde_json::Value as Json;
use zeroize::Zeroizing;

use super::tree::Place;
use crate::document::node::{Content, Entry, Node};
use crate::repo::source::values;
use crate::resource::KIND;

/// Valid in any name, since a replacement may copy it into one.
const START: &str = "kamus-masked-";
const END: &str = "-x";
/// What a Secret's value becomes in the result. As a variable, it is never judged.
const HIDDEN: &str = "${secret}";

/// Where the nodes of one document stand.
#[derive(Clone)]
pub struct Origin {
    pub file: Arc<Path>,
    /// The first line of the file's document that holds the nodes.
    pub document: usize,
    pub lines: Lines,
}

#[derive(Clone, Copy)]
pub enum Lines {
    /// This many lines of the file come before the document's text.
    After(usize),
    /// The nodes are in no file, and all count as this line.
    At(usize),
}

pub struct Masked {
    /// `None` for a secret.
    text: Option<Zeroizing<String>>,
    pub place: Place,
    pub document: usize,
}

#[derive(Default)]
pub struct Masks(Vec<Masked>);

impl Origin {
    pub fn of(file: &Arc<Path>, document: &Node) -> Self {
        Self { file: file.clone(), document: document.line, lines: Lines::After(0) }
    }

    pub fn place(&self, line: usize) -> Place {
        let line = match self.lines {
            Lines::After(before) => before + line,
            Lines::At(line) => line,
        };
        Place { file: self.file.clone(), line }
    }

    /// For a document inside the text of `node`.
    pub fn inside(&self, node: &Node) -> Self {
        let lines = match self.lines {
            Lines::After(before) => Lines::After((before + node.line).saturating_sub(1)),
            fixed @ Lines::At(_) => fixed,
        };
        Self { lines, ..self.clone() }
    }
}

impl Masks {
    /// `text` comes back in the result, unless it is `None`.
    pub fn token(&mut self, text: Option<&str>, origin: &Origin, line: usize) -> String {
        let text = text.map(|text| text.to_owned().into());
        self.0.push(Masked { text, place: origin.place(line), document: origin.document });
        format!("{START}{}{END}", self.0.len() - 1)
    }

    /// `kind` is the kind of the patched object, if `node` is a patch.
    pub fn mask(&mut self, node: &Node, origin: &Origin, kind: Option<&str>) -> Json {
        match &node.content {
            Content::Scalar(text, _) if must_be_masked(text) => {
                self.token(Some(text), origin, node.line).into()
            }
            Content::List(items) => {
                items.iter().map(|item| self.mask(item, origin, kind)).collect()
            }
            Content::Map(entries, _) => {
                let kind = node.text_at(&["kind"]).or(kind);
                let field = |entry: &Entry| match holds_secrets(node, entry, kind) {
                    true => self.secrets(entry, origin, kind),
                    false => self.mask(&entry.value, origin, kind),
                };
                entries.iter().map(Entry::name).zip(entries.iter().map(field)).collect()
            }
            _ => node.to_json(),
        }
    }

    /// One secret, or a map of them.
    fn secrets(&mut self, field: &Entry, origin: &Origin, kind: Option<&str>) -> Json {
        // Another kind's data is hidden only from the scratch files, since a replacement may need it.
        let comes_back =
            kind.is_some_and(|kind| !kind.contains("Secret") && !kind.starts_with("ENC["));
        let mut secret = |entry: &Entry| {
            // In a patch, these remove keys.
            if entry.value.is_null() || entry.name() == "$patch" {
                return entry.value.to_json();
            }
            let text = entry
                .value
                .scalar()
                .filter(|text| comes_back || values::recognize(text.parse()).is_ok());
            self.token(text, origin, entry.key.line).into()
        };
        match &field.value.content {
            Content::Map(entries, _) => entries.iter().map(|it| (it.name(), secret(it))).collect(),
            _ => secret(field),
        }
    }

    /// The first token in `text`, and its number.
    pub fn find(&self, text: &str) -> Option<(usize, &Masked)> {
        let number = text.split_once(START)?.1.split_once(END)?.0.parse().ok()?;
        Some((number, self.0.get(number)?))
    }

    pub fn restore(&self, text: &str) -> String {
        let mut parts = text.split(START);
        let mut restored = parts.next().unwrap_or_default().to_owned();
        for part in parts {
            let token = part.split_once(END).and_then(|(number, rest)| {
                Some((self.0.get(number.parse::<usize>().ok()?)?, rest))
            });
            match token {
                Some((masked, rest)) => {
                    restored.extend([masked.text.as_deref().map_or(HIDDEN, |it| it), rest])
                }
                None => restored.extend([START, part]),
            }
        }
        restored
    }
}

/// `map` may be an object, a part of one, or an operation of a JSON Patch.
fn holds_secrets(map: &Node, entry: &Entry, kind: Option<&str>) -> bool {
    let is_data = |name: &str| {
        ["data", "stringData", "encryptedData"].iter().any(|field| field.eq_ignore_ascii_case(name))
    };
    let is_set_by_patch = || {
        entry.name() == "value"
            && map.get("op").is_some()
            && map.text_at(&["path"]).is_some_and(|path| path.split('/').any(is_data))
    };
    // In other kinds `data` may be a list, whose items replacements must be able to select.
    let may_be_data =
        !matches!(entry.value.content, Content::List(_)) || matches!(kind, Some("Secret" | KIND));
    kind != Some("ConfigMap") && may_be_data && (is_data(entry.name()) || is_set_by_patch())
}

/// Whether `text` holds a ciphertext, a document that may hold a Secret, or a character that JSON
/// allows and YAML doesn't.
fn must_be_masked(text: &str) -> bool {
    let has_data = text.contains("stringData")
        || text.contains("/data")
        || (text.contains("Secret") && text.contains("data"));
    (has_data && text.contains(['\n', '{']))
        || text.contains(|c: char| {
            matches!(
                c,
                '\u{7f}'
                    ..='\u{9f}' | '\u{2028}' | '\u{2029}' | '\u{feff}' | '\u{fffe}' | '\u{ffff}'
            )
        })
        || !values::in_text(text).is_empty()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::repo::fixtures::{sealed, source};

    #[test]
    fn no_secret_is_left_and_only_what_is_no_secret_comes_back() {
        let value = sealed("shop", None);
        for (text, comes_back) in [
            ("{kind: Secret, data: {a: hunter2}}".into(), ""),
            ("{kind: Secret, stringdata: hunter2}".into(), ""),
            ("{kind: Secret, data: {a: {hunter2}}}".into(), ""),
            ("{spec: {values: {extra: [{kind: Secret, stringData: {a: hunter2}}]}}}".into(), ""),
            ("{op: add, path: /data, value: {a: hunter2}}".into(), ""),
            ("{patch: '{kind: Secret, data: {a: hunter2}}'}".into(), "hunter2"),
            (format!("{{kind: KamusSecret, data: {{a: hunter2, b: {value}}}}}"), &value),
            (format!("{{kind: ConfigMap, data: {{a: x={value}}}}}"), &value),
        ] {
            let (document, mut masks) =
                (source("a.yaml", &text).documents.remove(0), Masks::default());
            let masked = masks
                .mask(&document, &Origin::of(&Path::new("a").into(), &document), None)
                .to_string();
            assert!(!masked.contains("hunter2") && !masked.contains(&value), "{masked}");
            let restored = masks.restore(&masked);
            assert!(restored.contains(comes_back), "{restored}");
            assert_eq!(restored.contains("hunter2"), comes_back == "hunter2", "{restored}");
        }
    }
}
