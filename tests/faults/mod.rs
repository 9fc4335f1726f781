//! Things break, and each test ends with every Secret right and none ever partial.

mod api_server;
mod crashes;
mod history;
mod kms;
mod leader;
mod random;

use std::collections::BTreeMap;

use serde_json::{Value, json};

use self::history::History;
use crate::support::{Tenant, Webhook, base64, condition, items, text, wait_until};

/// KamusSecrets whose three keys always hold one and the same version.
struct Fleet<'a> {
    tenant: &'a Tenant,
    ciphertexts: Vec<String>,
    /// The model: what each object should hold.
    wanted: BTreeMap<String, usize>,
    history: History,
}

impl<'a> Fleet<'a> {
    const VERSIONS: usize = 4;

    fn new(tenant: &'a Tenant) -> Self {
        Self::encrypted_by(tenant, |value| tenant.encrypt(value))
    }

    fn encrypted_by(tenant: &'a Tenant, encrypt: impl Fn(&str) -> String) -> Self {
        let ciphertexts =
            (0..Self::VERSIONS).map(|version| encrypt(&version.to_string())).collect();
        Self { tenant, ciphertexts, wanted: BTreeMap::new(), history: History::record(tenant) }
    }

    fn set(&mut self, number: usize, version: usize) {
        let (name, value) = (format!("db-{number}"), &self.ciphertexts[version]);
        let fields = json!({"stringData": {"a": value, "b": value, "c": value}});
        match self.wanted.insert(name.clone(), version) {
            Some(_) => self.tenant.patch(&format!("kamussecrets/{name}"), fields),
            None => self.tenant.create("kamussecrets", &name, fields),
        };
    }

    fn set_all(&mut self, count: usize, version: usize) {
        (0..count).for_each(|number| self.set(number, version));
    }

    fn list(&self, resource: &str) -> Vec<Value> {
        let reply = self.tenant.plane.try_call("GET", &self.tenant.path(resource), &Value::Null);
        items(&reply.unwrap_or_default()["items"]).to_vec()
    }

    fn secrets_are_right(&self) -> bool {
        let found = self
            .list("secrets")
            .into_iter()
            .map(|secret| (text(&secret["metadata"]["name"]).to_owned(), secret["data"].clone()));
        found.eq(self.wanted.iter().map(|(name, version)| (name.clone(), data(*version))))
    }

    fn count_right(&self) -> usize {
        let is_right = |secret: &&Value| {
            let version = self.wanted.get(text(&secret["metadata"]["name"]));
            version.is_some_and(|version| secret["data"] == data(*version))
        };
        self.list("secrets").iter().filter(is_right).count()
    }

    fn count_reason(&self, reason: &str) -> usize {
        let has_it = |object: &&Value| {
            object["status"]["observedGeneration"] == object["metadata"]["generation"]
                && condition(object, "Ready")["reason"] == reason
        };
        self.list("kamussecrets").iter().filter(has_it).count()
    }

    #[track_caller]
    fn wait_reason(&self, reason: &str) {
        wait_until(reason, || self.count_reason(reason), |&count| count == self.wanted.len());
    }

    /// Sets `count` objects, and stops their sync half-way: some are done, some are untouched, and at
    /// least one has its Secret but not its status. `start` runs once all are set.
    #[track_caller]
    fn start_burst<T>(
        &mut self,
        webhook: &Webhook,
        count: usize,
        version: usize,
        start: impl FnOnce() -> T,
    ) -> T {
        // An object takes two writes, so an odd number leaves one in between.
        let writes = count | 1;
        webhook.hold_after(writes);
        self.set_all(count, version);
        let started = start();
        webhook.wait_held(1);
        let progress = || (self.count_right(), self.count_reason("Synced"));
        let (secrets, statuses) =
            wait_until("the writes that passed", progress, |(secrets, statuses)| {
                secrets > statuses
            });
        assert!(statuses < secrets && secrets < count, "{secrets} Secrets, {statuses} statuses");
        started
    }

    #[track_caller]
    fn wait_right(&self) {
        wait_until("every Secret to be right", || self.secrets_are_right(), |&are_right| are_right);
        self.wait_reason("Synced");
    }

    /// Also checks every state that a Secret has had. Those marked `by-hand` are the test's own.
    #[track_caller]
    fn ends_right(&self) {
        self.wait_right();
        let history = self.history.up_to(&self.list("secrets"));
        assert!(history.len() >= self.wanted.len());
        for event in history {
            let state = &event["object"]["data"];
            assert!(
                state["a"] == base64("by-hand")
                    || (0..Self::VERSIONS).any(|version| data(version) == *state),
                "{event}"
            );
        }
    }
}

fn data(version: usize) -> Value {
    let value = base64(version.to_string());
    json!({"a": value, "b": value, "c": value})
}
