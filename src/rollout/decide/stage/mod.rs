//! Which of the workloads that await a restart may have it now.
//!
//! One tries a change first. Once it has passed, the others follow a batch at a time. A failure holds
//! all others that use the source.

mod plan;
mod request;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::time::Duration;

pub use request::{Request, Verdict};
use tokio::time::Instant;

use self::plan::Plan;
use super::spec::WorkloadId;
use super::trial::{Staging, Trial};

/// With no healthy workload to go first, the others wait at least this long for one to ask.
const MIN_GRACE: Duration = Duration::from_secs(5);

/// The trials and requests of all workloads. A new leader rebuilds it from their records.
pub struct Board {
    staging: Staging,
    trials: BTreeMap<WorkloadId, Trial>,
    queue: BTreeMap<WorkloadId, Queued>,
    /// Whether the stored trials are loaded. Until then a failure may be missing, so nothing is decided.
    is_seeded: bool,
    /// Those that have a reason to ask again.
    woken: Vec<WorkloadId>,
}

struct Queued {
    request: Request,
    since: Instant,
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
            // The stored one may be older than a reconcile that has just ended.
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

    /// For a workload whose restart is due. On [`Verdict::Go`], `trial` becomes the new restart's trial,
    /// and counts towards the batch at once.
    pub fn ask(
        &mut self,
        id: &WorkloadId,
        request: Request,
        trial: &mut Option<Trial>,
        started: &str,
        now: Instant,
    ) -> Verdict {
        self.set_trial(id, trial.as_ref());
        let known = self.queue.remove(id).filter(|it| it.request.changes == request.changes);
        let since = known.as_ref().map_or(now, |known| known.since);
        let verdict = known.filter(|known| known.request == request).map(|known| known.verdict);
        let verdict = verdict.unwrap_or(Verdict::Undecided);
        let was_due = verdict == Verdict::Go;
        self.queue.insert(id.clone(), Queued { request, since, verdict });
        if was_due {
            // Another trial may have failed since the last plan.
            self.plan(now);
        }
        let Queued { request, verdict, .. } = &self.queue[id];
        let verdict = verdict.clone();
        if verdict == Verdict::Go {
            *trial = request.begin(trial.take(), started);
            self.report(id, trial.as_ref());
        }
        verdict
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

    /// For the gauge.
    pub fn counts(&self) -> [(&'static str, usize); 4] {
        let open = self.trials.values().filter(|trial| trial.is_open()).count();
        let failed = self.trials.values().filter(|trial| trial.has_failed()).count();
        let held = self.queue.values().filter(|it| matches!(it.verdict, Verdict::Held(_))).count();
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
        let mut plan = Plan::new(&self.trials, self.staging.batch);
        let mut queue: Vec<_> = self.queue.iter_mut().collect();
        queue.sort_by_key(|(_, queued)| queued.request.rank());
        for (id, Queued { request, since, verdict }) in queue {
            let has_waited = now - *since >= self.staging.soak.max(MIN_GRACE);
            let planned = plan.decide(id, request, has_waited);
            if *verdict != planned {
                *verdict = planned;
                self.woken.push(id.clone());
            }
        }
    }
}
