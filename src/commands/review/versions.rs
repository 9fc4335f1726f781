//! Each file as a revision has it, and as the working tree does.
//!
//! All bytes are compared here, since attributes and flags in the index can hide a file from `git
//! diff`.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, BufRead, BufReader, Write};
use std::path::{Component, Path, PathBuf};
use std::process::Stdio;

use rayon::prelude::*;
use tempfile::TempDir;

use super::snapshot::{Context, Edit, File, FileContent};
use crate::files::git::{self, Blob, GitError, one_line, read_blob, to_path};
use crate::files::input::Input;
use crate::files::scratch;
use crate::repo::references::Defaults;
use crate::types::limits;
use crate::util::command::CommandError;
use crate::util::text::shown;

const LINK: &str = "120000";

pub struct Versions<'a> {
    pub top: PathBuf,
    commit: String,
    /// As they were typed.
    paths: &'a [PathBuf],
}

#[derive(PartialEq, Eq)]
struct TreeEntry {
    mode: String,
    id: String,
}

/// A file that Git's index has, or would get.
#[derive(Default)]
struct Staged {
    entry: Option<TreeEntry>,
    /// A sparse checkout may leave the file out.
    is_skipped: bool,
}

impl<'a> Versions<'a> {
    pub fn open(revision: &str, paths: &'a [PathBuf]) -> Result<Self, CommandError> {
        let top =
            to_path(&one_line(".".as_ref(), &["rev-parse", "--show-toplevel"])?).canonicalize()?;
        let commit = commit_of(revision)?;
        for path in paths.iter().filter(|path| path.symlink_metadata().is_err()) {
            if tree(".".as_ref(), &commit, std::slice::from_ref(path))?.is_empty() {
                return Err(CommandError::failed(format!("neither side has {}", shown(path))));
            }
        }
        Ok(Self { top, commit, paths })
    }

    /// The real paths under review, as far as they exist.
    pub fn extent(&self) -> Vec<PathBuf> {
        let given = self.paths.iter().filter_map(|path| path.canonicalize().ok());
        given.chain(self.paths.is_empty().then(|| self.top.clone())).collect()
    }

    /// The files are sorted by path.
    pub fn read(&self, defaults: Defaults<'_>) -> Result<Vec<File>, CommandError> {
        let folder = if self.paths.is_empty() { &self.top } else { Path::new(".") };
        let (old, index) =
            rayon::join(|| tree(folder, &self.commit, self.paths), || index(folder, self.paths));
        let (old, index) = (old?, index?);
        let context = Context { top: &self.top, defaults };
        let compare = |path: &PathBuf, before| {
            let staged = index.get(path);
            let now = staged.and_then(|_| on_disk(&self.top, path));
            let mut file = File::new(path.clone(), before, now, context);
            let entry = staged.and_then(|it| it.entry.as_ref());
            file.is_tracked = entry.is_some();
            let has_new_mode =
                old.get(path).zip(entry).is_some_and(|(old, new)| old.mode != new.mode);
            if has_new_mode && matches!(file.edit, Edit::None | Edit::Rewrap) {
                file.edit = Edit::Mode;
            }
            file
        };
        let mut files =
            self.map_contents(&old, |path, _, content| Ok(compare(path, Some(content))))?;
        let added = index.par_iter().filter(|(path, _)| !old.contains_key(*path));
        files.par_extend(added.map(|(path, _)| compare(path, None)));
        files.par_sort_by(|a, b| a.path.cmp(&b.path));

        let converted = self.converted(&files, &old, &index);
        for file in files.iter_mut().filter(|file| converted.contains(&file.path)) {
            (file.edit, file.new) = (Edit::None, file.old.clone());
        }
        Ok(files)
    }

    /// The files that differ only by how Git checks them out, as with `core.autocrlf`, LFS or a sparse
    /// checkout. The index must agree, or a commit could hide behind an attribute.
    fn converted(
        &self,
        files: &[File],
        old: &BTreeMap<PathBuf, TreeEntry>,
        index: &BTreeMap<PathBuf, Staged>,
    ) -> BTreeSet<PathBuf> {
        const PATHS_PER_CALL: usize = 100;
        let staged = |file: &File| {
            index.get(&file.path).filter(|it| it.entry.as_ref() == old.get(&file.path))
        };
        let sparse = files
            .iter()
            .filter(|it| it.edit == Edit::Removed && staged(it).is_some_and(|it| it.is_skipped));
        let edited = files.iter().filter(|it| it.edit == Edit::Other && staged(it).is_some());
        let edited =
            Vec::from_iter(edited.map(|it| &it.path).filter(|it| self.top.join(it).is_file()));
        let same = edited.chunks(PATHS_PER_CALL).flat_map(|paths| {
            let ids = git::records(&self.top, &["hash-object"], paths).unwrap_or_default().concat();
            let ids = Vec::from_iter(ids.lines().map_while(Result::ok));
            paths.iter().zip(ids).filter(|(path, id)| old[**path].id == *id).map(|(path, _)| *path)
        });
        same.chain(sparse.map(|it| &it.path)).cloned().collect()
    }

    /// The whole revision, in a folder that only this user can read. No filter or hook runs.
    pub fn check_out(&self) -> Result<TempDir, CommandError> {
        let copy = scratch::folder("kamus-review.")?;
        let mut entries = tree(&self.top, &self.commit, &[])?;
        let is_name = |part: Component<'_>| matches!(part, Component::Normal(name) if !name.eq_ignore_ascii_case(".git"));
        entries.retain(|path, _| path.components().all(is_name));
        let links = self.map_contents(&entries, |path, entry, content| {
            let file = copy.path().join(path);
            file.parent().map_or(Ok(()), std::fs::create_dir_all)?;
            match content {
                FileContent::Bytes(bytes) => std::fs::write(file, bytes).map(|()| None),
                FileContent::Pointer(to) => Ok((entry.mode == LINK).then(|| (file, to_path(&to)))),
            }
        })?;
        // Git's remotes tell which of Flux's and Argo CD's sources are this repository.
        let git_dir = one_line(&self.top, &["rev-parse", "--absolute-git-dir"])?;
        std::fs::write(copy.path().join(".git"), [b"gitdir: ", &git_dir[..]].concat())?;
        // Links come last, so that nothing is written through one.
        #[cfg(unix)]
        links
            .into_iter()
            .flatten()
            .try_for_each(|(link, to)| std::os::unix::fs::symlink(to, link))?;
        Ok(copy)
    }

    fn map_contents<T: Send>(
        &self,
        entries: &BTreeMap<PathBuf, TreeEntry>,
        each: impl Fn(&PathBuf, &TreeEntry, FileContent) -> io::Result<T> + Sync,
    ) -> io::Result<Vec<T>> {
        let mut batch = git::command(&self.top, &["cat-file", "--batch", "--buffer"]);
        let mut batch = batch.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
        let (Some(mut requests), Some(replies)) = (batch.stdin.take(), batch.stdout.take()) else {
            return Err(io::Error::other("cannot talk to git"));
        };
        let blobs = entries.values().filter(|it| !it.is_submodule());
        let ids: String = blobs.map(|it| format!("{}\n", it.id)).collect();
        std::thread::spawn(move || requests.write_all(ids.as_bytes()));
        let mut replies = BufReader::with_capacity(1 << 16, replies);
        let contents =
            entries.iter().map(move |(path, entry)| (path, entry, entry.read(&mut replies)));
        let all = contents
            .par_bridge()
            .map(|(path, entry, content)| each(path, entry, content?))
            .collect();
        batch.wait()?;
        all
    }
}

/// `main...` is where this branch left `main`, as for `git diff`.
fn commit_of(revision: &str) -> Result<String, CommandError> {
    let git = |arguments: &[&str]| {
        one_line(".".as_ref(), arguments).ok().and_then(|line| String::from_utf8(line).ok())
    };
    let resolve = |name: &str| {
        // In two steps, since a suffix would become part of a search such as `:/text`.
        let id = git(&["rev-parse", "--verify", "--end-of-options", name])?;
        git(&["rev-parse", "--verify", "--end-of-options", &format!("{id}^{{commit}}")])
            .filter(|id| id.bytes().all(|byte| byte.is_ascii_hexdigit()))
    };
    let found = match revision.strip_suffix("...HEAD").or(revision.strip_suffix("...")) {
        Some(branch) => resolve(branch).and_then(|id| git(&["merge-base", &id, "HEAD"])),
        None => resolve(revision),
    };
    found.ok_or_else(|| {
        let is_shallow =
            git(&["rev-parse", "--is-shallow-repository"]).is_some_and(|it| it == "true");
        CommandError::failed(if is_shallow {
            "this clone is shallow, and lacks that revision. Run `git fetch --unshallow`, or in CI \
             check out the whole history, as with `fetch-depth: 0`"
        } else {
            "Git knows no such commit. Name one, such as origin/main, and fetch it first if need be"
        })
    })
}

fn tree(
    folder: &Path,
    commit: &str,
    paths: &[PathBuf],
) -> Result<BTreeMap<PathBuf, TreeEntry>, GitError> {
    let records = git::records(folder, &["ls-tree", "-r", "-z", "--full-name", commit], paths)?;
    let entry = |record: &Vec<u8>| {
        let (path, [mode, _, id]) = columns(record)?;
        Some((path, TreeEntry { mode, id }))
    };
    Ok(records.iter().filter_map(entry).collect())
}

fn index(folder: &Path, paths: &[PathBuf]) -> Result<BTreeMap<PathBuf, Staged>, GitError> {
    let arguments =
        ["ls-files", "-z", "-t", "--full-name", "--stage", "--others", "--exclude-standard"];
    let entry = |record: &Vec<u8>| {
        if let Some(untracked) = record.strip_prefix(b"? ") {
            return Some((to_path(untracked), Staged::default()));
        }
        let (path, [tag, mode, id]) = columns(record)?;
        Some((path, Staged { entry: Some(TreeEntry { mode, id }), is_skipped: tag == "S" }))
    };
    Ok(git::records(folder, &arguments, paths)?.iter().filter_map(entry).collect())
}

/// The path after a record's tab, and the first words before it.
fn columns(record: &[u8]) -> Option<(PathBuf, [String; 3])> {
    let (words, name) = record.split_at(record.iter().position(|&byte| byte == b'\t')?);
    let mut words = std::str::from_utf8(words).ok()?.split(' ').map(String::from);
    Some((to_path(&name[1..]), [words.next()?, words.next()?, words.next()?]))
}

impl TreeEntry {
    fn is_submodule(&self) -> bool {
        self.mode == "160000"
    }

    /// Reads this entry's reply from `git cat-file --batch`.
    fn read(&self, replies: &mut impl BufRead) -> io::Result<FileContent> {
        if self.is_submodule() {
            return Ok(FileContent::Pointer(self.id.clone().into()));
        }
        Ok(match read_blob(replies)? {
            Blob::Missing => {
                return Err(io::Error::other("Git lacks a file of that revision; fetch it"));
            }
            Blob::TooLarge => FileContent::Pointer(self.id.clone().into()),
            Blob::Bytes(bytes) if self.mode == LINK => FileContent::Pointer(bytes),
            Blob::Bytes(bytes) => FileContent::Bytes(bytes.into()),
        })
    }
}

/// `None` if the file was deleted.
fn on_disk(root: &Path, path: &Path) -> Option<FileContent> {
    let file = root.join(path);
    let kind = match file.symlink_metadata() {
        Ok(found) => found.file_type(),
        Err(error) if error.kind() == io::ErrorKind::NotFound => return None,
        Err(_) => return Some(FileContent::Pointer(Vec::new())),
    };
    let pointer = if kind.is_symlink() {
        file.read_link().ok().map(|to| to.into_os_string().into_encoded_bytes())
    } else if kind.is_dir() && file.join(".git").exists() {
        one_line(&file, &["rev-parse", "HEAD"]).ok()
    } else if kind.is_dir() {
        // A submodule that is not checked out.
        let entry = git::records(root, &["ls-files", "-z", "--stage"], &[path]).ok();
        entry.and_then(|it| Some(it.first()?.split(|&byte| byte == b' ').nth(1)?.into()))
    } else if let Ok(bytes) = Input::File(file).bytes(limits::INPUT_FILE_BYTES) {
        return Some(FileContent::Bytes(bytes));
    } else {
        let id = git::records(root, &["hash-object", "--no-filters"], &[path]).ok();
        id.map(|it| it.concat().trim_ascii().into())
    };
    Some(FileContent::Pointer(pointer.unwrap_or_default()))
}
