//! The changes that need no plaintext: applying `onDelete`, and removing what is no longer wanted.

use std::collections::BTreeSet;
use std::sync::Arc;

use k8s_openapi::api::core::v1::Secret;

use super::plan::{self, Plan};
use super::{last_copy, merge, ownership};
use crate::cluster::SecretEntry;
use crate::cluster::events::Event;
use crate::resource::KamusSecret;
use crate::types::names::is_dns_subdomain;
use crate::types::object_id::ObjectId;

/// What to do to a Secret that bears a KamusSecret's mark.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum CleanupAction {
    SetOnDelete,
    Delete,
    Unmerge,
}

pub type Cleanup = Vec<(ObjectId, CleanupAction)>;

/// What the watches show of one KamusSecret's Secrets.
pub struct Observed<'a> {
    /// The KamusSecret's target, its copies, and the Secrets that hold its merged keys.
    pub marked: &'a [Arc<SecretEntry>],
    /// Where copies may stay. `None` if that is not known.
    pub allowed_namespaces: Option<&'a BTreeSet<String>>,
}

impl Observed<'_> {
    fn is_unwanted_copy(&self, entry: &SecretEntry, kamus_secret: &ObjectId) -> bool {
        entry.is_copy_of(kamus_secret)
            && self.allowed_namespaces.is_some_and(|allowed| !allowed.contains(&entry.id.namespace))
    }
}

/// What must happen even while the manifest is invalid, decryption fails, or the KamusSecret is
/// suspended.
pub fn before_sync(
    kamus_secret: &KamusSecret,
    observed: &Observed<'_>,
    target_is_watched: bool,
) -> Cleanup {
    let id = kamus_secret.id();
    let target = kamus_secret.target_id();
    // Only `onDelete` needs a valid target. Consent doesn't come from the manifest, so its
    // withdrawal counts either way.
    let has_target = !kamus_secret.unreadable && is_dns_subdomain(&target.name);
    // `Keep` loses nothing, so it always applies. `Delete` waits while the object is suspended, and
    // spares what was kept under an earlier name.
    let on_delete = |is_kept: bool, has_current_name: bool| {
        let applies = kamus_secret.keeps_on_delete()
            || (has_current_name && kamus_secret.suspend != Some(true));
        (has_target && applies && is_kept != kamus_secret.keeps_on_delete())
            .then_some(CleanupAction::SetOnDelete)
    };
    let mut cleanup = actions(observed, |entry| match entry.merger(&id) {
        // Unlike a copy, merged keys have no original. The Secret's owner can still remove them.
        Some(merger) if !merger.has_consent && !merger.last_copy => Some(CleanupAction::Unmerge),
        Some(merger) => on_delete(merger.keep, entry.id == target),
        None if observed.is_unwanted_copy(entry, &id) => Some(CleanupAction::Delete),
        None => on_delete(entry.keep, entry.id.name == target.name),
    });
    // A Secret that Kamus made has an owner, but not the label that our watch selects.
    if kamus_secret.keeps_on_delete() && !target_is_watched {
        let unmarked = last_copy::unmarked_target(kamus_secret);
        cleanup.extend(unmarked.map(|target| (target, CleanupAction::SetOnDelete)));
    }
    cleanup
}

/// Runs once the target is in sync. Copies that have left `copyTo` are deleted, and Secrets under
/// an earlier `target.name` follow `onDelete`.
pub fn after_sync(kamus_secret: &KamusSecret, observed: &Observed<'_>) -> Cleanup {
    let id = kamus_secret.id();
    let name = kamus_secret.target_id().name.clone();
    let is_passed_on = |old: &SecretEntry| {
        observed.marked.iter().any(|target| target.has_successor && target.id.name == old.id.name)
    };
    let has_new_copy = |old: &SecretEntry| {
        let renamed = ObjectId::new(&old.id.namespace, &name);
        observed.marked.iter().any(|new| new.id == renamed && new.is_copy_of(&id))
    };
    actions(observed, |entry| match entry.merger(&id) {
        None if observed.is_unwanted_copy(entry, &id) => Some(CleanupAction::Delete),
        _ if entry.id.name == name || kamus_secret.keeps_on_delete() => None,
        _ if entry.is_last_copy_of(&id) || is_passed_on(entry) => None,
        Some(merger) => (!merger.keep).then_some(CleanupAction::Unmerge),
        None if entry.is_copy_of(&id) => {
            (!entry.keep && has_new_copy(entry)).then_some(CleanupAction::Delete)
        }
        None => (entry.owner_uid.as_ref() == Some(&kamus_secret.metadata.uid))
            .then_some(CleanupAction::Delete),
    })
}

/// Returns the write for an action, decided again on the live Secret, since the watch may lag.
pub fn plan(action: CleanupAction, kamus_secret: &KamusSecret, live: &Secret) -> Option<Plan> {
    let name = &kamus_secret.metadata.name;
    let keep = kamus_secret.keeps_on_delete();
    let is_ours = ownership::is_ours(&kamus_secret.id(), live);
    match action {
        CleanupAction::Unmerge => merge::undo(live, name),
        CleanupAction::SetOnDelete if is_ours => {
            plan::remark(kamus_secret, live, |mark| mark.keep = keep)
        }
        CleanupAction::SetOnDelete => merge::remark(live, name, |merger| merger.keep = keep),
        CleanupAction::Delete => Some(SecretEntry::of(live))
            .filter(|entry| is_ours && !entry.has_successor)
            .map(Plan::Delete),
    }
}

/// The Event for the actions that succeeded, if any removed something.
pub fn event<'a>(done: impl Iterator<Item = &'a (ObjectId, CleanupAction)>) -> Option<Event> {
    let removed = done.filter_map(|(secret, action)| match action {
        CleanupAction::Delete => Some(format!("Secret {secret}")),
        CleanupAction::Unmerge => Some(format!("its keys in Secret {secret}")),
        CleanupAction::SetOnDelete => None,
    });
    let removed = removed.collect::<Vec<_>>().join(", ");
    let note = format!("Removed what is no longer wanted, or no longer agreed to: {removed}.");
    (!removed.is_empty()).then(|| Event::normal("Removed", note))
}

fn actions(
    observed: &Observed<'_>,
    action: impl Fn(&SecretEntry) -> Option<CleanupAction>,
) -> Cleanup {
    observed.marked.iter().filter_map(|entry| Some((entry.id.clone(), action(entry)?))).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::super::fixtures::{
        annotated, controlled_by, entries, foreign, kamus_secret, merged, result, values, written,
    };
    use super::*;
    use crate::resource::mark::ALLOW_MERGE;

    fn keep() -> Value {
        json!({"target": {"onDelete": "Keep"}})
    }

    fn secret(place: &str) -> Secret {
        written(json!({}), place, "a=1")
    }

    fn kept(place: &str) -> Secret {
        written(keep(), place, "a=1")
    }

    /// As in "Delete jobs/db". Copies may stay in `jobs` alone.
    fn describe(marked: &[Secret], decide: impl Fn(&Observed<'_>) -> Cleanup) -> String {
        let allowed = ["jobs".into()].into();
        let cleanup =
            decide(&Observed { marked: &entries(marked), allowed_namespaces: Some(&allowed) });
        cleanup.iter().map(|(id, action)| format!("{action:?} {id}")).collect::<Vec<_>>().join(", ")
    }

    #[test]
    fn what_is_done_before_a_sync() {
        let merge = json!({"target": {"mode": "Merge"}});
        let suspended = json!({"suspend": true});
        let suspended_keep = json!({"suspend": true, "target": {"onDelete": "Keep"}});
        #[rustfmt::skip]
        let rules = [
            ("all is as asked", json!({}), vec![secret("shop/db"), secret("jobs/db")], ""),
            ("Keep is new", keep(), vec![secret("shop/db"), secret("jobs/db")], "SetOnDelete shop/db, SetOnDelete jobs/db"),
            ("Keep is gone", json!({}), vec![kept("shop/db")], "SetOnDelete shop/db"),
            ("Keep is new while suspended", suspended_keep, vec![secret("shop/db")], "SetOnDelete shop/db"),
            ("Keep is gone while suspended", suspended.clone(), vec![kept("shop/db")], ""),
            ("kept under an earlier name", json!({}), vec![kept("shop/old")], ""),
            ("a namespace withdrew consent", suspended, vec![secret("web/db")], "Delete web/db"),
            ("so it did for a kept copy", keep(), vec![kept("web/db")], "Delete web/db"),
            ("a merge is as asked", merge.clone(), vec![merged("Delete")], ""),
            ("a merge is no longer kept", merge.clone(), vec![merged("Keep")], "SetOnDelete shop/db"),
            ("a merge lost consent", merge, vec![annotated(&merged("Keep"), ALLOW_MERGE, "")], "Unmerge shop/db"),
            ("target.name is invalid", json!({"target": {"name": "A"}}), vec![kept("shop/db"), secret("jobs/db"), secret("web/db")], "Delete web/db"),
        ];
        for (case, fields, marked, expected) in rules {
            let kamus_secret = kamus_secret(fields);
            assert_eq!(
                describe(&marked, |observed| before_sync(&kamus_secret, observed, true)),
                expected,
                "{case}"
            );
        }
    }

    #[test]
    fn keep_reaches_a_secret_that_kamus_made() {
        for (fields, expected) in [(keep(), "SetOnDelete shop/db"), (json!({}), "")] {
            let kamus_secret = kamus_secret(fields);
            assert_eq!(
                describe(&[], |observed| before_sync(&kamus_secret, observed, false)),
                expected
            );
        }
    }

    #[test]
    fn what_is_done_after_a_sync() {
        let renamed = json!({"target": {"name": "new"}});
        let renamed_keep = json!({"target": {"name": "new", "onDelete": "Keep"}});
        let recreated =
            controlled_by(&secret("shop/db"), "soluto.com/v1alpha2", "KamusSecret", "db");
        #[rustfmt::skip]
        let rules = [
            ("all is as asked", json!({}), vec![secret("shop/db"), secret("jobs/db")], ""),
            ("a copy left copyTo", keep(), vec![kept("web/db")], "Delete web/db"),
            ("renamed", renamed.clone(), vec![secret("shop/db"), secret("shop/new")], "Delete shop/db"),
            ("renamed, with Keep", renamed_keep, vec![kept("shop/db")], ""),
            ("renamed, and the old one was kept", renamed.clone(), vec![kept("shop/db")], ""),
            ("renamed, and the old one is an earlier object's", renamed.clone(), vec![recreated], ""),
            ("renamed, with no new copy yet", renamed.clone(), vec![secret("jobs/db")], ""),
            ("renamed, with the new copy", renamed.clone(), vec![secret("jobs/db"), secret("jobs/new")], "Delete jobs/db"),
            ("a merge moved on", renamed.clone(), vec![merged("Delete")], "Unmerge shop/db"),
            ("a kept merge moved on", renamed, vec![merged("Keep")], ""),
        ];
        for (case, fields, marked, expected) in rules {
            let kamus_secret = kamus_secret(fields);
            assert_eq!(
                describe(&marked, |observed| after_sync(&kamus_secret, observed)),
                expected,
                "{case}"
            );
        }
    }

    #[test]
    fn no_copy_goes_while_consent_is_unknown() {
        let observed = Observed { marked: &entries([&secret("web/db")]), allowed_namespaces: None };
        let kamus_secret = kamus_secret(json!({}));
        assert_eq!(before_sync(&kamus_secret, &observed, true), []);
        assert_eq!(after_sync(&kamus_secret, &observed), []);
    }

    #[test]
    fn an_action_spares_a_secret_that_is_no_longer_ours() {
        let kamus_secret = kamus_secret(keep());
        for action in [CleanupAction::Delete, CleanupAction::Unmerge, CleanupAction::SetOnDelete] {
            assert!(plan(action, &kamus_secret, &foreign("a=1")).is_none(), "{action:?}");
        }
        assert_eq!(
            plan(CleanupAction::Delete, &kamus_secret, &secret("web/db")).unwrap().verb(),
            "delete"
        );
    }

    #[test]
    fn keep_drops_the_owner_and_leaves_the_data() {
        let secret = result(
            plan(CleanupAction::SetOnDelete, &kamus_secret(keep()), &secret("shop/db")).unwrap(),
        );
        let entry = SecretEntry::of(&secret);
        assert_eq!((entry.keep, entry.owner_uid), (true, None));
        assert_eq!(values(&secret), "a=1");
    }
}
