//! The preamble of every value, and the header of suites 1 and 2.

use super::wire::{self, Reader};
use super::{FormatError, KeyRef, PREFIX, Provider, WrappedKey};
use crate::types::scope::Scope;

/// Room for a header and a typical password, which saves five reallocations.
const USUAL_BYTES: usize = 512;

/// How the body is encrypted. The numbers are part of the format.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[repr(u8)]
pub enum Suite {
    Symmetric = 1,
    PublicKey = 2,
    Multi = 3,
}

impl Suite {
    pub(super) fn from_code(code: u8) -> Option<Self> {
        [Self::Symmetric, Self::PublicKey, Self::Multi]
            .into_iter()
            .find(|suite| *suite as u8 == code)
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
    pub suite: Suite,
    /// `None` in suite 3, where each recipient has its own provider.
    pub provider: Option<Provider>,
    pub total_bytes: u32,
}

impl Preamble {
    pub fn decode(
        [suite, provider, total @ ..]: [u8; PREAMBLE_BYTES],
    ) -> Result<Self, FormatError> {
        let suite = Suite::from_code(suite).ok_or(FormatError::Unsupported)?;
        let provider = match (suite, provider) {
            (Suite::Multi, 0) => None,
            (Suite::Multi, _) => return Err(FormatError::Unsupported),
            _ => Some(Provider::from_code(provider).ok_or(FormatError::Unsupported)?),
        };
        Ok(Self { suite, provider, total_bytes: u32::from_be_bytes(total) })
    }
}

/// Fills in the preamble at the start of `value`, of which `more_bytes` are still to come.
pub(super) fn set_total_length(value: &mut [u8], more_bytes: usize) {
    let total = u32::try_from(value.len() + more_bytes).unwrap_or(u32::MAX);
    value[2..PREAMBLE_BYTES].copy_from_slice(&total.to_be_bytes());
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
        set_total_length(&mut out, body_bytes);
        out
    }

    /// What the body's tag covers. A header has one encoding, so these are the bytes as received.
    pub(super) fn associated_data(&self, body_bytes: usize) -> Vec<u8> {
        [PREFIX.as_bytes(), &self.encode(body_bytes)].concat()
    }

    /// `reader` starts after the preamble, and ends up at the body.
    pub(super) fn decode(
        suite: Suite,
        provider: Provider,
        reader: &mut Reader<'_>,
    ) -> Option<Self> {
        let reference = KeyRef::new(provider, reader.text()?)?;
        let scope = Scope::new(reader.text()?, reader.text()?).ok()?;
        let key = WrappedKey::new(reference, reader.field()?.to_vec())?;
        Some(Self { suite, key, scope, salt: reader.array()? })
    }
}
