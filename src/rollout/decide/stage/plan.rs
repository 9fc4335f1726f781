//! One pass over the requests, in the order of their rank.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use super::request::{Request, Role, Verdict};
use crate::rollout::decide::spec::{Order, WorkloadId};
use crate::rollout::decide::trial::{Change, Outcome, Trial};

pub struct Plan<'a> {
    trials: &'a BTreeMap<WorkloadId, Trial>,
    batch: usize,
    stages: HashMap<&'a str, Stage<'a>>,
}

/// Where the users of one source stand.
#[derive(Default)]
struct Stage<'a> {
    passed: BTreeSet<&'a Change>,
    failed: Vec<(&'a WorkloadId, &'a Change)>,
    /// Includes the trials that this plan starts.
    running: Vec<(&'a WorkloadId, &'a Change)>,
    /// Some user's delay is still running, and it may be the one that risks least.
    is_gathering: bool,
    /// The order of the best-ranked workload that waits to try the source.
    first_waiting: Option<Order>,
}

impl Stage<'_> {
    fn is_proven(&self, change: &Change) -> bool {
        self.passed.iter().any(|tried| tried.covers(change))
    }
}

impl<'a> Plan<'a> {
    /// An open trial that `is_overtaken` by a later change never ends. It counts only once its
    /// workload has had its turn, so that no two workloads wait for each other.
    pub fn new(
        trials: &'a BTreeMap<WorkloadId, Trial>,
        batch: usize,
        is_overtaken: impl Fn(&WorkloadId) -> bool,
    ) -> Self {
        let mut stages = HashMap::<_, Stage<'_>>::new();
        for (id, trial) in trials {
            for (source, change) in &trial.changes {
                let stage = stages.entry(source.as_str()).or_default();
                match trial.outcome {
                    Outcome::Passed => drop(stage.passed.insert(change)),
                    _ if is_overtaken(id) => {}
                    Outcome::Failed(_) => stage.failed.push((id, change)),
                    Outcome::Running => stage.running.push((id, change)),
                }
            }
        }
        Self { trials, batch, stages }
    }

    /// For a request that has never been due.
    pub fn expect(&mut self, request: &'a Request) {
        for source in request.changes.keys() {
            self.stages.entry(source).or_default().is_gathering = true;
        }
    }

    /// `has_waited` is whether other users of its sources have had time to ask, or to recover.
    pub fn decide(
        &mut self,
        id: &'a WorkloadId,
        request: &'a Request,
        has_waited: bool,
    ) -> Verdict {
        let verdict = self.verdict(id, request, has_waited);
        if request.role != Role::Retrier {
            return verdict;
        }
        let Some(own) = self.trials.get(id) else { return verdict };
        for (source, change) in &own.changes {
            let stage = self.stages.entry(source).or_default();
            match verdict {
                Verdict::Try if request.changes.contains_key(source) => {}
                Verdict::Wait | Verdict::Held(_) if own.has_failed() => {
                    stage.failed.push((id, change));
                }
                Verdict::Held(_) => {}
                _ => stage.running.push((id, change)),
            }
        }
        verdict
    }

    fn verdict(&mut self, id: &'a WorkloadId, request: &'a Request, has_waited: bool) -> Verdict {
        let Request { role, order, .. } = *request;
        let own = self.trials.get(id).filter(|trial| trial.is_open());
        let is_retry = role == Role::Retrier;
        let is_proven = |(source, change): (&String, _)| {
            self.stages.get(source.as_str()).is_some_and(|stage| stage.is_proven(change))
        };
        let is_trial =
            role <= Role::Canary || role == Role::Reserve && !request.changes.iter().all(is_proven);
        let mut must_wait = !is_retry && own.is_some_and(|trial| !trial.has_failed());
        for (source, change) in &request.changes {
            let stage = self.stages.entry(source).or_default();
            let is_other = |(other, _): &&(&WorkloadId, &Change)| *other != id;
            let is_same = |(_, tried): &&(&WorkloadId, &Change)| tried.version == change.version;
            // Two workloads that have failed on the same data would otherwise hold each other for
            // ever.
            let is_trying_change =
                own.is_some_and(|trial| trial.changes.get(source) == Some(change));
            let failed = stage.failed.iter().filter(is_other).find(is_same);
            if let Some((failed, _)) = failed
                && !is_trying_change
            {
                return Verdict::Held((*failed).clone());
            }
            // A workload with earlier data on trial should try this first, but may be unable to.
            let mut open = stage.failed.iter().chain(&stage.running).filter(is_other);
            must_wait |= !is_retry && !has_waited && !open.all(|trial| is_same(&trial));

            let running: Vec<_> = stage.running.iter().filter(is_other).filter(is_same).collect();
            must_wait |= stage.first_waiting.is_some_and(|first| first < order);
            must_wait |= order == Order::Last && !running.is_empty();
            must_wait |= is_trial && running.len() >= self.batch;
            if !stage.is_proven(change) {
                let is_spare = role > Role::Canary && order != Order::First;
                must_wait |= running.iter().any(|(_, tried)| !stage.is_proven(tried))
                    || stage.first_waiting.is_some()
                    || stage.is_gathering && !is_retry
                    || is_spare && !has_waited;
            }
        }
        if is_trial {
            for (source, change) in &request.changes {
                let stage = self.stages.entry(source).or_default();
                match must_wait {
                    true => drop(stage.first_waiting.get_or_insert(order)),
                    false => stage.running.push((id, change)),
                }
            }
        }
        match (must_wait, is_trial) {
            (true, _) => Verdict::Wait,
            (false, true) => Verdict::Try,
            (false, false) => Verdict::Go,
        }
    }
}
