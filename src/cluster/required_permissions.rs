//! Permissions whose lack no object's status can show. A server says so where it still can: in its
//! log and on `/readyz`.

use std::time::Duration;

use tokio::sync::Notify;
use tokio::time::sleep;

use super::{ApiError, Cluster};
use crate::resource::status::Permission;
use crate::telemetry::health::{Check, Health};

const RECHECK_INTERVAL: Duration = Duration::from_secs(5);

pub struct Entitlement {
    /// What the permissions are for. It completes "Cannot …".
    duty: &'static str,
    needed: Vec<Permission>,
    check: Check,
    doubt: Notify,
}

impl Entitlement {
    pub fn new(duty: &'static str, needed: Vec<Permission>, health: &Health) -> Self {
        Self { duty, needed, check: health.check(duty), doubt: Notify::new() }
    }

    /// Takes note of a failed call.
    pub fn note(&self, error: &ApiError) {
        if *error == ApiError::Forbidden {
            self.doubt.notify_one();
        }
    }

    /// Checks at start, after a 403, and for as long as something is missing.
    pub async fn monitor(&self, cluster: &Cluster) {
        loop {
            match cluster.missing(&self.needed).await {
                Ok(missing) if missing.is_empty() => {
                    self.check.pass();
                    self.doubt.notified().await;
                    continue;
                }
                Ok(missing) => self.check.fail(cluster.lacking(self.duty, missing).await.message),
                Err(error @ ApiError::Forbidden) => self.check.warn(format!(
                    "Cannot check its own permissions by SelfSubjectAccessReview: {error}."
                )),
                Err(error) => self.check.fail(format!("Cannot {}: {error}.", self.duty)),
            }
            sleep(RECHECK_INTERVAL).await;
        }
    }
}
