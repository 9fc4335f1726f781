//! Why a value could not be encrypted or decrypted.

use super::KeyError;
use crate::envelope::{Claims, FormatError, KeyRef, NotAuthentic, PublicKeyError};
use crate::kms::KmsError;
use crate::types::limits;
use crate::types::scope::Scope;
use crate::types::secret::NoRandomness;

#[derive(Debug, Clone, thiserror::Error)]
pub enum EncryptError {
    #[error("the value is larger than the limit of {}", limits::describe(limits::PLAINTEXT_BYTES))]
    TooLarge,
    #[error("no key is configured: pass --key")]
    NoKey,
    #[error(transparent)]
    Key(#[from] KeyError),
    #[error(transparent)]
    Random(#[from] NoRandomness),
    #[error("the public key {0}")]
    PublicKey(#[from] PublicKeyError),
}

/// The texts complete "the value …".
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum DecryptError {
    #[error(transparent)]
    Format(#[from] FormatError),
    #[error(transparent)]
    NotAuthentic(#[from] NotAuthentic),
    /// A reference to a Vault key names no server, so two keys can share it.
    #[error(
        "is damaged, or was made with another Vault's key of the same name, or one that was deleted"
    )]
    RejectedByVault,
    #[error("was encrypted for [{value}], not for [{reader}]")]
    WrongScope { value: Box<Claims>, reader: Scope },
    #[error("is bound to the Secret {bound_to}, and would go into {target}")]
    WrongName { bound_to: String, target: String },
    #[error("is bound to the Secret {0}, so only a KamusSecret opens it")]
    OnlyIntoSecret(String),
    #[error("was encrypted for the namespaces {0}, and that prefix is not allowed here")]
    PrefixNotAllowed(String),
    /// Lists all of the value's keys.
    #[error("needs {}", describe_unknown(.0))]
    UnknownKey(Vec<KeyRef>),
    #[error("cannot be decrypted now, because {0}")]
    Unavailable(KeyError),
    #[error("is an old value from Kamus, and KeyManagement__Provider is not set to its provider")]
    NoLegacyKey,
    #[error(
        "is an old value from Kamus that doesn't open: it is damaged, or was made with another key \
         or for another namespace or service account"
    )]
    LegacyFailed,
}

fn describe_unknown(keys: &[KeyRef]) -> String {
    let names = Vec::from_iter(keys.iter().map(KeyRef::to_string)).join(", ");
    match keys {
        [_] => format!("the key {names}, which is not configured"),
        _ => format!("one of the keys {names}, and none is configured"),
    }
}

impl DecryptError {
    /// An outage or a denial, which says nothing of whether the key still exists.
    pub fn is_inconclusive(&self) -> bool {
        matches!(self, Self::Unavailable(failed) if !matches!(failed.error, KmsError::Lost(_)))
    }

    /// Whether the key is gone or was replaced, so that even an undamaged value would not open.
    pub fn blames_the_key(&self) -> bool {
        match self {
            Self::Unavailable(_) => !self.is_inconclusive(),
            other => {
                matches!(other, Self::UnknownKey(_) | Self::NoLegacyKey | Self::RejectedByVault)
            }
        }
    }

    /// What to do, as a sentence to follow the error's own text.
    pub fn advice(&self) -> &'static str {
        match self {
            Self::Format(_) | Self::NotAuthentic(_) => {
                ". Replace it with the output of `kamus encrypt`"
            }
            Self::RejectedByVault => ". Check VAULT_ADDR and VAULT_NAMESPACE, or encrypt it again",
            Self::WrongScope { .. } => {
                ". Encrypt it again, or correct the namespace or service account"
            }
            Self::WrongName { .. } => {
                ". Correct the name or target.name, or after a rename run `kamus reencrypt --rebind`"
            }
            Self::OnlyIntoSecret(_) => ". Encrypt it again without --bind-name",
            Self::PrefixNotAllowed(_) => {
                ". Pass it with --allow-prefix (in the chart: allowPrefixes), or encrypt the value \
                 for one namespace"
            }
            Self::UnknownKey(keys) if keys.len() > 1 => {
                ". Add one of them to --key, or add a key that is there with `kamus reencrypt --to` or `--to-rules`"
            }
            Self::UnknownKey(_) => {
                ". Add that key to --key, or encrypt the value again with one that is there"
            }
            Self::Unavailable(_) => "",
            Self::NoLegacyKey => {
                ". Add Kamus's settings (in the chart: keyManagement), or encrypt the value again"
            }
            Self::LegacyFailed => ". Check those and Kamus's settings, or encrypt the value again",
        }
    }
}
