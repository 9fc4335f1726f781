//! Whether to restart a workload, and when.

use std::collections::BTreeMap;
use std::time::Duration;

use tokio::time::Instant;

use super::record::{Digests, Hold, Observation, Pending, Record, compare};
use super::spec::WorkloadSpec;
use super::stage::Verdict;
use super::trial::Trial;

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
    /// That of its record, as it stands now.
    pub trial: Option<Trial>,
    /// The time of day, for [`Pending::since`].
    pub time: &'a str,
}

pub struct Decision {
    pub write: Option<Write>,
    /// A restart is due after this long, unless more changes come.
    pub wait: Option<Duration>,
    /// The record shows that the same faults were reported before.
    pub faults_are_known: bool,
}

pub struct Write {
    pub record: Record,
    /// The sources to restart for. With none, the pods are left alone.
    pub changed: Vec<String>,
    /// The annotation that releases a hold has done its work.
    pub ends_release: bool,
}

/// What is remembered of a workload between reconciles.
#[derive(Default, PartialEq)]
pub struct History {
    /// The last record that we know of. The workload's copy can be older after
    /// `kubectl rollout undo`, or gone after `kubectl replace`.
    record: Option<Record>,
    /// The revision that was last on the workload.
    stored_revision: u64,
    debounce: Option<Debounce>,
    pending: Option<Pending>,
}

/// A change that waits, so that changes close together give one restart.
#[derive(PartialEq)]
struct Debounce {
    sources: BTreeMap<String, Digests>,
    template_hash: u64,
    last_change: Instant,
    /// `None` once the restart is due, so that a later change gets a wait of its own.
    deadline: Option<Instant>,
}

impl History {
    /// The newest record that was made with `key`, or an empty one.
    pub fn latest(&self, spec: &WorkloadSpec, key: &str) -> Record {
        let known = self.record.clone().into_iter().chain(Record::parse(spec.record()));
        known.filter(|it| it.key == key).max_by_key(|record| record.revision).unwrap_or_default()
    }

    /// `kubectl rollout undo` has brought old annotations back, perhaps with a release that was used.
    fn is_undone(&self, spec: &WorkloadSpec) -> bool {
        Record::parse(spec.record()).is_some_and(|it| it.revision < self.stored_revision)
    }

    pub fn is_released(&self, spec: &WorkloadSpec) -> bool {
        spec.is_released() && !self.is_undone(spec)
    }

    /// The record that the Events so far have told of.
    pub fn announced(&self, spec: &WorkloadSpec, latest: &Record) -> Record {
        let stored = Record::parse(spec.record()).filter(|_| !self.is_undone(spec));
        stored.unwrap_or_else(|| latest.clone())
    }

    /// The part of a pending change that has been taken back. `latest` is the record.
    pub fn reverted(
        &self,
        latest: &Record,
        now: &BTreeMap<String, Observation>,
    ) -> Option<Pending> {
        let mut pending = self.pending_in(latest)?.clone();
        pending.sources.retain(|name| {
            matches!(now.get(name), Some(Observation::Found(it)) if Some(it) == latest.sources.get(name))
        });
        (!pending.sources.is_empty()).then_some(pending)
    }

    /// Some pods have read the data that `reverted` took back, so a restart is due after all.
    pub fn mix(&mut self, mut latest: Record, reverted: &Pending) {
        let sources = latest.sources.iter_mut().filter(|(name, _)| reverted.sources.contains(name));
        sources.for_each(|(_, digests)| digests.mix());
        latest.revision = latest.revision.saturating_add(1);
        self.record = Some(latest);
    }

    fn pending_in<'a>(&'a self, latest: &'a Record) -> Option<&'a Pending> {
        self.pending.as_ref().or(latest.held.as_ref().map(|hold| &hold.pending))
    }

    /// `delay` is for how long the sources must stay unchanged before a restart. Once one is due, `ask`
    /// gets the sources that have changed, and sets the trial if it lets the restart go.
    pub fn decide(
        &mut self,
        observed: Observed<'_>,
        delay: Duration,
        now: Instant,
        ask: impl FnOnce(&[String], &mut Option<Trial>) -> Verdict,
    ) -> Decision {
        let Observed { spec, key, sources, faults_digest, trial, time } = observed;
        let old = self.latest(spec, &key);
        let since = self.pending_in(&old).map_or(time, |pending| &pending.since).to_owned();
        let (mut next, mut changed) = compare(&old, &key, &sources);
        let faults_are_known = faults_digest.as_ref() == Some(&old.reported);
        // A source that could not be read may hide the change that is held.
        let has_read_all = faults_digest.is_some();
        next.reported = faults_digest.unwrap_or(old.reported);
        next.trial = trial;

        // A rollout that began after we saw the change, as in a release, brings it to the pods.
        let has_rolled = |seen: &Debounce| {
            seen.sources == next.sources && seen.template_hash != spec.template_hash
        };
        if self.debounce.as_ref().is_some_and(has_rolled) {
            changed.clear();
        }
        let mut wait = None;
        let verdict = if changed.is_empty() {
            self.debounce = None;
            if has_read_all { Verdict::Go } else { Verdict::Undecided }
        } else {
            wait = self.time_left(&next, spec.template_hash, delay, now);
            wait.map_or_else(|| ask(&changed, &mut next.trial), |_| Verdict::Undecided)
        };
        let pending = Pending { sources: changed.clone(), since };
        match &verdict {
            Verdict::Undecided => {}
            Verdict::Wait => next.held = None,
            Verdict::Go => (next.held, self.pending) = (None, None),
            Verdict::Held(by) => {
                next.held = Some(Hold { by: by.to_string(), pending: pending.clone() })
            }
        }
        if verdict != Verdict::Go && !changed.is_empty() {
            self.pending = Some(pending);
            // The record keeps saying what the pods have, so the change stays due.
            let unchanged = changed.drain(..).filter_map(|name| old.sources.get_key_value(&name));
            next.sources.extend(unchanged.map(|(name, digests)| (name.clone(), digests.clone())));
        }

        let ends_release = spec.is_released() && (verdict == Verdict::Go || self.is_undone(spec));
        if Record::parse(spec.record()).as_ref() == Some(&next) && !ends_release {
            self.confirm(next);
            return Decision { write: None, wait, faults_are_known };
        }
        let record = Record { revision: next.revision.saturating_add(1), ..next };
        if changed.is_empty() {
            // Even if the write fails, as it often does while a new workload's status changes.
            // Otherwise a change before the retry would pass for the baseline.
            self.record = Some(record.clone());
        }
        Decision { write: Some(Write { record, changed, ends_release }), wait, faults_are_known }
    }

    /// Call it once `record` is on the workload.
    pub fn confirm(&mut self, record: Record) {
        self.stored_revision = record.revision;
        self.record = Some(record);
    }

    fn time_left(
        &mut self,
        next: &Record,
        template_hash: u64,
        delay: Duration,
        now: Instant,
    ) -> Option<Duration> {
        let deadline = self.debounce.as_ref().and_then(|seen| seen.deadline);
        self.debounce.take_if(|seen| seen.sources != next.sources);
        let debounce = self.debounce.get_or_insert_with(|| Debounce {
            sources: next.sources.clone(),
            template_hash,
            last_change: now,
            deadline: deadline.or(Some(now + delay * MAX_DELAYS)),
        });
        let due = debounce.deadline?.min(debounce.last_change + delay);
        debounce.deadline.take_if(|_| due <= now);
        (now < due).then(|| due - now)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::super::faults::Faults;
    use super::super::fixtures::{digester, found, workload};
    use super::super::record::observe;
    use super::super::spec::{RECORD, WorkloadId};
    use super::super::uses::{Kind, Source, Use};
    use super::*;
    use crate::types::object_id::ObjectId;

    /// Plays one step a second, with a delay of 2 s, and gives each step's action.
    ///
    /// A digit sets the Secret's value, `.` changes nothing, `t` changes the pod template, `u` undoes
    /// our last patch, `n` brings a new leader, and `k` a new key. `f` makes that step's write fail.
    /// `h` starts a hold, and `g` ends it.
    ///
    /// In the result, `.` is nothing, `w` a wait, `r` a record, `h` one with a hold, and `R` a restart.
    fn play(steps: &str) -> String {
        let source = Source { kind: Kind::Secret, id: ObjectId::new("shop", "db") };
        let used = Use { all_keys: true, ..Use::default() };
        let mut history = History::default();
        let mut records = Vec::new();
        let mut value = '0';
        let mut image = 0;
        let mut key = 0;
        let mut verdict = Verdict::Go;
        let start = Instant::now();
        let step = |(second, step): (usize, char)| {
            match step {
                '.' | 'f' => {}
                't' => image += 1,
                'u' => drop(records.pop()),
                'n' => history = History::default(),
                'k' => key += 1,
                'h' => verdict = Verdict::Held(WorkloadId { kind: "", id: source.id.clone() }),
                'g' => verdict = Verdict::Go,
                digit => value = digit,
            }
            let annotations = records.last().map_or(json!({}), |record| json!({RECORD: record}));
            let spec = workload(annotations, json!({"image": image}));
            let lookup = found(&[("a", &value.to_string())]);
            let observation =
                observe(&digester(), "uid", &source, &used, &lookup, &mut Faults::default());
            let sources = [("db".into(), observation)].into();
            let (key, faults_digest) = (key.to_string(), Some(String::new()));
            let observed =
                Observed { spec: &spec, key, sources, faults_digest, trial: None, time: "" };
            let now = start + Duration::from_secs(second as u64);
            let decision =
                history.decide(observed, Duration::from_secs(2), now, |_, _| verdict.clone());
            let Some(Write { record, changed, .. }) = decision.write else {
                return if decision.wait.is_some() { 'w' } else { '.' };
            };
            let letter = match (&record.held, changed.is_empty()) {
                (Some(_), _) => 'h',
                (None, true) => 'r',
                (None, false) => 'R',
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
            ("a baseline counts before it is stored", "f2...", "rrwR."),
            ("a restart only once it is",          "12.f..", "rwwRR."),
            ("a new key only records",             "1k.",    "rr."),
            ("a hold is written once",             "1h2....g.", "r.wwh..R."),
            ("a new leader writes nothing",        "1h2..n...", "r.wwhww.."),
            ("a revert ends it, with no restart",  "1h2..1.",   "r.wwhr."),
            ("so does a release",                  "1h2..t.",   "r.wwhr."),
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
