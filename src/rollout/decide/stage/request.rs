//! What a workload asks when it awaits a restart, and what it is told.

use crate::rollout::decide::progress::Fitness;
use crate::rollout::decide::risk::Risk;
use crate::rollout::decide::spec::{Order, WorkloadId};
use crate::rollout::decide::trial::{Changes, Trial};

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Request {
    /// What the workload's pods have not run yet.
    pub changes: Changes,
    pub role: Role,
    pub order: Order,
    pub risk: Risk,
    /// How often the patch has failed. A workload that cannot be patched must not keep the first
    /// place.
    pub refusals: u32,
    /// False while the delay is still running. The request then only announces the workload.
    pub is_due: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Role {
    /// The owner has released the workload, or it only returns to data that it has run.
    Exempt,
    /// The workload has not passed an earlier change to the same source, which this change may fix.
    Retrier,
    Canary,
    /// The workload is not healthy, so it tries a change only if no canary does.
    Reserve,
    /// A restart replaces no pod, so the workload neither goes first nor holds others.
    Follower,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Verdict {
    /// The request is not due, or no plan has seen it yet.
    Undecided,
    Wait,
    /// Held by that workload's failure.
    Held(WorkloadId),
    /// Restart, as a trial.
    Try,
    /// Restart, with nobody waiting for the result.
    Go,
}

impl Verdict {
    pub fn restarts(&self) -> bool {
        matches!(self, Self::Try | Self::Go)
    }
}

impl Request {
    /// `untried` names the changed sources, and `trial` is the workload's last.
    pub fn role(
        is_released: bool,
        untried: &[String],
        trial: Option<&Trial>,
        fitness: Fitness,
    ) -> Role {
        match trial.filter(|trial| trial.is_open()) {
            _ if is_released || untried.is_empty() => Role::Exempt,
            _ if fitness == Fitness::Idle => Role::Follower,
            Some(trial) if untried.iter().any(|name| trial.sources.contains(name)) => Role::Retrier,
            Some(trial) if trial.has_failed() => Role::Reserve,
            // The workload was healthy before its own trial began.
            Some(_) => Role::Canary,
            None if fitness == Fitness::Fit => Role::Canary,
            None => Role::Reserve,
        }
    }

    /// The lowest rank is served first. `trial` is the workload's last.
    pub(super) fn rank(&self, trial: Option<&Trial>) -> impl Ord + use<> {
        let is_current =
            |(source, tried)| self.changes.get(source).is_none_or(|change| change == tried);
        let is_half_way = self.role == Role::Retrier
            && trial.is_some_and(|trial| trial.changes.iter().any(is_current));
        let class = if self.role == Role::Reserve { Role::Canary } else { self.role };
        (class, self.refusals, !is_half_way, self.order, self.role, self.risk)
    }
}
