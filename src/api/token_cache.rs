//! Remembers for a few seconds who owns a token, so that not every request costs a TokenReview.

use std::sync::Arc;
use std::time::Duration;

use moka::future::Cache;
use sha2::{Digest, Sha256};
use tokio::time::Instant;

use crate::cluster::jwt::time_left;
use crate::types::scope::Scope;

/// The longest that a revoked token can still decrypt.
pub const MAX_LIFETIME: Duration = Duration::from_secs(10);
const CAPACITY: u64 = 4096;

pub struct TokenCache {
    lifetime: Duration,
    /// Keyed by the token's hash. Only accepted tokens are kept, so a stranger cannot fill it.
    accepted: Cache<[u8; 32], Accepted>,
}

#[derive(Clone)]
struct Accepted {
    caller: Scope,
    until: Instant,
}

impl TokenCache {
    /// With a `lifetime` of zero, each request has a review of its own.
    pub fn new(lifetime: Duration) -> Self {
        Self {
            lifetime,
            accepted: Cache::builder().max_capacity(CAPACITY).time_to_live(lifetime).build(),
        }
    }

    /// Awaits `review` unless the token is known. Concurrent calls with one token share its result.
    pub async fn identify<E>(
        &self,
        token: &str,
        review: impl Future<Output = Result<Scope, E>>,
    ) -> Result<Scope, E>
    where
        E: Clone + Send + Sync + 'static,
    {
        if self.lifetime.is_zero() {
            return review.await;
        }
        let hash = Sha256::digest(token).into();
        match self.accepted.get(&hash).await {
            Some(known) if Instant::now() < known.until => return Ok(known.caller),
            Some(_) => self.accepted.invalidate(&hash).await,
            None => {}
        }
        let accept = async {
            // Before the review: the token may be revoked while the reply is on its way.
            let until = Instant::now()
                + time_left(token).map_or(self.lifetime, |left| left.min(self.lifetime));
            Ok(Accepted { caller: review.await?, until })
        };
        // On the heap, because this rare path would make every request's future larger.
        let accepted = Box::pin(self.accepted.try_get_with(hash, accept)).await;
        accepted.map(|accepted| accepted.caller).map_err(Arc::unwrap_or_clone)
    }
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;
    use std::time::{SystemTime, UNIX_EPOCH};

    use base64::Engine;
    use base64::engine::general_purpose::URL_SAFE_NO_PAD;
    use futures::future::join_all;
    use tokio::time::sleep;

    use super::*;

    fn expiring_in(seconds: f64) -> String {
        let exp = SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_secs_f64() + seconds;
        format!("head.{}.signature", URL_SAFE_NO_PAD.encode(format!("{{\"exp\": {exp}}}")))
    }

    /// Counts the reviews for 20 requests at once, and then for one request after each of `pauses`,
    /// in seconds.
    async fn reviews(lifetime: u64, token: &str, is_accepted: bool, pauses: &[u64]) -> usize {
        let cache = TokenCache::new(Duration::from_secs(lifetime));
        let count = Cell::new(0);
        let expected = if is_accepted { Ok(Scope::new("shop", "api").unwrap()) } else { Err(()) };
        let request = async || {
            let review = async {
                count.set(count.get() + 1);
                sleep(Duration::from_millis(100)).await;
                expected.clone()
            };
            assert_eq!(cache.identify(token, review).await, expected);
        };
        join_all((0..20).map(|_| request())).await;
        for &pause in pauses {
            sleep(Duration::from_secs(pause)).await;
            request().await;
        }
        count.get()
    }

    #[tokio::test(start_paused = true)]
    async fn how_many_reviews_a_token_costs() {
        #[rustfmt::skip]
        let rules: [(_, _, _, _, &[_], _); 7] = [
            ("within the lifetime", 10, expiring_in(3600.0), true, &[5, 4], 1),
            ("after it, however often it was used", 10, expiring_in(3600.0), true, &[5, 5], 2),
            ("after the token's own expiry", 10, expiring_in(3.0), true, &[3], 2),
            ("expired by our clock", 10, expiring_in(-1.0), true, &[0, 0], 3),
            ("not a JWT", 10, "opaque".into(), true, &[9, 1], 2),
            ("refused", 10, expiring_in(3600.0), false, &[0, 0], 3),
            ("turned off", 0, expiring_in(3600.0), true, &[0], 21),
        ];
        for (case, lifetime, token, is_accepted, pauses, expected) in rules {
            assert_eq!(reviews(lifetime, &token, is_accepted, pauses).await, expected, "{case}");
        }
    }

    #[tokio::test]
    async fn tokens_share_nothing_and_their_number_is_bounded() {
        let cache = TokenCache::new(MAX_LIFETIME);
        for number in 0..CAPACITY + 500 {
            let caller = Scope::new(&format!("n{number}"), "api");
            assert_eq!(cache.identify(&number.to_string(), async { caller.clone() }).await, caller);
        }
        cache.accepted.run_pending_tasks().await;
        assert!(cache.accepted.entry_count() <= CAPACITY);
    }
}
