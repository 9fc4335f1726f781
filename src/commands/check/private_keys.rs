//! Finds the keys of the `file:` provider among the files. Any 32 bytes look like such a key, so a
//! key counts only if a value or a public key of the repository needs it.

use std::collections::{BTreeSet, HashSet};
use std::path::{Path, PathBuf};

use rayon::prelude::*;

use crate::envelope::scan::scan;
use crate::envelope::{KeyRef, PublicKeys, public_key};
use crate::files::walk::{Ignored, WalkError, walk};
use crate::kms;
use crate::repo::diagnostic::{Diagnostic, Rule};
use crate::repo::rules;
use crate::repo::source::SourceFile;

/// The finding that is due if `key` is in use.
pub struct Suspect {
    key: KeyRef,
    finding: Diagnostic,
}

pub fn suspects(source: &SourceFile) -> Vec<Suspect> {
    let suspect = |(line, key)| {
        let finding = Rule::PrivateKey
            .finding(format_args!("this is the key {key}, which opens values of this repository"))
            .help("Keep it out of Git. If it was ever pushed, replace it and change the secrets");
        Suspect { finding: finding.at(source.input.name(), line), key }
    };
    kms::file::scan(&source.text).into_iter().map(suspect).collect()
}

/// `seen` says whether a value in `paths` needs a key. For any other suspect, the whole
/// repositories of `paths` are searched.
pub fn confirm(
    suspects: Vec<Suspect>,
    seen: impl Fn(&str) -> bool,
    paths: &[PathBuf],
) -> Result<Vec<Diagnostic>, WalkError> {
    let is_seen = |suspect: &Suspect| seen(&suspect.key.to_string());
    let mut in_use = HashSet::new();
    if !suspects.iter().all(is_seen) {
        let named = paths.iter().filter(|path| *path != Path::new("-"));
        let extents = named.map(|path| rules::extent(path).unwrap_or_else(|| path.clone()));
        let files = walk(&Vec::from_iter(BTreeSet::from_iter(extents)), Ignored::Skip)?;
        let texts = files.par_iter().filter_map(|file| file.input.any_text().ok());
        in_use = texts.flat_map_iter(|(text, _)| keys_needed_by(&text)).collect();
    }
    let confirmed = suspects.into_iter().filter(|it| is_seen(it) || in_use.contains(&it.key));
    Ok(confirmed.map(|suspect| suspect.finding).collect())
}

fn keys_needed_by(text: &str) -> Vec<KeyRef> {
    let folded = text.parse::<PublicKeys>().into_iter().flatten();
    let public = public_key::scan(text).into_iter().map(|(_, key)| key).chain(folded);
    let mut keys = Vec::from_iter(public.map(|key| key.private_half().reference().clone()));
    for value in scan(text).into_iter().flat_map(|found| found.value) {
        keys.extend(value.keys().into_iter().map(|key| key.reference().clone()));
    }
    keys
}
