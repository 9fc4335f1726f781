//! Which labels and annotations pass from a manifest to its Secret.

use super::{LAST_APPLIED, Strings, mark};

/// Labels and annotations by which a deployment tool tracks its objects. The Secret is in no
/// repository, so inheriting them would get it pruned. Other keys of those tools, such as Argo CD's
/// `secret-type`, are meant for the Secret and must pass.
const TRACKING_KEYS: &[&str] = &[
    "app.kubernetes.io/instance",
    "argocd.argoproj.io/hook",
    "argocd.argoproj.io/hook-delete-policy",
    "argocd.argoproj.io/installation-id",
    "argocd.argoproj.io/instance",
    "argocd.argoproj.io/tracking-id",
    "config.k8s.io/owning-inventory",
    "fluxcd.io/sync-checksum",
    "fluxcd.io/sync-gc-mark",
    "helm.toolkit.fluxcd.io/name",
    "helm.toolkit.fluxcd.io/namespace",
    "kustomize.toolkit.fluxcd.io/checksum",
    "kustomize.toolkit.fluxcd.io/name",
    "kustomize.toolkit.fluxcd.io/namespace",
    LAST_APPLIED,
];
const TRACKING_PREFIXES: &[&str] =
    &["applyset.kubernetes.io/", "helm.sh/hook", "kapp.k14s.io/", "meta.helm.sh/"];

/// Whether an annotation lets Sealed Secrets or the SOPS operator write a Secret that it doesn't own.
pub fn invites_a_writer(key: &str) -> bool {
    key.starts_with("sealedsecrets.bitnami.com/") || key == "sopssecret/managed"
}

/// The labels or annotations that a Secret may inherit.
pub fn inheritable(strings: &Strings) -> Strings {
    let stays_behind = |key: &str, value: &str| {
        key.starts_with(mark::PREFIX)
            || invites_a_writer(key)
            || TRACKING_KEYS.contains(&key)
            || TRACKING_PREFIXES.iter().any(|prefix| key.starts_with(prefix))
            || (key, value) == ("app.kubernetes.io/managed-by", "Helm")
    };
    let mut inherited = strings.clone();
    inherited.retain(|key, value| !stays_behind(key, value));
    inherited
}

/// Whether a label or annotation tells a deployment tool how to apply, order or prune its object.
pub fn is_deployment_instruction(key: &str) -> bool {
    const DOMAINS: [&str; 13] = [
        "argocd.argoproj.io",
        "cli-utils.sigs.k8s.io",
        "client.lifecycle.config.k8s.io",
        "config.kubernetes.io",
        "configmanagement.gke.io",
        "fluxcd.io",
        "helm.sh",
        "k14s.io",
        "kluctl.io",
        "kustomize.config.k8s.io",
        "pulumi.com",
        "spinnaker.io",
        "werf.io",
    ];
    /// These say what the Secret is for.
    const FOR_THE_SECRET: [&str; 4] = [
        "argocd.argoproj.io/auto-label-cluster-info",
        "argocd.argoproj.io/kubernetes-version",
        "argocd.argoproj.io/secret-type",
        "reconcile.fluxcd.io/watch",
    ];
    let Some((domain, _)) = key.split_once('/') else { return false };
    let is_under = |tools: &&str| {
        domain.strip_suffix(tools).is_some_and(|rest| rest.is_empty() || rest.ends_with('.'))
    };
    DOMAINS.iter().any(is_under) && !FOR_THE_SECRET.contains(&key)
}
