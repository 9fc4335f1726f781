//! One version of a file, reduced to what a review compares.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde_json::{Map, Value as Json};
use sha2::{Digest, Sha256};
use zeroize::Zeroizing;

use super::concern::{Concern, Parsed, is_settings};
use crate::document::node::{self, Node};
use crate::document::objects::is_kind;
use crate::envelope::{Claims, Envelope, FormatError, PREFIX, PublicKeys, public_key};
use crate::files::input::Input;
use crate::repo::source::values::{Encrypted, FoundValue, Holder, Slot};
use crate::repo::source::{Form, SourceFile};
use crate::resource::KIND;
use crate::util::text::{Encoding, decode_any};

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
            Content::Bytes(bytes) => {
                decode_any(bytes).unwrap_or((Zeroizing::default(), Encoding::Bytes))
            }
            Content::Pointer(bytes) => {
                let concern = Some(Concern::Pointer);
                let hash = Sha256::digest(bytes).into();
                return Self { concern, outline: hash, meaning: hash, ..Self::default() };
            }
        };
        let is_settings = is_settings(path);
        let mut snapshot = Self { public_keys: public_keys(&text.0), ..Self::default() };
        if !(is_changed || is_settings || text.0.contains(PREFIX) || text.0.contains(KIND)) {
            return snapshot;
        }

        // Any file may be what a kustomization names.
        let source = SourceFile::new(Input::File(path.into()), text, true);
        let (text, found) = (&source.text, source.values());
        // A whole document under a tag is as unknown as one that doesn't parse.
        let is_known = |it: &Node| !matches!(it.content, node::Content::Tagged);
        let is_yaml =
            !matches!(source.form, Form::Invalid(_)) && source.documents.iter().all(is_known);
        let mut by_document = BTreeMap::<_, Vec<_>>::new();
        for found in &found {
            let owner = found.document.filter(|it| {
                found.slot != Slot::Text && !source.documents[*it].entries().is_empty()
            });
            by_document.entry(owner).or_default().push(found);
        }
        let objects = source.documents.iter().enumerate().filter_map(|(position, document)| {
            Object::of(document, by_document.remove(&Some(position)).unwrap_or_default())
        });
        snapshot.objects = objects.collect();
        snapshot
            .objects
            .extend(by_document.remove(&None).map(|loose| Object::default().with(loose, |_| None)));
        let documents =
            Vec::from_iter(source.documents.iter().filter(|it| !it.entries().is_empty()));
        if let (true, [document]) = (is_settings, &documents[..]) {
            snapshot.settings = document.to_json().as_object().cloned().unwrap_or_default();
        }
        let parsed = Parsed { path, text, documents: &documents, is_yaml };
        snapshot.concern = parsed.concern(snapshot.objects.iter().any(|it| !it.is_kamus_secret()));
        snapshot.renders = parsed.renders();
        snapshot.has_other_text =
            documents.is_empty() || documents.iter().any(|it| !is_kind(it, KIND));
        if is_changed {
            (snapshot.outline, snapshot.meaning) = hashes(text, &found);
        }
        snapshot
    }
}

impl Object {
    fn of(document: &Node, found: Vec<&FoundValue>) -> Option<Self> {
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
        found: Vec<&FoundValue>,
        entry: impl Fn(usize) -> Option<(&'static str, &'a node::Entry)>,
    ) -> Self {
        let mut counts = BTreeMap::new();
        for (position, found) in found.into_iter().enumerate() {
            let key = found.key();
            let count = counts.entry(key.clone()).and_modify(|count| *count += 1).or_insert(0);
            self.values.insert((key, *count), Value::new(&found.value, entry(position)));
        }
        self
    }

    pub fn is_kamus_secret(&self) -> bool {
        !self.fields.is_empty()
    }
}

impl Value {
    fn new(value: &Result<Encrypted, FormatError>, entry: Option<(&str, &node::Entry)>) -> Self {
        let ciphertext = value.as_ref().ok();
        let envelope = ciphertext.and_then(Encrypted::envelope);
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
            _ => value.iter().flat_map(Encrypted::key_names).map(|key| (key, None)).collect(),
        };
        Self {
            hash: Sha256::digest(text).into(),
            is_in_data: entry.is_some_and(|(field, _)| field == "data"),
            fingerprint: ciphertext.and_then(Encrypted::fingerprint),
            claims: envelope.map(|it| it.claims().into_owned()),
            recipients,
            problem: value.as_ref().err().copied(),
        }
    }

    /// Two values that share it hold the same secret.
    pub fn identity(&self) -> &[u8] {
        self.fingerprint.as_ref().map_or(&self.hash, String::as_bytes)
    }
}

/// Returns [`Snapshot::outline`] and [`Snapshot::meaning`].
fn hashes(text: &str, values: &[FoundValue]) -> (Hash, Hash) {
    let digest = |text: &str| Sha256::digest(text.replace("\r\n", "\n"));
    let mut spelled =
        Vec::from_iter(values.iter().filter_map(|it| it.span.clone().zip(it.envelope())));
    spelled.sort_by_key(|(span, _)| span.start);
    let (mut outline, mut meaning) = (Sha256::new(), Sha256::new());
    let mut done = 0;
    for (span, value) in spelled {
        let Some(between) = text.get(done..span.start).map(digest) else { continue };
        outline.update(between);
        meaning.update(between);
        meaning.update(match value {
            Envelope::Multi(value) => value.fingerprint(),
            Envelope::Single(_) => hex::encode(Sha256::digest(value.to_string())),
        });
        done = span.end;
    }
    let finish = |hash: Sha256| hash.chain_update(digest(&text[done..])).finalize().into();
    (finish(outline), finish(meaning))
}

fn public_keys(text: &str) -> BTreeSet<String> {
    match text.parse::<PublicKeys>() {
        Ok(keys) => keys.iter().map(|key| key.fingerprint()).collect(),
        Err(_) => public_key::scan(text).iter().map(|(_, key)| key.fingerprint()).collect(),
    }
}
