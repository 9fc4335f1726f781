//! `target.adopt: IfIdentical`: a Secret changes hands only if no byte of it changes.

use k8s_openapi::api::core::v1::Secret;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{FieldsV1, ManagedFieldsEntry};
use kube::ResourceExt;
use serde_json::json;

use super::key_diff::{KeyDiff, data_of, wanted_data};
use crate::resource::{FIELD_MANAGER, Failure, Reason, Unsealed, inheritable, invites_a_writer};
use crate::types::names::showable_key;
use crate::util::text::abbreviate;

pub fn require_identical(unsealed: &Unsealed, live: &Secret) -> Result<(), Failure> {
    let KeyDiff { added, changed, removed } =
        KeyDiff::between(&data_of(live), &wanted_data(unsealed));
    let lists = [("differ", changed), ("only it has", removed), ("it lacks", added)];
    let lists = lists.iter().filter(|(_, keys)| !keys.is_empty());
    let mut differences: Vec<_> = lists
        .map(|(kind, keys)| {
            let keys = Vec::from_iter(keys.iter().map(|key| showable_key(key)));
            format!("Keys that {kind}: {}.", abbreviate(&keys))
        })
        .collect();
    if let Some(own) = live.type_.as_ref().filter(|own| **own != unsealed.spec.secret_type) {
        differences.push(format!("Its type is {own:?}."));
    }
    if differences.is_empty() {
        return Ok(());
    }
    let message = format!(
        "Secret {} is not identical, so it was left alone. {} Seal its present values into this \
         manifest, or correct the Secret.",
        unsealed.spec.id,
        differences.join(" "),
    );
    Err(Failure::new(Reason::Conflict, message))
}

/// Returns `live` without the metadata of its earlier writer. The deployment tool's labels stay
/// until the move `is_over`, since the tool may still apply the Secret and would put them back.
pub fn without_old_writer(live: &Secret, is_over: bool) -> Secret {
    let mut secret = live.clone();
    secret.annotations_mut().retain(|key, _| !invites_a_writer(key));
    if is_over {
        *secret.labels_mut() = inheritable(live.labels());
        *secret.annotations_mut() = inheritable(live.annotations());
    }
    secret
}

/// Makes us the only field manager. With none at all, the API server would stop keeping track.
pub fn drop_field_managers(secret: &mut Secret) {
    secret.metadata.managed_fields = Some(vec![ManagedFieldsEntry {
        manager: Some(FIELD_MANAGER.into()),
        operation: Some("Update".into()),
        api_version: Some("v1".into()),
        fields_type: Some("FieldsV1".into()),
        fields_v1: Some(FieldsV1(json!({"f:type": {}}))),
        ..ManagedFieldsEntry::default()
    }]);
}

#[cfg(test)]
mod tests {
    use super::super::fixtures::{
        controlled_by, edited, foreign, kamus_secret, result, unsealed, written,
    };
    use super::super::target;
    use super::*;
    use crate::resource::mark::{MANAGED, MARK};
    use crate::resource::status::Status;

    fn sync(adopts: bool, data: &str, live: &Secret) -> Result<Secret, String> {
        let ours = kamus_secret(json!({"target": {"adopt": adopts.then_some("IfIdentical")}}));
        let permitted = target::permit(&ours, &Status::default(), Some(live));
        let plan = permitted.and_then(|()| target::plan(&ours, &unsealed(&ours, data), Some(live)));
        plan.map(result).map_err(|failure| failure.message)
    }

    #[test]
    fn only_an_identical_secret_that_is_no_copy_is_adopted() {
        let live = foreign("a=1 b=2");
        let owned_by = |version, kind| controlled_by(&live, version, kind, "old");
        let others = json!({"metadata": {"name": "old"}, "target": {"onDelete": "Keep"}});
        #[rustfmt::skip]
        let rules = [
            (live.clone(), "a=1 b=2", ""),
            (owned_by("bitnami.com/v1alpha1", "SealedSecret"), "a=1 b=2", ""),
            (live.clone(), "a=2 c=2", "Keys that differ: a. Keys that only it has: b. Keys that it lacks: c."),
            (edited(&live, json!({"type": "t"})), "a=1 b=2", "Its type is \"t\"."),
            (owned_by("soluto.com/v1alpha2", "KamusSecret"), "a=1", "Keys that only it has: b."),
            (written(others, "shop/db", "a=1"), "a=1", ""),
            (written(json!({"metadata": {"namespace": "pay"}}), "shop/db", "a=1"), "a=1", "was not made for"),
            (written(json!({}), "shop/db", "a=1"), "a=2", ""),
        ];
        for (live, data, expected) in rules {
            let problem = sync(true, data, &live).err().unwrap_or_default();
            assert!(
                problem.contains(expected) && problem.is_empty() == expected.is_empty(),
                "{problem}"
            );
        }
    }

    #[test]
    fn flux_cannot_prune_it_during_the_move_and_leaves_no_trace_after_it() {
        let metadata = json!({
            "labels": {"kustomize.toolkit.fluxcd.io/name": "apps", "team": "shop"},
            "annotations": {"sealedsecrets.bitnami.com/managed": "true"},
        });
        let moving = sync(true, "a=1", &edited(&foreign("a=1"), json!({"metadata": metadata})));
        let moving = moving.unwrap();
        let names = |secret: &Secret| {
            Vec::from_iter(secret.labels().keys().chain(secret.annotations().keys()).cloned())
        };
        let flux = |name| format!("kustomize.toolkit.fluxcd.io/{name}");
        assert_eq!(names(&moving), [MANAGED, &flux("name"), "team", MARK, &flux("prune")]);
        assert_eq!(names(&sync(false, "a=1", &moving).unwrap()), [MANAGED, "team", MARK]);
    }
}
