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
    let changes = compare(&files);
    // Freeing a large repository takes as long as printing its report.
    rayon::spawn(|| drop(files));
    Ok(changes)
}

fn compare(files: &[snapshot::File]) -> Vec<Change> {
    let found = values::compare(files);
    let mut changes = surroundings::compare(files, &found);
    changes.extend(found.changes);
    changes.par_sort_by(|a, b| (&a.file, &a.holder).cmp(&(&b.file, &b.holder)));
    changes
}

#[cfg(test)]
mod tests {
    use super::snapshot::{Content, File};
    use super::*;
    use crate::repo::fixtures::{kamus_secret, sealed};

    /// Each file's name and two texts, of which an empty one is absent. Gives each change, with a `!` for
    /// each alarm.
    fn changes(files: &[(&str, &str, &str)]) -> String {
        let content = |text: &str| {
            (!text.is_empty()).then(|| Content::Bytes(text.as_bytes().to_vec().into()))
        };
        let files = Vec::from_iter(
            files.iter().map(|(name, old, new)| File::new(name.into(), content(old), content(new))),
        );
        let describe = |change: &Change| {
            let alarms = change.notes.iter().filter(|note| note.is_alarming).count();
            format!("{}{}", change.change.name(), "!".repeat(alarms))
        };
        Vec::from_iter(compare(&files).iter().map(describe)).join(" ")
    }

    #[test]
    fn what_a_change_counts_as() {
        let value = sealed("shop", None);
        let (old, other) =
            (kamus_secret("shop", &value), kamus_secret("shop", &sealed("shop", None)));
        let wider = kamus_secret("shop", &sealed("pay,shop", None));
        let (commented, copying) = (format!("# why\n{old}"), format!("{old}copyTo: [jobs]"));
        let (twice, loose) = (format!("{old}  b: {value}"), format!("x: {value}"));
        #[rustfmt::skip]
        let rules: [(&[_], _); 10] = [
            (&[("a.yaml", &*old, &*commented)],                                ""),
            (&[("a.yaml", "", &old)],                                          "added"),
            (&[("a.yaml", &old, "")],                                          "removed"),
            (&[("a.yaml", &old, ""), ("b.yaml", "", &old)],                    "moved"),
            // Each value of these tests has a public key of its own.
            (&[("a.yaml", &old, &other)],                                      "changed!"),
            (&[("a.yaml", &old, &wider)],                                      "changed!!"),
            (&[("a.yaml", &old, &copying)],                                    "changed!"),
            (&[("a.yaml", &old, &twice)],                                      "added!"),
            (&[("a.yaml", &old, &old), ("b.yaml", "a: 1", &loose)],            "changed! added!"),
            (&[("a.yaml", &old, &old), ("kustomization.yaml", "namespace: a", "namespace: b")], "changed!"),
        ];
        for (row, (files, expected)) in rules.into_iter().enumerate() {
            assert_eq!(changes(files), expected, "row {row}");
        }
    }
}
