//! Makes the writers of one file take turns.
//!
//! An edit replaces its file, and a new file doesn't exist yet, so the lock is on the folder. Where
//! the system has no such locks, [`super::atomic::replace`] still notices most races.

use std::fs::{File, TryLockError};
use std::path::{Path, PathBuf};

use super::atomic::{WriteError, folder_of};

/// The turn ends when this is dropped, or the process ends.
pub struct WriteLock {
    _locks: Vec<File>,
    /// Deepest first. Those that stay empty are removed again.
    made_folders: Vec<PathBuf>,
}

impl WriteLock {
    /// For a file that may not exist. Its folder is made if need be.
    pub fn to_edit(file: &Path, on_wait: impl FnOnce()) -> Result<Self, WriteError> {
        let file = file.canonicalize().unwrap_or_else(|_| file.into());
        let folder = folder_of(&file);
        let missing = folder.ancestors().take_while(|folder| *folder != "" && !folder.exists());
        let made_folders = missing.map(PathBuf::from).collect();
        std::fs::create_dir_all(folder)
            .map_err(|cause| WriteError { path: file.clone(), cause })?;
        let lock = File::open(folder).ok();
        if let Some(lock) = &lock
            && matches!(lock.try_lock(), Err(TryLockError::WouldBlock))
        {
            on_wait();
            lock.lock().ok();
        }
        Ok(Self { _locks: lock.into_iter().collect(), made_folders })
    }

    /// For a file that exists. Others in its folder can be rewritten at the same time.
    pub fn to_rewrite(file: &Path) -> Self {
        let file = file.canonicalize().unwrap_or_else(|_| file.into());
        let folder = File::open(folder_of(&file)).and_then(|it| it.lock_shared().map(|()| it));
        // On Windows, a lock would keep us from reading the file through another handle.
        let may_lock = cfg!(unix) && file.is_file();
        let own = may_lock.then(|| File::open(&file).and_then(|it| it.lock().map(|()| it)));
        Self {
            _locks: [folder].into_iter().chain(own).flatten().collect(),
            made_folders: Vec::new(),
        }
    }
}

impl Drop for WriteLock {
    fn drop(&mut self) {
        self.made_folders.iter().try_for_each(std::fs::remove_dir).ok();
    }
}
