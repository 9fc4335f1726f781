//! What is said about staged restarts, in Events and by `kamus doctor`.

use super::record::Record;
use super::spec::{RELEASE, WorkloadId};
use super::trial::{Outcome, Trial};
use crate::cluster::events::Event;

/// The Events for a write of `after` over `before`. `waiting` is how many wait for its trial.
pub fn of_write(id: &WorkloadId, before: &Record, after: &Record, waiting: usize) -> Vec<Event> {
    let mut events = Vec::new();
    if let Some(trial) = &after.trial {
        let had_failed =
            before.trial.as_ref().is_some_and(|it| it.started == trial.started && it.has_failed());
        if let Some(failure) = failure(trial).filter(|_| !had_failed) {
            let note =
                format!("It {failure}. {waiting} other workload(s) wait for it. {}", remedy(id));
            events.push(Event::warning("RestartFailed", note));
        }
        if had_failed && !trial.is_open() {
            let note = "Its new pods are healthy now, so it holds no other workload.";
            events.push(Event::normal("RestartRecovered", note.into()));
        }
    }
    if let Some(hold) = after.held.as_ref().filter(|_| after.held != before.held) {
        let note = format!(
            "It keeps its pods, because {} failed after a change to {}. It goes on when that recovers. To restart it regardless: {}",
            hold.by,
            hold.pending.sources.join(" or "),
            release(id)
        );
        events.push(Event::warning("RestartHeld", note));
    }
    events
}

/// Completes a sentence about the workload.
pub fn failure(trial: &Trial) -> Option<String> {
    let Outcome::Failed(cause) = &trial.outcome else { return None };
    Some(format!("failed after its restart for {}: {cause}", trial.sources.join(", ")))
}

pub fn remedy(failed: &WorkloadId) -> String {
    format!(
        "Correct or revert the change, or repair the workload. To let the next one try regardless: {}",
        release(failed)
    )
}

/// Kubernetes allows no character in these names that a shell would read.
fn release(WorkloadId { kind, id }: &WorkloadId) -> String {
    let kind = kind.to_lowercase();
    format!("kubectl annotate -n {} {kind}/{} {RELEASE}=true", id.namespace, id.name)
}
