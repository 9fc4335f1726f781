//! A namespace and a key of a test's own. With `--watch-namespace`, each test has its own
//! controller too, and many can share one control plane.

use std::collections::BTreeMap;
use std::process::Command;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use serde_json::{Value, json};

use super::{
    Call, Folder, Key, Plane, Server, base64, items, kamus, text, wait_for_error, wait_until, with,
};

const RBAC: &str = "/apis/rbac.authorization.k8s.io/v1";

pub struct Tenant {
    pub plane: Arc<Plane>,
    pub namespace: String,
    pub key: Key,
    pub folder: Folder,
}

pub fn condition<'a>(object: &'a Value, kind: &str) -> &'a Value {
    let mut conditions = items(&object["status"]["conditions"]).iter();
    conditions.find(|condition| condition["type"] == kind).unwrap_or(&Value::Null)
}

pub fn message(object: &Value) -> &str {
    text(&condition(object, "Ready")["message"])
}

impl Tenant {
    pub fn new() -> Self {
        Self::on(Plane::shared())
    }

    pub fn on(plane: Arc<Plane>) -> Self {
        static COUNT: AtomicUsize = AtomicUsize::new(0);
        let namespace = format!("tenant-{:03}", COUNT.fetch_add(1, Ordering::Relaxed));
        Self::named(plane, &namespace)
    }

    pub fn named(plane: Arc<Plane>, namespace: &str) -> Self {
        let tenant = Self::bare(plane, namespace);
        tenant.run_as("kamus", "kamus-controller");
        tenant
    }

    /// With no kubeconfig for a controller of its own.
    pub fn bare(plane: Arc<Plane>, namespace: &str) -> Self {
        plane.call("POST", "/api/v1/namespaces", &json!({"metadata": {"name": namespace}}));
        Self::existing(plane, namespace)
    }

    /// For a namespace that someone else makes.
    pub fn existing(plane: Arc<Plane>, namespace: &str) -> Self {
        Self { plane, namespace: namespace.into(), key: Key::new(), folder: Folder::new() }
    }

    /// `what` is a resource, or `resource/name`.
    pub fn path(&self, what: &str) -> String {
        let api = match what.split(['/', '?']).next().unwrap() {
            "kamussecrets" => "/apis/soluto.com/v1alpha2",
            "roles" | "rolebindings" => RBAC,
            "deployments"
            | "statefulsets"
            | "daemonsets"
            | "replicasets"
            | "controllerrevisions" => "/apis/apps/v1",
            "rollouts" => "/apis/argoproj.io/v1alpha1",
            "jobs" => "/apis/batch/v1",
            "leases" => "/apis/coordination.k8s.io/v1",
            _ => "/api/v1",
        };
        format!("{api}/namespaces/{}/{what}", self.namespace)
    }

    #[track_caller]
    pub fn get(&self, what: &str) -> Value {
        self.plane.get(&self.path(what))
    }

    #[track_caller]
    pub fn create(&self, resource: &str, name: &str, fields: Value) -> Value {
        let mut object = with(json!({"metadata": {"name": name}}), fields);
        if resource == "kamussecrets" {
            object =
                with(object, json!({"apiVersion": "soluto.com/v1alpha2", "kind": "KamusSecret"}));
        }
        self.plane.call("POST", &self.path(resource), &object)
    }

    #[track_caller]
    pub fn patch(&self, what: &str, patch: Value) -> Value {
        self.plane.call("PATCH", &self.path(what), &patch)
    }

    #[track_caller]
    pub fn delete(&self, what: &str) {
        self.plane.call("DELETE", &self.path(what), &Value::Null);
    }

    /// Sets an annotation of ours on the namespace, or with null removes it.
    pub fn agree(&self, annotation: &str, value: impl Into<Value>) {
        let annotations = json!({format!("kamus.soluto.com/{annotation}"): value.into()});
        let path = format!("/api/v1/namespaces/{}", self.namespace);
        self.plane.call("PATCH", &path, &json!({"metadata": {"annotations": annotations}}));
    }

    pub fn encrypt(&self, value: impl AsRef<[u8]>) -> String {
        self.key.encrypt(&self.namespace, value)
    }

    /// The fields of a KamusSecret with these values.
    pub fn sealed(&self, values: &[(&str, &str)]) -> Value {
        let sealed = values.iter().map(|(key, value)| (key, self.encrypt(value)));
        json!({"stringData": sealed.collect::<BTreeMap<_, _>>()})
    }

    /// The fields of a small KamusSecret whose template gives nearly 1 MiB.
    pub fn sealed_to_expand(&self) -> Value {
        let templates = json!({"templates": {"b": "<%= a %>".repeat(240)}});
        with(self.sealed(&[("a", &"x".repeat(4096))]), templates)
    }

    /// Creates a KamusSecret, and gives its Secret once it is synced.
    #[track_caller]
    pub fn synced(&self, name: &str, values: &[(&str, &str)]) -> Value {
        self.create("kamussecrets", name, self.sealed(values));
        self.wait_reason(name, "Synced");
        self.wait_data(name, values)
    }

    /// Waits until the status gives `reason` for the current generation.
    #[track_caller]
    pub fn wait_reason(&self, name: &str, reason: &str) -> Value {
        self.wait_message(name, reason, "")
    }

    #[track_caller]
    pub fn wait_message(&self, name: &str, reason: &str, part: &str) -> Value {
        self.wait(&format!("kamussecrets/{name}"), |object| {
            object["status"]["observedGeneration"] == object["metadata"]["generation"]
                && condition(object, "Ready")["reason"] == reason
                && message(object).contains(part)
        })
    }

    /// Waits until a Secret's data is exactly `values`.
    #[track_caller]
    pub fn wait_data(&self, name: &str, values: &[(&str, &str)]) -> Value {
        let data: BTreeMap<_, _> = values.iter().map(|(key, value)| (key, base64(value))).collect();
        self.wait(&format!("secrets/{name}"), |secret| {
            !secret.is_null() && with(json!({"data": {}}), secret.clone())["data"] == json!(data)
        })
    }

    #[track_caller]
    pub fn wait(&self, what: &str, test: impl Fn(&Value) -> bool) -> Value {
        wait_until(what, || self.get(what), test)
    }

    /// The Events about an object, oldest first, as "Warning Conflict: message".
    pub fn events(&self, name: &str) -> Vec<String> {
        let path = self.path(&format!("events?fieldSelector=involvedObject.name={name}"));
        let mut events = self.plane.list(&path);
        events.sort_by_key(|event| event["eventTime"].to_string());
        let line = |event: &Value| {
            let [kind, reason, note] = ["type", "reason", "message"].map(|name| text(&event[name]));
            format!("{kind} {reason}: {note}")
        };
        events.iter().map(line).collect()
    }

    #[track_caller]
    pub fn wait_event(&self, name: &str, part: &str) {
        wait_until(part, || self.events(name), |events| events.iter().any(|e| e.contains(part)));
    }

    /// Promise 1: a failure is in the status, an Event, the log and a metric.
    #[track_caller]
    pub fn wait_failure(&self, controller: &Server, name: &str, reason: &str, part: &str) -> Value {
        let object = self.wait_message(name, reason, part);
        assert_eq!(condition(&object, "Ready")["status"], "False");
        let start: String = message(&object).chars().take(500).collect();
        self.wait_event(name, &format!("Warning {reason}: {start}"));
        let about_it = |line: &Value| {
            line["name"] == name && line["reason"] == reason && line["message"] == message(&object)
        };
        assert!(controller.lines().iter().any(about_it), "{}", controller.log());
        controller.wait_reconciles(reason, 1);
        let stalled =
            ["InvalidManifest", "WrongScope", "DecryptFailed", "RestartFailed", "RolledBack"]
                .contains(&reason);
        assert_eq!(!condition(&object, "Stalled").is_null(), stalled, "{object}");
        object
    }

    /// Does a kubelet's part for a Deployment with the label `app=NAME`, until it has rolled out.
    #[track_caller]
    pub fn make_ready(&self, name: &str) {
        let ready = json!({"status": {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}});
        let look = || {
            for pod in self.plane.list(&self.path(&format!("pods?labelSelector=app={name}"))) {
                let status = self.path(&format!("pods/{}/status", text(&pod["metadata"]["name"])));
                // An old pod can be gone by now.
                drop(self.plane.try_call("PATCH", &status, &ready));
            }
            self.get(&format!("deployments/{name}"))
        };
        wait_until(name, look, |it| {
            let counts = ["replicas", "updatedReplicas", "availableReplicas"];
            it["status"]["observedGeneration"] == it["metadata"]["generation"]
                && counts.iter().all(|count| it["status"][count] == it["spec"]["replicas"])
        });
    }

    /// The controller for this namespace, with no key yet.
    pub fn controller_command(&self) -> Command {
        let mut command =
            kamus(&format!("controller --no-public-key --watch-namespace {}", self.namespace));
        command.env("KUBECONFIG", self.folder.path("kubeconfig"));
        command
    }

    #[track_caller]
    pub fn controller(&self) -> Server {
        Server::start(self.controller_command().args(["--key", &self.key.name()]))
    }

    /// With this tenant's key, for all namespaces. It needs a control plane of its own.
    #[track_caller]
    pub fn cluster_controller(&self, flags: &str) -> Server {
        let mut command = self.key.kamus(&format!("controller --no-public-key {flags}"));
        Server::start(command.env("KUBECONFIG", self.folder.path("kubeconfig"))).ready()
    }

    /// Later controllers use this service account.
    pub fn run_as(&self, namespace: &str, account: &str) {
        let token = self.plane.token(namespace, account, &[]);
        self.folder.write("kubeconfig", self.plane.kubeconfig(&token, &self.namespace));
    }

    /// Gives later controllers an account whose Role is the chart's, less one permission.
    pub fn run_without(&self, verb: &str, resource: &str) {
        let mut rules = self.chart_rules();
        let rule = rules.iter_mut().find(|rule| rule["resources"] == json!([resource])).unwrap();
        let verbs = rule["verbs"].as_array_mut().unwrap();
        verbs.remove(verbs.iter().position(|granted| granted == verb).unwrap());
        rules.retain(|rule| rule["verbs"] != json!([]));
        self.create("serviceaccounts", "limited", json!({}));
        self.create("roles", "limited", json!({"rules": rules}));
        self.bind("limited", &self.namespace, "limited");
        self.run_as(&self.namespace, "limited");
    }

    /// Undoes [`Self::run_without`].
    pub fn grant_all(&self) {
        self.patch("roles/limited", json!({"rules": self.chart_rules()}));
    }

    fn chart_rules(&self) -> Vec<Value> {
        items(&self.plane.get(&format!("{RBAC}/clusterroles/kamus-controller"))["rules"]).to_vec()
    }

    /// Grants this namespace's `role` to a service account.
    pub fn bind(&self, role: &str, namespace: &str, account: &str) {
        let binding = json!({
            "roleRef": {"kind": "Role", "name": role},
            "subjects": [{"kind": "ServiceAccount", "namespace": namespace, "name": account}],
        });
        self.create("rolebindings", &format!("{role}-{account}"), binding);
    }

    /// What service accounts have asked of this namespace so far.
    pub fn calls(&self) -> Vec<Call> {
        self.plane.calls().into_iter().filter(|call| call.namespace == self.namespace).collect()
    }

    /// Their writes, as "create secrets".
    pub fn writes(&self) -> Vec<String> {
        let writes = self.calls().into_iter().filter(Call::is_write);
        writes.map(|call| format!("{} {}", call.verb, call.resource)).collect()
    }

    /// Enforces a ValidatingAdmissionPolicy on this namespace's Secrets. It has the namespace's name.
    pub fn enforce(&self, validation: Value) {
        let api = "/apis/admissionregistration.k8s.io/v1";
        let (name, plane) = (&self.namespace, &self.plane);
        let secrets = json!({
            "apiGroups": [""], "apiVersions": ["v1"], "resources": ["secrets"],
            "operations": ["CREATE", "UPDATE"],
        });
        let selector = json!({"matchLabels": {"kubernetes.io/metadata.name": name}});
        let policy = json!({
            "matchConstraints": {"resourceRules": [secrets], "namespaceSelector": selector},
            "validations": [validation],
        });
        let binding = json!({"policyName": name, "validationActions": ["Deny"]});
        for (resource, spec) in [("policies", policy), ("policybindings", binding)] {
            let object = json!({"metadata": {"name": name}, "spec": spec});
            plane.call("POST", &format!("{api}/validatingadmission{resource}"), &object);
        }
        let probe = json!({"metadata": {"name": "probe"}, "stringData": {"password": "probe"}});
        let try_it = || plane.try_call("POST", &self.path("secrets?dryRun=All"), &probe);
        wait_for_error("the policy to take effect", try_it);
    }

    pub fn lift_policy(&self) {
        let bindings = "/apis/admissionregistration.k8s.io/v1/validatingadmissionpolicybindings";
        self.plane.call("DELETE", &format!("{bindings}/{}", self.namespace), &Value::Null);
    }
}
