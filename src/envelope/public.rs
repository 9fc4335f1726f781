//! The public-key suite: HPKE to a key whose private half travels with each value, wrapped by a KMS.

use std::fmt;
use std::str::FromStr;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use hpke::aead::AesGcm256;
use hpke::kdf::HkdfSha256;
use hpke::kem::X25519HkdfSha256 as X25519;
use hpke::{Deserializable, Kem, OpModeR, OpModeS, Serializable};
use sha2::{Digest, Sha256};

use super::aead::TAG_BYTES;
use super::wire::{self, Reader};
use super::{Envelope, Header, KeyRef, NotAuthentic, Provider, Suite, WrappedKey, padding};
use crate::scope::Scope;
use crate::secret::{Plaintext, SecretKey};
use crate::text::hex;

pub const PREFIX: &str = "kamus-public1.";
const CHECKSUM_BYTES: usize = 16;

/// All that is needed to encrypt. It holds no secret.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct PublicKey {
    point: [u8; 32],
    private_half: WrappedKey,
}

/// The texts complete "the public key …". They quote nothing: the usual mistake is a private key.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum PublicKeyError {
    #[error("must start with `{PREFIX}`, as the output of `kamus public-key` does")]
    NotAPublicKey,
    #[error("is damaged, or there is more than one. Get it again with `kamus public-key`")]
    Damaged,
    #[error("needs a newer release of kamus")]
    Unsupported,
}

impl PublicKey {
    /// `wrapped` must be `seed`, as the KMS wrapped it.
    pub fn new(seed: &SecretKey, wrapped: WrappedKey) -> Self {
        Self {
            point: X25519::derive_keypair(seed.expose()).1.to_bytes().into(),
            private_half: wrapped,
        }
    }

    pub fn private_half(&self) -> &WrappedKey {
        &self.private_half
    }

    /// The key's checksum, which is long enough that nobody can make another key to match.
    pub fn fingerprint(&self) -> String {
        hex(&checksum(&self.fields()))
    }

    pub fn seal(&self, scope: &Scope, value: &Plaintext) -> Result<Envelope, PublicKeyError> {
        // HPKE refuses a point of small order, which no key of ours is.
        let damaged = |_| PublicKeyError::Damaged;
        let recipient = <X25519 as Kem>::PublicKey::from_bytes(&self.point).map_err(damaged)?;
        let info = Suite::PublicKey.info(scope);
        let (encapsulated, mut sender) =
            hpke::setup_sender::<AesGcm256, HkdfSha256, X25519>(&OpModeS::Base, &recipient, &info)
                .map_err(damaged)?;
        let header = Header {
            suite: Suite::PublicKey,
            key: self.private_half.clone(),
            scope: scope.clone(),
            salt: encapsulated.to_bytes().into(),
        };
        let padded = padding::pad(value);
        let associated = header.associated_data(padded.len() + TAG_BYTES);
        Ok(Envelope { body: sender.seal(&padded, &associated).map_err(damaged)?, header })
    }

    fn fields(&self) -> Vec<u8> {
        let reference = self.private_half.reference();
        let mut fields = vec![Suite::PublicKey as u8, reference.provider() as u8];
        wire::put(&mut fields, reference.id().as_bytes());
        wire::put(&mut fields, self.private_half.bytes());
        fields.extend_from_slice(&self.point);
        fields
    }

    fn read_fields(provider: Provider, mut reader: Reader<'_>) -> Option<Self> {
        let reference = KeyRef::new(provider, reader.text()?)?;
        let private_half = WrappedKey::new(reference, reader.field()?.to_vec())?;
        Some(Self { private_half, point: reader.0.try_into().ok()? })
    }
}

pub fn open(seed: &SecretKey, envelope: &Envelope) -> Result<Plaintext, NotAuthentic> {
    let Envelope { header, body } = envelope;
    let encapsulated = Deserializable::from_bytes(&header.salt).map_err(|_| NotAuthentic)?;
    let padded = hpke::single_shot_open::<AesGcm256, HkdfSha256, X25519>(
        &OpModeR::Base,
        &X25519::derive_keypair(seed.expose()).0,
        &encapsulated,
        &header.suite.info(&header.scope),
        body,
        &header.associated_data(body.len()),
    );
    padding::unpad(&zeroize::Zeroizing::new(padded.map_err(|_| NotAuthentic)?)).ok_or(NotAuthentic)
}

/// Returns the unfolded public keys in any text, with their line numbers.
pub fn scan(text: &str) -> Vec<(usize, PublicKey)> {
    let found = (1..).zip(text.lines()).filter_map(|(number, line)| {
        let mut words = line[line.find(PREFIX)?..]
            .split(|c: char| !c.is_ascii_alphanumeric() && !"-_.".contains(c));
        Some((number, words.next()?.parse().ok()?))
    });
    found.collect()
}

fn checksum(fields: &[u8]) -> Vec<u8> {
    Sha256::new_with_prefix(PREFIX).chain_update(fields).finalize()[..CHECKSUM_BYTES].to_vec()
}

/// Whitespace and `#` comments are ignored.
impl FromStr for PublicKey {
    type Err = PublicKeyError;

    fn from_str(text: &str) -> Result<Self, PublicKeyError> {
        let lines = text.split(['\r', '\n']).filter_map(|line| line.split('#').next());
        let compact: String = lines.flat_map(str::split_ascii_whitespace).collect();
        let encoded = compact.strip_prefix(PREFIX).ok_or(PublicKeyError::NotAPublicKey)?;
        let bytes = URL_SAFE_NO_PAD.decode(encoded).map_err(|_| PublicKeyError::Damaged)?;
        let parts = bytes.split_last_chunk::<CHECKSUM_BYTES>();
        match parts.filter(|(fields, sum)| checksum(fields) == *sum) {
            Some(([suite, provider, rest @ ..], _)) => {
                let provider = Provider::from_code(*provider);
                let provider = provider.filter(|_| *suite == Suite::PublicKey as u8);
                Self::read_fields(provider.ok_or(PublicKeyError::Unsupported)?, Reader(rest))
                    .ok_or(PublicKeyError::Damaged)
            }
            _ => Err(PublicKeyError::Damaged),
        }
    }
}

impl fmt::Display for PublicKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let fields = self.fields();
        write!(f, "{PREFIX}{}", URL_SAFE_NO_PAD.encode([&fields[..], &checksum(&fields)].concat()))
    }
}
