//! A key as `--key` names it.

use std::fmt;
use std::str::FromStr;

use super::reference::is_key_name;
use crate::envelope::Provider;
use crate::util::text::decode_base64;

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct KeyName {
    provider: Provider,
    location: String,
}

/// These errors don't quote the name: the usual mistake is to pass the key itself.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum KeyNameError {
    #[error("a key is named as file:PATH, aws:KEY, gcp:KEY, azure:URL or vault:MOUNT/KEY")]
    UnknownProvider,
    #[error("this looks like a key itself: save it in a file, and name that as file:PATH")]
    InlineKey,
    #[error("name an AWS key by its key id, its ARN or alias/NAME")]
    Aws,
    #[error("name a Google key as projects/P/locations/L/keyRings/R/cryptoKeys/K, with no version")]
    Gcp,
    #[error("name an Azure key as https://VAULT.vault.azure.net/keys/NAME, with no version")]
    Azure,
    #[error("name a Vault key as MOUNT/KEY, such as transit/kamus")]
    Vault,
}

impl KeyName {
    pub fn provider(&self) -> Provider {
        self.provider
    }

    /// What follows the scheme.
    pub fn location(&self) -> &str {
        &self.location
    }
}

impl FromStr for KeyName {
    type Err = KeyNameError;

    fn from_str(text: &str) -> Result<Self, KeyNameError> {
        let (scheme, location) = text.split_once(':').unwrap_or(("", text));
        if location.ends_with('=') && decode_base64(location.as_bytes()).is_some() {
            return Err(KeyNameError::InlineKey);
        }
        match Provider::ALL.into_iter().find(|provider| provider.name() == scheme) {
            Some(provider) if is_key_name(provider, location) => {
                Ok(Self { provider, location: location.to_owned() })
            }
            Some(Provider::Aws) => Err(KeyNameError::Aws),
            Some(Provider::Gcp) => Err(KeyNameError::Gcp),
            Some(Provider::Azure) => Err(KeyNameError::Azure),
            Some(Provider::Vault) => Err(KeyNameError::Vault),
            Some(Provider::File) | None => Err(KeyNameError::UnknownProvider),
        }
    }
}

impl fmt::Display for KeyName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.provider.name(), self.location)
    }
}
