//! How a ciphertext names the key that opens it.

use std::fmt;

use super::wire::{self, Reader};

/// The numbers are part of the format.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
#[repr(u8)]
pub enum Provider {
    File = 1,
    Aws = 2,
    Gcp = 3,
    Azure = 4,
    Vault = 5,
}

impl Provider {
    pub const ALL: [Self; 5] = [Self::File, Self::Aws, Self::Gcp, Self::Azure, Self::Vault];

    pub fn from_code(code: u8) -> Option<Self> {
        Self::ALL.into_iter().find(|provider| *provider as u8 == code)
    }

    /// The scheme in `--key`.
    pub fn name(self) -> &'static str {
        match self {
            Self::File => "file",
            Self::Aws => "aws",
            Self::Gcp => "gcp",
            Self::Azure => "azure",
            Self::Vault => "vault",
        }
    }
}

/// Selects one configured key, or none. Anyone can forge a reference, so it is never used as an
/// address.
#[derive(Debug, Clone, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct KeyRef {
    provider: Provider,
    id: String,
}

impl KeyRef {
    const MAX_ID_BYTES: usize = 512;

    /// `None` unless `id` is short and visible ASCII, which makes it safe to show.
    pub fn new(provider: Provider, id: &str) -> Option<Self> {
        let valid = (1..=Self::MAX_ID_BYTES).contains(&id.len())
            && id.bytes().all(|byte| byte.is_ascii_graphic());
        valid.then(|| Self { provider, id: id.to_owned() })
    }

    /// The reverse of `Display`.
    pub fn parse(text: &str) -> Option<Self> {
        let (scheme, id) = text.split_once(':')?;
        Self::new(Provider::ALL.into_iter().find(|provider| provider.name() == scheme)?, id)
    }

    pub fn provider(&self) -> Provider {
        self.provider
    }

    pub fn id(&self) -> &str {
        &self.id
    }
}

impl fmt::Display for KeyRef {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.provider.name(), self.id)
    }
}

/// 32 secret bytes as a KMS encrypted them, and the key that it used.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct WrappedKey {
    reference: KeyRef,
    bytes: Vec<u8>,
}

impl WrappedKey {
    /// The largest blob of any provider, which is AWS's.
    const MAX_BYTES: usize = 6144;

    pub fn new(reference: KeyRef, bytes: Vec<u8>) -> Option<Self> {
        (1..=Self::MAX_BYTES).contains(&bytes.len()).then_some(Self { reference, bytes })
    }

    pub fn reference(&self) -> &KeyRef {
        &self.reference
    }

    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    /// The form inside a public key or a recipient: the provider, the reference and the bytes.
    pub(super) fn encode(&self, out: &mut Vec<u8>) {
        out.push(self.reference.provider as u8);
        wire::put(out, self.reference.id.as_bytes());
        wire::put(out, &self.bytes);
    }

    /// `reader` starts after the provider.
    pub(super) fn decode(provider: Provider, reader: &mut Reader<'_>) -> Option<Self> {
        Self::new(KeyRef::new(provider, reader.text()?)?, reader.field()?.to_vec())
    }
}
