//! Each file as a revision has it, and as the working tree does.
//!
//! It compares all bytes itself: attributes and flags in the index can hide a file from `git diff`.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, BufRead, BufReader, Read, Write};
use std::path::{Path, PathBuf};
use std::process::Stdio;

use rayon::prelude::*;

use super::snapshot::{Content, File};
use crate::files::git::{self, GitError, to_path};
use crate::files::input::Input;
use crate::types::limits;
use crate::util::command::CommandError;
use crate::util::text::shown;

const NO_PATHS: &[&str] = &[];

struct TreeEntry {
    mode: String,
    id: String,
}

/// In order, with paths from the repository's root.
pub fn read(revision: &str, paths: &[PathBuf]) -> Result<Vec<File>, CommandError> {
    let root = to_path(&one_line(".".as_ref(), &["rev-parse", "--show-toplevel"])?);
    let folder = if paths.is_empty() { &root } else { Path::new(".") };
    let commit = commit_of(revision)?;
    let old = tree(folder, &commit, paths)?;
    let arguments = ["ls-files", "-z", "--full-name", "--cached", "--others", "--exclude-standard"];
    let new = git::records(folder, &arguments, paths)?;
    let new: BTreeSet<_> = new.iter().map(|name| to_path(name)).collect();
    for path in paths.iter().filter(|path| path.symlink_metadata().is_err()) {
        if tree(folder, &commit, std::slice::from_ref(path))?.is_empty() {
            return Err(CommandError::failed(format!("neither side has {}", shown(path))));
        }
    }

    let compare = |path: &PathBuf, old| {
        File::new(path.clone(), old, new.contains(path).then(|| on_disk(&root, path)).flatten())
    };
    let mut batch = git::command(&root, &["cat-file", "--batch", "--buffer"]);
    let mut batch = batch.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
    let (Some(mut requests), Some(replies)) = (batch.stdin.take(), batch.stdout.take()) else {
        return Err(CommandError::failed("cannot talk to git"));
    };
    let ids: String =
        old.values().filter(|it| !it.is_submodule()).map(|it| format!("{}\n", it.id)).collect();
    std::thread::spawn(move || requests.write_all(ids.as_bytes()));
    let mut replies = BufReader::new(replies);
    let contents = old.iter().map(move |(path, entry)| Ok((path, entry.read(&mut replies)?)));
    let files: io::Result<Vec<_>> = contents
        .par_bridge()
        .map(|read: io::Result<_>| read.map(|(path, old)| compare(path, Some(old))))
        .collect();
    batch.wait()?;

    let mut files = files?;
    files
        .par_extend(new.par_iter().filter(|it| !old.contains_key(*it)).map(|it| compare(it, None)));
    files.sort_by(|a, b| a.path.cmp(&b.path));
    Ok(files)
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

fn one_line(folder: &Path, arguments: &[&str]) -> Result<Vec<u8>, GitError> {
    let line = git::records(folder, arguments, NO_PATHS)?.concat();
    Ok(line.strip_suffix(b"\n").unwrap_or(&line).into())
}

fn tree(
    folder: &Path,
    commit: &str,
    paths: &[PathBuf],
) -> Result<BTreeMap<PathBuf, TreeEntry>, GitError> {
    let records = git::records(folder, &["ls-tree", "-r", "-z", "--full-name", commit], paths)?;
    let entry = |record: &Vec<u8>| {
        let (fields, name) = record.split_at(record.iter().position(|&byte| byte == b'\t')?);
        let mut fields = std::str::from_utf8(fields).ok()?.split(' ').map(String::from);
        Some((to_path(&name[1..]), TreeEntry { mode: fields.next()?, id: fields.nth(1)? }))
    };
    Ok(records.iter().filter_map(entry).collect())
}

impl TreeEntry {
    fn is_submodule(&self) -> bool {
        self.mode == "160000"
    }

    /// Takes its reply from `git cat-file --batch`.
    fn read(&self, replies: &mut impl BufRead) -> io::Result<Content> {
        if self.is_submodule() {
            return Ok(Content::Pointer(self.id.clone().into()));
        }
        let mut header = String::new();
        replies.read_line(&mut header)?;
        let size = header.trim_end().rsplit(' ').next().and_then(|size| size.parse::<usize>().ok());
        let size =
            size.ok_or_else(|| io::Error::other("Git lacks a file of that revision; fetch it"))?;
        let mut bytes = vec![0; if size > limits::INPUT_FILE_BYTES { 0 } else { size }];
        replies.read_exact(&mut bytes)?;
        io::copy(&mut replies.take((size + 1 - bytes.len()) as u64), &mut io::sink())?;
        Ok(match self.mode.as_str() {
            _ if bytes.len() < size => Content::Pointer(self.id.clone().into()),
            "120000" => Content::Pointer(bytes),
            _ => Content::Bytes(bytes.into()),
        })
    }
}

/// `None` if it was deleted.
fn on_disk(root: &Path, path: &Path) -> Option<Content> {
    let file = root.join(path);
    let kind = match file.symlink_metadata() {
        Ok(found) => found.file_type(),
        Err(error) if error.kind() == io::ErrorKind::NotFound => return None,
        Err(_) => return Some(Content::Pointer(Vec::new())),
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
        return Some(Content::Bytes(bytes));
    } else {
        let id = git::records(root, &["hash-object", "--no-filters"], &[path]).ok();
        id.map(|it| it.concat().trim_ascii().into())
    };
    Some(Content::Pointer(pointer.unwrap_or_default()))
}
