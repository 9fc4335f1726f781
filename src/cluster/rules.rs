//! Every permission that the product needs. The chart grants this list, `kamus doctor` checks it,
//! and a 403 is explained in its terms.

use serde::Serialize;

use super::resources::{
    ARGO_ROLLOUTS, CONFIG_MAPS, DAEMON_SETS, DEFAULT_LEASE, DEPLOYMENTS, EVENTS, FINALIZERS,
    KAMUS_SECRETS, LEASES, NAMESPACES, PODS, PUBLIC_KEY_CONFIG_MAP, REVISIONS, ROLLOUT_KEY_SECRET,
    Resource, SECRETS, STATEFUL_SETS, STATUS, TOKEN_REVIEWS,
};
use crate::resource::Permission;
use crate::types::within::Within;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Feature {
    Sync,
    /// Needs a cluster-wide controller.
    Copies,
    LeaderElection,
    PublicKey,
    /// For the readers of the public key: by default, every authenticated user.
    Sealing,
    Rollouts,
    Decryptor,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Place {
    /// The whole cluster, or each namespace of `--watch-namespace`.
    #[serde(rename = "served")]
    WatchedNamespaces,
    /// The server's own namespace.
    #[serde(rename = "home")]
    OwnNamespace,
}

#[derive(Debug, Clone, Copy, Serialize)]
pub struct Rule {
    pub feature: Feature,
    pub place: Place,
    pub resource: Resource,
    /// The object that the rule is limited to, as in `resourceNames`.
    pub name: Option<&'static str>,
    pub verbs: &'static [&'static str],
    pub why: &'static str,
}

const fn rule(
    feature: Feature,
    resource: Resource,
    verbs: &'static [&'static str],
    why: &'static str,
) -> Rule {
    Rule { feature, place: Place::WatchedNamespaces, resource, name: None, verbs, why }
}

impl Rule {
    const fn in_own_namespace(self, name: Option<&'static str>) -> Self {
        Self { place: Place::OwnNamespace, name, ..self }
    }
}

const RESTARTS: &str = "To find the workloads that have opted in, and restart them.";

#[rustfmt::skip]
pub const RULES: &[Rule] = &[
    rule(Feature::Sync, KAMUS_SECRETS, &["get", "list", "watch"],
        "To follow KamusSecrets, and to see that one still exists before changing its Secret."),
    rule(Feature::Sync, STATUS, &["patch"], "To report on each."),
    rule(Feature::Sync, FINALIZERS, &["update"],
        "To set blockOwnerDeletion where admission checks it, as on OpenShift. No finalizer is added."),
    rule(Feature::Sync, SECRETS, &["get", "list", "watch", "create", "update", "delete"],
        "To write Secrets and notice drift. Admission demands delete for a change of owner too."),
    rule(Feature::Sync, EVENTS, &["create"], "To explain failures, recoveries and repairs."),
    rule(Feature::Copies, NAMESPACES, &["list", "watch"],
        "To see which namespaces have agreed to copies."),
    rule(Feature::Rollouts, CONFIG_MAPS, &["get", "list", "watch"],
        "To notice changes to those that workloads use."),
    rule(Feature::Rollouts, DEPLOYMENTS, &["list", "watch", "patch"], RESTARTS),
    rule(Feature::Rollouts, STATEFUL_SETS, &["list", "watch", "patch"], RESTARTS),
    rule(Feature::Rollouts, DAEMON_SETS, &["list", "watch", "patch"], RESTARTS),
    rule(Feature::Rollouts, ARGO_ROLLOUTS, &["list", "watch", "patch"], RESTARTS),
    rule(Feature::Rollouts, SECRETS, &["create"], "To make the key of the digests on workloads.")
        .in_own_namespace(None),
    rule(Feature::Rollouts, SECRETS, &["get"], "To read that key.")
        .in_own_namespace(Some(ROLLOUT_KEY_SECRET)),
    rule(Feature::Rollouts, PODS, &["list"],
        "To see when a workload's containers started, and whether new ones crash."),
    rule(Feature::Rollouts, REVISIONS, &["list", "create", "delete"],
        "To keep the last ciphertexts that passed, for onRestartFailure: Rollback."),
    rule(Feature::LeaderElection, LEASES, &["create"],
        "To make the Lease. RBAC cannot limit create to one name.")
        .in_own_namespace(None),
    rule(Feature::LeaderElection, LEASES, &["get", "update"],
        "To take, renew and hand over the Lease.")
        .in_own_namespace(Some(DEFAULT_LEASE)),
    rule(Feature::PublicKey, CONFIG_MAPS, &["create"], "To publish the public key.")
        .in_own_namespace(None),
    rule(Feature::PublicKey, CONFIG_MAPS, &["get", "list", "watch", "patch", "delete"],
        "To check it and renew it, and to replace one that was made immutable.")
        .in_own_namespace(Some(PUBLIC_KEY_CONFIG_MAP)),
    rule(Feature::PublicKey, EVENTS, &["create"], "To say that someone else has written it.")
        .in_own_namespace(None),
    rule(Feature::Sealing, CONFIG_MAPS, &["get"], "For `kamus seal`. The key is no secret.")
        .in_own_namespace(Some(PUBLIC_KEY_CONFIG_MAP)),
    rule(Feature::Decryptor, TOKEN_REVIEWS, &["create"], "To learn whose a caller's token is."),
];

impl Resource {
    pub fn permission(self, verb: &str, namespace: &str) -> Permission {
        self.permission_within(verb, &Within::namespace(namespace))
    }

    /// Returns a permission, which [`RULES`] must grant.
    pub fn permission_within(self, verb: &str, within: &Within) -> Permission {
        debug_assert!(
            RULES.iter().any(|rule| rule.resource == self && rule.verbs.contains(&verb)),
            "the chart would not grant it"
        );
        Permission {
            api_group: self.group.into(),
            resource: self.name.into(),
            verb: verb.into(),
            within: within.clone(),
            name: None,
        }
    }
}
