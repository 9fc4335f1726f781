//! Kamus's cloud providers, which all keep one key for each account.

use std::sync::Arc;

use async_trait::async_trait;
use base64::Engine;
use base64::engine::general_purpose::STANDARD_NO_PAD;
use moka::future::Cache;
use sha2::{Digest, Sha256};
use zeroize::Zeroizing;

use super::{Value, aes};
use crate::cipher::cache::{CACHE_LIFETIME, key_cache};
use crate::cipher::call_policy::{KeyError, KmsCallPolicy};
use crate::envelope::Provider;
use crate::kms::KmsError;
use crate::telemetry::metrics::Metrics;
use crate::types::secret::{Plaintext, SecretKey};
use crate::util::text::decode_base64;

#[async_trait]
pub trait AccountKeys: Send + Sync {
    /// The keys' location, with `*` in place of an account's key id.
    fn pattern(&self) -> String;

    /// Naming the key is the only check of identity: these values have no context.
    async fn decrypt(
        &self,
        key_id: &str,
        ciphertext: &[u8],
    ) -> Result<Zeroizing<Vec<u8>>, KmsError>;
}

pub struct Cloud {
    provider: Provider,
    keys: Box<dyn AccountKeys>,
    policy: KmsCallPolicy,
    /// Keyed by wrapped key and identity. `None` is a rejection.
    unwrapped: Cache<(Vec<u8>, String), Option<Arc<SecretKey>>>,
}

impl Cloud {
    pub fn new(provider: Provider, keys: Box<dyn AccountKeys>, metrics: &Metrics) -> Self {
        let policy = KmsCallPolicy::new(
            format!("{}:{}", provider.name(), keys.pattern()),
            provider,
            metrics.clone(),
        );
        let unwrapped = key_cache(CACHE_LIFETIME, |(wrapped, _): &(Vec<u8>, _), _| wrapped.len());
        Self { provider, keys, policy, unwrapped }
    }

    pub fn name(&self) -> String {
        format!("legacy-{}:{}", self.provider.name(), self.keys.pattern())
    }

    /// Whether this provider writes values of that form.
    pub fn takes(&self, value: &Value) -> bool {
        match value {
            Value::Cbc(_) => false,
            Value::Envelope { .. } => self.provider != Provider::Gcp,
            Value::Direct(_) => {
                self.provider == Provider::Gcp
                    || (self.provider == Provider::Azure && value.is_recognizable())
            }
        }
    }

    /// Returns `None` if the value was not made with this identity's key.
    pub async fn open(&self, value: &Value, identity: &str) -> Result<Option<Plaintext>, KeyError> {
        Ok(match value {
            Value::Cbc(_) => None,
            Value::Envelope { wrapped_key, sealed } => self
                .unwrap(wrapped_key, identity)
                .await?
                .and_then(|key| aes::open(key.expose(), sealed)),
            // The answer is the value itself, so it is not cached.
            Value::Direct(ciphertext) => {
                let bytes = self.decrypt(ciphertext, identity).await?;
                bytes
                    .filter(|bytes| std::str::from_utf8(bytes).is_ok())
                    .map(|bytes| Plaintext::new(&bytes[..]))
            }
        })
    }

    pub fn forget_keys(&self) {
        self.unwrapped.invalidate_all();
    }

    pub async fn evict_expired(&self) {
        self.unwrapped.run_pending_tasks().await;
    }

    async fn unwrap(
        &self,
        wrapped: &[u8],
        identity: &str,
    ) -> Result<Option<Arc<SecretKey>>, KeyError> {
        let unwrap = async {
            let bytes = self.decrypt(wrapped, identity).await?;
            // For Azure, Kamus wrapped the key's base64.
            let bytes = if self.provider == Provider::Azure {
                bytes.and_then(|text| decode_base64(&text))
            } else {
                bytes
            };
            Ok(bytes.and_then(|bytes| SecretKey::from_slice(&bytes)).map(Arc::new))
        };
        self.unwrapped
            .try_get_with((wrapped.into(), identity.into()), unwrap)
            .await
            .map_err(Arc::unwrap_or_clone)
    }

    async fn decrypt(
        &self,
        ciphertext: &[u8],
        identity: &str,
    ) -> Result<Option<Zeroizing<Vec<u8>>>, KeyError> {
        let call = async {
            let answer = self.keys.decrypt(&key_id(identity), ciphertext).await;
            // Kamus created an account's key on first use, so an account with no key has no values.
            answer.map_err(|error| {
                if error == KmsError::no_such_key() { KmsError::Rejected } else { error }
            })
        };
        let namespace = identity.split(':').next();
        match self.policy.call("unwrap", (namespace, identity, ciphertext), call).await {
            Err(failed) if failed.error.is_retryable() => Err(failed),
            answer => Ok(answer.ok()),
        }
    }
}

/// The name of the cloud key for `namespace:account`.
fn key_id(identity: &str) -> String {
    STANDARD_NO_PAD.encode(Sha256::digest(identity)).replace(['+', '/'], "-")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn key_ids_are_those_of_kamus() {
        let vectors = include_str!("../../../tests/vectors/kamus/key_ids.json");
        let vectors: Vec<serde_json::Value> = serde_json::from_str(vectors).unwrap();
        assert_eq!(vectors.len(), 14);
        for vector in vectors {
            assert_eq!(key_id(vector["input"].as_str().unwrap()), vector["id"]);
        }
    }
}
