//! The annotations that keep a deployment tool from pruning a Secret which it takes for its own.

use k8s_openapi::api::core::v1::Secret;
use kube::ResourceExt;

use crate::resource::mark::Mark;

const ARGO_CD: [(&str, &str); 2] = [
    ("argocd.argoproj.io/compare-options", "IgnoreExtraneous"),
    ("argocd.argoproj.io/sync-options", "Prune=false,Delete=false"),
];
const FLUX: (&str, &str) = ("kustomize.toolkit.fluxcd.io/prune", "disabled");
const HELM: (&str, &str) = ("helm.sh/resource-policy", "keep");

/// Puts `mark` on `secret`, with the annotations that it needs. Call it once the rest is final.
pub fn mark_and_shield(secret: &mut Secret, mut mark: Mark) {
    let has = |key| secret.labels().contains_key(key) || secret.annotations().contains_key(key);
    // Argo CD claims whatever has its label and no owner, and that label may have any name.
    let may_be_claimed =
        secret.owner_references().is_empty() && (mark.adopted || !mark.labels.is_empty());
    let guards = [
        (ARGO_CD[0], may_be_claimed),
        (ARGO_CD[1], may_be_claimed),
        (FLUX, mark.adopted && has("kustomize.toolkit.fluxcd.io/name")),
        (HELM, mark.adopted && has("meta.helm.sh/release-name")),
    ];
    for ((key, value), is_needed) in guards {
        if is_needed && !secret.annotations().contains_key(key) {
            secret.annotations_mut().insert(key.into(), value.into());
            mark.annotations.insert(key.into());
        }
    }
    mark.put_on(secret);
}
