//! A workload that can be restarted, as the store keeps it.

use std::marker::PhantomData;

use k8s_openapi::api::apps::v1::{DaemonSet, Deployment, StatefulSet};
use serde_json::Value;

use super::decide::progress::Progress;
use super::decide::spec::{Dialects, WorkloadSpec, mentions_restarts};
use crate::cluster::resources::Resource;
use crate::cluster::{PodOwner, Selector, Watched};
use crate::resource::Metadata;
use crate::types::object_id::ObjectId;

pub trait WorkloadKind: 'static {
    const OWNER: PodOwner;
    const KIND: &str = Self::OWNER.kind;
}

pub struct ArgoRollout;

impl WorkloadKind for Deployment {
    const OWNER: PodOwner = PodOwner::DEPLOYMENT;
}
impl WorkloadKind for StatefulSet {
    const OWNER: PodOwner = PodOwner::STATEFUL_SET;
}
impl WorkloadKind for DaemonSet {
    const OWNER: PodOwner = PodOwner::DAEMON_SET;
}
impl WorkloadKind for ArgoRollout {
    const OWNER: PodOwner = PodOwner::ARGO_ROLLOUT;
}

pub struct Workload<K> {
    kind: PhantomData<fn() -> K>,
    resource_version: String,
    pub json_bytes: usize,
    pub spec: WorkloadSpec,
    pub progress: Progress,
}

impl<K: WorkloadKind> Watched for Workload<K> {
    const RESOURCE: Resource = K::OWNER.resource;
    const API_PATH: &str = K::OWNER.api;
    const IS_OPTIONAL: bool = K::OWNER.is_optional;
    const SELECTOR: Selector = Selector::All;
    const METADATA_ONLY: bool = false;

    fn from_json(json: &str) -> Option<Self> {
        let mut meta = Metadata::of_object(json)?;
        // Most workloads have no such annotation, and their pod templates are not worth parsing.
        let is_of_interest = mentions_restarts(json) || json.contains("\"workloadRef\":");
        let object = if is_of_interest && meta.deletion_timestamp.is_none() {
            serde_json::from_str(json).ok()?
        } else {
            meta.annotations.clear();
            Value::Null
        };
        let resource_version = std::mem::take(&mut meta.resource_version);
        Some(Self {
            kind: PhantomData,
            resource_version,
            json_bytes: json.len(),
            spec: WorkloadSpec::new(meta, &object["spec"]),
            progress: Progress::of(&object),
        })
    }

    fn shrink(self) -> Option<Self> {
        (!self.spec.annotations.is_empty() || self.spec.template_from.is_some()).then_some(self)
    }

    fn refers_to(&self) -> Vec<ObjectId> {
        self.spec
            .restart_config(Dialects::ALL)
            .into_iter()
            .flat_map(|config| config.uses.0.into_keys())
            .map(|source| source.id)
            .chain(self.spec.template_from.clone())
            .collect()
    }

    fn id(&self) -> ObjectId {
        self.spec.id.clone()
    }

    fn resource_version(&self) -> &str {
        &self.resource_version
    }
}
