//! The ConfigMap in which the controller publishes its public key.

use k8s_openapi::api::core::v1::ConfigMap;
use kube::Api;
use kube::api::{DeleteParams, ObjectMeta, Patch, PatchParams, Preconditions};
use serde_json::json;

use super::client::{call, optional, post};
use super::resources::{self, PUBLIC_KEY_CONFIG_MAP, Resource};
use super::watched::{Selector, Watched};
use super::{ApiError, Cluster};
use crate::envelope::{PublicKey, PublicKeyError, PublicKeys};
use crate::resource::FIELD_MANAGER;
use crate::types::object_id::ObjectId;

const KEY: &str = "key";
const RECOVERY: &str = "recovery";

#[derive(Debug, Clone)]
pub struct Published {
    namespace: String,
    pub uid: String,
    resource_version: String,
    /// The controller never makes it so, and could not renew it.
    pub is_immutable: bool,
    /// Untrusted: without the admission policy, anyone who may write ConfigMaps controls it.
    pub text: String,
    /// The recovery keys, one a line. Untrusted too.
    pub recovery: Option<String>,
}

impl Published {
    pub fn recovery_keys(&self) -> Result<Option<PublicKeys>, PublicKeyError> {
        self.recovery.as_deref().map(str::parse).transpose()
    }

    /// All that a new value is sealed to. The cluster's own key is first.
    pub fn keys(&self) -> Result<PublicKeys, PublicKeyError> {
        PublicKeys::from(self.text.parse::<PublicKey>()?).with(self.recovery_keys()?.as_ref())
    }
}

impl From<ConfigMap> for Published {
    fn from(map: ConfigMap) -> Self {
        let mut data = map.data.unwrap_or_default();
        Self {
            namespace: map.metadata.namespace.unwrap_or_default(),
            resource_version: map.metadata.resource_version.unwrap_or_default(),
            uid: map.metadata.uid.unwrap_or_default(),
            is_immutable: map.immutable == Some(true),
            text: data.remove(KEY).unwrap_or_default(),
            recovery: data.remove(RECOVERY),
        }
    }
}

impl Watched for Published {
    const RESOURCE: Resource = resources::CONFIG_MAPS;
    const API_PATH: &str = "/api/v1";
    const SELECTOR: Selector = Selector::Name(PUBLIC_KEY_CONFIG_MAP);
    const METADATA_ONLY: bool = false;

    fn from_json(json: &str) -> Option<Self> {
        serde_json::from_str::<ConfigMap>(json).ok().map(Self::from)
    }

    fn id(&self) -> ObjectId {
        ObjectId::new(&self.namespace, PUBLIC_KEY_CONFIG_MAP)
    }

    fn resource_version(&self) -> &str {
        &self.resource_version
    }
}

impl Cluster {
    pub async fn get_public_key(&self, namespace: &str) -> Result<Option<Published>, ApiError> {
        let api = Api::<ConfigMap>::namespaced(self.client.clone(), namespace);
        Ok(optional(call(api.get(PUBLIC_KEY_CONFIG_MAP)).await)?.map(Published::from))
    }

    /// Fails if the ConfigMap has changed since `old` was read.
    pub async fn publish_key(
        &self,
        key: &PublicKey,
        recovery: Option<&PublicKeys>,
        old: Option<&Published>,
    ) -> Result<(), ApiError> {
        let api = Api::<ConfigMap>::namespaced(self.client.clone(), self.namespace());
        let (key, recovery) = (key.to_string(), recovery.map(|keys| format!("{keys}\n")));
        let Some(old) = old else {
            let recovery = recovery.map(|keys| (RECOVERY.into(), keys));
            let data = [(KEY.into(), key)].into_iter().chain(recovery).collect();
            let metadata =
                ObjectMeta { name: Some(PUBLIC_KEY_CONFIG_MAP.into()), ..ObjectMeta::default() };
            let map = ConfigMap { metadata, data: Some(data), ..ConfigMap::default() };
            return call(api.create(&post(false), &map)).await.map(drop);
        };
        // A null removes the entry.
        let data = json!({KEY: key, RECOVERY: recovery});
        let metadata = json!({"resourceVersion": old.resource_version});
        // The kubelet mounts binaryData too, and a name cannot be in both.
        let patch = json!({"metadata": metadata, "data": data, "binaryData": null});
        self.patch_public_key(patch).await
    }

    pub async fn delete_public_key(&self, old: &Published) -> Result<(), ApiError> {
        let api = Api::<ConfigMap>::namespaced(self.client.clone(), self.namespace());
        let only_this = Preconditions { uid: Some(old.uid.clone()), resource_version: None };
        let params = DeleteParams::default().preconditions(only_this);
        optional(call(api.delete(PUBLIC_KEY_CONFIG_MAP, &params)).await)?;
        // A finalizer would keep it readable.
        optional(self.patch_public_key(json!({"metadata": {"finalizers": null}})).await).map(drop)
    }

    async fn patch_public_key(&self, patch: serde_json::Value) -> Result<(), ApiError> {
        let api = Api::<ConfigMap>::namespaced(self.client.clone(), self.namespace());
        let params =
            PatchParams { field_manager: Some(FIELD_MANAGER.into()), ..Default::default() };
        call(api.patch(PUBLIC_KEY_CONFIG_MAP, &params, &Patch::Merge(patch))).await.map(drop)
    }
}
