//! AES-256-GCM under a key and nonce that HKDF-SHA256 derives for one message.

use aes_gcm::aead::{Aead, Payload};
use aes_gcm::{Aes256Gcm, KeyInit};
use hkdf::Hkdf;
use sha2::Sha256;
use zeroize::Zeroizing;

use super::NotAuthentic;
use crate::types::secret::SecretKey;

pub const TAG_BYTES: usize = 16;

/// Sealing consumes it, so no key and nonce ever encrypt twice.
pub struct MessageKey {
    cipher: Aes256Gcm,
    nonce: [u8; 12],
}

impl MessageKey {
    /// `key` or `salt` must be random and fresh for each message.
    pub fn derive(key: &SecretKey, salt: &[u8], info: &[u8]) -> Self {
        let output = hkdf::<44>(key.expose(), salt, info);
        let (mut key, mut nonce) = (Zeroizing::new([0; 32]), [0; 12]);
        key.copy_from_slice(&output[..32]);
        nonce.copy_from_slice(&output[32..]);
        Self { cipher: Aes256Gcm::new((&*key).into()), nonce }
    }

    #[expect(clippy::expect_used, reason = "GCM refuses only messages of 64 GiB and more")]
    pub fn seal(self, msg: &[u8], aad: &[u8]) -> Vec<u8> {
        let sealed = self.cipher.encrypt(&self.nonce.into(), Payload { msg, aad });
        sealed.expect("values are limited to 1 MiB")
    }

    pub fn open(self, msg: &[u8], aad: &[u8]) -> Result<Zeroizing<Vec<u8>>, NotAuthentic> {
        let opened = self.cipher.decrypt(&self.nonce.into(), Payload { msg, aad });
        opened.map(Zeroizing::new).map_err(|_| NotAuthentic)
    }
}

#[expect(clippy::expect_used, reason = "the length is checked at compile time")]
pub fn hkdf<const N: usize>(key: &[u8], salt: &[u8], info: &[u8]) -> Zeroizing<[u8; N]> {
    const { assert!(N <= 255 * 32) };
    let mut output = Zeroizing::new([0; N]);
    Hkdf::<Sha256>::new(Some(salt), key).expand(info, &mut *output).expect("within HKDF's limit");
    output
}
