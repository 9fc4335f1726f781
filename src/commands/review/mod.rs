//! `kamus review`: what a change does to secrets and whom it reaches, with no key.
//!
//! `versions` reads each file as it was and as it is, and `snapshot` reduces both to what matters. `values`
//! and `keys` compare those. `deployed` renders both sides, for `overlays`, `handovers` and `reach`. `proof` allows only
//! what a rotation does.

mod change;
mod deployed;
mod handovers;
mod keys;
pub mod markdown;
mod needs;
mod notes;
mod object;
mod overlays;
mod proof;
mod reach;
mod rewrap;
mod snapshot;
mod values;
mod versions;

use std::path::{Path, PathBuf};

pub use change::{Change, Review};
use rayon::prelude::*;

use self::deployed::Deployed;
use self::snapshot::File;
use self::versions::Versions;
use crate::files::public_key;
use crate::repo::references::Defaults;
use crate::repo::rules::Rules;
use crate::util::command::CommandError;
use crate::util::text::shown;

pub struct Options {
    pub revision: String,
    /// If empty, the whole repository is compared.
    pub paths: Vec<PathBuf>,
    pub renders: bool,
    /// All that is no part of a rotation gets an alarm.
    pub proves: bool,
    /// The files of the public keys that the rotation is to.
    pub expected_keys: Vec<PathBuf>,
}

/// Compares a revision with the working tree.
pub fn review(options: &Options) -> Result<Review, CommandError> {
    let expected = public_key::read_all(&options.expected_keys)?;
    let (versions, rules) = (Versions::open(&options.revision, &options.paths)?, Rules::default());
    let defaults = Defaults { namespace: None, rules: &rules };
    let files = versions.read(defaults)?;
    if files.iter().flat_map(File::sides).all(|side| side.objects.is_empty()) {
        return Err(CommandError::failed(
            "nothing was reviewed: neither side has a KamusSecret or an encrypted value. Check the paths",
        ));
    }
    refuse_keys_of_the_change(&options.expected_keys, &files, &versions.top)?;

    let policy_of = |file: &Path| rules.policy(Some(&versions.top.join(file))).ok().flatten();
    let compared = values::compare(&files, &policy_of);
    let mut changes = compared.changes;
    let deployed = Deployed::read(&versions, &files, options.renders, defaults)?;
    changes.extend(overlays::compare(&deployed, &changes));
    changes.extend(handovers::unsafe_ones(&deployed));
    let [readers, restarts] = reach::add(&deployed, &files, &mut changes);
    let settings = keys::Settings::of(&files, &versions.top);
    changes.extend(settings.compare());
    if options.proves {
        let rotation = proof::Rotation { rewraps: &compared.rewraps, expected: expected.as_ref() };
        proof::object(&files, &settings, &rotation, &policy_of, &mut changes);
    }
    changes.par_sort_by(|a, b| (&a.file, &a.holder).cmp(&(&b.file, &b.holder)));

    let is_listed = |file: &File| {
        changes.binary_search_by(|it| it.file.as_str().cmp(&file.path.to_string_lossy())).is_ok()
    };
    let other_files = files.iter().filter(|file| file.is_changed() && !is_listed(file)).count();
    let is_proved = options.proves.then(|| changes.iter().all(Change::is_rotation));
    let (gaps, key_names) = (deployed.gaps, settings.names());
    let review = Review { changes, other_files, readers, restarts, gaps, is_proved, key_names };
    // Freeing a large repository takes as long as printing its report.
    rayon::spawn(|| drop(files));
    Ok(review)
}

/// Otherwise the change would vouch for itself.
fn refuse_keys_of_the_change(
    keys: &[PathBuf],
    files: &[File],
    top: &Path,
) -> Result<(), CommandError> {
    let is_changed = |key: &&PathBuf| {
        let real = key.canonicalize().unwrap_or_default();
        let inside = real.strip_prefix(top).ok();
        files.iter().any(|it| Some(&*it.path) == inside && it.is_changed() && it.is_tracked)
    };
    keys.iter().find(is_changed).map_or(Ok(()), |key| {
        Err(CommandError::failed(format!(
            "{} is part of the change, so it proves nothing. Get the keys from the cluster, as with \
             --expect-key <(kamus public-key --context NAME)",
            shown(key)
        )))
    })
}
