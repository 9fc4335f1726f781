//! One version of a file, reduced to what a review compares.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde_json::{Map, Value as Json};
use sha2::{Digest, Sha256};
use zeroize::Zeroizing;

use super::concern::{Concern, Parsed, is_settings};
use crate::cipher::Ciphertext;
use crate::commands::check::key_names;
use crate::document::node::{self, Node};
use crate::document::objects::is_kind;
use crate::document::template;
use crate::envelope::scan::scan;
use crate::envelope::{Claims, Envelope, FormatError, PREFIX, PublicKeys, public_key};
use crate::repo::source::values::{self, FoundValue, Holder};
use crate::resource::KIND;
use crate::util::text::decode_any;

type Hash = [u8; 32];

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
    pub concern: Option<Concern>,
    /// See [`Parsed::renders`].
    pub renders: bool,
    /// It has more than KamusSecrets, so could be what another file is rendered from.
    pub has_other_text: bool,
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
                let concern = Some(Concern::Pointer);
                let hash = Sha256::digest(bytes).into();
                return Self { concern, outline: hash, meaning: hash, ..Self::default() };
            }
        };
        let is_settings = is_settings(path);
        let mut snapshot = Self { public_keys: public_keys(&text), ..Self::default() };
        if !(is_changed || is_settings || text.contains(PREFIX) || text.contains(KIND)) {
            return snapshot;
        }

        let parsed = template::parse(&text);
        // A whole document under a tag is as unknown as one that doesn't parse.
        let is_known = |it: &Node| !matches!(it.content, node::Content::Tagged);
        let is_yaml = parsed.as_ref().is_ok_and(|documents| documents.iter().all(is_known));
        let documents = parsed.unwrap_or_default();
        let documents = Vec::from_iter(documents.iter().filter(|it| !it.entries().is_empty()));
        let found: Vec<_> = documents.iter().map(|it| values::in_object(it)).collect();
        let loose = match documents[..] {
            [] => values::in_text(&text),
            _ => values::beside(found.iter().flatten(), &text),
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
        let parsed = Parsed { path, text: &text, documents: &documents, is_yaml };
        snapshot.concern = parsed.concern(snapshot.objects.iter().any(|it| !it.is_kamus_secret()));
        snapshot.renders = parsed.renders();
        snapshot.has_other_text =
            documents.is_empty() || documents.iter().any(|it| !is_kind(it, KIND));
        if is_changed {
            (snapshot.outline, snapshot.meaning) = hashes(&text);
        }
        snapshot
    }
}

impl Object {
    fn of(document: &Node, found: Vec<FoundValue>) -> Option<Self> {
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
        found: Vec<FoundValue>,
        entry: impl Fn(usize) -> Option<(&'static str, &'a node::Entry)>,
    ) -> Self {
        let mut counts = BTreeMap::new();
        for (position, FoundValue { key, value, .. }) in found.into_iter().enumerate() {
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

/// Returns [`Snapshot::outline`] and [`Snapshot::meaning`].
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
        meaning.update(match &value {
            Envelope::Multi(value) => value.fingerprint(),
            Envelope::Single(_) => hex::encode(Sha256::digest(value.to_string())),
        });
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
