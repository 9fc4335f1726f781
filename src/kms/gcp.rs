//! The `gcp:` provider: one Google Cloud KMS key, through its REST API.

use async_trait::async_trait;
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use crc32c::crc32c;
use google_cloud_auth::credentials::{Builder, CacheableResource, Credentials};
use http::HeaderMap;
use parking_lot::Mutex;
use serde_json::{Value, json};
use zeroize::Zeroizing;

use super::rest::{self, Reply, retried, setting};
use super::{Context, Holds, Kms, KmsError};
use crate::envelope::wire::{self, Reader};
use crate::envelope::{KeyRef, Provider, WrappedKey};
use crate::types::secret::SecretKey;
use crate::util::text::decode_base64;

const SERVICE: &str = "Google Cloud KMS";
const CREDENTIALS: &str = "check GOOGLE_APPLICATION_CREDENTIALS or Workload Identity, or run `gcloud auth \
                           application-default login`";

pub struct Client {
    http: reqwest::Client,
    endpoint: String,
    /// Built on first use, and again after a failure, because the library then stops refreshing.
    credentials: Mutex<Option<Credentials>>,
}

pub(super) struct GcpKey {
    client: Client,
    reference: KeyRef,
}

impl Client {
    pub fn new() -> Result<Self, KmsError> {
        let endpoint =
            setting("KAMUS_GCP_ENDPOINT").unwrap_or("https://cloudkms.googleapis.com".into());
        let endpoint = endpoint.trim_end_matches('/').into();
        Ok(Self { http: rest::client(|builder| builder)?, endpoint, credentials: Mutex::default() })
    }

    pub async fn decrypt(
        &self,
        key: &str,
        ciphertext: &[u8],
        context: &[u8],
    ) -> Result<Zeroizing<Vec<u8>>, KmsError> {
        let body = request("ciphertext", ciphertext, context);
        retried(|| async { checked(&self.call(key, "decrypt", &body).await?, "plaintext") }).await
    }

    async fn call(&self, key: &str, verb: &str, body: &Value) -> Result<Value, KmsError> {
        let request = self
            .http
            .post(format!("{}/v1/{key}:{verb}", self.endpoint))
            .headers(self.authorization().await?);
        let reply = rest::send(request, Some(body), "check the network path to it").await?;
        if reply.status == http::StatusCode::UNAUTHORIZED {
            *self.credentials.lock() = None;
        }
        if reply.status.is_success() { Ok(reply.body) } else { Err(classify(verb, &reply)) }
    }

    /// The library's errors can quote a key file, so none is passed on.
    async fn authorization(&self) -> Result<HeaderMap, KmsError> {
        let known = self.credentials.lock().clone();
        let credentials = known.map_or_else(|| Builder::default().build(), Ok);
        let credentials = credentials.map_err(|_| {
            KmsError::Refused(format!("the credentials cannot be read; {CREDENTIALS}"))
        })?;
        *self.credentials.lock() = Some(credentials.clone());
        match credentials.headers(http::Extensions::new()).await {
            Ok(CacheableResource::New { data, .. }) => Ok(data),
            failed => {
                *self.credentials.lock() = None;
                let problem = format!("Google gave no access token; {CREDENTIALS}");
                let is_lasting = failed.is_err_and(|error| !error.is_transient());
                Err(if is_lasting {
                    KmsError::Refused(problem)
                } else {
                    KmsError::Unavailable(problem)
                })
            }
        }
    }
}

impl GcpKey {
    pub fn connect(name: &str) -> Result<Self, KmsError> {
        Ok(Self { client: Client::new()?, reference: super::reference_to(Provider::Gcp, name)? })
    }

    async fn encrypt(&self, body: &Value) -> Result<WrappedKey, KmsError> {
        let reply = self.client.call(self.reference.id(), "encrypt", body).await?;
        if reply["verifiedPlaintextCrc32c"] != true
            || reply["verifiedAdditionalAuthenticatedDataCrc32c"] != true
        {
            return Err(corrupted());
        }
        // The reply may name the project by its number.
        let ours = self.reference.id().split_once("/locations/").map(|(_, rest)| rest);
        let theirs = reply["name"]
            .as_str()
            .and_then(|name| name.split_once("/locations/")?.1.split_once("/cryptoKeyVersions/"));
        let (_, version) = theirs
            .filter(|(key, version)| Some(*key) == ours && version.len() <= 32)
            .ok_or_else(KmsError::bad_reply)?;

        let mut bytes = Vec::new();
        wire::put(&mut bytes, version.as_bytes());
        bytes.extend_from_slice(&checked(&reply, "ciphertext")?);
        WrappedKey::new(self.reference.clone(), bytes).ok_or_else(KmsError::bad_reply)
    }
}

#[async_trait]
impl Kms for GcpKey {
    fn holds(&self, reference: &KeyRef) -> Holds {
        (*reference == self.reference).into()
    }

    async fn prove_unwrapping(&self) -> Result<(), KmsError> {
        super::is_rejected(
            self.client.decrypt(self.reference.id(), b"check", &Context::Check.to_bytes()).await,
        )
    }

    async fn wrap(&self, key: &SecretKey, context: &Context) -> Result<WrappedKey, KmsError> {
        let body = request("plaintext", key.expose(), &context.to_bytes());
        retried(|| self.encrypt(&body)).await
    }

    async fn unwrap(&self, key: &WrappedKey, context: &Context) -> Result<SecretKey, KmsError> {
        let mut reader = Reader(key.bytes());
        reader.field().ok_or(KmsError::Rejected)?;
        let bytes = self.client.decrypt(self.reference.id(), reader.0, &context.to_bytes()).await?;
        SecretKey::from_slice(&bytes).ok_or(KmsError::Rejected)
    }
}

fn request(field: &str, bytes: &[u8], context: &[u8]) -> Value {
    let mut body = json!({});
    for (name, bytes) in [(field, bytes), ("additionalAuthenticatedData", context)] {
        body[name] = STANDARD.encode(bytes).into();
        body[format!("{name}Crc32c")] = crc32c(bytes).to_string().into();
    }
    body
}

/// Returns a field of a reply, if it matches its checksum. The service omits an empty field.
fn checked(reply: &Value, field: &str) -> Result<Zeroizing<Vec<u8>>, KmsError> {
    let bytes = decode_base64(reply[field].as_str().unwrap_or_default().as_bytes())
        .ok_or_else(corrupted)?;
    let sum = &reply[format!("{field}Crc32c")];
    let sum = sum.as_u64().or_else(|| sum.as_str()?.parse().ok());
    if sum == Some(crc32c(&bytes).into()) { Ok(bytes) } else { Err(corrupted()) }
}

fn corrupted() -> KmsError {
    KmsError::Unavailable(
        "a checksum doesn't match, so data was damaged on the way; check any proxy".into(),
    )
}

fn classify(verb: &str, reply: &Reply) -> KmsError {
    let error = &reply.body["error"];
    let code = error["status"].as_str().unwrap_or_default();
    let says = |phrase| error["message"].as_str().is_some_and(|text| text.contains(phrase));
    let answer = |advice: &str| format!("{SERVICE} answered {code}; {advice}");
    let refused = |advice: &str| KmsError::Refused(answer(advice));
    let lost = |advice: &str| KmsError::Lost(answer(advice));
    match (code, detail(error)) {
        (_, Some("CRYPTO_SCHEME_MISMATCH")) => refused("use a symmetric key for ENCRYPT_DECRYPT"),
        (_, Some("KEY_DISABLED")) => lost("enable the key's version"),
        (_, Some("KEY_DESTROY_SCHEDULED")) => {
            lost("restore the key's version before it is destroyed, and enable it")
        }
        (_, Some("KEY_DESTROYED")) => {
            lost("the key's version is destroyed, so the value must be sealed again")
        }
        (_, Some("USER_PROJECT_DENIED")) => refused(
            "grant roles/serviceusage.serviceUsageConsumer on the quota project, or choose another with GOOGLE_CLOUD_QUOTA_PROJECT",
        ),
        (_, Some("SERVICE_DISABLED")) => refused("enable the API cloudkms.googleapis.com"),
        (_, Some("BILLING_DISABLED")) => refused("enable billing for the project"),
        (_, Some("ACCESS_TOKEN_SCOPE_INSUFFICIENT")) => {
            refused("use Workload Identity, or give the node the cloud-platform scope")
        }
        (_, Some("SECURITY_POLICY_VIOLATED")) => {
            refused("let this caller through VPC Service Controls")
        }
        ("INVALID_ARGUMENT", _) if says("checksum") => corrupted(),
        ("INVALID_ARGUMENT", _) if verb == "decrypt" => KmsError::Rejected,
        ("INVALID_ARGUMENT", _) => refused("check each part of the key's name"),
        // Without a grant on the key ring, Google hides whether the key exists.
        ("PERMISSION_DENIED", _) => {
            let action = if verb == "decrypt" { "Decrypt" } else { "Encrypt" };
            refused(&format!(
                "allow cloudkms.cryptoKeyVersions.useTo{action} on this key, and check each part of its name"
            ))
        }
        ("UNAUTHENTICATED", _) => refused(CREDENTIALS),
        ("NOT_FOUND", _) => KmsError::no_such_key(),
        ("FAILED_PRECONDITION", _) if says("is not enabled") => {
            lost("enable or restore the key's version")
        }
        ("FAILED_PRECONDITION", _) => {
            refused("check the key's state, and any external key manager")
        }
        _ => reply.general_error(SERVICE),
    }
}

/// An `ErrorInfo`'s reason, or the type of a `PreconditionFailure`.
fn detail(error: &Value) -> Option<&str> {
    let mut details = error["details"].as_array()?.iter();
    details
        .find_map(|detail| detail["reason"].as_str().or(detail["violations"][0]["type"].as_str()))
}
