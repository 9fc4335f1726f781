//! The user's own `git`.

use std::ffi::{OsStr, OsString};
use std::io::{self, BufRead, BufReader, Read, Write};
use std::path::{Path, PathBuf};
use std::process::{ChildStdin, ChildStdout, Command, Stdio};

use crate::types::limits;
use crate::util::text::printable;

#[derive(Debug, thiserror::Error)]
pub enum GitError {
    #[error("cannot run git: {0}. Install it, or put it on PATH")]
    NotRun(#[from] std::io::Error),
    #[error("git says: {}", printable(.0))]
    Refused(String),
}

/// Runs in `folder`, and reads no path as a pattern.
pub fn command(folder: &Path, arguments: &[&str]) -> Command {
    let mut git = Command::new("git");
    git.args(["--literal-pathspecs", "--no-replace-objects"]).args(arguments);
    git.current_dir(folder).stdin(Stdio::null());
    git
}

/// What it prints, cut at each NUL. `paths` come last.
pub fn records(
    folder: &Path,
    arguments: &[&str],
    paths: &[impl AsRef<OsStr>],
) -> Result<Vec<Vec<u8>>, GitError> {
    let mut git = command(folder, arguments);
    let output = git.args(paths.first().map(|_| "--")).args(paths).output()?;
    if !output.status.success() {
        return Err(GitError::Refused(String::from_utf8_lossy(&output.stderr).trim().into()));
    }
    let records = output.stdout.split(|&byte| byte == 0).filter(|record| !record.is_empty());
    Ok(records.map(Vec::from).collect())
}

pub fn one_line(folder: &Path, arguments: &[&str]) -> Result<Vec<u8>, GitError> {
    let line = records(folder, arguments, &[""; 0])?.concat();
    Ok(line.strip_suffix(b"\n").unwrap_or(&line).into())
}

pub enum Blob {
    Bytes(Vec<u8>),
    TooLarge,
    Missing,
}

/// Takes one reply of `git cat-file --batch`.
pub fn read_blob(replies: &mut impl BufRead) -> io::Result<Blob> {
    let mut header = String::new();
    replies.read_line(&mut header)?;
    let size = header.trim_end().rsplit(' ').next().and_then(|size| size.parse::<usize>().ok());
    let Some(size) = size else { return Ok(Blob::Missing) };
    let mut bytes = vec![0; if size > limits::INPUT_FILE_BYTES { 0 } else { size }];
    replies.read_exact(&mut bytes)?;
    io::copy(&mut replies.take((size + 1 - bytes.len()) as u64), &mut io::sink())?;
    Ok(if bytes.len() < size { Blob::TooLarge } else { Blob::Bytes(bytes) })
}

/// Reads blobs one at a time, from one process. That ends when this is dropped.
pub struct Blobs(ChildStdin, BufReader<ChildStdout>);

impl Blobs {
    pub fn open(folder: &Path) -> Result<Self, GitError> {
        let mut git = command(folder, &["cat-file", "--batch"])
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()?;
        let pipes = git.stdin.take().zip(git.stdout.take());
        let (requests, replies) = pipes.ok_or_else(|| io::Error::other("it has no pipes"))?;
        Ok(Self(requests, BufReader::new(replies)))
    }

    /// `None` if there is none of that name, or it is too large to be a manifest.
    pub fn read(&mut self, name: &str) -> Result<Option<Vec<u8>>, GitError> {
        if name.contains('\n') {
            return Ok(None);
        }
        writeln!(self.0, "{name}")?;
        Ok(if let Blob::Bytes(bytes) = read_blob(&mut self.1)? { Some(bytes) } else { None })
    }
}

/// Those of `path`, in `folder`, that were committed although a rule ignores them. None if Git cannot
/// tell.
pub fn tracked_but_ignored(folder: &Path, path: &Path) -> Vec<PathBuf> {
    let arguments = ["ls-files", "-z", "--cached", "--ignored", "--exclude-standard"];
    let found = records(folder, &arguments, &[path]).unwrap_or_default();
    found.iter().map(|name| folder.join(to_path(name))).collect()
}

/// False if Git cannot tell.
pub fn is_tracked(file: &Path) -> bool {
    let listed = |name| records(super::atomic::folder_of(file), &["ls-files", "-z"], &[name]);
    file.file_name().is_some_and(|name| listed(name).is_ok_and(|found| !found.is_empty()))
}

/// Their URLs. None if Git cannot tell.
pub fn remotes(folder: &Path) -> Vec<String> {
    let arguments = ["config", "--local", "--null", "--get-regexp", r"^remote\..*\.url$"];
    let found = records(folder, &arguments, &[""; 0]).unwrap_or_default();
    let url = |record: &Vec<u8>| Some(std::str::from_utf8(record).ok()?.split_once('\n')?.1.into());
    found.iter().filter_map(url).collect()
}

/// Merges ours and theirs, from the base that comes first. `None` if they conflict.
pub fn merge(sides: &[String; 3]) -> Result<Option<String>, GitError> {
    let folder = super::scratch::folder("kamus-merge.")?;
    for (name, text) in ["base", "ours", "theirs"].iter().zip(sides) {
        std::fs::write(folder.path().join(name), text)?;
    }
    let output =
        command(folder.path(), &["merge-file", "--stdout", "ours", "base", "theirs"]).output()?;
    Ok(String::from_utf8(output.stdout).ok().filter(|_| output.status.success()))
}

/// The file as a commit or a stage of the index has it. `None` if that lacks it, or Git cannot tell.
pub fn stored(file: &Path, revision: &str) -> Option<Vec<u8>> {
    let file = file.canonicalize().ok()?;
    let mut name = OsString::from(format!("{revision}:./"));
    name.push(file.file_name()?);
    let output = command(file.parent()?, &["cat-file", "blob"]).arg(name).output().ok()?;
    output.status.success().then_some(output.stdout)
}

#[cfg(unix)]
pub fn to_path(bytes: &[u8]) -> PathBuf {
    <OsStr as std::os::unix::ffi::OsStrExt>::from_bytes(bytes).into()
}

#[cfg(not(unix))]
pub fn to_path(bytes: &[u8]) -> PathBuf {
    String::from_utf8_lossy(bytes).into_owned().into()
}
