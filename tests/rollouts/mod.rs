//! Restarts, counted by the ReplicaSets and revisions that Kubernetes makes.

mod annotations;
mod diff;
mod restarts;
mod stages;

use std::sync::{Arc, LazyLock};

use serde_json::{Value, json};

use crate::support::{Plane, Server, Tenant, base64, wait_until, with};

const FLAGS: &str = "--rollouts --wave-annotations --rollout-delay 300ms";

fn new_plane() -> Arc<Plane> {
    Plane::start(&["--set", "rollouts.enabled=true"])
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
