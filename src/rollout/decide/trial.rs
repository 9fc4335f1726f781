//! A trial is a staged restart whose result others wait for.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Not;
use std::time::Duration;

use humantime::format_duration;
use k8s_openapi::jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::pod::{Container, Pod, State};
use super::progress::Progress;

/// Of a pod that keeps running. One that crashes reads the new data at its next start. Records on
/// workloads are recognised by these words, so they must not change.
const BLOCKS: &str = "is not ready, which stops a StatefulSet until you delete that pod";

#[derive(Debug, Clone, Copy)]
pub struct Staging {
    /// How many workloads restart at a time, once one has passed. With 0, none waits.
    pub batch: usize,
    pub soak: Duration,
    pub timeout: Duration,
}

impl Staging {
    /// For how long to wait for a workload that should go first, but may be unable to.
    pub fn grace(&self) -> Duration {
        self.soak.max(Duration::from_secs(5))
    }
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
    /// Someone else's edit of the pod template began the rollout, at about `started`.
    #[serde(default, rename = "release", skip_serializing_if = "Not::not")]
    pub is_release: bool,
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

    pub fn start_time(&self) -> Timestamp {
        self.started.parse().unwrap_or_default()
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
    /// The UIDs of the pods that were ready then. Scaling and evictions change the others.
    ready: BTreeSet<String>,
    restarts: u64,
}

impl TrialMonitor {
    /// `pods` is `None` if they could not be listed.
    pub fn outcome(
        &mut self,
        trial: &Trial,
        progress: &Progress,
        pods: Option<&[Pod]>,
        staging: Staging,
        now: Timestamp,
    ) -> Outcome {
        let has_lasted = |since: Timestamp, time: Duration| {
            Duration::try_from(now.duration_since(since)).is_ok_and(|passed| passed >= time)
        };
        let is_late = progress.steps.is_none() && has_lasted(trial.start_time(), staging.timeout);
        let fail = |cause: Option<String>| match (&trial.outcome, cause) {
            (Outcome::Running, Some(cause)) => Outcome::Failed(cause),
            (outcome, _) => outcome.clone(),
        };
        let soak = self.0.take().filter(|soak| soak.trial == trial.started);
        let Some(pods) = pods else {
            return fail(is_late.then(|| "its pods could not be listed".into()));
        };
        let (new, old): (Vec<_>, Vec<_>) =
            pods.iter().partition(|pod| pod.is_newer_than(trial.start_time()));
        // That failure said nothing of the data, which gets its try now.
        if !new.is_empty() && matches!(&trial.outcome, Outcome::Failed(it) if it.ends_with(BLOCKS))
        {
            return Outcome::Running;
        }
        let crashed = containers(&new).find(|(_, container)| container.has_crashed());
        if let Some((name, _)) = crashed.filter(|_| !trial.has_failed()) {
            return fail(Some(format!("{name} has crashed")));
        }
        if let Some(cause) = progress.steps.as_ref().and_then(|steps| steps.failure.clone()) {
            return fail(Some(cause));
        }
        let (ready, unready): (Vec<&Pod>, Vec<&Pod>) = new.iter().partition(|pod| pod.is_ready);
        let was_ready = |pod: &&Pod| soak.as_ref().is_some_and(|it| it.ready.contains(&pod.uid));
        if unready.iter().any(was_ready) {
            return fail(Some("a new pod has stopped being ready".into()));
        }
        let restarts = containers(&new).fold(0, |sum, (_, it)| it.restarts.saturating_add(sum));
        let is_calm =
            ready.iter().any(was_ready) && containers(&unready).all(|(_, it)| !it.has_crashed());
        let mut soak = soak.filter(|soak| is_calm && restarts <= soak.restarts);
        // Kubernetes calls a workload complete after `kubectl rollout undo` too, but its old pods say
        // nothing about the change.
        let is_up = progress.is_rolled_out
            && old.len() as u64 <= progress.kept
            && ready.len() as u64 >= progress.desired - progress.kept;
        if soak.is_none() && is_up {
            let ready = ready.iter().map(|pod| pod.uid.clone()).collect();
            soak = Some(Soak { trial: trial.started.clone(), since: now, ready, restarts });
        }
        let Some(soak) = soak else {
            let is_stuck = new.is_empty() && has_lasted(trial.start_time(), staging.grace());
            let blocker = old
                .iter()
                .find(|pod| {
                    is_stuck && !pod.is_ready && !pod.containers.iter().any(Container::has_crashed)
                })
                .map(|Pod { name, .. }| format!("the old pod {name} {BLOCKS}"));
            return fail(blocker.or(is_late.then(|| unfinished(progress, &new, staging))));
        };
        if has_lasted(soak.since, staging.soak) {
            return Outcome::Passed;
        }
        self.0 = Some(Soak { restarts, ..soak });
        trial.outcome.clone()
    }
}

/// Each with a name that includes its pod's.
fn containers<'a>(pods: &[&'a Pod]) -> impl Iterator<Item = (String, &'a Container)> {
    pods.iter().flat_map(|pod| {
        pod.containers.iter().map(|it| (format!("container {} of pod {}", it.name, pod.name), it))
    })
}

fn unfinished(progress: &Progress, new: &[&Pod], staging: Staging) -> String {
    let stuck = containers(new).find_map(|(name, container)| match &container.state {
        State::Waiting(reason) if !reason.is_empty() => Some(format!("{name} is in {reason}")),
        _ => None,
    });
    let stuck = stuck.map(|it| format!(", and {it}")).unwrap_or_default();
    let (timeout, ready) = (format_duration(staging.timeout), new.iter().filter(|it| it.is_ready));
    format!("after {timeout}, {} of {} new pods are ready{stuck}", ready.count(), progress.desired)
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
    /// undo, `?` a failed list, and `n` a new leader that finds both pods ready. `-` scales down to
    /// one pod, and `+` brings another that isn't ready.
    ///
    /// In the result, `.` is running, `P` passed, and `F` failed.
    fn play(steps: &str) -> String {
        let [soak, timeout] = [2, 5].map(Duration::from_secs);
        let staging = Staging { batch: 1, soak, timeout };
        let (changes, sources) = Default::default();
        let started = Timestamp::UNIX_EPOCH.to_string();
        let mut trial =
            Trial { changes, sources, started, outcome: Outcome::Running, is_release: false };
        let mut monitor = TrialMonitor::default();
        let mut restarts = 0;
        let step = |(second, step): (usize, char)| {
            restarts += u64::from(step == 'c');
            if step == 'n' {
                monitor = TrialMonitor::default();
            }
            let desired = if step == '-' { 1 } else { 2 };
            let progress = Progress { desired, is_rolled_out: true, ..Progress::default() };
            let pod = |index: u64| Pod {
                uid: if (step, index) == ('+', 1) { "another".into() } else { index.to_string() },
                restarted_at: (step != 'u').then_some(Timestamp::UNIX_EPOCH),
                is_ready: index < step.to_digit(10).unwrap_or(2 - u32::from(step == '+')).into(),
                containers: vec![Container { restarts, ..Container::default() }],
                ..Pod::default()
            };
            let pods: Vec<_> = (0..desired).map(pod).collect();
            let now = Timestamp::from_second(second as i64).unwrap();
            let pods = (step != '?').then_some(&pods[..]);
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
    fn an_old_pod_that_blocks_the_way_fails_it_before_the_timeout() {
        let staging = Staging { batch: 1, soak: Duration::ZERO, timeout: Duration::MAX };
        let (changes, sources, started) = Default::default();
        let trial =
            Trial { changes, sources, started, outcome: Outcome::Running, is_release: false };
        let has_failed = |second| {
            let (progress, now) = (Progress::default(), Timestamp::from_second(second).unwrap());
            let pods = Some(&[Pod::default()][..]);
            TrialMonitor::default().outcome(&trial, &progress, pods, staging, now)
                != Outcome::Running
        };
        assert_eq!([4, 5].map(has_failed), [false, true]);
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
            ("scaling is no failure",              "2-+",       "..P"),
            ("nor after the timeout",              "00002++",   "......P"),
            ("a new leader soaks again",           "22n22",     "....P"),
            ("pods that cannot be seen never pass", "??????",   ".....F"),
        ];
        for (case, steps, expected) in rules {
            assert_eq!(play(steps), expected, "{case}");
        }
    }
}
