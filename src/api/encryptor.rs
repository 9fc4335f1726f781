//! `POST /api/v1/encrypt`. This server has no route that decrypts.

use std::net::SocketAddr;
use std::sync::Arc;

use axum::Router;
use axum::extract::{ConnectInfo, Request, State};
use axum::response::{IntoResponse, Response};
use axum::routing::post;
use http::header::CONTENT_TYPE;
use http::{HeaderValue, StatusCode};

use super::audit::{Action, Audit};
use super::body;
use super::fields::Fields;
use super::limits::Limits;
use super::problem::Problem;
use super::public_key_file::PublicKeyFile;
use crate::cipher::{Cipher, EncryptError, encrypt_to};
use crate::envelope::{Envelope, Kem, PublicKeys};
use crate::telemetry::metrics::Metrics;
use crate::types::scope::Scope;
use crate::types::secret::Plaintext;
use crate::util::text::decode_base64;

pub const PATH: &str = "/api/v1/encrypt";

#[derive(Clone)]
pub enum EncryptionKey {
    Key(Arc<Cipher>),
    /// The server holds nothing that could decrypt.
    Public(Arc<PublicKeyFile>),
}

struct Encryptor {
    key: EncryptionKey,
    recovery: Option<PublicKeys>,
    limits: Limits,
    metrics: Metrics,
}

/// Every value is sealed to the `recovery` keys too.
pub fn routes(
    key: EncryptionKey,
    recovery: Option<PublicKeys>,
    limits: Limits,
    metrics: Metrics,
) -> Router {
    let encryptor = Encryptor { key, recovery, limits, metrics };
    Router::new().route(PATH, post(handle)).with_state(Arc::new(encryptor))
}

impl Encryptor {
    async fn encrypt(&self, scope: &Scope, value: &Plaintext) -> Result<Envelope, EncryptError> {
        let own = match (&self.key, &self.recovery) {
            (EncryptionKey::Key(cipher), None) => return cipher.encrypt(scope, value).await,
            // Our key uses the recovery keys' KEM, so that it is never the weakest recipient.
            (EncryptionKey::Key(cipher), Some(recovery)) => {
                cipher.own_public_key(Kem::new(recovery.are_post_quantum())).await?.into()
            }
            (EncryptionKey::Public(file), _) => file.current(),
        };
        encrypt_to(&own.with(self.recovery.as_ref())?, &scope.into(), value)
    }
}

async fn handle(
    State(encryptor): State<Arc<Encryptor>>,
    ConnectInfo(peer): ConnectInfo<SocketAddr>,
    request: Request,
) -> Result<Response, Problem> {
    let (head, body) = request.into_parts();
    let mut audit = Audit::new(Action::Encrypt, peer);
    let result = async {
        encryptor.limits.admit()?;
        let body = body::read(&head.headers, body, &encryptor.limits.bodies, None).await?;
        let (scope, value) = parse(&body.bytes)?;
        let scope = audit.scope.insert(scope);
        let _permit = encryptor.limits.acquire().await?;
        let envelope = encryptor.encrypt(scope, &value).await?;
        audit.key = Some(envelope.key_references());
        Ok(body.reply(envelope.to_string().into()))
    };
    let result = result.await;
    audit.write(result.as_ref().err(), &encryptor.metrics);
    Ok(([(CONTENT_TYPE, HeaderValue::from_static("text/plain; charset=utf-8"))], result?)
        .into_response())
}

fn parse(body: &[u8]) -> Result<(Scope, Plaintext), Problem> {
    let fields = Fields::parse(body)?;
    let value = match (fields.optional("data")?, fields.optional("data-base64")?) {
        (Some(text), None) => Plaintext::new(text.as_bytes()),
        (None, Some(encoded)) => decode_base64(encoded.as_bytes())
            .map(|bytes| Plaintext::new(&bytes[..]))
            .ok_or_else(|| Problem::bad_request("the field `data-base64` is not base64"))?,
        (None, None) => return Err(Problem::bad_request("the field `data` is missing")),
        (Some(_), Some(_)) => {
            return Err(Problem::bad_request("send `data` or `data-base64`, not both"));
        }
    };
    let namespace = fields.required("namespace")?;
    // Required even when empty; otherwise a misspelt field name would silently widen the scope.
    let account = fields.optional("service-account")?.ok_or_else(|| {
        Problem::bad_request("the field `service-account` is missing; send \"\" for no account")
    })?;
    Ok((Scope::new(namespace, account).map_err(Problem::bad_request)?, value))
}

impl From<EncryptError> for Problem {
    fn from(error: EncryptError) -> Self {
        let status = match error {
            EncryptError::TooLarge => StatusCode::PAYLOAD_TOO_LARGE,
            EncryptError::NoKey
            | EncryptError::Key(_)
            | EncryptError::Random(_)
            | EncryptError::PublicKey(_) => StatusCode::SERVICE_UNAVAILABLE,
        };
        Self::new(status, error)
    }
}
