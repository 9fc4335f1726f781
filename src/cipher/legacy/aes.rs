//! AES-CBC, and Kamus's `AESKey` provider.

use aes::cipher::block_padding::Pkcs7;
use aes::cipher::{BlockModeDecrypt, KeyIvInit};
use aes::{Aes128, Aes192, Aes256};
use cbc::Decryptor;
use hmac::{Hmac, KeyInit, Mac};
use sha2::Sha256;
use zeroize::Zeroizing;

use super::value::Cbc;
use crate::kms::file::fingerprint;
use crate::types::secret::Plaintext;

pub struct MasterKey {
    pub(super) bytes: Zeroizing<Vec<u8>>,
    /// Without derivation, every value opens for every reader.
    pub(super) derives: bool,
}

impl MasterKey {
    pub(super) fn name(&self) -> String {
        let scoping = if self.derives { "" } else { "-unscoped" };
        format!("legacy-aes{scoping}:{}", fingerprint(&self.bytes))
    }

    pub(super) fn open(&self, value: &Cbc, identity: &str) -> Option<Plaintext> {
        if !self.derives {
            return open(&self.bytes, value);
        }
        // The first block of HKDF-expand, with no extract before it.
        let mac = Hmac::<Sha256>::new_from_slice(&self.bytes).ok()?;
        open(mac.chain_update(identity).chain_update([1]).finalize().as_bytes(), value)
    }
}

pub(super) fn open(key: &[u8], value: &Cbc) -> Option<Plaintext> {
    let padded = match key.len() {
        16 => decrypt::<Decryptor<Aes128>>(key, value),
        24 => decrypt::<Decryptor<Aes192>>(key, value),
        _ => decrypt::<Decryptor<Aes256>>(key, value),
    };
    // One wrong key in 256 gives valid padding, but almost never valid UTF-8 as well.
    padded.filter(|value| std::str::from_utf8(value.expose()).is_ok())
}

fn decrypt<Mode: KeyIvInit + BlockModeDecrypt>(key: &[u8], value: &Cbc) -> Option<Plaintext> {
    let mut buffer = Zeroizing::new(value.body.clone());
    let mode = Mode::new_from_slices(key, &value.iv).ok()?;
    mode.decrypt_padded::<Pkcs7>(&mut buffer).ok().map(Plaintext::new)
}
