//! What lies between a cluster's client and its connection: retries, then the leader's fence.

use std::time::Duration;

use http::{Method, Request, Response};
use kube::Client;
use kube::client::Body;
use kube::client::retry::RetryPolicy;
use tokio::time::{Instant, Sleep, timeout};
use tower::retry::{Policy, RetryLayer};
use tower::{BoxError, ServiceBuilder};

use super::fence::{Fence, FenceClosed};

/// For each try. Long enough for a slow admission webhook, which may take 10 s by default.
pub const DEADLINE: Duration = Duration::from_secs(15);
/// No try of a call starts later than this, whatever `Retry-After` asks for.
pub const RETRY_FOR: Duration = Duration::from_secs(60);
/// As in client-go.
const RETRIES: u32 = 10;
const FIRST_RETRY: Duration = Duration::from_millis(20);
const LONGEST_RETRY: Duration = Duration::from_millis(500);

/// kube's retry layer, which honours `Retry-After`. The fence is below it, so that each try of a
/// write checks the leader's term again.
pub fn with_retries(transport: Client, fence: Option<Fence>) -> Client {
    let namespace = transport.default_namespace().to_owned();
    let send = move |request: Request<Body>| {
        let (transport, fence) = (transport.clone(), fence.clone());
        async move {
            if request.method() != Method::GET && fence.is_some_and(|fence| !fence.is_open()) {
                return Err(BoxError::from(FenceClosed));
            }
            Ok(timeout(DEADLINE, transport.send(request)).await??)
        }
    };
    let policy = RetryPolicy::new(FIRST_RETRY, LONGEST_RETRY, RETRIES, true).unwrap_or_default();
    let retries = RetryLayer::new(Bounded { policy, until: None });
    Client::new(ServiceBuilder::new().layer(retries).service_fn(send), namespace)
}

/// kube's policy would wait for as long as it is told to.
#[derive(Clone)]
struct Bounded {
    policy: RetryPolicy,
    until: Option<Instant>,
}

impl Policy<Request<Body>, Response<Body>, BoxError> for Bounded {
    type Future = Sleep;

    fn retry(
        &mut self,
        request: &mut Request<Body>,
        result: &mut Result<Response<Body>, BoxError>,
    ) -> Option<Sleep> {
        let wait = self.policy.retry(request, result)?;
        (wait.deadline() <= *self.until.get_or_insert(Instant::now() + RETRY_FOR)).then_some(wait)
    }

    fn clone_request(&mut self, request: &Request<Body>) -> Option<Request<Body>> {
        Policy::<_, Response<Body>, _>::clone_request(&mut self.policy, request)
    }
}
