//! One pass over the requests, in the order of their rank.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use super::request::{Request, Role, Verdict};
use crate::rollout::decide::spec::WorkloadId;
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
    /// With those that this plan lets go.
    running: Vec<(&'a WorkloadId, &'a Change)>,
    /// A workload that could go first is waiting.
    has_canary: bool,
}

impl<'a> Plan<'a> {
    pub fn new(trials: &'a BTreeMap<WorkloadId, Trial>, batch: usize) -> Self {
        let mut stages = HashMap::<_, Stage<'_>>::new();
        for (id, trial) in trials {
            for (source, change) in &trial.changes {
                let stage = stages.entry(source.as_str()).or_default();
                match trial.outcome {
                    Outcome::Passed => drop(stage.passed.insert(change)),
                    Outcome::Failed(_) => stage.failed.push((id, change)),
                    Outcome::Running => stage.running.push((id, change)),
                }
            }
        }
        Self { trials, batch, stages }
    }

    /// `has_waited` is whether other users of its sources have had time to ask.
    pub fn decide(
        &mut self,
        id: &'a WorkloadId,
        request: &'a Request,
        has_waited: bool,
    ) -> Verdict {
        let role = request.role;
        if role == Role::Released {
            return Verdict::Go;
        }
        let own = self.trials.get(id);
        let mut must_wait =
            role != Role::Retrier && own.is_some_and(|trial| trial.outcome == Outcome::Running);
        for (source, change) in &request.changes {
            let stage = self.stages.entry(source).or_default();
            let is_same = |tried: &Change| tried.version == change.version;
            // Two retriers would otherwise wait for each other's old failure for ever.
            let matters = |(other, tried): &&(&WorkloadId, &Change)| {
                *other != id && (role != Role::Retrier || is_same(tried))
            };
            if let Some((failed, _)) = stage.failed.iter().find(matters) {
                return Verdict::Held((*failed).clone());
            }
            let running: Vec<_> = stage.running.iter().filter(matters).map(|it| it.1).collect();
            let is_proven = stage.passed.iter().any(|tried| tried.covers(change));
            must_wait |= !running.iter().all(|tried| is_same(tried));
            must_wait |= if role == Role::Follower {
                !is_proven && (!running.is_empty() || stage.has_canary || !has_waited)
            } else {
                let has_passed = stage.passed.iter().any(|tried| is_same(tried));
                // The first to pass may not have used the key that is wrong.
                running.len() >= if has_passed { self.batch } else { 1 }
                    || !is_proven && running.iter().any(|tried| tried.covers(change))
            };
        }
        for (source, change) in request.changes.iter().filter(|_| role != Role::Follower) {
            let stage = self.stages.entry(source).or_default();
            stage.has_canary = true;
            stage.running.extend((!must_wait).then_some((id, change)));
        }
        if must_wait { Verdict::Wait } else { Verdict::Go }
    }
}
