//! A value in any format that we can decrypt.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::str::FromStr;

use super::{Cipher, legacy};
use crate::envelope::{Envelope, FormatError, Suite};
use crate::kms::reference::version;
use crate::types::day::Day;
use crate::types::scope::Scope;

#[derive(Debug, Clone)]
pub enum Ciphertext {
    Current(Envelope),
    /// Made by Kamus.
    Legacy(legacy::Value),
}

/// What a value needs from the KMS.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct KeyId {
    /// One version of a configured key. Its values are lost together.
    pub version: u64,
    /// One public key, or one list of them. A KMS key that was recreated under its old name opens
    /// only the newer public keys.
    pub public_key: u64,
}

impl Cipher {
    pub fn key_id(&self, value: &Ciphertext, reader: &Scope) -> KeyId {
        let hasher = BuildHasherDefault::<DefaultHasher>::default();
        let Ciphertext::Current(envelope) = value else {
            // In a cloud, Kamus made a key for each account.
            let is_shared = matches!(value, Ciphertext::Legacy(legacy::Value::Cbc(_)));
            return KeyId {
                version: hasher.hash_one((!is_shared).then_some(reader)),
                public_key: 0,
            };
        };
        let mut keys = envelope.keys();
        keys.retain(|key| self.keyring.holder(key.reference()).is_some());
        let versions: Vec<_> = keys.iter().map(|key| (key.reference(), version(key))).collect();
        let public_keys = (envelope.suite() != Suite::Symmetric).then_some(&keys);
        KeyId { version: hasher.hash_one(versions), public_key: hasher.hash_one(public_keys) }
    }
}

impl Ciphertext {
    /// The format's name in metrics and `kamus doctor`.
    pub fn format(&self) -> &'static str {
        match self {
            Self::Current(value) => match value.suite() {
                Suite::Symmetric => "symmetric",
                Suite::PublicKey => "public-key",
                Suite::Multi => "recipients",
            },
            Self::Legacy(_) => "legacy",
        }
    }

    /// `None` for an old value.
    pub fn envelope(&self) -> Option<&Envelope> {
        if let Self::Current(value) = self { Some(value) } else { None }
    }

    pub fn expires_on(&self) -> Option<Day> {
        match self {
            Self::Current(Envelope::Multi(value)) => value.claims().expires_on,
            _ => None,
        }
    }

    /// See [`legacy::Value::is_recognizable`].
    pub fn is_recognizable(&self) -> bool {
        !matches!(self, Self::Legacy(value) if !value.is_recognizable())
    }
}

impl FromStr for Ciphertext {
    type Err = FormatError;

    fn from_str(text: &str) -> Result<Self, FormatError> {
        match text.parse() {
            Err(error @ FormatError::NotACiphertext) => {
                legacy::Value::parse(text).map(Self::Legacy).ok_or(error)
            }
            other => other.map(Self::Current),
        }
    }
}
