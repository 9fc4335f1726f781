//! The workloads that use each Secret and ConfigMap.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use crate::cluster::{ApiError, Cluster, list_path};
use crate::resource::Metadata;
use crate::rollout::uses::{Source, Use, Uses};

/// Each kind with its API, its resource, and where its pods' spec is.
const KINDS: [[&str; 4]; 5] = [
    ["Deployment", "/apis/apps/v1", "deployments", "/spec/template/spec"],
    ["StatefulSet", "/apis/apps/v1", "statefulsets", "/spec/template/spec"],
    ["DaemonSet", "/apis/apps/v1", "daemonsets", "/spec/template/spec"],
    ["CronJob", "/apis/batch/v1", "cronjobs", "/spec/jobTemplate/spec/template/spec"],
    ["Job", "/apis/batch/v1", "jobs", "/spec/template/spec"],
];

#[derive(Default)]
pub struct Users {
    by_source: BTreeMap<Source, Vec<(String, Use)>>,
    /// Each namespace, resource and error. An empty namespace means all.
    pub failures: Vec<(String, &'static str, ApiError)>,
}

impl Users {
    pub async fn read(&mut self, cluster: &Cluster, namespace: &str) {
        for [kind, api, resource, pod] in KINDS {
            let each = |json: &str| {
                let Some(meta) = Metadata::of_object(json) else { return };
                // Its CronJob stands for it.
                if kind == "Job" && !meta.owner_references.is_empty() {
                    return;
                }
                let workload: Value = serde_json::from_str(json).unwrap_or_default();
                let uses = Uses::of_pod(workload.pointer(pod).unwrap_or_default(), &meta.namespace);
                for (source, used) in uses.0 {
                    let name = format!("{kind} {}", meta.id());
                    self.by_source.entry(source).or_default().push((name, used));
                }
            };
            if let Err(error) = cluster.list_json(&list_path(api, namespace, resource), each).await
            {
                self.failures.push((namespace.into(), resource, error));
            }
        }
    }

    /// Those that get any of `keys` from `source`.
    pub fn of(&self, source: &Source, keys: &BTreeSet<&str>) -> Vec<String> {
        let gets_one = |used: &Use| keys.iter().any(|key| used.reads(key));
        let users = self.by_source.get(source).into_iter().flatten();
        users.filter(|(_, used)| gets_one(used)).map(|(name, _)| name.clone()).collect()
    }
}
