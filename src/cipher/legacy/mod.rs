//! Kamus's old formats, which are only ever decrypted. They have no MAC, so bad padding and bad
//! UTF-8 give the same error: telling them apart would be a padding oracle.

mod aes;
#[cfg(feature = "aws")]
mod aws;
#[cfg(feature = "azure")]
mod azure;
mod cloud;
#[cfg(feature = "gcp")]
mod gcp;
mod settings;
mod value;

pub use settings::{Settings, SettingsError};
pub use value::Value;

use self::aes::MasterKey;
use self::cloud::{AccountKeys, Cloud};
use self::settings::ProviderSettings;
use super::DecryptError;
use crate::envelope::{FormatError, Provider};
use crate::kms::{KmsError, SetupError};
use crate::telemetry::metrics::Metrics;
use crate::types::scope::Scope;
use crate::types::secret::Plaintext;

pub(super) enum Legacy {
    Aes(MasterKey),
    Cloud(Box<Cloud>),
}

impl Legacy {
    /// `None` if the settings name no provider.
    pub async fn connect(
        settings: Settings,
        metrics: &Metrics,
    ) -> Result<Option<Self>, SetupError> {
        let (provider, provider_settings) = match settings.provider_settings {
            None => return Ok(None),
            Some(ProviderSettings::Aes(key)) => return Ok(Some(Self::Aes(key))),
            Some(provider_settings @ ProviderSettings::Aws(_)) => {
                (Provider::Aws, provider_settings)
            }
            Some(provider_settings @ ProviderSettings::Gcp { .. }) => {
                (Provider::Gcp, provider_settings)
            }
            Some(provider_settings @ ProviderSettings::Azure { .. }) => {
                (Provider::Azure, provider_settings)
            }
        };
        let keys = account_keys(provider, provider_settings).await;
        let keys = keys.map_err(|problem| SetupError { name: "of Kamus".into(), problem })?;
        Ok(Some(Self::Cloud(Cloud::new(provider, keys, metrics).into())))
    }

    /// Identifies the settings in status. It changes when they would open different values.
    pub fn name(&self) -> String {
        match self {
            Self::Aes(key) => key.name(),
            Self::Cloud(cloud) => cloud.name(),
        }
    }

    pub fn examine(&self, value: &Value) -> Result<(), DecryptError> {
        match (self, value) {
            (Self::Aes(_), Value::Cbc(_)) => Ok(()),
            (Self::Cloud(cloud), _) if cloud.takes(value) => Ok(()),
            _ => Err(Self::cannot_take(value)),
        }
    }

    pub fn cannot_take(value: &Value) -> DecryptError {
        if value.is_recognizable() {
            DecryptError::NoLegacyKey
        } else {
            FormatError::NotACiphertext.into()
        }
    }

    pub async fn decrypt(&self, value: &Value, reader: &Scope) -> Result<Plaintext, DecryptError> {
        self.examine(value)?;
        let identity = format!("{}:{}", reader.namespace(), reader.account().unwrap_or_default());
        let opened = match (self, value) {
            (Self::Aes(key), Value::Cbc(sealed)) => key.open(sealed, &identity),
            (Self::Aes(_), _) => None,
            (Self::Cloud(cloud), _) => {
                cloud.open(value, &identity).await.map_err(DecryptError::Unavailable)?
            }
        };
        opened.ok_or(DecryptError::LegacyFailed)
    }

    pub fn forget_keys(&self) {
        if let Self::Cloud(cloud) = self {
            cloud.forget_keys();
        }
    }

    pub async fn evict_expired(&self) {
        if let Self::Cloud(cloud) = self {
            cloud.evict_expired().await;
        }
    }
}

async fn account_keys(
    provider: Provider,
    provider_settings: ProviderSettings,
) -> Result<Box<dyn AccountKeys>, KmsError> {
    match provider_settings {
        #[cfg(feature = "aws")]
        ProviderSettings::Aws(settings) => Ok(Box::new(aws::AliasedKeys::connect(settings).await?)),
        #[cfg(feature = "gcp")]
        ProviderSettings::Gcp { key_ring } => {
            Ok(Box::new(gcp::KeyRing { client: crate::kms::gcp::Client::new()?, name: key_ring }))
        }
        #[cfg(feature = "azure")]
        ProviderSettings::Azure { host, login } => Ok(Box::new(azure::KeyVault {
            client: crate::kms::azure::Client::new(&host, login)?,
            host,
        })),
        _ => Err(KmsError::not_built_in(provider)),
    }
}
