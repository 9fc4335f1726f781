//! The user's own `git`.

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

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

/// The file as the last commit has it. `None` if that lacks it, or Git cannot tell.
pub fn committed(file: &Path) -> Option<Vec<u8>> {
    let file = file.canonicalize().ok()?;
    let mut name = OsString::from("HEAD:./");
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
