//! The ciphertexts in mounted folders.

use std::path::{Path, PathBuf};

use zeroize::Zeroizing;

use crate::cipher::Ciphertext;
use crate::files::input::{Input, InputError};
use crate::files::walk::every_entry;
use crate::util::text::{root_cause, shown};

pub const TEMPLATE: &str = "template.ejs";

#[derive(Debug, thiserror::Error)]
pub enum FolderError {
    #[error("cannot read {}: {cause}. Check -e and the volume mounts", shown(path))]
    Walk { path: PathBuf, cause: String },
    #[error("{} is not a folder: -e takes the folders that hold the encrypted files", shown(.0))]
    NotAFolder(PathBuf),
    #[error(transparent)]
    Input(#[from] InputError),
}

#[derive(Default)]
pub struct Mounted {
    /// Keys and their ciphertexts, in the order of the output.
    pub values: Vec<(String, Zeroizing<String>)>,
    pub template: Option<Zeroizing<String>>,
    /// Hidden files that hold no ciphertext, such as `.gitkeep`.
    pub skipped: Vec<String>,
}

/// For a key that repeats, and for the template, the last folder wins.
pub fn read(folders: &[PathBuf]) -> Result<Mounted, FolderError> {
    let mut mounted = Mounted::default();
    for folder in folders {
        for (key, path) in files(folder)? {
            let text = Input::File(path).text();
            let is_hidden = key.split('/').any(|name| name.starts_with('.'));
            if is_hidden
                && !text.as_ref().is_ok_and(|text| {
                    text.parse().is_ok_and(|value: Ciphertext| value.is_recognizable())
                })
            {
                mounted.skipped.push(key);
            } else if key == TEMPLATE {
                mounted.template = Some(text?);
            } else if let Some((_, old)) = mounted.values.iter_mut().find(|(old, _)| *old == key) {
                *old = text?;
            } else {
                mounted.values.push((key, text?));
            }
        }
    }
    // Kamus's order is that of a JavaScript object, where keys that are indices come first.
    mounted.values.sort_by_key(|(key, _)| {
        key.parse::<u32>().ok().filter(|index| index.to_string() == *key).unwrap_or(u32::MAX)
    });
    Ok(mounted)
}

fn files(folder: &Path) -> Result<Vec<(String, PathBuf)>, FolderError> {
    // The kubelet keeps the real files under names that start with two dots, and links to them.
    let mut walk = every_entry(folder);
    walk.follow_links(true)
        .filter_entry(|entry| !entry.file_name().as_encoded_bytes().starts_with(b".."));
    let mut files = Vec::new();
    for entry in walk.build() {
        let entry = entry.map_err(|error| walk_error(folder, &error))?;
        if entry.file_type().is_some_and(|kind| kind.is_dir()) {
            continue;
        }
        if entry.depth() == 0 {
            return Err(FolderError::NotAFolder(folder.into()));
        }
        let names = entry.path().strip_prefix(folder).unwrap_or(entry.path()).iter();
        let key: Vec<_> = names.map(|name| name.to_string_lossy()).collect();
        files.push((key.join("/"), entry.path().into()));
    }
    Ok(files)
}

fn walk_error(folder: &Path, error: &ignore::Error) -> FolderError {
    let (path, cause) = match error {
        ignore::Error::WithDepth { err, .. } => return walk_error(folder, err),
        ignore::Error::WithPath { path, err } => return walk_error(path, err),
        ignore::Error::Loop { child, .. } => (child.as_path(), error.to_string()),
        ignore::Error::Io(cause) => (folder, root_cause(cause)),
        _ => (folder, error.to_string()),
    };
    FolderError::Walk { path: path.into(), cause }
}
