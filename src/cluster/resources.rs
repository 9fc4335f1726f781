//! The resources that we call, and the objects of ours that have fixed names.

use k8s_openapi::api::apps::v1::{ControllerRevision, DaemonSet, Deployment, StatefulSet};
use k8s_openapi::api::authentication::v1::TokenReview;
use k8s_openapi::api::coordination::v1::Lease;
use k8s_openapi::api::core::v1::{ConfigMap, Namespace, Pod, Secret};
use k8s_openapi::api::events::v1::Event;

use crate::resource::{GROUP, PLURAL};

/// A resource as RBAC names it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, serde::Serialize)]
pub struct Resource {
    pub group: &'static str,
    pub name: &'static str,
}

impl Resource {
    pub const fn of<K: k8s_openapi::Resource>() -> Self {
        Self { group: K::GROUP, name: K::URL_PATH_SEGMENT }
    }
}

pub const KAMUS_SECRETS: Resource = Resource { group: GROUP, name: PLURAL };
pub const STATUS: Resource = Resource { group: GROUP, name: "kamussecrets/status" };
pub const FINALIZERS: Resource = Resource { group: GROUP, name: "kamussecrets/finalizers" };
pub const SECRETS: Resource = Resource::of::<Secret>();
pub const CONFIG_MAPS: Resource = Resource::of::<ConfigMap>();
pub const NAMESPACES: Resource = Resource::of::<Namespace>();
pub const PODS: Resource = Resource::of::<Pod>();
pub const LEASES: Resource = Resource::of::<Lease>();
pub const EVENTS: Resource = Resource::of::<Event>();
pub const TOKEN_REVIEWS: Resource = Resource::of::<TokenReview>();
pub const DEPLOYMENTS: Resource = Resource::of::<Deployment>();
pub const STATEFUL_SETS: Resource = Resource::of::<StatefulSet>();
pub const DAEMON_SETS: Resource = Resource::of::<DaemonSet>();
pub const ARGO_ROLLOUTS: Resource = Resource { group: "argoproj.io", name: "rollouts" };
pub const REVISIONS: Resource = Resource::of::<ControllerRevision>();

// These are in the controller's namespace.
pub const DEFAULT_LEASE: &str = "kamus-controller";
/// The ConfigMap in which the controller publishes its public key.
pub const PUBLIC_KEY_CONFIG_MAP: &str = "kamus-public-key";
/// The Secret that holds the key of the digests on workloads.
pub const ROLLOUT_KEY_SECRET: &str = "kamus-rollout-key";
