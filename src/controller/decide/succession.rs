//! A KamusSecret that adopts another's Secret waits as its second owner, so that the garbage
//! collector spares the Secret when the first owner goes. If both wrote the Secret, they would keep
//! overwriting each other.

use k8s_openapi::api::core::v1::Secret;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use kube::ResourceExt;

use super::ownership::{self, is_controller, is_kamus_secret};
use super::plan::{Plan, owner_reference};
use crate::cluster::SecretEntry;
use crate::resource::mark::Mark;
use crate::resource::{KamusSecret, Mode};
use crate::types::object_id::ObjectId;

/// The other KamusSecret of its namespace that `live` belongs to, if `kamus_secret` would adopt it.
pub fn predecessor(kamus_secret: &KamusSecret, live: &Secret) -> Option<ObjectId> {
    let id = kamus_secret.id();
    let may_adopt = kamus_secret.adopts()
        && kamus_secret.mode() == Mode::Own
        && live.metadata.deletion_timestamp.is_none();
    if !may_adopt || ownership::claim(&id, live).is_ok() {
        return None;
    }
    match live.owner_references().iter().find(|owner| is_controller(owner)) {
        Some(owner) => is_kamus_secret(owner).then(|| ObjectId::new(&id.namespace, &owner.name)),
        None => Some(Mark::on(live)?.kamus_secret).filter(|other| other.namespace == id.namespace),
    }
}

/// Whether `predecessor` would still write `secret`.
pub fn still_owns(predecessor: &KamusSecret, secret: &ObjectId) -> bool {
    predecessor.unreadable
        || (predecessor.mode() == Mode::Own && predecessor.target_id() == *secret)
}

/// A Secret with no owner is in no danger, and would be deleted with a successor that became its
/// only owner.
pub fn wait(successor: &KamusSecret, live: &Secret) -> Plan {
    let owners = live.owner_references();
    if !owners.iter().any(is_controller)
        || owners.iter().any(|owner| owner.uid == successor.metadata.uid)
    {
        return Plan::Keep(SecretEntry::of(live));
    }
    let mut secret = live.clone();
    let second = OwnerReference {
        controller: None,
        block_owner_deletion: None,
        ..owner_reference(successor)
    };
    secret.owner_references_mut().push(second);
    Plan::Update { secret, changes_owners: true }
}

/// Gives a copy of `predecessor` to `successor`, and leaves its data as it is.
pub fn pass_copy(live: &Secret, predecessor: &ObjectId, successor: &ObjectId) -> Option<Plan> {
    if !ownership::is_ours(predecessor, live) {
        return None;
    }
    let mark = Mark::on(live)?;
    let mut secret = live.clone();
    Mark { kamus_secret: successor.clone(), ..mark }.put_on(&mut secret);
    Some(Plan::Update { secret, changes_owners: false })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::super::fixtures::{kamus_secret, result, written};
    use super::super::plan;
    use super::*;

    #[test]
    fn a_successor_is_an_owner_only_beside_its_predecessor() {
        let metadata = json!({"name": "new", "uid": "new"});
        let new = kamus_secret(
            json!({"metadata": metadata, "target": {"name": "db", "adopt": "IfIdentical"}}),
        );
        let (old, owned) = (kamus_secret(json!({})), written(json!({}), "shop/db", ""));
        let kept = written(json!({"target": {"onDelete": "Keep"}}), "shop/db", "");
        assert_eq!(
            [&owned, &kept].map(|live| predecessor(&new, live)),
            [Some(old.id()), Some(old.id())]
        );
        assert_eq!(wait(&new, &kept).verb(), "keep");

        let shared = result(wait(&new, &owned));
        assert!(SecretEntry::of(&shared).has_successor && ownership::is_ours(&old.id(), &shared));
        assert_eq!(wait(&new, &shared).verb(), "keep");
        let last_copy = result(plan::remark(&old, &shared, |mark| mark.last_copy = true).unwrap());
        assert_eq!(last_copy.owner_references(), []);
    }
}
