//! Restarts, counted by the ReplicaSets and revisions that Kubernetes makes.

mod annotations;
mod argo;
mod diff;
mod restarts;
mod rollback;
mod stages;
mod stale;

use std::sync::{Arc, LazyLock};

use k8s_openapi::jiff::Timestamp;
use serde_json::{Value, json};

use crate::support::{
    Plane, Run, Runner, Server, Tenant, base64, items, kamus, text, wait_until, with,
};

const FLAGS: &str = "--rollouts --wave-annotations --rollout-delay 300ms --rollout-batch 0";

const RESTARTED_AT: &str = "kamus.soluto.com/restarted-at";

/// With the default batch.
fn staged(timeout: &str) -> String {
    format!("--rollouts --rollout-delay 300ms --rollout-soak 0s --rollout-timeout {timeout}")
}

fn new_plane() -> Arc<Plane> {
    Plane::start(&[])
}

fn tenant() -> Tenant {
    static PLANE: LazyLock<Arc<Plane>> = LazyLock::new(new_plane);
    Tenant::on(PLANE.clone())
}

fn controller(tenant: &Tenant, flags: &str) -> Server {
    Server::start(
        tenant.controller_command().args(["--key", &tenant.key.name()]).args(flags.split(' ')),
    )
    .ready()
}

/// The CLI, as an administrator in the tenant's namespace.
fn run(tenant: &Tenant, command: &str) -> Run {
    let mut command = kamus(&format!("{command} -n {}", tenant.namespace));
    command.env("KUBECONFIG", tenant.plane.file("kubeconfig")).run()
}

/// Doctor's problems under one check, in one text.
fn doctor(tenant: &Tenant, check: &str) -> String {
    let report: Value = serde_json::from_str(&run(tenant, "doctor -o json").stdout).unwrap();
    let findings = items(&report["findings"]).iter().filter(|it| it["check"] == check);
    findings.map(|it| format!("{}: {}\n", text(&it["severity"]), text(&it["problem"]))).collect()
}

struct App<'a> {
    tenant: &'a Tenant,
    path: String,
    name: String,
}

impl<'a> App<'a> {
    /// `pod` has the fields of the pod, and under `container` those of its container.
    fn new(tenant: &'a Tenant, path: &str, annotations: Value, mut pod: Value) -> Self {
        let (resource, name) = path.split_once('/').unwrap();
        let container = pod.as_object_mut().unwrap().remove("container").unwrap_or(json!({}));
        let pod = with(
            json!({"containers": [with(json!({"name": "app", "image": "app"}), container)]}),
            pod,
        );
        let labels = json!({"app": name});
        let mut spec = json!({"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}, "spec": pod}});
        if resource != "daemonsets" {
            spec["replicas"] = json!(0);
        }
        tenant.create(
            resource,
            name,
            json!({"metadata": {"annotations": annotations}, "spec": spec}),
        );
        Self { tenant, path: path.into(), name: name.into() }
    }

    /// A Deployment that has opted in, once its baseline is recorded.
    fn watched(tenant: &'a Tenant, name: &str, pod: Value) -> Self {
        let app = Self::new(tenant, &format!("deployments/{name}"), opted_in(), pod);
        app.wait_record(1);
        app
    }

    /// With one pod, which the test has called ready.
    fn healthy(tenant: &'a Tenant, name: &str) -> Self {
        let app = Self::watched(tenant, name, env_from("db"));
        tenant.patch(&app.path, json!({"spec": {"replicas": 1}}));
        tenant.make_ready(name);
        app
    }

    fn pods(&self) -> Vec<Value> {
        self.tenant.plane.list(&self.tenant.path(&format!("pods?labelSelector=app={}", self.name)))
    }

    /// Reports a crash in the pod of its latest restart, as a kubelet would.
    #[track_caller]
    fn crash(&self) {
        let restarted = |it: &Value| it["metadata"]["annotations"][RESTARTED_AT].clone();
        let latest = restarted(&self.tenant.get(&self.path)["spec"]["template"]);
        let find = || self.pods().into_iter().find(|pod| restarted(pod) == latest);
        let pod = wait_until("its new pod", find, Option::is_some).unwrap();
        report_start(self.tenant, &pod, Timestamp::now(), 1);
    }

    #[track_caller]
    fn wait_record(&self, revision: u64) -> Value {
        self.tenant.wait(&self.path, |app| {
            let record = app["metadata"]["annotations"]["kamus.soluto.com/sources"]
                .as_str()
                .unwrap_or("null");
            serde_json::from_str::<Value>(record).unwrap()["revision"].as_u64() >= Some(revision)
        })
    }

    /// Since its first, once Kubernetes has seen its latest change.
    fn rollouts(&self) -> usize {
        self.tenant.wait(&self.path, |app| {
            app["status"]["observedGeneration"] == app["metadata"]["generation"]
        });
        let history = if self.path.starts_with("deployments") {
            "replicasets"
        } else {
            "controllerrevisions"
        };
        self.tenant
            .plane
            .list(&self.tenant.path(&format!("{history}?labelSelector=app={}", self.name)))
            .len()
            - 1
    }

    #[track_caller]
    fn wait_rollouts(&self, count: usize) {
        assert_eq!(wait_until(&self.path, || self.rollouts(), |&seen| seen >= count), count);
    }
}

/// Does a kubelet's part for the container `app`.
fn report_start(tenant: &Tenant, pod: &Value, time: Timestamp, restarts: u32) {
    let state = json!({"running": {"startedAt": format!("{time:.0}")}});
    let container =
        json!({"name": "app", "image": "app", "restartCount": restarts, "state": state});
    let path = format!("pods/{}/status", text(&pod["metadata"]["name"]));
    tenant.patch(&path, json!({"status": {"containerStatuses": [container]}}));
}

fn opted_in() -> Value {
    json!({"kamus.soluto.com/restart-on-change": "true"})
}

fn env_from(secret: &str) -> Value {
    json!({"container": {"envFrom": [{"secretRef": {"name": secret}}]}})
}

fn set(tenant: &Tenant, path: &str, key: &str, value: &str) {
    let (resource, name) = path.split_once('/').unwrap();
    let data =
        json!({"data": {key: if resource == "secrets" { base64(value) } else { value.into() }}});
    if tenant.get(path).is_null() {
        tenant.create(resource, name, data)
    } else {
        tenant.patch(path, data)
    };
}

/// A restart that comes after all earlier changes, and so shows that those have been looked at.
fn catch_up(tenant: &Tenant) {
    let name = format!("marker-{}", fastrand::u32(..));
    set(tenant, &format!("secrets/{name}"), "a", "1");
    let marker = App::watched(tenant, &name, env_from(&name));
    set(tenant, &format!("secrets/{name}"), "a", "2");
    marker.wait_rollouts(1);
}

/// Kubernetes tells its times in whole seconds.
fn wait_next_second() {
    let second = Timestamp::now().as_second();
    wait_until("the clock", || Timestamp::now().as_second(), |now| *now > second);
}
