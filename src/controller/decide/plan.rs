//! The one write, if any, that makes a Secret right.

use std::collections::BTreeSet;

use k8s_openapi::api::core::v1::Secret;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use kube::ResourceExt;

use super::adoption;
use super::ownership::{is_controller, is_kamus_secret, is_ours, names_kamus_secret};
use super::pruning::mark_and_shield;
use crate::cluster::SecretEntry;
use crate::cluster::resources::{FINALIZERS, SECRETS};
use crate::resource::mark::{self, Mark};
use crate::resource::{API_VERSION, KIND, KamusSecret, Permission, Strings, Unsealed};
use crate::types::object_id::ObjectId;

/// Not `Debug`, because `Secret`'s `Debug` prints its data.
pub enum Plan {
    Keep(SecretEntry),
    Create(Secret),
    Update {
        secret: Secret,
        changes_owners: bool,
    },
    /// Kubernetes cannot change a Secret's type, nor the data of an immutable one.
    Replace {
        old: SecretEntry,
        new: Secret,
    },
    Delete(SecretEntry),
}

impl Plan {
    /// The Secret that the plan sends, if any.
    pub fn secret(&self) -> Option<&Secret> {
        match self {
            Self::Create(secret)
            | Self::Update { secret, .. }
            | Self::Replace { new: secret, .. } => Some(secret),
            Self::Keep(_) | Self::Delete(_) => None,
        }
    }

    pub fn secret_mut(&mut self) -> Option<&mut Secret> {
        match self {
            Self::Create(secret)
            | Self::Update { secret, .. }
            | Self::Replace { new: secret, .. } => Some(secret),
            Self::Keep(_) | Self::Delete(_) => None,
        }
    }

    /// The write's name in messages and metrics.
    pub fn verb(&self) -> &'static str {
        match self {
            Self::Keep(_) => "keep",
            Self::Create(_) => "create",
            Self::Update { .. } => "update",
            Self::Replace { .. } => "replace",
            Self::Delete(_) => "delete",
        }
    }

    /// With OwnerReferencesPermissionEnforcement, as on OpenShift, `blockOwnerDeletion` takes `update`
    /// on the owner's finalizers, and a change of owners takes `delete` on the Secret.
    pub fn permissions(&self, namespace: &str) -> Vec<Permission> {
        let (verbs, sets_owners_of): (&[_], _) = match self {
            Self::Keep(_) => (&[], None),
            Self::Create(secret) => (&["create"], Some(secret)),
            Self::Update { changes_owners: false, .. } => (&["update"], None),
            Self::Update { secret, .. } => (&["update", "delete"], Some(secret)),
            Self::Replace { new, .. } => (&["create", "delete"], Some(new)),
            Self::Delete(_) => (&["delete"], None),
        };
        let is_owned = sets_owners_of
            .is_some_and(|secret| secret.owner_references().iter().any(is_controller));
        let on_secrets = verbs.iter().map(|verb| SECRETS.permission(verb, namespace));
        on_secrets.chain(is_owned.then(|| FINALIZERS.permission("update", namespace))).collect()
    }
}

/// For a Secret whose data is all ours: the target, or a copy.
pub fn converge(
    kamus_secret: &KamusSecret,
    unsealed: &Unsealed,
    id: &ObjectId,
    live: Option<&Secret>,
) -> Plan {
    let mut wanted = wanted_secret(kamus_secret, unsealed, id, live);
    let Some(live) = live else { return Plan::Create(wanted) };

    let old = SecretEntry::of(live);
    let old_mark = Mark::on(live).unwrap_or_default();

    // The API server leaves out an empty map.
    let same_data = wanted.data.iter().flatten().eq(live.data.iter().flatten());
    let becomes_mutable = old_mark.immutable && !unsealed.spec.immutable;
    if wanted.type_ != live.type_
        || (live.immutable == Some(true) && (!same_data || becomes_mutable))
    {
        return Plan::Replace { old, new: wanted };
    }

    wanted.immutable = wanted.immutable.or(live.immutable);
    let changes_owners = wanted.owner_references() != live.owner_references();
    if same_data
        && !changes_owners
        && wanted.immutable == live.immutable
        && wanted.labels() == live.labels()
        && wanted.annotations() == live.annotations()
    {
        return Plan::Keep(old);
    }
    if Mark::on(&wanted).is_some_and(|mark| mark.adopted != old_mark.adopted) {
        adoption::drop_field_managers(&mut wanted);
    }
    wanted.metadata.finalizers.clone_from(&live.metadata.finalizers);
    Plan::Update { secret: in_place_of(&old, wanted), changes_owners }
}

/// For a Secret that holds nothing of anyone else's, and so needn't be read first.
pub fn overwrite(kamus_secret: &KamusSecret, unsealed: &Unsealed, old: &SecretEntry) -> Plan {
    Plan::Update {
        secret: in_place_of(old, wanted_secret(kamus_secret, unsealed, &old.id, None)),
        changes_owners: false,
    }
}

/// Changes the mark and the owner that follows from it, and leaves the data as it is. `live` must be
/// ours.
pub fn remark(
    kamus_secret: &KamusSecret,
    live: &Secret,
    change: impl FnOnce(&mut Mark),
) -> Option<Plan> {
    let mut mark = mark_of(&kamus_secret.id(), live);
    change(&mut mark);
    let mut secret = live.clone();
    *secret.owner_references_mut() = owners(kamus_secret, &mark, live.owner_references());
    mark_and_shield(&mut secret, mark);
    let changes_owners = secret.owner_references() != live.owner_references();
    (secret.metadata != live.metadata).then_some(Plan::Update { secret, changes_owners })
}

/// Returns `live`, marked to be kept when `kamus_secret` is deleted.
pub fn kept(kamus_secret: &ObjectId, live: &Secret) -> Secret {
    let mut secret = live.clone();
    Mark { keep: true, ..mark_of(kamus_secret, live) }.put_on(&mut secret);
    secret
}

/// A Secret that Kamus made has no mark yet, and gets a new one.
fn mark_of(kamus_secret: &ObjectId, live: &Secret) -> Mark {
    let secret = SecretEntry::of(live).id;
    Mark { kamus_secret: kamus_secret.clone(), secret, ..Mark::on(live).unwrap_or_default() }
}

fn in_place_of(old: &SecretEntry, mut new: Secret) -> Secret {
    new.metadata.uid = Some(old.uid.clone());
    new.metadata.resource_version = Some(old.resource_version.clone());
    new
}

fn wanted_secret(
    kamus_secret: &KamusSecret,
    unsealed: &Unsealed,
    id: &ObjectId,
    live: Option<&Secret>,
) -> Secret {
    let spec = &unsealed.spec;
    let mut secret = unsealed.to_secret();
    let old = live.and_then(Mark::on).unwrap_or_default();
    let is_theirs =
        live.is_some_and(|live| !is_ours(&kamus_secret.id(), live) && Mark::on(live).is_none());
    let mark = Mark {
        kamus_secret: kamus_secret.id(),
        secret: id.clone(),
        labels: spec.labels.keys().cloned().collect(),
        annotations: spec.annotations.keys().cloned().collect(),
        immutable: spec.immutable,
        keep: kamus_secret.keeps_on_delete(),
        last_copy: false,
        adopted: kamus_secret.adopts() && (old.adopted || is_theirs),
        changed: old.changed,
    };
    let moving = if old.adopted || mark.adopted { live } else { None };
    let moving = moving.map(|live| adoption::without_old_writer(live, !mark.adopted));
    if let Some(live) = moving.as_ref().or(live) {
        keep_foreign(secret.labels_mut(), live.labels(), &old.labels);
        keep_foreign(secret.annotations_mut(), live.annotations(), &old.annotations);
        // Merged keys are dropped with the rest of the old data, so drop their record too.
        secret.annotations_mut().remove(mark::MERGED);
    }
    secret.metadata.namespace = Some(id.namespace.clone());
    let live_owners = live.map_or(&[][..], Secret::owner_references);
    *secret.owner_references_mut() = owners(kamus_secret, &mark, live_owners);
    mark_and_shield(&mut secret, mark);
    secret
}

/// Keeps the labels or annotations of other writers: those that our last mark doesn't list.
fn keep_foreign(wanted: &mut Strings, live: &Strings, set_by_us: &BTreeSet<String>) {
    for (key, value) in live.iter().filter(|(key, _)| !set_by_us.contains(*key)) {
        wanted.entry(key.clone()).or_insert_with(|| value.clone());
    }
}

/// Puts our reference where the old controller's was. Admission counts even reordering as a change
/// of owners, which needs `delete`.
fn owners(kamus_secret: &KamusSecret, mark: &Mark, live: &[OwnerReference]) -> Vec<OwnerReference> {
    // An owner cannot be in another namespace.
    if mark.secret.namespace != kamus_secret.metadata.namespace {
        return live.to_vec();
    }
    let is_replaced = |owner: &OwnerReference| {
        is_controller(owner) || names_kamus_secret(owner, &kamus_secret.id())
    };
    let mut owners: Vec<_> = live.iter().filter(|owner| !is_replaced(owner)).cloned().collect();
    if mark.keep || mark.last_copy {
        // A successor would be left as the only owner.
        owners.retain(|owner| !is_kamus_secret(owner));
    } else {
        let position = live.iter().position(is_replaced).unwrap_or(owners.len());
        owners.insert(position, owner_reference(kamus_secret));
    }
    owners
}

pub fn owner_reference(kamus_secret: &KamusSecret) -> OwnerReference {
    OwnerReference {
        api_version: API_VERSION.into(),
        kind: KIND.into(),
        name: kamus_secret.metadata.name.clone(),
        uid: kamus_secret.metadata.uid.clone(),
        controller: Some(true),
        block_owner_deletion: Some(true),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::super::fixtures::{
        UID, controlled_by, edited, foreign, id, kamus_secret, result, unsealed, values, written,
    };
    use super::*;

    fn plan(fields: Value, data: &str, live: Option<&Secret>) -> Plan {
        let kamus_secret = kamus_secret(fields);
        converge(&kamus_secret, &unsealed(&kamus_secret, data), &id(), live)
    }

    #[test]
    fn which_write_makes_a_secret_right() {
        let plain = json!({});
        let immutable = json!({"target": {"immutable": true}});
        let ours = written(plain.clone(), "shop/db", "a=1");
        let frozen_by_us = written(immutable.clone(), "shop/db", "a=1");
        let frozen_by_others = edited(&ours, json!({"immutable": true}));
        let labelled = edited(&ours, json!({"metadata": {"labels": {"theirs": "1"}}}));
        let emptied = edited(&ours, json!({"data": null}));
        #[rustfmt::skip]
        let rules = [
            ("no Secret", &plain, "a=1", None, "create"),
            ("the same", &plain, "a=1", Some(&ours), "keep"),
            ("no data, which the API server leaves out", &plain, "", Some(&emptied), "keep"),
            ("another writer's label", &plain, "a=1", Some(&labelled), "keep"),
            ("another value", &plain, "a=2", Some(&ours), "update"),
            ("another type", &json!({"type": "example.com/t"}), "a=1", Some(&ours), "replace"),
            ("made immutable", &immutable, "a=1", Some(&ours), "update"),
            ("immutable, with another value", &immutable, "a=2", Some(&frozen_by_us), "replace"),
            ("no longer immutable", &plain, "a=1", Some(&frozen_by_us), "replace"),
            ("made immutable by another writer", &plain, "a=1", Some(&frozen_by_others), "keep"),
        ];
        for (case, fields, data, live, verb) in rules {
            assert_eq!(plan(fields.clone(), data, live).verb(), verb, "{case}");
        }
    }

    #[test]
    fn an_update_drops_our_old_labels_and_keeps_those_of_others() {
        let live = written(json!({"metadata": {"labels": {"old": "1"}}}), "shop/db", "a=1 b=1");
        let live = edited(
            &live,
            json!({"metadata": {"labels": {"theirs": "1"}, "finalizers": ["theirs"]}}),
        );
        let secret =
            result(plan(json!({"metadata": {"labels": {"new": "1"}}}), "a=2", Some(&live)));
        assert_eq!(secret.labels().keys().collect::<Vec<_>>(), [mark::MANAGED, "new", "theirs"]);
        assert_eq!(secret.finalizers(), ["theirs"]);
        assert_eq!(values(&secret), "a=2");
        assert_eq!(secret.resource_version(), live.resource_version(), "a lost race must fail");
    }

    #[test]
    fn only_a_secret_that_goes_with_its_kamus_secret_has_it_as_owner() {
        let keep = json!({"target": {"onDelete": "Keep"}});
        let adopted = controlled_by(&foreign(""), "bitnami.com/v1alpha1", "SealedSecret", "db");
        #[rustfmt::skip]
        let rules: [(_, _, &[&str]); 4] = [
            ("the target", written(json!({}), "shop/db", ""), &[UID]),
            ("an adopted target", result(plan(json!({}), "", Some(&adopted))), &[UID]),
            ("a target that is kept", written(keep, "shop/db", ""), &[]),
            ("a copy", written(json!({}), "jobs/db", ""), &[]),
        ];
        for (case, secret, expected) in rules {
            let uids: Vec<_> = secret.owner_references().iter().map(|owner| &owner.uid).collect();
            assert_eq!(uids, expected, "{case}");
        }
    }

    #[test]
    fn a_secret_with_labels_and_no_owner_is_kept_from_argo_cd() {
        let is_shielded = |secret: &Secret| {
            secret.annotations().values().any(|value| value.contains("Prune=false"))
        };
        let labelled = json!({"metadata": {"labels": {"example.com/app": "shop"}}});
        let own = written(labelled.clone(), "shop/db", "");
        let last_copy = remark(&kamus_secret(labelled.clone()), &own, |mark| mark.last_copy = true);
        let copies = [labelled, json!({})].map(|fields| written(fields, "jobs/db", ""));
        let all = [&own, &result(last_copy.unwrap()), &copies[0], &copies[1]];
        assert_eq!(all.map(is_shielded), [false, true, true, false]);
    }

    #[test]
    fn which_permissions_a_write_takes() {
        let ours = written(json!({}), "shop/db", "a=1");
        let keep = json!({"target": {"onDelete": "Keep"}});
        #[rustfmt::skip]
        let rules = [
            (plan(json!({}), "a=1", None), "create secrets, update kamussecrets/finalizers"),
            (plan(keep.clone(), "a=1", None), "create secrets"),
            (plan(json!({}), "a=2", Some(&ours)), "update secrets"),
            (plan(keep, "a=1", Some(&ours)), "update secrets, delete secrets"),
            (plan(json!({}), "a=1", Some(&foreign(""))), "update secrets, delete secrets, update kamussecrets/finalizers"),
        ];
        for (plan, expected) in rules {
            let needed = plan.permissions("shop").into_iter();
            let needed: Vec<_> =
                needed.map(|one| format!("{} {}", one.verb, one.resource)).collect();
            assert_eq!(needed.join(", "), expected);
        }
    }
}
