//! Admission webhooks: one holds a tenant's writes, so that a fault meets work in flight, and one
//! changes them.

use std::sync::Arc;

use parking_lot::{Condvar, Mutex};
use serde_json::{Value, json};

use super::fake::{Answer, Fake, Received};
use super::{Tenant, base64, wait_until, with};

/// It sees each write of a Secret, and of a KamusSecret's status.
pub struct Webhook {
    state: Arc<(Mutex<State>, Condvar)>,
    _server: Fake,
}

#[derive(Default)]
struct State {
    /// How many more writes pass. `None` is all.
    allowance: Option<usize>,
    seen: usize,
    held: usize,
    /// Rises with each release.
    round: usize,
}

impl Webhook {
    /// It lets all writes pass at first.
    pub fn on(tenant: &Tenant) -> Self {
        let state = Arc::<(Mutex<State>, Condvar)>::default();
        let shared = state.clone();
        tenant.folder.certificate("webhook");
        let server = Fake::start_tls(&tenant.folder, "webhook", move |request| {
            let (mut state, released) = (shared.0.lock(), &shared.1);
            state.seen += 1;
            match &mut state.allowance {
                Some(0) => {
                    let round = state.round;
                    state.held += 1;
                    released.wait_while(&mut state, |state| state.round == round);
                }
                Some(left) => *left -= 1,
                None => {}
            }
            allow(request, json!({}))
        });

        register(tenant, "validating", &server, &["secrets", "kamussecrets/status"]);
        let probe = || {
            tenant.create("secrets?dryRun=All", "probe", json!({}));
            state.0.lock().seen
        };
        wait_until("the webhook to take effect", probe, |&seen| seen > 0);
        Self { state, _server: server }
    }

    /// Lets `count` more writes pass, and holds all after them until [`Self::release`].
    pub fn hold_after(&self, count: usize) {
        self.state.0.lock().allowance = Some(count);
    }

    /// How many writes it has held since the last release.
    pub fn held(&self) -> usize {
        self.state.0.lock().held
    }

    #[track_caller]
    pub fn wait_held(&self, count: usize) {
        wait_until("writes to be held", || self.held(), |&held| held >= count);
    }

    pub fn release(&self) {
        let mut state = self.state.0.lock();
        *state = State { round: state.round + 1, ..State::default() };
        self.state.1.notify_all();
    }
}

impl Drop for Webhook {
    fn drop(&mut self) {
        self.release();
    }
}

/// It applies a JSON patch to each Secret that a service account writes.
pub struct Mutator {
    patch: Arc<Mutex<Value>>,
    dry_runs: Arc<Mutex<usize>>,
    only_created: Arc<Mutex<Option<String>>>,
    _server: Fake,
}

impl Mutator {
    /// It changes nothing at first.
    pub fn on(tenant: &Tenant) -> Self {
        let patch = Arc::new(Mutex::new(json!([])));
        let dry_runs = Arc::new(Mutex::new(0));
        let only_created = Arc::new(Mutex::new(None));
        let shared = (patch.clone(), dry_runs.clone(), only_created.clone());
        tenant.folder.certificate("webhook");
        let server = Fake::start_tls(&tenant.folder, "webhook", move |request| {
            let review = &request.json()["request"];
            *shared.1.lock() += usize::from(review["dryRun"] == true);
            // With a new value each time, no second write would be a no-op.
            let patch = shared
                .0
                .lock()
                .to_string()
                .replace("RANDOM", &base64(fastrand::u64(..).to_string()));
            let is_admin = review["userInfo"]["username"] == "admin";
            let is_picked = shared.2.lock().as_ref().is_none_or(|name: &String| {
                review["operation"] == "CREATE" && review["object"]["metadata"]["name"] == **name
            });
            let patch = base64(if is_admin || !is_picked { "[]" } else { &patch });
            allow(request, json!({"patchType": "JSONPatch", "patch": patch}))
        });
        register(tenant, "mutating", &server, &["secrets"]);
        let mutator = Self { patch, dry_runs, only_created, _server: server };
        let probe = || {
            tenant.create("secrets?dryRun=All", "probe", json!({}));
            mutator.dry_runs()
        };
        wait_until("the webhook to take effect", probe, |&seen| seen > 0);
        mutator
    }

    /// `RANDOM` in it stands for base64 that differs at each write.
    pub fn set(&self, patch: Value) {
        *self.patch.lock() = patch;
    }

    /// From now on it changes only the Secret `name`, as it is created.
    pub fn only_at_creation_of(&self, name: &str) {
        *self.only_created.lock() = Some(name.into());
    }

    pub fn mend(&self) {
        self.set(json!([]));
    }

    pub fn dry_runs(&self) -> usize {
        *self.dry_runs.lock()
    }

    /// Waits until the controller has tried twice more.
    #[track_caller]
    pub fn wait_retries(&self) {
        let before = self.dry_runs();
        wait_until("dry runs", || self.dry_runs(), |&count| count >= before + 2);
    }
}

fn allow(request: &Received, more: Value) -> Answer {
    let response = with(json!({"uid": request.json()["request"]["uid"], "allowed": true}), more);
    Answer::new(
        200,
        json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response}),
    )
}

fn register(tenant: &Tenant, kind: &str, server: &Fake, resources: &[&str]) {
    let rule = json!({"apiGroups": ["*"], "apiVersions": ["*"], "resources": resources, "operations": ["CREATE", "UPDATE"]});
    let webhook = json!({
        "name": "test.example.com",
        "clientConfig": {"url": server.url, "caBundle": base64(tenant.folder.read("webhook-ca.crt"))},
        "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": tenant.namespace}},
        "rules": [rule], "admissionReviewVersions": ["v1"], "sideEffects": "None", "timeoutSeconds": 30,
    });
    let path = format!("/apis/admissionregistration.k8s.io/v1/{kind}webhookconfigurations");
    tenant.plane.call(
        "POST",
        &path,
        &json!({"metadata": {"name": tenant.namespace}, "webhooks": [webhook]}),
    );
}
