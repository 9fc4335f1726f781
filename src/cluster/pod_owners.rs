//! The kinds that have a pod template, for commands that look at all of them.

use serde_json::Value;

use super::{ApiError, Cluster, list_path};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct PodOwner {
    pub kind: &'static str,
    pub resource: &'static str,
    api: &'static str,
    pod_spec: &'static str,
}

impl PodOwner {
    /// Those that the controller can restart.
    pub const ROLLING: [Self; 3] = [
        Self::apps("Deployment", "deployments"),
        Self::apps("StatefulSet", "statefulsets"),
        Self::apps("DaemonSet", "daemonsets"),
    ];
    pub const JOB: Self = Self { api: "/apis/batch/v1", ..Self::apps("Job", "jobs") };
    pub const CRON_JOB: Self = Self {
        kind: "CronJob",
        resource: "cronjobs",
        pod_spec: "/spec/jobTemplate/spec/template/spec",
        ..Self::JOB
    };

    /// Those that will make more pods.
    pub fn lasting() -> impl Iterator<Item = Self> {
        Self::ROLLING.into_iter().chain([Self::CRON_JOB])
    }

    pub fn pod_spec(self, workload: &Value) -> &Value {
        workload.pointer(self.pod_spec).unwrap_or_default()
    }

    const fn apps(kind: &'static str, resource: &'static str) -> Self {
        Self { kind, resource, api: "/apis/apps/v1", pod_spec: "/spec/template/spec" }
    }
}

impl Cluster {
    /// An empty namespace means all.
    pub async fn list_workloads(
        &self,
        kind: PodOwner,
        namespace: &str,
        mut each: impl FnMut(&Value),
    ) -> Result<(), ApiError> {
        let each = |json: &str| serde_json::from_str(json).iter().for_each(&mut each);
        self.list_json(&list_path(kind.api, namespace, kind.resource), each).await
    }
}
