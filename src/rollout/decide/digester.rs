//! Keyed digests. A plain hash on a workload would let anyone who reads it test a guess.

use hmac::{Hmac, KeyInit, Mac};
use sha2::Sha256;

use crate::types::secret::SecretKey;

#[derive(Clone)]
pub struct Digester(Hmac<Sha256>);

impl Digester {
    pub fn new(key: &[u8]) -> Option<Self> {
        if key.len() < SecretKey::BYTES {
            return None;
        }
        Hmac::new_from_slice(key).ok().map(Self)
    }

    pub fn digest<'a>(&self, parts: impl IntoIterator<Item = &'a [u8]>) -> String {
        let add = |mac: Hmac<Sha256>, part: &[u8]| {
            mac.chain_update((part.len() as u64).to_be_bytes()).chain_update(part)
        };
        hex::encode(&parts.into_iter().fold(self.0.clone(), add).finalize().as_bytes()[..12])
    }
}
