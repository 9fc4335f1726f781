//! What the restarters of all three kinds share, and their reads of sources and pods.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::Semaphore;

use super::decide::digester::Digester;
use super::decide::faults::Faults;
use super::decide::progress::{Pods, Progress};
use super::decide::record::{Lookup, Observation, observe};
use super::decide::sharing::{NamespaceList, Sharing, sharing};
use super::decide::spec::{Dialects, RestartConfig, WorkloadId, WorkloadSpec};
use super::decide::trial::{Change, Staging};
use super::decide::uses::{Kind, Source};
use super::decide::version::{claimed_origin, version};
use super::key::RolloutKey;
use super::stages::Stages;
use crate::cluster::resources::{CONFIG_MAPS, PODS, SECRETS};
use crate::cluster::{Cluster, NamespaceEntry};
use crate::resource::Failure;
use crate::runtime::{Store, WatchedNamespaces};
use crate::telemetry::metrics::Metrics;

/// A source may hold 1 MiB, which takes about this much while it is read.
const READ_BYTES: usize = 3 * 1024 * 1024;

pub struct Settings {
    pub watched: WatchedNamespaces,
    pub dialects: Dialects,
    /// For how long sources must stay unchanged before a restart.
    pub delay: Duration,
    /// `None` restarts all users of a source at once.
    pub staging: Option<Staging>,
    /// In bytes: for the reconciles of the three kinds, and as much again for their reads.
    pub budget: usize,
}

pub struct Context {
    pub cluster: Cluster,
    pub settings: Settings,
    pub key: RolloutKey,
    pub metrics: Metrics,
    pub stages: Option<Stages>,
    namespaces: Arc<Store<NamespaceEntry>>,
    reads: Semaphore,
}

/// By the name of each source that a workload follows.
#[derive(Default)]
pub struct Sources {
    pub observations: BTreeMap<String, Observation>,
    /// See [`version`]. Only staged restarts need them.
    pub versions: BTreeMap<String, (String, Change)>,
}

impl Context {
    pub fn new(
        cluster: Cluster,
        settings: Settings,
        namespaces: Arc<Store<NamespaceEntry>>,
        metrics: Metrics,
    ) -> Self {
        let reads = Semaphore::new((settings.budget / READ_BYTES).clamp(2, 8));
        let stages = settings.staging.map(Stages::new);
        Self { cluster, settings, key: RolloutKey::default(), metrics, stages, namespaces, reads }
    }

    /// For a workload that is gone, or has opted out.
    pub fn leave_stages(&self, id: &WorkloadId) {
        self.stages.iter().for_each(|stages| stages.with_board(|board| board.report(id, None)));
    }

    /// Reads one pod at a time. No pod is watched, so the cluster's other pods cost nothing.
    pub async fn count_pods(
        &self,
        spec: &WorkloadSpec,
        progress: &Progress,
        started: &str,
    ) -> Result<Pods, Failure> {
        let _permit = self.reads.acquire().await;
        let namespace = &spec.id.namespace;
        let mut pods = Pods::default();
        let each =
            |json: &str| pods.add(&serde_json::from_str(json).unwrap_or_default(), spec, started);
        let listed = self.cluster.list_pods(namespace, &progress.selector, each).await;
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
            if self.stages.is_some() {
                match self.origin_of(source, &lookup) {
                    Some(origin) => {
                        sources
                            .versions
                            .insert(source.to_string(), version(digester, &origin, used, &lookup));
                    }
                    None => {
                        lookup = Lookup::Unreadable;
                        faults.is_transient = true;
                        faults.need_retry = true;
                    }
                }
            }
            sources.observations.insert(
                source.to_string(),
                observe(digester, &spec.uid, source, used, &lookup, faults),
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
        } else if self.namespaces.is_complete("") {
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
