//! The `kamus1.` ciphertext format, as `docs/format.md` specifies it. No I/O happens here.

pub mod aead;
mod claims;
mod header;
mod kem;
mod key_ref;
mod multi;
mod padding;
pub mod public;
pub mod public_key;
mod public_keys;
mod recipient;
pub mod scan;
pub mod symmetric;
pub mod wire;

use std::borrow::Cow;
use std::cmp::Ordering;
use std::fmt;
use std::str::FromStr;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
pub use claims::Claims;
pub use header::{Header, Suite};
pub use kem::Kem;
pub use key_ref::{KeyRef, Provider, WrappedKey};
pub use multi::{CommittedKey, Multi, Unlocked};
pub use public_key::{PublicKey, PublicKeyError};
pub use public_keys::{PublicKeys, QuantumWeakness};
pub use recipient::Recipient;

use self::header::Preamble;
use self::wire::Reader;

pub const PREFIX: &str = "kamus1.";

/// One encrypted value.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Envelope {
    Single(Single),
    Multi(Multi),
}

/// A value of suite 1 or 2, for one key: a readable header, and a body that authenticates it.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Single {
    header: Header,
    body: Vec<u8>,
}

/// Why some text is not a ciphertext. It never quotes the text, which may be a plaintext.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum FormatError {
    #[error(
        "is not a ciphertext (it doesn't start with `{PREFIX}`, nor is it a whole value from Kamus)"
    )]
    NotACiphertext,
    #[error("is damaged (it is cut short, or has a character that doesn't belong)")]
    Encoding,
    #[error("is damaged (its end is missing)")]
    TooShort,
    #[error("is damaged (it has extra text at its end)")]
    TooLong,
    #[error("is damaged (its header is not valid)")]
    Header,
    #[error("is damaged, or needs a newer release of kamus (unknown suite or provider)")]
    Unsupported,
    #[error("is damaged, or needs a newer release of kamus (unknown claim)")]
    UnsupportedClaim,
    #[error("is damaged, or needs a newer release of kamus (unknown kind of recipient)")]
    UnsupportedRecipient,
    #[error("is damaged (it must have 1 to 16 whole recipients, each once and in order)")]
    Recipients,
}

/// The key is wrong, or a byte was changed. The two cases are indistinguishable.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[error("is damaged (it was changed after it was encrypted)")]
pub struct NotAuthentic;

impl Single {
    pub fn header(&self) -> &Header {
        &self.header
    }
}

impl Envelope {
    pub fn suite(&self) -> Suite {
        match self {
            Self::Single(value) => value.header.suite,
            Self::Multi(_) => Suite::Multi,
        }
    }

    /// Only a value of suite 3 has a fingerprint.
    pub fn fingerprint(&self) -> Option<String> {
        if let Self::Multi(value) = self { Some(value.fingerprint()) } else { None }
    }

    /// Whether the two values are the same, apart from their recipients.
    pub fn has_secret_of(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Multi(own), Self::Multi(other)) => own.has_content_of(other),
            _ => self == other,
        }
    }

    pub fn claims(&self) -> Cow<'_, Claims> {
        match self {
            Self::Single(value) => Cow::Owned((&value.header.scope).into()),
            Self::Multi(value) => Cow::Borrowed(value.claims()),
        }
    }

    /// Any one of these keys opens the value.
    pub fn keys(&self) -> Vec<&WrappedKey> {
        match self {
            Self::Single(value) => vec![&value.header.key],
            Self::Multi(_) => self.identities().map(|identity| &identity.private_half).collect(),
        }
    }

    /// The references of the value's keys, as in "file:1a2b, aws:…".
    pub fn key_references(&self) -> String {
        let names = self.keys().into_iter().map(|key| key.reference().to_string());
        Vec::from_iter(std::collections::BTreeSet::from_iter(names)).join(", ")
    }

    pub fn is_sealed_to(&self, key: &PublicKey) -> bool {
        match self {
            Self::Single(Single { header, .. }) => {
                header.suite == Suite::PublicKey && header.key == *key.private_half()
            }
            Self::Multi(_) => self.identities().any(|identity| identity.is_of(key)),
        }
    }

    pub fn is_sealed_to_exactly(&self, keys: &PublicKeys) -> bool {
        self.keys().len() == keys.iter().len() && keys.iter().all(|key| self.is_sealed_to(key))
    }

    /// Whether the value has recipients, and all of them are X-Wing.
    pub fn is_post_quantum(&self) -> bool {
        self.suite() == Suite::Multi && self.identities().all(|identity| identity.kem == Kem::XWing)
    }

    pub fn quantum_weakness(&self) -> Option<QuantumWeakness> {
        QuantumWeakness::of(
            self.identities()
                .map(|identity| (identity.kem, identity.private_half.reference().provider())),
        )
    }

    /// Empty in suites 1 and 2, which have no recipients.
    pub fn identities(&self) -> impl Iterator<Item = &recipient::Identity> + Clone {
        let recipients = if let Self::Multi(value) = self { value.recipients() } else { &[] };
        recipients.iter().map(|recipient| &recipient.identity)
    }

    fn decode(bytes: &[u8]) -> Result<Self, FormatError> {
        let mut reader = Reader(bytes);
        let preamble = Preamble::decode(reader.array().ok_or(FormatError::TooShort)?)?;
        match (bytes.len() as u64).cmp(&preamble.total_bytes.into()) {
            Ordering::Less => return Err(FormatError::TooShort),
            Ordering::Greater => return Err(FormatError::TooLong),
            Ordering::Equal => {}
        }
        let Some(provider) = preamble.provider else {
            return Multi::decode(reader).map(Self::Multi);
        };
        match Header::decode(preamble.suite, provider, &mut reader) {
            Some(header) if padding::is_body_length(reader.0.len()) => {
                Ok(Self::Single(Single { header, body: reader.0.into() }))
            }
            _ => Err(FormatError::Header),
        }
    }
}

impl FromStr for Envelope {
    type Err = FormatError;

    fn from_str(text: &str) -> Result<Self, FormatError> {
        let mut compact = text.as_bytes().to_vec();
        compact.retain(|byte| !byte.is_ascii_whitespace());
        let encoded = compact.strip_prefix(PREFIX.as_bytes()).ok_or(FormatError::NotACiphertext)?;
        Self::decode(&URL_SAFE_NO_PAD.decode(encoded).map_err(|_| FormatError::Encoding)?)
    }
}

impl fmt::Display for Envelope {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let bytes = match self {
            Self::Single(Single { header, body }) => {
                let mut bytes = header.encode(body.len());
                bytes.extend_from_slice(body);
                bytes
            }
            Self::Multi(value) => value.encode(),
        };
        write!(f, "{PREFIX}{}", URL_SAFE_NO_PAD.encode(bytes))
    }
}
