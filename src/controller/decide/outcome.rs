//! The result of a reconcile, and the status and Event that follow from it.

use std::collections::BTreeSet;
use std::time::Duration;

use super::expiry::{Expiry, Notice};
use super::key_diff::KeyDiff;
use crate::cluster::events::Event;
use crate::resource::status::{
    Condition, Copies, DECRYPTABLE, KEY_LOST, READY, Rollback, STALLED, Status, SyncedSecret,
};
use crate::resource::{Failure, KamusSecret, KeyUsage, Reason};
use crate::telemetry::problems::Problem;
use crate::types::names::showable_key;
use crate::types::object_id::ObjectId;

/// Keeps status small, however many keys the values name.
const MAX_LISTED_KEYS: usize = 64;

#[derive(Default)]
pub struct Outcome {
    /// Present if the Secret is right, even when its copies failed.
    pub secret: Option<Synced>,
    /// The KamusSecret that still owns the Secret, which is identical.
    pub predecessor: Option<ObjectId>,
    /// Present if admission altered the Secret.
    pub altered: Option<SyncedSecret>,
    pub copies: Option<Copied>,
    pub failure: Option<Failure>,
    pub usage: KeyUsage,
    /// For a failure after the Secret was read, and for a loss.
    pub attempt: Option<FailedAttempt>,
    /// Why the Secret could not be made again.
    pub loss: Option<String>,
    /// Every value opened during this reconcile.
    pub has_decrypted: bool,
    /// The values that the Secret was made from are proven to open.
    pub is_recoverable: bool,
    /// An outage hid whether its values open.
    pub is_unsure: bool,
    pub expiry: Option<Expiry>,
    /// `None` leaves that part of status as it is.
    pub rollback: Option<Rollback>,
    pub look_again: Option<Duration>,
}

/// What `status.failedAttempt` holds, so that a restart needn't repeat the attempt.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct FailedAttempt {
    /// See [`super::digest`].
    pub digest: String,
    /// The position of a value that didn't open.
    pub culprit: Option<usize>,
}

impl FailedAttempt {
    pub fn new(digest: String) -> Self {
        Self { digest, culprit: None }
    }

    pub fn of(status: &Status) -> Option<Self> {
        let text = status.failed_attempt.as_deref()?;
        let (digest, culprit) = text.split_once('/').unwrap_or((text, ""));
        Some(Self { digest: digest.into(), culprit: culprit.parse().ok() })
    }

    fn to_text(&self) -> String {
        self.culprit
            .map_or_else(|| self.digest.clone(), |position| format!("{}/{position}", self.digest))
    }
}

pub struct Synced {
    pub secret: SyncedSecret,
    pub operation: Operation,
    /// What this reconcile wrote over.
    pub diff: KeyDiff,
    /// Nobody else had written the Secret since the last sync.
    pub was_untouched: bool,
}

impl Synced {
    /// The keys whose data differs from that of the last sync. `None` if that is not known.
    pub fn changed_keys(&self) -> Option<BTreeSet<String>> {
        self.was_untouched.then(|| self.diff.keys())
    }

    /// What was written, for whoever audits the Secret. `None` unless it is worth an Event.
    fn note(&self) -> Option<String> {
        let name = &self.secret.name;
        let mut note = match self.operation {
            Operation::Nothing | Operation::Created => return None,
            Operation::TookOver => format!("Took over Secret {name}."),
            Operation::Merged => format!("Merged keys into Secret {name}."),
            Operation::Updated => format!("Updated Secret {name}."),
            Operation::Repaired => format!("Repaired Secret {name}, which was changed or deleted."),
        };
        for (verb, keys) in self.diff.lists() {
            let keys = Vec::from_iter(keys.iter().map(|key| showable_key(key)));
            note += &format!(" Keys {verb}: {}.", keys.join(", "));
        }
        Some(note)
    }
}

pub struct Copied {
    pub status: Copies,
    /// The namespaces whose copy someone had changed or deleted.
    pub repaired: Vec<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Operation {
    /// The Secret was already in sync.
    Nothing,
    Created,
    TookOver,
    Merged,
    /// The KamusSecret had changed.
    Updated,
    /// Someone else had changed or deleted the Secret.
    Repaired,
}

impl Outcome {
    pub fn synced(synced: Synced) -> Self {
        Self { secret: Some(synced), ..Self::default() }
    }

    pub fn failed(failure: Failure) -> Self {
        Self { failure: Some(failure), ..Self::default() }
    }

    /// Prefers the reason of the retryable failure, so that the object is retried.
    pub fn add_failure(&mut self, more: Option<Failure>) {
        let Some(more) = more else { return };
        let is_retryable = self.needs_retry();
        let first = self.failure.take();
        self.failure = Some(match first {
            Some(first) if first != more => {
                self.attempt = None;
                let message = format!("{} {}", first.message, more.message);
                let reason = if is_retryable { first.reason } else { more.reason };
                let mut missing_permissions =
                    [first.missing_permissions, more.missing_permissions].concat();
                missing_permissions.dedup();
                Failure { missing_permissions, ..Failure::new(reason, message) }
            }
            _ => more,
        });
    }

    pub fn reason(&self) -> Reason {
        self.failure.as_ref().map_or(Reason::Synced, |failure| failure.reason)
    }

    pub fn notice(&self) -> Option<Notice> {
        self.expiry.as_ref().map(|expiry| expiry.notice)
    }

    /// Those that its team should hear of, each with its reason.
    pub fn problems(&self) -> Vec<(Problem, &'static str)> {
        let is_failing = !matches!(self.reason(), Reason::Synced | Reason::Suspended);
        let all = [
            self.loss.as_ref().map(|_| (Problem::Undecryptable, KEY_LOST)),
            is_failing.then(|| (Problem::Failing, self.reason().name())),
            self.notice()
                .and_then(|notice| notice.stage)
                .map(|stage| (Problem::Expiring, stage.name())),
        ];
        all.into_iter().flatten().collect()
    }

    /// Failures that only an edit or a key change can fix need no retry: both enqueue the object
    /// anyway.
    pub fn needs_retry(&self) -> bool {
        let reason = self.reason();
        let is_final = matches!(reason, Reason::Synced | Reason::UnknownKey | Reason::Suspended);
        self.is_unsure || !(is_final || reason.is_stalled())
    }

    /// Equal to the object's own status unless something has changed.
    pub fn status(&self, kamus_secret: &KamusSecret, now: &str) -> Status {
        let old = kamus_secret.status.clone().unwrap_or_default();
        let reason = self.reason();
        let generation = kamus_secret.metadata.generation;
        let synced = self.secret.as_ref();
        let failure = self.failure.as_ref();
        let message = failure.map_or_else(|| self.success(), |failure| failure.message.clone());
        let condition = |kind: &str, status: &str| {
            let unchanged = old.condition(kind).filter(|old| old.status == status);
            Condition {
                kind: kind.into(),
                status: status.into(),
                reason: reason.name().into(),
                message: message.clone(),
                observed_generation: generation,
                last_transition_time: unchanged.map_or(now, |old| &old.last_transition_time).into(),
            }
        };
        let ready = match reason {
            Reason::Synced => "True",
            Reason::Suspended => "Unknown",
            _ => "False",
        };
        let mut conditions = vec![condition(READY, ready)];
        conditions.extend(reason.is_stalled().then(|| condition(STALLED, "True")));
        conditions.extend(self.loss.clone().map(|message| Condition {
            reason: KEY_LOST.into(),
            message,
            ..condition(DECRYPTABLE, "False")
        }));

        let keys: Vec<_> = self.usage.keys.iter().take(MAX_LISTED_KEYS).cloned().collect();
        let opened_with = synced.and(self.usage.opening_keys.as_ref());
        Status {
            observed_generation: Some(generation),
            conditions: Some(conditions),
            keys: non_empty(&keys),
            opened_with: opened_with
                .map(|keys| keys.iter().cloned().collect())
                .or(old.opened_with.clone()),
            legacy_values: i64::try_from(self.usage.legacy_values).ok().filter(|&count| count > 0),
            expires_at: self.notice().map(|notice| notice.day.to_timestamp()),
            expiry: self.notice().and_then(|notice| notice.stage),
            missing_permissions: failure
                .and_then(|failure| non_empty(&failure.missing_permissions)),
            secret: synced
                .map(|synced| synced.secret.clone())
                .or(self.altered.clone())
                .or(old.secret),
            copies: self.copies.as_ref().map(|copied| copied.status.clone()),
            rollback: self
                .rollback
                .clone()
                .or(old.rollback)
                .filter(|it| *it != Rollback::default()),
            failed_attempt: self.attempt.as_ref().map(FailedAttempt::to_text),
        }
    }

    /// `announced` is the last failure that was reported. The last Event is about the outcome, and any
    /// before it is about a write that it would hide.
    pub fn events(&self, announced: Option<&Failure>) -> Vec<Event> {
        let normal = |note| Event::normal(Reason::Synced.name(), note);
        let write = self.secret.as_ref().and_then(|synced| {
            let repaired = self.copies.as_ref().map_or(&[][..], |copied| &copied.repaired);
            let (name, namespaces) = (&synced.secret.name, repaired.join(", "));
            let of_copies = || format!("Repaired the copy of Secret {name} in: {namespaces}.");
            synced.note().or_else(|| (!repaired.is_empty()).then(of_copies))
        });
        let turn = match (&self.failure, announced) {
            (Some(failure), _) if announced != Some(failure) => failure_event(failure),
            (None, Some(old)) if old.reason == Reason::Suspended => {
                normal(format!("Resumed: {}", self.success()))
            }
            (None, Some(old)) => {
                normal(format!("Recovered from {}: {}", old.reason.name(), self.success()))
            }
            _ => return Vec::from_iter(write.map(normal)),
        };
        let changes_data = self.secret.as_ref().is_some_and(|synced| !synced.diff.is_empty());
        write.filter(|_| changes_data).map(normal).into_iter().chain([turn]).collect()
    }

    fn success(&self) -> String {
        if let Some(predecessor) = &self.predecessor {
            return format!(
                "The Secret is identical, and passes to this KamusSecret once {predecessor} is deleted."
            );
        }
        let name = self.secret.as_ref().map_or("", |synced| &synced.secret.name);
        match &self.copies {
            Some(Copied { status: Copies { without_consent: Some(count), .. }, .. }) => {
                format!("Secret {name} is up to date. {}", Copies::lack_of_consent(*count))
            }
            Some(copied) => format!(
                "Secret {name} is up to date, and copied to {} namespace(s).",
                copied.status.synced
            ),
            None => format!("Secret {name} is up to date."),
        }
    }
}

pub fn failure_event(failure: &Failure) -> Event {
    let reason = failure.reason.name();
    let note = failure.message.clone();
    match failure.reason {
        Reason::Suspended => Event::normal(reason, note),
        _ => Event::warning(reason, note),
    }
}

fn non_empty<T: Clone>(items: &[T]) -> Option<Vec<T>> {
    (!items.is_empty()).then(|| items.to_vec())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn failed(reason: Reason, message: &str) -> Outcome {
        Outcome::failed(Failure::new(reason, message))
    }

    #[test]
    fn the_same_failure_again_is_no_new_status_and_no_event() {
        let mut kamus_secret = KamusSecret::default();
        let outcome = failed(Reason::Conflict, "taken");
        let first = outcome.status(&kamus_secret, "monday");
        kamus_secret.status = Some(first.clone());
        assert_eq!(outcome.status(&kamus_secret, "tuesday"), first);
        assert_eq!(outcome.events(first.failure().as_ref()), []);
    }

    #[test]
    fn another_failure_is_an_event_but_no_transition_of_ready() {
        let mut kamus_secret = KamusSecret::default();
        let first = failed(Reason::Conflict, "taken").status(&kamus_secret, "monday");
        kamus_secret.status = Some(first.clone());
        let outcome = failed(Reason::WrongScope, "moved");
        let second = outcome.status(&kamus_secret, "tuesday");
        assert_eq!(second.condition(READY).unwrap().last_transition_time, "monday");
        assert_eq!(second.condition(STALLED).unwrap().last_transition_time, "tuesday");
        assert!(outcome.events(first.failure().as_ref())[0].is_warning());
    }

    #[test]
    fn of_two_failures_the_retryable_one_gives_the_reason() {
        for (first, second) in
            [(Reason::WrongScope, Reason::Forbidden), (Reason::Forbidden, Reason::WrongScope)]
        {
            let mut outcome = failed(first, "One.");
            outcome.add_failure(Some(Failure::new(second, "Two.")));
            assert!(outcome.needs_retry());
            assert_eq!(outcome.failure, Some(Failure::new(Reason::Forbidden, "One. Two.")));
        }
    }
}
