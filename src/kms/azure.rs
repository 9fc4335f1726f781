//! The `azure:` provider: one RSA key in Azure Key Vault, through its REST API.
//!
//! RSA takes no associated data, so a hash of the context is wrapped together with the key.

use std::error::Error;
use std::iter::successors;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use azure_core::cloud::CloudConfiguration;
use azure_core::credentials::{AccessToken, TokenCredential};
use azure_core::http::{ClientOptions, RetryOptions};
use azure_core::time::OffsetDateTime;
use azure_identity::{
    AzureCliCredential, AzureCliCredentialOptions, ClientSecretCredential,
    ClientSecretCredentialOptions, WorkloadIdentityCredential, WorkloadIdentityCredentialOptions,
};
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use http::header::WWW_AUTHENTICATE;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use tokio::sync::{Mutex, OnceCell};
use zeroize::Zeroizing;

use super::reference::{AzureName, is_same_key};
use super::rest::{self, Reply, retried, setting};
use super::{Context, Holds, Kms, KmsError};
use crate::envelope::{KeyRef, Provider, WrappedKey};
use crate::types::secret::SecretKey;

const SERVICE: &str = "Azure Key Vault";
const API_VERSION: &str = "api-version=7.5";
const ALGORITHM: &str = "RSA-OAEP-256";
const NETWORK: &str = "check the vault's name and the network path to it";
const MAX_PAGES: usize = 8;
/// Below the deadline of a whole call, so that a silent Entra is not blamed on the vault.
const LOGIN_DEADLINE: Duration = Duration::from_secs(7);
const RENEW_BEFORE_EXPIRY: Duration = Duration::from_secs(60);

/// A client id and its secret.
pub type Login = (String, Zeroizing<String>);

pub struct Client {
    http: reqwest::Client,
    host: String,
    /// The login from Kamus's settings, which name no tenant. If `None`, credentials come from the
    /// environment.
    login: Option<Login>,
    credential: OnceCell<Arc<dyn TokenCredential>>,
    /// Cached here, because the Azure CLI's credential would run `az` for each call.
    token: Mutex<Option<AccessToken>>,
}

pub(super) struct AzureKey {
    client: Client,
    name: String,
    /// The key's URL, without a version.
    reference: KeyRef,
}

impl Client {
    pub fn new(host: &str, login: Option<Login>) -> Result<Self, KmsError> {
        Ok(Self {
            http: rest::client(|builder| builder)?,
            host: host.into(),
            login,
            credential: OnceCell::new(),
            token: Mutex::default(),
        })
    }

    /// Returns the result, and the key that was used. `key` is a name, or a name and a version.
    pub async fn operate(
        &self,
        (key, operation): (&str, &str),
        algorithm: &str,
        value: &[u8],
    ) -> Result<(Zeroizing<Vec<u8>>, String), KmsError> {
        let url = format!("https://{}/keys/{key}/{operation}?{API_VERSION}", self.host);
        let body = json!({"alg": algorithm, "value": URL_SAFE_NO_PAD.encode(value)});
        let reply = retried(|| self.call(&url, Some(&body), operation)).await?;
        let value = reply["value"]
            .as_str()
            .and_then(|text| URL_SAFE_NO_PAD.decode(text.trim_end_matches('=')).ok());
        Ok((
            value.ok_or_else(KmsError::bad_reply)?.into(),
            reply["kid"].as_str().unwrap_or_default().into(),
        ))
    }

    /// Returns the key's enabled versions.
    pub async fn versions(&self, key: &str) -> Result<Vec<String>, KmsError> {
        let first = format!("https://{}/keys/{key}/versions?{API_VERSION}", self.host);
        let mut versions = Vec::new();
        let mut url = first.clone();
        for _ in 0..MAX_PAGES {
            let page = retried(|| self.call(&url, None, "list")).await?;
            let enabled = page["value"]
                .as_array()
                .into_iter()
                .flatten()
                .filter(|item| item["attributes"]["enabled"] != false);
            versions.extend(
                enabled
                    .filter_map(|item| item["kid"].as_str()?.rsplit('/').next().map(String::from)),
            );
            // Take only the link's query, so that our token goes to no other host.
            let Some((_, query)) = page["nextLink"].as_str().and_then(|link| link.split_once('?'))
            else {
                break;
            };
            url = first.replace(API_VERSION, query);
        }
        versions.retain(|version| version.bytes().all(|byte| byte.is_ascii_hexdigit()));
        Ok(versions)
    }

    async fn call(
        &self,
        url: &str,
        body: Option<&Value>,
        operation: &str,
    ) -> Result<Value, KmsError> {
        let request = if body.is_some() { self.http.post(url) } else { self.http.get(url) };
        let reply = rest::send(request.bearer_auth(&*self.token().await?), body, NETWORK).await?;
        if reply.status.is_success() { Ok(reply.body) } else { Err(classify(operation, &reply)) }
    }

    async fn token(&self) -> Result<Zeroizing<String>, KmsError> {
        // Derive the scope from the configured host, not from its challenge, which could ask for
        // any token.
        let domain = self.host.split_once('.').map(|(_, domain)| domain);
        let domain = domain
            .filter(|domain| domain.starts_with("vault.") || domain.starts_with("managedhsm."));
        let scope = format!("https://{}/.default", domain.unwrap_or("vault.azure.net"));
        let credential = self.credential.get_or_try_init(|| self.credential()).await?;
        let mut kept = self.token.lock().await;
        let soon = OffsetDateTime::now_utc() + RENEW_BEFORE_EXPIRY;
        let token = match kept.take().filter(|token| token.expires_on > soon) {
            Some(token) => token,
            None => tokio::time::timeout(LOGIN_DEADLINE, credential.get_token(&[&scope], None))
                .await
                .map_err(|_| entra_is_silent())?
                .map_err(|error| no_token(&error))?,
        };
        Ok(kept.insert(token).token.secret().to_owned().into())
    }

    async fn credential(&self) -> Result<Arc<dyn TokenCredential>, KmsError> {
        let from_environment = || {
            let secret = setting("AZURE_CLIENT_SECRET")?;
            let no_client_id =
                KmsError::Refused("AZURE_CLIENT_SECRET needs AZURE_CLIENT_ID".into());
            Some(setting("AZURE_CLIENT_ID").map(|id| (id, secret.into())).ok_or(no_client_id))
        };
        let tenant_id = if self.login.is_none() { setting("AZURE_TENANT_ID") } else { None };
        let cloud =
            if setting("AZURE_AUTHORITY_HOST").is_none() { cloud_of(&self.host) } else { None };
        // The SDK's own retries would outlast the deadline.
        let client_options = ClientOptions {
            retry: RetryOptions::none(),
            cloud: cloud.map(Arc::new),
            ..Default::default()
        };
        let credential: azure_core::Result<Arc<dyn TokenCredential>> = match self
            .login
            .clone()
            .map(Ok)
            .or_else(from_environment)
            .transpose()?
        {
            Some((id, secret)) => {
                let tenant = match tenant_id {
                    Some(tenant) => tenant,
                    None => self.ask_for_tenant().await?,
                };
                let options = ClientSecretCredentialOptions { client_options };
                ClientSecretCredential::new(&tenant, id, secret.to_string().into(), Some(options))
                    .map(|made| made as _)
            }
            None if setting("AZURE_FEDERATED_TOKEN_FILE").is_some() => {
                let mut options = WorkloadIdentityCredentialOptions::default();
                options.credential_options.client_options = client_options;
                WorkloadIdentityCredential::new(Some(options)).map(|made| made as _)
            }
            None => {
                let options = AzureCliCredentialOptions { tenant_id, ..Default::default() };
                AzureCliCredential::new(Some(options)).map(|made| made as _)
            }
        };
        credential.map_err(|error| no_token(&error))
    }

    /// A vault names its tenant when it refuses a request without a token.
    async fn ask_for_tenant(&self) -> Result<String, KmsError> {
        let reply = rest::send(
            self.http.get(format!("https://{}/keys?{API_VERSION}", self.host)),
            None,
            NETWORK,
        )
        .await?;
        let challenge = reply.headers.get(WWW_AUTHENTICATE).and_then(|value| value.to_str().ok());
        let authority =
            challenge.and_then(|text| text.split_once("authorization")?.1.split('"').nth(1));
        authority
            .and_then(|url| url.split('/').nth(3))
            .map(String::from)
            .ok_or_else(|| reply.general_error(SERVICE))
    }
}

impl AzureKey {
    pub fn connect(url: &str) -> Result<Self, KmsError> {
        let name = AzureName::parse(url).ok_or_else(KmsError::no_such_key)?;
        let reference = super::reference_to(Provider::Azure, url)?;
        Ok(Self { client: Client::new(name.host, None)?, name: name.key.into(), reference })
    }
}

#[async_trait]
impl Kms for AzureKey {
    fn holds(&self, reference: &KeyRef) -> Holds {
        is_same_key(reference, &self.reference).into()
    }

    async fn prove_unwrapping(&self) -> Result<(), KmsError> {
        super::is_rejected(
            self.client.operate((&self.name, "unwrapkey"), ALGORITHM, b"check").await,
        )
    }

    async fn wrap(&self, key: &SecretKey, context: &Context) -> Result<WrappedKey, KmsError> {
        let bound =
            Zeroizing::new([&key.expose()[..], &Sha256::digest(context.to_bytes())].concat());
        let (bytes, used) = self.client.operate((&self.name, "wrapkey"), ALGORITHM, &bound).await?;
        let version = AzureName::parse(&used)
            .and_then(|name| name.version)
            .ok_or_else(KmsError::bad_reply)?;
        let reference =
            super::reference_to(Provider::Azure, &format!("{}/{version}", self.reference.id()))?;
        WrappedKey::new(reference, bytes.to_vec()).ok_or_else(KmsError::bad_reply)
    }

    async fn unwrap(&self, key: &WrappedKey, context: &Context) -> Result<SecretKey, KmsError> {
        let path =
            format!("{}/{}", self.name, super::reference::version(key).ok_or(KmsError::Rejected)?);
        let (bound, _) = self.client.operate((&path, "unwrapkey"), ALGORITHM, key.bytes()).await?;
        let key = bound.strip_suffix(&Sha256::digest(context.to_bytes())[..]);
        key.and_then(SecretKey::from_slice).ok_or(KmsError::Rejected)
    }
}

/// A vault outside the public cloud trusts only that cloud's Entra.
fn cloud_of(host: &str) -> Option<CloudConfiguration> {
    match host.split(':').next()?.to_lowercase() {
        host if host.ends_with(".usgovcloudapi.net") => Some(CloudConfiguration::AzureGovernment),
        host if host.ends_with(".azure.cn") => Some(CloudConfiguration::AzureChina),
        _ => None,
    }
}

/// Only Entra's error code is passed on: the message has a new trace id each time.
fn no_token(error: &azure_core::Error) -> KmsError {
    let causes = || successors(Some(error as &dyn Error), |&error| error.source());
    let text: String = causes().map(ToString::to_string).collect();
    let code = text
        .find("AADSTS")
        .and_then(|at| text[at..].split(|c: char| !c.is_ascii_alphanumeric()).next());
    let status =
        causes().find_map(|cause| cause.downcast_ref::<azure_core::Error>()?.http_status());
    if let Some(status @ (408 | 429 | 500..)) = status.map(u16::from) {
        return KmsError::Unavailable(format!(
            "Microsoft Entra answered HTTP {status}; if it lasts, check its health"
        ));
    }
    let advice = match code {
        Some(code) => {
            format!(" ({code}); check the workload identity, or the client id and secret")
        }
        None if causes().any(|cause| cause.is::<reqwest::Error>()) => return entra_is_silent(),
        None if text.contains("az not found") => {
            "; set up a workload identity or a client secret, or install the Azure CLI".into()
        }
        None if text.contains("2.54") => "; upgrade the Azure CLI to 2.54 or newer".into(),
        None => {
            "; check the workload identity or the client id and secret, or run `az login`".into()
        }
    };
    KmsError::Refused(format!("Microsoft Entra gave no access token{advice}"))
}

fn entra_is_silent() -> KmsError {
    KmsError::Unavailable("Microsoft Entra doesn't answer; check the network path to it".into())
}

pub fn disabled() -> KmsError {
    KmsError::Lost(format!("{SERVICE} says that the key's version is disabled; enable it"))
}

fn classify(operation: &str, reply: &Reply) -> KmsError {
    let refused = |advice: &str| {
        KmsError::Refused(format!("{SERVICE} answered HTTP {}; {advice}", reply.status.as_u16()))
    };
    let error = &reply.body["error"];
    let message = error["message"].as_str().unwrap_or_default();
    let is_wrong_key = message.contains("incompatible") || message.contains("Invalid algorithm");
    let action = operation.replace("key", "Key");
    match (reply.status.as_u16(), error["innererror"]["code"].as_str().or(error["code"].as_str())) {
        (400, _) if ["unwrapkey", "decrypt"].contains(&operation) && !is_wrong_key => {
            KmsError::Rejected
        }
        (400, _) => refused("use an RSA key that allows wrapKey and unwrapKey"),
        (401, _) => refused("check that the identity is in the vault's tenant"),
        (403, Some("KeyDisabled")) => disabled(),
        (403, Some("KeyExpired")) => refused("the key has expired; rotate it, or move its expiry"),
        (403, Some("KeyOperationForbidden")) => refused(
            "add that operation to the key's own, with `az keyvault key set-attributes --ops`",
        ),
        (403, Some("ForbiddenByConnection")) => {
            refused("the vault's public access is off; reach it through its private endpoint")
        }
        (403, Some("ForbiddenByFirewall")) => {
            refused("let this network through the vault's firewall")
        }
        (403, Some("KeyNotYetValid")) => {
            refused("the key is not active yet; move its activation date")
        }
        (403, Some("ForbiddenByRbac")) => refused(&format!(
            "assign a role that allows keys/{action} on this key, which can take minutes"
        )),
        (403, _) => refused(&format!("allow keys/{action} on this key")),
        (404, Some("KeyNotFound")) => KmsError::no_such_key(),
        (409, _) => {
            KmsError::Unavailable("the key is being deleted or recovered; wait for that".into())
        }
        _ => reply.general_error(SERVICE),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_vaults_host_chooses_the_authority() {
        assert!(matches!(
            cloud_of("a.vault.usgovcloudapi.net"),
            Some(CloudConfiguration::AzureGovernment)
        ));
        assert!(matches!(cloud_of("A.Vault.Azure.CN:443"), Some(CloudConfiguration::AzureChina)));
        assert!(cloud_of("a.vault.azure.net").is_none());
    }
}
