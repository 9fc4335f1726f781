//! What to do about the Secret that a KamusSecret names, in either mode.

use k8s_openapi::api::core::v1::Secret;

use super::key_diff::KeyDiff;
use super::outcome::{FailedAttempt, Operation, Synced};
use super::plan::{self, Plan};
use super::{adoption, last_copy, merge, ownership, succession};
use crate::cluster::SecretEntry;
use crate::resource::status::{READY, Status, SyncedSecret};
use crate::resource::{Failure, KamusSecret, Mode, Reason, Unsealed};

/// The prefix of `inputs` in status, if admission altered the Secret.
const ALTERED: &str = "altered-";

/// Whether the target may be written, as far as that is known before anything is decrypted.
pub fn permit(
    kamus_secret: &KamusSecret,
    status: &Status,
    live: Option<&Secret>,
) -> Result<(), Failure> {
    let altered = status.secret.as_ref().filter(|last| last.inputs.starts_with(ALTERED));
    match (kamus_secret.mode(), live) {
        (Mode::Own, None) => Ok(()),
        (Mode::Own, Some(live))
            if ownership::lost_its_marks(live, altered.map(|last| &*last.uid)) =>
        {
            Ok(())
        }
        (Mode::Own, Some(live)) if kamus_secret.adopts() && ownership::is_adoptable(live) => Ok(()),
        (Mode::Own, Some(live)) if succession::predecessor(kamus_secret, live).is_some() => Ok(()),
        (Mode::Own, Some(live)) => ownership::claim(&kamus_secret.id(), live),
        (Mode::Merge, _) => merge::permit(kamus_secret, live).map(drop),
    }
}

/// `live` must have passed [`permit`].
pub fn plan(
    kamus_secret: &KamusSecret,
    unsealed: &Unsealed,
    live: Option<&Secret>,
) -> Result<Plan, Failure> {
    live.map_or(Ok(()), |live| last_copy::keep_keys(kamus_secret, live))?;
    match kamus_secret.mode() {
        Mode::Own => {
            let is_theirs = |live: &&Secret| ownership::claim(&kamus_secret.id(), live).is_err();
            if let Some(live) = live.filter(|live| kamus_secret.adopts() && is_theirs(live)) {
                adoption::require_identical(unsealed, live)?;
            }
            Ok(plan::converge(kamus_secret, unsealed, &unsealed.spec.id, live))
        }
        Mode::Merge => merge::plan(kamus_secret, unsealed, live),
    }
}

/// What status records of a Secret that was made from `inputs`.
pub fn record(secret: &SecretEntry, inputs: &str) -> SyncedSecret {
    SyncedSecret {
        name: secret.id.name.clone(),
        uid: secret.uid.clone(),
        resource_version: secret.resource_version.clone(),
        inputs: inputs.into(),
    }
}

/// Like [`record`], but the Secret never counts as up to date.
pub fn record_altered(secret: &SecretEntry, inputs: &str) -> SyncedSecret {
    record(secret, &format!("{ALTERED}{inputs}"))
}

/// Whether admission altered the last write, and the manifest is still the same.
pub fn was_altered(status: &Status, inputs: &str) -> bool {
    status.secret.as_ref().is_some_and(|last| last.inputs.strip_prefix(ALTERED) == Some(inputs))
}

/// `Some` if neither the KamusSecret nor the Secret has changed since they last matched.
pub fn up_to_date(status: &Status, inputs: &str, found: Option<&SecretEntry>) -> Option<Synced> {
    let secret = record(found?, inputs);
    (status.secret.as_ref() == Some(&secret)).then_some(Synced {
        secret,
        operation: Operation::Nothing,
        diff: KeyDiff::default(),
        was_untouched: false,
    })
}

/// Whether nobody has written `found` since the last sync.
pub fn is_untouched(status: &Status, found: &SecretEntry) -> bool {
    let last = status.secret.as_ref();
    last.is_some_and(|last| {
        last.uid == found.uid && last.resource_version == found.resource_version
    })
}

/// Whether an up-to-date Secret stays `Synced` although its values cannot be examined. A KMS outage
/// at startup must not mark every healthy object as failed.
pub fn tolerates(status: &Status, failure: &Failure) -> bool {
    failure.reason == Reason::KeyUnavailable && status.secret_was_synced()
}

/// A new object rarely has a Secret yet, so creating it without a read saves a call.
pub fn may_create_unread(mode: Mode, status: &Status, cached: Option<&SecretEntry>) -> bool {
    cached.is_none() && status.condition(READY).is_none() && mode == Mode::Own
}

/// Returns the failure in status, if it came from an attempt with the same digest.
pub fn failure_of_attempt(status: &Status, attempt: &str) -> Option<Failure> {
    let is_same_attempt = FailedAttempt::of(status).is_some_and(|last| last.digest == attempt);
    if is_same_attempt { status.failure() } else { None }
}

pub fn operation(plan: &Plan, mode: Mode, status: &Status, inputs: &str) -> Operation {
    match (plan, &status.secret) {
        (Plan::Keep(_), _) => Operation::Nothing,
        (Plan::Create(_), None) => Operation::Created,
        (_, None) if mode == Mode::Merge => Operation::Merged,
        (_, None) => Operation::TookOver,
        (_, Some(last)) if last.inputs == inputs || was_altered(status, inputs) => {
            Operation::Repaired
        }
        (_, Some(_)) => Operation::Updated,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::super::fixtures::{edited, foreign, kamus_secret};
    use super::super::outcome::Outcome;
    use super::*;

    /// The status after `foreign("")` was written from the inputs "v1".
    fn synced() -> Status {
        let synced = Synced {
            diff: KeyDiff::default(),
            was_untouched: false,
            secret: record(&SecretEntry::of(&foreign("")), "v1"),
            operation: Operation::Created,
        };
        Outcome { secret: Some(synced), ..Outcome::default() }
            .status(&kamus_secret(json!({})), "now")
    }

    fn failed(reason: Reason, attempt: &str) -> Status {
        let outcome = Outcome {
            attempt: Some(FailedAttempt { digest: attempt.into(), culprit: Some(1) }),
            ..Outcome::failed(Failure::new(reason, "why"))
        };
        outcome.status(&kamus_secret(json!({})), "now")
    }

    #[test]
    fn a_secret_needs_no_work_only_while_both_sides_are_as_status_says() {
        let with =
            |metadata| Some(SecretEntry::of(&edited(&foreign(""), json!({"metadata": metadata}))));
        #[rustfmt::skip]
        let rules = [
            ("nothing changed", "v1", with(json!({})), true),
            ("the KamusSecret changed", "v2", with(json!({})), false),
            ("the Secret changed", "v1", with(json!({"resourceVersion": "2"})), false),
            ("the Secret was made again", "v1", with(json!({"uid": "new"})), false),
            ("the Secret is gone", "v1", None, false),
        ];
        for (case, inputs, found, expected) in rules {
            assert_eq!(up_to_date(&synced(), inputs, found.as_ref()).is_some(), expected, "{case}");
        }
    }

    #[test]
    fn only_an_outage_is_tolerated_and_only_after_a_sync() {
        for (status, reason, expected) in [
            (synced(), Reason::KeyUnavailable, true),
            (synced(), Reason::UnknownKey, false),
            (failed(Reason::Conflict, ""), Reason::KeyUnavailable, false),
        ] {
            assert_eq!(tolerates(&status, &Failure::new(reason, "")), expected, "{reason:?}");
        }
    }

    #[test]
    fn only_a_new_object_creates_its_secret_without_a_read() {
        let new = Status::default();
        let cached = SecretEntry::default();
        assert!(may_create_unread(Mode::Own, &new, None));
        assert!(!may_create_unread(Mode::Own, &new, Some(&cached)));
        assert!(!may_create_unread(Mode::Own, &synced(), None));
        assert!(!may_create_unread(Mode::Merge, &new, None));
    }

    #[test]
    fn a_failure_is_reused_only_for_the_same_attempt() {
        let status = failed(Reason::DecryptFailed, "first");
        assert_eq!(failure_of_attempt(&status, "first"), status.failure());
        assert_eq!(failure_of_attempt(&status, "second"), None);
    }

    #[test]
    fn what_a_write_is_called() {
        let create = Plan::Create(foreign(""));
        let update = Plan::Update { secret: foreign(""), changes_owners: false };
        let keep = Plan::Keep(SecretEntry::default());
        let new = Status::default();
        let synced = synced();
        for (plan, mode, status, inputs, expected) in [
            (&keep, Mode::Own, &new, "v1", Operation::Nothing),
            (&create, Mode::Own, &new, "v1", Operation::Created),
            (&update, Mode::Own, &new, "v1", Operation::TookOver),
            (&update, Mode::Merge, &new, "v1", Operation::Merged),
            (&update, Mode::Own, &synced, "v2", Operation::Updated),
            (&update, Mode::Own, &synced, "v1", Operation::Repaired),
            (&create, Mode::Own, &synced, "v1", Operation::Repaired),
        ] {
            assert_eq!(operation(plan, mode, status, inputs), expected);
        }
    }
}
