//! Writes files whole or not at all.

use std::collections::BTreeSet;
use std::fs::{File, Metadata};
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};

use parking_lot::{Mutex, RwLock};
use tempfile::TempPath;

use crate::util::text::shown;

pub(super) const DRAFT_PREFIX: &str = ".kamus-draft";

/// Held for reading while a draft exists.
static DRAFTING: RwLock<()> = RwLock::new(());

#[derive(Debug, thiserror::Error)]
#[error("cannot write {}: {cause}", shown(path))]
pub struct WriteError {
    pub(super) path: PathBuf,
    pub(super) cause: io::Error,
}

/// A file's next content, stored beside it. It is removed unless it is committed.
struct Draft {
    draft: TempPath,
    target: PathBuf,
    /// The draft could not be given the file's owner.
    changes_owner: bool,
    /// Tells [`clear_drafts`] that its writer is alive.
    lock: Option<File>,
}

impl Draft {
    fn new(path: &Path, content: &[u8]) -> io::Result<Self> {
        // Preserve symlinks, and the file's owner and permissions.
        let target = path.canonicalize().unwrap_or_else(|_| path.into());
        let old = target.symlink_metadata().ok();
        match &old {
            Some(old) if old.is_symlink() => {
                return Err(io::Error::other("it is a link that leads nowhere"));
            }
            Some(old) if !old.is_file() => {
                return Err(io::Error::new(ErrorKind::InvalidInput, "it is not a regular file"));
            }
            _ => {}
        }
        clear_drafts(&target);
        let create = |draft: &Path| {
            let file = File::create_new(draft)?;
            file.lock().ok();
            // Another run may have cleared it before the lock. That error asks for a new name.
            if draft.exists() { Ok(file) } else { Err(ErrorKind::AlreadyExists.into()) }
        };
        let mut draft =
            tempfile::Builder::new().prefix(DRAFT_PREFIX).make_in(folder_of(&target), create)?;
        let changes_owner =
            old.as_ref().is_some_and(|old| copy_owner(old, draft.as_file()).is_err());
        if let Some(old) = old {
            draft.as_file().set_permissions(old.permissions())?;
        }
        draft.write_all(content)?;
        draft.as_file().sync_data()?;
        let (file, draft) = draft.into_parts();
        Ok(Self { draft, target, changes_owner, lock: Some(file) })
    }

    fn commit(self) -> io::Result<()> {
        self.draft.persist(self.target).map_err(|failed| failed.error)
    }
}

pub fn write(path: &Path, content: &[u8]) -> Result<(), WriteError> {
    drafting(path, || Draft::new(path, content)?.commit())
}

/// Fails if anything has that name.
pub fn create(path: &Path, content: &[u8]) -> Result<(), WriteError> {
    drafting(path, || {
        Draft::new(path, content)?.draft.persist_noclobber(path).map_err(|failed| failed.error)
    })
}

/// For an edit. It fails if the file no longer holds `old`, so that a change made meanwhile isn't
/// lost. A file that doesn't exist counts as empty.
pub fn replace(path: &Path, old: &[u8], new: &[u8]) -> Result<(), WriteError> {
    drafting(path, || swap(path, old, new))
}

fn swap(path: &Path, old: &[u8], new: &[u8]) -> io::Result<()> {
    let draft = Draft::new(path, new)?;
    let current = match std::fs::read(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => Vec::new(),
        current => current?,
    };
    let refusal = if current != old {
        "it has changed meanwhile; run this again"
    } else if path.metadata().is_ok_and(|found| found.permissions().readonly()) {
        "it is read-only; make it writable first"
    } else if draft.changes_owner {
        "it would lose its owner or group; run this as its owner"
    } else {
        return draft.commit();
    };
    Err(io::Error::other(refusal))
}

/// Runs `work` while a file that is missing or empty holds `content`, and then restores the file.
/// A signal ends the process only after that, so `work` must not write through this module.
pub fn with_content<T>(
    path: &Path,
    content: &[u8],
    work: impl FnOnce() -> T,
) -> Result<T, WriteError> {
    drafting(path, || {
        let existed = path.exists();
        swap(path, b"", content)?;
        let done = work();
        if existed { swap(path, content, b"") } else { std::fs::remove_file(path) }?;
        Ok(done)
    })
}

/// Makes folders as needed, and changes no file until every one is drafted.
pub fn write_all<'a>(files: impl Iterator<Item = (PathBuf, &'a [u8])>) -> Result<(), WriteError> {
    let _drafting = DRAFTING.read();
    let draft = |(path, content): (PathBuf, _)| {
        let draft =
            std::fs::create_dir_all(folder_of(&path)).and_then(|()| Draft::new(&path, content));
        // Thousands of open files would exceed the system's limit.
        draft
            .map(|mut draft| {
                drop(draft.lock.take());
                draft
            })
            .map_err(|cause| WriteError { path, cause })
    };
    files.map(draft).collect::<Result<Vec<_>, _>>()?.into_iter().try_for_each(|draft| {
        let path = draft.target.clone();
        draft.commit().map_err(|cause| WriteError { path, cause })
    })
}

/// Removes the drafts that killed runs have left beside `file`. It looks at each folder once.
pub fn clear_drafts(file: &Path) {
    static CLEARED: Mutex<BTreeSet<PathBuf>> = Mutex::new(BTreeSet::new());
    let folder = folder_of(file);
    if !CLEARED.lock().insert(folder.into()) {
        return;
    }
    for entry in std::fs::read_dir(folder).into_iter().flatten().flatten() {
        if entry.file_name().to_string_lossy().starts_with(DRAFT_PREFIX)
            && entry.file_type().is_ok_and(|kind| kind.is_file())
            && let Ok(draft) = File::open(entry.path())
            && draft.try_lock().is_ok()
        {
            std::fs::remove_file(entry.path()).ok();
        }
    }
}

/// Ends the process once no draft exists.
pub fn exit_between_drafts(code: i32) -> ! {
    let _none_may_start = DRAFTING.write();
    std::process::exit(code)
}

pub(super) fn folder_of(file: &Path) -> &Path {
    file.parent().filter(|folder| *folder != "").unwrap_or(Path::new("."))
}

fn drafting<T>(path: &Path, write: impl FnOnce() -> io::Result<T>) -> Result<T, WriteError> {
    let _drafting = DRAFTING.read();
    write().map_err(|cause| WriteError { path: path.into(), cause })
}

#[cfg(unix)]
fn copy_owner(from: &Metadata, to: &File) -> io::Result<()> {
    use std::os::unix::fs::{MetadataExt, fchown};

    let ours = to.metadata()?;
    if (ours.uid(), ours.gid()) == (from.uid(), from.gid()) {
        return Ok(());
    }
    fchown(to, Some(from.uid()), Some(from.gid()))
}

#[cfg(not(unix))]
fn copy_owner(_: &Metadata, _: &File) -> io::Result<()> {
    Ok(())
}
