//! JSON over HTTP, for the key services that we call without an SDK.

use std::time::Duration;

use http::StatusCode;
use http::header::{CONTENT_TYPE, RETRY_AFTER};
use reqwest::redirect::Policy;
use reqwest::{Client, ClientBuilder, RequestBuilder};
use serde_json::Value;
use tokio::time::{Instant, sleep, sleep_until};
use zeroize::Zeroizing;

use super::KmsError;
use crate::util::backoff::Backoff;
use crate::util::text::{root_cause, truncate};

const MAX_REPLY_BYTES: usize = 1024 * 1024;
const ATTEMPTS: u32 = 3;
const RETRY: Backoff = Backoff::new(Duration::from_millis(200), Duration::from_secs(1));

/// The first wait after a 429. Azure asks for waits of 1 s, 2 s and so on.
const FIRST_WAIT: Duration = Duration::from_secs(1);
const MAX_THROTTLED_WAIT: Duration = Duration::from_secs(5);

pub struct Reply {
    pub status: StatusCode,
    pub headers: http::HeaderMap,
    /// Null unless it is JSON.
    pub body: Value,
}

pub fn client(adjust: impl FnOnce(ClientBuilder) -> ClientBuilder) -> Result<Client, KmsError> {
    // A redirect would take a token and a key to a host that nobody configured.
    let builder =
        Client::builder().redirect(Policy::none()).connect_timeout(Duration::from_secs(3));
    let built = adjust(builder.user_agent(format!("kamus-rs/{}", crate::VERSION))).build();
    built.map_err(|error| KmsError::Refused(format!("cannot set up TLS ({})", root_cause(&error))))
}

/// Fails only if no reply came. `advice` goes into that error. A 429 is waited out, as far as a
/// call's deadline allows.
pub async fn send(
    request: RequestBuilder,
    body: Option<&Value>,
    advice: &str,
) -> Result<Reply, KmsError> {
    let give_up = Instant::now() + MAX_THROTTLED_WAIT;
    let mut wait = FIRST_WAIT;
    while let Some(attempt) = request.try_clone() {
        let reply = send_once(attempt, body, advice).await?;
        let asked = reply
            .headers
            .get(RETRY_AFTER)
            .and_then(|seconds| seconds.to_str().ok()?.parse::<u32>().ok());
        let again = Instant::now() + wait.max(Duration::from_secs(asked.unwrap_or(0).into()));
        if reply.status != StatusCode::TOO_MANY_REQUESTS || again > give_up {
            return Ok(reply);
        }
        sleep_until(again).await;
        wait *= 2;
    }
    send_once(request, body, advice).await
}

async fn send_once(
    request: RequestBuilder,
    body: Option<&Value>,
    advice: &str,
) -> Result<Reply, KmsError> {
    let unreachable = |error: reqwest::Error| {
        if error.is_builder() {
            return KmsError::Refused(
                "its token or namespace holds a control character; set it again".into(),
            );
        }
        let cause = truncate(&root_cause(&error.without_url()), 200);
        KmsError::Unavailable(format!("the service cannot be reached ({cause}); {advice}"))
    };
    let request = match body {
        Some(body) => request.header(CONTENT_TYPE, "application/json").body(body.to_string()),
        None => request,
    };
    let mut response = request.send().await.map_err(unreachable)?;
    let mut bytes = Zeroizing::new(Vec::new());
    while let Some(chunk) = response.chunk().await.map_err(unreachable)? {
        bytes.extend_from_slice(&chunk);
        if bytes.len() > MAX_REPLY_BYTES {
            return Err(KmsError::bad_reply());
        }
    }
    let body = serde_json::from_slice(&bytes).unwrap_or_default();
    Ok(Reply { status: response.status(), headers: std::mem::take(response.headers_mut()), body })
}

impl Reply {
    /// Classifies an HTTP status that means the same at every service.
    pub fn general_error(&self, service: &str) -> KmsError {
        match self.status.as_u16() {
            429 => throttled(),
            code @ (408 | 500..) => KmsError::Unavailable(format!(
                "{service} answered HTTP {code}; if it lasts, check the service's health"
            )),
            code => KmsError::Refused(format!(
                "{service} answered HTTP {code}; check its address, and any proxy"
            )),
        }
    }
}

fn throttled() -> KmsError {
    KmsError::Unavailable("the service is throttling; if it lasts, raise its request quota".into())
}

/// Retries while the service is unavailable. Wrapping or unwrapping twice does no harm.
pub async fn retried<T, F: Future<Output = Result<T, KmsError>>>(
    call: impl Fn() -> F,
) -> Result<T, KmsError> {
    for failures in 0..ATTEMPTS - 1 {
        match call().await {
            // `send` has waited for as long as it could.
            Err(error) if error == throttled() => return Err(error),
            Err(KmsError::Unavailable(_)) => sleep(RETRY.delay(failures)).await,
            answer => return answer,
        }
    }
    call().await
}

/// An empty variable counts as none.
pub fn setting(name: &str) -> Option<String> {
    std::env::var(name).ok().map(|value| value.trim().to_owned()).filter(|value| !value.is_empty())
}
