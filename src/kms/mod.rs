//! Key services. A provider only wraps and unwraps 32 bytes; it never sees a value.

#[cfg(feature = "aws")]
pub mod aws;
#[cfg(feature = "azure")]
pub mod azure;
pub mod file;
#[cfg(feature = "gcp")]
pub mod gcp;
mod name;
mod pattern;
pub mod reference;
#[cfg(any(feature = "azure", feature = "gcp", feature = "vault"))]
mod rest;
#[cfg(feature = "vault")]
mod vault;

use async_trait::async_trait;
pub use name::{KeyName, KeyNameError};
pub use pattern::KeyPattern;

use crate::envelope::{KeyRef, Provider, WrappedKey, wire};
use crate::types::scope::Scope;
use crate::types::secret::SecretKey;

/// One configured key. Callers add deadlines, caching and back-off, so providers need none.
#[async_trait]
pub trait Kms: Send + Sync {
    /// Whether `reference` names this key, from what is known without a call.
    fn holds(&self, reference: &KeyRef) -> Holds;

    /// Whether [`Self::wrap`] would use the key that `reference` names. The provider must hold that
    /// key.
    fn wraps_with(&self, _reference: &KeyRef) -> bool {
        true
    }

    /// The keys behind a name that stands for several, as a file does.
    fn references(&self) -> Vec<KeyRef> {
        Vec::new()
    }

    /// Where the key is, if its name doesn't say. The same name elsewhere is another key.
    fn address(&self) -> Option<String> {
        None
    }

    /// Resolves the configured name again, and returns whether the result changed. On failure the
    /// provider keeps its previous state.
    async fn refresh(&self) -> Result<Refreshed, KmsError> {
        Ok(Refreshed::Same)
    }

    /// Checks that an unwrap could succeed. It needs no wrapped key, and no permission but
    /// unwrapping.
    async fn prove_unwrapping(&self) -> Result<(), KmsError> {
        Ok(())
    }

    async fn wrap(&self, key: &SecretKey, context: &Context) -> Result<WrappedKey, KmsError>;

    async fn unwrap(&self, key: &WrappedKey, context: &Context) -> Result<SecretKey, KmsError>;
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Holds {
    Yes,
    No,
    /// Not known until a [`Kms::refresh`] succeeds.
    Unknown,
}

impl From<bool> for Holds {
    fn from(holds: bool) -> Self {
        if holds { Self::Yes } else { Self::No }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Refreshed {
    Same,
    Changed,
}

/// What a wrapped key is for. Providers bind it, so the key unwraps for nothing else.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub enum Context {
    DataKey(Scope),
    /// The private half of a public key, which serves every scope.
    PublicKey,
    /// A throwaway key that proves that the KMS works.
    Check,
}

impl Context {
    pub fn purpose(&self) -> &'static str {
        match self {
            Self::DataKey(_) => "data-key",
            Self::PublicKey => "public-key",
            Self::Check => "check",
        }
    }

    pub fn scope(&self) -> Option<&Scope> {
        match self {
            Self::DataKey(scope) => Some(scope),
            Self::PublicKey | Self::Check => None,
        }
    }

    /// The form for providers that take associated data.
    pub fn to_bytes(&self) -> Vec<u8> {
        let mut bytes = Vec::new();
        wire::put(&mut bytes, self.purpose().as_bytes());
        if let Some(scope) = self.scope() {
            wire::put_scope(&mut bytes, scope);
        }
        bytes
    }
}

/// The texts complete "key NAME …". They say what to do, and are the same on every retry, because
/// a changed message is a new Event.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum KmsError {
    /// Down, slow or throttling: waiting may be enough.
    #[error("is unavailable: {0}")]
    Unavailable(String),
    /// Denied, or set up wrongly: an operator must act.
    #[error("cannot be used: {0}")]
    Refused(String),
    /// The service says that the key, or that version of it, is missing, disabled or retired.
    #[error("cannot be used: {0}")]
    Lost(String),
    /// The wrapped key is damaged, or belongs to another key or context.
    #[error("did not make this wrapped key")]
    Rejected,
}

impl KmsError {
    /// Whether the same call can ever succeed.
    pub fn is_retryable(&self) -> bool {
        match self {
            Self::Unavailable(_) | Self::Refused(_) | Self::Lost(_) => true,
            Self::Rejected => false,
        }
    }

    pub fn no_such_key() -> Self {
        Self::Lost("it doesn't exist; check its name, and the region, project or vault".into())
    }

    pub fn not_built_in(provider: Provider) -> Self {
        Self::Refused(format!("this kamus was built without the cargo feature {}", provider.name()))
    }

    /// A reply that breaks the service's own contract.
    pub fn bad_reply() -> Self {
        Self::Unavailable("the service's reply is incomplete; check the endpoint".into())
    }
}

/// A key whose settings are malformed, which no retry can help.
#[derive(Debug, thiserror::Error)]
#[error("key {name} {problem}")]
pub struct SetupError {
    pub name: String,
    pub problem: KmsError,
}

/// Sets a provider up. It reads local settings, and doesn't call the service.
pub async fn connect(name: &KeyName) -> Result<Box<dyn Kms>, SetupError> {
    let location = name.location();
    let connecting = async {
        Ok::<Box<dyn Kms>, _>(match name.provider() {
            Provider::File => Box::new(file::KeyFile::open(location)?),
            #[cfg(feature = "aws")]
            Provider::Aws => Box::new(aws::AwsKey::connect(location).await?),
            #[cfg(feature = "gcp")]
            Provider::Gcp => Box::new(gcp::GcpKey::connect(location)?),
            #[cfg(feature = "azure")]
            Provider::Azure => Box::new(azure::AzureKey::connect(location)?),
            #[cfg(feature = "vault")]
            Provider::Vault => Box::new(vault::VaultKey::connect(location)?),
            #[allow(unreachable_patterns, reason = "it is reached in a build without a provider")]
            absent => return Err(KmsError::not_built_in(absent)),
        })
    };
    connecting.await.map_err(|problem| SetupError { name: name.to_string(), problem })
}

pub fn reference_to(provider: Provider, name: &str) -> Result<KeyRef, KmsError> {
    KeyRef::new(provider, name).ok_or(KmsError::Refused("its name is too long".into()))
}

/// Treats the rejection of a made-up ciphertext as success: a service looks at the ciphertext only
/// after it has checked the caller, the key and the permission.
pub fn is_rejected<T>(answer: Result<T, KmsError>) -> Result<(), KmsError> {
    answer.err().filter(KmsError::is_retryable).map_or(Ok(()), Err)
}
