//! Creates and checks public keys, and encrypts to them.

use std::sync::Arc;

use super::{Cipher, DecryptError, EncryptError, certificate};
use crate::envelope::{
    Claims, Envelope, Kem, NotAuthentic, PublicKey, PublicKeys, Unlocked, WrappedKey,
};
use crate::kms::Context;
use crate::kms::reference::version;
use crate::types::limits;
use crate::types::secret::{Plaintext, SecretKey};

/// Why a public key should be replaced. The texts complete "the public key …".
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum StalePublicKey {
    #[error("was not made with the first key")]
    OtherKey,
    #[error("was made with an earlier version of the key")]
    OldVersion,
    #[error("doesn't fit the setting --post-quantum")]
    OtherKem,
    #[error("doesn't open")]
    Broken,
}

impl Cipher {
    pub async fn new_public_key(&self, kem: Kem) -> Result<PublicKey, EncryptError> {
        let key = self.keyring.keys().next().ok_or(EncryptError::NoKey)?;
        let seed = SecretKey::generate()?;
        Ok(PublicKey::new(kem, &seed, key.wrap(&seed, &Context::PublicKey).await?))
    }

    /// A public key of the first key, which is made once and then used for as long as a data key.
    pub async fn own_public_key(&self, kem: Kem) -> Result<PublicKey, EncryptError> {
        let entry = (self.keyring.generation(), kem);
        let made = self.public_keys.try_get_with(entry, Box::pin(self.new_public_key(kem)));
        Box::pin(made).await.map_err(Arc::unwrap_or_clone)
    }

    /// `None` if what is encrypted to `public` needs only the first key, and opens. An error means
    /// that the KMS cannot tell now.
    pub async fn check_public_key(
        &self,
        public: &PublicKey,
        kem: Kem,
    ) -> Result<Option<StalePublicKey>, DecryptError> {
        if public.kem() != kem {
            return Ok(Some(StalePublicKey::OtherKem));
        }
        let wrapped = public.private_half();
        let proof = match self.is_first_key(wrapped).await {
            Ok(true) if self.has_newer_version(wrapped).await? => {
                return Ok(Some(StalePublicKey::OldVersion));
            }
            Ok(true) => self.verify_public_key(public).await,
            Ok(false) => return Ok(Some(StalePublicKey::OtherKey)),
            Err(error) => Err(error),
        };
        match proof {
            Ok(()) => Ok(None),
            Err(error @ DecryptError::Unavailable(_)) => Err(error),
            Err(DecryptError::UnknownKey(_)) => Ok(Some(StalePublicKey::OtherKey)),
            _ => Ok(Some(StalePublicKey::Broken)),
        }
    }

    /// Checks that what is encrypted to `public` opens, with whichever key.
    pub async fn verify_public_key(&self, public: &PublicKey) -> Result<(), DecryptError> {
        let seed = self.unwrap(public.private_half(), Context::PublicKey, "").await?;
        // Anyone can pair our wrapped private half with a public point of their own.
        let halves_match =
            PublicKey::new(public.kem(), &seed, public.private_half().clone()) == *public;
        if halves_match { Ok(()) } else { Err(NotAuthentic.into()) }
    }

    /// Finds the current version with a test wrap, which needs no permission to read the key.
    async fn has_newer_version(&self, wrapped: &WrappedKey) -> Result<bool, DecryptError> {
        if version(wrapped).is_none() {
            return Ok(false);
        }
        match self.wrap_test_key().await {
            Err(EncryptError::Key(error)) => Err(DecryptError::Unavailable(error)),
            fresh => Ok(fresh.is_ok_and(|fresh| version(&fresh) != version(wrapped))),
        }
    }

    pub(super) async fn wrap_test_key(&self) -> Result<WrappedKey, EncryptError> {
        let key = self.keyring.keys().next().ok_or(EncryptError::NoKey)?;
        Ok(key.wrap(&SecretKey::generate()?, &Context::Check).await?)
    }
}

/// The value is dated today, and has a certificate's own expiry unless `claims` have one.
pub fn encrypt_to(
    keys: &PublicKeys,
    claims: &Claims,
    value: &Plaintext,
) -> Result<Envelope, EncryptError> {
    let mut claims = claims.clone().dated();
    claims.expires_on = claims.expires_on.or_else(|| certificate::expiry(value));
    encrypt_to_recipients(keys, claims, value)
}

/// The value has exactly these claims.
pub fn encrypt_to_recipients(
    keys: &PublicKeys,
    claims: Claims,
    value: &Plaintext,
) -> Result<Envelope, EncryptError> {
    Ok(Envelope::Multi(Unlocked::new(claims, within_limit(value)?)?.seal_to(keys)?))
}

pub(super) fn within_limit(value: &Plaintext) -> Result<&Plaintext, EncryptError> {
    (value.expose().len() <= limits::PLAINTEXT_BYTES).then_some(value).ok_or(EncryptError::TooLarge)
}
