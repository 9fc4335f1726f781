//! A public key, whose private half travels with it and with each value, wrapped by a KMS.

use std::fmt;
use std::str::FromStr;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use sha2::{Digest, Sha256};

use super::wire::Reader;
use super::{Kem, Provider, Suite, WrappedKey};
use crate::types::secret::SecretKey;

pub const PREFIX: &str = "kamus-public1.";

/// All that is needed to encrypt. It holds no secret.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct PublicKey {
    kem: Kem,
    point: Vec<u8>,
    private_half: WrappedKey,
}

/// Long enough that nobody can make another key to match. Users know it as the key's fingerprint.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Checksum(pub(super) [u8; 16]);

/// The texts complete "the public key …". They quote nothing: the usual mistake is a private key.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum PublicKeyError {
    #[error("must start with `{PREFIX}`, as the output of `kamus public-key` does")]
    NotAPublicKey,
    #[error("is damaged. Get it again with `kamus public-key`")]
    Damaged,
    #[error("needs a newer release of kamus")]
    Unsupported,
    #[error("is one of {0}, and a value can have at most 16 recipients, recovery keys included")]
    TooMany(usize),
}

impl PublicKey {
    /// `wrapped` must be `seed`, as the KMS wrapped it.
    pub fn new(kem: Kem, seed: &SecretKey, wrapped: WrappedKey) -> Self {
        Self { kem, point: kem.point(seed), private_half: wrapped }
    }

    pub fn kem(&self) -> Kem {
        self.kem
    }

    pub fn private_half(&self) -> &WrappedKey {
        &self.private_half
    }

    pub fn fingerprint(&self) -> String {
        self.checksum().to_string()
    }

    pub(super) fn checksum(&self) -> Checksum {
        Checksum::of(&self.fields())
    }

    pub(super) fn point(&self) -> &[u8] {
        &self.point
    }

    fn fields(&self) -> Vec<u8> {
        let mut fields = match self.kem {
            Kem::X25519 => vec![Suite::PublicKey as u8],
            kem => [&[Suite::Multi as u8][..], &kem.id().to_be_bytes()].concat(),
        };
        self.private_half.encode(&mut fields);
        fields.extend_from_slice(&self.point);
        fields
    }

    fn from_fields(fields: &[u8]) -> Result<Self, PublicKeyError> {
        let mut reader = Reader(fields);
        let mut read_kem_and_provider = || {
            let kem = match Suite::from_code(reader.byte()?)? {
                Suite::Symmetric => return None,
                Suite::PublicKey => Kem::X25519,
                // An X25519 key has only suite 2's form, and so one checksum.
                Suite::Multi => Kem::from_id(u16::from_be_bytes(reader.array()?))
                    .filter(|kem| *kem != Kem::X25519)?,
            };
            Some((kem, Provider::from_code(reader.byte()?)?))
        };
        let (kem, provider) = read_kem_and_provider().ok_or(PublicKeyError::Unsupported)?;
        match WrappedKey::decode(provider, &mut reader) {
            Some(private_half) if reader.0.len() == kem.point_bytes() => {
                Ok(Self { kem, point: reader.0.into(), private_half })
            }
            _ => Err(PublicKeyError::Damaged),
        }
    }
}

impl Checksum {
    fn of(fields: &[u8]) -> Self {
        let hash = Sha256::new_with_prefix(PREFIX).chain_update(fields).finalize();
        Self(std::array::from_fn(|at| hash[at]))
    }
}

impl fmt::Display for Checksum {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&hex::encode(self.0))
    }
}

/// Returns the unfolded public keys in any text, with their line numbers.
pub fn scan(text: &str) -> Vec<(usize, PublicKey)> {
    let (mut line, mut counted) = (1, 0);
    let found = text.match_indices(PREFIX).filter_map(|(start, _)| {
        line += text[counted..start].matches('\n').count();
        counted = start;
        let mut words =
            text[start..].split(|c: char| !c.is_ascii_alphanumeric() && !"-_.".contains(c));
        Some((line, words.next()?.parse().ok()?))
    });
    found.collect()
}

/// What follows the prefix, without whitespace and `#` comments.
pub(super) fn after_prefix(text: &str) -> Result<String, PublicKeyError> {
    let lines = text.split(['\r', '\n']).filter_map(|line| line.split('#').next());
    let mut rest = lines.flat_map(str::split_ascii_whitespace).flat_map(str::chars);
    let has_prefix = rest.by_ref().take(PREFIX.len()).eq(PREFIX.chars());
    has_prefix.then(|| rest.collect()).ok_or(PublicKeyError::NotAPublicKey)
}

impl FromStr for PublicKey {
    type Err = PublicKeyError;

    fn from_str(text: &str) -> Result<Self, PublicKeyError> {
        let encoded = after_prefix(text)?;
        let bytes = URL_SAFE_NO_PAD.decode(encoded).map_err(|_| PublicKeyError::Damaged)?;
        let parts =
            bytes.split_last_chunk().filter(|(fields, sum)| Checksum::of(fields).0 == **sum);
        Self::from_fields(parts.ok_or(PublicKeyError::Damaged)?.0)
    }
}

impl fmt::Display for PublicKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let bytes = [&self.fields()[..], &self.checksum().0].concat();
        write!(f, "{PREFIX}{}", URL_SAFE_NO_PAD.encode(bytes))
    }
}
