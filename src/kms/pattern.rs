//! Matches references against a named key, with no call to a KMS.

use super::reference::{AwsName, AzureName, is_key_name, is_same_key};
use super::{KmsError, file};
use crate::envelope::{KeyRef, Provider};

pub struct KeyPattern(Vec<KeyRef>);

#[derive(Debug, thiserror::Error)]
pub enum PatternError {
    #[error("this is no key's name")]
    Provider,
    #[error("an AWS key needs its ARN or id here, because only AWS knows an alias")]
    Alias,
    #[error("it is no fingerprint, and as a key file it {0}")]
    File(#[from] KmsError),
}

impl KeyPattern {
    /// Takes a reference as status shows it, or the path of a key file.
    pub fn parse(text: &str) -> Result<Self, PatternError> {
        let (scheme, id) = text.split_once(':').ok_or(PatternError::Provider)?;
        let provider = Provider::ALL.into_iter().find(|provider| provider.name() == scheme);
        let is_fingerprint =
            id.len() == 16 && id.bytes().all(|b| matches!(b, b'0'..=b'9' | b'a'..=b'f'));
        match provider.ok_or(PatternError::Provider)? {
            Provider::File if !is_fingerprint => Ok(Self(file::references(id)?)),
            Provider::Aws if AwsName::parse(id).is_none_or(|name| name.key_id.is_none()) => {
                Err(PatternError::Alias)
            }
            provider if !is_key_name(provider, id) && AzureName::parse(id).is_none() => {
                Err(PatternError::Provider)
            }
            provider => Ok(Self(vec![KeyRef::new(provider, id).ok_or(PatternError::Provider)?])),
        }
    }

    pub fn matches(&self, reference: &KeyRef) -> bool {
        let version = |key: &KeyRef| AzureName::parse(key.id())?.version.map(String::from);
        self.0.iter().any(|ours| {
            is_same_key(ours, reference)
                && (version(ours).is_none() || version(ours) == version(reference))
        })
    }
}
