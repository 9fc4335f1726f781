//! Reads of KamusSecrets, and writes of their status.

use kube::api::{GetParams, Patch, PatchParams};
use serde_json::json;

use super::client::{FIELD_MANAGER, optional};
use super::resources::{self, Resource};
use super::watched::{Selector, Watched, requests};
use super::{ApiError, Cluster};
use crate::object_id::ObjectId;
use crate::resource::KamusSecret;
use crate::resource::status::Status;

impl Watched for KamusSecret {
    const RESOURCE: Resource = resources::KAMUS_SECRETS;
    const API_PATH: &str = "/apis/soluto.com/v1alpha2";
    const SELECTOR: Selector = Selector::All;
    const METADATA_ONLY: bool = false;

    fn from_json(json: &str) -> Option<Self> {
        Self::from_stored(json)
    }

    fn shrink(self) -> Option<Self> {
        Some(self.into_partial())
    }

    fn id(&self) -> ObjectId {
        self.id()
    }

    fn resource_version(&self) -> &str {
        &self.metadata.resource_version
    }
}

impl Cluster {
    pub async fn get_kamus_secret(&self, id: &ObjectId) -> Result<Option<KamusSecret>, ApiError> {
        let request = requests::<KamusSecret>(&id.namespace).get(&id.name, &GetParams::default());
        optional(self.send(request).await)?.as_deref().map(parse).transpose()
    }

    /// Fails as stale if the object has changed since it was read, so that a status never
    /// describes anything but what it was computed from.
    pub async fn write_status(
        &self,
        object: &KamusSecret,
        status: &Status,
    ) -> Result<KamusSecret, ApiError> {
        let meta = &object.metadata;
        let patch =
            json!({"metadata": {"resourceVersion": meta.resource_version}, "status": status});
        let params =
            PatchParams { field_manager: Some(FIELD_MANAGER.into()), ..Default::default() };
        let request = requests::<KamusSecret>(&meta.namespace).patch_subresource(
            "status",
            &meta.name,
            &params,
            &Patch::Merge(patch),
        );
        parse(&self.send(request).await?)
    }
}

fn parse(json: &str) -> Result<KamusSecret, ApiError> {
    KamusSecret::from_stored(json).ok_or(ApiError::Unreadable)
}
