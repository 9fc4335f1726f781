//! The result of a reconcile, and the status and Event that follow from it.

use std::collections::BTreeSet;
use std::time::Duration;

use super::expiry::{Expiry, Notice};
use crate::cluster::events::Event;
use crate::resource::status::{
    Condition, Copies, DECRYPTABLE, KEY_LOST, READY, Rollback, STALLED, Status, SyncedSecret,
};
use crate::resource::{Failure, KamusSecret, KeyUsage, Reason};

/// Keeps status small, however many keys the values name.
const MAX_LISTED_KEYS: usize = 64;

#[derive(Default)]
pub struct Outcome {
    /// Present if the Secret is right, even when its copies failed.
    pub secret: Option<Synced>,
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
    /// The keys whose data differs from that of the last sync. `None` if that is not known.
    pub changed_keys: Option<BTreeSet<String>>,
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

    /// For a panic, which must reach status like any other failure.
    pub fn internal_error() -> Self {
        let message = "The controller hit an internal error. Please report it, with its log.";
        Self::failed(Failure::new(Reason::ApiError, message))
    }

    pub fn reason(&self) -> Reason {
        self.failure.as_ref().map_or(Reason::Synced, |failure| failure.reason)
    }

    pub fn notice(&self) -> Option<Notice> {
        self.expiry.as_ref().map(|expiry| expiry.notice)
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

    /// Returns the Event to publish, if any. `announced` is the last failure that was reported.
    pub fn event(&self, announced: Option<&Failure>) -> Option<Event> {
        if let Some(failure) = self.failure.as_ref().filter(|failure| announced != Some(failure)) {
            return Some(failure_event(failure));
        }
        let synced = self.secret.as_ref()?;
        let name = &synced.secret.name;
        let repaired = self.copies.as_ref().map_or(&[][..], |copied| &copied.repaired);
        let note = match (announced.filter(|_| self.failure.is_none()), synced.operation, repaired)
        {
            (Some(old), ..) if old.reason == Reason::Suspended => {
                format!("Resumed: {}", self.success())
            }
            (Some(old), ..) => format!("Recovered from {}: {}", old.reason.name(), self.success()),
            (None, Operation::Nothing | Operation::Created, []) => return None,
            (None, Operation::Nothing | Operation::Created, _) => {
                format!("Repaired the copy of Secret {name} in: {}.", repaired.join(", "))
            }
            (None, Operation::TookOver, _) => format!("Took over Secret {name}."),
            (None, Operation::Merged, _) => format!("Merged keys into Secret {name}."),
            (None, Operation::Updated, _) => format!("Updated Secret {name}."),
            (None, Operation::Repaired, _) => {
                format!("Repaired Secret {name}, which was changed or deleted.")
            }
        };
        Some(Event::normal(Reason::Synced.name(), note))
    }

    fn success(&self) -> String {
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
        assert_eq!(outcome.event(first.failure().as_ref()), None);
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
        assert!(outcome.event(first.failure().as_ref()).unwrap().is_warning());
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
