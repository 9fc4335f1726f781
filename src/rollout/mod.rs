//! Restarts a workload when the data of a Secret or ConfigMap that it uses changes.
//! `decide` holds the rules, and the rest does the I/O.

mod context;
mod decide;
mod forecast;
mod key;
mod reconcile;
mod restarter;
mod stages;
mod workload;

use std::sync::Arc;

pub use context::Settings;
pub use decide::record::Record;
pub use decide::reloader::Filter;
#[cfg(test)]
pub use decide::reports::Report;
pub use decide::reports::{News, RestartFailure, Standing};
pub use decide::source::Carrier;
pub use decide::spec::{Dialects, WorkloadId, WorkloadSpec};
pub use decide::trial::{Staging, Trial};
pub use decide::{notes, pod, uses};
pub use forecast::{Forecast, Forecaster, Lack};
use k8s_openapi::api::apps::v1::{DaemonSet, Deployment, StatefulSet};
use k8s_openapi::api::core::v1::{ConfigMap, Secret};

use self::context::Context;
use self::restarter::{Affected, Restarter};
use self::workload::ArgoRollout;
use crate::cluster::resources::ROLLOUT_KEY_SECRET;
use crate::cluster::{ChangedSource, Cluster, NamespaceEntry, Watched};
use crate::runtime::{Store, WatchEvent, Watches, until};
use crate::telemetry::health::Health;
use crate::telemetry::metrics::Metrics;
use crate::types::object_id::ObjectId;

pub struct Rollouts {
    context: Arc<Context>,
    secrets: Watches<ChangedSource<Secret>>,
    config_maps: Watches<ChangedSource<ConfigMap>>,
    deployments: Arc<Restarter<Deployment>>,
    stateful_sets: Arc<Restarter<StatefulSet>>,
    daemon_sets: Arc<Restarter<DaemonSet>>,
    argo_rollouts: Arc<Restarter<ArgoRollout>>,
}

pub struct Standings(Arc<Context>);

impl Standings {
    pub fn of(&self, kamus_secret: &ObjectId) -> Standing {
        self.0.stages.standing(kamus_secret)
    }
}

impl Rollouts {
    pub fn new(
        cluster: Cluster,
        settings: Settings,
        namespaces: Arc<Store<NamespaceEntry>>,
        health: &Health,
        metrics: Metrics,
    ) -> Self {
        let watched = settings.watched.places();
        let argo_rollouts = Watches::new(&cluster, &watched, health);
        let stores = (namespaces, argo_rollouts.store.clone());
        let context = Arc::new(Context::new(cluster.clone(), settings, stores, metrics));
        Self {
            secrets: Watches::new(&cluster, &watched, health),
            config_maps: Watches::new(&cluster, &watched, health),
            deployments: Restarter::new(&context, Watches::new(&cluster, &watched, health)),
            stateful_sets: Restarter::new(&context, Watches::new(&cluster, &watched, health)),
            daemon_sets: Restarter::new(&context, Watches::new(&cluster, &watched, health)),
            argo_rollouts: Restarter::new(&context, argo_rollouts),
            context,
        }
    }

    /// Keeps the stores current, on a standby too. Never ends.
    pub async fn observe(&self) {
        tokio::join!(
            self.secrets.run(|event| self.on_source(&event)),
            self.config_maps.run(|event| self.on_source(&event)),
            self.deployments.observe(),
            self.stateful_sets.observe(),
            self.daemon_sets.observe(),
            self.argo_rollouts.observe(),
        );
    }

    /// Where the workloads stand with each KamusSecret's values.
    pub fn standings(&self) -> Standings {
        Standings(self.context.clone())
    }

    /// Runs on the leader only, and calls `tell` when standings change. Ends after `stop`.
    pub fn work(&self, stop: impl Future + Clone, tell: impl Fn(News)) -> impl Future {
        // Before any reconcile of this term. Another leader may have made a new key meanwhile.
        self.context.key.forget();
        self.context.stages.forget();
        async move {
            tokio::join!(
                until(stop.clone(), self.plan_stages(tell)),
                self.deployments.work(stop.clone()),
                self.stateful_sets.work(stop.clone()),
                self.daemon_sets.work(stop.clone()),
                self.argo_rollouts.work(stop)
            )
        }
    }

    async fn plan_stages(&self, tell: impl Fn(News)) {
        let stored = || {
            let all = [
                self.deployments.stored_records()?,
                self.stateful_sets.stored_records()?,
                self.daemon_sets.stored_records()?,
                self.argo_rollouts.stored_records()?,
            ];
            Some(all.concat())
        };
        let wake = |id| self.enqueue(Affected::Only(&id));
        self.context.stages.plan(stored, wake, tell, &self.context.metrics).await;
    }

    pub fn on_namespace(&self, event: &WatchEvent<NamespaceEntry>) {
        match event {
            WatchEvent::Changed(change)
                if change.is_from_list || change.is_same_by(|entry| &entry.consent) => {}
            _ => self.enqueue(Affected::AcrossNamespaces),
        }
    }

    fn on_source<T: Watched>(&self, event: &WatchEvent<T>) {
        let key = ObjectId::new(self.context.cluster.namespace(), ROLLOUT_KEY_SECRET);
        match event {
            WatchEvent::Changed(change) if change.sides().all(|source| source.id() != key) => {
                change.sides().for_each(|source| self.enqueue(Affected::UsersOf(&source.id())));
            }
            // A new key affects every workload. So does a relist, since no stored sources exist to
            // compare it with.
            WatchEvent::Changed(_) | WatchEvent::Listed => {
                self.context.key.forget();
                self.enqueue(Affected::All);
            }
            WatchEvent::ListFailed => {}
        }
    }

    fn enqueue(&self, affected: Affected<'_>) {
        self.deployments.enqueue(affected);
        self.stateful_sets.enqueue(affected);
        self.daemon_sets.enqueue(affected);
        self.argo_rollouts.enqueue(affected);
    }
}
