//! Workloads, and the Secrets and ConfigMaps that they use.

use std::collections::BTreeMap;
use std::marker::PhantomData;

use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::ConfigMap;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use kube::Api;
use kube::api::{Patch, PatchParams};
use serde_json::Value;

use super::client::{call, optional};
use super::resources::Resource;
use super::watched::{Selector, Watched, requests_in};
use super::{ApiError, Cluster};
use crate::resource::changed::KeyChanges;
use crate::resource::{FIELD_MANAGER, Metadata, Strings};
use crate::types::object_id::ObjectId;
use crate::types::secret::Plaintext;

pub type Data = BTreeMap<String, Plaintext>;

/// A Secret or ConfigMap.
#[derive(Default)]
pub struct SourceData {
    pub data: Data,
    pub annotations: Strings,
    pub resource_version: String,
    pub changes: KeyChanges,
}

impl SourceData {
    fn new(meta: ObjectMeta, data: impl Iterator<Item = (String, Plaintext)>) -> Self {
        Self {
            data: data.collect(),
            changes: KeyChanges::of(&meta),
            annotations: meta.annotations.unwrap_or_default(),
            resource_version: meta.resource_version.unwrap_or_default(),
        }
    }
}

/// A Secret or ConfigMap that has changed. Only its name is kept.
pub struct ChangedSource<K> {
    id: ObjectId,
    resource_version: String,
    kind: PhantomData<fn() -> K>,
}

impl<K: k8s_openapi::Resource + 'static> Watched for ChangedSource<K> {
    const RESOURCE: Resource = Resource::of::<K>();
    const API_PATH: &str = "/api/v1";
    const SELECTOR: Selector = Selector::All;
    const METADATA_ONLY: bool = true;
    const IS_STORED: bool = false;

    fn from_json(json: &str) -> Option<Self> {
        Metadata::of_object(json).map(|meta| Self {
            id: meta.id(),
            resource_version: meta.resource_version,
            kind: PhantomData,
        })
    }

    fn id(&self) -> ObjectId {
        self.id.clone()
    }

    fn resource_version(&self) -> &str {
        &self.resource_version
    }
}

impl Cluster {
    pub async fn get_secret_content(&self, id: &ObjectId) -> Result<Option<SourceData>, ApiError> {
        Ok(self
            .get_secret(id)
            .await?
            .map(|secret| SourceData::new(secret.metadata, bytes(secret.data))))
    }

    pub async fn get_config_map_content(
        &self,
        id: &ObjectId,
    ) -> Result<Option<SourceData>, ApiError> {
        let api = Api::<ConfigMap>::namespaced(self.client.clone(), &id.namespace);
        Ok(optional(call(api.get(&id.name)).await)?.map(|map| {
            let text =
                map.data.into_iter().flatten().map(|(key, value)| (key, Plaintext::new(value)));
            SourceData::new(map.metadata, text.chain(bytes(map.binary_data)))
        }))
    }

    /// `patch` is a merge patch. It fails as stale if the object has changed since it was read.
    pub async fn patch<T: Watched>(&self, object: &T, mut patch: Value) -> Result<T, ApiError> {
        patch["metadata"]["resourceVersion"] = object.resource_version().into();
        let params =
            PatchParams { field_manager: Some(FIELD_MANAGER.into()), ..Default::default() };
        let id = object.id();
        let reply = self
            .send(requests_in::<T>(&id.namespace).patch(&id.name, &params, &Patch::Merge(patch)))
            .await?;
        T::from_json(&reply).ok_or(ApiError::Unreadable)
    }
}

fn bytes(data: Option<BTreeMap<String, ByteString>>) -> impl Iterator<Item = (String, Plaintext)> {
    data.into_iter().flatten().map(|(key, value)| (key, Plaintext::new(value.0)))
}
