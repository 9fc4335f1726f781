//! Kamus's `AzureKeyVault` provider.

use async_trait::async_trait;
use zeroize::Zeroizing;

use super::cloud::AccountKeys;
use crate::kms::KmsError;
use crate::kms::azure::{Client, disabled};

pub struct KeyVault {
    pub client: Client,
    pub host: String,
}

#[async_trait]
impl AccountKeys for KeyVault {
    fn pattern(&self) -> String {
        format!("https://{}/keys/*", self.host)
    }

    /// Kamus stored no version, so after a rotation each version must be tried.
    async fn decrypt(
        &self,
        key_id: &str,
        ciphertext: &[u8],
    ) -> Result<Zeroizing<Vec<u8>>, KmsError> {
        let decrypt_with = async |key: &str| {
            Ok(self.client.operate((key, "decrypt"), "RSA-OAEP", ciphertext).await?.0)
        };
        let newest = decrypt_with(key_id).await;
        if newest == Err(KmsError::Rejected) || newest == Err(disabled()) {
            for version in self.client.versions(key_id).await? {
                let answer = decrypt_with(&format!("{key_id}/{version}")).await;
                if answer != Err(KmsError::Rejected) && answer != Err(disabled()) {
                    return answer;
                }
            }
        }
        // Name the key: the pattern alone doesn't show which of the vault's keys is meant.
        let named =
            || KmsError::Lost(format!("the newest version of {key_id} is disabled; enable it"));
        newest.map_err(|error| if error == disabled() { named() } else { error })
    }
}
