//! `kamus review`: what a change does to secrets, with no key.
//!
//! `versions` reads each file as it was and as it is, and `snapshot` reduces both to what matters.
//! `values` and `surroundings` then compare those, with no I/O. Whatever they cannot show to be
//! harmless is a change, so the proof of `--unchanged` is only that there is none.

mod change;
mod concern;
pub mod markdown;
mod notes;
mod snapshot;
mod surroundings;
mod values;
mod versions;

use std::path::PathBuf;

pub use change::{Change, summary};
use rayon::prelude::*;

use crate::util::command::CommandError;

/// Compares `revision` with the working tree. With no `paths`, it compares the whole repository.
pub fn review(revision: &str, paths: &[PathBuf]) -> Result<Vec<Change>, CommandError> {
    let files = versions::read(revision, paths)?;
    if files.iter().flat_map(snapshot::File::sides).all(|side| side.objects.is_empty()) {
        return Err(CommandError::failed(
            "nothing was reviewed: neither side has a KamusSecret or an encrypted value. Check the paths",
        ));
    }
    let found = values::compare(&files);
    let mut changes = surroundings::compare(&files, &found);
    changes.extend(found.changes);
    changes.par_sort_by(|a, b| (&a.file, &a.holder).cmp(&(&b.file, &b.holder)));
    // Freeing a large repository takes as long as printing its report.
    rayon::spawn(|| drop(files));
    Ok(changes)
}
