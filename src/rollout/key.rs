//! The key of the digests on workloads. Without one, a digest would let anyone test a guess.

use std::sync::Arc;

use hmac::{Hmac, KeyInit, Mac};
use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::Secret;
use parking_lot::Mutex;
use sha2::Sha256;
use tokio::sync::OnceCell;

use crate::cluster::resources::ROLLOUT_KEY_SECRET;
use crate::cluster::resources::SECRETS;
use crate::cluster::{ApiError, Cluster};
use crate::object_id::ObjectId;
use crate::resource::{Failure, Reason};
use crate::secret::SecretKey;
use crate::text::hex;

const ENTRY: &str = "key";

#[derive(Default)]
pub struct RolloutKey(Mutex<Arc<OnceCell<Digester>>>);

#[derive(Clone)]
pub struct Digester(Hmac<Sha256>);

impl Digester {
    pub fn new(key: &[u8]) -> Option<Self> {
        Hmac::new_from_slice(key).ok().filter(|_| key.len() >= SecretKey::BYTES).map(Self)
    }

    pub fn digest<'a>(&self, parts: impl IntoIterator<Item = &'a [u8]>) -> String {
        let add = |mac: Hmac<Sha256>, part: &[u8]| {
            mac.chain_update((part.len() as u64).to_be_bytes()).chain_update(part)
        };
        hex(&parts.into_iter().fold(self.0.clone(), add).finalize().as_bytes()[..12])
    }
}

impl RolloutKey {
    pub fn forget(&self) {
        *self.0.lock() = Arc::default();
    }

    /// Reads it at first, or makes it.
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
            .explained(
                cluster.get_secret_data(&id).await,
                || format!("read Secret {id}"),
                &needed("get"),
            )
            .await
    };
    let mut data = read().await?;
    if data.is_none() {
        let key = SecretKey::generate()
            .map_err(|error| Failure::new(Reason::ApiError, error.to_string()))?;
        let mut secret = Secret {
            data: Some([(ENTRY.into(), ByteString(key.expose().into()))].into()),
            ..Secret::default()
        };
        (secret.metadata.namespace, secret.metadata.name) =
            (Some(id.namespace.clone()), Some(id.name.clone()));
        match cluster.create_secret(&secret).await {
            Ok(_) | Err(ApiError::AlreadyExists) => data = read().await?,
            Err(error) => {
                return Err(cluster
                    .diagnose(&format!("create Secret {id}"), &error, &needed("create"))
                    .await);
            }
        }
    }
    data.and_then(|data| Digester::new(data.get(ENTRY)?.expose())).ok_or_else(|| {
        Failure::new(
            Reason::Conflict,
            format!("Secret {id} holds no key of 32 bytes. Delete it, and a new one is made."),
        )
    })
}
