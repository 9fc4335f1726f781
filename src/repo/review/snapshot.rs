//! One version of a file, reduced to what a review compares.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde_json::{Map, Value as Json};
use sha2::{Digest, Sha256};
use zeroize::Zeroizing;

use crate::cipher::Ciphertext;
use crate::document::node::{self, Node};
use crate::document::objects::is_kind;
use crate::document::template;
use crate::envelope::scan::scan;
use crate::envelope::{Claims, Envelope, FormatError, PREFIX, PublicKeys, public_key};
use crate::files::walk::{has_manifest_name, is_kustomization};
use crate::repo::check::key_names;
use crate::repo::places::{self, Holder, Placed};
use crate::resource::{KIND, mark};
use crate::text::decode_any;

type Hash = [u8; 32];

/// They choose a namespace for what they apply.
const DEPLOYERS: [&str; 3] = ["Kustomization", "Application", "ApplicationSet"];
const CONSENTS: [&str; 4] =
    [mark::SHARE_WITH, mark::ACCEPT_COPIES_FROM, mark::ALLOW_MERGE, mark::ADOPT];

#[derive(PartialEq, Eq)]
pub enum Content {
    Bytes(Zeroizing<Vec<u8>>),
    /// What stands for a link, a submodule, or a file that cannot be read.
    Pointer(Vec<u8>),
}

/// An absent side is empty.
pub struct File {
    pub path: PathBuf,
    pub old: Arc<Snapshot>,
    pub new: Arc<Snapshot>,
}

#[derive(Default)]
pub struct Snapshot {
    pub objects: Vec<Object>,
    /// Why a change to the rest of its text could matter, if it could.
    pub concern: Option<&'static str>,
    /// Of its text without the values.
    pub outline: Hash,
    /// Of its text, with a fingerprint in place of each value that has one.
    pub meaning: Hash,
    /// Their fingerprints.
    pub public_keys: BTreeSet<String>,
    /// A kustomization or `.kamus.yaml`, whole.
    pub settings: Map<String, Json>,
}

/// A KamusSecret, or whatever else holds values.
#[derive(Default)]
pub struct Object {
    pub holder: Holder,
    /// Of a KamusSecret, all but its values and status.
    pub fields: Map<String, Json>,
    /// By key, and by a count for a key that repeats.
    pub values: BTreeMap<(Option<String>, usize), Value>,
}

#[derive(PartialEq, Eq)]
pub struct Value {
    hash: Hash,
    /// The controller decodes what stands in `data` from base64.
    pub is_in_data: bool,
    pub fingerprint: Option<String>,
    pub claims: Option<Claims>,
    /// The name of each key, and in suite 3 the fingerprint of its public key.
    pub recipients: BTreeSet<(String, Option<String>)>,
    pub problem: Option<FormatError>,
}

impl File {
    pub fn new(path: PathBuf, old: Option<Content>, new: Option<Content>) -> Self {
        let is_changed = old != new;
        let read = |it: Option<Content>| {
            it.map(|it| Snapshot::of(&path, &it, is_changed)).unwrap_or_default()
        };
        let old = Arc::new(read(old));
        let new = if is_changed { Arc::new(read(new)) } else { old.clone() };
        Self { path, old, new }
    }

    pub fn is_changed(&self) -> bool {
        !Arc::ptr_eq(&self.old, &self.new)
    }

    pub fn sides(&self) -> [&Snapshot; 2] {
        [&self.old, &self.new]
    }
}

impl Snapshot {
    fn of(path: &Path, content: &Content, is_changed: bool) -> Self {
        let text = match content {
            Content::Bytes(bytes) => decode_any(bytes).map(|(text, _)| text).unwrap_or_default(),
            Content::Pointer(bytes) => {
                let concern = Some("it is a link or a submodule, or cannot be read");
                let hash = Sha256::digest(bytes).into();
                return Self { concern, outline: hash, meaning: hash, ..Self::default() };
            }
        };
        let is_settings = is_kustomization(path) || path.ends_with(".kamus.yaml");
        let mut snapshot = Self { public_keys: public_keys(&text), ..Self::default() };
        if !(is_changed || is_settings || text.contains(PREFIX) || text.contains(KIND)) {
            return snapshot;
        }

        let documents = template::parse(&text).unwrap_or_default();
        let documents = Vec::from_iter(documents.iter().filter(|it| !it.entries().is_empty()));
        let found: Vec<_> = documents.iter().map(|it| places::in_object(it)).collect();
        let loose = match documents[..] {
            [] => places::in_text(&text),
            _ => places::beside(found.iter().flatten(), &text),
        };
        let documents_and_values = documents.iter().zip(found);
        snapshot.objects =
            documents_and_values.filter_map(|(it, found)| Object::of(it, found)).collect();
        snapshot
            .objects
            .extend((!loose.is_empty()).then(|| Object::default().with(loose, |_| None)));
        if let (true, [document]) = (is_settings, &documents[..]) {
            snapshot.settings = document.to_json().as_object().cloned().unwrap_or_default();
        }
        snapshot.concern = concern(path, &text, &documents, &snapshot.objects, is_settings);
        if is_changed {
            (snapshot.outline, snapshot.meaning) = hashes(&text);
        }
        snapshot
    }
}

impl Object {
    fn of(document: &Node, found: Vec<Placed>) -> Option<Self> {
        let mut object = Self { holder: Holder::of(document), ..Self::default() };
        if !is_kind(document, KIND) {
            return (!found.is_empty()).then(|| object.with(found, |_| None));
        }
        let is_values = |it: &node::Entry| {
            ["data", "stringData"].contains(&it.name())
                && matches!(it.value.content, node::Content::Map(..))
        };
        let fields = document.entries().iter().filter(|it| !is_values(it) && it.name() != "status");
        object.fields = fields.map(|it| (it.name().into(), it.value.to_json())).collect();
        let entries = Vec::from_iter(document.values());
        Some(object.with(found, |position| entries.get(position).copied()))
    }

    /// `entry` gives the field and the entry of a KamusSecret's value.
    fn with<'a>(
        mut self,
        found: Vec<Placed>,
        entry: impl Fn(usize) -> Option<(&'static str, &'a node::Entry)>,
    ) -> Self {
        let mut counts = BTreeMap::new();
        for (position, Placed { key, value, .. }) in found.into_iter().enumerate() {
            let count = counts.entry(key.clone()).and_modify(|count| *count += 1).or_insert(0);
            self.values.insert((key, *count), Value::new(value, entry(position)));
        }
        self
    }

    pub fn is_kamus_secret(&self) -> bool {
        !self.fields.is_empty()
    }
}

impl Value {
    fn new(value: Result<Ciphertext, FormatError>, entry: Option<(&str, &node::Entry)>) -> Self {
        let ciphertext = value.as_ref().ok();
        let envelope = ciphertext.and_then(Ciphertext::envelope);
        let text = match (envelope, entry) {
            (Some(envelope), _) => envelope.to_string(),
            (None, Some((_, entry))) => entry.value.to_json().to_string(),
            (None, None) => format!("{value:?}"),
        };
        let recipients = match envelope {
            Some(envelope @ Envelope::Multi(_)) => envelope
                .identities()
                .map(|it| (it.private_half.reference().to_string(), Some(it.fingerprint())))
                .collect(),
            _ if value.is_ok() => key_names(envelope).into_iter().map(|key| (key, None)).collect(),
            _ => BTreeSet::new(),
        };
        Self {
            hash: Sha256::digest(text).into(),
            is_in_data: entry.is_some_and(|(field, _)| field == "data"),
            fingerprint: ciphertext.and_then(Ciphertext::fingerprint),
            claims: envelope.map(|it| it.claims().into_owned()),
            recipients,
            problem: value.err(),
        }
    }

    /// Two values that share it hold the same secret.
    pub fn identity(&self) -> &[u8] {
        self.fingerprint.as_ref().map_or(&self.hash, String::as_bytes)
    }
}

/// `None` if comparing the fields and values of its KamusSecrets tells all.
fn concern(
    path: &Path,
    text: &str,
    documents: &[&Node],
    objects: &[Object],
    is_settings: bool,
) -> Option<&'static str> {
    let (ours, others): (Vec<&Node>, Vec<&Node>) =
        documents.iter().partition(|it| is_kind(it, KIND));
    // YAML 1.1, which kubectl reads, ends a line at each of these.
    let has_odd_breaks = text.contains(['\u{85}', '\u{2028}', '\u{2029}']);
    let is_template = text.contains("{{") || text.contains("{%");
    // kubectl lets a merge override the keys before it.
    let may_merge = text.contains("<<");
    let is_exact =
        !has_odd_breaks && !is_template && !may_merge && documents.iter().all(|it| is_plain(it));
    // As parsed, since escapes can hide a word.
    let mut rest: String = others.iter().map(|it| it.to_json().to_string()).collect();
    let is_prose = path.extension().is_some_and(|it| it == "md" || it == "txt");
    if (!is_exact || documents.is_empty()) && !is_prose {
        rest.push_str(text);
    }

    if objects.iter().any(|object| !object.is_kamus_secret()) {
        Some("the text around its values changed, and may direct them")
    } else if !(ours.is_empty() || is_exact && has_manifest_name(path)) {
        Some("its text changed, and is not plain YAML or JSON, so other tools may read more in it")
    } else if CONSENTS.iter().any(|annotation| rest.contains(annotation)) {
        Some("it changed, and has an annotation that consents to copies, merges or adoption")
    } else if is_settings && (!is_exact || documents.len() != 1) {
        Some("its text changed, and is not plain YAML")
    } else if is_settings {
        None
    } else if rest.to_lowercase().contains("kamussecret") {
        Some("it changed, and may make or patch a KamusSecret")
    } else {
        let deploys = others.iter().any(|it| DEPLOYERS.iter().any(|kind| is_kind(it, kind)));
        deploys.then_some("it changed, and chooses what is applied where")
    }
}

/// Whether every parser reads it alike: no anchor, tag, repeated key, or key such as `on`.
fn is_plain(document: &Node) -> bool {
    fn has_plain_nodes(node: &Node) -> bool {
        let is_plain_entry = |it: &node::Entry| {
            it.key.text().is_some() && !it.key.is_shared && has_plain_nodes(&it.value)
        };
        !node.is_shared
            && match &node.content {
                node::Content::Tagged => false,
                node::Content::List(items) => items.iter().all(has_plain_nodes),
                _ => node.entries().iter().all(is_plain_entry),
            }
    }
    has_plain_nodes(document) && document.duplicates().is_empty()
}

/// The outline, and the meaning.
fn hashes(text: &str) -> (Hash, Hash) {
    let text = text.replace("\r\n", "\n");
    let (mut outline, mut meaning) = (Sha256::new(), Sha256::new());
    let mut done = 0;
    for found in scan(&text) {
        let (Ok(value), Some(between)) = (found.value, text.get(done..found.span.start)) else {
            continue;
        };
        let between = Sha256::digest(between);
        outline.update(between);
        meaning.update(between);
        meaning.update(Value::new(Ok(Ciphertext::Current(value)), None).identity());
        done = found.span.end;
    }
    let finish = |hash: Sha256| hash.chain_update(Sha256::digest(&text[done..])).finalize().into();
    (finish(outline), finish(meaning))
}

fn public_keys(text: &str) -> BTreeSet<String> {
    match text.parse::<PublicKeys>() {
        Ok(keys) => keys.iter().map(|key| key.fingerprint()).collect(),
        Err(_) => public_key::scan(text).iter().map(|(_, key)| key.fingerprint()).collect(),
    }
}
