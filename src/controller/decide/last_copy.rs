//! While a Secret could not be made again, deleting its KamusSecret removes none of its data.

use std::collections::BTreeSet;
use std::sync::Arc;

use k8s_openapi::api::core::v1::Secret;

use super::plan::{self, Plan};
use super::{merge, ownership};
use crate::cluster::SecretEntry;
use crate::resource::mark::{Mark, Merged};
use crate::resource::{Failure, KamusSecret, Mode, Reason};
use crate::types::names::is_dns_subdomain;
use crate::types::object_id::ObjectId;
use crate::util::text::abbreviate;

/// The Secrets among `marked` whose mark must change to `is_last_copy`. A Secret under an earlier
/// name stays the last copy: it was not made from the values that open now.
pub fn due(
    kamus_secret: &KamusSecret,
    marked: &[Arc<SecretEntry>],
    is_last_copy: bool,
) -> Vec<ObjectId> {
    let (id, target) = (kamus_secret.id(), kamus_secret.target_id());
    let is_due = |entry: &&Arc<SecretEntry>| {
        entry.is_last_copy_of(&id) != is_last_copy && (is_last_copy || entry.id.name == target.name)
    };
    marked.iter().filter(is_due).map(|entry| entry.id.clone()).collect()
}

/// The target of an object that has never synced, which Kamus may have made.
pub fn unmarked_target(kamus_secret: &KamusSecret) -> Option<ObjectId> {
    let was_synced = kamus_secret.status.as_ref().is_some_and(|status| status.secret.is_some());
    let target = kamus_secret.target_id();
    let has_target = !kamus_secret.unreadable && is_dns_subdomain(&target.name);
    (has_target && !was_synced && kamus_secret.mode() == Mode::Own).then_some(target)
}

/// Returns the write, decided again on the live Secret. It leaves the data as it is.
pub fn plan(kamus_secret: &KamusSecret, live: &Secret, is_last_copy: bool) -> Option<Plan> {
    // With no record of what the Secret was made from, the manifest may open and still lack some of
    // the Secret's keys.
    let has_record =
        kamus_secret.status.as_ref().is_some_and(|status| status.opened_with.is_some());
    if !is_last_copy && !has_record && keep_keys(kamus_secret, live).is_err() {
        None
    } else if ownership::is_ours(&kamus_secret.id(), live) {
        plan::remark(kamus_secret, live, |mark| mark.last_copy = is_last_copy)
    } else {
        merge::remark(live, &kamus_secret.metadata.name, |merger| merger.last_copy = is_last_copy)
    }
}

/// Refuses a manifest that would drop a key of a last copy. A new value for a key replaces the old.
pub fn keep_keys(kamus_secret: &KamusSecret, live: &Secret) -> Result<(), Failure> {
    let merger = Merged::on(live).mergers.remove(&kamus_secret.metadata.name);
    let is_last_copy = match &merger {
        Some(merger) => merger.last_copy,
        None => Mark::on(live).is_some_and(|mark| mark.last_copy),
    };
    if !is_last_copy {
        return Ok(());
    }
    let is_ours = |key: &String| merger.as_ref().is_none_or(|merger| merger.keys.contains(key));
    let values = kamus_secret.values().map(|(key, _)| key);
    let templates = kamus_secret.templates.iter().flatten().map(|(key, _)| key.as_str());
    let kept: BTreeSet<_> = values.chain(templates).collect();
    let keys = live.data.iter().flatten().map(|(key, _)| key);
    let dropped = keys.filter(|key| !kept.contains(key.as_str()) && is_ours(key));
    let dropped = Vec::from_iter(dropped.cloned());
    if dropped.is_empty() {
        return Ok(());
    }
    let message = format!(
        "Secret {} is the last copy of keys that this manifest would drop. Seal them again from the \
         Secret, or remove them from it if they are unused: {}",
        kamus_secret.target_id(),
        abbreviate(&dropped),
    );
    Err(Failure::new(Reason::Conflict, message))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::super::cleanup::{self, CleanupAction};
    use super::super::fixtures::{
        entries, foreign, id, kamus_secret, merged, result, values, written,
    };
    use super::*;

    fn marked_as(is_last_copy: bool, live: &Secret) -> Secret {
        let keys = live.data.iter().flatten().map(|(key, _)| (key.clone(), json!("")));
        let fields = json!({"stringData": serde_json::Map::from_iter(keys)});
        result(plan(&kamus_secret(fields), live, is_last_copy).unwrap())
    }

    #[test]
    fn nothing_of_a_last_copy_goes_and_all_is_as_before_once_the_key_is_back() {
        let kept = written(json!({"target": {"onDelete": "Keep"}}), "shop/db", "a=1");
        let [target, copy] = ["shop/db", "jobs/db"].map(|place| written(json!({}), place, "a=1"));
        for live in [target, copy, kept, merged("Delete")] {
            let last = marked_as(true, &live);
            let entry = SecretEntry::of(&last);
            assert!(entry.owner_uid.is_none() && !entry.goes_with(&id()));
            assert_eq!(values(&last), values(&live));
            assert!(marked_as(false, &last) == live);
        }
        assert!(plan(&kamus_secret(json!({})), &foreign("a=1"), true).is_none());
    }

    #[test]
    fn a_change_of_on_delete_gives_a_last_copy_no_owner() {
        let last =
            marked_as(true, &written(json!({"target": {"onDelete": "Keep"}}), "shop/db", ""));
        let changed = cleanup::plan(CleanupAction::SetOnDelete, &kamus_secret(json!({})), &last);
        assert_eq!(SecretEntry::of(&result(changed.unwrap())).owner_uid, None);
    }

    #[test]
    fn a_secret_under_an_earlier_name_stays_the_last_copy() {
        let last = ["shop/db", "shop/old"].map(|at| marked_as(true, &written(json!({}), at, "")));
        assert_eq!(due(&kamus_secret(json!({})), &entries(&last), false), [id()]);
    }
}
