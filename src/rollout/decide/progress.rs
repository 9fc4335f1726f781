//! How far a rollout has come, by the workload's status.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use k8s_openapi::jiff::Timestamp;
use kube::core::Selector;
use serde::Deserialize;
use serde_json::Value;

use super::risk::Risk;
use super::spec::WorkloadSpec;
use crate::util::json::text;

#[derive(Debug, Clone, Default)]
pub struct Progress {
    pub created: Timestamp,
    pub desired: u64,
    /// How many pods a StatefulSet's partition keeps out of a rollout.
    pub kept: u64,
    /// As many pods as it wants are up to date and available.
    pub is_rolled_out: bool,
    /// It has pods of an earlier template too, which may be the ones that are available.
    pub has_old_pods: bool,
    /// The status is about the latest spec. Each record that we write raises a Deployment's
    /// generation, so this is no sign of a rollout.
    pub is_observed: bool,
    pub risk: Risk,
    /// The label selector of its pods.
    pub selector: String,
}

impl Progress {
    pub fn of(workload: &Value) -> Self {
        let (spec, status) = (&workload["spec"], &workload["status"]);
        // The second name is a DaemonSet's.
        let count = |own: &Value, other: &str| own.as_u64().or(status[other].as_u64()).unwrap_or(0);
        let desired = count(&spec["replicas"], "desiredNumberScheduled");
        let updated = count(&status["updatedReplicas"], "updatedNumberScheduled");
        let available = count(&status["availableReplicas"], "numberAvailable");
        let kept = spec["updateStrategy"]["rollingUpdate"]["partition"].as_u64().unwrap_or(0);
        let selector = LabelSelector::deserialize(&spec["selector"]).ok();
        let selector = selector.and_then(|labels| Selector::try_from(labels).ok());
        Self {
            created: text(&workload["metadata"]["creationTimestamp"]).parse().unwrap_or_default(),
            desired,
            kept: kept.min(desired),
            is_rolled_out: updated.saturating_add(kept).min(available) >= desired,
            has_old_pods: status["replicas"].as_u64() > Some(updated),
            is_observed: status["observedGeneration"].as_u64()
                >= workload["metadata"]["generation"].as_u64(),
            risk: Risk::of(spec, desired),
            selector: selector.unwrap_or_default().to_string(),
        }
    }

    /// No rollout is under way, and none is about to begin.
    pub fn is_complete(&self) -> bool {
        self.is_observed && self.is_rolled_out && !self.has_old_pods
    }

    pub fn fitness(&self, spec: &WorkloadSpec) -> Fitness {
        if spec.is_paused || self.desired == self.kept {
            Fitness::Idle
        } else if self.is_rolled_out && !self.has_old_pods && self.kept == 0 {
            Fitness::Fit
        } else {
            Fitness::Unfit
        }
    }
}

/// How well a restart now would show that a change is good or bad.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Fitness {
    Fit,
    /// It may fail for reasons of its own, or replace only some pods.
    Unfit,
    /// A restart would replace no pod.
    Idle,
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::Fitness::{Fit, Idle, Unfit};
    use super::*;

    #[test]
    fn only_a_healthy_workload_that_replaces_its_pods_is_fit() {
        let up = json!({"updatedReplicas": 2, "availableReplicas": 2});
        let daemons = |available: u64| json!({"desiredNumberScheduled": 2, "updatedNumberScheduled": 2, "numberAvailable": available});
        let partition = |at: u64| json!({"replicas": 2, "updateStrategy": {"rollingUpdate": {"partition": at}}});
        #[rustfmt::skip]
        let rules = [
            (json!({"replicas": 2}), up.clone(), Fit),
            (json!({"replicas": 3}), up.clone(), Unfit),
            (json!({"replicas": 0}), json!({}), Idle),
            (json!({"replicas": 2}), json!({"updatedReplicas": 1, "availableReplicas": 2}), Unfit),
            (json!({"replicas": 1}), json!({"replicas": 2, "updatedReplicas": 1, "availableReplicas": 1}), Unfit),
            (json!({"replicas": 2, "paused": true}), up.clone(), Idle),
            (json!({"replicas": 2, "updateStrategy": {"type": "OnDelete"}}), up.clone(), Idle),
            (partition(1), up.clone(), Unfit),
            (partition(5), up, Idle),
            (json!({}), daemons(2), Fit),
            (json!({}), daemons(1), Unfit),
        ];
        for (spec, status, expected) in rules {
            let progress = Progress::of(&json!({"spec": spec, "status": status}));
            let found = progress.fitness(&WorkloadSpec::new(Default::default(), &spec));
            assert_eq!(found, expected, "{spec} {status}");
        }
    }
}
