//! Permissions whose absence cannot be reported in any object's status. A server reports it in its
//! log and on `/readyz` instead.

use std::time::Duration;

use tokio::sync::Notify;
use tokio::time::sleep;

use super::{ApiError, Cluster};
use crate::resource::Permission;
use crate::telemetry::health::{Check, Health};

const RECHECK_INTERVAL: Duration = Duration::from_secs(5);

pub struct RequiredPermissions {
    /// What the permissions are for. It completes "Cannot …".
    action: &'static str,
    needed: Vec<Permission>,
    check: Check,
    recheck: Notify,
}

impl RequiredPermissions {
    pub fn new(action: &'static str, needed: Vec<Permission>, health: &Health) -> Self {
        Self { action, needed, check: health.check(action), recheck: Notify::new() }
    }

    /// Triggers a recheck after a 403.
    pub fn observe_error(&self, error: &ApiError) {
        if *error == ApiError::Forbidden {
            self.recheck.notify_one();
        }
    }

    /// Checks at start, after a 403, and for as long as something is missing.
    pub async fn monitor(&self, cluster: &Cluster) {
        loop {
            match cluster.missing(&self.needed).await {
                Ok(missing) if missing.is_empty() => {
                    self.check.pass();
                    self.recheck.notified().await;
                    continue;
                }
                Ok(missing) => {
                    self.check.fail(cluster.forbidden_failure(self.action, missing).await.message)
                }
                Err(error @ ApiError::Forbidden) => self.check.warn(format!(
                    "Cannot check its own permissions by SelfSubjectAccessReview: {error}."
                )),
                Err(error) => self.check.fail(format!("Cannot {}: {error}.", self.action)),
            }
            sleep(RECHECK_INTERVAL).await;
        }
    }
}
