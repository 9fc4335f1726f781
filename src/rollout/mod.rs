//! Restarts a workload when the data of a Secret or ConfigMap that it uses changes.
//!
//! `workload` and `uses` say what it uses, `record` decides, and `restarter` reads and writes.

mod decide;
mod key;
mod restarter;
mod workload;

use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::api::apps::v1::{DaemonSet, Deployment, StatefulSet};
use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use tokio::sync::Semaphore;

use self::key::RolloutKey;
use self::restarter::Restarter;
use crate::cluster::ChangedSource;
use crate::cluster::NamespaceEntry;
use crate::cluster::resources::ROLLOUT_KEY_SECRET;
use crate::cluster::{Cluster, Watched};
use crate::object_id::ObjectId;
use crate::runtime::Store;
use crate::runtime::WatchedNamespaces;
use crate::runtime::{WatchEvent, Watches};
use crate::telemetry::health::Health;
use crate::telemetry::metrics::Metrics;

/// Each may be 1 MiB.
const READS_AT_ONCE: usize = 8;

pub struct Settings {
    pub watched: WatchedNamespaces,
    pub honours_wave: bool,
    /// For how long sources must stand still before a restart.
    pub settle: Duration,
}

/// What the restarters of all three kinds work with.
struct Shared {
    cluster: Cluster,
    settings: Settings,
    namespaces: Arc<Store<NamespaceEntry>>,
    key: RolloutKey,
    reads: Semaphore,
    metrics: Metrics,
}

pub struct Rollouts {
    shared: Arc<Shared>,
    secrets: Watches<ChangedSource<Secret>>,
    config_maps: Watches<ChangedSource<ConfigMap>>,
    deployments: Arc<Restarter<Deployment>>,
    stateful_sets: Arc<Restarter<StatefulSet>>,
    daemon_sets: Arc<Restarter<DaemonSet>>,
}

impl Rollouts {
    pub fn new(
        cluster: Cluster,
        settings: Settings,
        namespaces: Arc<Store<NamespaceEntry>>,
        health: &Health,
        metrics: Metrics,
    ) -> Self {
        let (watched, reads) = (settings.watched.namespaces(), Semaphore::new(READS_AT_ONCE));
        let shared = Arc::new(Shared {
            cluster,
            settings,
            namespaces,
            key: RolloutKey::default(),
            reads,
            metrics,
        });
        Self {
            secrets: Watches::new(&shared.cluster, &watched, health),
            config_maps: Watches::new(&shared.cluster, &watched, health),
            deployments: Restarter::new(&shared, health),
            stateful_sets: Restarter::new(&shared, health),
            daemon_sets: Restarter::new(&shared, health),
            shared,
        }
    }

    /// Keeps its view of the cluster current, on a standby too. It never ends.
    pub async fn observe(&self) {
        tokio::join!(
            self.secrets.run(|event| self.on_source(&event)),
            self.config_maps.run(|event| self.on_source(&event)),
            self.deployments.observe(),
            self.stateful_sets.observe(),
            self.daemon_sets.observe(),
        );
    }

    /// The leader's part. It ends after `stop`.
    pub async fn work(&self, stop: impl Future + Clone) {
        // Another leader may have made a new one meanwhile.
        self.shared.key.forget();
        tokio::join!(
            self.deployments.work(stop.clone()),
            self.stateful_sets.work(stop.clone()),
            self.daemon_sets.work(stop)
        );
    }

    pub fn on_namespace(&self, event: &WatchEvent<NamespaceEntry>) {
        match event {
            WatchEvent::Changed(change)
                if change.is_from_list || change.is_same_by(|entry| &entry.consent) => {}
            _ => self.enqueue(Affected::AcrossNamespaces),
        }
    }

    fn on_source<T: Watched>(&self, event: &WatchEvent<T>) {
        let key = ObjectId::new(self.shared.cluster.namespace(), ROLLOUT_KEY_SECRET);
        match event {
            WatchEvent::Changed(change) if change.sides().all(|source| source.id() != key) => {
                change.sides().for_each(|source| self.enqueue(Affected::UsersOf(&source.id())));
            }
            // Nothing is kept to compare a list with, so anything may have changed.
            WatchEvent::Changed(_) | WatchEvent::Listed => {
                self.shared.key.forget();
                self.enqueue(Affected::All);
            }
            WatchEvent::ListFailed => {}
        }
    }

    fn enqueue(&self, which: Affected<'_>) {
        self.deployments.enqueue(which);
        self.stateful_sets.enqueue(which);
        self.daemon_sets.enqueue(which);
    }
}

#[derive(Clone, Copy)]
enum Affected<'a> {
    All,
    UsersOf(&'a ObjectId),
    AcrossNamespaces,
}
