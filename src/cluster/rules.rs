//! Every permission that the product needs. The chart grants this list, `kamus doctor` checks it,
//! and a 403 is explained in its terms.

use serde::Serialize;

use super::resources::{
    CONFIG_MAPS, DAEMON_SETS, DEFAULT_LEASE, DEPLOYMENTS, EVENTS, FINALIZERS, KAMUS_SECRETS,
    LEASES, NAMESPACES, PUBLIC_KEY_CONFIG_MAP, ROLLOUT_KEY_SECRET, Resource, SECRETS,
    STATEFUL_SETS, STATUS, TOKEN_REVIEWS,
};
use crate::resource::Permission;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Feature {
    Sync,
    /// Needs a cluster-wide controller.
    Copies,
    LeaderElection,
    PublicKey,
    /// For every authenticated user.
    Sealing,
    Rollouts,
    Decryptor,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Place {
    /// The whole cluster, or each namespace of `--watch-namespace`.
    Served,
    /// The server's own namespace.
    Home,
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

const fn served(
    feature: Feature,
    resource: Resource,
    verbs: &'static [&'static str],
    why: &'static str,
) -> Rule {
    Rule { feature, place: Place::Served, resource, name: None, verbs, why }
}

impl Rule {
    const fn at_home(self, name: Option<&'static str>) -> Self {
        Self { place: Place::Home, name, ..self }
    }
}

const RESTARTS: &str = "To find the workloads that have opted in, and restart them.";

#[rustfmt::skip]
pub const RULES: &[Rule] = &[
    served(Feature::Sync, KAMUS_SECRETS, &["get", "list", "watch"],
        "To follow KamusSecrets, and to see that one still exists before changing its Secret."),
    served(Feature::Sync, STATUS, &["patch"], "To report on each."),
    served(Feature::Sync, FINALIZERS, &["update"],
        "To set blockOwnerDeletion where admission checks it, as on OpenShift. No finalizer is added."),
    served(Feature::Sync, SECRETS, &["get", "list", "watch", "create", "update", "delete"],
        "To write Secrets and notice drift. Admission demands delete for a change of owner too."),
    served(Feature::Sync, EVENTS, &["create"], "To explain failures, recoveries and repairs."),
    served(Feature::Copies, NAMESPACES, &["list", "watch"], "To see which namespaces have agreed to copies."),
    served(Feature::Rollouts, CONFIG_MAPS, &["get", "list", "watch"], "To notice changes to those that workloads use."),
    served(Feature::Rollouts, DEPLOYMENTS, &["list", "watch", "patch"], RESTARTS),
    served(Feature::Rollouts, STATEFUL_SETS, &["list", "watch", "patch"], RESTARTS),
    served(Feature::Rollouts, DAEMON_SETS, &["list", "watch", "patch"], RESTARTS),
    served(Feature::Rollouts, SECRETS, &["create"], "To make the key of the digests on workloads.").at_home(None),
    served(Feature::Rollouts, SECRETS, &["get"], "To read that key.").at_home(Some(ROLLOUT_KEY_SECRET)),
    served(Feature::LeaderElection, LEASES, &["create"], "To make the Lease. RBAC cannot limit create to one name.")
        .at_home(None),
    served(Feature::LeaderElection, LEASES, &["get", "update"], "To take, renew and hand over the Lease.")
        .at_home(Some(DEFAULT_LEASE)),
    served(Feature::PublicKey, CONFIG_MAPS, &["create"], "To publish the public key.").at_home(None),
    served(Feature::PublicKey, CONFIG_MAPS, &["get", "list", "watch", "patch"], "To check it, and renew it.")
        .at_home(Some(PUBLIC_KEY_CONFIG_MAP)),
    served(Feature::Sealing, CONFIG_MAPS, &["get"], "For `kamus seal`. The key is no secret.").at_home(Some(PUBLIC_KEY_CONFIG_MAP)),
    served(Feature::Decryptor, TOKEN_REVIEWS, &["create"], "To learn whose a caller's token is."),
];

impl Resource {
    /// Returns a permission, which [`RULES`] must grant. An empty namespace means all namespaces.
    pub fn permission(self, verb: &str, namespace: &str) -> Permission {
        debug_assert!(
            RULES.iter().any(|rule| rule.resource == self && rule.verbs.contains(&verb)),
            "the chart would not grant it"
        );
        Permission {
            api_group: self.group.into(),
            resource: self.name.into(),
            verb: verb.into(),
            namespace: namespace.into(),
            name: None,
        }
    }
}
