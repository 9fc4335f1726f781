//! Which copies need a write, and what their results add up to.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use tokio::time::Instant;

use super::digest;
use super::outcome::Copied;
use super::repair_backoff::RepairBackoff;
use crate::cluster::SecretEntry;
use crate::resource::mark::Changed;
use crate::resource::status::{Copies, Status};
use crate::resource::{Failure, Reason};

/// Keeps status small.
const FAILURES_SHOWN: usize = 5;

/// The resourceVersion of the copy in each namespace.
pub type Versions = BTreeMap<String, String>;

/// The copies that are known to be right. Status has only a digest of them.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct VerifiedCopies {
    inputs: String,
    versions: Versions,
    repairs: HashMap<String, RepairBackoff>,
    /// The UID of each copy that admission altered, and the inputs that it was written from.
    altered: HashMap<String, (String, String)>,
}

/// A copy that is missing, or not known to be right.
pub struct DueCopy {
    pub namespace: String,
    /// Present if the copy was right before, so that a write would be a repair.
    pub repair: Option<RepairBackoff>,
    /// Present if admission altered the last write.
    pub altered_uid: Option<String>,
    /// The altered write had the same inputs, so another write would probably be altered too.
    pub was_altered: bool,
}

/// A copy that is still not right.
pub struct FailedCopy {
    pub failure: Failure,
    pub altered_uid: Option<String>,
}

/// A copy that is now right.
pub struct SyncedCopy {
    pub resource_version: String,
    pub was_written: bool,
}

/// The first call for a due copy. The two writes save a read, and fall back to it if they fail.
#[derive(Debug, PartialEq, Eq)]
pub enum FirstCall<'a> {
    Create,
    /// The cached copy, and its record of changes.
    Overwrite(&'a SecretEntry, &'a Changed),
    Read,
}

impl VerifiedCopies {
    /// `present` are the copies that the watch has seen in the `agreed` namespaces.
    pub fn due(
        &mut self,
        status: &Status,
        inputs: &str,
        agreed: &BTreeSet<String>,
        present: &Versions,
    ) -> Vec<DueCopy> {
        if self.inputs != inputs {
            // After a restart, the digest in status verifies all copies or none.
            let digest = digest::of_copies(inputs, present);
            let is_verified = status.copies.as_ref().is_some_and(|last| last.digest == digest);
            self.versions = if is_verified { present.clone() } else { Versions::new() };
            self.inputs = inputs.into();
        }
        self.versions.retain(|namespace, _| agreed.contains(namespace));
        self.repairs.retain(|namespace, _| agreed.contains(namespace));
        self.altered.retain(|namespace, _| agreed.contains(namespace));

        let is_right = |namespace: &String| {
            present
                .get(namespace)
                .is_some_and(|version| self.versions.get(namespace) == Some(version))
        };
        let due = |namespace: &String| {
            let backoff = || self.repairs.get(namespace).cloned().unwrap_or_default();
            let altered = self.altered.get(namespace);
            DueCopy {
                namespace: namespace.clone(),
                altered_uid: altered.map(|(uid, _)| uid.clone()),
                was_altered: altered.is_some_and(|(_, from)| from == inputs),
                repair: (self.versions.contains_key(namespace) || altered.is_some()).then(backoff),
            }
        };
        agreed.iter().filter(|namespace| !is_right(namespace)).map(due).collect()
    }

    /// For a write that changed only a copy's metadata.
    pub fn follow(&mut self, namespace: &str, from: &str, to: &str) {
        if let Some(version) = self.versions.get_mut(namespace).filter(|version| *version == from) {
            to.clone_into(version);
        }
    }

    /// Whether the copy in `namespace` is known to be right at that version.
    pub fn has(&self, namespace: &str, version: &str) -> bool {
        self.versions.get(namespace).is_some_and(|known| known == version)
    }

    /// What status says while no copy fails.
    pub fn digest(&self) -> String {
        digest::of_copies(&self.inputs, &self.versions)
    }

    /// Records the result of each due copy. `refused` are the namespaces that have not agreed.
    pub fn record(
        &mut self,
        results: impl Iterator<Item = (String, Result<SyncedCopy, FailedCopy>)>,
        refused: BTreeMap<String, Failure>,
        now: Instant,
    ) -> (Copied, Option<Failure>) {
        let mut failures = refused;
        let mut repaired = Vec::new();
        for (namespace, result) in results {
            match result {
                Ok(copy) => {
                    self.altered.remove(&namespace);
                    let was_right =
                        self.versions.insert(namespace.clone(), copy.resource_version).is_some();
                    if was_right && copy.was_written {
                        self.repairs.entry(namespace.clone()).or_default().record_repair(now);
                        repaired.push(namespace);
                    }
                }
                Err(FailedCopy { failure, altered_uid }) => {
                    if let Some(uid) = altered_uid {
                        let old = self
                            .altered
                            .insert(namespace.clone(), (uid.clone(), self.inputs.clone()));
                        // A new UID means that the altered copy was deleted and made again. Back off,
                        // or that would loop.
                        if old.is_some_and(|(old, _)| old != uid) {
                            self.repairs.entry(namespace.clone()).or_default().record_repair(now);
                        }
                    }
                    failures.insert(namespace, failure);
                }
            }
        }
        // A copy that failed keeps its old version in `self`, so that its next write is a repair.
        let mut right = self.versions.clone();
        right.retain(|namespace, _| !failures.contains_key(namespace));
        let status = Copies {
            synced: right.len() as i64,
            failed: failures.len() as i64,
            digest: digest::of_copies(&self.inputs, &right),
            without_consent: None,
        };
        (Copied { status, repaired }, summarise(failures))
    }
}

impl DueCopy {
    /// `cached` is our copy in that namespace, if the watch has seen one. `is_data_known` says that
    /// this copy has the data of the last sync.
    pub fn first_call<'a>(
        &self,
        status: &Status,
        is_data_known: bool,
        cached: Option<&'a SecretEntry>,
    ) -> FirstCall<'a> {
        // After a failure, someone else's Secret may be in the way of a create.
        let has_failed = status.copies.as_ref().is_some_and(|copies| copies.failed > 0);
        match cached {
            _ if self.altered_uid.is_some() => FirstCall::Read,
            Some(old @ SecretEntry { changed: Some(changed), is_all_ours: true, .. })
                if is_data_known =>
            {
                FirstCall::Overwrite(old, changed)
            }
            None if !has_failed && self.repair.is_none() => FirstCall::Create,
            _ => FirstCall::Read,
        }
    }
}

/// Whether the copies are as the last sync left them, and all were right then.
pub fn are_untouched(status: &Status, present: &Versions) -> bool {
    let last = status.secret.as_ref().zip(status.copies.as_ref());
    last.is_some_and(|(secret, copies)| copies.digest == digest::of_copies(&secret.inputs, present))
}

/// Returns the last status of the copies, for an object that failed to sync. Clean-up may have
/// removed some since, so `present` caps the count where it is known.
pub fn unchanged(status: &Status, present: Option<usize>) -> Option<Copied> {
    let mut copies = status.copies.clone()?;
    if let Some(present) = present {
        copies.synced = copies.synced.min(present as i64);
    }
    Some(Copied { status: copies, repaired: Vec::new() })
}

/// Combines the failures into one. A failed write's reason takes priority over a refusal's.
fn summarise(failures: BTreeMap<String, Failure>) -> Option<Failure> {
    let count = failures.len();
    let mut shown: Vec<_> = failures.into_values().collect();
    shown.sort_by_key(|failure| failure.reason == Reason::CopyRefused);
    shown.dedup();
    let more = if shown.len() > FAILURES_SHOWN {
        format!(" The first {FAILURES_SHOWN}:")
    } else {
        String::new()
    };
    shown.truncate(FAILURES_SHOWN);
    let details: Vec<_> = shown.iter().map(|failure| failure.message.as_str()).collect();
    let message = format!(
        "The Secret is up to date, but not {count} of its copies.{more} {}",
        details.join(" ")
    );
    let missing_permissions =
        shown.iter().flat_map(|failure| failure.missing_permissions.clone()).collect();
    Some(Failure { missing_permissions, ..Failure::new(shown.first()?.reason, message) })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::super::fixtures::{edited, written};
    use super::super::target;
    use super::*;

    /// As in "a=1 b=2".
    fn versions(text: &str) -> Versions {
        let pairs = text.split_whitespace().map(|pair| pair.split_once('=').unwrap());
        pairs.map(|(namespace, version)| (namespace.into(), version.into())).collect()
    }

    /// The status after the inputs "v1" were copied to `a` and `b`.
    fn status(failed: i64) -> Status {
        let copies = Copies {
            synced: 2,
            failed,
            without_consent: None,
            digest: digest::of_copies("v1", &versions("a=1 b=1")),
        };
        Status {
            secret: Some(target::record(&SecretEntry::default(), "v1")),
            copies: Some(copies),
            ..Status::default()
        }
    }

    /// Names the due copies among `a` and `b`, with a `!` for a repair.
    fn due(verified: &mut VerifiedCopies, inputs: &str, present: &str) -> String {
        let due =
            verified.due(&status(0), inputs, &["a".into(), "b".into()].into(), &versions(present));
        let name = |copy: &DueCopy| {
            format!("{}{}", copy.namespace, copy.repair.as_ref().map_or("", |_| "!"))
        };
        due.iter().map(name).collect::<Vec<_>>().join(" ")
    }

    fn running() -> VerifiedCopies {
        let mut verified = VerifiedCopies::default();
        due(&mut verified, "v1", "a=1 b=1");
        verified
    }

    #[test]
    fn which_copies_are_due() {
        let restarted = VerifiedCopies::default;
        #[rustfmt::skip]
        let rules = [
            ("nothing changed", running(), "v1", "a=1 b=1", ""),
            ("one was changed", running(), "v1", "a=1 b=2", "b!"),
            ("one was deleted", running(), "v1", "b=1", "a!"),
            ("the KamusSecret changed", running(), "v2", "a=1 b=1", "a b"),
            ("a restart", restarted(), "v1", "a=1 b=1", ""),
            ("one was changed during a restart", restarted(), "v1", "a=1 b=2", "a b"),
        ];
        for (case, mut verified, inputs, present, expected) in rules {
            assert_eq!(due(&mut verified, inputs, present), expected, "{case}");
        }
    }

    #[test]
    fn a_read_is_skipped_only_where_it_could_find_nothing_to_keep() {
        let copy = written(json!({}), "jobs/db", "");
        let changed = Changed::since(Default::default());
        let recorded =
            |copy| SecretEntry { changed: Some(changed.clone().into()), ..SecretEntry::of(copy) };
        let (ours, unrecorded) = (recorded(&copy), SecretEntry::of(&copy));
        let labelled = edited(&copy, json!({"metadata": {"labels": {"theirs": "1"}}}));
        let labelled = recorded(&labelled);
        let repair = || Some(RepairBackoff::default());
        #[rustfmt::skip]
        let rules = [
            ("a new namespace", None, None, false, 0, FirstCall::Create),
            ("a copy failed last time", None, None, false, 1, FirstCall::Read),
            ("it was deleted", None, repair(), false, 0, FirstCall::Read),
            ("new inputs", Some(&ours), None, true, 0, FirstCall::Overwrite(&ours, &changed)),
            ("new inputs, and no record of changes", Some(&unrecorded), None, true, 0, FirstCall::Read),
            ("new inputs, and another writer's label", Some(&labelled), None, true, 0, FirstCall::Read),
            ("it was changed", Some(&ours), repair(), false, 0, FirstCall::Read),
        ];
        for (case, cached, repair, is_data_known, failed, expected) in rules {
            let copy =
                DueCopy { namespace: "jobs".into(), repair, altered_uid: None, was_altered: false };
            assert_eq!(copy.first_call(&status(failed), is_data_known, cached), expected, "{case}");
        }
    }

    #[test]
    fn a_failed_copy_is_counted_and_stays_due_while_the_others_are_done() {
        let mut verified = running();
        assert_eq!(due(&mut verified, "v1", ""), "a! b!");
        let results = [
            ("a".into(), Ok(SyncedCopy { resource_version: "2".into(), was_written: true })),
            (
                "b".into(),
                Err(FailedCopy {
                    failure: Failure::new(Reason::Forbidden, "Quota."),
                    altered_uid: None,
                }),
            ),
        ];
        let refused = [("a-stranger".into(), Failure::new(Reason::CopyRefused, "No."))];
        let (copied, failure) =
            verified.record(results.into_iter(), refused.into(), Instant::now());

        assert_eq!((copied.status.synced, copied.status.failed), (1, 2));
        assert_eq!(copied.repaired, ["a"]);
        let message = "The Secret is up to date, but not 2 of its copies. Quota. No.";
        assert_eq!(failure, Some(Failure::new(Reason::Forbidden, message)));
        assert_eq!(due(&mut verified, "v1", "a=2"), "b!");
    }

    #[test]
    fn a_failing_object_counts_only_the_copies_that_are_left() {
        for (present, synced) in [(None, 2), (Some(1), 1), (Some(3), 2)] {
            assert_eq!(unchanged(&status(0), present).unwrap().status.synced, synced);
        }
    }
}
