//! Whether to restart a workload, and when.

use std::collections::BTreeMap;
use std::time::Duration;

use tokio::time::Instant;

use super::record::{Observation, Record, compare};
use super::spec::WorkloadSpec;

/// Sources that never stop changing give a restart after this many delays.
const MAX_DELAYS: u32 = 10;

/// What one reconcile has found out about a workload.
pub struct Observed<'a> {
    pub spec: &'a WorkloadSpec,
    /// See [`Record::key`].
    pub key: String,
    pub sources: BTreeMap<String, Observation>,
    /// See [`super::faults::Faults::digest`].
    pub faults_digest: Option<String>,
}

pub struct Decision {
    pub action: Action,
    /// The record shows that the same faults were reported before.
    pub faults_are_known: bool,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Action {
    Nothing,
    /// A restart is due after this long, unless more changes come.
    Wait(Duration),
    /// Write the record, and leave the pods alone.
    Record(Record),
    Restart {
        record: Record,
        changed: Vec<String>,
    },
}

/// What is remembered of a workload between reconciles.
#[derive(Default, PartialEq)]
pub struct History {
    /// The last record that we know of. The workload's copy can be older after
    /// `kubectl rollout undo`, or gone after `kubectl replace`.
    record: Option<Record>,
    debounce: Option<Debounce>,
}

/// A change that waits, so that changes close together give one restart.
#[derive(PartialEq)]
struct Debounce {
    record: Record,
    template_hash: u64,
    last_change: Instant,
    deadline: Instant,
}

impl History {
    /// `delay` is for how long the sources must stay unchanged before a restart.
    pub fn decide(&mut self, observed: Observed<'_>, delay: Duration, now: Instant) -> Decision {
        let Observed { spec, key, sources, faults_digest } = observed;
        let stored: Option<Record> = spec.record().and_then(|json| serde_json::from_str(json).ok());
        let known = self.record.iter().chain(&stored).filter(|record| record.key == key);
        let old = known.max_by_key(|record| record.revision).cloned().unwrap_or_default();

        let (mut next, mut changed) = compare(&old, &key, &sources);
        let faults_are_known = faults_digest.as_ref() == Some(&old.reported);
        next.reported = faults_digest.unwrap_or(old.reported);

        // A rollout that began after we saw the change, as in a release, brings it to the pods.
        let has_rolled =
            |seen: &Debounce| seen.record == next && seen.template_hash != spec.template_hash;
        if self.debounce.as_ref().is_some_and(has_rolled) {
            changed.clear();
        } else if changed.is_empty() {
            self.debounce = None;
        } else if let Some(wait) = self.time_left(&next, spec.template_hash, delay, now) {
            return Decision { action: Action::Wait(wait), faults_are_known };
        }

        let action = if stored.as_ref() == Some(&next) {
            self.confirm(next);
            Action::Nothing
        } else {
            let record = Record { revision: next.revision.saturating_add(1), ..next };
            if changed.is_empty() {
                // Even if the write fails, as it often does while a new workload's status changes.
                // Otherwise a change before the retry would pass for the baseline.
                self.confirm(record.clone());
                Action::Record(record)
            } else {
                Action::Restart { record, changed }
            }
        };
        Decision { action, faults_are_known }
    }

    /// Call it once `record` is on the workload.
    pub fn confirm(&mut self, record: Record) {
        *self = Self { record: Some(record), debounce: None };
    }

    fn time_left(
        &mut self,
        next: &Record,
        template_hash: u64,
        delay: Duration,
        now: Instant,
    ) -> Option<Duration> {
        let deadline =
            self.debounce.as_ref().map_or(now + delay * MAX_DELAYS, |seen| seen.deadline);
        self.debounce.take_if(|seen| seen.record != *next);
        let debounce = self.debounce.get_or_insert_with(|| Debounce {
            record: next.clone(),
            template_hash,
            last_change: now,
            deadline,
        });
        let due = deadline.min(debounce.last_change + delay);
        (now < due).then(|| due - now)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::super::faults::Faults;
    use super::super::fixtures::{digester, found, workload};
    use super::super::record::observe;
    use super::super::spec::RECORD;
    use super::super::uses::{Kind, Source, Use};
    use super::*;
    use crate::object_id::ObjectId;

    /// Plays one step a second, with a delay of 2 s, and gives each step's action.
    ///
    /// A digit sets the Secret's value, `.` changes nothing, `t` changes the pod template, `u` undoes
    /// our last patch, `n` brings a new leader, and `k` a new key. `f` makes that step's write fail.
    ///
    /// In the result, `.` is nothing, `w` a wait, `r` a record, and `R` a restart.
    fn play(steps: &str) -> String {
        let source = Source { kind: Kind::Secret, id: ObjectId::new("shop", "db") };
        let used = Use { all_keys: true, ..Use::default() };
        let mut history = History::default();
        let mut records = Vec::new();
        let mut value = '0';
        let mut image = 0;
        let mut key = 0;
        let start = Instant::now();
        let step = |(second, step): (usize, char)| {
            match step {
                '.' | 'f' => {}
                't' => image += 1,
                'u' => drop(records.pop()),
                'n' => history = History::default(),
                'k' => key += 1,
                digit => value = digit,
            }
            let annotations = records.last().map_or(json!({}), |record| json!({RECORD: record}));
            let spec = workload(annotations, json!({"image": image}));
            let lookup = found(&[("a", &value.to_string())]);
            let observation =
                observe(&digester(), "uid", &source, &used, &lookup, &mut Faults::default());
            let sources = [("db".into(), observation)].into();
            let observed =
                Observed { spec: &spec, key: key.to_string(), sources, faults_digest: None };
            let now = start + Duration::from_secs(second as u64);
            let (record, letter) =
                match history.decide(observed, Duration::from_secs(2), now).action {
                    Action::Nothing => return '.',
                    Action::Wait(_) => return 'w',
                    Action::Record(record) => (record, 'r'),
                    Action::Restart { record, .. } => (record, 'R'),
                };
            if step != 'f' {
                records.push(json!(record).to_string());
                history.confirm(record);
            }
            letter
        };
        steps.chars().enumerate().map(step).collect()
    }

    #[test]
    fn when_a_workload_restarts() {
        #[rustfmt::skip]
        let rules = [
            ("the first look only records",        "1..",    "r.."),
            ("a change, after the delay",          "12...",  "rwwR."),
            ("changes close together, once",       "123...", "rwwwR."),
            ("a change that is taken back, never", "121..",  "rw..."),
            ("a release brings the change itself", "12t..",  "rwr.."),
            ("but not one that came before it",    "1t2..",  "r.wwR"),
            ("an undo gets its record back",       "12..u.", "rwwRr."),
            ("a new leader repeats nothing",       "12..n.", "rwwR.."),
            ("and loses nothing",                  "12n..",  "rwwwR"),
            ("a baseline counts before it is stored", "f2...", "rwwR."),
            ("a restart only once it is",          "12.f..", "rwwRR."),
            ("a new key only records",             "1k.",    "rr."),
        ];
        for (case, steps, expected) in rules {
            assert_eq!(play(steps), expected, "{case}");
        }
    }

    #[test]
    fn a_source_that_never_stops_changing_restarts_after_ten_delays() {
        assert_eq!(play(&format!("1{}", "23".repeat(11))), format!("r{}Rw", "w".repeat(20)));
    }
}
