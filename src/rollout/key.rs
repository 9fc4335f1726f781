//! Reads the key of the digests on workloads, or makes it.

use std::sync::Arc;

use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::Secret;
use parking_lot::Mutex;
use tokio::sync::OnceCell;

use super::decide::digester::Digester;
use crate::cluster::resources::{ROLLOUT_KEY_SECRET, SECRETS};
use crate::cluster::{ApiError, Cluster, Run};
use crate::resource::{Failure, Reason};
use crate::types::object_id::ObjectId;
use crate::types::secret::SecretKey;

const ENTRY: &str = "key";

#[derive(Default)]
pub struct RolloutKey(Mutex<Arc<OnceCell<Digester>>>);

impl RolloutKey {
    pub fn forget(&self) {
        *self.0.lock() = Arc::default();
    }

    pub async fn get(&self, cluster: &Cluster) -> Result<Digester, Failure> {
        let cell = self.0.lock().clone();
        cell.get_or_try_init(|| load(cluster)).await.cloned()
    }
}

async fn load(cluster: &Cluster) -> Result<Digester, Failure> {
    let id = ObjectId::new(cluster.namespace(), ROLLOUT_KEY_SECRET);
    let needed = |verb| [SECRETS.permission(verb, &id.namespace).on(ROLLOUT_KEY_SECRET)];
    let read = async || {
        cluster
            .diagnose_result(
                cluster.get_secret_content(&id).await,
                || format!("read Secret {id}"),
                &needed("get"),
            )
            .await
    };
    let mut found = read().await?;
    if found.is_none() {
        let key = SecretKey::generate()
            .map_err(|error| Failure::new(Reason::ApiError, error.to_string()))?;
        let mut secret = Secret {
            data: Some([(ENTRY.into(), ByteString(key.expose().into()))].into()),
            ..Secret::default()
        };
        secret.metadata.namespace = Some(id.namespace.clone());
        secret.metadata.name = Some(id.name.clone());
        match cluster.create_secret(&secret, Run::Real).await {
            Ok(_) | Err(ApiError::AlreadyExists) => found = read().await?,
            Err(error) => {
                return Err(cluster
                    .diagnose(&format!("create Secret {id}"), &error, &needed("create"))
                    .await);
            }
        }
    }
    found.and_then(|secret| Digester::new(secret.data.get(ENTRY)?.expose())).ok_or_else(|| {
        Failure::new(
            Reason::Conflict,
            format!("Secret {id} holds no key of 32 bytes. Delete it, and a new one is made."),
        )
    })
}
