//! Finds plain Secrets in a document: at any depth, inside its strings, and in its patches.

use crate::cipher::Ciphertext;
use crate::document::node::{Content, Entry, Node};
use crate::document::objects::is_kind;
use crate::document::template::{self, is_variable};
use crate::repo::diagnostic::{Finding, Rule};
use crate::repo::source::placeholder::NonSecret;
use crate::resource::{KIND, LAST_APPLIED};
use crate::types::names::showable_key;
use crate::util::text::decode_base64;

/// How deep to follow documents that are embedded in strings.
const MAX_EMBEDDING: usize = 4;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Mode {
    Manifest,
    /// A chart's Secrets often hold a whole configuration file, so only a plain line counts.
    HelmTemplate,
}

#[derive(Default)]
pub struct Exposures {
    pub secrets: usize,
    /// Each with its line.
    pub findings: Vec<(usize, Finding)>,
}

struct Search<'a> {
    allowed: &'a [String],
    mode: Mode,
    found: Exposures,
}

/// Where in the file a node is.
#[derive(Clone, Copy, Default)]
struct Place {
    is_nested: bool,
    embedding: usize,
    /// For an embedded document, the number of lines before its string.
    line_offset: usize,
}

/// `allowed` has the names of the Secrets that may have data.
pub fn find(object: &Node, allowed: &[String], mode: Mode) -> Exposures {
    let mut search = Search { allowed, mode, found: Exposures::default() };
    search.visit(object, Place::default());
    search.found
}

/// Whether `bytes` could be someone's secret.
pub fn is_secret(bytes: &[u8]) -> bool {
    !bytes.trim_ascii().is_empty() && NonSecret::of(bytes).is_none()
}

/// The fields in which an entry of `patches` could put a secret, going by its target.
pub fn secret_fields(patch: &Node) -> Option<&'static [&'static str]> {
    data_fields(patch.get("target"))
}

fn data_fields(selector: Option<&Node>) -> Option<&'static [&'static str]> {
    match selector?.text_at(&["kind"]) {
        Some("Secret" | KIND) => Some(&["data", "stringData"]),
        Some(_) => None,
        // A ConfigMap has `data` too.
        None => Some(&["stringData"]),
    }
}

/// Whether a patch sets plain data in `fields`. It is JSON Patch, or a part of a Secret.
pub fn patch_sets_data(patch: &str, fields: &[&str]) -> bool {
    let is_exposed = |value: &Node, field: &str| {
        is_plain(value, field == "data") && !value.scalar().is_some_and(is_sealed)
    };
    let sets_data = |node: &Node| {
        // A patch that is a whole Secret or KamusSecret is found as such.
        let Some(path) = node.text_at(&["path"]) else {
            let mut values = node.values().filter(|(field, _)| fields.contains(field));
            return !is_kind(node, "Secret")
                && !is_kind(node, KIND)
                && values.any(|(field, it)| it.name() != "$patch" && is_exposed(&it.value, field));
        };
        let field = path.split('/').nth(1).filter(|field| fields.contains(field));
        let values = node.get("value").map(Node::leaves).unwrap_or_default();
        field.is_some_and(|field| values.iter().any(|value| is_exposed(value, field)))
    };
    template::parse(patch).is_ok_and(|nodes| nodes.iter().any(sets_data))
}

pub fn plain_secret(name: &str) -> Finding {
    if name.is_empty() {
        let finding = Rule::PlainSecret.finding("this holds a Secret's data, not encrypted");
        return finding.help("Seal it with `kamus seal`");
    }
    Rule::PlainSecret
        .finding(format_args!("Secret {} holds data that is not encrypted", showable_key(name)))
        .help("Seal it with `kamus seal -f`, or pass --allow-secret with its name")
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
        let at = |node: &Node, finding| (place.line_offset + node.line, finding);
        let is_core = node.text_at(&["apiVersion"]).is_none_or(|version| !version.contains('/'));
        if is_kind(node, "Secret") && is_core {
            // A nested map of this kind usually only refers to a Secret.
            self.found.secrets += usize::from(!place.is_nested || data_of(node).next().is_some());
            let name =
                node.text_at(&["metadata", "name"]).or(node.text_at(&["name"])).unwrap_or_default();
            if let Some(entry) = first_plain(node, self.mode)
                && !self.is_allowed(name)
            {
                self.found.findings.push(at(&entry.key, plain_secret(name)));
            }
        } else if is_kind(node, KIND) && (place.is_nested || self.mode == Mode::HelmTemplate) {
            for (field, entry) in node.values() {
                if entry.value.scalar().is_some_and(|text| !is_sealed(text))
                    && is_plain(&entry.value, false)
                {
                    let problem =
                        format!("{field}.{} is not a ciphertext", showable_key(entry.name()));
                    let finding =
                        Rule::Plaintext.finding(problem).help("Encrypt it with `kamus encrypt`");
                    self.found.findings.push(at(&entry.key, finding));
                }
            }
        } else if let Some(value) = node.get("sourceValue") {
            let sets_data = |target: &&Node| {
                let mut paths = target.items("fieldPaths").iter().filter_map(Node::scalar);
                let fields = data_fields(target.get("select")).unwrap_or_default();
                paths
                    .any(|path| path.split('.').next().is_some_and(|field| fields.contains(&field)))
            };
            for target in node.items("targets").iter().filter(sets_data) {
                let name = target.text_at(&["select", "name"]).unwrap_or_default();
                if is_plain(value, false)
                    && !value.scalar().is_some_and(is_sealed)
                    && !self.is_allowed(name)
                {
                    self.found.findings.push(at(value, plain_secret(name)));
                }
            }
        } else if let Some((patch, fields)) = node.get("patch").zip(secret_fields(node)) {
            let name = node.text_at(&["target", "name"]).unwrap_or_default();
            if patch.scalar().is_some_and(|it| patch_sets_data(it, fields))
                && !self.is_allowed(name)
            {
                self.found.findings.push(at(patch, plain_secret(name)));
            }
        }
    }

    fn last_applied(&mut self, node: &Node, place: Place) {
        if node.scalar().is_some_and(|json| json.contains(r#""kind":"Secret""#)) {
            let finding =
                Rule::Plaintext.finding("the last-applied annotation holds a plain Secret");
            self.found.findings.push((place.line_offset + node.line, finding.help("Remove it")));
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
        let text = entry.value.scalar().unwrap_or_default();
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

fn is_sealed(text: &str) -> bool {
    text.contains("kamus1.") || text.parse().is_ok_and(|it: Ciphertext| it.is_recognizable())
}

fn is_plain(value: &Node, is_base64: bool) -> bool {
    let decoded = |text: &str| decode_base64(text.as_bytes()).filter(|_| is_base64);
    match &value.content {
        // In a patch, null removes a key.
        Content::Scalar(text, _) => {
            !value.is_null()
                && !template::is_masked_block(text)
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
