//! A change waits, so that changes close together give one restart.

use std::collections::BTreeMap;
use std::time::Duration;

use k8s_openapi::jiff::Timestamp;
use tokio::time::Instant;

use super::record::Digests;

/// Sources that never stop changing give a restart after this many delays.
const MAX_DELAYS: u32 = 10;

/// One moment on both clocks. Waits use the monotonic clock, and pods report their starts by the
/// wall clock.
#[derive(Clone, Copy, PartialEq)]
pub struct Now {
    pub instant: Instant,
    pub time: Timestamp,
}

#[derive(PartialEq)]
pub struct Debounce {
    digests: BTreeMap<String, Digests>,
    /// When these digests were first seen. The data was there by then.
    pub seen: Now,
    /// `None` once the restart is due, so that a later change gets a wait of its own.
    deadline: Option<Instant>,
}

impl Debounce {
    pub fn after(
        last: Option<Self>,
        digests: &BTreeMap<String, Digests>,
        delay: Duration,
        now: Now,
    ) -> Self {
        let deadline = last.as_ref().and_then(|last| last.deadline);
        last.filter(|last| last.digests == *digests).unwrap_or_else(|| Self {
            digests: digests.clone(),
            seen: now,
            deadline: deadline.or(Some(now.instant + delay * MAX_DELAYS)),
        })
    }

    /// `None` once the restart is due.
    pub fn time_left(&mut self, delay: Duration, now: Instant) -> Option<Duration> {
        let due = self.deadline?.min(self.seen.instant + delay);
        self.deadline.take_if(|_| due <= now);
        (now < due).then(|| due - now)
    }
}
