//! One configured key, behind its [`KmsCallPolicy`].

use super::call_policy::{KeyError, KmsCallPolicy};
use crate::envelope::{KeyRef, WrappedKey};
use crate::kms::{Context, Holds, KeyName, Kms, Refreshed, reference};
use crate::telemetry::metrics::Metrics;
use crate::types::secret::SecretKey;

pub struct Key {
    name: KeyName,
    kms: Box<dyn Kms>,
    policy: KmsCallPolicy,
}

impl Key {
    pub fn new(name: KeyName, kms: Box<dyn Kms>, metrics: Metrics) -> Self {
        Self { policy: KmsCallPolicy::new(name.to_string(), name.provider(), metrics), name, kms }
    }

    pub fn name(&self) -> &KeyName {
        &self.name
    }

    /// The reference of each key in a key file. For any other provider, the key's name.
    pub fn loaded(&self) -> Vec<String> {
        match &self.kms.references()[..] {
            [] => vec![self.name.to_string()],
            references => references.iter().map(KeyRef::to_string).collect(),
        }
    }

    /// Differs between two keys that could treat a value differently.
    pub fn identity(&self) -> String {
        self.kms
            .address()
            .map_or_else(|| self.name.to_string(), |address| format!("{} at {address}", self.name))
    }

    pub fn holds(&self, reference: &KeyRef) -> Holds {
        if reference.provider() == self.name.provider() {
            self.kms.holds(reference)
        } else {
            Holds::No
        }
    }

    pub fn wraps_with(&self, reference: &KeyRef) -> bool {
        self.kms.wraps_with(reference)
    }

    /// Bypasses the circuit breaker: callers pace refreshes, and a refresh that makes no call says
    /// nothing about the service.
    pub async fn refresh(&self) -> Result<Refreshed, KeyError> {
        self.policy.with_deadline(self.kms.refresh()).await
    }

    pub async fn prove_unwrapping(&self) -> Result<(), KeyError> {
        self.policy.with_deadline(self.kms.prove_unwrapping()).await
    }

    pub async fn wrap(&self, key: &SecretKey, context: &Context) -> Result<WrappedKey, KeyError> {
        self.policy.call("wrap", (context, (), &[]), self.kms.wrap(key, context)).await
    }

    /// Denials back off by `namespace`. If they backed off by context, all values sealed with
    /// public keys would share one back-off, and a tenant could fill every slot with accounts of
    /// its choice.
    pub async fn unwrap(
        &self,
        key: &WrappedKey,
        context: &Context,
        namespace: &str,
    ) -> Result<SecretKey, KeyError> {
        let request = (namespace, reference::version(key), key.bytes());
        self.policy.call("unwrap", request, self.kms.unwrap(key, context)).await
    }
}
