//! `kamus reencrypt`: moves the values in files to other keys or namespaces, a whole file at a time.

mod conflicts;
mod counts;
mod handover;
mod mover;
mod plan;
mod rewrite;

use std::cell::LazyCell;
use std::path::{Path, PathBuf};

use rayon::prelude::*;
use tokio::runtime::Handle;

pub use self::counts::Counts;
use self::handover::Survey;
use self::mover::Mover;
use self::plan::{Binding, Goal};
use self::rewrite::{Rewriter, Rewritten, secret_of};
use crate::cipher::Cipher;
use crate::envelope::PublicKeys;
use crate::files::lock::WriteLock;
use crate::files::walk::{FoundFile, Ignored, walk};
use crate::files::{atomic, git, public_key};
use crate::repo::deployments::{Deployments, Destinations};
use crate::repo::diagnostic::{Diagnostic, Finding, Rule};
use crate::repo::rules::{Policy, Rules};
use crate::repo::source::SourceFile;
use crate::repo::source::values::FoundValue;
use crate::types::scope::Namespaces;
use crate::util::command::CommandError;
use crate::util::parallel::for_each_in_order;
use crate::util::text::{decode_any, shown};

/// Most of the time goes on waiting for the disk, which syncs many files as fast as one.
const THREADS_PER_CORE: usize = 8;

pub enum Destination {
    FirstKey,
    PublicKeys(PublicKeys),
    /// For each file, the public keys that its rule names.
    Rules,
}

pub struct Options {
    pub destination: Destination,
    /// The new scope of every value.
    pub to_namespaces: Option<Namespaces>,
    /// Also rewrite the values that have the destination's keys already.
    pub all: bool,
    /// Also hand over what seems to be another rule's, and drop post-quantum protection.
    pub allows_other_key: bool,
    /// Bind each value that is bound to the name that its Secret has now.
    pub rebinds: bool,
    /// First settle the conflicts of a merge that only other recipients have caused.
    pub resolves: bool,
    pub dry_run: bool,
    /// For manifests that name none.
    pub namespace: Option<String>,
    /// The account that the old values in ConfigMaps were encrypted for.
    pub service_account: Option<String>,
    pub renders: bool,
    pub rules: Rules,
}

#[derive(Default)]
pub struct FileOutcome {
    pub counts: Counts,
    pub notes: Vec<String>,
    /// If any is an error, the file is as it was.
    pub diagnostics: Vec<Diagnostic>,
}

#[derive(Default)]
pub struct Totals {
    pub values: Counts,
    pub changed_files: usize,
    pub failed_files: usize,
}

/// What all files share.
struct Run<'a> {
    cipher: &'a Cipher,
    options: &'a Options,
    survey: Option<Survey>,
    destinations: Destinations,
}

pub fn files(paths: &[PathBuf], destination: &Destination) -> Result<Vec<FoundFile>, CommandError> {
    // In `--to a.pub b.pub`, the second is a path, and its cluster would be dropped.
    if matches!(destination, Destination::PublicKeys(_))
        && let Some(path) =
            paths.iter().find(|path| path.is_file() && public_key::read(path).is_ok())
    {
        let message =
            format!("{} holds public keys and no values. Put --to before each", shown(path));
        return Err(CommandError::usage(message));
    }
    // Rules are for what Git holds, as in `check`.
    let is_by_rules = matches!(destination, Destination::Rules);
    Ok(walk(paths, if is_by_rules { Ignored::Skip } else { Ignored::Include })?)
}

/// Gives `each` the outcome of every file, in order. It blocks, so the runtime needs a thread of its
/// own for the calls to a KMS.
pub fn reencrypt(
    paths: &[PathBuf],
    files: &[FoundFile],
    cipher: &Cipher,
    options: &Options,
    mut each: impl FnMut(&FoundFile, FileOutcome) -> Result<(), CommandError>,
) -> Result<(), CommandError> {
    let runtime = Handle::current();
    let is_guarded = !options.allows_other_key
        && (options.rebinds || !matches!(options.destination, Destination::FirstKey));
    let survey = is_guarded.then(|| Survey::of(paths, files, &options.rules)).transpose()?;
    let run =
        Run { cipher, options, survey, destinations: destinations(paths, files, cipher, options)? };
    let outcome = |file: &FoundFile| {
        let _lock = file.input.path().map(WriteLock::to_rewrite);
        let name = file.input.name();
        let rewritten = match read(file) {
            Ok(source) => runtime.block_on(run.reencrypt(&source)),
            Err(problem) => Err(vec![(None, problem)]),
        };
        let placed = |(line, finding): (Option<usize>, Finding)| Diagnostic {
            file: name.clone(),
            line,
            finding,
        };
        match rewritten {
            Ok(Rewritten { counts, notes, warnings, .. }) => FileOutcome {
                counts,
                notes,
                diagnostics: warnings.into_iter().map(placed).collect(),
            },
            Err(all) => FileOutcome {
                diagnostics: all.into_iter().map(placed).collect(),
                ..FileOutcome::default()
            },
        }
    };
    for_each_in_order(files, THREADS_PER_CORE, outcome, &mut each)
}

/// Only an old value from Kamus, a bound name, or a move to another namespace depends on where a file is deployed.
fn destinations(
    paths: &[PathBuf],
    files: &[FoundFile],
    cipher: &Cipher,
    options: &Options,
) -> Result<Destinations, CommandError> {
    let moves = options.to_namespaces.is_some();
    if !options.renders {
        return Ok(Destinations::default());
    }
    let depends = |source: &SourceFile, found: &FoundValue| match found.envelope() {
        None => found.value.is_ok() && (moves || cipher.reads_old_values()),
        Some(value) => {
            let written =
                found.document.and_then(|position| secret_of(&source.documents[position]));
            let may_be_renamed =
                |bound| options.rebinds || written.is_some_and(|name| name != bound);
            let must_bind = || {
                let policy = options.rules.policy(source.input.path());
                matches!(policy, Ok(Some(Policy { bind_name: Some(true), .. })))
            };
            moves || value.claims().secret().map_or_else(must_bind, may_be_renamed)
        }
    };
    let is_wanted = |file: &&FoundFile| {
        SourceFile::read(file)
            .is_ok_and(|source| source.values().iter().any(|found| depends(&source, found)))
    };
    let wanted: Vec<_> =
        files.par_iter().filter(is_wanted).filter_map(|file| file.input.path()).collect();
    if wanted.is_empty() {
        return Ok(Destinations::default());
    }
    Destinations::of(&Deployments::around(paths, |_| false)?, wanted.into_iter())
}

impl Options {
    fn binding(&self) -> Binding {
        match self.destination {
            _ if self.rebinds => Binding::Follow,
            // Unrendered, the name in a file may lack a kustomization's prefix.
            Destination::Rules if self.renders => Binding::Refuse,
            _ => Binding::Ignore,
        }
    }
}

fn read(file: &FoundFile) -> Result<SourceFile, Finding> {
    match SourceFile::read(file) {
        Ok(_) if file.leads_outside => {
            Err(Rule::Unchecked
                .finding("skipped this link to a file elsewhere; name it to include it"))
        }
        read => read.map_err(|problem| problem.finding),
    }
}

impl Run<'_> {
    async fn reencrypt(
        &self,
        stored: &SourceFile,
    ) -> Result<Rewritten, Vec<(Option<usize>, Finding)>> {
        let Self { cipher, options, survey, destinations } = self;
        let whole_file = |finding| vec![(None, finding)];
        let settled = conflicts::settle(stored, options.resolves).map_err(whole_file)?;
        let source = settled.as_ref().unwrap_or(stored);
        let (SourceFile { input, text, encoding, .. }, values) = (source, source.values());
        let Some(path) = input.path() else { return Ok(Rewritten::default()) };
        if !options.dry_run {
            atomic::clear_drafts(path);
        }
        if values.is_empty() && settled.is_none() {
            return Ok(Rewritten::default());
        }
        let namespace = options.rules.default_namespace(options.namespace.as_deref(), Some(path));
        let namespace = namespace.map_err(|error| whole_file(Rule::NoRule.finding(error)))?;
        let (policy, keys) = destination_of(path, options)
            .map_err(|error| whole_file(Rule::NoRule.finding(error)))?;
        let goal = Goal {
            keys: keys.as_ref(),
            namespaces: options.to_namespaces.as_ref(),
            policy: policy.as_ref(),
            all: options.all,
            binding: options.binding(),
        };
        let rewriter = Rewriter {
            source,
            destinations,
            mover: Mover { cipher, goal, survey: survey.as_ref() },
            namespace: namespace.as_deref(),
            account: options.service_account.as_deref(),
        };
        let mut rewritten = rewriter.rewrite(&values).await?;
        // Other recipients change a value's length, which would break an archive or a database.
        if text.contains('\0') && rewritten.text.len() != text.len() {
            let problem = "skipped, because it is binary and its values would change their length";
            return Err(whole_file(Rule::Unchecked.finding(problem)));
        }
        if !are_committed(&rewritten.unverified, path) {
            let problem = "none of your keys opens the new values, and no commit holds the old ones, which may be the only copy";
            return Err(whole_file(
                Rule::CannotOpen
                    .finding(problem)
                    .help("Commit the file first, or add a new key with --key"),
            ));
        }
        rewritten
            .notes
            .extend(settled.is_some().then(|| "its conflicts are settled; `git add` it".into()));
        if rewritten.counts.moved > 0 || settled.is_some() {
            let weakness = keys.and_then(|keys| keys.quantum_weakness());
            rewritten
                .warnings
                .extend(weakness.map(|weakness| (None, Rule::Unchecked.finding(weakness))));
            if !options.dry_run {
                let written = atomic::replace(
                    path,
                    &encoding.encode(&stored.text),
                    &encoding.encode(&rewritten.text),
                );
                written.map_err(|error| whole_file(Rule::CannotWrite.finding(error)))?;
            }
        }
        Ok(rewritten)
    }
}

/// Returns the policy that binds the file, and the public keys to move to.
fn destination_of(
    path: &Path,
    options: &Options,
) -> Result<(Option<Policy>, Option<PublicKeys>), CommandError> {
    let policy = options.rules.policy_for_new_values(Some(path))?;
    let keys = match (&options.destination, &policy) {
        (Destination::FirstKey, Some(policy)) if options.rebinds => policy.public_keys().cloned(),
        (Destination::FirstKey, _) => None,
        (Destination::PublicKeys(keys), _) => Some(keys.clone()),
        (Destination::Rules, Some(Policy { keys: Some(rule), .. })) => Some(rule.keys.clone()),
        (Destination::Rules, _) => {
            return Err(CommandError::failed(format!(
                "no .kamus.yaml names a public key for {}. Add one to its rule, or pass --to",
                shown(path)
            )));
        }
    };
    Ok((policy, keys))
}

fn are_committed(values: &[String], file: &Path) -> bool {
    // Git may change the ends of lines, within a folded value too.
    let compact = |text: &str| String::from_iter(text.split_whitespace());
    let stored = |revision| Some(compact(&decode_any(&git::stored(file, revision)?).ok()?.0));
    // In a merge, `:3` is the other side.
    let committed =
        LazyCell::new(|| String::from_iter(["HEAD", ":3"].into_iter().flat_map(stored)));
    values.iter().all(|value| committed.contains(&compact(value)))
}

impl Totals {
    pub fn add(&mut self, FileOutcome { counts, diagnostics, .. }: &FileOutcome) {
        self.values.add_all(counts);
        self.changed_files += usize::from(counts.moved > 0);
        self.failed_files += usize::from(diagnostics.iter().any(Diagnostic::is_error));
    }
}
