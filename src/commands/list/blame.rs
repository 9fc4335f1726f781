//! `list --blame`: the commit that brought each secret into its file.
//!
//! It follows a value's fingerprint and not its text, so it sees past rotations and moves.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::{Path, PathBuf};
use std::rc::Rc;

use super::row::{Commit, Row};
use crate::files::git::{self, Blobs};
use crate::repo::source::SourceFile;
use crate::util::command::CommandError;
use crate::util::text::decode_any;

/// What one commit does to one file. A merge has only the files that differ from all of its parents.
struct Edit {
    path: PathBuf,
    /// The blob in each parent.
    before: Vec<String>,
    after: String,
}

/// The identities of the values in each blob that has been read.
struct Contents {
    blobs: Blobs,
    known: HashMap<String, Rc<BTreeSet<String>>>,
}

pub fn blame(rows: &mut [Row]) -> Result<(), CommandError> {
    let mut repositories = BTreeMap::<_, Vec<_>>::new();
    for row in rows {
        let file =
            Path::new(row.file.as_deref().unwrap_or_default()).canonicalize().unwrap_or_default();
        let top = file.ancestors().find(|folder| folder.join(".git").exists());
        let top =
            top.ok_or_else(|| CommandError::failed("--blame needs files in a Git repository"))?;
        repositories
            .entry(top.to_owned())
            .or_default()
            .push((file.strip_prefix(top)?.to_owned(), row));
    }
    repositories.into_iter().try_for_each(|(top, rows)| blame_in(&top, rows))
}

fn blame_in(top: &Path, mut rows: Vec<(PathBuf, &mut Row)>) -> Result<(), CommandError> {
    if git::one_line(top, &["rev-parse", "--is-shallow-repository"])? == b"true" {
        return Err(CommandError::failed(
            "this clone is shallow, so its oldest commit would get the blame. Run `git fetch --unshallow`",
        ));
    }
    let mut contents = Contents { blobs: Blobs::open(top)?, known: HashMap::new() };
    // The positions of the rows that are sought under each path.
    let mut sought = HashMap::<PathBuf, Vec<usize>>::new();
    for (position, (path, row)) in rows.iter_mut().enumerate() {
        row.last_change = Some(None);
        if contents.of(&format!("HEAD:{}", path.display()))?.contains(&row.identity) {
            sought.entry(path.clone()).or_default().push(position);
        }
    }
    if sought.is_empty() {
        return Ok(());
    }
    for (commit, edits) in history(top)? {
        for edit in &edits {
            for position in sought.get(&edit.path).cloned().unwrap_or_default() {
                let row = &mut *rows[position].1;
                if !matches!(row.last_change, Some(None))
                    || contents.change(edit, &row.identity)? != [false, true]
                {
                    continue;
                }
                match contents.file_that_lost(&row.identity, &edits)? {
                    Some(origin) => sought.entry(origin.into()).or_default().push(position),
                    None => row.last_change = Some(Some(commit.clone())),
                }
            }
        }
    }
    Ok(())
}

impl Contents {
    fn of(&mut self, blob: &str) -> Result<Rc<BTreeSet<String>>, CommandError> {
        if !self.known.contains_key(blob) {
            let text = self.blobs.read(blob)?.and_then(|bytes| decode_any(&bytes).ok());
            let values = text
                .iter()
                .flat_map(|(text, _)| SourceFile::of_text(text).values())
                .flat_map(|found| found.value);
            self.known.insert(blob.into(), Rc::new(values.map(|value| value.identity()).collect()));
        }
        Ok(self.known[blob].clone())
    }

    /// Whether the file had the value before, and whether it has it after.
    fn change(&mut self, edit: &Edit, identity: &str) -> Result<[bool; 2], CommandError> {
        let mut had_it = false;
        for blob in &edit.before {
            had_it |= self.of(blob)?.contains(identity);
        }
        Ok([had_it, self.of(&edit.after)?.contains(identity)])
    }

    fn file_that_lost<'a>(
        &mut self,
        identity: &str,
        edits: &'a [Edit],
    ) -> Result<Option<&'a Path>, CommandError> {
        for edit in edits.iter().filter(|edit| !edit.before.iter().all(|blob| is_absent(blob))) {
            if self.change(edit, identity)? == [true, false] {
                return Ok(Some(&edit.path));
            }
        }
        Ok(None)
    }
}

fn is_absent(blob: &str) -> bool {
    blob.bytes().all(|digit| digit == b'0')
}

/// The newest first, and none before its children.
fn history(top: &Path) -> Result<Vec<(Commit, Vec<Edit>)>, CommandError> {
    let arguments = [
        "-c",
        "log.showSignature=false",
        "log",
        "--date-order",
        "--root",
        "-c",
        "--raw",
        "--no-abbrev",
        "--no-renames",
        "--no-relative",
        "-z",
        "--format=%H %aI %an <%ae>",
        "HEAD",
        "--",
    ];
    let mut records = git::records(top, &arguments, &[""; 0])?.into_iter();
    let mut commits = Vec::<(Commit, Vec<Edit>)>::new();
    while let Some(record) = records.next() {
        let line = String::from_utf8_lossy(record.trim_ascii_start());
        // An edit has a colon for each parent, then all modes, all blobs and its kind.
        let parents = line.bytes().take_while(|&byte| byte == b':').count();
        if parents == 0 {
            let mut words = line.splitn(3, ' ').map(String::from);
            let [commit, date, author] = std::array::from_fn(|_| words.next().unwrap_or_default());
            commits.push((Commit { commit, date, author }, Vec::new()));
        } else if let Some(((_, edits), path)) = commits.last_mut().zip(records.next()) {
            let mut before = Vec::from_iter(
                line.split(' ').skip(parents + 1).take(parents + 1).map(String::from),
            );
            edits.push(Edit {
                path: git::to_path(&path),
                after: before.pop().unwrap_or_default(),
                before,
            });
        }
    }
    Ok(commits)
}
