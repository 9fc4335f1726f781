//! The files that paths on a command line stand for.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use globset::GlobSet;
use ignore::gitignore::Gitignore;
use ignore::{DirEntry, WalkBuilder};

use super::atomic::{DRAFT_PREFIX, folder_of};
use super::git::tracked_but_ignored;
use super::input::Input;
use crate::types::limits;
use crate::util::text::printable;

pub const KUSTOMIZATION_NAMES: [&str; 3] =
    ["kustomization.yaml", "kustomization.yml", "Kustomization"];

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Ignored {
    /// Skip the files that `.gitignore` excludes, unless Git tracks them.
    Skip,
    Include,
}

pub struct FoundFile {
    pub input: Input,
    /// The file was named on the command line, not found in a folder.
    pub is_named: bool,
    /// It was found in a folder, and is a link that leaves the given paths.
    pub leads_outside: bool,
}

impl FoundFile {
    /// Returns why a file found in a folder should not be read, if there is a reason.
    pub fn reason_to_skip(&self) -> Option<String> {
        let found = self.input.path().filter(|_| !self.is_named)?.metadata().ok()?;
        match found.len() > limits::INPUT_FILE_BYTES as u64 {
            _ if found.is_dir() => {
                Some("skipped this link to a folder elsewhere; name it to include it".into())
            }
            true => Some(format!(
                "skipped, because it is over {}",
                limits::describe(limits::INPUT_FILE_BYTES)
            )),
            false => None,
        }
    }
}

#[derive(Debug, thiserror::Error)]
#[error("cannot list the files: {}", printable(.0))]
pub struct WalkError(#[from] ignore::Error);

/// Returns a walk sorted by name, with no ignore rules.
pub fn every_entry(folder: &Path) -> WalkBuilder {
    let mut walk = WalkBuilder::new(folder);
    walk.standard_filters(false).sort_by_file_name(Ord::cmp);
    walk
}

/// Whether a `.gitignore` of its repository leaves `file` out. The file need not exist.
pub fn is_ignored(file: &Path) -> bool {
    let Some(name) = file.file_name() else { return false };
    let existing = file.ancestors().skip(1).find_map(|folder| {
        let rest = file.strip_prefix(folder).ok()?;
        Some(folder_of(&folder.join(name)).canonicalize().ok()?.join(rest))
    });
    let Some(file) = existing else { return false };
    let Some(root) = file.ancestors().find(|folder| folder.join(".git").exists()) else {
        return false;
    };
    let verdict = |folder: &Path| {
        let found = Gitignore::new(folder.join(".gitignore")).0;
        let found = found.matched_path_or_any_parents(&file, false);
        (!found.is_none()).then(|| found.is_ignore())
    };
    file.ancestors().skip(1).take_while(|folder| folder.starts_with(root)).find_map(verdict)
        == Some(true)
        && tracked_but_ignored(root, &file).is_empty()
}

/// Returns each file once, in order. A link to a folder is not followed; if it leads outside
/// `paths`, it is returned so that the caller can warn about it.
pub fn walk(paths: &[PathBuf], ignored: Ignored) -> Result<Vec<FoundFile>, WalkError> {
    let roots: Vec<_> = paths.iter().filter_map(|path| path.canonicalize().ok()).collect();
    let leads_outside = |link: &Path| {
        link.canonicalize().is_ok_and(|to| !roots.iter().any(|root| to.starts_with(root)))
    };
    let mut files = Vec::new();
    // To find repeats takes every file's full path, which is most of a large run's memory.
    let mut may_repeat = paths.len() > 1;
    for path in paths {
        if *path == *"-" || !path.is_dir() {
            files.push(FoundFile {
                input: Input::new(Some(path)),
                is_named: true,
                leads_outside: false,
            });
            continue;
        }
        let mut folder = every_entry(path);
        let skips = ignored == Ignored::Skip;
        folder.git_ignore(skips).git_exclude(skips).parents(skips);
        folder.filter_entry(|entry| {
            // A draft stays behind only after a crash.
            let name = entry.file_name().to_string_lossy();
            name != ".git" && !name.starts_with(DRAFT_PREFIX)
        });
        let tracked = if skips { tracked_but_ignored(path, ".".as_ref()) } else { Vec::new() };
        may_repeat |= !tracked.is_empty();
        let entries = folder.build().map(|entry| entry.map(DirEntry::into_path));
        for path in entries.chain(tracked.into_iter().map(Ok)) {
            let path = path?;
            let is_link = path.is_symlink();
            may_repeat |= is_link;
            let leads_outside = is_link && leads_outside(&path);
            if path.is_file() || (leads_outside && path.is_dir()) {
                files.push(FoundFile { input: Input::File(path), is_named: false, leads_outside });
            }
        }
    }

    let mut seen = HashSet::new();
    files.retain(|file| match &file.input {
        Input::File(path) if may_repeat => {
            seen.insert(path.canonicalize().unwrap_or_else(|_| path.clone()))
        }
        _ => true,
    });
    Ok(files)
}

/// The named files, and the manifests in the named folders that have `word`. No path is standard input.
pub fn manifests_with(word: &str, paths: &[PathBuf]) -> Result<Vec<FoundFile>, WalkError> {
    let stdin = ["-".into()];
    let mut files = walk(if paths.is_empty() { &stdin } else { paths }, Ignored::Skip)?;
    files.retain(|file| {
        let may_have_it = || file.input.any_text().map_or(true, |(text, _)| text.contains(word));
        file.is_named || (file.input.path().is_some_and(has_manifest_name) && may_have_it())
    });
    Ok(files)
}

pub fn is_excluded(patterns: &GlobSet, path: &Path) -> bool {
    patterns.is_match(path) || path.strip_prefix(".").is_ok_and(|path| patterns.is_match(path))
}

pub fn has_manifest_name(path: &Path) -> bool {
    let extension = path.extension().unwrap_or_default().to_ascii_lowercase();
    ["yaml", "yml", "json"].iter().any(|one| extension == *one) || is_kustomization(path)
}

pub fn is_kustomization(path: &Path) -> bool {
    KUSTOMIZATION_NAMES.iter().any(|name| path.ends_with(name))
}
