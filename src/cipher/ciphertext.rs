//! A value in any format that we can decrypt.

use std::str::FromStr;

use super::legacy;
use crate::envelope::{Envelope, FormatError, Suite};

#[derive(Debug, Clone)]
pub enum Ciphertext {
    Current(Envelope),
    /// Made by Kamus.
    Legacy(legacy::Value),
}

impl Ciphertext {
    /// The format's name in metrics and `kamus doctor`.
    pub fn format(&self) -> &'static str {
        match self {
            Self::Current(value) if value.header().suite == Suite::Symmetric => "symmetric",
            Self::Current(_) => "public-key",
            Self::Legacy(_) => "legacy",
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
