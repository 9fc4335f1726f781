//! Reads a request's body, within its limits of size, time and memory.

use std::time::Duration;

use axum::body::{Body, BodyDataStream, Bytes};
use futures::{StreamExt, TryStreamExt};
use http::header::{CONTENT_LENGTH, CONTENT_TYPE, EXPECT};
use http::{HeaderMap, StatusCode};
use tokio::time::{Instant, timeout, timeout_at};
use zeroize::Zeroizing;

use super::budget::{BodyBudget, Charge};
use super::problem::Problem;
use crate::types::limits;

const DEADLINE: Duration = Duration::from_secs(30);

/// A complete body, which holds its part of the budget until it is dropped.
#[derive(Default)]
pub struct Received {
    pub bytes: Zeroizing<Vec<u8>>,
    charge: Charge,
}

impl Received {
    /// A reply is about as large as its request, so it keeps the request's charge until it is sent.
    pub fn reply(self, bytes: Vec<u8>) -> Bytes {
        Bytes::from_owner(Self { bytes: bytes.into(), ..self })
    }
}

impl AsRef<[u8]> for Received {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}

/// `namespace` is the caller's, where that is known.
pub async fn read(
    headers: &HeaderMap,
    body: Body,
    budget: &BodyBudget,
    namespace: Option<&str>,
) -> Result<Received, Problem> {
    let header = |name| headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or_default();
    let media_type = header(CONTENT_TYPE).split(';').next().unwrap_or_default().trim();
    if !media_type.eq_ignore_ascii_case("application/json") {
        let detail = "send the header Content-Type: application/json";
        return Err(Problem::new(StatusCode::UNSUPPORTED_MEDIA_TYPE, detail));
    }
    let max_length = header(CONTENT_LENGTH).parse().unwrap_or(limits::REQUEST_BYTES);
    if max_length > limits::REQUEST_BYTES {
        // Many clients read the reply only after sending the whole body, and would get a reset.
        if !headers.contains_key(EXPECT) {
            tokio::spawn(timeout(DEADLINE, body.into_data_stream().try_for_each(async |_| Ok(()))));
        }
        return Err(too_large());
    }

    let mut received = Received::default();
    let mut chunks =
        Chunks { stream: body.into_data_stream(), length: 0, deadline: Instant::now() + DEADLINE };
    while let Some(chunk) = chunks.next().await? {
        if !budget.try_grow(&mut received.charge, chunks.length, chunk.len()) {
            let queued = Instant::now();
            if budget.reserve(&mut received.charge, max_length, namespace).await.is_err() {
                drop((received, chunk));
                // A client that is still sending would get a reset in place of the reply.
                while chunks.next().await?.is_some() {}
                return Err(busy());
            }
            // The client is not to blame for our queue.
            chunks.deadline += queued.elapsed();
            let rest = max_length.saturating_sub(received.bytes.len());
            received.bytes.reserve_exact(rest);
        }
        received.bytes.extend_from_slice(&chunk);
    }
    budget.complete(&received.charge);
    Ok(received)
}

struct Chunks {
    stream: BodyDataStream,
    /// The total of all chunks so far.
    length: usize,
    deadline: Instant,
}

impl Chunks {
    async fn next(&mut self) -> Result<Option<Bytes>, Problem> {
        let chunk = timeout_at(self.deadline, self.stream.next()).await.map_err(|_| too_slow())?;
        let chunk = chunk
            .transpose()
            .map_err(|_| Problem::bad_request("the body broke off; send it again"))?;
        self.length += chunk.as_ref().map_or(0, Bytes::len);
        if self.length > limits::REQUEST_BYTES { Err(too_large()) } else { Ok(chunk) }
    }
}

fn busy() -> Problem {
    let detail = "too many large requests are waiting for memory; send it again";
    Problem::new(StatusCode::SERVICE_UNAVAILABLE, detail).retry_after(Duration::from_secs(1))
}

fn too_slow() -> Problem {
    let detail = format!("the body was not read within {} s; send it again", DEADLINE.as_secs());
    Problem::new(StatusCode::REQUEST_TIMEOUT, detail)
}

fn too_large() -> Problem {
    let limit = limits::describe(limits::REQUEST_BYTES);
    Problem::new(
        StatusCode::PAYLOAD_TOO_LARGE,
        format!("the request is larger than the limit of {limit}"),
    )
}
