//! The public keys that one value is sealed to.

use std::fmt;
use std::str::FromStr;

use super::public_key::{PREFIX, PublicKey, PublicKeyError, after_prefix};
use super::{Kem, Provider};

/// 1 to [`Self::MAX`] different keys, in the order given.
#[derive(Debug, Clone)]
pub struct PublicKeys(Vec<PublicKey>);

/// Why post-quantum keys don't give what they seem to.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum QuantumWeakness {
    #[error(
        "some recipients are post-quantum and some are not, and a value is only as safe as the \
         weakest. Make the others with `kamus public-key --post-quantum`"
    )]
    Mixed,
    #[error(
        "Azure Key Vault wraps a private half with RSA, so its key is not safe from a quantum \
         computer. Use another provider for that"
    )]
    WrappedWithRsa,
}

impl QuantumWeakness {
    pub(super) fn of(recipients: impl Iterator<Item = (Kem, Provider)> + Clone) -> Option<Self> {
        let has = |wanted| recipients.clone().any(|(kem, _)| kem == wanted);
        if has(Kem::XWing) && has(Kem::X25519) {
            return Some(Self::Mixed);
        }
        let uses_rsa =
            recipients.clone().any(|recipient| recipient == (Kem::XWing, Provider::Azure));
        uses_rsa.then_some(Self::WrappedWithRsa)
    }
}

impl PublicKeys {
    pub const MAX: usize = 16;

    /// A key that is given twice counts once.
    pub fn new(keys: impl IntoIterator<Item = PublicKey>) -> Result<Self, PublicKeyError> {
        let mut seen = std::collections::HashSet::new();
        let keys: Vec<_> = keys.into_iter().filter(|key| seen.insert(key.checksum())).collect();
        match keys.len() {
            0 => Err(PublicKeyError::NotAPublicKey),
            1..=Self::MAX => Ok(Self(keys)),
            count => Err(PublicKeyError::TooMany(count)),
        }
    }

    pub fn with(self, more: Option<&Self>) -> Result<Self, PublicKeyError> {
        Self::new(self.into_iter().chain(more.into_iter().flat_map(Self::iter).cloned()))
    }

    pub fn iter(&self) -> std::slice::Iter<'_, PublicKey> {
        self.0.iter()
    }

    pub fn are_post_quantum(&self) -> bool {
        self.iter().all(|key| key.kem() == Kem::XWing)
    }

    pub fn quantum_weakness(&self) -> Option<QuantumWeakness> {
        QuantumWeakness::of(
            self.iter().map(|key| (key.kem(), key.private_half().reference().provider())),
        )
    }

    /// As in "public keys 1a2b…, 3c4d…".
    pub fn describe(&self) -> String {
        let plural = if self.0.len() > 1 { "s" } else { "" };
        format!("public key{plural} {}", self.fingerprints().join(", "))
    }

    pub fn fingerprints(&self) -> Vec<String> {
        self.iter().map(PublicKey::fingerprint).collect()
    }
}

/// Order doesn't matter.
impl PartialEq for PublicKeys {
    fn eq(&self, other: &Self) -> bool {
        self.0.len() == other.0.len() && self.iter().all(|key| other.0.contains(key))
    }
}

impl From<PublicKey> for PublicKeys {
    fn from(key: PublicKey) -> Self {
        Self(vec![key])
    }
}

impl IntoIterator for PublicKeys {
    type Item = PublicKey;
    type IntoIter = std::vec::IntoIter<PublicKey>;

    fn into_iter(self) -> Self::IntoIter {
        self.0.into_iter()
    }
}

impl FromStr for PublicKeys {
    type Err = PublicKeyError;

    fn from_str(text: &str) -> Result<Self, PublicKeyError> {
        let encoded = after_prefix(text)?;
        let keys = encoded.split(PREFIX).map(|encoded| format!("{PREFIX}{encoded}").parse());
        Self::new(keys.collect::<Result<Vec<_>, _>>()?)
    }
}

/// One a line, with no newline after the last.
impl fmt::Display for PublicKeys {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&Vec::from_iter(self.iter().map(PublicKey::to_string)).join("\n"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn which_recipients_are_warned_of() {
        let (classic, file, azure) = (
            (Kem::X25519, Provider::Azure),
            (Kem::XWing, Provider::File),
            (Kem::XWing, Provider::Azure),
        );
        let weakness = |recipients: &[_]| QuantumWeakness::of(recipients.iter().copied());
        assert_eq!(weakness(&[classic, classic]), None);
        assert_eq!(weakness(&[file, file]), None);
        assert_eq!(weakness(&[file, classic]), Some(QuantumWeakness::Mixed));
        assert_eq!(weakness(&[file, azure]), Some(QuantumWeakness::WrappedWithRsa));
    }
}
