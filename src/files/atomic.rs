//! Writes files whole or not at all.

use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};

use crate::text::shown;
use tempfile::TempPath;

#[derive(Debug, thiserror::Error)]
#[error("cannot write {}: {cause}", shown(path))]
pub struct WriteError {
    path: PathBuf,
    cause: io::Error,
}

/// A file's next content, stored beside it. It is removed unless it is committed.
pub struct Draft {
    draft: TempPath,
    target: PathBuf,
}

impl Draft {
    pub fn new(path: &Path, content: &[u8]) -> Result<Self, WriteError> {
        Self::write(path, content).map_err(|cause| WriteError { path: path.into(), cause })
    }

    fn write(path: &Path, content: &[u8]) -> io::Result<Self> {
        // Preserve symlinks and the file's permissions.
        let target = path.canonicalize().unwrap_or_else(|_| path.into());
        let old = target.metadata().ok();
        if old.as_ref().is_some_and(|old| !old.is_file()) {
            return Err(io::Error::new(ErrorKind::InvalidInput, "it is not a regular file"));
        }
        let folder = target.parent().filter(|folder| *folder != "").unwrap_or(Path::new("."));
        let create = |draft: &Path| std::fs::File::create_new(draft);
        let mut draft = tempfile::Builder::new().prefix(".kamus-draft").make_in(folder, create)?;
        if let Some(old) = old {
            draft.as_file().set_permissions(old.permissions())?;
        }
        draft.write_all(content)?;
        draft.as_file().sync_data()?;
        Ok(Self { draft: draft.into_temp_path(), target })
    }

    pub fn commit(self) -> Result<(), WriteError> {
        let Self { draft, target } = self;
        draft.persist(&target).map_err(|failed| WriteError { path: target, cause: failed.error })
    }
}

pub fn write(path: &Path, content: &[u8]) -> Result<(), WriteError> {
    Draft::new(path, content)?.commit()
}

/// Fails if the file no longer holds `old`, so that an edit made meanwhile isn't lost.
pub fn replace(path: &Path, old: &[u8], new: &[u8]) -> Result<(), WriteError> {
    let draft = Draft::new(path, new)?;
    let cause = match std::fs::read(path) {
        Ok(current) if current == old => return draft.commit(),
        Ok(_) => io::Error::other("it has changed meanwhile; run this again"),
        Err(cause) => cause,
    };
    Err(WriteError { path: path.into(), cause })
}

/// Makes folders as needed, and changes no file until every one is drafted.
pub fn write_all<'a>(files: impl Iterator<Item = (PathBuf, &'a [u8])>) -> Result<(), WriteError> {
    let draft = |(path, content): (PathBuf, _)| {
        let made = path.parent().map_or(Ok(()), std::fs::create_dir_all);
        made.map_err(|cause| WriteError { path: path.clone(), cause })?;
        Draft::new(&path, content)
    };
    files.map(draft).collect::<Result<Vec<_>, _>>()?.into_iter().try_for_each(Draft::commit)
}
