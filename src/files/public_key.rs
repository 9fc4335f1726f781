//! Files that hold public keys.

use std::path::{Path, PathBuf};

use super::input::{Input, InputError};
use crate::envelope::public_key::PREFIX;
use crate::envelope::{PublicKeyError, PublicKeys};
use crate::util::text::shown;

#[derive(Debug, thiserror::Error)]
pub enum PublicKeyFileError {
    #[error(transparent)]
    Input(#[from] InputError),
    #[error("the public key in {} {}", shown(.0), .1)]
    Invalid(PathBuf, PublicKeyError),
}

pub fn read(path: &Path) -> Result<PublicKeys, PublicKeyFileError> {
    let text = Input::File(path.into()).text()?;
    text.parse().map_err(|error| PublicKeyFileError::Invalid(path.into(), error))
}

/// Returns the keys of all files together, or `None` if there is no file.
pub fn read_all(paths: &[PathBuf]) -> Result<Option<PublicKeys>, PublicKeyFileError> {
    join(paths, read)
}

/// Like [`read_all`], but an argument may be a public key itself.
pub fn given_or_read(arguments: &[PathBuf]) -> Result<Option<PublicKeys>, PublicKeyFileError> {
    join(arguments, |argument| match argument.to_str().filter(|text| text.starts_with(PREFIX)) {
        Some(text) => {
            text.parse().map_err(|error| PublicKeyFileError::Invalid(argument.into(), error))
        }
        None => read(argument),
    })
}

fn join(
    paths: &[PathBuf],
    read: impl Fn(&Path) -> Result<PublicKeys, PublicKeyFileError>,
) -> Result<Option<PublicKeys>, PublicKeyFileError> {
    paths.iter().try_rfold(None, |later, path| {
        let all = read(path)?.with(later.as_ref());
        all.map(Some).map_err(|error| PublicKeyFileError::Invalid(path.clone(), error))
    })
}
