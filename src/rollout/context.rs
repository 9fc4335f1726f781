//! What the restarters of all kinds share, and their reads of sources and pods.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::Semaphore;

use super::decide::digester::Digester;
use super::decide::faults::Faults;
use super::decide::pod::Pod;
use super::decide::progress::Progress;
use super::decide::record::{Lookup, observe};
use super::decide::sharing::{NamespaceList, Sharing, sharing};
use super::decide::source::{Followed, Sources};
use super::decide::spec::{Dialects, RestartConfig, WorkloadId, WorkloadSpec};
use super::decide::trial::Staging;
use super::decide::uses::{Kind, Source};
use super::decide::version::{claimed_origin, version};
use super::key::RolloutKey;
use super::stages::Stages;
use super::workload::{ArgoRollout, Workload};
use crate::cluster::resources::{CONFIG_MAPS, PODS, SECRETS};
use crate::cluster::{Cluster, NamespaceEntry, PodOwner};
use crate::resource::Failure;
use crate::resource::mark::CACHED;
use crate::runtime::{Store, WatchedNamespaces};
use crate::telemetry::metrics::Metrics;
use crate::types::within::Within;

/// A source may hold 1 MiB, which takes about this much while it is read.
const READ_BYTES: usize = 3 * 1024 * 1024;

pub struct Settings {
    pub watched: WatchedNamespaces,
    pub dialects: Dialects,
    /// For how long sources must stay unchanged before a restart.
    pub delay: Duration,
    pub staging: Staging,
    /// In bytes: for the reconciles of all kinds, and as much again for their reads.
    pub budget: usize,
}

pub struct Context {
    pub cluster: Cluster,
    pub settings: Settings,
    pub key: RolloutKey,
    pub metrics: Metrics,
    pub stages: Stages,
    namespaces: Arc<Store<NamespaceEntry>>,
    argo_rollouts: Arc<Store<Workload<ArgoRollout>>>,
    reads: Semaphore,
}

impl Context {
    pub fn new(
        cluster: Cluster,
        settings: Settings,
        (namespaces, argo_rollouts): (
            Arc<Store<NamespaceEntry>>,
            Arc<Store<Workload<ArgoRollout>>>,
        ),
        metrics: Metrics,
    ) -> Self {
        let reads = Semaphore::new((settings.budget / READ_BYTES).clamp(2, 8));
        let stages = Stages::new(settings.staging);
        Self {
            cluster,
            settings,
            key: RolloutKey::default(),
            metrics,
            stages,
            namespaces,
            argo_rollouts,
            reads,
        }
    }

    /// The Argo Rollout that runs the pod template of this workload.
    pub fn runner_of(&self, id: &WorkloadId) -> Option<Arc<Workload<ArgoRollout>>> {
        let mut users = self.argo_rollouts.referring_to(&id.id).into_iter();
        users.find(|it| {
            id.kind == PodOwner::DEPLOYMENT.kind && it.spec.template_from.as_ref() == Some(&id.id)
        })
    }

    /// Reads one pod at a time. No pod is watched, so the cluster's other pods cost nothing.
    pub async fn list_pods(
        &self,
        spec: &WorkloadSpec,
        progress: &Progress,
    ) -> Result<Vec<Pod>, Failure> {
        let _permit = self.reads.acquire().await;
        let namespace = &spec.id.namespace;
        let mut pods = Vec::new();
        let each = |json: &str| {
            pods.extend(Pod::of_workload(&serde_json::from_str(json).unwrap_or_default(), spec))
        };
        let listed =
            self.cluster.list_pods(&Within::namespace(namespace), &progress.selector, each).await;
        let needed = [PODS.permission("list", namespace)];
        self.cluster.diagnose_result(listed, || "list its pods".into(), &needed).await?;
        Ok(pods)
    }

    /// Reads one source at a time, and keeps only its digests.
    pub async fn observe_sources(
        &self,
        spec: &WorkloadSpec,
        config: &RestartConfig,
        digester: &Digester,
        faults: &mut Faults,
    ) -> Sources {
        let mut sources = Sources::default();
        for (source, used) in &config.uses.0 {
            let _permit = self.reads.acquire().await;
            let mut lookup = match self.sharing(&spec.id.namespace, &source.id.namespace) {
                Sharing::Allowed => self.read(source, faults).await,
                Sharing::Unknown => {
                    faults.is_transient = true;
                    Lookup::Unreadable
                }
                Sharing::Refused(why) => {
                    faults.add(
                        "SourceNotShared",
                        format!("{source} is not followed, because {why}."),
                    );
                    Lookup::Unreadable
                }
            };
            if config.filters.get(source).is_some_and(|filter| lookup.fails(*filter, used)) {
                continue;
            }
            let origin = self.origin_of(source, &lookup).unwrap_or_else(|| {
                lookup = Lookup::Unreadable;
                (faults.is_transient, faults.need_retry) = (true, true);
                source.clone()
            });
            if matches!(&lookup, Lookup::Found(content) if content.changes.may_be_cached) {
                faults.add("PerhapsStale", format!("{source} {CACHED}."));
            }
            let observation = observe(digester, &spec.uid, source, used, &lookup, faults);
            let version = version(digester, &origin, used, &lookup);
            sources.insert(
                source.to_string(),
                Followed::new(source, used, &lookup, observation, version),
            );
        }
        sources
    }

    /// A Secret and its copies are one source. `None` until the namespaces are listed.
    fn origin_of(&self, source: &Source, lookup: &Lookup) -> Option<Source> {
        let origin = claimed_origin(source, lookup).unwrap_or_else(|| source.clone());
        match self.sharing(&source.id.namespace, &origin.id.namespace) {
            Sharing::Allowed => Some(origin),
            Sharing::Refused(_) => Some(source.clone()),
            Sharing::Unknown => None,
        }
    }

    fn sharing(&self, workload_namespace: &str, source_namespace: &str) -> Sharing {
        let list = if !self.settings.watched.is_whole_cluster() {
            NamespaceList::NotWatched
        } else if self.namespaces.is_complete(&Within::Cluster) {
            NamespaceList::Complete
        } else {
            NamespaceList::Pending
        };
        let entry = self.namespaces.get(&NamespaceEntry::id_of(source_namespace));
        sharing(workload_namespace, source_namespace, entry.as_deref(), list)
    }

    async fn read(&self, source: &Source, faults: &mut Faults) -> Lookup {
        let (resource, read) = match source.kind {
            Kind::Secret => (SECRETS, self.cluster.get_secret_content(&source.id).await),
            Kind::ConfigMap => (CONFIG_MAPS, self.cluster.get_config_map_content(&source.id).await),
        };
        let needed = [resource.permission("get", &source.id.namespace)];
        match self.cluster.diagnose_result(read, || format!("read {source}"), &needed).await {
            Ok(data) => data.map_or(Lookup::Missing, Lookup::Found),
            Err(failure) => {
                faults.add_failure(failure);
                Lookup::Unreadable
            }
        }
    }
}
