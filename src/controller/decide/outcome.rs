//! What a sync came to, and the status and Event that follow from it. All of this is pure.

use crate::cluster::events::Event;
use crate::resource::status::{Condition, Copies, READY, STALLED, Status, SyncedSecret};
use crate::resource::{Failure, KamusSecret, KeyUsage, Reason};

/// Keeps status small whatever the values name.
const MAX_LISTED_KEYS: usize = 64;

#[derive(Default)]
pub struct Outcome {
    /// It is there if the Secret is right. Its copies may still have failed.
    pub secret: Option<Synced>,
    pub copies: Option<Copied>,
    pub failure: Option<Failure>,
    pub usage: KeyUsage,
    /// See [`super::digest::of_attempt`]. Absent unless it failed once the Secret had been looked at.
    pub attempt: Option<String>,
}

pub struct Synced {
    pub secret: SyncedSecret,
    pub operation: Operation,
}

pub struct Copied {
    pub status: Copies,
    /// Their namespaces.
    pub repaired: Vec<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Operation {
    /// It was right already.
    Nothing,
    Created,
    TookOver,
    Merged,
    /// The KamusSecret had changed.
    Updated,
    /// Someone else had changed or deleted the Secret.
    Repaired,
}

/// Why a sync ended without a Secret.
pub enum SyncError {
    Failed(Failure),
    /// Another writer was faster. It is a failure only if it keeps happening.
    Raced(Failure),
    /// The KamusSecret has changed or gone, and the watch will say so.
    Superseded,
}

impl From<Failure> for SyncError {
    fn from(failure: Failure) -> Self {
        Self::Failed(failure)
    }
}

impl SyncError {
    /// `None` if it was superseded.
    pub fn into_failure(result: Result<(), Self>) -> Option<Option<Failure>> {
        match result {
            Err(Self::Superseded) => None,
            other => Some(other.err().map(Self::expect_failure)),
        }
    }

    /// For a step that doesn't read the KamusSecret again, and so is never superseded.
    pub fn expect_failure(self) -> Failure {
        match self {
            Self::Failed(failure) | Self::Raced(failure) => failure,
            Self::Superseded => {
                Failure::new(Reason::ApiError, "The KamusSecret changed meanwhile.")
            }
        }
    }
}

impl Outcome {
    pub fn failed(failure: Failure) -> Self {
        Self { failure: Some(failure), ..Self::default() }
    }

    /// Of two failures, the reason is that of one which a retry can end, so that there is a retry.
    pub fn add_failure(&mut self, more: Option<Failure>) {
        let Some(more) = more else { return };
        let (is_final, first) = (!self.needs_retry(), self.failure.take());
        self.failure = Some(match first {
            Some(first) if first != more => {
                self.attempt = None;
                let (message, reason) = (
                    format!("{} {}", first.message, more.message),
                    if is_final { more.reason } else { first.reason },
                );
                let mut missing_permissions =
                    [first.missing_permissions, more.missing_permissions].concat();
                missing_permissions.dedup();
                Failure { missing_permissions, ..Failure::new(reason, message) }
            }
            _ => more,
        });
    }

    /// A bug of ours is no excuse for silence.
    pub fn internal_error() -> Self {
        let message = "The controller hit an internal error. Please report it, with its log.";
        Self::failed(Failure::new(Reason::ApiError, message))
    }

    pub fn reason(&self) -> Reason {
        self.failure.as_ref().map_or(Reason::Synced, |failure| failure.reason)
    }

    /// Whether time alone can change it. Edits and changes of keys wake an object by themselves.
    pub fn needs_retry(&self) -> bool {
        let reason = self.reason();
        !reason.is_stalled()
            && !matches!(reason, Reason::Synced | Reason::UnknownKey | Reason::Suspended)
    }

    /// Equal to the object's own status unless something has changed.
    pub fn status(&self, kamus_secret: &KamusSecret, now: &str) -> Status {
        let old = kamus_secret.status.clone().unwrap_or_default();
        let (reason, generation) = (self.reason(), kamus_secret.metadata.generation);
        let (synced, failure) = (self.secret.as_ref(), self.failure.as_ref());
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

        let keys: Vec<_> = self.usage.keys.iter().take(MAX_LISTED_KEYS).cloned().collect();
        Status {
            observed_generation: Some(generation),
            conditions: Some(conditions),
            keys: non_empty(&keys),
            legacy_values: i64::try_from(self.usage.legacy_values).ok().filter(|&count| count > 0),
            missing_permissions: failure
                .and_then(|failure| non_empty(&failure.missing_permissions)),
            secret: synced.map(|synced| synced.secret.clone()).or(old.secret),
            copies: self.copies.as_ref().map(|copied| copied.status.clone()),
            failed_attempt: self.attempt.clone(),
        }
    }

    /// The Event that this outcome deserves, when `told` is the failure that users last heard of.
    pub fn event(&self, told: Option<&Failure>) -> Option<Event> {
        if let Some(failure) = self.failure.as_ref().filter(|failure| told != Some(failure)) {
            return Some(failure_event(failure));
        }
        let synced = self.secret.as_ref()?;
        let name = &synced.secret.name;
        let repaired = self.copies.as_ref().map_or(&[][..], |copied| &copied.repaired);
        let note = match (told.filter(|_| self.failure.is_none()), synced.operation, repaired) {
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
            Some(copied) => format!(
                "Secret {name} is up to date, and copied to {} namespace(s).",
                copied.status.synced
            ),
            None => format!("Secret {name} is up to date."),
        }
    }
}

pub fn failure_event(failure: &Failure) -> Event {
    let (reason, note) = (failure.reason.name(), failure.message.clone());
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
        let (mut kamus_secret, outcome) =
            (KamusSecret::default(), failed(Reason::Conflict, "taken"));
        let first = outcome.status(&kamus_secret, "monday");
        kamus_secret.status = Some(first.clone());
        assert_eq!(outcome.status(&kamus_secret, "tuesday"), first);
        assert_eq!(outcome.event(first.failure().as_ref()), None);
    }

    #[test]
    fn another_failure_is_news_but_no_transition_of_ready() {
        let mut kamus_secret = KamusSecret::default();
        let first = failed(Reason::Conflict, "taken").status(&kamus_secret, "monday");
        kamus_secret.status = Some(first.clone());
        let outcome = failed(Reason::WrongScope, "moved");
        let second = outcome.status(&kamus_secret, "tuesday");
        assert_eq!(second.condition(READY).unwrap().last_transition_time, "monday");
        assert_eq!(second.condition(STALLED).unwrap().last_transition_time, "tuesday");
        assert!(outcome.event(first.failure().as_ref()).unwrap().is_warning());
    }
}
