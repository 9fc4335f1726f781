//! Where the `.kamus.yaml` above a path is.

use std::path::{Component, Path, PathBuf};

pub const FILE_NAME: &str = ".kamus.yaml";

#[derive(Clone)]
pub struct Location {
    pub file: PathBuf,
    pub is_trusted: bool,
}

impl Location {
    /// All of them, from the root of the repository inwards. `path` must be absolute.
    pub fn above(path: &Path) -> Vec<Self> {
        let root = path.ancestors().find(|folder| folder.join(".git").exists());
        let folders = path.ancestors().skip(1);
        let files = folders
            .take_while(|folder| root.is_none_or(|root| folder.starts_with(root)))
            .map(|folder| folder.join(FILE_NAME))
            .filter(|file| file.is_file());
        let locate = |file: PathBuf| Self {
            is_trusted: root.is_some() || has_same_owner(&file, path),
            file,
        };
        let mut all = Vec::from_iter(files.map(locate));
        all.reverse();
        all
    }
}

/// The folder that holds every file which shares rules with `path`: its repository, or else the
/// folder of its outermost `.kamus.yaml`, or else itself.
pub fn extent(path: &Path) -> Option<PathBuf> {
    let path = resolve(path);
    let above = |name| path.ancestors().filter(move |folder| folder.join(name).exists());
    above(".git")
        .next()
        .or_else(|| above(FILE_NAME).last())
        .or(path.is_dir().then_some(&path))
        .map(PathBuf::from)
}

/// Absolute and without links, as far as it exists.
pub fn resolve(path: &Path) -> PathBuf {
    path.canonicalize().unwrap_or_else(|_| resolve_until(path, |_| false))
}

/// Like [`resolve`], but the links below a `.kamus.yaml` stay, as its rules name them.
pub fn as_named(path: &Path) -> PathBuf {
    resolve_until(path, |folder| folder.join(FILE_NAME).is_file())
}

fn resolve_until(path: &Path, is_last: impl Fn(&Path) -> bool) -> PathBuf {
    let mut resolved = PathBuf::new();
    let mut follows_links = true;
    for part in std::path::absolute(path).unwrap_or_else(|_| path.into()).components() {
        if part == Component::ParentDir {
            resolved.pop();
            continue;
        }
        resolved.push(part);
        if follows_links {
            resolved = resolved.canonicalize().unwrap_or(resolved);
            follows_links = !is_last(&resolved);
        }
    }
    resolved
}

/// Without this check, anyone could leave a `.kamus.yaml` with their own key in `/tmp`.
#[cfg(unix)]
fn has_same_owner(file: &Path, path: &Path) -> bool {
    use std::os::unix::fs::MetadataExt;

    let owner = |path: &Path| path.metadata().ok().map(|found| found.uid());
    owner(file) == path.ancestors().find_map(owner)
}

#[cfg(not(unix))]
fn has_same_owner(_: &Path, _: &Path) -> bool {
    true
}
