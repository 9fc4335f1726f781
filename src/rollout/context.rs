//! What the restarters of all three kinds share, and their reads of sources.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::Semaphore;

use super::decide::digester::Digester;
use super::decide::faults::Faults;
use super::decide::record::{Lookup, Observation, observe};
use super::decide::sharing::{NamespaceList, Sharing, sharing};
use super::decide::spec::{Dialects, RestartConfig, WorkloadSpec};
use super::decide::uses::{Kind, Source};
use super::key::RolloutKey;
use crate::cluster::resources::{CONFIG_MAPS, SECRETS};
use crate::cluster::{Cluster, NamespaceEntry};
use crate::runtime::{Store, WatchedNamespaces};
use crate::telemetry::metrics::Metrics;

/// A source may hold 1 MiB, which takes about this much while it is read.
const READ_BYTES: usize = 3 * 1024 * 1024;

pub struct Settings {
    pub watched: WatchedNamespaces,
    pub dialects: Dialects,
    /// For how long sources must stay unchanged before a restart.
    pub delay: Duration,
    /// In bytes: for the reconciles of the three kinds, and as much again for their reads.
    pub budget: usize,
}

pub struct Context {
    pub cluster: Cluster,
    pub settings: Settings,
    pub key: RolloutKey,
    pub metrics: Metrics,
    namespaces: Arc<Store<NamespaceEntry>>,
    reads: Semaphore,
}

impl Context {
    pub fn new(
        cluster: Cluster,
        settings: Settings,
        namespaces: Arc<Store<NamespaceEntry>>,
        metrics: Metrics,
    ) -> Self {
        let reads = Semaphore::new((settings.budget / READ_BYTES).clamp(2, 8));
        Self { cluster, settings, key: RolloutKey::default(), metrics, namespaces, reads }
    }

    /// Reads one source at a time, and keeps only its digests.
    pub async fn observe_sources(
        &self,
        spec: &WorkloadSpec,
        config: &RestartConfig,
        digester: &Digester,
        faults: &mut Faults,
    ) -> BTreeMap<String, Observation> {
        let mut observations = BTreeMap::new();
        for (source, used) in &config.uses.0 {
            let _permit = self.reads.acquire().await;
            let lookup = match self.sharing(&spec.id.namespace, &source.id.namespace) {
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
            observations.insert(
                source.to_string(),
                observe(digester, &spec.uid, source, used, &lookup, faults),
            );
        }
        observations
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
