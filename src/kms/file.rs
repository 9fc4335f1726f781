//! The `file:` provider: local AES keys, one a line. The first wraps; all unwrap.

use std::fs::File;
use std::path::{Path, PathBuf};

use async_trait::async_trait;
use parking_lot::RwLock;

use super::{Context, Holds, Kms, KmsError, Refreshed};
use crate::envelope::aead::{MessageKey, hkdf};
use crate::envelope::{KeyRef, Provider, WrappedKey};
use crate::types::limits;
use crate::types::secret::{SecretKey, random};
use crate::util::text::{self, ReadError};

/// The default in Kamus's chart. Anyone can read it there.
pub const PUBLISHED_KAMUS_KEY: &str = "rWnWbaFutavdoeqUiVYMNJGvmjQh31qaIej/vAxJ9G0=";

const SALT_BYTES: usize = 32;
const WRAP_INFO: &[u8] = b"kamus1.file.wrap";
const FINGERPRINT_INFO: &[u8] = b"kamus1.file.fingerprint";

pub(super) struct KeyFile {
    path: PathBuf,
    keys: RwLock<Vec<LocalKey>>,
}

struct LocalKey {
    secret: SecretKey,
    reference: KeyRef,
}

#[derive(Debug, thiserror::Error)]
enum KeyFileError {
    #[error("cannot read the file: {0}")]
    Read(#[from] ReadError),
    #[error("the file holds no key; make one with `kamus keygen`")]
    Empty,
    #[error("line {0} is not base64; each line holds one key from `kamus keygen`")]
    NotBase64(usize),
    #[error("line {line} holds {bytes} bytes, and a key has 32; make one with `kamus keygen`")]
    Length { line: usize, bytes: usize },
    #[error("line {0} is Kamus's published default key; make your own with `kamus keygen`")]
    Published(usize),
}

impl From<KeyFileError> for KmsError {
    fn from(error: KeyFileError) -> Self {
        Self::Refused(error.to_string())
    }
}

impl KeyFile {
    pub fn open(path: &str) -> Result<Self, KmsError> {
        let path = PathBuf::from(path);
        Ok(Self { keys: RwLock::new(read(&path)?), path })
    }
}

#[async_trait]
impl Kms for KeyFile {
    fn holds(&self, reference: &KeyRef) -> Holds {
        self.keys.read().iter().any(|key| key.reference == *reference).into()
    }

    fn wraps_with(&self, reference: &KeyRef) -> bool {
        self.keys.read().first().is_some_and(|key| key.reference == *reference)
    }

    fn references(&self) -> Vec<KeyRef> {
        self.keys.read().iter().map(|key| key.reference.clone()).collect()
    }

    async fn refresh(&self) -> Result<Refreshed, KmsError> {
        // A pipe, as in `--key file:<(…)`, can be read only once.
        if self.path.metadata().is_ok_and(|file| !file.is_file()) {
            return Ok(Refreshed::Same);
        }
        let fresh = read(&self.path)?;
        let mut keys = self.keys.write();
        if keys.iter().map(|key| &key.reference).eq(fresh.iter().map(|key| &key.reference)) {
            return Ok(Refreshed::Same);
        }
        *keys = fresh;
        Ok(Refreshed::Changed)
    }

    async fn wrap(&self, key: &SecretKey, context: &Context) -> Result<WrappedKey, KmsError> {
        let salt = random::<SALT_BYTES>().map_err(|e| KmsError::Unavailable(e.to_string()))?;
        let keys = self.keys.read();
        let first = keys.first().ok_or(KeyFileError::Empty)?;
        let sealed = MessageKey::derive(&first.secret, &salt, WRAP_INFO)
            .seal(key.expose(), &context.to_bytes());
        WrappedKey::new(first.reference.clone(), [&salt, &sealed[..]].concat())
            .ok_or_else(KmsError::bad_reply)
    }

    async fn unwrap(&self, key: &WrappedKey, context: &Context) -> Result<SecretKey, KmsError> {
        let keys = self.keys.read();
        let local = keys.iter().find(|local| local.reference == *key.reference());
        let local = local.ok_or_else(|| KmsError::Refused("its line was just removed".into()))?;
        let (salt, sealed) = key.bytes().split_at_checked(SALT_BYTES).ok_or(KmsError::Rejected)?;
        let opened =
            MessageKey::derive(&local.secret, salt, WRAP_INFO).open(sealed, &context.to_bytes());
        opened.ok().and_then(|bytes| SecretKey::from_slice(&bytes)).ok_or(KmsError::Rejected)
    }
}

/// Names a key without revealing it, wherever its file is kept.
pub fn fingerprint(key: &[u8]) -> String {
    hex::encode(*hkdf::<8>(key, &[], FINGERPRINT_INFO))
}

/// The references of the keys in a file.
pub fn references(path: &str) -> Result<Vec<KeyRef>, KmsError> {
    Ok(read(path.as_ref())?.into_iter().map(|key| key.reference).collect())
}

/// Finds whatever could be a key in any text, with its line number.
pub fn scan(text: &str) -> Vec<(usize, KeyRef)> {
    const DIGITS: usize = (SecretKey::BYTES * 4).div_ceil(3);
    let is_digit = |c: char| c.is_ascii_alphanumeric() || matches!(c, '+' | '/');
    let (mut line, mut counted) = (1, 0);
    let found = text.match_indices('=').filter_map(|(end, _)| {
        let start = text[..end].trim_end_matches(is_digit).len();
        let key = parse_line(0, (end - start == DIGITS).then(|| &text[start..=end])?).ok()?;
        line += text[counted..start].matches('\n').count();
        counted = start;
        Some((line, key.reference))
    });
    found.collect()
}

pub fn is_published(key: &[u8]) -> bool {
    text::decode_base64(PUBLISHED_KAMUS_KEY.as_bytes()).is_some_and(|published| *published == key)
}

fn read(path: &Path) -> Result<Vec<LocalKey>, KeyFileError> {
    let file = File::open(path).map_err(ReadError::from)?;
    parse(&text::decode(&text::read_bytes(file, limits::INPUT_FILE_BYTES)?)?)
}

fn parse(text: &str) -> Result<Vec<LocalKey>, KeyFileError> {
    let keys = (1..)
        .zip(text.lines())
        .map(|(number, line)| (number, line.split('#').next().unwrap_or_default().trim()))
        .filter(|(_, line)| !line.is_empty())
        .map(|(number, line)| parse_line(number, line))
        .collect::<Result<Vec<_>, _>>()?;
    if keys.is_empty() {
        return Err(KeyFileError::Empty);
    }
    Ok(keys)
}

fn parse_line(line: usize, encoded: &str) -> Result<LocalKey, KeyFileError> {
    let bytes = text::decode_base64(encoded.as_bytes()).ok_or(KeyFileError::NotBase64(line))?;
    if is_published(&bytes) {
        return Err(KeyFileError::Published(line));
    }
    SecretKey::from_slice(&bytes)
        .zip(KeyRef::new(Provider::File, &fingerprint(&bytes)))
        .map(|(secret, reference)| LocalKey { secret, reference })
        .ok_or(KeyFileError::Length { line, bytes: bytes.len() })
}
