//! Reads of KamusSecrets, and writes of their status.

use kube::api::{GetParams, Patch, PatchParams};
use serde::Serialize;
use serde_json::json;

use super::client::optional;
use super::resources::{self, Resource};
use super::watched::{Selector, Watched, requests_in};
use super::{ApiError, Cluster};
use crate::resource::{FIELD_MANAGER, KamusSecret, Metadata};
use crate::types::object_id::ObjectId;

impl Watched for KamusSecret {
    const RESOURCE: Resource = resources::KAMUS_SECRETS;
    const API_PATH: &str = "/apis/soluto.com/v1alpha2";
    const SELECTOR: Selector = Selector::All;
    const METADATA_ONLY: bool = false;

    fn from_json(json: &str) -> Option<Self> {
        Self::from_stored(json)
    }

    fn id(&self) -> ObjectId {
        self.id()
    }

    fn resource_version(&self) -> &str {
        &self.metadata.resource_version
    }
}

impl Cluster {
    /// Fails as too large if its JSON is longer than `max_bytes`.
    pub async fn get_kamus_secret(
        &self,
        id: &ObjectId,
        max_bytes: usize,
    ) -> Result<Option<KamusSecret>, ApiError> {
        let request =
            requests_in::<KamusSecret>(&id.namespace).get(&id.name, &GetParams::default());
        self.get_at_most(request, max_bytes).await?.map(|json| parse(&json)).transpose()
    }

    /// `None` if there is no such KamusSecret.
    pub async fn get_kamus_secret_version(
        &self,
        id: &ObjectId,
    ) -> Result<Option<String>, ApiError> {
        let request =
            requests_in::<KamusSecret>(&id.namespace).get_metadata(&id.name, &GetParams::default());
        let version = |json: String| Metadata::of_object(&json).map(|meta| meta.resource_version);
        optional(self.send(request).await)?
            .map(|json| version(json).ok_or(ApiError::Unreadable))
            .transpose()
    }

    /// Fails as stale if the object has changed since it was read, so that a status never
    /// describes anything but what it was computed from.
    pub async fn write_status<T: Watched>(
        &self,
        object: &KamusSecret,
        status: &impl Serialize,
    ) -> Result<T, ApiError> {
        let meta = &object.metadata;
        let patch =
            json!({"metadata": {"resourceVersion": meta.resource_version}, "status": status});
        let params =
            PatchParams { field_manager: Some(FIELD_MANAGER.into()), ..Default::default() };
        let request = requests_in::<KamusSecret>(&meta.namespace).patch_subresource(
            "status",
            &meta.name,
            &params,
            &Patch::Merge(patch),
        );
        parse(&self.send(request).await?)
    }
}

fn parse<T: Watched>(json: &str) -> Result<T, ApiError> {
    T::from_json(json).ok_or(ApiError::Unreadable)
}
