//! HPKE in base mode, with either of the key encapsulations that suite 3 allows.

use hpke::aead::AesGcm256;
use hpke::kdf::HkdfSha256;
use hpke::kem::{X25519HkdfSha256 as X25519, XWingRejectNonContrib as XWing};
use hpke::{Deserializable, Kem as HpkeKem, OpModeR, OpModeS, Serializable};
use rustls::crypto::aws_lc_rs::hpke::DH_KEM_X25519_HKDF_SHA256_AES_256;
use rustls::crypto::hpke::{Hpke, HpkePublicKey};
use zeroize::Zeroizing;

use super::NotAuthentic;
use crate::types::secret::SecretKey;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash)]
pub enum Kem {
    #[default]
    X25519,
    /// ML-KEM-768 and X25519 together.
    XWing,
}

/// What HPKE binds a message to.
pub struct Binding<'a> {
    pub info: &'a [u8],
    pub aad: &'a [u8],
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Message {
    pub enc: Vec<u8>,
    pub sealed: Vec<u8>,
}

impl Kem {
    pub fn new(is_post_quantum: bool) -> Self {
        if is_post_quantum { Self::XWing } else { Self::X25519 }
    }

    pub(super) fn id(self) -> u16 {
        match self {
            Self::X25519 => X25519::KEM_ID,
            Self::XWing => XWing::KEM_ID,
        }
    }

    pub(super) fn from_id(id: u16) -> Option<Self> {
        [Self::X25519, Self::XWing].into_iter().find(|kem| kem.id() == id)
    }

    pub(super) fn point_bytes(self) -> usize {
        match self {
            Self::X25519 => <X25519 as HpkeKem>::PublicKey::size(),
            Self::XWing => <XWing as HpkeKem>::PublicKey::size(),
        }
    }

    pub(super) fn enc_bytes(self) -> usize {
        match self {
            Self::X25519 => <X25519 as HpkeKem>::EncappedKey::size(),
            Self::XWing => <XWing as HpkeKem>::EncappedKey::size(),
        }
    }

    /// The public half of the key pair that `seed` gives.
    pub(super) fn point(self, seed: &SecretKey) -> Vec<u8> {
        match self {
            Self::X25519 => X25519::derive_keypair(seed.expose()).1.to_bytes().to_vec(),
            Self::XWing => XWing::derive_keypair(seed.expose()).1.to_bytes().to_vec(),
        }
    }

    /// `None` if HPKE refuses the point, which never happens with a key that we made.
    pub(super) fn seal(self, point: &[u8], binding: Binding<'_>, plain: &[u8]) -> Option<Message> {
        match self {
            Self::X25519 => seal_to_x25519(point, binding, plain),
            Self::XWing => seal_to_x_wing(point, binding, plain),
        }
    }

    pub(super) fn open(
        self,
        seed: &SecretKey,
        binding: Binding<'_>,
        enc: &[u8],
        sealed: &[u8],
    ) -> Result<Zeroizing<Vec<u8>>, NotAuthentic> {
        let opened = match self {
            Self::X25519 => open::<X25519>(seed, binding, enc, sealed),
            Self::XWing => open::<XWing>(seed, binding, enc, sealed),
        };
        opened.map(Zeroizing::new).map_err(|_| NotAuthentic)
    }
}

/// Uses rustls, whose X25519 is faster. The curve is most of an encryptor's work.
fn seal_to_x25519(point: &[u8], binding: Binding<'_>, plain: &[u8]) -> Option<Message> {
    let (Binding { info, aad }, to) = (binding, HpkePublicKey(point.into()));
    let (enc, sealed) = DH_KEM_X25519_HKDF_SHA256_AES_256.seal(info, aad, plain, &to).ok()?;
    Some(Message { enc: enc.0, sealed })
}

fn seal_to_x_wing(point: &[u8], binding: Binding<'_>, plain: &[u8]) -> Option<Message> {
    let (enc, sealed) = hpke::single_shot_seal::<AesGcm256, HkdfSha256, XWing>(
        &OpModeS::Base,
        &<XWing as HpkeKem>::PublicKey::from_bytes(point).ok()?,
        binding.info,
        plain,
        binding.aad,
    )
    .ok()?;
    Some(Message { enc: enc.to_bytes().to_vec(), sealed })
}

fn open<K: HpkeKem>(
    seed: &SecretKey,
    binding: Binding<'_>,
    enc: &[u8],
    sealed: &[u8],
) -> Result<Vec<u8>, hpke::HpkeError> {
    hpke::single_shot_open::<AesGcm256, HkdfSha256, K>(
        &OpModeR::Base,
        &K::derive_keypair(seed.expose()).0,
        &K::EncappedKey::from_bytes(enc)?,
        binding.info,
        sealed,
        binding.aad,
    )
}
