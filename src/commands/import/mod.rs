//! `kamus import`: a KamusSecret beside each SealedSecret, and each Secret that SOPS holds.
//!
//! `find` turns files into drafts, with no key, and `plan` gives each its file and namespaces. Only
//! then does `open` or `live` get the values, which `write` seals. `edits` lists the new files, and
//! `finish` removes the originals.

mod cut_over;
mod draft;
mod edits;
mod find;
mod finish;
mod generator;
pub mod go_template;
mod live;
mod open;
mod placement;
mod plan;
mod report;
mod sealed_keys;
mod sealed_secret;
mod sops;
mod sops_objects;
mod sops_services;
mod write;

use std::collections::BTreeMap;
use std::path::PathBuf;

use globset::GlobSet;
use rayon::prelude::*;
pub use report::{Entry, Outcome, Report};
pub use sealed_keys::SealedKeys;

use self::edits::Editor;
use self::plan::Job;
use crate::cluster::Cluster;
use crate::repo::deployments::{Deployments, Destinations};
use crate::repo::diagnostic::{Finding, Rule};
use crate::repo::rules::{Policy, Rules};
use crate::repo::sealing::encrypter::Encrypter;
use crate::types::scope::Namespaces;
use crate::util::command::CommandError;

/// How many Secrets are open at once.
const BATCH: usize = 32;

/// Where the rule of `.kamus.yaml` that covers a file stands.
type RuleLocation = Option<String>;

pub struct Options {
    pub paths: Vec<PathBuf>,
    /// For files whose namespace nothing else gives.
    pub namespaces: Option<Namespaces>,
    pub sealed_keys: SealedKeys,
    /// If set, the values come from this cluster's Secrets.
    pub cluster: Option<Cluster>,
    pub ignores_mac: bool,
    pub excluded: GlobSet,
    pub step: Step,
    pub is_dry_run: bool,
    pub renders: bool,
    pub rules: Rules,
}

pub enum Step {
    /// Writes the new files. A script applies them.
    Write,
    /// Also lists the new files in their kustomizations, so that a commit applies them.
    Edit,
    /// Removes the originals of what has moved in these clusters.
    Finish(Vec<Cluster>),
}

/// `connect` is called once for each rule.
pub async fn import(
    options: &Options,
    connect: impl AsyncFn(Option<&Policy>) -> Result<Encrypter, CommandError>,
) -> Result<Report, CommandError> {
    let deployments = match options.renders {
        // An excluded overlay still gets what its base has.
        true => Deployments::around(&options.paths, |_| false)?,
        false => Deployments::default(),
    };
    let (drafts, mut entries) = find::drafts(options, &deployments)?;
    let mut jobs = Vec::new();
    let only_plans = options.is_dry_run || matches!(options.step, Step::Finish(_));
    let destinations = Destinations::of(&deployments, drafts.iter().map(|it| &*it.origin.file))?;
    for planned in plan::jobs(drafts, &destinations, deployments.has_deployers(), options) {
        match planned {
            Ok(job) if only_plans => entries.push(job.entry(Outcome::Planned)),
            Ok(job) => jobs.push(job),
            Err(entry) => entries.push(*entry),
        }
    }

    let mut encrypters = BTreeMap::new();
    for batch in jobs.chunks_mut(BATCH) {
        let opened: Vec<_> = match &options.cluster {
            Some(cluster) => {
                futures::future::join_all(batch.iter_mut().map(|job| live::read(job, cluster)))
                    .await
            }
            None => batch.par_iter_mut().map(|job| open::open(job, options)).collect(),
        };
        for (job, opened) in batch.iter_mut().zip(opened) {
            let written = match opened {
                Ok(()) => write_with(job, &mut encrypters, &connect).await?,
                problem => problem,
            };
            entries.push(
                written.map_or_else(|it| job.draft.refused(it), |()| job.entry(Outcome::Imported)),
            );
            job.draft.secret.values.clear();
        }
    }
    if entries.is_empty() {
        return Err(CommandError::failed(
            "found no SealedSecret and no SOPS file. Check the paths",
        ));
    }
    entries.sort_by(|a, b| (&a.origin.file, a.origin.line).cmp(&(&b.origin.file, b.origin.line)));
    let mut editor = Editor::new(&deployments);
    if let Step::Finish(clusters) = &options.step {
        finish::finish(&mut entries, clusters, &mut editor).await?;
    } else {
        for entry in entries.iter_mut().filter(|it| it.outcome != Outcome::NeedsAPerson) {
            match editor.all_or_none(|editor| editor.list(entry)) {
                Err(problem) if matches!(options.step, Step::Edit) => entry.refuse(&problem),
                listed => entry.notes.extend(listed.err().map(|problem| problem.to_string())),
            }
        }
    }
    if !options.is_dry_run && !matches!(options.step, Step::Write) {
        editor.save(&options.paths)?;
    }
    let script = match options.step {
        Step::Write => cut_over::script(&entries, false),
        Step::Edit => cut_over::script(&entries, true),
        Step::Finish(_) => Ok(String::new()),
    };
    let (cut_over, obstacle) = match script {
        Ok(script) => (script, None),
        Err(obstacle) => (cut_over::refusal(&obstacle), Some(obstacle)),
    };
    let (edits, warnings) = (editor.edits, destinations.unfollowed);
    Ok(Report { secrets: entries, edits, cut_over, obstacle, warnings })
}

/// The outer error is a misuse, which would fail for every file.
async fn write_with(
    job: &mut Job,
    encrypters: &mut BTreeMap<RuleLocation, Result<Encrypter, Finding>>,
    connect: &impl AsyncFn(Option<&Policy>) -> Result<Encrypter, CommandError>,
) -> Result<Result<(), Finding>, CommandError> {
    let choice = job.policy.as_ref().map(|policy| policy.rule.clone());
    if !encrypters.contains_key(&choice) {
        let connected = match connect(job.policy.as_ref()).await {
            Err(misuse @ CommandError::Usage(_)) => return Err(misuse),
            other => other.map_err(|error| Rule::CannotSeal.finding(error)),
        };
        encrypters.insert(choice.clone(), connected);
    }
    Ok(match &encrypters[&choice] {
        Ok(encrypter) => write::write(job, encrypter).await,
        Err(problem) => Err(problem.clone()),
    })
}
