//! How far a rollout has come, by the workload's status.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use k8s_openapi::jiff::Timestamp;
use kube::core::Selector;
use serde::Deserialize;
use serde_json::Value;

use super::risk::Risk;
use super::spec::WorkloadSpec;
use crate::cluster::PodOwner;
use crate::util::json::{items, text};
use crate::util::text::{printable, truncate};

#[derive(Debug, Clone, Default)]
pub struct Progress {
    pub created: Timestamp,
    pub desired: u64,
    /// How many pods a StatefulSet's partition keeps out of a rollout.
    pub kept: u64,
    /// The desired number of pods are up to date and available.
    pub is_rolled_out: bool,
    /// The workload has pods of an earlier template too, which may be the ones that are available.
    pub has_old_pods: bool,
    /// The status is about the latest spec. Each record that we write raises a Deployment's
    /// generation, so this is no sign of a rollout.
    pub is_observed: bool,
    pub risk: Risk,
    /// The label selector of its pods.
    pub selector: String,
    /// For an Argo Rollout, whose own steps and deadline count in place of our timeout.
    pub steps: Option<Steps>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Steps {
    /// The Rollout stops until someone promotes it.
    pub awaits_a_person: bool,
    /// Why the Rollout was aborted, or has given up.
    pub failure: Option<String>,
}

impl Steps {
    fn of(rollout: &Value, is_observed: bool) -> Self {
        let (strategy, status) = (&rollout["spec"]["strategy"], &rollout["status"]);
        let is_endless =
            |step: &Value| step["pause"].is_object() && step["pause"]["duration"].is_null();
        let failure =
            || format!("it is Degraded: {}", truncate(&printable(text(&status["message"])), 200));
        Self {
            awaits_a_person: strategy["blueGreen"]["autoPromotionEnabled"] == false
                || items(&strategy["canary"]["steps"]).iter().any(is_endless),
            failure: (is_observed && status["phase"] == "Degraded").then(failure),
        }
    }
}

impl Progress {
    pub fn of(workload: &Value) -> Self {
        let (spec, status) = (&workload["spec"], &workload["status"]);
        // The second name is a DaemonSet's.
        let count = |own: &Value, other: &str| own.as_u64().or(status[other].as_u64()).unwrap_or(0);
        let is_argo = workload["kind"] == PodOwner::ARGO_ROLLOUT.kind;
        // The API server gives a Rollout no default.
        let desired = match spec["replicas"].is_null() && is_argo {
            true => 1,
            false => count(&spec["replicas"], "desiredNumberScheduled"),
        };
        let observed = &status["observedGeneration"];
        let observed = observed.as_u64().or(text(observed).parse().ok());
        let is_observed = observed >= workload["metadata"]["generation"].as_u64();
        let updated = count(&status["updatedReplicas"], "updatedNumberScheduled");
        let available = count(&status["availableReplicas"], "numberAvailable");
        let kept = spec["updateStrategy"]["rollingUpdate"]["partition"].as_u64().unwrap_or(0);
        let selector = LabelSelector::deserialize(&spec["selector"]).ok();
        let selector = selector.and_then(|labels| Selector::try_from(labels).ok());
        Self {
            created: text(&workload["metadata"]["creationTimestamp"]).parse().unwrap_or_default(),
            desired,
            kept: kept.min(desired),
            is_rolled_out: updated.saturating_add(kept).min(available) >= desired
                && (!is_argo || status["phase"] == "Healthy"),
            has_old_pods: status["replicas"].as_u64() > Some(updated),
            is_observed,
            steps: is_argo.then(|| Steps::of(workload, is_observed)),
            risk: Risk::of(spec, desired),
            selector: selector
                .filter(|selector| !selector.selects_all())
                .map_or_else(|| text(&status["selector"]).into(), |selector| selector.to_string()),
        }
    }

    /// No rollout is under way, and none is about to begin.
    pub fn is_complete(&self) -> bool {
        self.is_observed && self.is_rolled_out && !self.has_old_pods
    }

    pub fn fitness(&self, spec: &WorkloadSpec) -> Fitness {
        let is_prompt = self.steps.as_ref().is_none_or(|steps| !steps.awaits_a_person);
        if spec.is_paused || self.desired == self.kept {
            Fitness::Idle
        } else if self.is_rolled_out && !self.has_old_pods && self.kept == 0 && is_prompt {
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
    /// The workload may fail for reasons of its own, replace only some pods, or wait for a person.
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
        let canary = |pause| json!({"strategy": {"canary": {"steps": [{"pause": pause}]}}});
        let argo = |phase| json!({"updatedReplicas": 1, "availableReplicas": 1, "phase": phase});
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
            (canary(json!({"duration": 5})), argo("Healthy"), Fit),
            (canary(json!({"duration": 5})), argo("Paused"), Unfit),
            (canary(json!({})), argo("Healthy"), Unfit),
            (json!({}), daemons(2), Fit),
            (json!({}), daemons(1), Unfit),
        ];
        for (spec, status, expected) in rules {
            let kind = spec.get("strategy").map(|_| "Rollout");
            let progress = Progress::of(&json!({"kind": kind, "spec": spec, "status": status}));
            let found = progress.fitness(&WorkloadSpec::new(Default::default(), &spec));
            assert_eq!(found, expected, "{spec} {status}");
        }
    }
}
