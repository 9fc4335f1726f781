//! Which workloads a change to a Secret would restart, for `kamus diff`.

use std::collections::{BTreeMap, BTreeSet};

use k8s_openapi::api::apps::v1::{DaemonSet, Deployment, StatefulSet};

use super::decide::record::Record;
use super::decide::spec::{Dialects, WorkloadId};
use super::decide::uses::{Kind, Use};
use super::workload::{Workload, WorkloadKind};
use crate::cluster::{ApiError, Cluster};
use crate::types::object_id::ObjectId;

/// For each Secret, the workloads that the controller restarts for it.
#[derive(Default)]
pub struct Followers(BTreeMap<ObjectId, BTreeMap<WorkloadId, Use>>);

impl Followers {
    /// An empty namespace means all.
    pub async fn read(&mut self, cluster: &Cluster, namespace: &str) -> Result<(), ApiError> {
        cluster.list(namespace, |it: Workload<Deployment>| self.add(&it)).await?;
        cluster.list(namespace, |it: Workload<StatefulSet>| self.add(&it)).await?;
        cluster.list(namespace, |it: Workload<DaemonSet>| self.add(&it)).await.map(drop)
    }

    /// The record shows which sources the controller follows, whatever its flags are.
    fn add<K: WorkloadKind>(&mut self, Workload { spec, .. }: &Workload<K>) {
        let record = Record::parse(spec.record()).unwrap_or_default();
        for (source, used) in spec.restart_config(Dialects::ALL).unwrap_or_default().uses.0 {
            if source.kind == Kind::Secret && record.sources.contains_key(&source.to_string()) {
                let id = WorkloadId { kind: K::KIND, id: spec.id.clone() };
                self.0.entry(source.id).or_default().insert(id, used);
            }
        }
    }

    pub fn secrets(&self) -> impl Iterator<Item = &ObjectId> {
        self.0.keys()
    }

    /// `set` are the keys of `secret` that would be added or changed.
    pub fn restarted_by(
        &self,
        secret: &ObjectId,
        set: &[String],
        removed: &[String],
    ) -> BTreeSet<WorkloadId> {
        let restarts = |used: &Use| {
            // No pod could start without it, so restarts would wait.
            let is_blocked = used.required_keys().any(|key| removed.iter().any(|it| it == key));
            !is_blocked && set.iter().chain(removed).any(|key| used.reads(key))
        };
        let users = self.0.get(secret).into_iter().flatten();
        users.filter(|(_, used)| restarts(used)).map(|(id, _)| id.clone()).collect()
    }
}
