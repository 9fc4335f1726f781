//! The `kamus1.` ciphertext format, as `docs/format.md` specifies it. No I/O happens here.

pub mod aead;
mod header;
mod key_ref;
mod padding;
pub mod public;
pub mod scan;
pub mod symmetric;
pub mod wire;

use std::fmt;
use std::str::FromStr;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
pub use header::{Header, Suite};
pub use key_ref::{KeyRef, Provider, WrappedKey};

pub const PREFIX: &str = "kamus1.";

/// One encrypted value: a readable header, and a body that authenticates it.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Envelope {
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
}

/// The key is wrong, or a byte was changed. The two cases are indistinguishable.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[error("is damaged (it was changed after it was encrypted)")]
pub struct NotAuthentic;

impl Envelope {
    pub fn header(&self) -> &Header {
        &self.header
    }
}

impl FromStr for Envelope {
    type Err = FormatError;

    fn from_str(text: &str) -> Result<Self, FormatError> {
        let mut compact = text.as_bytes().to_vec();
        compact.retain(|byte| !byte.is_ascii_whitespace());
        let encoded = compact.strip_prefix(PREFIX.as_bytes()).ok_or(FormatError::NotACiphertext)?;
        let bytes = URL_SAFE_NO_PAD.decode(encoded).map_err(|_| FormatError::Encoding)?;
        let (header, body) = Header::decode(&bytes)?;
        match body.len().checked_sub(aead::TAG_BYTES) {
            Some(padded) if padding::is_padded_length(padded) => {
                Ok(Self { header, body: body.to_vec() })
            }
            _ => Err(FormatError::Header),
        }
    }
}

impl fmt::Display for Envelope {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut bytes = self.header.encode(self.body.len());
        bytes.extend_from_slice(&self.body);
        write!(f, "{PREFIX}{}", URL_SAFE_NO_PAD.encode(bytes))
    }
}
