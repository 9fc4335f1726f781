//! Suite 2: HPKE to one X25519 public key. Such values are opened, but never made.

use super::kem::{Binding, Kem};
use super::{NotAuthentic, Single, padding};
use crate::types::secret::{Plaintext, SecretKey};

pub fn open(seed: &SecretKey, Single { header, body }: &Single) -> Result<Plaintext, NotAuthentic> {
    let binding = Binding {
        info: &header.suite.info(&header.scope),
        aad: &header.associated_data(body.len()),
    };
    padding::unpad(&Kem::X25519.open(seed, binding, &header.salt, body)?).ok_or(NotAuthentic)
}
