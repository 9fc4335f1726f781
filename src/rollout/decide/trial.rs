//! A trial is a staged restart whose result others wait for.

use std::collections::BTreeMap;
use std::time::Duration;

use humantime::format_duration;
use k8s_openapi::jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::progress::{Pods, Progress};

#[derive(Debug, Clone, Copy)]
pub struct Staging {
    /// How many workloads restart at a time, once one has passed.
    pub batch: usize,
    pub soak: Duration,
    pub timeout: Duration,
}

/// By source. All names in it are digests: see [`super::version`].
pub type Changes = BTreeMap<String, Change>;

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Change {
    /// Of all the source's data.
    pub version: String,
    /// Which keys the workload uses. Empty for all.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub keys: String,
}

impl Change {
    /// Whether a workload that passes this has tried all that `other` brings.
    pub fn covers(&self, other: &Self) -> bool {
        self.version == other.version && (self.keys.is_empty() || self.keys == other.keys)
    }
}

/// Part of a [`super::record::Record`], and stored like it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Trial {
    pub changes: Changes,
    /// The sources' names, as this workload has them.
    pub sources: Vec<String>,
    /// The restart's value of [`super::spec::RESTARTED_AT`].
    pub started: String,
    pub outcome: Outcome,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Outcome {
    Running,
    Passed,
    /// With its cause. The trial can still pass later.
    Failed(String),
}

impl Trial {
    pub fn is_open(&self) -> bool {
        self.outcome != Outcome::Passed
    }

    pub fn has_failed(&self) -> bool {
        matches!(self.outcome, Outcome::Failed(_))
    }

    pub fn touches(&self, changes: &Changes) -> bool {
        changes.keys().any(|source| self.changes.contains_key(source))
    }

    /// Whether others may still wait for it. `follows` is whether the workload follows a source.
    pub fn counts(&self, progress: &Progress, follows: impl Fn(&String) -> bool) -> bool {
        progress.desired > 0 && self.sources.iter().any(follows)
    }
}

/// Watches one workload's trial. Only the soak is in memory, so a new leader soaks it again.
#[derive(Default, PartialEq)]
pub struct TrialMonitor(Option<Soak>);

#[derive(PartialEq)]
struct Soak {
    /// See [`Trial::started`].
    trial: String,
    since: Timestamp,
    ready: u64,
    restarts: u64,
}

impl TrialMonitor {
    /// `pods` is `None` if they could not be listed.
    pub fn outcome(
        &mut self,
        trial: &Trial,
        progress: &Progress,
        pods: Option<&Pods>,
        staging: Staging,
        now: Timestamp,
    ) -> Outcome {
        let has_lasted = |since: Timestamp, time: Duration| {
            Duration::try_from(now.duration_since(since)).is_ok_and(|passed| passed >= time)
        };
        let is_late = has_lasted(trial.started.parse().unwrap_or_default(), staging.timeout);
        let fail = |cause: Option<String>| match (&trial.outcome, cause) {
            (Outcome::Running, Some(cause)) => Outcome::Failed(cause),
            (outcome, _) => outcome.clone(),
        };
        let soak = self.0.take().filter(|soak| soak.trial == trial.started);
        let Some(pods) = pods else {
            return fail(is_late.then(|| "its pods could not be listed".into()));
        };
        if let Some(container) = pods.crashed.as_ref().filter(|_| !trial.has_failed()) {
            return fail(Some(format!("{container} has crashed")));
        }
        // Kubernetes calls a workload complete after `kubectl rollout undo` too, but its old pods say
        // nothing about the change.
        if !progress.is_rolled_out || pods.old > 0 || pods.ready < progress.desired {
            let has_dropped =
                soak.is_some_and(|soak| pods.ready < soak.ready.min(progress.desired));
            let dropped = has_dropped.then(|| "a new pod has stopped being ready".into());
            return fail(dropped.or(is_late.then(|| unfinished(progress, pods, staging))));
        }
        let soak = soak.filter(|soak| soak.restarts == pods.restarts).unwrap_or_else(|| Soak {
            trial: trial.started.clone(),
            since: now,
            ready: pods.ready,
            restarts: pods.restarts,
        });
        if has_lasted(soak.since, staging.soak) {
            return Outcome::Passed;
        }
        self.0 = Some(soak);
        trial.outcome.clone()
    }
}

fn unfinished(progress: &Progress, pods: &Pods, staging: Staging) -> String {
    let blocker = pods.old_unready.as_ref().map(|pod| {
        format!(
            "the old pod {pod} is not ready, which stops a StatefulSet until you delete that pod"
        )
    });
    let stuck = pods.stuck.clone().or(blocker).map(|it| format!(", and {it}")).unwrap_or_default();
    let timeout = format_duration(staging.timeout);
    format!("after {timeout}, {} of {} new pods are ready{stuck}", pods.ready, progress.desired)
}

/// The time until the next look at an open trial. Each look lists the workload's pods, so a large
/// workload gets fewer.
pub fn next_look(trial: &Trial, progress: &Progress) -> Duration {
    let base = Duration::from_secs(if trial.has_failed() { 3 } else { 1 });
    base + Duration::from_millis(10 * progress.desired.min(6000))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Plays one look a second at a workload of two pods, with a soak of 2 s and a timeout of 5 s.
    ///
    /// A digit is the number of new pods that are ready. `c` is a crash that a pod is back from, `u` an
    /// undo, `?` a failed list, and `n` a new leader that finds both pods ready.
    ///
    /// In the result, `.` is running, `P` passed, and `F` failed.
    fn play(steps: &str) -> String {
        let [soak, timeout] = [2, 5].map(Duration::from_secs);
        let staging = Staging { batch: 1, soak, timeout };
        let (changes, sources) = Default::default();
        let started = Timestamp::UNIX_EPOCH.to_string();
        let mut trial = Trial { changes, sources, started, outcome: Outcome::Running };
        let progress = Progress { desired: 2, is_rolled_out: true, ..Progress::default() };
        let mut monitor = TrialMonitor::default();
        let mut restarts = 0;
        let step = |(second, step): (usize, char)| {
            restarts += u64::from(step == 'c');
            if step == 'n' {
                monitor = TrialMonitor::default();
            }
            let pods = Pods {
                old: if step == 'u' { 2 } else { 0 },
                ready: step.to_digit(10).unwrap_or(2).into(),
                restarts,
                crashed: (restarts > 0).then(String::new),
                ..Pods::default()
            };
            let now = Timestamp::from_second(second as i64).unwrap();
            let pods = (step != '?').then_some(&pods);
            trial.outcome = monitor.outcome(&trial, &progress, pods, staging, now);
            match trial.outcome {
                Outcome::Running => '.',
                Outcome::Passed => 'P',
                Outcome::Failed(_) => 'F',
            }
        };
        steps.chars().enumerate().map(step).collect()
    }

    #[test]
    fn when_a_trial_passes_and_when_it_fails() {
        #[rustfmt::skip]
        let rules = [
            ("ready, and then soaked",             "01222",     "....P"),
            ("the soak may outlast the timeout",   "0000222",   "......P"),
            ("never ready",                        "011111",    ".....F"),
            ("ready too late, and then soaked",    "011111222", ".....FFFP"),
            ("a crash after it was ready",         "22c",       "..F"),
            ("which is forgiven after a calm",     "2c2c22",    ".FFFFP"),
            ("a pod that stops being ready",       "221",       "..F"),
            ("an undo is no recovery",             "cuuuu",     "FFFFF"),
            ("a new leader soaks again",           "22n22",     "....P"),
            ("pods that cannot be seen never pass", "??????",   ".....F"),
        ];
        for (case, steps, expected) in rules {
            assert_eq!(play(steps), expected, "{case}");
        }
    }
}
