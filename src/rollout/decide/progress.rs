//! How far a rollout has come, by the workload's status and by its pods.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use k8s_openapi::jiff::Timestamp;
use kube::core::Selector;
use serde::Deserialize;
use serde_json::Value;

use super::spec::{RESTARTED_AT, WorkloadSpec};
use crate::util::json::{is_ready, items, text};

/// What a workload says of itself. `observedGeneration` is no help here: each record that we write
/// raises a Deployment's generation.
#[derive(Debug, Clone, Default)]
pub struct Progress {
    pub desired: u64,
    /// As many pods as it wants are up to date and available.
    pub is_rolled_out: bool,
    /// It has pods of an earlier template too, which may be the ones that are available.
    pub has_old_pods: bool,
    /// A rollout leaves some of its pods alone.
    pub is_partitioned: bool,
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
        let selector = LabelSelector::deserialize(&spec["selector"]).ok();
        let selector = selector.and_then(|labels| Selector::try_from(labels).ok());
        Self {
            desired,
            is_rolled_out: updated.min(available) >= desired,
            has_old_pods: status["replicas"].as_u64() > Some(updated),
            is_partitioned: spec["updateStrategy"]["rollingUpdate"]["partition"].as_u64() > Some(0),
            selector: selector.unwrap_or_default().to_string(),
        }
    }

    pub fn fitness(&self, spec: &WorkloadSpec) -> Fitness {
        let is_healthy = self.desired > 0 && self.is_rolled_out && !self.has_old_pods;
        if spec.is_paused {
            Fitness::Paused
        } else if is_healthy && !self.is_partitioned {
            Fitness::Fit
        } else {
            Fitness::Unfit
        }
    }
}

/// Whether a restart now would show that a change is good or bad.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Fitness {
    Fit,
    Unfit,
    /// A restart would replace no pod.
    Paused,
}

/// A count of one workload's pods. A new pod is one that has started since our restart.
#[derive(Debug, Clone, Default)]
pub struct Pods {
    /// When the last of their running containers started.
    pub last_start: Option<Timestamp>,
    pub old: u64,
    /// The name of an old one that is not ready.
    pub old_unready: Option<String>,
    /// This field and those below are about new pods only.
    pub ready: u64,
    pub restarts: u64,
    /// A container that has crashed, and its pod.
    pub crashed: Option<String>,
    /// A container that doesn't start, and the kubelet's reason.
    pub stuck: Option<String>,
}

impl Pods {
    /// `started` is our value of [`RESTARTED_AT`].
    pub fn add(&mut self, pod: &Value, workload: &WorkloadSpec, started: &str) {
        let (metadata, status) = (&pod["metadata"], &pod["status"]);
        let has_ended = ["Succeeded", "Failed"].contains(&text(&status["phase"]));
        if has_ended || !metadata["deletionTimestamp"].is_null() || !is_of(metadata, workload) {
            return;
        }
        let time = |text: &str| text.parse::<Timestamp>().ok();
        let starts = items(&status["containerStatuses"]).iter();
        let starts = starts.map(|it| time(text(&it["state"]["running"]["startedAt"])));
        self.last_start = starts.fold(self.last_start, Option::max);
        let is_ready = is_ready(pod);
        // A later pod has read the new data too, whichever template it has.
        let is_later = time(text(&metadata["creationTimestamp"])) > time(started);
        if metadata["annotations"][RESTARTED_AT] != started && !is_later {
            self.old += 1;
            if !is_ready {
                self.old_unready = Some(text(&metadata["name"]).into());
            }
            return;
        }
        self.ready += u64::from(is_ready);
        let lists = ["initContainerStatuses", "containerStatuses"];
        let containers =
            |field| items(&status[field]).iter().map(move |container| (field, container));
        for (field, container) in lists.into_iter().flat_map(containers) {
            let name = || {
                format!("container {} of pod {}", text(&container["name"]), text(&metadata["name"]))
            };
            let restarts = container["restartCount"].as_u64().unwrap_or(0);
            self.restarts = self.restarts.saturating_add(restarts);
            // Only an init container may end. Any other is about to be restarted.
            let has_ended =
                field == "containerStatuses" && !container["state"]["terminated"].is_null();
            if restarts > 0 || has_ended {
                self.crashed.get_or_insert_with(name);
            }
            if let Some(reason) = container["state"]["waiting"]["reason"].as_str() {
                self.stuck.get_or_insert_with(|| format!("{} is in {reason}", name()));
            }
        }
    }
}

/// A selector can match the pods of others, such as those of a chart's Job.
fn is_of(pod: &Value, workload: &WorkloadSpec) -> bool {
    let replica_set = format!("{}-{}", workload.id.name, text(&pod["labels"]["pod-template-hash"]));
    items(&pod["ownerReferences"]).iter().any(|owner| {
        owner["uid"] == workload.uid
            || owner["kind"] == "ReplicaSet" && owner["name"] == replica_set
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::super::fixtures::workload;
    use super::*;

    #[test]
    fn only_a_healthy_workload_that_replaces_its_pods_can_go_first() {
        let up = json!({"updatedReplicas": 2, "availableReplicas": 2});
        let daemons = |available: u64| json!({"desiredNumberScheduled": 2, "updatedNumberScheduled": 2, "numberAvailable": available});
        #[rustfmt::skip]
        let rules = [
            (json!({"replicas": 2}), up.clone(), true),
            (json!({"replicas": 3}), up.clone(), false),
            (json!({"replicas": 0}), json!({}), false),
            (json!({"replicas": 2}), json!({"updatedReplicas": 1, "availableReplicas": 2}), false),
            (json!({"replicas": 1}), json!({"replicas": 2, "updatedReplicas": 1, "availableReplicas": 1}), false),
            (json!({"replicas": 2, "paused": true}), up.clone(), false),
            (json!({"replicas": 2, "updateStrategy": {"type": "OnDelete"}}), up.clone(), false),
            (json!({"replicas": 2, "updateStrategy": {"rollingUpdate": {"partition": 1}}}), up, false),
            (json!({}), daemons(2), true),
            (json!({}), daemons(1), false),
        ];
        for (spec, status, expected) in rules {
            let progress = Progress::of(&json!({"spec": spec, "status": status}));
            let found = progress.fitness(&WorkloadSpec::new(Default::default(), &spec));
            assert_eq!(found == Fitness::Fit, expected, "{spec} {status}");
        }
    }

    #[test]
    fn which_pods_count_and_which_are_new() {
        const STARTED: &str = "2027-01-01T00:00:10.500Z";
        let count = |owner: Value, second: u8, restarted_at: &str| {
            let metadata = json!({
                "ownerReferences": [owner], "labels": {"pod-template-hash": "5f"},
                "creationTimestamp": format!("2027-01-01T00:00:{second}Z"),
                "annotations": {RESTARTED_AT: restarted_at},
            });
            let status = json!({"initContainerStatuses": [{"restartCount": 2}]});
            let mut pods = Pods::default();
            let pod = json!({"metadata": metadata, "status": status});
            pods.add(&pod, &workload(json!({}), json!({})), STARTED);
            (pods.old, pods.restarts)
        };
        let replica_set = |name| json!({"kind": "ReplicaSet", "name": name});
        assert_eq!(count(replica_set("api-5f"), 10, STARTED), (0, 2));
        assert_eq!(count(replica_set("api-5f"), 10, "earlier"), (1, 0));
        assert_eq!(count(json!({"uid": "uid"}), 11, "earlier"), (0, 2));
        assert_eq!(count(replica_set("api-v2-5f"), 11, STARTED), (0, 0));
    }
}
