//! Key pairs, each as its private half and then its public one.

use rcgen::{KeyPair, PKCS_ED25519, PKCS_RSA_SHA256, RsaKeySize};
use ssh_key::private::Ed25519Keypair;
use ssh_key::{LineEnding, PrivateKey};
use zeroize::Zeroizing;

use super::GenerateError;
use crate::types::secret::SecretKey;

pub type Pair = [Zeroizing<String>; 2];

pub fn rsa(bits: usize) -> Result<Pair, GenerateError> {
    let size = match bits {
        2048 => RsaKeySize::_2048,
        3072 => RsaKeySize::_3072,
        _ => RsaKeySize::_4096,
    };
    Ok(pem(&KeyPair::generate_rsa_for(&PKCS_RSA_SHA256, size)?))
}

pub fn ed25519() -> Result<Pair, GenerateError> {
    Ok(pem(&KeyPair::generate_for(&PKCS_ED25519)?))
}

pub fn ssh() -> Result<Pair, GenerateError> {
    let key = PrivateKey::from(Ed25519Keypair::from_seed(SecretKey::generate()?.expose()));
    Ok([key.to_openssh(LineEnding::LF)?, (key.public_key().to_openssh()? + "\n").into()])
}

fn pem(key: &KeyPair) -> Pair {
    [key.serialize_pem().into(), key.public_key_pem().into()]
}
