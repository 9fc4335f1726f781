//! `kamus check`: finds mistakes with no key and no cluster. `file` judges each file as it is written,
//! `deployed` what each root makes of them, and `references` whether the objects fit each other.

mod deployed;
mod file;
mod generators;
pub mod github;
mod kamus_secret;
mod keys;
mod plaintext;
mod private_keys;
mod references;
mod scope;
mod summary;

use std::cell::LazyCell;
use std::collections::{BTreeSet, HashSet};
use std::path::{Path, PathBuf};

pub use file::check_source;
use globset::GlobSet;
pub use keys::ForbiddenKeys;
pub use summary::{Roots, Summary};

use self::private_keys::Suspect;
use self::references::References;
use crate::document::node::Node;
use crate::envelope::PublicKeys;
use crate::files::input::FileError;
use crate::files::walk::{FoundFile, Ignored, walk};
use crate::repo::deployments::{Deployments, Root};
use crate::repo::diagnostic::Diagnostic;
use crate::repo::references::{Defaults, Inventory, Site, neighbours};
use crate::repo::rules::Rules;
use crate::repo::source::{Form, SourceFile};
use crate::types::day::Day;
use crate::types::scope::Namespaces;
use crate::util::command::CommandError;
use crate::util::parallel::for_each_in_order;

pub struct Options {
    /// For manifests that name no namespace.
    pub namespaces: Option<Namespaces>,
    pub forbidden: ForbiddenKeys,
    /// A value must be sealed to all of these keys, and a public key must match one of them.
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
    fn defaults(&self) -> Defaults<'_> {
        Defaults {
            namespace: self.namespaces.as_ref().and_then(Namespaces::name),
            rules: &self.rules,
        }
    }

    fn is_excluded(&self, path: &Path) -> bool {
        crate::files::walk::is_excluded(&self.excluded, path)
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
        Deployments::of_files(paths)
    };
    let roots = deployments.roots(|file| deployments.is_given(file));
    let mut files = walk(paths, Ignored::Skip)?;
    files.retain(|file| !file.input.path().is_some_and(is_excluded));
    let mut steps = 1..;
    let mut step = || progress(steps.next().unwrap_or_default(), files.len() + roots.len());

    let (mut summary, mut suspects, mut inventories, mut piped) =
        (Summary::default(), Vec::new(), Vec::new(), Vec::new());
    let check_file = |file: &FoundFile| CheckedFile::of(file, &deployments, options);
    for_each_in_order(&files, 1, check_file, |_, checked| {
        let checked = checked?;
        summary.add(checked.summary);
        suspects.extend(checked.suspects);
        piped.extend(checked.piped);
        checked.inventory.into_iter().for_each(|it| it.join(&mut inventories));
        step();
        Ok::<_, CommandError>(())
    })?;

    let has_values = summary.values > 0;
    let (mut counts, mut findings) =
        (Roots::default(), BTreeSet::from_iter(deployments.unfollowed()));
    let check_root = |root: &&Root| deployed::check(&deployments, root, options, has_values);
    for_each_in_order(&roots, 1, check_root, |_, checked| {
        let checked = checked?;
        counts.add(checked.counts);
        findings.extend(checked.findings);
        inventories.extend(checked.inventory);
        step();
        Ok::<_, CommandError>(())
    })?;

    let references = References { deployments: &deployments, piped: &piped };
    findings.extend(check_references(&references, inventories, &roots, options)?);
    findings.extend(private_keys::confirm(suspects, |key| summary.keys.contains_key(key), paths)?);
    findings.retain(|finding| !is_excluded(finding.file.as_ref()));
    summary.add_rendered(options.renders.then_some(counts), findings);
    summary.name_keys(&options.rules);
    Ok(summary)
}

/// `all` has the inventories of the given files and of their `roots`.
fn check_references(
    references: &References<'_>,
    mut all: Vec<Inventory>,
    roots: &[&Root],
    options: &Options,
) -> Result<Vec<Diagnostic>, CommandError> {
    let deployments = references.deployments;
    let has_file =
        |file: &Path| deployments.is_given(file) || options.is_excluded(&deployments.name_of(file));
    let has_root = |root: &Root| roots.binary_search(&root).is_ok();
    let more =
        neighbours(deployments, &Vec::from_iter(&all), has_file, has_root, options.defaults());
    all.extend(more?.inventories);

    let steered = roots.iter().filter(|root| deployments.is_steered_by_given(root));
    let steered = HashSet::<_>::from_iter(steered.map(|root| root.id()));
    Ok(references.check(&all, |site, file| match site {
        Site::Alone(_) => true,
        _ => deployments.is_given(file) || site.root().is_some_and(|it| steered.contains(&it.id)),
    }))
}

#[derive(Default)]
struct CheckedFile {
    summary: Summary,
    suspects: Vec<Suspect>,
    inventory: Option<Inventory>,
    piped: Vec<Node>,
}

impl CheckedFile {
    fn of(
        file: &FoundFile,
        deployments: &Deployments,
        options: &Options,
    ) -> Result<Self, FileError> {
        let source = match SourceFile::read(file) {
            Ok(source) => source,
            Err(problem) => {
                return Ok(Self { summary: Summary::of_unread(problem), ..Self::default() });
            }
        };
        let path = file.input.path();
        let is_deployed = LazyCell::new(|| path.is_some_and(|path| deployments.includes(path)));
        let alone = |path: &Path| {
            let site = Site::Alone(path.into());
            Some(Inventory::of_documents(site, &source.documents, path, options.defaults()))
        };
        let inventory = match path {
            _ if source.form != Form::Manifest => None,
            None => alone(file.input.name().as_ref()),
            Some(_) if *is_deployed => None,
            Some(path) => path.canonicalize().ok().and_then(|real| match options.renders {
                true => Inventory::of_file(&source, &real, options.defaults()),
                // A file beside a kustomization may be a patch.
                false => alone(&real).filter(|_| matches!(Site::of_file(&real), Site::Folder(_))),
            }),
        };
        Ok(Self {
            summary: check_source(&source, options, || *is_deployed)?,
            suspects: private_keys::suspects(&source),
            inventory,
            piped: if path.is_none() { source.documents } else { Vec::new() },
        })
    }
}
