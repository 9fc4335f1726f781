//! A value in any format that we can decrypt.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::str::FromStr;

use super::legacy;
use crate::day::Day;
use crate::envelope::{Envelope, FormatError, Suite};
use crate::kms::reference::version;
use crate::scope::Scope;

#[derive(Debug, Clone)]
pub enum Ciphertext {
    Current(Envelope),
    /// Made by Kamus.
    Legacy(legacy::Value),
}

/// Stands for one version of a key, one public key, or one list of them: values that share it are
/// lost together.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct KeyId(pub u64);

impl Ciphertext {
    pub fn key_id(&self, reader: &Scope) -> KeyId {
        let hasher = BuildHasherDefault::<DefaultHasher>::default();
        KeyId(match self {
            Self::Current(value @ Envelope::Multi(_)) => {
                hasher.hash_one(Vec::from_iter(value.identities()))
            }
            Self::Current(Envelope::Single(value)) => {
                let key = &value.header().key;
                let private_half = (value.header().suite == Suite::PublicKey).then(|| key.bytes());
                hasher.hash_one((key.reference(), version(key), private_half))
            }
            // In a cloud, Kamus made a key for each account.
            Self::Legacy(value) => {
                hasher.hash_one((!matches!(value, legacy::Value::Cbc(_))).then_some(reader))
            }
        })
    }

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

    /// Only suite 3 has one.
    pub fn fingerprint(&self) -> Option<String> {
        if let Self::Current(Envelope::Multi(value)) = self {
            Some(value.fingerprint())
        } else {
            None
        }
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
