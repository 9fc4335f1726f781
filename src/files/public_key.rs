//! A file that holds a public key.

use std::path::{Path, PathBuf};

use super::input::{Input, InputError};
use crate::envelope::public::{PublicKey, PublicKeyError};

#[derive(Debug, thiserror::Error)]
pub enum PublicKeyFileError {
    #[error(transparent)]
    Input(#[from] InputError),
    #[error("the public key in {} {}", .0.display(), .1)]
    Invalid(PathBuf, PublicKeyError),
}

pub fn read(path: &Path) -> Result<PublicKey, PublicKeyFileError> {
    let text = Input::File(path.into()).text()?;
    text.parse().map_err(|error| PublicKeyFileError::Invalid(path.into(), error))
}
