//! What a pod has read, going by when it and its containers started.

use k8s_openapi::jiff::{SignedDuration, Timestamp};
use serde_json::Value;

use super::spec::{RESTARTED_AT, WorkloadSpec};
use crate::resource::changed::KeyChange;
use crate::util::json::{is_ready, items, text};

/// Kubernetes cuts its times to whole seconds.
const RESOLUTION: SignedDuration = SignedDuration::from_secs(1);
/// The kubelet reads a source up to this long before it starts the container.
const READ_TO_START: SignedDuration = SignedDuration::from_secs(1);

#[derive(Debug, Clone, Default)]
pub struct Pod {
    pub name: String,
    pub uid: String,
    pub created: Timestamp,
    /// The pod template's [`RESTARTED_AT`].
    pub restarted_at: Option<Timestamp>,
    pub is_ready: bool,
    pub containers: Vec<Container>,
}

#[derive(Debug, Clone, Default)]
pub struct Container {
    pub name: String,
    /// The last start, even if the container has ended since.
    pub started: Option<Timestamp>,
    pub restarts: u64,
    pub state: State,
}

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub enum State {
    #[default]
    Running,
    /// An init container that has ended. Other containers may still use what it wrote.
    Done,
    /// The container has ended, and is about to start again.
    Crashed,
    /// With the kubelet's reason, which may be empty.
    Waiting(String),
}

impl Pod {
    /// `None` for a pod that has ended.
    pub fn of(pod: &Value) -> Option<Self> {
        let (metadata, status) = (&pod["metadata"], &pod["status"]);
        if ["Succeeded", "Failed"].contains(&text(&status["phase"])) {
            return None;
        }
        let lists = [("initContainerStatuses", State::Done), ("containerStatuses", State::Crashed)];
        let containers = lists.iter().flat_map(|(field, ended)| {
            items(&status[field]).iter().map(|container| Container::of(container, ended))
        });
        Some(Self {
            name: text(&metadata["name"]).into(),
            uid: text(&metadata["uid"]).into(),
            created: time(&metadata["creationTimestamp"]).unwrap_or_default(),
            restarted_at: time(&metadata["annotations"][RESTARTED_AT]),
            is_ready: is_ready(pod),
            containers: containers.collect(),
        })
    }

    /// `None` unless the pod is the workload's, and is not being deleted. A selector can match
    /// other pods too, such as the pods of a chart's Job.
    pub fn of_workload(pod: &Value, workload: &WorkloadSpec) -> Option<Self> {
        let metadata = &pod["metadata"];
        let labels = &metadata["labels"];
        let hash = labels.get("rollouts-pod-template-hash").unwrap_or(&labels["pod-template-hash"]);
        let hash = text(hash);
        let replica_set = format!("{}-{hash}", workload.id.name);
        let is_owned = items(&metadata["ownerReferences"]).iter().any(|owner| {
            owner["uid"] == workload.uid
                || owner["kind"] == "ReplicaSet" && owner["name"] == replica_set
        });
        if is_owned && metadata["deletionTimestamp"].is_null() { Self::of(pod) } else { None }
    }

    pub fn is_newer_than(&self, time: Timestamp) -> bool {
        self.created > time || self.restarted_at >= Some(time)
    }

    /// Whether every container has surely read what was there at `time`, or something later.
    pub fn has_read(&self, time: Timestamp) -> bool {
        self.is_newer_than(time)
            || !self.containers.is_empty()
                && self.containers.iter().all(|container| container.has_started_after(time))
    }

    /// Whether any container may have read what was there only between these times.
    pub fn may_have_read(&self, from: Timestamp, until: Timestamp) -> bool {
        // The kubelet may not have reported a start yet.
        let mut starts =
            self.containers.iter().filter_map(|container| container.started).chain([self.created]);
        let is_within = |start: Timestamp| {
            from.duration_since(start) < RESOLUTION && start.duration_since(until) <= READ_TO_START
        };
        !self.is_newer_than(until) && starts.any(is_within)
    }

    pub fn has_started_since(&self, time: Timestamp) -> bool {
        let mut starts = self.containers.iter().filter_map(|container| container.started);
        starts.any(|start| time.duration_since(start) < RESOLUTION)
    }

    /// Whether `container` still uses what it read before `change`.
    pub fn is_stale(&self, container: &Container, change: KeyChange) -> bool {
        let Some(started) = container.started else { return false };
        let is_earlier = match change.is_certain {
            true => !container.has_started_after(change.time),
            // An uncertain time may be the Secret's creation, which a new pod has often just waited
            // for.
            false => change.time.duration_since(started) >= RESOLUTION,
        };
        is_earlier && container.is_alive() && !self.is_newer_than(change.time)
    }
}

impl Container {
    fn of(status: &Value, ended: &State) -> Self {
        let state = &status["state"];
        let runs = [&state["running"], &state["terminated"], &status["lastState"]["terminated"]];
        Self {
            name: text(&status["name"]).into(),
            started: runs.iter().find_map(|run| time(&run["startedAt"])),
            restarts: status["restartCount"].as_u64().unwrap_or(0),
            state: if state["running"].is_object() {
                State::Running
            } else if state["terminated"].is_object() {
                ended.clone()
            } else {
                State::Waiting(text(&state["waiting"]["reason"]).into())
            },
        }
    }

    /// Whether what the container read at its start is still in use.
    pub fn is_alive(&self) -> bool {
        matches!(self.state, State::Running | State::Done)
    }

    pub fn has_crashed(&self) -> bool {
        self.restarts > 0 || self.state == State::Crashed
    }

    fn has_started_after(&self, time: Timestamp) -> bool {
        self.started.is_some_and(|started| started.duration_since(time) > READ_TO_START)
    }
}

fn time(value: &Value) -> Option<Timestamp> {
    value.as_str()?.parse().ok()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::super::fixtures::workload;
    use super::*;

    fn at(seconds: f64) -> Timestamp {
        Timestamp::from_millisecond((seconds * 1000.0) as i64).unwrap()
    }

    fn pod(created: f64, started: f64) -> Pod {
        let container = Container { started: Some(at(started)), ..Container::default() };
        Pod { created: at(created), containers: vec![container], ..Pod::default() }
    }

    #[test]
    fn a_start_close_to_a_known_change_is_stale() {
        let is_stale = |pod: Pod, is_certain| {
            pod.is_stale(&pod.containers[0], KeyChange { time: at(10.5), is_certain })
        };
        let starts = [9.0, 10.0, 11.0, 12.0];
        assert_eq!(starts.map(|it| is_stale(pod(1.0, it), true)), [true, true, true, false]);
        assert_eq!(starts.map(|it| is_stale(pod(1.0, it), false)), [true, false, false, false]);
        assert!(!is_stale(pod(11.0, 11.0), true));
        assert!(!is_stale(Pod { restarted_at: Some(at(10.6)), ..pod(10.0, 11.0) }, true));
    }

    #[test]
    fn a_start_at_either_edge_may_have_read_what_lay_between() {
        let found =
            [9.0, 10.0, 21.0, 22.0].map(|it| pod(1.0, it).may_have_read(at(10.5), at(20.5)));
        assert_eq!(found, [false, true, true, false]);
    }

    #[test]
    fn which_pods_are_a_workloads() {
        let is_owned_pod = |owner: Value, phase: &str| {
            let metadata =
                json!({"ownerReferences": [owner], "labels": {"pod-template-hash": "5f"}});
            let pod = json!({"metadata": metadata, "status": {"phase": phase}});
            Pod::of_workload(&pod, &workload(json!({}), json!({}))).is_some()
        };
        let replica_set = |name| json!({"kind": "ReplicaSet", "name": name});
        assert!(is_owned_pod(replica_set("api-5f"), "Running"));
        assert!(is_owned_pod(json!({"uid": "uid"}), "Pending"));
        assert!(!is_owned_pod(replica_set("api-5f"), "Failed"));
        assert!(!is_owned_pod(replica_set("api-v2-5f"), "Running"));
    }
}
