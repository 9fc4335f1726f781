//! Kamus's `AwsKms` provider, whose keys are found by alias.

use async_trait::async_trait;
use aws_config::Region;
use aws_config::meta::region::RegionProviderChain;
use aws_sdk_kms::Client;
use aws_sdk_kms::config::Credentials;
use aws_sdk_kms::primitives::Blob;
use zeroize::Zeroizing;

use super::cloud::AccountKeys;
use super::settings::AwsSettings;
use crate::kms::{KmsError, aws};

pub struct AliasedKeys {
    client: Client,
    /// Empty, or ends in a dash.
    prefix: String,
}

impl AliasedKeys {
    pub async fn connect(
        AwsSettings { region, credentials, prefix }: AwsSettings,
    ) -> Result<Self, KmsError> {
        let region = region.map(Region::new);
        let loader = match credentials {
            Some((id, secret)) => aws::loader().region(region).credentials_provider(
                Credentials::new(id.as_str(), secret.as_str(), None, None, "Kamus's settings"),
            ),
            None => aws::loader().region(RegionProviderChain::default_provider().or_else(region)),
        };
        let prefix = prefix.map(|prefix| format!("{prefix}-")).unwrap_or_default();
        Ok(Self { client: aws::client(loader).await?, prefix })
    }

    async fn decrypt_with_prefix(
        &self,
        prefix: &str,
        key_id: &str,
        wrapped: &[u8],
    ) -> Result<Zeroizing<Vec<u8>>, KmsError> {
        let call = self.client.decrypt().key_id(format!("alias/{prefix}kamus/{key_id}"));
        let reply = call.ciphertext_blob(Blob::new(wrapped)).send().await;
        let reply = reply.map_err(|error| aws::classify("Decrypt", &error))?;
        Ok(reply.plaintext.map(Blob::into_inner).unwrap_or_default().into())
    }
}

#[async_trait]
impl AccountKeys for AliasedKeys {
    fn pattern(&self) -> String {
        let region = self.client.config().region().map(Region::as_ref).unwrap_or_default();
        format!("{region}:alias/{}kamus/*", self.prefix)
    }

    /// Kamus 0.7 ignored the prefix, so its values sit under the alias without one.
    async fn decrypt(&self, key_id: &str, wrapped: &[u8]) -> Result<Zeroizing<Vec<u8>>, KmsError> {
        let first = self.decrypt_with_prefix(&self.prefix, key_id, wrapped).await;
        if self.prefix.is_empty() || matches!(first, Ok(_) | Err(KmsError::Unavailable(_))) {
            return first;
        }
        match self.decrypt_with_prefix("", key_id, wrapped).await {
            Err(error) if error == KmsError::Rejected || error == KmsError::no_such_key() => first,
            second => second,
        }
    }
}
