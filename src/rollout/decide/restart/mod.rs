//! Whether to restart a workload, and when.
//!
//! The record says what the pods were started with. Where they may have read something else, after a
//! revert or in a release, their own start times decide.

mod release;
mod write;

use std::time::Duration;

use k8s_openapi::jiff::Timestamp;

use super::debounce::{Debounce, Now};
use super::history::History;
use super::notes;
use super::pod::Pod;
use super::progress::{Fitness, Progress};
use super::record::{Comparison, Observation, Pending, Record, compare};
use super::reports::{Report, RestartFailure};
use super::source::{Sources, changes_of};
use super::spec::{WorkloadId, WorkloadSpec};
use super::stage::{Board, Request, Verdict};
use super::trial::{Outcome, Trial, next_look};

/// What one reconcile has found out about a workload.
pub struct Observed<'a> {
    pub id: &'a WorkloadId,
    pub spec: &'a WorkloadSpec,
    pub progress: &'a Progress,
    /// See [`Record::key`].
    pub key: &'a str,
    pub sources: &'a Sources,
    /// See [`super::faults::Faults::digest`].
    pub faults_digest: Option<String>,
    pub pods: PodList<'a>,
    /// Taken after the sources were read.
    pub now: Now,
}

#[derive(Clone, Copy)]
pub enum PodList<'a> {
    /// See [`History::needs_pods`].
    NotRead,
    Unreadable,
    Read(&'a [Pod]),
}

pub struct Decision {
    pub write: Option<Write>,
    /// The time until the next look, if a restart or a trial needs one.
    pub wait: Option<Duration>,
    /// The record shows that the same faults were reported before.
    pub faults_are_known: bool,
    pub reports: Vec<Report>,
}

pub struct Write {
    pub record: Record,
    pub restart: Option<Restart>,
    /// The annotation that releases a hold has done its work.
    pub ends_release: bool,
}

pub struct Restart {
    pub sources: Vec<String>,
    /// For [`super::spec::RESTARTED_AT`].
    pub at: String,
}

/// `delay` is for how long the sources must stay unchanged before a restart.
pub fn decide(
    history: &mut History,
    observed: &Observed<'_>,
    delay: Duration,
    board: &mut Board,
) -> Decision {
    let Observed { id, spec, progress, key, sources, now, .. } = *observed;
    history.note_template(spec, now.time);
    history.needs_pods = false;
    let old = history.latest(spec, key);
    let comparison =
        compare(&old, sources.iter().map(|(name, source)| (name, &source.observation)));
    let earlier = old.pending().into_iter().flat_map(|pending| &pending.sources);
    let is_due = |name: &&String| {
        comparison.changed.contains(name) || earlier.clone().any(|pending| pending == *name)
    };
    let due = sources.keys().filter(is_due).cloned().collect();
    let is_released = spec.is_released() && !history.is_undone(spec);
    let trial = old.trial.clone();
    let trial = trial
        .filter(|trial| !is_released && trial.counts(progress, |name| sources.contains_key(name)));

    let mut step = Step { history, observed, old: &old, comparison, due, trial, is_released };
    let wait = step.debounce(delay);
    let is_in_release = step.follow_release();
    if !is_in_release && (wait.is_none() || progress.desired == 0) {
        step.drop_reverts_that_no_pod_saw();
    }
    let is_blocked = sources.values().any(|source| source.observation == Observation::Blocking);
    let blocked = step.history.blocked.unwrap_or(now.instant);
    step.history.blocked = is_blocked.then_some(blocked);
    if !is_blocked {
        step.judge(is_in_release, board);
    }
    // No pod could start, or it is not known which data it would get.
    let is_stopped =
        is_blocked || !step.due.is_empty() && !step.due.iter().any(|name| sources[name].is_found());
    let verdict = if step.due.is_empty() || is_in_release || is_stopped {
        // Nobody waits for a trial that cannot end. A Secret that is being replaced is soon back.
        let is_stranded = is_blocked && now.instant - blocked >= board.staging.grace();
        board.report(id, step.trial.as_ref().filter(|trial| !is_stranded || !trial.is_open()));
        None
    } else {
        Some(step.ask(wait.is_none() && !step.history.needs_pods, board))
    };
    let reports = step.reports(board);
    let write = step.write(verdict);

    // If this decision lacked the pods, look again at once to read them.
    let lacked_pods = step.history.needs_pods.then_some(Duration::ZERO);
    let look = step.trial.as_ref().filter(|trial| trial.is_open() || is_in_release);
    let look = look.map(|trial| next_look(trial, progress));
    step.history.needs_pods |= look.is_some();
    let wait = if step.due.is_empty() { None } else { wait };
    let wait = wait.into_iter().chain(look).chain(lacked_pods);
    let faults_are_known = observed.faults_digest.as_ref() == Some(&old.reported);
    Decision { write, wait: wait.min(), faults_are_known, reports }
}

/// One decision in the making.
struct Step<'a> {
    history: &'a mut History,
    observed: &'a Observed<'a>,
    old: &'a Record,
    comparison: Comparison,
    /// The sources that have changed, or have changed and changed back, with no restart since.
    due: Vec<String>,
    trial: Option<Trial>,
    is_released: bool,
}

impl<'a> Step<'a> {
    fn debounce(&mut self, delay: Duration) -> Option<Duration> {
        let (last, now) = (self.history.debounce.take(), self.observed.now);
        if self.due.is_empty() {
            return None;
        }
        let debounce = Debounce::after(last, &self.comparison.digests, delay, now);
        self.history.debounce.insert(debounce).time_left(delay, now.instant)
    }

    /// When the present data was first seen.
    fn seen(&self) -> Timestamp {
        self.history.debounce.as_ref().map_or(self.observed.now, |debounce| debounce.seen).time
    }

    /// From when a pod may have read data that the record doesn't have.
    fn since(&self) -> Timestamp {
        let changes = self.due.iter().filter_map(|name| self.observed.sources[name].last_change);
        let first = changes.map(|change| change.time).fold(self.seen(), Timestamp::min);
        self.old.pending().map_or(first, Pending::start_time)
    }

    fn pods(&mut self) -> PodList<'a> {
        self.history.needs_pods |= matches!(self.observed.pods, PodList::NotRead);
        self.observed.pods
    }

    fn is_on_trial(&self, name: &String) -> bool {
        self.trial.as_ref().is_some_and(|trial| trial.is_open() && trial.sources.contains(name))
    }

    fn drop_reverts_that_no_pod_saw(&mut self) {
        let sources = self.observed.sources;
        let is_reverted = |name: &String| {
            let (source, change) = &sources[name].version;
            let tried = if self.is_on_trial(name) { self.trial.as_ref() } else { None };
            // A release may have begun a trial of the data that was taken back.
            sources[name].is_found()
                && !self.comparison.changed.contains(name)
                && tried.is_none_or(|trial| trial.changes.get(source) == Some(change))
        };
        if self.due.is_empty() || !self.due.iter().all(is_reverted) {
            return;
        }
        let (since, seen) = (self.since(), self.seen());
        let saw_none = |pods: &[Pod]| !pods.iter().any(|pod| pod.may_have_read(since, seen));
        if self.observed.progress.desired == 0
            || matches!(self.pods(), PodList::Read(pods) if saw_none(pods))
        {
            self.due.clear();
        }
    }

    /// A trial vouches only for the data that its pods read, so it pauses while that data is in
    /// doubt.
    fn judge(&mut self, is_in_release: bool, board: &Board) {
        let Observed { progress, sources, now, .. } = *self.observed;
        let Some(mut trial) = self.trial.clone().filter(Trial::is_open) else { return };
        for name in trial.sources.iter().filter(|name| !self.due.contains(name)) {
            // A change to other keys of the source doesn't affect the trial.
            if let Some((source, change)) =
                sources.get(name).filter(|source| source.is_found()).map(|source| &source.version)
                && let Some(tried) = trial.changes.get_mut(source)
            {
                tried.version.clone_from(&change.version);
            }
        }
        // A release that was undone leaves the old pods, which say nothing of the change.
        let is_old = |pod: &Pod| !pod.is_newer_than(trial.start_time());
        if trial.is_release
            && self.due.is_empty()
            && progress.is_complete()
            && self.pods().read().is_some_and(|pods| pods.iter().any(is_old))
        {
            self.trial = None;
            return;
        }
        if is_in_release || !self.due.iter().any(|name| trial.sources.contains(name)) {
            let outcome = match self.pods() {
                PodList::NotRead => trial.outcome.clone(),
                pods => {
                    let monitor = &mut self.history.monitor;
                    monitor.outcome(&trial, progress, pods.read(), board.staging, now.time)
                }
            };
            if !is_in_release || outcome != Outcome::Passed {
                trial.outcome = outcome;
            }
        }
        self.trial = Some(trial);
    }

    fn ask(&mut self, is_due: bool, board: &mut Board) -> Verdict {
        let Observed { id, spec, progress, sources, now, .. } = *self.observed;
        // The pods have already run a reverted source's data, unless that source is on trial.
        let is_untried = |name: &&String| {
            sources[*name].is_found()
                && (self.comparison.changed.contains(name) || self.is_on_trial(name))
        };
        let untried: Vec<_> = self.due.iter().filter(is_untried).cloned().collect();
        let is_retry = untried.iter().any(|name| self.is_on_trial(name));
        let fitness = progress.fitness(spec);
        // An idle workload cannot try the fix, so another must go first.
        self.trial.take_if(|_| is_retry && fitness == Fitness::Idle);
        let request = Request {
            changes: changes_of(sources, &untried),
            role: Request::role(self.is_released, &untried, self.trial.as_ref(), fitness),
            order: spec.order().unwrap_or_default(),
            risk: progress.risk,
            refusals: self.history.refusals,
            is_due,
        };
        let verdict = board.ask(id, request, self.trial.as_ref(), now.instant);
        if verdict == Verdict::Try {
            let started = format!("{:.3}", now.time);
            self.trial = Some(Trial::after(self.trial.take(), sources, &untried, started));
        }
        if verdict.restarts() {
            board.report(id, self.trial.as_ref());
        }
        verdict
    }

    fn reports(&self, board: &Board) -> Vec<Report> {
        let Observed { id, sources, pods, .. } = *self.observed;
        let started = self.trial.as_ref().map(Trial::start_time).unwrap_or_default();
        let has_new_pod = pods.read().into_iter().flatten().any(|pod| pod.is_newer_than(started));
        let unfinished = sources.iter().filter(|(name, source)| {
            !source.made_by.is_empty() && (self.due.contains(name) || self.is_on_trial(name))
        });
        let reports = unfinished.flat_map(|(_, source)| {
            let failure = board.failure_on(&source.version, id).and_then(|(workload, trial)| {
                let has_tried = workload == id && has_new_pod;
                Some(RestartFailure {
                    workload: workload.clone(),
                    what: notes::failure(trial)?,
                    has_tried,
                })
            });
            source
                .made_by
                .iter()
                .map(move |carrier| Report { carrier: carrier.clone(), failure: failure.clone() })
        });
        reports.collect()
    }
}

impl<'a> PodList<'a> {
    fn read(self) -> Option<&'a [Pod]> {
        match self {
            Self::Read(pods) => Some(pods),
            Self::NotRead | Self::Unreadable => None,
        }
    }
}

#[cfg(test)]
mod tests;
