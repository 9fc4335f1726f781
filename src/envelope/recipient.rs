//! One recipient of a suite 3 value: the content key, sealed to one public key.

use super::aead::TAG_BYTES;
use super::kem::{Binding, Kem, Message};
use super::public_key::{Checksum, PublicKey, PublicKeyError};
use super::wire::Reader;
use super::{FormatError, NotAuthentic, Provider, WrappedKey};
use crate::types::secret::SecretKey;

const INFO: &[u8] = b"kamus1.3.recipient";
const SEALED_KEY_BYTES: usize = SecretKey::BYTES + TAG_BYTES;

/// All of a public key but its point.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Identity {
    pub checksum: Checksum,
    pub kem: Kem,
    pub private_half: WrappedKey,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Recipient {
    pub identity: Identity,
    content_key: Message,
}

impl Identity {
    fn of(key: &PublicKey) -> Self {
        Self { checksum: key.checksum(), kem: key.kem(), private_half: key.private_half().clone() }
    }

    /// The fingerprint of the recipient's public key.
    pub fn fingerprint(&self) -> String {
        self.checksum.to_string()
    }

    pub fn is_of(&self, key: &PublicKey) -> bool {
        *self == Self::of(key)
    }

    fn encode(&self) -> Vec<u8> {
        let mut out = [&self.checksum.0[..], &self.kem.id().to_be_bytes()].concat();
        self.private_half.encode(&mut out);
        out
    }
}

impl Recipient {
    /// `value` is the bytes that tie the recipient to its value.
    pub(super) fn seal(
        to: &PublicKey,
        value: &[u8],
        content_key: &SecretKey,
    ) -> Result<Self, PublicKeyError> {
        let identity = Identity::of(to);
        let binding = Binding { info: INFO, aad: &[value, &identity.encode()].concat() };
        let sealed = identity.kem.seal(to.point(), binding, content_key.expose());
        Ok(Self { identity, content_key: sealed.ok_or(PublicKeyError::Damaged)? })
    }

    pub(super) fn open(&self, seed: &SecretKey, value: &[u8]) -> Result<SecretKey, NotAuthentic> {
        let binding = Binding { info: INFO, aad: &[value, &self.identity.encode()].concat() };
        let Message { enc, sealed } = &self.content_key;
        let opened = self.identity.kem.open(seed, binding, enc, sealed)?;
        SecretKey::from_slice(&opened).ok_or(NotAuthentic)
    }

    pub(super) fn encode(&self) -> Vec<u8> {
        [&self.identity.encode()[..], &self.content_key.enc, &self.content_key.sealed].concat()
    }

    pub(super) fn decode(reader: &mut Reader<'_>) -> Result<Self, FormatError> {
        let checksum = Checksum(reader.array().ok_or(FormatError::Recipients)?);
        let [high, low, provider] = reader.array().ok_or(FormatError::Recipients)?;
        let kem = Kem::from_id(u16::from_be_bytes([high, low]));
        let (kem, provider) =
            kem.zip(Provider::from_code(provider)).ok_or(FormatError::UnsupportedRecipient)?;
        let mut read_rest = || {
            let private_half = WrappedKey::decode(provider, reader)?;
            let enc = reader.take(kem.enc_bytes())?.to_vec();
            let content_key = Message { enc, sealed: reader.take(SEALED_KEY_BYTES)?.to_vec() };
            Some(Self { identity: Identity { checksum, kem, private_half }, content_key })
        };
        read_rest().ok_or(FormatError::Recipients)
    }
}
