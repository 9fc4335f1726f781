//! Calls to an encryptor or a decryptor.

use std::fmt;
use std::net::IpAddr;
use std::path::Path;
use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use http::header::{AUTHORIZATION, CONTENT_TYPE, RETRY_AFTER};
use http::{HeaderValue, StatusCode};
use reqwest::redirect::Policy;
use reqwest::{Certificate, Url};
use serde_json::{Value, json};
use tokio::time::{Instant, sleep_until};
use zeroize::Zeroizing;

use super::{decryptor, encryptor};
use crate::envelope::{Claims, Envelope};
use crate::files::input::Input;
use crate::types::limits;
use crate::types::scope::Scope;
use crate::types::secret::Plaintext;
use crate::util::command::CommandError;
use crate::util::text::{root_cause, truncate};

/// `Retry-After: 0` must not start a busy loop.
const SHORTEST_WAIT: Duration = Duration::from_millis(500);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Service {
    Encryptor,
    Decryptor,
}

impl Service {
    fn path(self) -> &'static str {
        match self {
            Self::Encryptor => encryptor::PATH,
            Self::Decryptor => decryptor::PATH,
        }
    }

    /// The flag or variable that sets the service's URL.
    fn setting(self) -> &'static str {
        match self {
            Self::Encryptor => "--kamus-url",
            Self::Decryptor => "KAMUS_URL",
        }
    }

    /// Longer than the server waits for a KMS. A decrypt is retried, so it can give up sooner.
    fn deadline(self) -> Duration {
        Duration::from_secs(if self == Self::Encryptor { 30 } else { 10 })
    }
}

impl fmt::Display for Service {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(if *self == Self::Encryptor { "the encryptor" } else { "the decryptor" })
    }
}

#[derive(Debug, thiserror::Error)]
pub enum ClientError {
    #[error("{} must be a URL that starts with https:// or http://", .0.setting())]
    Url(Service),
    #[error(
        "the token is empty, or is not one word of visible ASCII without `Bearer`. Check its file"
    )]
    Token,
    #[error("cannot reach {0}: {1}. Check {setting} and the network", setting = .0.setting())]
    Unreachable(Service, String),
    #[error("cannot trust {0}: {1}. For a private certificate authority, pass --ca-file")]
    Untrusted(Service, String),
    #[error("cannot trust {0}: its certificate is an authority's own. Give it one with CA:FALSE")]
    AuthorityAsServer(Service),
    #[error("{0} speaks another protocol. Check http:// or https:// in {setting}", setting = .0.setting())]
    Protocol(Service),
    #[error("{service} answered HTTP {}: {detail}", status.as_u16())]
    Refused { service: Service, status: StatusCode, detail: String, retry_after: Option<Duration> },
    #[error("the reply is larger than the limit of {}", limits::describe(limits::REQUEST_BYTES))]
    TooLarge,
    #[error(
        "the reply is not a ciphertext for this scope. Check that --kamus-url names a kamus-rs \
         encryptor, and not Kamus or a login page"
    )]
    NotACiphertext,
}

impl ClientError {
    /// Whether a retry may succeed.
    pub fn is_outage(&self) -> bool {
        match self {
            Self::Unreachable(..) => true,
            Self::Refused { status, .. } => {
                status.is_server_error() || [408, 429].contains(&status.as_u16())
            }
            _ => false,
        }
    }

    /// How long the server asks us to wait, if it does.
    pub fn retry_after(&self) -> Option<Duration> {
        if let Self::Refused { retry_after, .. } = self { *retry_after } else { None }
    }

    fn transport(service: Service, error: reqwest::Error) -> Self {
        // The URL may hold a password.
        match root_cause(&error.without_url()) {
            cause if cause.contains("CaUsedAsEndEntity") => Self::AuthorityAsServer(service),
            cause
                if cause.contains("invalid HTTP version") || cause.contains("corrupt message") =>
            {
                Self::Protocol(service)
            }
            cause if cause.contains("certificate") => Self::Untrusted(service, cause),
            cause => Self::Unreachable(service, cause),
        }
    }
}

pub struct Endpoint {
    service: Service,
    url: Url,
}

impl Endpoint {
    /// A path in `base` is kept as a prefix.
    pub fn new(service: Service, base: &str) -> Result<Self, ClientError> {
        let url = Url::parse(base).ok().filter(|url| ["http", "https"].contains(&url.scheme()));
        let mut url = url.ok_or(ClientError::Url(service))?;
        url.set_path(&format!("{}{}", url.path().trim_end_matches('/'), service.path()));
        Ok(Self { service, url })
    }

    /// Whether nobody on the network can read what is sent.
    pub fn is_private(&self) -> bool {
        self.url.scheme() == "https" || self.is_loopback()
    }

    fn is_loopback(&self) -> bool {
        let host = self.url.host_str().unwrap_or_default().trim_matches(['[', ']']);
        host == "localhost" || host.parse().is_ok_and(|address: IpAddr| address.is_loopback())
    }
}

pub struct Token(HeaderValue);

impl Token {
    pub fn new(text: &str) -> Result<Self, ClientError> {
        let word = Some(text.trim())
            .filter(|word| !word.is_empty() && word.bytes().all(|b| b.is_ascii_graphic()));
        let header = word.and_then(|word| HeaderValue::try_from(format!("Bearer {word}")).ok());
        let mut header = header.ok_or(ClientError::Token)?;
        header.set_sensitive(true);
        Ok(Self(header))
    }
}

/// The certificates in a PEM file.
pub fn read_authorities(ca_file: Option<&Path>) -> Result<Option<Vec<Certificate>>, CommandError> {
    let Some(path) = ca_file else { return Ok(None) };
    match Certificate::from_pem_bundle(Input::File(path.into()).text()?.as_bytes()) {
        Ok(certificates) if !certificates.is_empty() => Ok(Some(certificates)),
        _ => Err(CommandError::failed(format!(
            "{} holds no certificate in PEM form",
            path.display()
        ))),
    }
}

pub struct Connection {
    pub endpoint: Endpoint,
    pub token: Option<Token>,
    /// Trusted instead of the system's certificate authorities.
    pub authorities: Option<Vec<Certificate>>,
}

pub struct Client {
    http: reqwest::Client,
    endpoint: Endpoint,
}

impl Client {
    pub fn new(
        Connection { endpoint, token, authorities }: Connection,
    ) -> Result<Self, ClientError> {
        let mut builder = reqwest::Client::builder()
            .user_agent(format!("kamus-rs/{}", crate::VERSION))
            .default_headers(token.into_iter().map(|token| (AUTHORIZATION, token.0)).collect())
            .timeout(endpoint.service.deadline())
            // A redirect would carry a plaintext or a token to a host that the user never named.
            .redirect(Policy::none());
        if let Some(authorities) = authorities {
            builder = builder.tls_certs_only(authorities);
        }
        // Plain HTTP is allowed to loopback only because it stays on this machine.
        if endpoint.service == Service::Encryptor && endpoint.is_loopback() {
            builder = builder.no_proxy();
        }
        let http =
            builder.build().map_err(|error| ClientError::transport(endpoint.service, error))?;
        Ok(Self { http, endpoint })
    }

    /// Only the origin: the rest of the URL may hold a password.
    pub fn address(&self) -> String {
        self.endpoint.url.origin().ascii_serialization()
    }

    pub async fn encrypt(&self, scope: &Scope, value: &Plaintext) -> Result<Envelope, ClientError> {
        let account = scope.account().unwrap_or_default();
        let mut body = json!({"namespace": scope.namespace(), "service-account": account});
        match std::str::from_utf8(value.expose()) {
            Ok(text) => body["data"] = text.into(),
            Err(_) => body["data-base64"] = STANDARD.encode(value.expose()).into(),
        }
        let deadline = Instant::now() + Service::Encryptor.deadline();
        let reply = loop {
            let reply = self.post(&body).await;
            let wait = reply.as_ref().err().and_then(ClientError::retry_after);
            match wait.map(|wait| Instant::now() + wait.max(SHORTEST_WAIT)) {
                Some(again) if again < deadline => sleep_until(again).await,
                _ => break reply?,
            }
        };
        let envelope =
            std::str::from_utf8(&reply).ok().and_then(|text| text.parse::<Envelope>().ok());
        let is_for_scope = |envelope: &Envelope| {
            let mut claims = envelope.claims().into_owned().undated();
            // The encryptor adds a certificate's own expiry.
            claims.expires_on = None;
            claims == Claims::from(scope)
        };
        envelope.filter(is_for_scope).ok_or(ClientError::NotACiphertext)
    }

    pub async fn decrypt(&self, ciphertext: &str) -> Result<Plaintext, ClientError> {
        Ok(Plaintext::new(&self.post(&json!({"data": ciphertext})).await?[..]))
    }

    async fn post(&self, body: &Value) -> Result<Zeroizing<Vec<u8>>, ClientError> {
        let Endpoint { service, url } = &self.endpoint;
        let transport_error = |error| ClientError::transport(*service, error);
        let request = self.http.post(url.clone()).header(CONTENT_TYPE, "application/json");
        let mut response = request.body(body.to_string()).send().await.map_err(transport_error)?;
        let mut reply = Zeroizing::new(Vec::new());
        while let Some(chunk) = response.chunk().await.map_err(transport_error)? {
            reply.extend_from_slice(&chunk);
            if reply.len() > limits::REQUEST_BYTES {
                return Err(ClientError::TooLarge);
            }
        }
        match response.status() {
            StatusCode::OK => Ok(reply),
            status => Err(ClientError::Refused {
                service: *service,
                status,
                detail: detail(*service, status, &reply),
                retry_after: response.headers().get(RETRY_AFTER).and_then(|seconds| {
                    Some(Duration::from_secs(seconds.to_str().ok()?.parse::<u32>().ok()?.into()))
                }),
            }),
        }
    }
}

/// Only our own problem format is shown. A proxy's error page may echo the request.
fn detail(service: Service, status: StatusCode, reply: &[u8]) -> String {
    let problem: Value = serde_json::from_slice(reply).unwrap_or_default();
    let wants_login = service == Service::Encryptor && matches!(status.as_u16(), 302 | 401 | 403);
    match problem["detail"].as_str() {
        _ if wants_login => {
            "a login proxy may want a valid token; pass one with --token-file or KAMUS_TOKEN".into()
        }
        _ if status.is_redirection() => "redirects are not followed; pass the final URL".into(),
        _ if status == StatusCode::NOT_FOUND => {
            format!("check that the URL is {service}'s, and has no {} at its end", service.path())
        }
        Some(detail) => truncate(&detail.replace(char::is_control, " "), 1000),
        None => format!("check {}, and any proxy before {service}", service.setting()),
    }
}
