//! What the restarts of its workloads mean for a KamusSecret: its reason, and which values it serves.
//!
//! For one generation the Secret goes back once and returns once, and status says so before each move.

use std::time::Duration;

use tokio::time::Instant;

use crate::resource::status::{FailedValues, Rollback};
use crate::resource::{Failure, KamusSecret, Reason};
use crate::rollout::{Carrier, RestartFailure, Standing};

/// Values that no workload has reported on for this long have no user.
const REPORT_WAIT: Duration = Duration::from_secs(5);

/// What a reconcile knows, once the Secret is as it should be.
pub struct Observed<'a> {
    pub kamus_secret: &'a KamusSecret,
    pub standing: &'a Standing,
    /// Whether that version of a Secret or a copy is the one that has just been verified.
    pub is_current: &'a (dyn Fn(&Carrier) -> bool + Sync),
    /// This reconcile may have changed the Secret's data.
    pub has_changed_data: bool,
    pub now: Instant,
}

#[derive(Debug, PartialEq, Eq)]
pub struct Decision {
    pub failure: Option<Failure>,
    pub step: Step,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Step {
    Stay,
    LookAgain(Duration),
    /// The manifest's values have passed.
    Keep,
    /// The manifest no longer asks for rollbacks.
    Forget,
    /// Roll back to the old values or, if `returned`, go back to the manifest's.
    Move(FailedValues),
}

/// From when the workloads' silence means that the present values have passed.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Probation(Option<(i64, Instant)>);

/// The failure for which the Secret should have the old values now.
pub fn rolled_back(kamus_secret: &KamusSecret) -> Option<&FailedValues> {
    failed_values(kamus_secret).filter(|failed| !failed.returned)
}

pub fn decide(observed: &Observed<'_>, probation: &mut Probation) -> Decision {
    let Observed { kamus_secret, standing, is_current, has_changed_data, now } = *observed;
    let generation = kamus_secret.metadata.generation;
    let current = || standing.reports.iter().filter(|report| is_current(&report.carrier));
    let failures = || current().filter_map(|report| report.failure.as_ref());
    let passed = rollback(kamus_secret).and_then(|rollback| rollback.passed_generation);
    let failed = |message: String| Some(Failure::new(Reason::RestartFailed, message));

    if let Some(values) = rolled_back(kamus_secret) {
        *probation = Probation::default();
        let has_failed_again = |failure: &RestartFailure| {
            failure.has_tried && failure.workload.to_string() == values.workload
        };
        if failures().any(has_failed_again) {
            let values = FailedValues { returned: true, ..values.clone() };
            return Decision {
                failure: failed(returned_message(&values)),
                step: Step::Move(values),
            };
        }
        let message = format!(
            "{} {}. So Secret {} has the values of generation {} again, until this manifest changes. Correct or revert it.",
            values.workload,
            values.cause,
            kamus_secret.target_id().name,
            passed.unwrap_or_default(),
        );
        return Decision {
            failure: Some(Failure::new(Reason::RolledBack, message)),
            step: Step::Stay,
        };
    }

    let is_on_probation = kamus_secret.rolls_back() && passed != Some(generation);
    // There is nothing to lose by keeping the values that the Secret has had all along.
    let wait = if passed.is_none() && !has_changed_data { Duration::ZERO } else { REPORT_WAIT };
    let last = probation
        .0
        .take()
        .filter(|(last_generation, _)| *last_generation == generation && !has_changed_data);
    let end =
        if current().next().is_some() { now } else { last.map_or(now + wait, |(_, end)| end) };
    probation.0 = is_on_probation.then_some((generation, end));
    let step = match kamus_secret.rolls_back() {
        false if rollback(kamus_secret).is_some() => Step::Forget,
        _ if !is_on_probation || standing.may_lack_some || !standing.reports.is_empty() => {
            Step::Stay
        }
        _ if now < end => Step::LookAgain(end - now),
        _ => Step::Keep,
    };

    if let Some(values) = failed_values(kamus_secret) {
        let failure = if step == Step::Keep { None } else { failed(returned_message(values)) };
        return Decision { failure, step };
    }
    if let Some(RestartFailure { workload, what, .. }) = failures().next() {
        let news = format!("{workload} {what}.");
        if is_on_probation && passed.is_some() && failures().any(|failure| failure.has_tried) {
            let (workload, cause) = (workload.to_string(), what.clone());
            let values = FailedValues { generation, workload, cause, returned: false };
            return Decision { failure: failed(news), step: Step::Move(values) };
        }
        let lack = if is_on_probation && passed.is_none() {
            " No earlier values have been kept to go back to."
        } else {
            ""
        };
        return Decision { failure: failed(format!("{news}{lack} {REMEDY}")), step };
    }
    // The workloads have yet to say anything of this version of the Secret, which has the same data.
    let is_unsure =
        standing.may_lack_some || standing.reports.iter().any(|report| report.failure.is_some());
    let earlier = kamus_secret.status.as_ref().and_then(|status| status.failure());
    let earlier = earlier.filter(|failure| failure.reason == Reason::RestartFailed);
    let failure = if is_unsure && !has_changed_data { earlier } else { None };
    Decision { failure, step }
}

const REMEDY: &str = "Any pod that starts now gets these values. Correct or revert them, or repair the workload. `kamus doctor` says who is held.";

fn returned_message(FailedValues { workload, cause, .. }: &FailedValues) -> String {
    format!(
        "{workload} {cause}. It failed on the earlier values too, so the Secret has this manifest's again. {REMEDY}"
    )
}

fn rollback(kamus_secret: &KamusSecret) -> Option<&Rollback> {
    kamus_secret.status.as_ref()?.rollback.as_ref()
}

/// A failure of an earlier manifest says nothing of this one.
fn failed_values(kamus_secret: &KamusSecret) -> Option<&FailedValues> {
    let failed = rollback(kamus_secret)?.failed.as_ref();
    failed.filter(|failed| failed.generation == kamus_secret.metadata.generation)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::super::outcome::Outcome;
    use super::*;
    use crate::rollout::{Report, WorkloadId};
    use crate::types::object_id::ObjectId;

    /// Plays one reconcile every 3 s, and gives the reason after each: `.` Synced, `F` RestartFailed and
    /// `B` RolledBack. `k` is Synced, with the values kept.
    ///
    /// `e` is an edit, `.` a look with no report, `w` a workload on trial, `f` one that has failed, `s`
    /// the same with no new pod, `x` another that has, `o` a failure on an earlier version of the
    /// Secret, and `n` a new leader that has heard nothing yet.
    fn play(policy: &str, steps: &str) -> String {
        let manifest =
            json!({"metadata": {"name": "db", "generation": 1}, "onRestartFailure": policy});
        let mut kamus_secret: KamusSecret = serde_json::from_value(manifest).unwrap();
        let (mut probation, start, mut was_back) = (Probation::default(), Instant::now(), false);
        let step = |(index, step): (usize, char)| {
            kamus_secret.metadata.generation += i64::from(step == 'e');
            if step == 'n' {
                probation = Probation::default();
            }
            let id = |name| ObjectId::new("shop", name);
            let workload =
                WorkloadId { kind: "Deployment", id: id(if step == 'x' { "web" } else { "api" }) };
            let failure =
                RestartFailure { workload, what: "failed".into(), has_tried: step != 's' };
            let carrier =
                Carrier { kamus_secret: id("db"), secret: id("db"), resource_version: step.into() };
            let report = Report { carrier, failure: (step != 'w').then_some(failure) };
            let reports = Vec::from_iter("wfsxo".contains(step).then_some(report));
            let is_back = rolled_back(&kamus_secret).is_some();
            let observed = Observed {
                kamus_secret: &kamus_secret,
                standing: &Standing { reports, may_lack_some: step == 'n' },
                is_current: &|carrier| carrier.resource_version != "o",
                has_changed_data: std::mem::replace(&mut was_back, is_back) != is_back
                    || step == 'e',
                now: start + Duration::from_secs(3 * index as u64),
            };
            let Decision { failure, step } = decide(&observed, &mut probation);
            let old = rollback(&kamus_secret).cloned().unwrap_or_default();
            let passed_generation = Some(kamus_secret.metadata.generation);
            let (letter, rollback) = match step {
                Step::Keep => ('k', Some(Rollback { passed_generation, failed: None })),
                Step::Move(values) => ('.', Some(Rollback { failed: Some(values), ..old })),
                _ => ('.', None),
            };
            let outcome = Outcome { failure, rollback, ..Outcome::default() };
            kamus_secret.status = Some(outcome.status(&kamus_secret, ""));
            match outcome.reason() {
                Reason::RestartFailed => 'F',
                Reason::RolledBack => 'B',
                _ => letter,
            }
        };
        steps.chars().enumerate().map(step).collect()
    }

    #[test]
    fn when_it_is_red_and_when_it_goes_back() {
        #[rustfmt::skip]
        let rules = [
            ("red while a workload has failed",         "Hold",     ".ewff.",     "...FF."),
            ("a new leader keeps that until it knows",  "Hold",     ".efn.",      "..FF."),
            ("so does a new label on the Secret",       "Hold",     ".efo",       "..FF"),
            ("a fix is not blamed for the old failure", "Hold",     ".efeo",      "..F.."),
            ("values are kept once they have passed",   "Rollback", ".eww.",      "k...k"),
            ("or once nobody has spoken for a while",   "Rollback", ".e..",       "k..k"),
            ("but not while a new leader is unsure",    "Rollback", ".ennn",      "k...."),
            ("back, until the manifest changes",        "Rollback", ".efow.new.", "k.FBBBB..k"),
            ("a second failure brings the new ones",    "Rollback", ".efofofff",  "k.FBFFFFF"),
            ("which may still pass",                    "Rollback", ".efofow.",   "k.FBFFFk"),
            ("no new pod says nothing of the old ones", "Rollback", ".efosx",     "k.FBBB"),
            ("nor of the new ones",                     "Rollback", ".ess",       "k.FF"),
            ("with nothing kept, it holds",             "Rollback", "efff",       ".FFF"),
        ];
        for (case, policy, steps, expected) in rules {
            assert_eq!(play(policy, steps), expected, "{case}");
        }
    }
}
