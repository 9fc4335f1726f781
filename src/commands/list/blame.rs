//! `list --blame`: the commit that brought each secret into its file.
//!
//! It follows a value's fingerprint and not its text, so it sees past rotations and moves.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::{Path, PathBuf};
use std::rc::Rc;

use super::row::{Commit, Placed, Row};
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

/// The secrets in each blob that has been read.
struct Contents {
    blobs: Blobs,
    known: HashMap<String, Rc<BTreeSet<Placed>>>,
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
    // Under each path, the positions of the rows that are sought there, and what they were then.
    let mut sought = HashMap::<PathBuf, Vec<(usize, Placed)>>::new();
    for (position, (path, row)) in rows.iter_mut().enumerate() {
        row.last_change = Some(None);
        if contents.of(&format!("HEAD:{}", path.display()))?.contains(&row.placed) {
            sought.entry(path.clone()).or_default().push((position, row.placed.clone()));
        }
    }
    if sought.is_empty() {
        return Ok(());
    }
    for (commit, edits) in history(top)? {
        for edit in &edits {
            for (position, placed) in sought.get(&edit.path).cloned().unwrap_or_default() {
                let row = &mut *rows[position].1;
                if !matches!(row.last_change, Some(None)) || !contents.adds(edit, &placed)? {
                    continue;
                }
                match contents.origin(&placed, edit, &edits)? {
                    Some((path, earlier)) => {
                        sought.entry(path.into()).or_default().push((position, earlier))
                    }
                    None => row.last_change = Some(Some(commit.clone())),
                }
            }
        }
    }
    Ok(())
}

impl Contents {
    fn of(&mut self, blob: &str) -> Result<Rc<BTreeSet<Placed>>, CommandError> {
        if !self.known.contains_key(blob) {
            let text = self.blobs.read(blob)?.and_then(|bytes| decode_any(&bytes).ok());
            let source = SourceFile::of_text(text.as_ref().map_or("", |(text, _)| text));
            let placed =
                source.values().iter().flat_map(|found| Placed::of(&source, found)).collect();
            self.known.insert(blob.into(), Rc::new(placed));
        }
        Ok(self.known[blob].clone())
    }

    fn adds(&mut self, edit: &Edit, placed: &Placed) -> Result<bool, CommandError> {
        for blob in &edit.before {
            if self.of(blob)?.contains(placed) {
                return Ok(false);
            }
        }
        Ok(self.of(&edit.after)?.contains(placed))
    }

    fn lost(&mut self, edit: &Edit) -> Result<Vec<Placed>, CommandError> {
        let (after, mut lost) = (self.of(&edit.after)?, Vec::new());
        for blob in edit.before.iter().filter(|blob| !is_absent(blob)) {
            lost.extend(self.of(blob)?.difference(&after).cloned());
        }
        Ok(lost)
    }

    /// Where a commit has moved the secret from. `None` if it is new, or replaces another.
    fn origin<'a>(
        &mut self,
        placed: &Placed,
        own: &Edit,
        all: &'a [Edit],
    ) -> Result<Option<(&'a Path, Placed)>, CommandError> {
        if self.lost(own)?.iter().any(|old| old.slot == placed.slot) {
            return Ok(None);
        }
        for edit in all {
            if let Some(old) =
                self.lost(edit)?.into_iter().find(|old| old.identity == placed.identity)
            {
                return Ok(Some((&edit.path, old)));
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
