//! `kamus check`: finds mistakes with no key and no cluster. `file` judges each file as it is written,
//! and `deployed` judges what each root makes of them.

mod deployed;
mod file;
mod generators;
pub mod github;
mod kamus_secret;
mod keys;
mod plaintext;
mod private_keys;
mod scope;
mod summary;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

pub use file::check_source;
use globset::GlobSet;
pub use keys::ForbiddenKeys;
pub use summary::{Roots, Summary};

use crate::envelope::PublicKeys;
use crate::files::walk::{FoundFile, Ignored, walk};
use crate::repo::deployments::{Deployments, Root};
use crate::repo::rules::Rules;
use crate::repo::source::SourceFile;
use crate::types::day::Day;
use crate::types::scope::Namespaces;
use crate::util::command::CommandError;
use crate::util::parallel::for_each_in_order;

pub struct Options {
    /// For manifests that name none.
    pub namespaces: Option<Namespaces>,
    pub forbidden: ForbiddenKeys,
    /// A value must have the key of each, and a public key that of one.
    pub current_keys: Option<PublicKeys>,
    /// The names of plain Secrets that may have data.
    pub allowed_secrets: Vec<String>,
    pub excluded: GlobSet,
    pub renders: bool,
    pub rules: Rules,
    pub today: Day,
    pub expiry_warning_days: u32,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            namespaces: None,
            forbidden: ForbiddenKeys::default(),
            current_keys: None,
            allowed_secrets: Vec::new(),
            excluded: GlobSet::empty(),
            renders: true,
            rules: Rules::default(),
            today: Day::today(),
            expiry_warning_days: crate::types::expiry::WARNING_DAYS,
        }
    }
}

impl Options {
    fn is_excluded(&self, path: &Path) -> bool {
        self.excluded.is_match(path)
            || path.strip_prefix(".").is_ok_and(|path| self.excluded.is_match(path))
    }
}

/// `progress` gets how many files and roots are done, and how many there are.
pub fn check(
    paths: &[PathBuf],
    options: &Options,
    progress: impl Fn(usize, usize),
) -> Result<Summary, CommandError> {
    let is_excluded = |path: &Path| options.is_excluded(path);
    let deployments = if options.renders {
        Deployments::around(paths, is_excluded)?
    } else {
        Deployments::default()
    };
    let roots = deployments.roots(|file| deployments.is_given(file));
    let mut files = walk(paths, Ignored::Skip)?;
    files.retain(|file| !file.input.path().is_some_and(is_excluded));
    let mut steps = 1..;
    let mut step = || progress(steps.next().unwrap_or_default(), files.len() + roots.len());

    let (mut summary, mut suspects) = (Summary::default(), Vec::new());
    let check_file = |file: &FoundFile| match SourceFile::read(file) {
        Ok(source) => {
            let is_deployed = || file.input.path().is_some_and(|path| deployments.includes(path));
            let own = check_source(&source, options, is_deployed);
            own.map(|own| (own, private_keys::suspects(&source)))
        }
        Err(problem) => Ok((Summary::of_unread(problem), Vec::new())),
    };
    for_each_in_order(&files, 1, check_file, |_, checked| {
        let (own, more) = checked?;
        summary.add(own);
        suspects.extend(more);
        step();
        Ok::<_, CommandError>(())
    })?;

    let has_values = summary.values > 0;
    let (mut counts, mut findings) =
        (Roots::default(), BTreeSet::from_iter(deployments.unfollowed()));
    let check_root = |root: &&Root| deployed::check(&deployments, root, options, has_values);
    for_each_in_order(&roots, 1, check_root, |_, checked| {
        let (own, more) = checked?;
        counts.add(own);
        findings.extend(more);
        step();
        Ok::<_, CommandError>(())
    })?;
    findings.extend(private_keys::confirm(suspects, |key| summary.keys.contains_key(key), paths)?);
    findings.retain(|finding| !is_excluded(finding.file.as_ref()));
    summary.add_rendered(options.renders.then_some(counts), findings);
    Ok(summary)
}
