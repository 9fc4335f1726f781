//! Suite 2: HPKE to one X25519 public key.

use hpke::aead::AesGcm256;
use hpke::kdf::HkdfSha256;
use hpke::kem::X25519HkdfSha256 as X25519;
use hpke::{Deserializable, OpModeS, Serializable};

use super::aead::TAG_BYTES;
use super::kem::{Binding, Kem};
use super::public_key::{PublicKey, PublicKeyError};
use super::{Header, NotAuthentic, Single, Suite, padding};
use crate::scope::Scope;
use crate::secret::{Plaintext, SecretKey};

pub fn seal(to: &PublicKey, scope: &Scope, value: &Plaintext) -> Result<Single, PublicKeyError> {
    // HPKE refuses a point of small order, which no key of ours is.
    let damaged = |_| PublicKeyError::Damaged;
    let point = Deserializable::from_bytes(to.point()).map_err(damaged)?;
    let info = Suite::PublicKey.info(scope);
    // In two steps, because the associated data holds the encapsulated key.
    let (encapsulated, mut sender) =
        hpke::setup_sender::<AesGcm256, HkdfSha256, X25519>(&OpModeS::Base, &point, &info)
            .map_err(damaged)?;
    let header = Header {
        suite: Suite::PublicKey,
        key: to.private_half().clone(),
        scope: scope.clone(),
        salt: encapsulated.to_bytes().into(),
    };
    let padded = padding::pad(value);
    let associated = header.associated_data(padded.len() + TAG_BYTES);
    Ok(Single { body: sender.seal(&padded, &associated).map_err(damaged)?, header })
}

pub fn open(seed: &SecretKey, Single { header, body }: &Single) -> Result<Plaintext, NotAuthentic> {
    let binding = Binding {
        info: &header.suite.info(&header.scope),
        aad: &header.associated_data(body.len()),
    };
    padding::unpad(&Kem::X25519.open(seed, binding, &header.salt, body)?).ok_or(NotAuthentic)
}
