//! A file, or standard input.

use std::fmt;
use std::fs::File;
use std::path::{Path, PathBuf};

use zeroize::Zeroizing;

use crate::document::LineError;
use crate::types::limits;
use crate::util::text::{self, Encoding, ReadError, shown};

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Input {
    Stdin,
    File(PathBuf),
}

#[derive(Debug, thiserror::Error)]
#[error("cannot read {input}: {cause}")]
pub struct InputError {
    input: Input,
    pub cause: ReadError,
}

/// A file cannot be read, or its text is not what it should be.
#[derive(Debug, thiserror::Error)]
pub enum FileError {
    #[error(transparent)]
    Input(#[from] InputError),
    #[error("{0}: {1}")]
    Invalid(Input, LineError),
}

impl Input {
    /// No path, or `-`, is standard input.
    pub fn new(path: Option<&Path>) -> Self {
        path.filter(|path| *path != "-").map_or(Self::Stdin, |path| Self::File(path.into()))
    }

    pub fn path(&self) -> Option<&Path> {
        match self {
            Self::Stdin => None,
            Self::File(path) => Some(path),
        }
    }

    /// Not escaped, since each kind of report has escapes of its own.
    pub fn name(&self) -> String {
        self.path().map_or_else(|| self.to_string(), |path| path.display().to_string())
    }

    pub fn bytes(&self, limit: usize) -> Result<Zeroizing<Vec<u8>>, InputError> {
        let bytes = match self {
            Self::Stdin => text::read_bytes(std::io::stdin().lock(), limit),
            Self::File(path) => File::open(path)
                .map_err(ReadError::from)
                .and_then(|file| text::read_bytes(file, limit)),
        };
        bytes.map_err(|cause| self.error(cause))
    }

    pub fn text(&self) -> Result<Zeroizing<String>, InputError> {
        self.text_and_encoding().map(|(text, _)| text)
    }

    /// Reads its text, and names the file in any error of `parse`.
    pub fn parse<T, E: Into<LineError>>(
        &self,
        parse: impl FnOnce(&str) -> Result<T, E>,
    ) -> Result<T, FileError> {
        parse(&self.text()?).map_err(|error| self.invalid(error.into()))
    }

    pub fn invalid(&self, error: LineError) -> FileError {
        FileError::Invalid(self.clone(), error)
    }

    /// Also returns the encoding, so that an edit can save the file in the same one.
    pub fn text_and_encoding(&self) -> Result<(Zeroizing<String>, Encoding), InputError> {
        let bytes = self.bytes(limits::INPUT_FILE_BYTES)?;
        let encoding = Encoding::of(&bytes);
        Ok((encoding.decode(&bytes).map_err(|cause| self.error(cause))?, encoding))
    }

    /// See [`text::decode_any`].
    pub fn any_text(&self) -> Result<(Zeroizing<String>, Encoding), InputError> {
        let bytes = self.bytes(limits::INPUT_FILE_BYTES)?;
        text::decode_any(&bytes).map_err(|cause| self.error(cause))
    }

    fn error(&self, cause: ReadError) -> InputError {
        InputError { input: self.clone(), cause }
    }
}

impl fmt::Display for Input {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Stdin => f.write_str("standard input"),
            Self::File(path) => f.write_str(&shown(path)),
        }
    }
}
