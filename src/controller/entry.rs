//! What the store keeps of a KamusSecret. At rest, none of it grows with the object's values.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash};
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::decide::cost::Size;
use super::decide::expiry::Notice;
use super::decide::orphans::Footprint;
use crate::cluster::resources::Resource;
use crate::cluster::{Selector, Watched};
use crate::resource::status::Status;
use crate::resource::{KamusSecret, Metadata, Reason};
use crate::types::day::Day;
use crate::types::names::list_matches;
use crate::types::object_id::ObjectId;

const MAX_COPY_TO_BYTES: usize = 256;

pub struct KamusSecretEntry {
    pub id: ObjectId,
    resource_version: Box<str>,
    pub uid: Box<str>,
    pub generation: i64,
    /// Changes with an edit, and not with the status.
    pub edit_hash: u64,
    pub is_terminating: bool,
    /// Its status or its rollback depends on what the workloads report.
    pub awaits_restarts: bool,
    /// Its status says that a key is lost.
    pub has_loss: bool,
    pub footprint: Footprint,
    pub size: Size,
    /// What its status says of expiry.
    notice: Option<Notice>,
    /// `copyTo` with commas between, or `*` in place of a long one.
    copy_to: Box<str>,
    /// The whole object, from its watch event until its reconcile. That saves reading it again.
    manifest: Mutex<Option<Box<Manifest>>>,
    /// The epoch in which this version was last reconciled, or 0.
    reconciled_in: AtomicU64,
    /// A hash of what the last reconcile found to be right, or 0.
    settled: AtomicU64,
}

struct Manifest {
    object: KamusSecret,
    /// Its bytes in the cache, which return when it is dropped.
    room: Option<OwnedSemaphorePermit>,
}

impl KamusSecretEntry {
    /// Drops the manifest, unless `cache` has the bytes for it and `spare` more.
    pub fn cache_manifest(&self, cache: &Arc<Semaphore>, spare: usize) {
        let bytes = self.size.manifest_bytes();
        let has_room = cache.available_permits() >= bytes + spare;
        let room =
            has_room.then(|| cache.clone().try_acquire_many_owned(bytes as u32).ok()).flatten();
        let mut manifest = self.manifest.lock();
        match (&mut *manifest, room) {
            (Some(manifest), Some(room)) => manifest.room = Some(room),
            _ => *manifest = None,
        }
    }

    /// Whether its copies may depend on the consent of `namespace`. `None` is any namespace.
    pub fn may_copy_with(&self, namespace: Option<&str>) -> bool {
        self.footprint.has_copies
            && namespace
                .is_none_or(|name| name == self.id.namespace || list_matches(&self.copy_to, name))
    }

    pub fn has_outdated_notice(&self, today: Day) -> bool {
        self.notice.is_some_and(|notice| notice.is_outdated(today))
    }

    /// As much of the object as a report needs, with no status.
    pub fn to_metadata(&self) -> KamusSecret {
        let metadata = Metadata {
            namespace: self.id.namespace.clone(),
            name: self.id.name.clone(),
            uid: self.uid.to_string(),
            resource_version: self.resource_version.to_string(),
            generation: self.generation,
            ..Metadata::default()
        };
        KamusSecret { metadata, ..KamusSecret::default() }
    }

    /// Returns whether the manifest is at hand.
    pub fn mark_reconciled(&self, epoch: u64) -> bool {
        let manifest = self.manifest.lock();
        self.reconciled_in.store(epoch, Relaxed);
        manifest.is_some()
    }

    /// Takes the manifest of `listed`, the same version. Returns false if this needs none: once it has
    /// been reconciled, nothing would take that out of the cache again.
    pub fn restore_manifest(&self, listed: Self, epoch: u64) -> bool {
        let mut manifest = self.manifest.lock();
        let is_needed = manifest.is_none() && self.reconciled_in.load(Relaxed) < epoch;
        if is_needed {
            *manifest = listed.manifest.into_inner();
        }
        is_needed
    }

    pub fn take_manifest(&self) -> Option<KamusSecret> {
        self.manifest.lock().take().map(|manifest| manifest.object)
    }

    /// Notes that this version needs no work while `surroundings` stays as it is.
    pub fn settle(&self, surroundings: impl Hash) {
        self.settled.store(hash(surroundings), Relaxed);
    }

    pub fn is_settled(&self, surroundings: impl Hash) -> bool {
        self.settled.load(Relaxed) == hash(surroundings)
    }
}

impl Watched for KamusSecretEntry {
    const RESOURCE: Resource = KamusSecret::RESOURCE;
    const API_PATH: &str = KamusSecret::API_PATH;
    const SELECTOR: Selector = KamusSecret::SELECTOR;
    const METADATA_ONLY: bool = false;

    fn from_json(json: &str) -> Option<Self> {
        let object = KamusSecret::from_stored(json)?;
        let meta = &object.metadata;
        Some(Self {
            id: object.id(),
            resource_version: meta.resource_version.as_str().into(),
            uid: meta.uid.as_str().into(),
            generation: meta.generation,
            edit_hash: hash((&meta.uid, meta.generation, &meta.labels, &meta.annotations)),
            is_terminating: meta.deletion_timestamp.is_some(),
            awaits_restarts: object.rolls_back()
                || object
                    .status
                    .as_ref()
                    .and_then(Status::failure)
                    .is_some_and(|it| it.reason == Reason::RestartFailed),
            has_loss: object.status.as_ref().and_then(Status::loss).is_some(),
            footprint: Footprint::of(&object),
            copy_to: Some(object.copy_to().join(","))
                .filter(|list| list.len() <= MAX_COPY_TO_BYTES)
                .unwrap_or("*".into())
                .into(),
            size: Size::of(&object, json.len()),
            notice: object.status.as_ref().and_then(Notice::in_status),
            manifest: Mutex::new(Some(Box::new(Manifest { object, room: None }))),
            reconciled_in: AtomicU64::new(0),
            settled: AtomicU64::new(0),
        })
    }

    fn id(&self) -> ObjectId {
        self.id.clone()
    }

    fn resource_version(&self) -> &str {
        &self.resource_version
    }
}

fn hash(value: impl Hash) -> u64 {
    BuildHasherDefault::<DefaultHasher>::default().hash_one(value)
}
