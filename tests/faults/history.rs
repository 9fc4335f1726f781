//! Every state that a tenant's Secrets have had.

use std::io::{BufRead, BufReader};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use serde_json::Value;

use crate::support::{Tenant, wait_until};

/// It is recorded as it happens, since the API server keeps only about a minute for a replay.
pub struct History(Arc<Mutex<Vec<Value>>>);

impl History {
    /// It ends with the API server.
    pub fn record(tenant: &Tenant) -> Self {
        // Without a version, the watch fails unless some Secret is written within 3 s.
        let url =
            format!("{}{}", tenant.plane.url, tenant.path("secrets?watch=true&resourceVersion=0"));
        let request = tenant.plane.client.get(url).bearer_auth(&tenant.plane.token);
        let watch = request.timeout(Duration::from_secs(3600)).send().unwrap().error_for_status();
        let lines = BufReader::new(watch.unwrap()).lines().map_while(Result::ok);
        let events = Arc::<Mutex<Vec<Value>>>::default();
        let recorded = events.clone();
        std::thread::spawn(move || {
            lines.for_each(|line| recorded.lock().push(serde_json::from_str(&line).unwrap()))
        });
        Self(events)
    }

    /// Its watch events, once it has caught up with `secrets`.
    #[track_caller]
    pub fn up_to(&self, secrets: &[Value]) -> Vec<Value> {
        let version = |secret: &Value| secret["metadata"]["resourceVersion"].clone();
        let unseen = || {
            let seen: Vec<_> =
                self.0.lock().iter().map(|event| version(&event["object"])).collect();
            secrets.iter().filter(|secret| !seen.contains(&version(secret))).count()
        };
        wait_until("the history to catch up", unseen, |&unseen| unseen == 0);
        self.0.lock().clone()
    }
}
