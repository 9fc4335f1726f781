//! Keeps a Secret in step with each KamusSecret. These files do a reconcile's I/O, in the order of
//! `reconcile`; `decide` holds its rules.

mod assess;
mod cleanup;
mod copies;
mod decide;
mod entry;
mod error;
mod last_copy;
mod manager;
mod orphans;
mod publisher;
mod read;
mod read_ahead;
mod reconcile;
mod report;
mod restarts;
mod sample;
mod stored;
mod succession;
mod sync;
mod watches;
mod write;

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

pub use decide::preview::Preview;
pub use manager::{Manager, ManagerSettings};
use moka::future::Cache;
pub use publisher::Publication;
use tokio::sync::Semaphore;

use self::decide::sample::Doubt;
use self::decide::verify::ALTERED_REPLACEMENT_BACKOFF;
use self::entry::KamusSecretEntry;
use self::orphans::Deletions;
use self::read_ahead::ReadAhead;
use self::sample::SamplerInbox;
use self::succession::Successors;
use crate::cipher::Cipher;
use crate::cluster::resources::{EVENTS, STATUS};
use crate::cluster::{Cluster, NamespaceEntry, RequiredPermissions, SecretEntry};
use crate::rollout::Standings;
use crate::runtime::{Dispatcher, WatchedNamespaces, Watches, until};
use crate::telemetry::health::{Check, Health};
use crate::telemetry::metrics::Metrics;
use crate::types::object_id::ObjectId;

pub struct Settings {
    pub watched: WatchedNamespaces,
    /// Namespaces whose copies need no consent from the receiver. Each may be a prefix.
    pub trusted_copy_origins: Vec<String>,
    /// How long copies and merged keys outlive a KamusSecret whose deletion no watch saw.
    pub orphan_grace: Duration,
    /// How often a sample of the stored values is opened.
    pub sample_interval: Duration,
    /// In bytes, for reconciles in flight and for manifests that wait for theirs.
    pub budget: usize,
}

impl Settings {
    fn cache_bytes(&self) -> usize {
        self.budget / 6
    }

    /// What a backlog leaves of the cache, for the changes that go ahead of it.
    fn spare_cache_bytes(&self) -> usize {
        self.cache_bytes() / 4
    }
}

pub struct Controller {
    cluster: Cluster,
    cipher: Arc<Cipher>,
    settings: Settings,
    kamus_secrets: Watches<KamusSecretEntry>,
    secrets: Watches<SecretEntry>,
    /// Watched only if the controller serves the whole cluster.
    namespaces: Watches<NamespaceEntry>,
    deletions: Deletions,
    successors: Successors,
    /// `None` while restarts are off.
    standings: Option<Standings>,
    /// The Secrets that admission altered as they were replaced, a short while ago.
    altered_replacements: Cache<ObjectId, ()>,
    dispatcher: Dispatcher<Doubt>,
    sampler: SamplerInbox,
    /// Warns while a sample cannot tell whether its key is lost.
    sample_check: Check,
    /// The bytes that are left for manifests which wait for their reconcile.
    manifest_cache: Arc<Semaphore>,
    read_ahead: tokio::sync::Mutex<ReadAhead>,
    /// Rises with each term as leader and each change of keys, after which every object is examined.
    epoch: AtomicU64,
    /// The permissions to write status and Events. Without them, failures would be silent.
    report_permissions: RequiredPermissions,
    metrics: Metrics,
}

impl Controller {
    pub fn new(
        cluster: Cluster,
        cipher: Arc<Cipher>,
        settings: Settings,
        namespaces: Watches<NamespaceEntry>,
        standings: Option<Standings>,
        health: &Health,
        metrics: Metrics,
    ) -> Arc<Self> {
        let served = settings.watched.places();
        let to_report = served.iter().flat_map(|within| {
            [STATUS.permission_within("patch", within), EVENTS.permission_within("create", within)]
        });
        Arc::new(Self {
            kamus_secrets: Watches::new(&cluster, &served, health),
            secrets: Watches::new(&cluster, &served, health),
            namespaces,
            standings,
            deletions: Deletions::default(),
            successors: Successors::default(),
            altered_replacements: Cache::builder()
                .time_to_live(ALTERED_REPLACEMENT_BACKOFF)
                .build(),
            dispatcher: Dispatcher::new(settings.budget - settings.cache_bytes()),
            manifest_cache: Semaphore::new(settings.cache_bytes()).into(),
            sampler: SamplerInbox::new(),
            sample_check: health.advisory("stored values"),
            read_ahead: Default::default(),
            epoch: AtomicU64::new(0),
            report_permissions: RequiredPermissions::new(
                "report on KamusSecrets",
                to_report.collect(),
                health,
            ),
            cluster,
            cipher,
            settings,
            metrics,
        })
    }

    /// Runs on the leader only. Ends after `stop`, once the reconciles in flight have finished.
    pub async fn work(self: &Arc<Self>, stop: impl Future) {
        self.epoch.fetch_add(1, Relaxed);
        let mut inbox = self.sampler.open().await;
        until(self.dispatcher.run(self, stop), self.sample_values(&mut inbox)).await;
    }
}
