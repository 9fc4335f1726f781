//! Our own labels and annotations, and the mark that names a Secret's KamusSecret.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Not;

use k8s_openapi::api::core::v1::Secret;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use k8s_openapi::jiff::Timestamp;
use kube::ResourceExt;
use serde::{Deserialize, Serialize};

use super::Strings;
use crate::types::object_id::ObjectId;

pub const PREFIX: &str = "kamus.soluto.com/";
/// The label on every Secret that the controller watches, with the value `true`.
pub const MANAGED: &str = "kamus.soluto.com/managed";
/// The annotation that holds a [`Mark`].
pub const MARK: &str = "kamus.soluto.com/mark";
/// On a Secret: the name of a KamusSecret that may take it over.
pub const ADOPT: &str = "kamus.soluto.com/adopt";
/// On a KamusSecret: a change of its value forces a full sync.
pub const RECONCILE: &str = "kamus.soluto.com/reconcile";

/// On a KamusSecret that `kamus import` wrote: a digest of the encrypted original.
pub const IMPORTED_FROM: &str = "kamus.soluto.com/imported-from";

/// The annotation that holds a [`Merged`].
pub const MERGED: &str = "kamus.soluto.com/merged";

/// On a Secret: the names of the KamusSecrets that may merge keys into it.
pub const ALLOW_MERGE: &str = "kamus.soluto.com/allow-merge";

/// On a Namespace: the namespaces that may have copies of its Secrets, or restart when they change.
pub const SHARE_WITH: &str = "kamus.soluto.com/share-with";

/// On a Namespace: the namespaces that may put copies in it.
pub const ACCEPT_COPIES_FROM: &str = "kamus.soluto.com/accept-copies-from";

/// Stored on Secrets as JSON, so fields are only ever added, and with a default.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Mark {
    #[serde(rename = "source")]
    pub kamus_secret: ObjectId,
    /// The Secret itself. A copy that another tool makes has another name or namespace.
    pub secret: ObjectId,
    /// The labels that we set, which are ours to remove.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub labels: BTreeSet<String>,
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub annotations: BTreeSet<String>,
    /// We made it immutable.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub immutable: bool,
    /// The Secret is kept when its KamusSecret is deleted.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub keep: bool,
    /// It could not be made again, so it is kept whatever `keep` says.
    #[serde(default, rename = "lastCopy", skip_serializing_if = "Not::not")]
    pub last_copy: bool,
    /// It was taken over by `target.adopt`, which is still set, so its earlier writer may still apply it.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub adopted: bool,
    /// A Secret that is as it was created needs none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub changed: Option<Changed>,
}

/// Which keys of someone else's Secret are ours. It is stored like a [`Mark`].
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Merged {
    pub secret: ObjectId,
    /// By the name of the KamusSecret, which is in the Secret's namespace.
    #[serde(rename = "sources")]
    pub mergers: BTreeMap<String, Merger>,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Merger {
    pub keys: BTreeSet<String>,
    #[serde(default, skip_serializing_if = "Not::not")]
    pub keep: bool,
    #[serde(default, rename = "lastCopy", skip_serializing_if = "Not::not")]
    pub last_copy: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub changed: Option<Changed>,
}

/// Removed keys stay in the record, so it needs a limit.
pub(super) const MAX_KEYS: usize = 256;

/// Completes a sentence about a Secret that [`Changed::may_be_cached`].
pub const CACHED: &str = "was immutable when its data changed, so a kubelet may give even new pods the old \
    data. Give it a new target.name; or stop all of its pods, and then delete the Secret";

/// The controller's record, inside a mark, and stored like it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Changed {
    /// No other key has changed after this.
    pub(super) since: MicroTime,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub(super) keys: BTreeMap<String, MicroTime>,
    /// It took the place of an immutable Secret with other data. A kubelet gives even new pods the
    /// old one, for as long as any pod on its node uses that name.
    #[serde(default, rename = "cached", skip_serializing_if = "Not::not")]
    pub may_be_cached: bool,
}

impl Changed {
    pub fn since(time: Timestamp) -> Self {
        Self { since: MicroTime(time), keys: BTreeMap::new(), may_be_cached: false }
    }

    pub fn with(mut self, keys: &BTreeSet<String>, now: Timestamp) -> Self {
        self.keys.extend(keys.iter().map(|key| (key.clone(), MicroTime(now))));
        while self.keys.len() > MAX_KEYS
            && let Some(oldest) = self.keys.values().min().cloned()
        {
            self.keys.retain(|_, time| *time > oldest);
            self.since = self.since.max(oldest);
        }
        self
    }
}

impl Mark {
    /// The mark among `annotations`, if it was written for the Secret that carries it.
    pub fn read(annotations: &Strings, carrier: &ObjectId) -> Option<Self> {
        serde_json::from_str(annotations.get(MARK)?)
            .ok()
            .filter(|mark: &Self| mark.secret == *carrier)
    }

    pub fn on(secret: &Secret) -> Option<Self> {
        Self::read(secret.annotations(), &ObjectId::of(&secret.metadata))
    }

    pub fn put_on(&self, secret: &mut Secret) {
        secret.labels_mut().insert(MANAGED.into(), "true".into());
        secret.annotations_mut().insert(MARK.into(), serde_json::json!(self).to_string());
    }
}

impl Merged {
    /// Returns no mergers unless the annotation was written for the Secret that carries it.
    pub fn read(annotations: &Strings, carrier: &ObjectId) -> Self {
        let found = annotations.get(MERGED).and_then(|json| serde_json::from_str(json).ok());
        let found = found.filter(|merged: &Self| merged.secret == *carrier);
        found.unwrap_or_else(|| Self { secret: carrier.clone(), mergers: BTreeMap::new() })
    }

    pub fn on(secret: &Secret) -> Self {
        Self::read(secret.annotations(), &ObjectId::of(&secret.metadata))
    }

    /// With no mergers, removes our label and annotation.
    pub fn put_on(&self, secret: &mut Secret) {
        if self.mergers.is_empty() {
            secret.labels_mut().remove(MANAGED);
            secret.annotations_mut().remove(MERGED);
        } else {
            secret.labels_mut().insert(MANAGED.into(), "true".into());
            secret.annotations_mut().insert(MERGED.into(), serde_json::json!(self).to_string());
        }
    }
}

pub fn allowed_mergers(annotations: &Strings) -> impl Iterator<Item = &str> {
    annotations.get(ALLOW_MERGE).into_iter().flat_map(|names| names.split(',')).map(str::trim)
}
