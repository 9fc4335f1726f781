//! Folders for a moment's work.

use std::io;

use tempfile::{Builder, TempDir};

/// Only this user can read it.
pub fn folder(prefix: &str) -> io::Result<TempDir> {
    private(prefix).tempdir()
}

/// Like [`folder`], but off the disk where the system has a place for that.
pub fn folder_in_memory(prefix: &str) -> io::Result<TempDir> {
    let places = std::env::var_os("XDG_RUNTIME_DIR").into_iter().chain(["/dev/shm".into()]);
    let mut made = places
        .filter(|place| !place.is_empty())
        .flat_map(|place| private(prefix).tempdir_in(place));
    made.next().map_or_else(|| folder(prefix), Ok)
}

fn private(prefix: &str) -> Builder<'_, 'static> {
    let mut builder = Builder::new();
    #[cfg(unix)]
    builder.permissions(std::os::unix::fs::PermissionsExt::from_mode(0o700));
    builder.prefix(prefix);
    builder
}
