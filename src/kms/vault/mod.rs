//! The `vault:` provider: one key in the transit engine of Vault or OpenBao.

mod settings;

use std::time::Duration;

use async_trait::async_trait;
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use reqwest::Url;
use serde_json::{Value, json};
use tokio::time::Instant;
use zeroize::Zeroizing;

use self::settings::{Auth, Session, Settings, read};
use super::rest::{self, Reply, retried};
use super::{Context, Holds, Kms, KmsError};
use crate::envelope::{KeyRef, Provider, WrappedKey};
use crate::types::secret::SecretKey;
use crate::util::text::decode_base64;

const SERVICE: &str = "Vault";
const NO_ENGINE: &str = "no transit engine is mounted there; check the name, and VAULT_NAMESPACE";
const WRONG_TYPE: &str = "use a key of type aes256-gcm96 that is not derived";
/// A denial may mean that the token was revoked, but a token younger than this is not replaced.
const MIN_TOKEN_AGE: Duration = Duration::from_secs(2);

pub(super) struct VaultKey {
    http: reqwest::Client,
    address: String,
    namespace: Option<String>,
    auth: Auth,
    /// What to check when the server cannot be reached.
    advice: String,
    reference: KeyRef,
}

impl VaultKey {
    pub fn connect(name: &str) -> Result<Self, KmsError> {
        let settings = Settings::new(rest::setting);
        Ok(Self {
            address: settings.address()?,
            http: settings.client()?,
            namespace: settings.get("NAMESPACE"),
            auth: settings.auth()?,
            advice: settings.advice(),
            reference: super::reference_to(Provider::Vault, name)?,
        })
    }

    async fn transit(
        &self,
        verb: &str,
        mut body: Value,
        context: &Context,
    ) -> Result<Value, KmsError> {
        let (mount, key) = self.reference.id().rsplit_once('/').unwrap_or_default();
        body["associated_data"] = STANDARD.encode(context.to_bytes()).into();
        let path = &format!("{mount}/{verb}/{key}");
        let body = &body;
        let mut reply = retried(|| async move {
            let mut reply = self.post(path, Some(&self.token(false).await?), body).await?;
            if reply.status == 403 && matches!(self.auth, Auth::Kubernetes { .. }) {
                reply = self.post(path, Some(&self.token(true).await?), body).await?;
            }
            if reply.status.is_success() { Ok(reply.body) } else { Err(classify(path, &reply)) }
        })
        .await?;
        // A server that doesn't know the parameter only warns, and binds nothing.
        if reply["warnings"].to_string().contains("associated_data") {
            return Err(KmsError::Refused(
                "this server ignores associated_data; upgrade it".into(),
            ));
        }
        // An engine of another type takes the request as something to store.
        Some(reply["data"].take())
            .filter(Value::is_object)
            .ok_or(KmsError::Refused(NO_ENGINE.into()))
    }

    async fn decrypt(&self, ciphertext: &str, context: &Context) -> Result<Value, KmsError> {
        self.transit("decrypt", json!({"ciphertext": ciphertext}), context).await
    }

    async fn token(&self, was_denied: bool) -> Result<Zeroizing<String>, KmsError> {
        let (mount, role, jwt_file, session) = match &self.auth {
            Auth::Token(token) => return Ok(token.clone()),
            Auth::TokenFile(path) => return read(path, "the token's file"),
            Auth::Kubernetes { mount, role, jwt_file, session } => (mount, role, jwt_file, session),
        };
        let mut session = session.lock().await;
        let is_usable = |session: &&Session| {
            session.began.elapsed()
                < session.lasts.min(if was_denied { MIN_TOKEN_AGE } else { Duration::MAX })
        };
        if let Some(session) = session.as_ref().filter(is_usable) {
            return Ok(session.token.clone());
        }

        let began = Instant::now();
        let login = json!({"role": role, "jwt": *read(jwt_file, "the service account's token")?});
        let reply = self.post(&format!("auth/{mount}/login"), None, &login).await?;
        if matches!(reply.status.as_u16(), 400 | 403 | 404) {
            return Err(KmsError::Refused(format!(
                "Vault refused the login at auth/{mount}; check that this mount and the role {role:?} exist, and \
                 that the role is bound to this service account, its namespace and its token's audience"
            )));
        }
        let token = reply.body["auth"]["client_token"]
            .as_str()
            .ok_or_else(|| classify("the login", &reply))?;
        // Use the token for two thirds of its lease, so that it never expires during a call. A
        // lease of 0 never expires.
        let seconds = reply.body["auth"]["lease_duration"].as_u64().filter(|&seconds| seconds > 0);
        let lasts = seconds.map_or(Duration::MAX, |seconds| Duration::from_secs(seconds) / 3 * 2);
        Ok(session.insert(Session { token: token.to_owned().into(), began, lasts }).token.clone())
    }

    async fn post(&self, path: &str, token: Option<&str>, body: &Value) -> Result<Reply, KmsError> {
        let mut request = self.http.post(format!("{}/v1/{path}", self.address));
        for (name, value) in
            [("x-vault-token", token), ("x-vault-namespace", self.namespace.as_deref())]
        {
            request = value.into_iter().fold(request, |request, value| request.header(name, value));
        }
        // An Agent can demand this header, which Vault's own client always sends.
        rest::send(request.header("x-vault-request", "true"), Some(body), &self.advice).await
    }
}

#[async_trait]
impl Kms for VaultKey {
    fn holds(&self, reference: &KeyRef) -> Holds {
        (*reference == self.reference).into()
    }

    fn address(&self) -> Option<String> {
        // Without any password in the URL, since a digest of this goes into status.
        let url = Url::parse(&self.address).ok()?;
        let namespace = self.namespace.as_deref().unwrap_or_default();
        Some(format!("{}{} {namespace}", url.origin().ascii_serialization(), url.path()))
    }

    async fn prove_unwrapping(&self) -> Result<(), KmsError> {
        super::is_rejected(self.decrypt("check", &Context::Check).await)
    }

    async fn wrap(&self, key: &SecretKey, context: &Context) -> Result<WrappedKey, KmsError> {
        // If permitted, Vault would create a missing key. It reads the type only then, so an
        // invalid type prevents that.
        let body = json!({"plaintext": STANDARD.encode(key.expose()), "type": "never-create"});
        let data = self.transit("encrypt", body, context).await?;
        let ciphertext = data["ciphertext"].as_str();
        ciphertext
            .and_then(|text| WrappedKey::new(self.reference.clone(), text.into()))
            .ok_or_else(KmsError::bad_reply)
    }

    async fn unwrap(&self, key: &WrappedKey, context: &Context) -> Result<SecretKey, KmsError> {
        let data = self
            .decrypt(std::str::from_utf8(key.bytes()).map_err(|_| KmsError::Rejected)?, context)
            .await?;
        let bytes = data["plaintext"].as_str().and_then(|text| decode_base64(text.as_bytes()));
        SecretKey::from_slice(&bytes.ok_or_else(KmsError::bad_reply)?).ok_or(KmsError::Rejected)
    }
}

/// Vault's errors have no codes, so their text is matched, and never passed on.
fn classify(path: &str, reply: &Reply) -> KmsError {
    let errors = reply.body["errors"].to_string();
    let says = |phrases: &[&str]| phrases.iter().any(|phrase| errors.contains(phrase));
    let refused = |advice: &str| KmsError::Refused(advice.into());
    let lost = |advice: &str| KmsError::Lost(advice.into());
    match reply.status.as_u16() {
        400 if says(&["too old"]) => lost(
            "that version of it is retired; lower its min_decryption_version, unless it was trimmed",
        ),
        400 if says(&["too new"]) => lost(
            "this server lacks that version of it: a node lags, or the key was restored or made again",
        ),
        400 if says(&["soft-deleted"]) => {
            lost("it is soft-deleted; write to its soft-delete-restore")
        }
        400 if says(&["non-AEAD"]) => lost(WRONG_TYPE),
        400 if says(&["authentication failed", "invalid ciphertext"]) => KmsError::Rejected,
        400 if says(&["key not found", "unknown key type"]) => KmsError::no_such_key(),
        400 => refused(&format!("Vault answered HTTP 400; {WRONG_TYPE}")),
        403 if says(&["invalid token"]) => {
            refused("the token is not valid, or has expired; log in again")
        }
        403 => refused(&format!(
            "Vault denied it; allow update on {path}, and check that the key exists and that the token hasn't expired"
        )),
        404 if says(&["no handler for route"]) => lost(NO_ENGINE),
        404 => refused(NO_ENGINE),
        307 => {
            refused("Vault redirects to its active node; set VAULT_ADDR to that, or to its Service")
        }
        412 => KmsError::Unavailable(
            "a standby of Vault has not caught up yet; if it lasts, check its replication".into(),
        ),
        503 if says(&["sealed"]) => KmsError::Unavailable("Vault is sealed; unseal it".into()),
        _ => reply.general_error(SERVICE),
    }
}
