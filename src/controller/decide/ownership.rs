//! Whether an existing Secret is ours to write.

use k8s_openapi::api::core::v1::Secret;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use kube::ResourceExt;

use crate::cluster::SecretEntry;
use crate::object_id::ObjectId;
use crate::resource::mark::{self, Mark};
use crate::resource::{Failure, GROUP, KIND, Reason};

pub fn is_ours(kamus_secret: &ObjectId, secret: &Secret) -> bool {
    match secret.owner_references().iter().find(|owner| is_controller(owner)) {
        // Whatever the UID: Kamus made it, or a restore did.
        Some(owner) => {
            names_kamus_secret(owner, kamus_secret)
                && secret.namespace().as_ref() == Some(&kamus_secret.namespace)
        }
        None => Mark::on(secret).is_some_and(|mark| mark.kamus_secret == *kamus_secret),
    }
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
    is_not_leaving(secret)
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
    is_not_leaving(secret)
}

fn is_not_leaving(secret: &Secret) -> Result<(), Failure> {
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
    let ObjectId { namespace, name } = secret;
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
    use serde_json::{Value, json};

    use super::*;

    fn claims(mut metadata: Value) -> bool {
        metadata["namespace"] = json!("shop");
        metadata["name"] = json!("db");
        let secret = serde_json::from_value(json!({"metadata": metadata})).unwrap();
        claim(&ObjectId::new("shop", "db"), &secret).is_ok()
    }

    fn owner(api_version: &str, kind: &str, name: &str) -> Value {
        json!([{"apiVersion": api_version, "kind": kind, "name": name, "uid": "old", "controller": true}])
    }

    fn marked(namespace: &str) -> Value {
        let id = json!({"namespace": namespace, "name": "db"});
        json!({mark::MARK: json!({"source": id, "secret": id}).to_string()})
    }

    #[test]
    fn an_owner_of_our_name_counts_whatever_its_uid_or_version() {
        assert!(claims(json!({"ownerReferences": owner("soluto.com/v1alpha1", KIND, "db")})));
        assert!(!claims(json!({"ownerReferences": owner("soluto.com/v1alpha2", KIND, "other")})));
        assert!(!claims(json!({"ownerReferences": owner("example.com/v1", KIND, "db")})));
    }

    #[test]
    fn a_mark_counts_only_on_its_own_secret_and_without_another_owner() {
        assert!(!claims(json!({})));
        assert!(claims(json!({"annotations": marked("shop")})));
        assert!(!claims(json!({"annotations": marked("copied-from")})));
        let sealed = owner("bitnami.com/v1alpha1", "SealedSecret", "db");
        assert!(!claims(json!({"annotations": marked("shop"), "ownerReferences": sealed})));
    }

    #[test]
    fn adopt_must_name_this_kamus_secret() {
        let sealed = owner("bitnami.com/v1alpha1", "SealedSecret", "db");
        assert!(claims(json!({"annotations": {mark::ADOPT: "db"}, "ownerReferences": sealed})));
        assert!(!claims(json!({"annotations": {mark::ADOPT: "true"}})));
    }
}
