//! The `aws:` provider: one AWS KMS key, named by id, ARN or alias.

use std::collections::HashMap;

use async_trait::async_trait;
use aws_config::environment::EnvironmentVariableRegionProvider;
use aws_config::meta::region::RegionProviderChain;
use aws_config::profile::ProfileFileRegionProvider;
use aws_config::{BehaviorVersion, ConfigLoader, Region};
use aws_sdk_kms::Client;
use aws_sdk_kms::config::Builder;
use aws_sdk_kms::error::{ProvideErrorMetadata, SdkError};
use aws_sdk_kms::primitives::Blob;
use parking_lot::RwLock;

use super::reference::AwsName;
use super::{Context, Holds, Kms, KmsError, Refreshed};
use crate::envelope::{KeyRef, Provider, WrappedKey};
use crate::types::secret::SecretKey;
use crate::util::text::{root_cause, truncate};

pub(super) struct AwsKey {
    client: Client,
    /// As configured. Every call passes it, so a ciphertext never chooses the key.
    name: String,
    is_alias: bool,
    /// The id is the same in all replicas of a multi-Region key. An alias must be looked up.
    key_id: RwLock<Option<String>>,
}

impl AwsKey {
    pub async fn connect(name: &str) -> Result<Self, KmsError> {
        let parsed = AwsName::parse(name).unwrap_or_default();
        let region = parsed.region.map(|region| Region::new(region.to_owned()));
        // Credentials come from STS in the caller's own region, wherever the key is. The default
        // chain would also ask the instance's metadata, which a laptop waits for in vain.
        let own_region = RegionProviderChain::first_try(EnvironmentVariableRegionProvider::new())
            .or_else(ProfileFileRegionProvider::new())
            .or_else(region.clone());
        let loader = if region.is_some() { loader().region(own_region) } else { loader() };
        let config = client(loader).await?.config().to_builder();
        Ok(Self {
            client: Client::from_conf(region.into_iter().fold(config, Builder::region).build()),
            name: name.to_owned(),
            is_alias: parsed.key_id.is_none(),
            key_id: RwLock::new(parsed.key_id.map(str::to_owned)),
        })
    }
}

#[async_trait]
impl Kms for AwsKey {
    fn holds(&self, reference: &KeyRef) -> Holds {
        let theirs = AwsName::parse(reference.id()).and_then(|name| name.key_id);
        match self.key_id.read().as_deref() {
            Some(ours) => (theirs == Some(ours)).into(),
            None => Holds::Unknown,
        }
    }

    async fn refresh(&self) -> Result<Refreshed, KmsError> {
        if !self.is_alias {
            return Ok(Refreshed::Same);
        }
        let call = self.client.describe_key().key_id(&self.name).send();
        let reply = call.await.map_err(|error| classify("DescribeKey", &error))?;
        let key_id = reply.key_metadata.ok_or_else(KmsError::bad_reply)?.key_id;
        let previous = self.key_id.write().replace(key_id.clone());
        Ok(if previous == Some(key_id) { Refreshed::Same } else { Refreshed::Changed })
    }

    async fn wrap(&self, key: &SecretKey, context: &Context) -> Result<WrappedKey, KmsError> {
        let call = self
            .client
            .encrypt()
            .key_id(&self.name)
            .plaintext(Blob::new(key.expose().as_slice()))
            .set_encryption_context(Some(encryption_context(context)))
            .send();
        let reply = call.await.map_err(|error| classify("Encrypt", &error))?;
        let reference = reply.key_id().and_then(|arn| KeyRef::new(Provider::Aws, arn));
        reference
            .zip(reply.ciphertext_blob)
            .and_then(|(reference, blob)| WrappedKey::new(reference, blob.into_inner()))
            .ok_or_else(KmsError::bad_reply)
    }

    async fn unwrap(&self, key: &WrappedKey, context: &Context) -> Result<SecretKey, KmsError> {
        let call = self
            .client
            .decrypt()
            .key_id(&self.name)
            .ciphertext_blob(Blob::new(key.bytes()))
            .set_encryption_context(Some(encryption_context(context)))
            .send();
        let reply = call.await.map_err(|error| classify("Decrypt", &error))?;
        let bytes = reply.plaintext.ok_or_else(KmsError::bad_reply)?.into_inner();
        SecretKey::from_slice(&zeroize::Zeroizing::new(bytes)).ok_or(KmsError::Rejected)
    }
}

pub fn loader() -> ConfigLoader {
    aws_config::defaults(BehaviorVersion::latest())
}

pub async fn client(loader: ConfigLoader) -> Result<Client, KmsError> {
    let config = loader.load().await;
    if config.region().is_none() {
        return Err(KmsError::Refused("no region is known; set AWS_REGION".into()));
    }
    Ok(Client::new(&config))
}

/// IAM conditions and CloudTrail see these names.
fn encryption_context(context: &Context) -> HashMap<String, String> {
    let scope = context.scope();
    [
        ("kamus:purpose", Some(context.purpose())),
        ("kamus:namespace", scope.map(|scope| scope.namespace())),
        ("kamus:service-account", scope.and_then(|scope| scope.account())),
    ]
    .into_iter()
    .filter_map(|(name, value)| Some((name.to_owned(), value?.to_owned())))
    .collect()
}

pub fn classify<E>(action: &str, error: &SdkError<E>) -> KmsError
where
    E: ProvideErrorMetadata + std::error::Error + 'static,
{
    match error {
        SdkError::ServiceError(reply) => classify_reply(
            action,
            reply.raw().status().as_u16(),
            reply.err().code().unwrap_or("no error code"),
            reply.err().message(),
        ),
        SdkError::DispatchFailure(failure) if failure.is_other() => KmsError::Unavailable(format!(
            "the request could not be made ({}); check the AWS credentials and endpoint",
            truncate(&root_cause(error), 300),
        )),
        SdkError::DispatchFailure(_) | SdkError::TimeoutError(_) => KmsError::Unavailable(format!(
            "AWS KMS cannot be reached ({}); check the network and the region",
            truncate(&root_cause(error), 300),
        )),
        // A parser's complaint could quote the reply, which holds a key.
        _ => KmsError::bad_reply(),
    }
}

fn classify_reply(action: &str, status: u16, code: &str, message: Option<&str>) -> KmsError {
    let refused = |advice: &str| KmsError::Refused(format!("AWS answered {code}; {advice}"));
    let says = |phrase| message.is_some_and(|message| message.contains(phrase));
    match code {
        "InvalidCiphertextException" | "IncorrectKeyException" => KmsError::Rejected,
        // Throttling is an HTTP 400, so the status alone would make it look permanent.
        "ThrottlingException" | "LimitExceededException" => KmsError::Unavailable(format!(
            "AWS answered {code}; if it lasts, raise the account's KMS request quota"
        )),
        // AWS hides whether a key exists.
        "AccessDeniedException" if says("does not exist") => refused(&format!(
            "the key was deleted or is in another region, or its policy doesn't allow kms:{action}"
        )),
        "AccessDeniedException" => refused(&format!(
            "allow kms:{action} on this key, in IAM and in the key's policy{}",
            message.map(|text| format!(" ({})", truncate(text, 400))).unwrap_or_default(),
        )),
        // The same code stands for any fault of a custom key store.
        "KMSInvalidStateException" if !says("pending deletion") && !says("pending import") => {
            refused("check the key's state, and its key store")
        }
        "DisabledException" | "KMSInvalidStateException" => KmsError::Lost(format!(
            "AWS answered {code}; enable the key, cancel its deletion, or import its material"
        )),
        "NotFoundException" => KmsError::no_such_key(),
        "InvalidKeyUsageException" => refused("use a symmetric key for ENCRYPT_DECRYPT"),
        _ if status >= 500
            || status == 429
            || ["KeyUnavailableException", "DependencyTimeoutException"].contains(&code) =>
        {
            KmsError::Unavailable(format!(
                "AWS answered HTTP {status} ({code}); if it lasts, check the service's health"
            ))
        }
        _ => refused("check the AWS credentials and the clock"),
    }
}
