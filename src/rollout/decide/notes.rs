//! What is said about staged restarts, in Events and by `kamus doctor`.

use super::pod::Pod;
use super::record::Record;
use super::source::Sources;
use super::spec::{RELEASE, WorkloadId};
use super::trial::{Outcome, Trial};
use crate::cluster::events::Event;

const REPAIR: &str = "Correct or revert the change, or repair the workload.";

/// The Events for a write of `after` over `before`. `waiting` is how many wait for its trial.
pub fn of_write(id: &WorkloadId, before: &Record, after: &Record, waiting: usize) -> Vec<Event> {
    let mut events = Vec::new();
    if let Some(trial) = &after.trial {
        let had_failed =
            before.trial.as_ref().is_some_and(|it| it.started == trial.started && it.has_failed());
        if let Some(failure) = failure(trial).filter(|_| !had_failed) {
            let note = match waiting {
                0 => format!("It {failure}. {REPAIR}"),
                _ => {
                    format!("It {failure}. {waiting} other workload(s) wait for it. {}", remedy(id))
                }
            };
            events.push(Event::warning("RestartFailed", note));
        }
        if had_failed && !trial.is_open() {
            let note = "Its new pods are healthy now, so it holds no other workload.";
            events.push(Event::normal("RestartRecovered", note.into()));
        }
    }
    if let Some(hold) = after.held.as_ref().filter(|_| after.held != before.held) {
        let note = format!(
            "It is not restarted, because {} failed after a change to {}. It goes on when that recovers. To restart it regardless: {}",
            hold.by,
            hold.pending.sources.join(" or "),
            release(id)
        );
        events.push(Event::warning("RestartHeld", note));
    }
    events
}

/// For a workload that is seen for the first time, with pods that are older than a source's last write.
pub fn perhaps_stale(id: &WorkloadId, sources: &Sources, pods: &[Pod]) -> Option<Event> {
    let is_older = |change| {
        pods.iter()
            .any(|pod| pod.containers.iter().any(|container| pod.is_stale(container, change)))
    };
    let names = sources.iter().filter(|(_, source)| source.last_change.is_some_and(is_older));
    let names: Vec<_> = names.map(|(name, _)| name.as_str()).collect();
    let note = format!(
        "Its pods started before {} was last written, and before the controller followed it. If the data changed then: kubectl rollout restart {}",
        names.join(" or "),
        as_argument(id),
    );
    (!names.is_empty()).then(|| Event::warning("PerhapsStale", note))
}

/// Completes a sentence about the workload.
pub fn failure(trial: &Trial) -> Option<String> {
    let Outcome::Failed(cause) = &trial.outcome else { return None };
    let what =
        if trial.is_release { "a release that came with a change to" } else { "its restart for" };
    Some(format!("failed after {what} {}: {cause}", trial.sources.join(", ")))
}

pub fn remedy(failed: &WorkloadId) -> String {
    format!("{REPAIR} To let the next one try regardless: {}", release(failed))
}

fn release(id: &WorkloadId) -> String {
    format!("kubectl annotate {} {RELEASE}=true", as_argument(id))
}

/// Kubernetes allows no character in these names that a shell would read.
fn as_argument(WorkloadId { kind, id }: &WorkloadId) -> String {
    format!("-n {} {}/{}", id.namespace, kind.to_lowercase(), id.name)
}
