//! Which of the workloads that await a restart may have it now.
//!
//! The workload that risks least tries a change first. Once it has passed, the others follow a
//! batch at a time. A failure holds all others that use the source.

mod plan;
mod request;

use std::collections::BTreeMap;

pub use request::{Request, Role, Verdict};
use tokio::time::Instant;

use self::plan::Plan;
use super::spec::WorkloadId;
use super::trial::{Change, Staging, Trial};

/// The trials and requests of all workloads. A new leader rebuilds it from their records.
pub struct Board {
    pub staging: Staging,
    trials: BTreeMap<WorkloadId, Trial>,
    queue: BTreeMap<WorkloadId, Queued>,
    /// Whether the stored trials are loaded. Until then a failure may be missing, so nothing is decided.
    is_seeded: bool,
    /// The workloads that have a reason to ask again.
    woken: Vec<WorkloadId>,
}

struct Queued {
    request: Request,
    /// When these changes became due.
    since: Instant,
    has_been_due: bool,
    verdict: Verdict,
}

impl Board {
    pub fn new(staging: Staging) -> Self {
        let (trials, queue, woken) = Default::default();
        Self { staging, trials, queue, is_seeded: false, woken }
    }

    /// Takes the trials that are stored on the workloads.
    pub fn seed(&mut self, stored: impl IntoIterator<Item = (WorkloadId, Trial)>) {
        for (id, trial) in stored {
            // The stored trial may be older than a reconcile that has just ended.
            self.woken.extend(trial.is_open().then(|| id.clone()));
            self.trials.entry(id).or_insert(trial);
        }
        self.is_seeded = true;
    }

    /// For a workload that has no restart due.
    pub fn report(&mut self, id: &WorkloadId, trial: Option<&Trial>) {
        self.queue.remove(id);
        self.set_trial(id, trial);
    }

    /// For a workload that awaits a restart. If the verdict lets it go, [`Self::report`] its new trial
    /// before the board is used again.
    pub fn ask(
        &mut self,
        id: &WorkloadId,
        request: Request,
        trial: Option<&Trial>,
        now: Instant,
    ) -> Verdict {
        self.set_trial(id, trial);
        let known = self.queue.remove(id);
        if request.is_due && (request.role == Role::Exempt || self.staging.batch == 0) {
            let is_trial = !matches!(request.role, Role::Exempt | Role::Follower);
            return if is_trial { Verdict::Try } else { Verdict::Go };
        }
        let has_been_due = request.is_due || known.as_ref().is_some_and(|known| known.has_been_due);
        let known =
            known.filter(|known| known.request.is_due && known.request.changes == request.changes);
        let since = known.as_ref().map_or(now, |known| known.since);
        let verdict = known.filter(|known| known.request == request).map(|known| known.verdict);
        let verdict = verdict.unwrap_or(Verdict::Undecided);
        let may_go = verdict.restarts();
        self.queue.insert(id.clone(), Queued { request, since, has_been_due, verdict });
        if may_go {
            // Another trial may have failed since the last plan.
            self.plan(now);
        }
        self.queue[id].verdict.clone()
    }

    /// A workload that has failed on this version of the source's data. `asker` is preferred.
    pub fn failure_on(
        &self,
        (source, change): &(String, Change),
        asker: &WorkloadId,
    ) -> Option<(&WorkloadId, &Trial)> {
        self.trials.get_key_value(asker).into_iter().chain(&self.trials).find(|(_, trial)| {
            trial.has_failed()
                && trial.changes.get(source).is_some_and(|tried| tried.version == change.version)
        })
    }

    /// Decides on every request, and returns the workloads that should ask again.
    pub fn update(&mut self, now: Instant) -> Vec<WorkloadId> {
        self.plan(now);
        std::mem::take(&mut self.woken)
    }

    /// How many workloads wait for the sources of `trial`.
    pub fn waiting_for(&self, trial: &Trial) -> usize {
        self.queue.values().filter(|queued| trial.touches(&queued.request.changes)).count()
    }

    /// Whether the workload has failed its trial, or is held by another's failure.
    pub fn stoppage(&self, id: &WorkloadId) -> Option<&'static str> {
        let is_held =
            self.queue.get(id).is_some_and(|queued| matches!(queued.verdict, Verdict::Held(_)));
        let has_failed = self.trials.get(id).is_some_and(Trial::has_failed);
        has_failed.then_some("RestartFailed").or(is_held.then_some("RestartHeld"))
    }

    /// For the gauge.
    pub fn counts(&self) -> [(&'static str, usize); 4] {
        let open = self.trials.values().filter(|trial| trial.is_open()).count();
        let failed = self.trials.values().filter(|trial| trial.has_failed()).count();
        let held =
            self.queue.values().filter(|queued| matches!(queued.verdict, Verdict::Held(_))).count();
        let waiting = self.queue.len() - held;
        [("restarting", open - failed), ("failed", failed), ("waiting", waiting), ("held", held)]
    }

    fn set_trial(&mut self, id: &WorkloadId, trial: Option<&Trial>) {
        match trial {
            Some(trial) => self.trials.insert(id.clone(), trial.clone()),
            None => self.trials.remove(id),
        };
    }

    fn plan(&mut self, now: Instant) {
        if !self.is_seeded || self.queue.is_empty() {
            return;
        }
        let is_retrying =
            |queued: &Queued| queued.request.is_due && queued.request.role == Role::Retrier;
        let is_overtaken = |id: &WorkloadId| self.queue.get(id).is_some_and(is_retrying);
        let mut plan = Plan::new(&self.trials, self.staging.batch, is_overtaken);
        let mut queue = Vec::new();
        for (id, Queued { request, since, has_been_due, verdict }) in &mut self.queue {
            if request.is_due {
                queue.push((id, &*request, since, verdict));
            } else if !*has_been_due {
                plan.expect(request);
            }
        }
        queue.sort_by_key(|(id, request, ..)| request.rank(self.trials.get(*id)));
        for (id, request, since, verdict) in queue {
            let has_waited = now - *since >= self.staging.grace();
            let planned = plan.decide(id, request, has_waited);
            if *verdict != planned {
                *verdict = planned;
                self.woken.push(id.clone());
            }
        }
    }
}
