//! Backs off from a writer that keeps undoing our repairs, to avoid an endless loop.

use std::time::Duration;

use k8s_openapi::api::core::v1::Secret;
use kube::ResourceExt;
use tokio::time::Instant;

use crate::resource::FIELD_MANAGER;
use crate::resource::{Failure, Reason};
use crate::types::object_id::ObjectId;
use crate::util::backoff::Backoff;

const FREE_REPAIRS: u32 = 5;
const PAUSE: Backoff = Backoff::new(Duration::from_secs(15), Duration::from_secs(5 * 60));
/// The count starts again once a repair has lasted this long past its pause.
const RESET_AFTER: Duration = Duration::from_secs(60);

#[derive(Debug, Default, Clone, PartialEq, Eq)]
pub struct RepairBackoff {
    repairs: u32,
    paused_until: Option<Instant>,
}

impl RepairBackoff {
    pub fn allows_repair(&self, now: Instant) -> bool {
        self.paused_until.is_none_or(|until| now >= until)
    }

    pub fn record_repair(&mut self, now: Instant) {
        if self.paused_until.is_some_and(|until| now >= until + RESET_AFTER) {
            self.repairs = 0;
        }
        self.repairs = self.repairs.saturating_add(1);
        let pause = self.repairs.checked_sub(FREE_REPAIRS).map(|over| PAUSE.ceiling(over));
        self.paused_until = Some(now + pause.unwrap_or_default());
    }
}

/// `live` is the Secret as the other writer left it.
pub fn failure(id: &ObjectId, live: Option<&Secret>) -> Failure {
    let others = live.iter().flat_map(|secret| secret.managed_fields());
    let others = others.filter(|entry| entry.manager.as_deref() != Some(FIELD_MANAGER));
    let latest =
        others.max_by_key(|entry| entry.time.clone()).and_then(|entry| entry.manager.as_ref());
    let what = match (live, latest) {
        (None, _) => "Something keeps deleting".into(),
        (_, Some(manager)) => format!("The field manager {manager:?} keeps changing"),
        (_, None) => "Something keeps changing".into(),
    };
    let message = format!(
        "{what} Secret {id} after each repair, so repairs now pause for up to {} minutes. Stop that \
         writer, or let it use another Secret.",
        PAUSE.ceiling(u32::MAX).as_secs() / 60,
    );
    Failure::new(Reason::Conflict, message)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Counts repairs over an hour of changes that come every `interval` seconds.
    fn repairs_in_an_hour(interval: usize) -> usize {
        let mut backoff = RepairBackoff::default();
        let start = Instant::now();
        let moments = (0..3600).step_by(interval).map(|s| start + Duration::from_secs(s));
        let repair = |&now: &Instant| {
            let allowed = backoff.allows_repair(now);
            if allowed {
                backoff.record_repair(now);
            }
            allowed
        };
        moments.filter(repair).count()
    }

    #[test]
    fn a_tireless_writer_gets_few_repairs() {
        assert_eq!(repairs_in_an_hour(1), 20);
    }

    #[test]
    fn occasional_changes_are_all_repaired() {
        assert_eq!(repairs_in_an_hour(60), 60);
    }
}
