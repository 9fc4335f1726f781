//! The record that a decision leaves on the workload.

use super::{Observed, Restart, Step, Write};
use crate::rollout::decide::record::{Hold, Pending, Record};
use crate::rollout::decide::stage::Verdict;

impl Step<'_> {
    /// `verdict` is `None` if no restart was asked for.
    pub(super) fn write(&mut self, verdict: Option<Verdict>) -> Option<Write> {
        let Observed { spec, key, faults_digest, now, .. } = self.observed;
        let restarts = verdict.as_ref().is_some_and(Verdict::restarts);
        let mut next = Record {
            revision: self.old.revision,
            key: (*key).into(),
            sources: self.comparison.digests.clone(),
            reported: faults_digest.clone().unwrap_or_else(|| self.old.reported.clone()),
            trial: self.trial.clone(),
            held: None,
            pending: None,
        };
        if !restarts && !self.due.is_empty() {
            // The record keeps saying what the pods have, so the change stays due.
            let kept = self
                .comparison
                .changed
                .iter()
                .filter_map(|name| self.old.sources.get_key_value(name));
            next.sources.extend(kept.map(|(name, digests)| (name.clone(), digests.clone())));
            let since = self.old.pending().map(|pending| pending.since.clone());
            let since = since.unwrap_or_else(|| format!("{:.3}", self.since()));
            let pending = Pending { sources: self.due.clone(), since };
            // A source that could not be read may hide the change that is held.
            let holder = match verdict {
                Some(Verdict::Held(by)) => Some(by.to_string()),
                Some(Verdict::Undecided) => self.old.held.as_ref().map(|hold| hold.by.clone()),
                None if faults_digest.is_none() => {
                    self.old.held.as_ref().map(|hold| hold.by.clone())
                }
                _ => None,
            };
            match holder {
                Some(by) => next.held = Some(Hold { by, pending }),
                None => next.pending = Some(pending),
            }
        }

        let is_settled = restarts || self.due.is_empty() && faults_digest.is_some();
        let ends_release = spec.is_released() && (is_settled || self.history.is_undone(spec));
        if Record::parse(spec.record()).as_ref() == Some(&next) && !ends_release && !restarts {
            self.history.confirm(next, spec.template_hash);
            return None;
        }
        let record = Record { revision: next.revision.saturating_add(1), ..next };
        let restart =
            restarts.then(|| Restart { sources: self.due.clone(), at: format!("{:.3}", now.time) });
        if restarts {
            self.history.release = None;
        } else {
            // Even if the write fails, as it often does while a new workload's status changes.
            // Otherwise a change before the retry would pass for the baseline.
            self.history.record = Some(record.clone());
        }
        Some(Write { record, restart, ends_release })
    }
}
