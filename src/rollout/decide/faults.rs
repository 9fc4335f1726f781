//! What went wrong in one reconcile of a workload.

use super::digester::Digester;
use crate::cluster::events::Event;
use crate::resource::{Failure, Reason};

#[derive(Default)]
pub struct Faults {
    pub events: Vec<Event>,
    /// No watch would report that the fault has cleared.
    pub need_retry: bool,
    /// A fault may clear by itself, so recording the faults is not worth a write.
    pub is_transient: bool,
}

impl Faults {
    pub fn add(&mut self, reason: &'static str, note: String) {
        self.events.push(Event::warning(reason, note));
    }

    pub fn add_failure(&mut self, failure: Failure) {
        self.is_transient |= failure.reason == Reason::ApiError;
        self.add(failure.reason.name(), failure.message);
        self.need_retry = true;
    }

    /// Returns the digest for the workload's record, or `None` to leave the recorded one unchanged.
    pub fn digest(&self, digester: &Digester) -> Option<String> {
        match &self.events[..] {
            _ if self.is_transient => None,
            [] => Some(String::new()),
            events => Some(digester.digest(events.iter().map(|event| event.note.as_bytes()))),
        }
    }
}
