//! A Deployment, StatefulSet or DaemonSet, as the store keeps it.

use std::marker::PhantomData;

use k8s_openapi::api::apps::v1::{DaemonSet, Deployment, StatefulSet};
use serde_json::Value;

use super::decide::progress::Progress;
use super::decide::spec::{Dialects, WorkloadSpec, mentions_restarts};
use crate::cluster::resources::Resource;
use crate::cluster::{Selector, Watched};
use crate::resource::Metadata;
use crate::types::object_id::ObjectId;

/// One of the kinds in the API group `apps` that has a pod template.
pub trait WorkloadKind: k8s_openapi::Resource + 'static {}

impl WorkloadKind for Deployment {}
impl WorkloadKind for StatefulSet {}
impl WorkloadKind for DaemonSet {}

pub struct Workload<K> {
    kind: PhantomData<fn() -> K>,
    resource_version: String,
    pub json_bytes: usize,
    pub spec: WorkloadSpec,
    pub progress: Progress,
}

impl<K: WorkloadKind> Watched for Workload<K> {
    const RESOURCE: Resource = Resource::of::<K>();
    const API_PATH: &str = "/apis/apps/v1";
    const SELECTOR: Selector = Selector::All;
    const METADATA_ONLY: bool = false;

    fn from_json(json: &str) -> Option<Self> {
        let mut meta = Metadata::of_object(json)?;
        // Most workloads have no such annotation, and their pod templates are not worth parsing.
        let object = if mentions_restarts(json) && meta.deletion_timestamp.is_none() {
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
        (!self.spec.annotations.is_empty()).then_some(self)
    }

    fn refers_to(&self) -> Vec<ObjectId> {
        self.spec
            .restart_config(Dialects::ALL)
            .into_iter()
            .flat_map(|config| config.uses.0.into_keys())
            .map(|source| source.id)
            .collect()
    }

    fn id(&self) -> ObjectId {
        self.spec.id.clone()
    }

    fn resource_version(&self) -> &str {
        &self.resource_version
    }
}
