//! What happens to the copies and merged keys of a deleted KamusSecret.

use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::api::core::v1::Secret;

use super::plan::{self, Plan};
use super::{merge, ownership};
use crate::cluster::SecretEntry;
use crate::resource::{KamusSecret, Mode};
use crate::types::object_id::ObjectId;

/// A deletion's propagation policy, which copies and merged keys follow.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Propagation {
    Cascade,
    /// With `--cascade=orphan`.
    Orphan,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Next {
    Wait(Duration),
    Propagate(Propagation),
}

/// What a KamusSecret's manifest says about the Secrets that the garbage collector won't remove.
#[derive(Debug, Clone, Copy)]
pub struct Footprint {
    pub has_copies: bool,
    merges: bool,
    propagation: Propagation,
}

impl Footprint {
    pub fn of(kamus_secret: &KamusSecret) -> Self {
        let orphans = kamus_secret.metadata.finalizers.iter().any(|name| name == "orphan");
        Self {
            has_copies: !kamus_secret.copy_to().is_empty(),
            merges: kamus_secret.mode() == Mode::Merge,
            propagation: if orphans { Propagation::Orphan } else { Propagation::Cascade },
        }
    }
}

/// How a KamusSecret was deleted, from its last state. `None` if it cannot have left anything
/// behind.
pub fn propagation(
    id: &ObjectId,
    last: Footprint,
    marked: &[Arc<SecretEntry>],
) -> Option<Propagation> {
    // A write may still be in flight, so the manifest counts too.
    let may_leave_something = last.merges
        || last.has_copies
        || marked.iter().any(|entry| entry.is_copy_of(id) || entry.merger(id).is_some());
    may_leave_something.then_some(last.propagation)
}

/// `seen` is the deletion's policy, if a watch delivered the deletion. Otherwise a restore may be
/// under way, so the orphans get the rest of their grace period.
pub fn next(
    kamus_secret: &ObjectId,
    marked: &[Arc<SecretEntry>],
    seen: Option<Propagation>,
    grace_left: Option<Duration>,
) -> Next {
    // Only an orphaning delete leaves the target behind, without its owner.
    let is_orphaned_target = |entry: &Arc<SecretEntry>| {
        entry.kamus_secret.as_ref() == Some(kamus_secret)
            && !entry.is_copy_of(kamus_secret)
            && !entry.keep
            && entry.owner_uid.is_none()
    };
    match (seen, grace_left) {
        // The deletion came before the other Secrets could be marked as last copies too.
        _ if marked.iter().any(|entry| entry.is_last_copy_of(kamus_secret)) => {
            Next::Propagate(Propagation::Orphan)
        }
        (Some(propagation), _) => Next::Propagate(propagation),
        (None, Some(rest)) => Next::Wait(rest),
        (None, None) if marked.iter().any(is_orphaned_target) => {
            Next::Propagate(Propagation::Orphan)
        }
        (None, None) => Next::Propagate(Propagation::Cascade),
    }
}

/// Returns the write for one Secret, decided again on the live Secret, since the watch may lag.
pub fn plan(kamus_secret: &ObjectId, live: &Secret, propagation: Propagation) -> Option<Plan> {
    let entry = SecretEntry::of(live);
    let is_our_copy = entry.is_copy_of(kamus_secret) && ownership::is_ours(kamus_secret, live);
    match propagation {
        _ if entry.is_last_copy_of(kamus_secret) => None,
        Propagation::Orphan if is_our_copy => {
            Some(Plan::Update { secret: plan::kept(kamus_secret, live), changes_owners: false })
        }
        Propagation::Cascade if is_our_copy => Some(Plan::Delete(entry)),
        // In another namespace, a merge record belongs to a local KamusSecret of the same name.
        _ if entry.id.namespace != kamus_secret.namespace => None,
        Propagation::Orphan => merge::remark(live, &kamus_secret.name, |merger| merger.keep = true),
        Propagation::Cascade => merge::undo(live, &kamus_secret.name),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::super::fixtures::{
        controlled_by, edited, entries, id, kamus_secret, merged, result, values, written,
    };
    use super::Propagation::{Cascade, Orphan};
    use super::*;

    fn copy() -> Secret {
        written(json!({}), "jobs/db", "a=1")
    }

    #[test]
    fn which_deletions_are_remembered() {
        let target = written(json!({}), "shop/db", "");
        #[rustfmt::skip]
        let rules = [
            ("only a target, which the garbage collector takes", json!({}), vec![target], None),
            ("a copy", json!({}), vec![copy()], Some(Cascade)),
            ("a copy that may be in flight", json!({"copyTo": ["jobs"]}), vec![], Some(Cascade)),
            ("a merge that may be in flight", json!({"target": {"mode": "Merge"}}), vec![], Some(Cascade)),
            ("--cascade=orphan", json!({"metadata": {"finalizers": ["orphan"]}}), vec![copy()], Some(Orphan)),
        ];
        for (case, fields, marked, expected) in rules {
            assert_eq!(
                propagation(&id(), Footprint::of(&kamus_secret(fields)), &entries(&marked)),
                expected,
                "{case}"
            );
        }
    }

    #[test]
    fn only_an_unseen_deletion_gets_the_grace_period() {
        let hour = Duration::from_secs(3600);
        let orphaned = edited(
            &written(json!({}), "shop/db", ""),
            json!({"metadata": {"ownerReferences": null}}),
        );
        let kept = written(json!({"target": {"onDelete": "Keep"}}), "shop/old", "");
        #[rustfmt::skip]
        let rules = [
            ("seen", vec![copy()], Some(Cascade), Some(hour), Next::Propagate(Cascade)),
            ("seen, and orphaning", vec![copy()], Some(Orphan), Some(hour), Next::Propagate(Orphan)),
            ("unseen", vec![copy()], None, Some(hour), Next::Wait(hour)),
            ("unseen, after the grace", vec![copy()], None, None, Next::Propagate(Cascade)),
            ("unseen, and its target lost its owner", vec![copy(), orphaned], None, None, Next::Propagate(Orphan)),
            ("unseen, beside a kept Secret", vec![copy(), kept], None, None, Next::Propagate(Cascade)),
        ];
        for (case, marked, seen, grace_left, expected) in rules {
            assert_eq!(next(&id(), &entries(&marked), seen, grace_left), expected, "{case}");
        }
    }

    #[test]
    fn a_cascade_removes_only_what_is_ours() {
        assert_eq!(plan(&id(), &copy(), Cascade).unwrap().verb(), "delete");
        assert_eq!(values(&result(plan(&id(), &merged("Delete"), Cascade).unwrap())), "theirs=1");
        assert!(
            plan(&id(), &controlled_by(&copy(), "example.com/v1", "Other", "db"), Cascade)
                .is_none()
        );
        assert!(plan(&ObjectId::new("jobs", "db"), &merged("Delete"), Cascade).is_none());
    }

    #[test]
    fn an_orphaning_delete_marks_the_data_to_stay() {
        for live in [copy(), merged("Delete")] {
            assert!(SecretEntry::of(&live).goes_with(&id()));
            let kept = result(plan(&id(), &live, Orphan).unwrap());
            assert!(!SecretEntry::of(&kept).goes_with(&id()));
            assert_eq!(values(&kept), values(&live));
        }
    }
}
