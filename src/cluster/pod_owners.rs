//! The kinds that have a pod template.

use serde_json::Value;

use super::resources::{ARGO_ROLLOUTS, DAEMON_SETS, DEPLOYMENTS, Resource, STATEFUL_SETS};
use super::{ApiError, Cluster};
use crate::types::within::Within;
use crate::util::json::items;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct PodOwner {
    pub kind: &'static str,
    pub resource: Resource,
    /// `/apis/`, and then its `apiVersion`.
    pub api: &'static str,
    /// See [`super::Watched::IS_OPTIONAL`].
    pub is_optional: bool,
    pod_spec: &'static str,
}

impl PodOwner {
    pub const DEPLOYMENT: Self = Self {
        kind: "Deployment",
        resource: DEPLOYMENTS,
        api: "/apis/apps/v1",
        is_optional: false,
        pod_spec: "/spec/template/spec",
    };
    pub const STATEFUL_SET: Self =
        Self { kind: "StatefulSet", resource: STATEFUL_SETS, ..Self::DEPLOYMENT };
    pub const DAEMON_SET: Self =
        Self { kind: "DaemonSet", resource: DAEMON_SETS, ..Self::DEPLOYMENT };
    pub const ARGO_ROLLOUT: Self = Self {
        kind: "Rollout",
        resource: ARGO_ROLLOUTS,
        api: "/apis/argoproj.io/v1alpha1",
        is_optional: true,
        ..Self::DEPLOYMENT
    };
    /// Those that the controller can restart.
    pub const ROLLING: [Self; 4] =
        [Self::DEPLOYMENT, Self::STATEFUL_SET, Self::DAEMON_SET, Self::ARGO_ROLLOUT];
    pub const JOB: Self = Self {
        kind: "Job",
        resource: Resource { group: "batch", name: "jobs" },
        api: "/apis/batch/v1",
        ..Self::DEPLOYMENT
    };
    pub const CRON_JOB: Self = Self {
        kind: "CronJob",
        resource: Resource { group: "batch", name: "cronjobs" },
        pod_spec: "/spec/jobTemplate/spec/template/spec",
        ..Self::JOB
    };

    /// Those that will make more pods.
    pub fn lasting() -> impl Iterator<Item = Self> {
        Self::ROLLING.into_iter().chain([Self::CRON_JOB])
    }

    pub fn api_version(self) -> &'static str {
        self.api.trim_start_matches("/apis/")
    }

    pub fn pod_spec(self, workload: &Value) -> &Value {
        workload.pointer(self.pod_spec).unwrap_or_default()
    }
}

impl Cluster {
    pub async fn list_workloads(
        &self,
        kind: PodOwner,
        within: &Within,
        mut each: impl FnMut(&Value),
    ) -> Result<(), ApiError> {
        if kind.is_optional && !self.serves(kind.api, kind.resource).await? {
            return Ok(());
        }
        let each = |json: &str| serde_json::from_str(json).iter().for_each(&mut each);
        self.list_json(&within.path(kind.api, kind.resource.name), each).await
    }

    /// A list could not tell, since RBAC refuses it before the API server looks for the resource.
    pub async fn serves(&self, api: &str, resource: Resource) -> Result<bool, ApiError> {
        let served = self.get_json(api).await?.unwrap_or_default();
        Ok(items(&served["resources"]).iter().any(|it| it["name"] == resource.name))
    }
}
