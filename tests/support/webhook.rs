//! An admission webhook that holds a tenant's writes, so that a fault meets work in flight.

use std::sync::Arc;

use parking_lot::{Condvar, Mutex};
use serde_json::json;

use super::fake::{Answer, Fake};
use super::{Tenant, base64, wait_until};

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
            let response = json!({"uid": request.json()["request"]["uid"], "allowed": true});
            let review = json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response});
            Answer::new(200, review)
        });

        let rule = |group, resource| json!({"apiGroups": [group], "apiVersions": ["*"], "resources": [resource], "operations": ["CREATE", "UPDATE"]});
        let webhook = json!({
            "name": "hold.example.com",
            "clientConfig": {"url": server.url, "caBundle": base64(tenant.folder.read("webhook-ca.crt"))},
            "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": tenant.namespace}},
            "rules": [rule("", "secrets"), rule("soluto.com", "kamussecrets/status")],
            "admissionReviewVersions": ["v1"], "sideEffects": "None", "timeoutSeconds": 30,
        });
        let path = "/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations";
        tenant.plane.call(
            "POST",
            path,
            &json!({"metadata": {"name": tenant.namespace}, "webhooks": [webhook]}),
        );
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
