//! Every call to a key service passes through here, for a deadline, back-off and metrics.

use std::hash::{BuildHasher, Hash, RandomState};
use std::num::NonZeroU32;
use std::time::Duration;

use governor::{DefaultDirectRateLimiter, Quota, RateLimiter};
use parking_lot::Mutex;
use tokio::time::{Instant, timeout};

use super::circuit_breaker::{CircuitBreaker, Request};
use crate::envelope::Provider;
use crate::kms::KmsError;
use crate::telemetry::metrics::Metrics;

/// Covers credentials, connection and the provider's own retries.
const DEADLINE: Duration = Duration::from_secs(8);

/// Callers choose scopes and wrapped keys, and so could miss the caches at will. Each call costs
/// money, and comes out of a quota that other programs share.
const QUOTA: Quota =
    Quota::per_second(NonZeroU32::new(200).unwrap()).allow_burst(NonZeroU32::new(1000).unwrap());
/// A vault allows 1,000 calls with RSA-3072 keys in any 10 s.
const AZURE_QUOTA: Quota =
    Quota::per_second(NonZeroU32::new(80).unwrap()).allow_burst(NonZeroU32::new(200).unwrap());
const MAX_WAIT: Duration = Duration::from_secs(4);

/// A failure of the KMS, with the key that it concerns.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("key {name} {error}")]
pub struct KeyError {
    pub name: String,
    pub error: KmsError,
}

pub struct KmsCallPolicy {
    name: String,
    provider: Provider,
    breaker: Mutex<CircuitBreaker>,
    /// `None` for a key file.
    rate_limiter: Option<DefaultDirectRateLimiter>,
    hasher: RandomState,
    metrics: Metrics,
}

impl KmsCallPolicy {
    pub fn new(name: String, provider: Provider, metrics: Metrics) -> Self {
        let rate_limiter = match provider {
            Provider::File => None,
            Provider::Azure => Some(RateLimiter::direct(AZURE_QUOTA)),
            Provider::Aws | Provider::Gcp | Provider::Vault => Some(RateLimiter::direct(QUOTA)),
        };
        Self {
            name,
            provider,
            breaker: Mutex::default(),
            rate_limiter,
            hasher: RandomState::new(),
            metrics,
        }
    }

    pub async fn call<T>(
        &self,
        operation: &'static str,
        (scope, version, wrapped_key): (impl Hash, impl Hash, &[u8]),
        call: impl Future<Output = Result<T, KmsError>>,
    ) -> Result<T, KeyError> {
        let request = Request {
            scope: self.hasher.hash_one(scope),
            version: self.hasher.hash_one(version),
            wrapped_key: self.hasher.hash_one(wrapped_key),
        };
        self.breaker
            .lock()
            .admit(request, Instant::now())
            .map_err(|error| self.key_error(error))?;
        if let Some(rate_limiter) = &self.rate_limiter {
            let over_limit = "this process has reached its limit of calls a second; try again";
            timeout(MAX_WAIT, rate_limiter.until_ready())
                .await
                .map_err(|_| self.key_error(KmsError::Unavailable(over_limit.into())))?;
        }
        let started = Instant::now();
        let result = self.with_deadline(call).await;
        let error = result.as_ref().err().map(|failed| &failed.error);
        self.breaker.lock().record(request, error, Instant::now());
        let outcome = match error {
            None => "ok",
            Some(KmsError::Unavailable(_)) => "unavailable",
            Some(KmsError::Refused(_) | KmsError::Lost(_)) => "refused",
            Some(KmsError::Rejected) => "rejected",
        };
        self.metrics.kms_call(self.provider.name(), operation, outcome, started.elapsed());
        tracing::debug!(key = self.name, operation, outcome, "called the KMS");
        result
    }

    pub async fn with_deadline<T>(
        &self,
        call: impl Future<Output = Result<T, KmsError>>,
    ) -> Result<T, KeyError> {
        let result = timeout(DEADLINE, call).await.unwrap_or_else(|_| {
            Err(KmsError::Unavailable(format!(
                "no answer within {} s; check the network path to the service",
                DEADLINE.as_secs()
            )))
        });
        result.map_err(|error| self.key_error(error))
    }

    fn key_error(&self, error: KmsError) -> KeyError {
        KeyError { name: self.name.clone(), error }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn azures_rate_fits_a_vaults_limit_and_the_controllers_wait() {
        let calls_in = |time: Duration| time.div_duration_f64(AZURE_QUOTA.replenish_interval());
        assert!(
            f64::from(AZURE_QUOTA.burst_size().get()) + calls_in(Duration::from_secs(10)) <= 1000.0
        );
        // 32 reconciles, with 8 unwraps each.
        assert!(calls_in(MAX_WAIT) >= 256.0);
    }
}
