//! Suite 1: each value under its own key, derived from a data key that a KMS wraps.

use super::aead::{MessageKey, TAG_BYTES};
use super::{Header, NotAuthentic, Single, Suite, WrappedKey, padding};
use crate::types::scope::Scope;
use crate::types::secret::{NoRandomness, Plaintext, SecretKey, random};

/// A random key, and the same key as the KMS wrapped it.
#[derive(Debug)]
pub struct DataKey {
    pub secret: SecretKey,
    pub wrapped: WrappedKey,
}

pub fn seal(key: &DataKey, scope: &Scope, value: &Plaintext) -> Result<Single, NoRandomness> {
    let header = Header {
        suite: Suite::Symmetric,
        key: key.wrapped.clone(),
        scope: scope.clone(),
        salt: random()?,
    };
    let padded = padding::pad(value);
    let associated = header.associated_data(padded.len() + TAG_BYTES);
    let body = value_key(&key.secret, &header).seal(&padded, &associated);
    Ok(Single { header, body })
}

pub fn open(data_key: &SecretKey, envelope: &Single) -> Result<Plaintext, NotAuthentic> {
    let Single { header, body } = envelope;
    let padded = value_key(data_key, header).open(body, &header.associated_data(body.len()))?;
    padding::unpad(&padded).ok_or(NotAuthentic)
}

fn value_key(data_key: &SecretKey, header: &Header) -> MessageKey {
    MessageKey::derive(data_key, &header.salt, &header.suite.info(&header.scope))
}
