use std::path::PathBuf;

use globset::{Glob, GlobSet};

use super::args::ReportFormat;
use super::args::encrypter::EncrypterArgs;
use super::args::paths::PathArgs;
use super::terminal::{self, Terminal, print, print_json, tell};
use crate::commands::import::{Entry, Options, Outcome, Report, SealedKeys, Step, import};
use crate::repo::rules::Rules;
use crate::types::scope::Namespaces;
use crate::util::command::{CommandError, Console};
use crate::util::text::{printable, shown};

#[derive(clap::Args)]
#[command(mut_group("paths", |paths| paths.required(true)))]
#[command(after_help = "Examples:
  kamus import --dry-run .
  kamus import clusters/prod --edit --sealed-secrets-key main.key
  kamus import clusters/prod --finish")]
pub struct Args {
    #[command(flatten)]
    paths: PathArgs,
    /// A backup of Sealed Secrets' keys, as PEM or as Secrets, or - for standard input. It may repeat
    #[arg(long, value_name = "FILE")]
    sealed_secrets_key: Vec<PathBuf>,
    /// Take the values from the live Secrets, with no key of the old tool
    #[arg(long, conflicts_with = "sealed_secrets_key")]
    from_cluster: bool,
    /// Let sops open files that were edited without it
    #[arg(long)]
    ignore_mac: bool,
    /// The namespace of manifests that name none, or several between commas
    #[arg(short, long)]
    namespace: Option<Namespaces>,
    /// List the new files in their kustomizations too, for a commit that starts the move
    #[arg(long, conflicts_with = "no_render")]
    edit: bool,
    /// Remove the originals of what has moved in the cluster, or in each of these contexts
    #[arg(long, value_name = "CONTEXT", num_args = 0.., require_equals = true, value_delimiter = ',')]
    #[arg(conflicts_with_all = ["edit", "no_render", "from_cluster"])]
    finish: Option<Vec<String>>,
    /// Leave out the files whose path matches this pattern, such as '*/talos/*'. It may repeat
    #[arg(long, value_name = "PATTERN")]
    exclude: Vec<Glob>,
    /// Read each file alone, without running kustomize
    #[arg(long)]
    no_render: bool,
    /// Show the plan, and write nothing
    #[arg(long)]
    dry_run: bool,
    /// The format of the report
    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    output: ReportFormat,
    #[command(flatten)]
    encrypter: EncrypterArgs,
}

impl Args {
    pub async fn run(mut self) -> Result<(), CommandError> {
        let step = match &self.finish {
            Some(contexts) => Step::Finish(self.encrypter.cluster().connect_each(contexts)?),
            None if self.edit => Step::Edit,
            None => Step::Write,
        };
        let has_edited = !self.dry_run && !matches!(step, Step::Write);
        let options = Options {
            step,
            excluded: GlobSet::new(&self.exclude)?,
            paths: self.paths.all(),
            namespaces: self.namespace,
            sealed_keys: SealedKeys::read(&self.sealed_secrets_key)?,
            cluster: self.from_cluster.then(|| self.encrypter.share_cluster()).transpose()?,
            ignores_mac: self.ignore_mac,
            is_dry_run: self.dry_run,
            renders: !self.no_render,
            rules: Rules::default(),
        };
        let report = import(&options, async |policy| self.encrypter.connect(policy).await).await?;
        match self.output {
            ReportFormat::Json => print_json(&report)?,
            ReportFormat::Text if self.dry_run => print(&summary(&report, has_edited))?,
            ReportFormat::Text => {
                tell(summary(&report, has_edited).trim_end());
                print(&report.cut_over)?;
            }
        }
        report.warnings.iter().for_each(terminal::report);
        if self.no_render {
            Terminal.warn(
                "nothing was rendered, so no namespace or patch of a kustomization was followed",
            );
        }
        if let Some(obstacle) = &report.obstacle {
            return Err(CommandError::failed(format!(
                "there is no cut-over, because {}",
                printable(obstacle)
            )));
        }
        match report.secrets.iter().filter(|it| it.outcome == Outcome::NeedsAPerson).count() {
            0 => Ok(()),
            count => Err(CommandError::failed(format!(
                "{count} of {} need a person",
                report.secrets.len()
            ))),
        }
    }
}

fn summary(Report { secrets: entries, edits, .. }: &Report, has_edited: bool) -> String {
    let line = |entry: &Entry, text: &str| {
        let name = entry.name.iter().map(|name| format!(" {name}"));
        format!(
            "  {}\n",
            printable(format_args!("{}{}: {text}", entry.location(), String::from_iter(name)))
        )
    };
    let moved = |outcome| {
        let these = entries.iter().filter(|it| it.outcome == outcome);
        let destination = |it: &Entry| {
            Some(format!("{}, for {}", it.output.as_ref()?.display(), it.namespaces.join(",")))
        };
        Vec::from_iter(these.filter_map(|it| Some(line(it, &destination(it)?))))
    };
    let notes = entries.iter().flat_map(|it| it.notes.iter().map(|note| line(it, note)));
    let problems = entries.iter().filter_map(|it| Some(line(it, it.problem.as_ref()?)));
    let edits =
        edits.iter().map(|it| format!("  {}: {}\n", shown(&it.file), printable(&it.change)));
    let sections = [
        ("Imported", moved(Outcome::Imported)),
        ("Would import", moved(Outcome::Planned)),
        ("Done already", moved(Outcome::Done)),
        ("Has moved", moved(Outcome::Finished)),
        (if has_edited { "Edited" } else { "Edits to make" }, edits.collect()),
        ("Changes of meaning", notes.collect()),
        ("Needs a person", problems.collect()),
    ];
    let sections = sections.iter().filter(|(_, lines)| !lines.is_empty());
    sections
        .map(|(title, lines)| format!("{title} ({}):\n{}", lines.len(), lines.concat()))
        .collect()
}
