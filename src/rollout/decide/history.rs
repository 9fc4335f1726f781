//! What is remembered of a workload between reconciles.

use k8s_openapi::jiff::Timestamp;
use tokio::time::Instant;

use super::debounce::Debounce;
use super::record::Record;
use super::spec::WorkloadSpec;
use super::trial::TrialMonitor;

#[derive(Default, PartialEq)]
pub struct History {
    /// The last record that we know of. The workload's copy can be older after
    /// `kubectl rollout undo`, or gone after `kubectl replace`.
    pub(super) record: Option<Record>,
    /// The revision that was last on the workload.
    stored_revision: u64,
    template_hash: Option<u64>,
    /// When someone else last changed the pod template, until that release has been accounted for.
    pub(super) release: Option<Timestamp>,
    pub(super) debounce: Option<Debounce>,
    /// Since when no pod of the workload could start.
    pub(super) blocked: Option<Instant>,
    pub(super) monitor: TrialMonitor,
    /// The patches in a row that have failed, other than by a conflict.
    pub refusals: u32,
    /// The next decision depends on the workload's pods.
    pub needs_pods: bool,
}

impl History {
    /// The newest record that was made with `key`, or an empty one.
    pub fn latest(&self, spec: &WorkloadSpec, key: &str) -> Record {
        let known = self.record.clone().into_iter().chain(Record::parse(spec.record()));
        known
            .filter(|record| record.key == key)
            .max_by_key(|record| record.revision)
            .unwrap_or_default()
    }

    /// `kubectl rollout undo` has brought old annotations back, perhaps with a `release-hold` that
    /// was already used.
    pub(super) fn is_undone(&self, spec: &WorkloadSpec) -> bool {
        Record::parse(spec.record()).is_some_and(|record| record.revision < self.stored_revision)
    }

    /// The record that Events have reported so far.
    pub fn announced(&self, spec: &WorkloadSpec, key: &str) -> Record {
        let stored = if self.is_undone(spec) { None } else { Record::parse(spec.record()) };
        stored.unwrap_or_else(|| self.latest(spec, key))
    }

    pub(super) fn note_template(&mut self, spec: &WorkloadSpec, now: Timestamp) {
        let previous = self.template_hash.replace(spec.template_hash);
        if previous.is_some_and(|hash| hash != spec.template_hash) {
            self.release = Some(now);
        }
    }

    /// Call it once `record` is on the workload, with the hash of the pod template that it then has.
    pub fn confirm(&mut self, record: Record, template_hash: u64) {
        self.stored_revision = record.revision;
        self.record = Some(record);
        self.template_hash = Some(template_hash);
    }
}
