//! The workloads that use each Secret and ConfigMap.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use crate::cluster::{ApiError, Cluster, PodOwner};
use crate::rollout::WorkloadId;
use crate::rollout::uses::{Source, Use, Uses};
use crate::types::within::Within;

#[derive(Default)]
pub struct Users {
    by_source: BTreeMap<Source, Vec<(String, Use)>>,
    /// Each list that failed, by its place and resource.
    pub failures: Vec<(Within, &'static str, ApiError)>,
}

impl Users {
    pub async fn read(&mut self, cluster: &Cluster, within: &Within) {
        for kind in PodOwner::lasting().chain([PodOwner::JOB]) {
            let each = |workload: &Value| {
                // A CronJob is listed in place of its Jobs.
                if workload["metadata"]["ownerReferences"][0]["kind"] == "CronJob" {
                    return;
                }
                let id = WorkloadId::of(kind.kind, workload);
                for (source, used) in Uses::of_pod(kind.pod_spec(workload), &id.id.namespace).0 {
                    self.by_source.entry(source).or_default().push((id.to_string(), used));
                }
            };
            if let Err(error) = cluster.list_workloads(kind, within, each).await {
                self.failures.push((within.clone(), kind.resource.name, error));
            }
        }
    }

    /// The workloads that get any of `keys` from `source`.
    pub fn of(&self, source: &Source, keys: &BTreeSet<&str>) -> Vec<String> {
        let gets_one = |used: &Use| keys.iter().any(|key| used.reads(key));
        let users = self.by_source.get(source).into_iter().flatten();
        users.filter(|(_, used)| gets_one(used)).map(|(name, _)| name.clone()).collect()
    }
}
