//! The folder that rendering may read, and places in it. All paths here are canonical.

use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

use crate::document::LineError;
use crate::files::input::Input;
use crate::files::walk::KUSTOMIZATION_NAMES;
use crate::repo::source::{Form, SourceFile};
use crate::util::text::Encoding;

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Place {
    pub file: Arc<Path>,
    pub line: usize,
}

/// A Git repository, or what stands in for one.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Tree(Arc<Path>);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Unreachable {
    Remote,
    Outside,
    Missing,
}

impl Tree {
    /// The Git repository around `path`. Outside Git, the current folder if it holds `path`, as in
    /// an unpacked archive, or else the path's own folder.
    pub fn around(path: &Path) -> Self {
        let here = std::env::current_dir().and_then(|here| here.canonicalize()).ok();
        let top = path.ancestors().find(|folder| folder.join(".git").exists());
        let top = top.or(here.as_deref().filter(|here| path.starts_with(here)));
        Self(top.or_else(|| path.ancestors().find(|folder| folder.is_dir())).unwrap_or(path).into())
    }

    pub fn top(&self) -> &Path {
        &self.0
    }

    pub fn is_in_git(&self) -> bool {
        self.0.join(".git").exists()
    }

    /// The file or folder that `reference` names from `folder`, behind any link.
    pub fn resolve(&self, folder: &Path, reference: &str) -> Result<Arc<Path>, Unreachable> {
        let path = folder.join(reference);
        match path.canonicalize() {
            Ok(real) if self.contains(&real) && (real.is_file() || real.is_dir()) => {
                Ok(real.into())
            }
            Ok(_) => Err(Unreachable::Outside),
            Err(_) if reference.contains(':') || reference.starts_with("github.com") => {
                Err(Unreachable::Remote)
            }
            Err(_) if self.contains(&without_dots(&path)) => Err(Unreachable::Missing),
            Err(_) => Err(Unreachable::Outside),
        }
    }

    pub fn kustomization_in(&self, folder: &Path) -> Option<Arc<Path>> {
        let present = KUSTOMIZATION_NAMES.iter().map(|name| folder.join(name));
        // Not canonicalized: a linked kustomization's paths are relative to the link.
        present.filter(|file| file.is_file()).find(|file| self.holds(file)).map(Arc::from)
    }

    pub fn holds(&self, file: &Path) -> bool {
        !file.is_symlink() || file.canonicalize().is_ok_and(|real| self.contains(&real))
    }

    /// Leaves out `.git`, whose files may hold a token.
    fn contains(&self, path: &Path) -> bool {
        path.strip_prefix(&self.0).is_ok_and(|inside| inside.iter().all(|part| part != ".git"))
    }
}

/// A file that cannot be read comes back as an invalid one.
pub fn read(file: &Path) -> SourceFile {
    let input = Input::File(file.into());
    SourceFile::open(input.clone()).unwrap_or_else(|error| SourceFile {
        form: Form::Invalid(LineError { line: 1, message: error.cause.to_string() }),
        ..SourceFile::unparsed(input, (Default::default(), Encoding::Bytes))
    })
}

pub fn folder_of(file: &Path) -> &Path {
    file.parent().unwrap_or(file)
}

fn without_dots(path: &Path) -> PathBuf {
    path.components().fold(PathBuf::new(), |mut clean, part| {
        if part == Component::ParentDir {
            clean.pop();
        } else {
            clean.push(part);
        }
        clean
    })
}
