//! A KamusSecret, or whatever else holds values, as a review compares it.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use serde_json::{Map, Value as Json};
use sha2::{Digest, Sha256};

use crate::document::node::{Content, Entry, Node};
use crate::document::objects::is_kind;
use crate::envelope::{Envelope, FormatError, PublicKey};
use crate::repo::source::values::{Encrypted, FoundValue, Holder, Slot};
use crate::resource::KIND;

#[derive(Default)]
pub struct Object {
    pub holder: Holder,
    pub line: usize,
    /// A KamusSecret's fields, except its values and status.
    pub fields: Map<String, Json>,
    /// By key, and by a count for a key that repeats.
    pub values: BTreeMap<(Option<String>, usize), StoredValue>,
}

pub struct StoredValue {
    pub line: usize,
    /// The controller decodes what stands in `data` from base64.
    pub is_in_data: bool,
    pub encrypted: Result<Encrypted, FormatError>,
    /// The digest of an entry that is no ciphertext.
    digest: Option<[u8; 32]>,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Recipient {
    key: String,
    /// The public key's fingerprint, which only an [`Envelope::Multi`] states.
    public_key: Option<String>,
}

pub type Recipients = BTreeSet<Recipient>;

impl Object {
    /// `found` are the document's values. `None` if the document is no KamusSecret and has no
    /// values.
    pub fn of(document: &Node, found: Vec<FoundValue>) -> Option<Self> {
        let mut object =
            Self { holder: Holder::of(document), line: document.line, ..Self::default() };
        // The placeholder for a template's action would mean nothing to a reviewer.
        for part in [&mut object.holder.namespace, &mut object.holder.name].into_iter().flatten() {
            if part.contains("${_") {
                *part = part.replace('_', "").replace("${}", "{{…}}");
            }
        }
        if !is_kind(document, KIND) {
            return (!found.is_empty()).then(|| object.with(found, &[]));
        }
        let is_values = |entry: &Entry| {
            ["data", "stringData"].contains(&entry.name())
                && matches!(entry.value.content, Content::Map(..))
        };
        let fields = document.entries().iter().filter(|it| !is_values(it) && it.name() != "status");
        object.fields = fields.map(|it| (it.name().into(), it.value.to_exact_json())).collect();
        Some(object.with(found, &Vec::from_iter(document.values().map(|(_, entry)| entry))))
    }

    /// The values of comments, and of files that are no manifests.
    pub fn loose(found: Vec<FoundValue>) -> Self {
        Self::default().with(found, &[])
    }

    /// A KamusSecret's own `entries` are the first of `found`.
    fn with(mut self, found: Vec<FoundValue>, entries: &[&Entry]) -> Self {
        for (position, found) in found.into_iter().enumerate() {
            let key = found.key();
            let count = self.values.range((key.clone(), 0)..=(key.clone(), usize::MAX)).next_back();
            let count = count.map_or(0, |((_, last), _)| last + 1);
            let text = if found.value.is_err() { entries.get(position) } else { None };
            let value = StoredValue {
                line: found.line,
                is_in_data: matches!(found.slot, Slot::Entry { field: "data", .. }),
                digest: text.map(|it| Sha256::digest(it.value.to_exact_json().to_string()).into()),
                encrypted: found.value,
            };
            self.values.insert((key, count), value);
        }
        self
    }

    pub fn is_kamus_secret(&self) -> bool {
        !self.fields.is_empty()
    }
}

impl StoredValue {
    pub fn envelope(&self) -> Option<&Envelope> {
        self.encrypted.as_ref().ok()?.envelope()
    }

    pub fn is_same(&self, other: &Self) -> bool {
        (self.is_in_data, &self.encrypted, self.digest)
            == (other.is_in_data, &other.encrypted, other.digest)
    }

    /// Whether both give a Secret the same bytes.
    pub fn has_secret_of(&self, other: &Self) -> bool {
        match self.envelope().zip(other.envelope()) {
            Some((own, theirs)) => self.is_in_data == other.is_in_data && own.has_secret_of(theirs),
            None => self.is_same(other),
        }
    }

    /// Two values with the same identity hold the same secret. `None` if this is no ciphertext.
    pub fn identity(&self) -> Option<String> {
        self.encrypted.as_ref().ok().map(Encrypted::identity)
    }

    pub fn recipients(&self) -> Recipients {
        match self.envelope() {
            Some(envelope @ Envelope::Multi(_)) => {
                let each = envelope.identities().map(|identity| Recipient {
                    key: identity.private_half.reference().to_string(),
                    public_key: Some(identity.fingerprint()),
                });
                each.collect()
            }
            _ => {
                let keys = self.encrypted.iter().flat_map(Encrypted::key_references);
                keys.map(|key| Recipient { key, public_key: None }).collect()
            }
        }
    }
}

impl Recipient {
    /// The recipient as an [`Envelope::Single`] names it.
    pub fn without_public_key(&self) -> Self {
        Self { key: self.key.clone(), public_key: None }
    }
}

impl From<&PublicKey> for Recipient {
    fn from(key: &PublicKey) -> Self {
        Self {
            key: key.private_half().reference().to_string(),
            public_key: Some(key.fingerprint()),
        }
    }
}

impl fmt::Display for Recipient {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.key)?;
        self.public_key.iter().try_for_each(|public_key| write!(f, " (public key {public_key})"))
    }
}
