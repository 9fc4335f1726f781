//! `POST /api/v1/decrypt`. The API server identifies the caller's service account.

use std::net::SocketAddr;
use std::sync::Arc;

use axum::Router;
use axum::body::{Body, Bytes};
use axum::extract::{ConnectInfo, State};
use axum::response::{IntoResponse, Response};
use axum::routing::post;
use http::header::{AUTHORIZATION, CACHE_CONTROL, CONTENT_TYPE};
use http::{HeaderMap, StatusCode};

use super::audit::{Action, Audit};
use super::body;
use super::fields::Fields;
use super::limits::Limits;
use super::problem::Problem;
use super::token_cache::TokenCache;
use crate::cipher::{Cipher, Ciphertext, DecryptError};
use crate::cluster::resources::TOKEN_REVIEWS;
use crate::cluster::{Caller, Cluster, RequiredPermissions};
use crate::telemetry::health::Health;
use crate::telemetry::metrics::Metrics;
use crate::types::scope::Scope;
use crate::types::within::Within;

pub const PATH: &str = "/api/v1/decrypt";
const ACTION: &str = "identify callers";

pub struct Decryptor {
    cipher: Arc<Cipher>,
    cluster: Cluster,
    audience: Option<String>,
    tokens: TokenCache,
    permissions: RequiredPermissions,
    limits: Limits,
    metrics: Metrics,
}

impl Decryptor {
    pub fn new(
        cipher: Arc<Cipher>,
        cluster: Cluster,
        audience: Option<String>,
        tokens: TokenCache,
        limits: Limits,
        health: &Health,
        metrics: Metrics,
    ) -> Arc<Self> {
        let permissions = RequiredPermissions::new(
            ACTION,
            vec![TOKEN_REVIEWS.permission_within("create", &Within::Cluster)],
            health,
        );
        Arc::new(Self { cipher, cluster, audience, tokens, permissions, limits, metrics })
    }

    pub fn routes(self: &Arc<Self>) -> Router {
        Router::new().route(PATH, post(handle)).with_state(self.clone())
    }

    /// Never ends.
    pub async fn monitor(&self) {
        self.permissions.monitor(&self.cluster).await;
    }

    async fn answer(
        &self,
        headers: &HeaderMap,
        body: Body,
        audit: &mut Audit,
    ) -> Result<Bytes, Problem> {
        self.limits.admit()?;
        // Authenticate first, so that an unknown caller cannot make us hold a large body.
        let caller = audit.scope.insert(self.identify(headers).await?);
        let body = body::read(headers, body, &self.limits.bodies, Some(caller.namespace())).await?;
        let value: Ciphertext =
            Fields::parse(&body.bytes)?.required("data")?.parse().map_err(DecryptError::from)?;
        audit.key =
            Some(self.cipher.key_names(&value).join(", ")).filter(|names| !names.is_empty());
        // Otherwise any pod of the namespace could read what was meant for its Secrets.
        if matches!(&value, Ciphertext::Current(envelope) if envelope.claims().account().is_none())
        {
            let detail = "the value names no service account, so only a KamusSecret opens it. \
                          Encrypt it again with -a";
            return Err(Problem::new(StatusCode::FORBIDDEN, detail));
        }
        let _permit = self.limits.acquire().await?;
        Ok(body.reply(self.cipher.decrypt(&value, (&*caller).into()).await?.expose().into()))
    }

    async fn identify(&self, headers: &HeaderMap) -> Result<Scope, Problem> {
        let token = bearer_token(headers).ok_or_else(|| {
            unauthorized("send the pod's service account token, as Authorization: Bearer TOKEN")
        })?;
        // On the heap, because this rare path would make every request's future larger.
        self.tokens.identify(token, async { Box::pin(self.review(token)).await }).await
    }

    async fn review(&self, token: &str) -> Result<Scope, Problem> {
        let _permit = self.limits.acquire().await?;
        match self.cluster.review_token(token, self.audience.as_deref()).await {
            Ok(Caller::Account(caller)) => Ok(caller),
            Ok(Caller::Other) => {
                Err(Problem::new(StatusCode::FORBIDDEN, "only a service account may decrypt"))
            }
            Ok(Caller::Unknown) => Err(unauthorized(&match &self.audience {
                Some(audience) => format!(
                    "the token is not valid for the audience {audience:?}. Mount a projected token \
                     for it, and name that in TOKEN_FILE_PATH"
                ),
                None => "the token is not valid for this cluster, or has expired".into(),
            })),
            Err(error) => {
                self.permissions.observe_error(&error);
                let needed = [TOKEN_REVIEWS.permission_within("create", &Within::Cluster)];
                let failure = self.cluster.diagnose(ACTION, &error, &needed).await;
                Err(Problem::new(StatusCode::SERVICE_UNAVAILABLE, failure.message))
            }
        }
    }
}

async fn handle(
    State(decryptor): State<Arc<Decryptor>>,
    ConnectInfo(peer): ConnectInfo<SocketAddr>,
    headers: HeaderMap,
    body: Body,
) -> Result<Response, Problem> {
    let mut audit = Audit::new(Action::Decrypt, peer);
    let result = decryptor.answer(&headers, body, &mut audit).await;
    audit.write(result.as_ref().err(), &decryptor.metrics);
    let value = result?;
    let is_text = std::str::from_utf8(&value).is_ok();
    let content_type =
        if is_text { "text/plain; charset=utf-8" } else { "application/octet-stream" };
    Ok(([(CONTENT_TYPE, content_type), (CACHE_CONTROL, "no-store")], value).into_response())
}

fn unauthorized(detail: &str) -> Problem {
    Problem::new(StatusCode::UNAUTHORIZED, detail)
}

fn bearer_token(headers: &HeaderMap) -> Option<&str> {
    let (scheme, token) = headers.get(AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
    Some(token.trim()).filter(|token| scheme.eq_ignore_ascii_case("bearer") && !token.is_empty())
}

impl From<DecryptError> for Problem {
    fn from(error: DecryptError) -> Self {
        let status = match error {
            DecryptError::WrongScope { .. }
            | DecryptError::WrongName { .. }
            | DecryptError::OnlyIntoSecret(_)
            | DecryptError::PrefixNotAllowed(_) => StatusCode::FORBIDDEN,
            DecryptError::Unavailable(_) => StatusCode::SERVICE_UNAVAILABLE,
            DecryptError::Format(_)
            | DecryptError::NotAuthentic(_)
            | DecryptError::RejectedByVault
            | DecryptError::UnknownKey(_)
            | DecryptError::NoLegacyKey
            | DecryptError::LegacyFailed => StatusCode::BAD_REQUEST,
        };
        Self::new(status, format!("the value {error}{}", error.advice()))
    }
}
