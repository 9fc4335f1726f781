//! Rate, concurrency and memory limits on requests.

use std::num::NonZeroU32;
use std::time::Duration;

use governor::clock::Clock;
use governor::{DefaultDirectRateLimiter, Quota, RateLimiter};
use http::StatusCode;
use tokio::sync::{Semaphore, SemaphorePermit};
use tokio::time::timeout;

use super::budget::BodyBudget;
use super::problem::Problem;

/// How many requests may wait on the KMS or the API server. A slow client holds no permit.
const IN_FLIGHT: usize = 128;
const MAX_WAIT: Duration = Duration::from_secs(5);

pub struct Limits {
    pub(super) bodies: BodyBudget,
    in_flight: Semaphore,
    rate: Option<DefaultDirectRateLimiter>,
}

impl Limits {
    /// `per_second` is for all callers together, since behind a proxy they share one address.
    pub fn new(per_second: Option<NonZeroU32>, budget: usize) -> Self {
        let rate = per_second.map(|rate| RateLimiter::direct(Quota::per_second(rate)));
        Self { bodies: BodyBudget::new(budget), in_flight: Semaphore::new(IN_FLIGHT), rate }
    }

    pub(super) fn admit(&self) -> Result<(), Problem> {
        let Some(rate) = &self.rate else { return Ok(()) };
        rate.check().map_err(|until| {
            let detail = "this server's --rate-limit is reached; wait, and send the request again";
            Problem::new(StatusCode::TOO_MANY_REQUESTS, detail)
                .retry_after(until.wait_time_from(rate.clock().now()))
        })
    }

    pub(super) async fn acquire(&self) -> Result<SemaphorePermit<'_>, Problem> {
        timeout(MAX_WAIT, self.in_flight.acquire()).await.ok().and_then(Result::ok).ok_or_else(
            || {
                let detail = format!(
                    "the limit of {IN_FLIGHT} requests in flight is reached; send it again"
                );
                Problem::new(StatusCode::SERVICE_UNAVAILABLE, detail).retry_after(MAX_WAIT)
            },
        )
    }
}
