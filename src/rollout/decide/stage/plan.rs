//! One pass over the requests, in the order of their rank.

use std::collections::{BTreeMap, HashMap, HashSet};

use super::super::spec::WorkloadId;
use super::super::trial::{Outcome, Trial};
use super::request::{Request, Role, Verdict};

pub struct Plan<'a> {
    trials: &'a BTreeMap<WorkloadId, Trial>,
    batch: usize,
    stages: HashMap<&'a str, Stage<'a>>,
}

/// Where the users of one source stand. Each entry has a version of that source.
#[derive(Default)]
struct Stage<'a> {
    passed: HashSet<&'a str>,
    failed: Vec<(&'a WorkloadId, &'a str)>,
    /// With those that this plan lets go.
    running: Vec<(&'a WorkloadId, &'a str)>,
    /// A workload that could go first is waiting.
    has_tester: bool,
}

impl<'a> Plan<'a> {
    pub fn new(trials: &'a BTreeMap<WorkloadId, Trial>, batch: usize) -> Self {
        let mut stages = HashMap::<_, Stage<'_>>::new();
        for (id, trial) in trials {
            for (source, version) in &trial.changes {
                let stage = stages.entry(source.as_str()).or_default();
                match trial.outcome {
                    Outcome::Passed => drop(stage.passed.insert(version)),
                    Outcome::Failed(_) => stage.failed.push((id, version)),
                    Outcome::Running => stage.running.push((id, version)),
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
        for (source, version) in &request.changes {
            let stage = self.stages.entry(source).or_default();
            // Two retriers would otherwise wait for each other's old failure for ever.
            let matters = |(other, tried): &&(&WorkloadId, &str)| {
                *other != id && (role != Role::Retrier || tried == version)
            };
            if let Some((failed, _)) = stage.failed.iter().find(matters) {
                return Verdict::Held((*failed).clone());
            }
            let is_proven = stage.passed.contains(version.as_str());
            let running = stage.running.iter().filter(matters);
            must_wait |= running.clone().any(|(_, tried)| tried != version);
            must_wait |= match role {
                Role::Follower => {
                    !is_proven && (running.count() > 0 || stage.has_tester || !has_waited)
                }
                _ => running.count() >= if is_proven { self.batch } else { 1 },
            };
        }
        for (source, version) in request.changes.iter().filter(|_| role != Role::Follower) {
            let stage = self.stages.entry(source).or_default();
            stage.has_tester = true;
            stage.running.extend((!must_wait).then_some((id, version.as_str())));
        }
        if must_wait { Verdict::Wait } else { Verdict::Go }
    }
}
