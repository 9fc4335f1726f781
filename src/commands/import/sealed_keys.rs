//! Sealed Secrets' private keys, and the values that they open.

use std::path::PathBuf;

use aws_lc_rs::aead::{AES_256_GCM, Aad, LessSafeKey, Nonce, UnboundKey};
use aws_lc_rs::encoding::AsDer;
use aws_lc_rs::rsa::{
    KeyPair, OAEP_SHA256_MGF1SHA256, OaepPrivateDecryptingKey, PrivateDecryptingKey,
};
use rustls::pki_types::PrivateKeyDer;
use rustls::pki_types::pem::PemObject;
use zeroize::Zeroizing;

use crate::document::path::{Step, ValuePath};
use crate::document::yaml;
use crate::files::input::Input;
use crate::types::secret::Plaintext;
use crate::util::command::CommandError;
use crate::util::text::decode_base64;

pub struct SealedKeys(Vec<OaepPrivateDecryptingKey>);

impl SealedKeys {
    /// Each file is PEM, or has Secrets with `tls.key`.
    pub fn read(files: &[PathBuf]) -> Result<Self, CommandError> {
        let mut keys = Vec::new();
        for input in files.iter().map(|file| Input::new(Some(file))) {
            let before = keys.len();
            for pem in pems(&input.text()?) {
                keys.extend(PrivateKeyDer::pem_slice_iter(&pem).flatten().filter_map(rsa_key));
            }
            if keys.len() == before {
                return Err(CommandError::failed(format!(
                    "{input} holds no RSA private key, or is damaged. Make the backup with: kubectl get secret -n \
                     kube-system -l sealedsecrets.bitnami.com/sealed-secrets-key -o yaml"
                )));
            }
        }
        Ok(Self(keys))
    }

    pub fn count(&self) -> usize {
        self.0.len()
    }

    /// A value names no key, so each is tried.
    pub fn open(&self, sealed: &[u8], label: &str) -> Option<Plaintext> {
        let (length, rest) = sealed.split_first_chunk()?;
        let (wrapped, body) = rest.split_at_checked(u16::from_be_bytes(*length).into())?;
        let session_key = self.0.iter().find_map(|key| {
            let mut buffer = Zeroizing::new(vec![0; key.min_output_size()]);
            let label = Some(label.as_bytes()).filter(|label| !label.is_empty());
            let secret = key.decrypt(&OAEP_SHA256_MGF1SHA256, wrapped, &mut buffer, label).ok()?;
            UnboundKey::new(&AES_256_GCM, secret).ok()
        })?;
        let mut body = Zeroizing::new(body.to_vec());
        // Each session key seals one value, so the format fixes the nonce.
        let nonce = Nonce::assume_unique_for_key([0; 12]);
        let value =
            LessSafeKey::new(session_key).open_in_place(nonce, Aad::empty(), &mut body).ok()?;
        Some(Plaintext::new(&*value))
    }
}

/// The text itself, and each `tls.key` in it. Exports that were joined with no `---` repeat their
/// top-level keys, and this reads all of those.
fn pems(text: &str) -> Vec<Zeroizing<Vec<u8>>> {
    let mut found = vec![Zeroizing::new(text.into())];
    for document in yaml::documents(text).unwrap_or_default() {
        ValuePath::default().visit(&document, &mut |path, leaf| {
            if matches!(path.0.last(), Some(Step::Key(key)) if key == "tls.key") {
                let text = leaf.scalar().unwrap_or_default().as_bytes();
                found.push(decode_base64(text).unwrap_or_else(|| text.to_vec().into()));
            }
        });
    }
    found
}

fn rsa_key(der: PrivateKeyDer<'_>) -> Option<OaepPrivateDecryptingKey> {
    let key = match &der {
        // The library decrypts only with PKCS#8.
        PrivateKeyDer::Pkcs1(_) => PrivateDecryptingKey::from_pkcs8(
            KeyPair::from_der(der.secret_der()).ok()?.as_der().ok()?.as_ref(),
        ),
        _ => PrivateDecryptingKey::from_pkcs8(der.secret_der()),
    };
    OaepPrivateDecryptingKey::new(key.ok()?).ok()
}
