//! What a workload asks when its restart is due, and what it is told.

use crate::rollout::decide::progress::Fitness;
use crate::rollout::decide::spec::WorkloadId;
use crate::rollout::decide::trial::{Changes, Outcome, Trial};

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Request {
    pub(super) changes: Changes,
    sources: Vec<String>,
    pub(super) role: Role,
    /// How often its patch has failed. One that cannot be patched must not keep the first place.
    refusals: u32,
}

/// In the order in which they are served.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Role {
    /// Its owner has told it to go.
    Released,
    /// It has not passed an earlier change to the same source, which this one may put right.
    Retrier,
    Canary,
    /// Its restart would say nothing about the change, so it neither goes first nor holds others.
    Follower,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Verdict {
    /// No plan has seen the request yet.
    Undecided,
    Wait,
    /// By that workload's failure.
    Held(WorkloadId),
    Go,
}

impl Request {
    /// `trial` is the workload's last.
    pub fn new(
        changes: Changes,
        sources: &[String],
        trial: &mut Option<Trial>,
        fitness: Fitness,
    ) -> Self {
        // A paused workload cannot try the fix, so drop its trial and let another go first.
        trial.take_if(|trial| fitness == Fitness::Paused && trial.touches(&changes));
        let role = match trial.as_ref().filter(|trial| trial.is_open()) {
            Some(trial) if trial.touches(&changes) => Role::Retrier,
            Some(trial) if trial.has_failed() => Role::Follower,
            // It was healthy before its own trial began.
            Some(_) => Role::Canary,
            None if fitness == Fitness::Fit => Role::Canary,
            None => Role::Follower,
        };
        Self { changes, sources: sources.into(), role, refusals: 0 }
    }

    pub fn released(self, is_released: bool) -> Self {
        Self { role: if is_released { Role::Released } else { self.role }, ..self }
    }

    pub fn refused(self, refusals: u32) -> Self {
        Self { refusals, ..self }
    }

    pub(super) fn rank(&self) -> (Role, u32) {
        (self.role, self.refusals)
    }

    /// The next trial. It includes the changes that `last` has not passed.
    pub(super) fn begin(&self, last: Option<Trial>, started: &str) -> Option<Trial> {
        let open = last.filter(Trial::is_open).map(|last| (last.changes, last.sources));
        let (mut changes, mut sources) = open.unwrap_or_default();
        if matches!(self.role, Role::Retrier | Role::Canary) {
            changes.extend(self.changes.clone());
            sources.retain(|source| !self.sources.contains(source));
            sources.extend(self.sources.clone());
        }
        let trial = Trial { changes, sources, started: started.into(), outcome: Outcome::Running };
        (!trial.changes.is_empty()).then_some(trial)
    }
}
