//! One workload's Events, and their lines in the log.

use super::context::Context;
use super::decide::spec::WorkloadId;
use crate::cluster::events::{Event, reference};

/// Bounds the memory of a workload whose Events are refused for good.
const MAX_UNSENT: usize = 8;

#[derive(Default, PartialEq)]
pub struct Outbox {
    /// The faults that were reported, although the record may not say so yet.
    pub reported: Vec<Event>,
    /// The Events that could not be written yet, oldest first.
    unsent: Vec<Event>,
    has_logged_failure: bool,
}

impl Outbox {
    pub fn announce(&mut self, about: &WorkloadId, event: Event) {
        let (kind, namespace, name) = (about.kind, &about.id.namespace, &about.id.name);
        if event.is_warning() {
            tracing::warn!(kind, namespace, name, reason = event.reason, "{}", event.note);
        } else {
            tracing::info!(kind, namespace, name, reason = event.reason, "{}", event.note);
        }
        self.unsent.drain(..self.unsent.len().saturating_sub(MAX_UNSENT - 1));
        self.unsent.push(event);
    }

    /// Announces those of `faults` that the last reconcile didn't have.
    pub fn report(&mut self, about: &WorkloadId, faults: &[Event]) {
        let known = std::mem::replace(&mut self.reported, faults.into());
        let new = faults.iter().filter(|event| !known.contains(event));
        new.for_each(|event| self.announce(about, event.clone()));
    }

    /// Returns whether all are written.
    pub async fn publish(
        &mut self,
        context: &Context,
        api_version: &str,
        about: &WorkloadId,
        uid: &str,
    ) -> bool {
        let (kind, namespace, name) = (about.kind, &about.id.namespace, &about.id.name);
        while let Some(event) = self.unsent.first() {
            let regarding = reference(api_version, kind, &about.id, uid);
            if let Err(error) = context.cluster.publish(regarding, event).await {
                context.metrics.report_failure("event");
                if !std::mem::replace(&mut self.has_logged_failure, true) {
                    tracing::warn!(kind, namespace, name, "Cannot write an Event: {error}.");
                }
                return false;
            }
            self.unsent.remove(0);
        }
        // Gives the list's memory back.
        self.unsent = Vec::new();
        self.has_logged_failure = false;
        true
    }
}
