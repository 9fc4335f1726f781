//! `kamus reencrypt`: moves the values in files to other keys or namespaces, a whole file at a time.

mod counts;
mod handover;
mod mover;
mod plan;
mod rewrite;

use std::path::{Path, PathBuf};

use tokio::runtime::Handle;

pub use self::counts::Counts;
use self::handover::Survey;
use self::mover::Mover;
use self::plan::Goal;
use self::rewrite::Rewriter;
pub use self::rewrite::Rewritten;
use crate::cipher::{Cipher, legacy};
use crate::document::LineError;
use crate::document::node::Node;
use crate::document::objects::{self, is_kind};
use crate::envelope::PublicKeys;
use crate::envelope::scan::scan;
use crate::files::input::Input;
use crate::files::lock::Turn;
use crate::files::walk::{FoundFile, Ignored, walk};
use crate::files::{atomic, git, public_key};
use crate::repo::rules::Policy;
use crate::repo::rules::Rules;
use crate::resource::KIND;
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
    pub dry_run: bool,
    /// For manifests that name none.
    pub namespace: Option<String>,
    /// The account that the old values in ConfigMaps were encrypted for.
    pub service_account: Option<String>,
    pub rules: Rules,
}

pub enum FileOutcome {
    /// With the reason.
    Skipped(String),
    Done(Rewritten),
    /// With a line for each problem. The file is as it was.
    Failed(Vec<String>),
}

#[derive(Default)]
pub struct Totals {
    pub values: Counts,
    pub left: usize,
    pub changed_files: usize,
    pub failed_files: usize,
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
    mut each: impl FnMut(&Input, FileOutcome) -> Result<(), CommandError>,
) -> Result<(), CommandError> {
    let runtime = Handle::current();
    let is_guarded =
        !options.allows_other_key && !matches!(options.destination, Destination::FirstKey);
    let survey = is_guarded.then(|| Survey::of(paths, files, &options.rules)).transpose()?;
    let outcome = |file: &FoundFile| {
        let outside = || "skipped this link to a file elsewhere; name it to include it".into();
        if let Some(reason) = file.reason_to_skip().or_else(|| file.leads_outside.then(outside)) {
            return FileOutcome::Skipped(reason);
        }
        let _turn = file.input.path().map(Turn::to_rewrite);
        if !options.dry_run {
            file.input.path().into_iter().for_each(atomic::clear_drafts);
        }
        let rewritten =
            runtime.block_on(reencrypt_file(&file.input, cipher, options, survey.as_ref()));
        rewritten.map_or_else(FileOutcome::Failed, FileOutcome::Done)
    };
    for_each_in_order(files, THREADS_PER_CORE, outcome, |file, outcome| each(&file.input, outcome))
}

async fn reencrypt_file(
    input: &Input,
    cipher: &Cipher,
    options: &Options,
    survey: Option<&Survey>,
) -> Result<Rewritten, Vec<String>> {
    let (text, encoding) = input.any_text().map_err(one_line)?;
    let namespace = options
        .rules
        .default_namespace(options.namespace.as_deref(), input.path())
        .map_err(one_line)?;
    let path = input.path().unwrap_or(Path::new("-"));
    let (policy, keys) = match destination_of(path, options) {
        Ok(found) => found,
        Err(problem) if holds_values(&text) => return Err(one_line(problem)),
        Err(_) => return Ok(Rewritten::default()),
    };
    let goal = Goal {
        keys: keys.as_ref(),
        namespaces: options.to_namespaces.as_ref(),
        policy: policy.as_ref(),
        all: options.all,
    };
    let rewriter = Rewriter {
        mover: Mover { cipher, goal, survey },
        namespace: namespace.as_deref(),
        account: options.service_account.as_deref(),
    };
    let mut rewritten = rewriter.rewrite(&text).await.map_err(|errors| {
        let line = |LineError { line, message }| format!("{input}:{line}: {message}");
        errors.into_iter().map(line).collect::<Vec<_>>()
    })?;
    // Other recipients change a value's length, which would break an archive or a database.
    if text.contains('\0') && rewritten.text.len() != text.len() {
        let warning = "skipped, because it is binary and its values would change their length";
        return Ok(Rewritten { warnings: [warning.into()].into(), ..Rewritten::default() });
    }
    if !are_committed(&rewritten.unverified, path) {
        return Err(one_line(format_args!(
            "{input}: none of your keys opens the new values, and no commit holds the old ones, which \
             may be the only copy. Commit the file first, or add a new key with --key"
        )));
    }
    let weakness =
        keys.and_then(|keys| keys.quantum_weakness()).filter(|_| rewritten.counts.moved > 0);
    rewritten.warnings.extend(weakness.map(|weakness| weakness.to_string()));
    if let Some(path) = input.path().filter(|_| rewritten.counts.moved > 0 && !options.dry_run) {
        atomic::replace(path, &encoding.encode(&text), &encoding.encode(&rewritten.text))
            .map_err(one_line)?;
    }
    Ok(Rewritten { text: String::new(), unverified: Vec::new(), ..rewritten })
}

/// Returns the policy that binds the file, and the public keys to move to.
fn destination_of(
    path: &Path,
    options: &Options,
) -> Result<(Option<Policy>, Option<PublicKeys>), CommandError> {
    let policy = options.rules.policy_for_new_values(Some(path))?;
    let keys = match (&options.destination, &policy) {
        (Destination::FirstKey, _) => None,
        (Destination::PublicKeys(keys), _) => Some(keys.clone()),
        (Destination::Rules, Some(Policy { keys: Some(keys), .. })) => Some(keys.clone()),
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
    let committed = || Some(compact(&decode_any(&git::committed(file)?).ok()?.0));
    values.is_empty()
        || committed().is_some_and(|text| values.iter().all(|value| text.contains(&compact(value))))
}

fn holds_values(text: &str) -> bool {
    let has_values = |object: &Node| is_kind(object, KIND) && object.values().next().is_some();
    !scan(text).is_empty()
        || !legacy::Value::lines_in(text).is_empty()
        || objects::parse(text).is_ok_and(|objects| objects.iter().any(has_values))
}

fn one_line(error: impl ToString) -> Vec<String> {
    vec![error.to_string()]
}

impl Totals {
    pub fn add(&mut self, outcome: &FileOutcome) {
        match outcome {
            FileOutcome::Skipped(_) => {}
            FileOutcome::Done(Rewritten { counts, left, .. }) => {
                self.values.add_all(counts);
                self.left += left.len();
                self.changed_files += usize::from(counts.moved > 0);
            }
            FileOutcome::Failed(_) => self.failed_files += 1,
        }
    }
}
