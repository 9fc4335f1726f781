//! Finds plain Secrets in a document: at any depth, inside its strings, and in its patches.

use crate::cipher::Ciphertext;
use crate::document::Diagnostic;
use crate::document::node::{Content, Entry, Node};
use crate::document::objects::is_kind;
use crate::document::template::{self, is_variable};
use crate::names::showable_key;
use crate::repo::stand_in::StandIn;
use crate::resource::{KIND, LAST_APPLIED};
use crate::text::decode_base64;

/// How often a document may be a string inside another.
const MAX_EMBEDDING: usize = 4;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Mode {
    Manifest,
    /// A chart's Secrets often hold a whole configuration file, so only a plain line counts.
    HelmTemplate,
}

#[derive(Default)]
pub struct Found {
    pub secrets: usize,
    pub in_secrets: Vec<Diagnostic>,
    pub elsewhere: Vec<Diagnostic>,
}

struct Search<'a> {
    allowed: &'a [String],
    mode: Mode,
    found: Found,
}

/// Where in the file a node is.
#[derive(Clone, Copy, Default)]
struct Place {
    is_nested: bool,
    embedding: usize,
    /// The lines before the string that holds it.
    line_offset: usize,
}

/// `allowed` has the names of the Secrets that may have data.
pub fn find(object: &Node, allowed: &[String], mode: Mode) -> Found {
    let mut search = Search { allowed, mode, found: Found::default() };
    search.visit(object, Place::default());
    search.found
}

/// Whether `bytes` could be someone's secret.
pub fn is_secret(bytes: &[u8]) -> bool {
    !bytes.trim_ascii().is_empty() && StandIn::of(bytes).is_none()
}

/// Whether a patch for a Secret sets plain data. It is JSON Patch, or a part of a Secret.
pub fn patch_sets_data(patch: &str) -> bool {
    let sets_data = |node: &Node| {
        // A patch that is a whole Secret is found as such.
        let Some(path) = node.text_at(&["path"]) else {
            return !is_kind(node, "Secret") && first_plain(node, Mode::Manifest).is_some();
        };
        let field = path.split('/').nth(1).filter(|field| ["data", "stringData"].contains(field));
        let values = node.get("value").map(Node::leaves).unwrap_or_default();
        field.is_some_and(|field| values.iter().any(|value| is_plain(value, field == "data")))
    };
    template::parse(patch).is_ok_and(|nodes| nodes.iter().any(sets_data))
}

pub fn advice(name: &str) -> String {
    format!(
        "Secret {} holds data that is not encrypted. Seal it with `kamus seal -f`, or pass \
         --allow-secret with its name",
        showable_key(name),
    )
}

impl Search<'_> {
    fn visit(&mut self, node: &Node, place: Place) {
        let inside = Place { is_nested: true, ..place };
        match &node.content {
            Content::Scalar(text, _) => self.embedded(node, text, place),
            Content::List(items) => items.iter().for_each(|item| self.visit(item, inside)),
            Content::Map(entries, _) => {
                self.object(node, place);
                for entry in entries {
                    if entry.name() == LAST_APPLIED {
                        self.last_applied(&entry.value, place);
                    } else {
                        self.visit(&entry.value, inside);
                    }
                }
            }
            Content::Tagged => {}
        }
    }

    fn embedded(&mut self, node: &Node, text: &str, place: Place) {
        if place.embedding < MAX_EMBEDDING && text.contains("kind") && text.contains("Secret") {
            let line_offset = place.line_offset + node.line - 1;
            let place = Place { is_nested: true, embedding: place.embedding + 1, line_offset };
            template::parse(text).iter().flatten().for_each(|object| self.visit(object, place));
        }
    }

    fn object(&mut self, node: &Node, place: Place) {
        let at = |node: &Node, message| Diagnostic { line: place.line_offset + node.line, message };
        let is_core = node.text_at(&["apiVersion"]).is_none_or(|version| !version.contains('/'));
        if is_kind(node, "Secret") && is_core {
            // Nested, most such maps only refer to a Secret.
            self.found.secrets += usize::from(!place.is_nested || data_of(node).next().is_some());
            let name =
                node.text_at(&["metadata", "name"]).or(node.text_at(&["name"])).unwrap_or_default();
            if let Some(entry) = first_plain(node, self.mode).filter(|_| !self.is_allowed(name)) {
                self.found.in_secrets.push(at(&entry.key, advice(name)));
            }
        } else if is_kind(node, KIND) && (place.is_nested || self.mode == Mode::HelmTemplate) {
            let is_sealed = |text: &str| {
                text.contains("kamus1.")
                    || text.parse().is_ok_and(|it: Ciphertext| it.is_recognizable())
            };
            for (field, entry) in node.values() {
                if entry.value.typed().is_some_and(|text| !is_sealed(text))
                    && is_plain(&entry.value, false)
                {
                    let message = format!(
                        "{field}.{} is not a ciphertext. Encrypt it with `kamus encrypt`",
                        showable_key(entry.name())
                    );
                    self.found.elsewhere.push(at(&entry.key, message));
                }
            }
        } else if let Some(patch) =
            node.get("patch").filter(|_| node.text_at(&["target", "kind"]) == Some("Secret"))
        {
            let name = node.text_at(&["target", "name"]).unwrap_or_default();
            if patch.typed().is_some_and(patch_sets_data) && !self.is_allowed(name) {
                self.found.in_secrets.push(at(patch, advice(name)));
            }
        }
    }

    fn last_applied(&mut self, node: &Node, place: Place) {
        if node.typed().is_some_and(|json| json.contains(r#""kind":"Secret""#)) {
            let message = "the last-applied annotation holds a plain Secret; remove it".into();
            self.found.elsewhere.push(Diagnostic { line: place.line_offset + node.line, message });
        }
    }

    fn is_allowed(&self, name: &str) -> bool {
        self.allowed.iter().any(|allowed| allowed == name)
    }
}

/// Each entry, and whether it is in base64. A field in the wrong case holds a secret all the same.
fn data_of(secret: &Node) -> impl Iterator<Item = (&Entry, bool)> {
    secret.entries().iter().flat_map(|field| {
        let name = field.name().to_lowercase();
        let entries =
            if name == "data" || name == "stringdata" { field.value.entries() } else { &[] };
        entries.iter().map(move |entry| (entry, name == "data"))
    })
}

fn first_plain(secret: &Node, mode: Mode) -> Option<&Entry> {
    // From a .env file, kustomize copies SOPS's own fields too.
    let has_sops_fields = data_of(secret).any(|(entry, _)| entry.name() == "sops_mac");
    let is_exempt = |entry: &Entry| {
        let text = entry.value.typed().unwrap_or_default();
        (has_sops_fields && entry.name().starts_with("sops_"))
            || (secret.get("sops").is_some() && text.starts_with("ENC["))
            || entry.name() == "$patch"
            || (mode == Mode::HelmTemplate
                && (is_variable(text) || is_variable(entry.name()) || text.contains('\n')))
    };
    let mut plain = data_of(secret)
        .filter(|(entry, is_base64)| !is_exempt(entry) && is_plain(&entry.value, *is_base64));
    plain.next().map(|(entry, _)| entry)
}

fn is_plain(value: &Node, is_base64: bool) -> bool {
    let decoded = |text: &str| decode_base64(text.as_bytes()).filter(|_| is_base64);
    match &value.content {
        // In a patch, null removes a key.
        Content::Scalar(text, _) => {
            !value.is_null()
                && is_secret(text.as_bytes())
                && decoded(text).is_none_or(|bytes| is_secret(&bytes))
        }
        Content::List(items) => items.iter().any(|item| is_plain(item, is_base64)),
        // An unquoted password that starts with `{` or `!`.
        Content::Map(entries, _) => {
            entries.iter().all(|entry| entry.value.is_null()) && !entries.is_empty()
        }
        Content::Tagged => true,
    }
}
