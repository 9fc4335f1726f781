//! The readable part of a ciphertext.

use std::cmp::Ordering;

use super::wire::{self, Reader};
use super::{FormatError, KeyRef, PREFIX, Provider, WrappedKey};
use crate::scope::Scope;

/// Room for a header and a typical password, which saves five reallocations.
const USUAL_BYTES: usize = 512;

/// How the body is encrypted. The numbers are part of the format.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[repr(u8)]
pub enum Suite {
    Symmetric = 1,
    PublicKey = 2,
}

impl Suite {
    fn from_code(code: u8) -> Option<Self> {
        [Self::Symmetric, Self::PublicKey].into_iter().find(|suite| *suite as u8 == code)
    }

    /// The `info` input for deriving a value's key.
    pub(super) fn info(self, scope: &Scope) -> Vec<u8> {
        let mut info = Vec::with_capacity(USUAL_BYTES);
        info.extend(PREFIX.bytes().chain([self as u8]));
        wire::put_scope(&mut info, scope);
        info
    }
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Header {
    pub suite: Suite,
    pub key: WrappedKey,
    pub scope: Scope,
    /// Fresh for each value. In the public-key suite it is HPKE's encapsulated key.
    pub salt: [u8; 32],
}

/// Six bytes, so exactly the first eight characters.
pub(super) const PREAMBLE_BYTES: usize = 6;

pub(super) struct Preamble {
    suite: Suite,
    provider: Provider,
    pub total_bytes: u32,
}

impl Preamble {
    pub fn decode(
        [suite, provider, total @ ..]: [u8; PREAMBLE_BYTES],
    ) -> Result<Self, FormatError> {
        Ok(Self {
            suite: Suite::from_code(suite).ok_or(FormatError::Unsupported)?,
            provider: Provider::from_code(provider).ok_or(FormatError::Unsupported)?,
            total_bytes: u32::from_be_bytes(total),
        })
    }
}

impl Header {
    pub(super) fn encode(&self, body_bytes: usize) -> Vec<u8> {
        let reference = self.key.reference();
        let mut out = Vec::with_capacity(USUAL_BYTES);
        out.extend_from_slice(&[self.suite as u8, reference.provider() as u8, 0, 0, 0, 0]);
        wire::put(&mut out, reference.id().as_bytes());
        wire::put_scope(&mut out, &self.scope);
        wire::put(&mut out, self.key.bytes());
        out.extend_from_slice(&self.salt);
        let total = u32::try_from(out.len() + body_bytes).unwrap_or(u32::MAX);
        out[2..PREAMBLE_BYTES].copy_from_slice(&total.to_be_bytes());
        out
    }

    /// What the body's tag covers. A header has one encoding, so these are the bytes as received.
    pub(super) fn associated_data(&self, body_bytes: usize) -> Vec<u8> {
        [PREFIX.as_bytes(), &self.encode(body_bytes)].concat()
    }

    /// Splits a whole decoded value into its header and its body.
    pub(super) fn decode(bytes: &[u8]) -> Result<(Self, &[u8]), FormatError> {
        let mut reader = Reader(bytes);
        let Preamble { suite, provider, total_bytes } =
            Preamble::decode(reader.array().ok_or(FormatError::TooShort)?)?;
        match (bytes.len() as u64).cmp(&total_bytes.into()) {
            Ordering::Less => return Err(FormatError::TooShort),
            Ordering::Greater => return Err(FormatError::TooLong),
            Ordering::Equal => {}
        }
        let header = Self::read_fields(suite, provider, &mut reader).ok_or(FormatError::Header)?;
        Ok((header, reader.0))
    }

    fn read_fields(suite: Suite, provider: Provider, reader: &mut Reader<'_>) -> Option<Self> {
        let reference = KeyRef::new(provider, reader.text()?)?;
        let scope = Scope::new(reader.text()?, reader.text()?).ok()?;
        let key = WrappedKey::new(reference, reader.field()?.to_vec())?;
        Some(Self { suite, key, scope, salt: reader.array()? })
    }
}
