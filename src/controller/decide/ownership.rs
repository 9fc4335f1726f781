//! Whether an existing Secret is ours to write.

use k8s_openapi::api::core::v1::Secret;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use kube::ResourceExt;

use crate::cluster::SecretEntry;
use crate::resource::mark::{self, Mark};
use crate::resource::{Failure, GROUP, KIND, Reason};
use crate::types::object_id::ObjectId;

pub fn is_ours(kamus_secret: &ObjectId, secret: &Secret) -> bool {
    match secret.owner_references().iter().find(|owner| is_controller(owner)) {
        // The UID is ignored: after a restore it belongs to an earlier KamusSecret.
        Some(owner) => {
            names_kamus_secret(owner, kamus_secret)
                && secret.namespace().as_ref() == Some(&kamus_secret.namespace)
        }
        None => Mark::on(secret).is_some_and(|mark| mark.kamus_secret == *kamus_secret),
    }
}

/// Whether we wrote this Secret, although admission removed our marks from it.
pub fn lost_its_marks(secret: &Secret, altered_uid: Option<&str>) -> bool {
    altered_uid.is_some_and(|uid| secret.metadata.uid.as_deref() == Some(uid))
        && secret.metadata.deletion_timestamp.is_none()
        && !secret.owner_references().iter().any(is_controller)
        && Mark::on(secret).is_none()
}

/// A copy never takes a Secret over, whatever its annotations say.
pub fn claim_copy(kamus_secret: &ObjectId, secret: &Secret) -> Result<(), Failure> {
    if !is_ours(kamus_secret, secret) {
        let id = SecretEntry::of(secret).id;
        let message = format!(
            "Secret {id} exists and is not our copy, so it was left alone. Delete it to get the copy."
        );
        return Err(Failure::new(Reason::Conflict, message));
    }
    check_not_terminating(secret)
}

pub fn claim(kamus_secret: &ObjectId, secret: &Secret) -> Result<(), Failure> {
    if !is_ours(kamus_secret, secret)
        && secret.annotations().get(mark::ADOPT) != Some(&kamus_secret.name)
    {
        let id = SecretEntry::of(secret).id;
        let controller = secret.owner_references().iter().find(|owner| is_controller(owner));
        let whose = match controller {
            Some(owner) => format!("belongs to the {:?} {:?}", owner.kind, owner.name),
            None => "was not made for this KamusSecret".into(),
        };
        let message = format!(
            "Secret {id} exists and {whose}, so it was left alone. To replace its data, run: {}",
            adopt_command(kamus_secret, &id),
        );
        return Err(Failure::new(Reason::Conflict, message));
    }
    check_not_terminating(secret)
}

/// Whether `target.adopt` may take `secret`, if its data is right. For another KamusSecret's
/// Secret, see [`super::succession`].
pub fn is_adoptable(secret: &Secret) -> bool {
    let is_owned = |owner: &OwnerReference| is_controller(owner) && is_kamus_secret(owner);
    Mark::on(secret).is_none()
        && !secret.owner_references().iter().any(is_owned)
        && secret.metadata.deletion_timestamp.is_none()
}

fn check_not_terminating(secret: &Secret) -> Result<(), Failure> {
    if secret.metadata.deletion_timestamp.is_some() {
        let id = SecretEntry::of(secret).id;
        let message = format!(
            "Secret {id} is being deleted, and waits for the finalizers {:?}. It will be made \
             again once they are gone.",
            secret.finalizers(),
        );
        return Err(Failure::new(Reason::Conflict, message));
    }
    Ok(())
}

/// Names are DNS names, so they need no quoting in a shell.
pub fn adopt_command(kamus_secret: &ObjectId, secret: &ObjectId) -> String {
    let (namespace, name) = (&secret.namespace, &secret.name);
    format!(
        "kubectl annotate secret {name} --namespace {namespace} --overwrite {}={}",
        mark::ADOPT,
        kamus_secret.name
    )
}

pub fn is_controller(owner: &OwnerReference) -> bool {
    owner.controller == Some(true)
}

pub fn is_kamus_secret(owner: &OwnerReference) -> bool {
    owner.api_version.split_once('/').is_some_and(|(group, _)| group == GROUP) && owner.kind == KIND
}

pub fn names_kamus_secret(owner: &OwnerReference, kamus_secret: &ObjectId) -> bool {
    is_kamus_secret(owner) && owner.name == kamus_secret.name
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::super::fixtures::{annotated, controlled_by, edited, foreign, id, written};
    use super::*;

    #[test]
    fn which_secrets_a_kamus_secret_may_write() {
        let owned_by =
            |api_version, kind, name| controlled_by(&foreign(""), api_version, kind, name);
        let sealed = |secret| controlled_by(secret, "bitnami.com/v1alpha1", "SealedSecret", "db");
        let marked = written(json!({"target": {"onDelete": "Keep"}}), "shop/db", "");
        let from_elsewhere =
            edited(&written(json!({}), "jobs/db", ""), json!({"metadata": {"namespace": "shop"}}));
        let terminating =
            edited(&marked, json!({"metadata": {"deletionTimestamp": "2026-01-01T00:00:00Z"}}));
        #[rustfmt::skip]
        let rules = [
            ("no owner and no mark", foreign(""), false),
            ("our name as owner, at any UID or version", owned_by("soluto.com/v1alpha1", KIND, "db"), true),
            ("another KamusSecret as owner", owned_by("soluto.com/v1alpha2", KIND, "other"), false),
            ("our kind in another group", owned_by("example.com/v1", KIND, "db"), false),
            ("our mark", marked.clone(), true),
            ("our mark, copied from another Secret", from_elsewhere, false),
            ("our mark, and another controller", sealed(&marked), false),
            ("adopt, with our name", annotated(&sealed(&marked), mark::ADOPT, "db"), true),
            ("adopt, with anything else", annotated(&foreign(""), mark::ADOPT, "true"), false),
            ("ours, but being deleted", terminating, false),
        ];
        for (case, secret, may_write) in rules {
            assert_eq!(claim(&id(), &secret).is_ok(), may_write, "{case}");
        }
    }

    #[test]
    fn which_secrets_a_copy_may_overwrite() {
        let in_jobs = edited(&foreign(""), json!({"metadata": {"namespace": "jobs"}}));
        #[rustfmt::skip]
        let rules = [
            ("our copy", written(json!({}), "jobs/db", ""), true),
            ("a stranger's, even with adopt", annotated(&in_jobs, mark::ADOPT, "db"), false),
            ("that of a local KamusSecret of our name", controlled_by(&in_jobs, "soluto.com/v1alpha2", KIND, "db"), false),
        ];
        for (case, secret, may_write) in rules {
            assert_eq!(claim_copy(&id(), &secret).is_ok(), may_write, "{case}");
        }
    }
}
