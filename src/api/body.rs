//! A request's JSON body.

use std::fmt;
use std::time::Duration;

use axum::body::{Body, Bytes};
use futures::StreamExt;
use http::header::{CONTENT_LENGTH, CONTENT_TYPE};
use http::{HeaderMap, StatusCode};
use serde::Deserialize;
use serde::de::{Deserializer, MapAccess, Visitor};
use serde_json::value::RawValue;
use tokio::sync::{Semaphore, SemaphorePermit};
use tokio::time::{Instant, timeout_at};
use zeroize::Zeroizing;

use super::problem::Problem;
use crate::limits;

/// Bodies up to this size never wait for memory. Nearly every real request is smaller.
const SMALL_BYTES: usize = 32 * 1024;
/// The byte budget of larger bodies. They draw on it as they arrive, so a stalled body holds only
/// what it has sent.
static SHARED_BYTES: Semaphore = Semaphore::const_new(limits::REQUEST_BYTES);
/// Once the budget is spent, this many bodies may still proceed, so that some always finish.
/// Handling a body takes about three times its size.
static LARGE_BODIES: Semaphore = Semaphore::const_new(2);
const DEADLINE: Duration = Duration::from_secs(30);

/// A complete body. A large body holds its memory permits until it is dropped.
pub struct Received {
    pub bytes: Zeroizing<Vec<u8>>,
    share: Option<SemaphorePermit<'static>>,
    permit: Option<SemaphorePermit<'static>>,
}

impl Received {
    /// A reply is about as large as its request, so it keeps the request's permits until it is
    /// sent.
    pub fn reply(self, bytes: Vec<u8>) -> Bytes {
        Bytes::from_owner(Self { bytes: bytes.into(), ..self })
    }
}

impl AsRef<[u8]> for Received {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}

pub async fn read(headers: &HeaderMap, body: Body) -> Result<Received, Problem> {
    let header = |name| headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or_default();
    let media_type = header(CONTENT_TYPE).split(';').next().unwrap_or_default().trim();
    if !media_type.eq_ignore_ascii_case("application/json") {
        let detail = "send the header Content-Type: application/json";
        return Err(Problem::new(StatusCode::UNSUPPORTED_MEDIA_TYPE, detail));
    }
    if header(CONTENT_LENGTH).parse().is_ok_and(|length: usize| length > limits::REQUEST_BYTES) {
        return Err(too_large());
    }
    collect(body).await
}

async fn collect(body: Body) -> Result<Received, Problem> {
    let mut received = Received { bytes: Zeroizing::default(), share: None, permit: None };
    let mut chunks = body.into_data_stream();
    let mut deadline = Instant::now() + DEADLINE;
    while let Some(chunk) = timeout_at(deadline, chunks.next()).await.map_err(|_| too_slow())? {
        let chunk = chunk.map_err(|_| Problem::bad_request("the body broke off; send it again"))?;
        let length = received.bytes.len() + chunk.len();
        if length > limits::REQUEST_BYTES {
            return Err(too_large());
        }
        if length > SMALL_BYTES && received.permit.is_none() {
            match (SHARED_BYTES.try_acquire_many(chunk.len() as u32), &mut received.share) {
                (Ok(more), Some(share)) => share.merge(more),
                (Ok(first), share) => *share = Some(first),
                (Err(_), _) => {
                    let queued = Instant::now();
                    received.permit = LARGE_BODIES.acquire().await.ok();
                    // The client is not to blame for our queue.
                    deadline += queued.elapsed();
                }
            }
        }
        received.bytes.extend_from_slice(&chunk);
    }
    Ok(received)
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

/// The members of a JSON object, read as leniently as Kamus did: names in any case, and numbers
/// and booleans as their text. `None` is a member that is null.
pub struct Fields(Vec<(String, Option<Member>)>);

enum Member {
    Text(Zeroizing<String>),
    Other,
}

/// Far more than any client sends. The limit keeps parsing from taking many times the body's size.
const MAX_FIELDS: usize = 64;

impl Fields {
    pub fn parse(body: &[u8]) -> Result<Self, Problem> {
        let body = body.strip_prefix("\u{feff}".as_bytes()).unwrap_or(body);
        let error = match serde_json::from_slice::<Object<&RawValue>>(body) {
            Ok(Object(members)) => {
                return Ok(Self(
                    members.into_iter().map(|(name, json)| (name, member(json.get()))).collect(),
                ));
            }
            Err(error) => error,
        };
        // serde's messages quote the input, so pass on only the position.
        let (line, column) = (error.line(), error.column());
        Self::parse_lax(body).ok_or_else(|| {
            Problem::bad_request(format!(
                "the body is not a JSON object of at most {MAX_FIELDS} fields: check line {line}, \
                 column {column}"
            ))
        })
    }

    /// Accepts single quotes, unquoted names and a trailing comma. Escapes need strict JSON,
    /// because JSON5 would read `C:\dir` as `C:dir`.
    fn parse_lax(body: &[u8]) -> Option<Self> {
        let text = std::str::from_utf8(body).ok().filter(|text| !text.contains('\\'))?;
        let Object::<String>(members) = json5::from_str(text).ok()?;
        Some(Self(
            members
                .into_iter()
                .map(|(name, text)| (name, Some(Member::Text(text.into()))))
                .collect(),
        ))
    }

    /// `None` if the field is absent or null.
    pub fn optional(&self, name: &str) -> Result<Option<&str>, Problem> {
        let mut matches = self.0.iter().filter(|(key, _)| key.eq_ignore_ascii_case(name));
        match (matches.next().and_then(|(_, member)| member.as_ref()), matches.next()) {
            (_, Some(_)) => Err(Problem::bad_request(format!("the field `{name}` appears twice"))),
            (None, _) => Ok(None),
            (Some(Member::Text(text)), _) => Ok(Some(text)),
            (Some(Member::Other), _) => {
                Err(Problem::bad_request(format!("the field `{name}` must be a valid string")))
            }
        }
    }

    pub fn required(&self, name: &str) -> Result<&str, Problem> {
        self.optional(name)?
            .ok_or_else(|| Problem::bad_request(format!("the field `{name}` is missing")))
    }
}

fn member(json: &str) -> Option<Member> {
    Some(match json.as_bytes().first()? {
        b'n' => return None,
        b'"' => serde_json::from_str(json)
            .map_or(Member::Other, |text: String| Member::Text(text.into())),
        b'{' | b'[' => Member::Other,
        _ => Member::Text(json.to_owned().into()),
    })
}

/// A JSON object's members. Unlike a map, it keeps duplicate names.
struct Object<T>(Vec<(String, T)>);

impl<'de, T: Deserialize<'de>> Deserialize<'de> for Object<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Self(Vec::new()))
    }
}

impl<'de, T: Deserialize<'de>> Visitor<'de> for Object<T> {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some(member) = map.next_entry()? {
            if self.0.len() == MAX_FIELDS {
                return Err(serde::de::Error::custom("too many fields"));
            }
            self.0.push(member);
        }
        Ok(self)
    }
}
