//! Encrypts and decrypts values with the configured keys, calling a KMS as rarely as is safe.

mod admission;
mod cache;
mod call_policy;
mod certificate;
mod ciphertext;
mod circuit_breaker;
mod error;
mod health_checks;
mod key;
mod keyring;
pub mod legacy;
mod public;
mod recipients;

use std::sync::Arc;
use std::time::Duration;

pub use call_policy::KeyError;
pub use ciphertext::{Ciphertext, KeyId};
pub use error::{DecryptError, EncryptError};
pub use health_checks::KeyUse;
use moka::future::Cache;
pub use public::{encrypt_to, encrypt_to_recipients};
use tokio::sync::watch;

use self::admission::admit;
use self::cache::{CACHE_LIFETIME, key_cache};
use self::key::Key;
use self::keyring::Keyring;
use self::legacy::Legacy;
use crate::envelope::symmetric::{self, DataKey};
use crate::envelope::{
    self, Envelope, Kem, KeyRef, NotAuthentic, Provider, PublicKey, Suite, WrappedKey,
};
use crate::kms::{self, Context, Holds, KeyName, SetupError};
use crate::telemetry::metrics::Metrics;
use crate::types::scope::{Reader, Scope};
use crate::types::secret::{Plaintext, SecretKey};

#[derive(PartialEq, Eq, Hash)]
struct UnwrapRequest {
    key_position: usize,
    wrapped: WrappedKey,
    context: Context,
}

pub struct Cipher {
    keyring: Keyring,
    legacy: Option<Legacy>,
    /// The prefix scopes that may open.
    prefixes: Vec<String>,
    /// Keyed by the keyring's generation too, so a rotated key stops encrypting at once.
    data_keys: Cache<(u64, Scope), Arc<DataKey>>,
    /// The first key's public keys, for values that are sealed to recipients. Keyed like
    /// `data_keys`.
    public_keys: Cache<(u64, Kem), PublicKey>,
    /// Rejections are kept too, so a damaged value doesn't cost a call each time.
    unwrapped: Cache<UnwrapRequest, Result<Arc<SecretKey>, NotAuthentic>>,
}

impl Cipher {
    /// The first key encrypts, and all decrypt.
    pub async fn connect(names: &[KeyName], metrics: &Metrics) -> Result<Self, SetupError> {
        let mut keys = Vec::new();
        for name in names {
            keys.push(Key::new(name.clone(), kms::connect(name).await?, metrics.clone()));
        }
        Ok(Self::new(keys, CACHE_LIFETIME))
    }

    /// Also decrypts Kamus's old values, if `settings` name a provider.
    pub async fn with_legacy(
        self,
        settings: legacy::Settings,
        metrics: &Metrics,
    ) -> Result<Self, SetupError> {
        Ok(Self { legacy: Legacy::connect(settings, metrics).await?, ..self })
    }

    pub fn reads_old_values(&self) -> bool {
        self.legacy.is_some()
    }

    pub fn with_prefixes(self, prefixes: Vec<String>) -> Self {
        Self { prefixes, ..self }
    }

    fn new(keys: Vec<Key>, lifetime: Duration) -> Self {
        Self {
            keyring: Keyring::new(keys),
            legacy: None,
            prefixes: Vec::new(),
            data_keys: key_cache(lifetime, |_, key: &Arc<DataKey>| key.wrapped.bytes().len()),
            public_keys: key_cache(lifetime, |_, key: &PublicKey| key.private_half().bytes().len()),
            unwrapped: key_cache(lifetime, |request: &UnwrapRequest, _| {
                request.wrapped.bytes().len()
            }),
        }
    }

    pub async fn encrypt(
        &self,
        scope: &Scope,
        value: &Plaintext,
    ) -> Result<Envelope, EncryptError> {
        let value = public::within_limit(value)?;
        let entry = (self.keyring.generation(), scope.clone());
        let data_key = match self.data_keys.get(&entry).await {
            Some(data_key) => data_key,
            // Boxed to keep callers' futures small, as in `unwrap`.
            None => {
                Box::pin(self.data_keys.try_get_with(entry, Box::pin(self.new_data_key(scope))))
                    .await
                    .map_err(Arc::unwrap_or_clone)?
            }
        };
        Ok(Envelope::Single(symmetric::seal(&data_key, scope, value)?))
    }

    /// Runs the checks that need no unwrap, such as scope and whether the key is configured.
    pub async fn examine(
        &self,
        value: &Ciphertext,
        reader: Reader<'_>,
    ) -> Result<(), DecryptError> {
        match value {
            Ciphertext::Current(value) => {
                admit(&value.claims(), reader, &self.prefixes)?;
                self.require_a_key(value).await
            }
            Ciphertext::Legacy(value) => self.legacy(value)?.examine(value),
        }
    }

    pub async fn decrypt(
        &self,
        value: &Ciphertext,
        reader: Reader<'_>,
    ) -> Result<Plaintext, DecryptError> {
        match value {
            Ciphertext::Current(value) => self.open(value, reader).await,
            Ciphertext::Legacy(value) => {
                Box::pin(self.legacy(value)?.decrypt(value, reader.scope)).await
            }
        }
    }

    /// The keys of a value, as status shows them. An old value names no key, so the name of Kamus's
    /// settings is used.
    pub fn key_names(&self, value: &Ciphertext) -> Vec<String> {
        match value {
            Ciphertext::Current(value) => {
                value.keys().iter().map(|key| key.reference().to_string()).collect()
            }
            Ciphertext::Legacy(_) => self.legacy.iter().map(Legacy::name).collect(),
        }
    }

    /// The first configured key that a value names, for a metric label. Returns only configured
    /// names, so that a value cannot choose a label.
    pub fn key_label(&self, value: &Ciphertext) -> String {
        let label = match value {
            Ciphertext::Current(value) => {
                self.first_holder(value).map(|(key, reference)| {
                    // One file holds several keys.
                    if reference.provider() == Provider::File {
                        reference.to_string()
                    } else {
                        key.name().to_string()
                    }
                })
            }
            Ciphertext::Legacy(_) => self.legacy.as_ref().map(Legacy::name),
        };
        label.unwrap_or_else(|| "unknown".into())
    }

    /// The name, as in [`Self::key_names`], of the first configured key that a value names.
    pub fn opening_key(&self, value: &Ciphertext) -> Option<String> {
        match value {
            Ciphertext::Current(value) => Some(self.first_holder(value)?.1.to_string()),
            Ciphertext::Legacy(_) => self.legacy.as_ref().map(Legacy::name),
        }
    }

    /// Whether the key that [`Self::opening_key`] once named is known to be configured no longer.
    pub fn lacks(&self, name: &str) -> bool {
        match KeyRef::parse(name) {
            Some(reference) => self.keyring.keys().all(|key| key.holds(&reference) == Holds::No),
            None => self.legacy.as_ref().is_none_or(|legacy| legacy.name() != name),
        }
    }

    fn first_holder<'a>(&self, value: &'a Envelope) -> Option<(&Key, &'a KeyRef)> {
        let references = value.keys().into_iter().map(WrappedKey::reference);
        let held =
            references.filter_map(|reference| Some((self.keyring.holder(reference)?, reference)));
        held.min_by_key(|((position, _), _)| *position)
            .map(|((_, key), reference)| (key, reference))
    }

    fn legacy(&self, value: &legacy::Value) -> Result<&Legacy, DecryptError> {
        self.legacy.as_ref().ok_or_else(|| Legacy::cannot_take(value))
    }

    async fn open(&self, value: &Envelope, reader: Reader<'_>) -> Result<Plaintext, DecryptError> {
        let claims = value.claims();
        self.open_for(value, admit(&claims, reader, &self.prefixes)?).await
    }

    /// Opens a value whatever its claims, for whoever holds the keys.
    pub async fn recover(&self, value: &Envelope) -> Result<Plaintext, DecryptError> {
        self.open_for(value, &value.claims().namespaces.to_string()).await
    }

    /// A denial by the KMS backs off for `namespace`.
    async fn open_for(&self, value: &Envelope, namespace: &str) -> Result<Plaintext, DecryptError> {
        Ok(match value {
            Envelope::Single(value) if value.header().suite == Suite::Symmetric => {
                let header = value.header();
                let context = Context::DataKey(header.scope.clone());
                symmetric::open(&*self.unwrap(&header.key, context, namespace).await?, value)?
            }
            Envelope::Single(value) => {
                let seed = self.unwrap(&value.header().key, Context::PublicKey, namespace).await?;
                envelope::public::open(&seed, value)?
            }
            // Boxed to keep callers' futures small, as in `unwrap`.
            Envelope::Multi(value) => {
                value.open(&Box::pin(self.content_key(value, namespace)).await?)?
            }
        })
    }

    /// Whether `wrapped` was made with the current encryption key.
    pub async fn is_first_key(&self, wrapped: &WrappedKey) -> Result<bool, DecryptError> {
        let (position, key) = self.keyring.find(wrapped.reference()).await?;
        Ok(position == 0 && key.wraps_with(wrapped.reference()))
    }

    /// A denial by the KMS backs off for `namespace`, the namespace of the value that needs the
    /// key.
    async fn unwrap(
        &self,
        wrapped: &WrappedKey,
        context: Context,
        namespace: &str,
    ) -> Result<Arc<SecretKey>, DecryptError> {
        let (key_position, key) = self.keyring.find(wrapped.reference()).await?;
        let request =
            UnwrapRequest { key_position, wrapped: wrapped.clone(), context: context.clone() };
        let rejected = |error: NotAuthentic| match wrapped.reference().provider() {
            Provider::Vault => DecryptError::RejectedByVault,
            _ => error.into(),
        };
        if let Some(known) = self.unwrapped.get(&request).await {
            return known.map_err(rejected);
        }
        let unwrap = async {
            match key.unwrap(wrapped, &context, namespace).await {
                Ok(secret) => Ok(Ok(Arc::new(secret))),
                Err(failed) if failed.error.is_retryable() => {
                    Err(DecryptError::Unavailable(failed))
                }
                Err(_) => {
                    self.keyring.confirm(key_position, wrapped.reference()).await?;
                    Ok(Err(NotAuthentic))
                }
            }
        };
        // On the heap, because this rare path would make every caller's future many times larger.
        let answer = Box::pin(self.unwrapped.try_get_with(request, Box::pin(unwrap))).await;
        answer.map_err(Arc::unwrap_or_clone)?.map_err(rejected)
    }

    /// Returns the names and addresses of the configured keys. They differ between two ciphers that could treat a
    /// value differently, and hold no secret.
    pub fn settings(&self) -> Vec<String> {
        let keys = self.keyring.keys().map(Key::identity);
        keys.chain(self.legacy.as_ref().map(Legacy::name)).collect()
    }

    /// Signals when a configured name resolves to different keys.
    pub fn key_changes(&self) -> watch::Receiver<u64> {
        self.keyring.changes()
    }

    /// From now on, the KMS is asked again for each wrapped key, even one that it rejected.
    pub fn forget_keys(&self) {
        self.unwrapped.invalidate_all();
        self.legacy.iter().for_each(Legacy::forget_keys);
    }

    /// Call it when a key turns out to be lost, or restored. Signals [`Self::key_changes`].
    pub fn announce_key_change(&self) {
        self.forget_keys();
        self.keyring.announce_change();
    }

    pub fn can_encrypt(&self) -> bool {
        self.keyring.keys().next().is_some()
    }

    async fn new_data_key(&self, scope: &Scope) -> Result<Arc<DataKey>, EncryptError> {
        let key = self.keyring.keys().next().ok_or(EncryptError::NoKey)?;
        let secret = SecretKey::generate()?;
        let wrapped = key.wrap(&secret, &Context::DataKey(scope.clone())).await?;
        Ok(Arc::new(DataKey { secret, wrapped }))
    }
}

#[cfg(test)]
mod tests;
