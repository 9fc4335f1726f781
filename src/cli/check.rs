use std::path::PathBuf;

use globset::{Glob, GlobSet};

use super::args::parse;
use super::args::paths::PathArgs;
use super::terminal::{print, progress_bar, tell};
use crate::commands::check::{ForbiddenKeys, Options, Summary, check, github};
use crate::files::public_key;
use crate::types::scope::Namespaces;
use crate::util::command::CommandError;
use crate::util::text::{abbreviate, printable};

#[derive(clap::Args)]
#[command(mut_group("paths", |paths| paths.required(true)))]
#[command(
    after_help = "Examples:\n  kamus check deploy/\n  helm template shop chart/ | kamus check -n shop -"
)]
pub struct Args {
    #[command(flatten)]
    paths: PathArgs,

    /// The namespace of manifests that name none, or several between commas
    #[arg(short, long)]
    namespace: Option<Namespaces>,

    /// List the keys that the values need
    #[arg(long)]
    list_keys: bool,

    /// Fail on values that need this key: one that --list-keys shows, or file:PATH. It may repeat
    #[arg(long, value_name = "KEY")]
    forbid_key: Vec<String>,

    /// The current public key. Fail on values and public keys under another key, or another version.
    /// It may repeat, and a value then needs a recipient for each
    #[arg(long, value_name = "FILE")]
    public_key: Vec<PathBuf>,

    /// Let the plain Secret of this name have data. It may repeat
    #[arg(long, value_name = "NAME")]
    allow_secret: Vec<String>,

    /// Leave out the files whose path matches this pattern, such as '*/patches/*'. It may repeat
    #[arg(long, value_name = "PATTERN")]
    exclude: Vec<Glob>,

    /// Warn of values that expire within this many days
    #[arg(long, value_name = "DAYS", default_value = "30d", value_parser = parse::days)]
    expiry_warning: u32,

    /// Check each file alone, without running kustomize
    #[arg(long)]
    no_render: bool,

    /// Fail on warnings too
    #[arg(long)]
    strict: bool,

    /// Succeed even if there is nothing to check
    #[arg(long)]
    allow_empty: bool,

    /// The format of the report
    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    output: Format,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    Text,
    Json,
    /// Annotations for GitHub Actions
    Github,
}

impl Args {
    pub fn run(self) -> Result<(), CommandError> {
        let options = Options {
            forbidden: ForbiddenKeys::parse(&self.forbid_key)?,
            current_keys: public_key::read_all(&self.public_key)?,
            excluded: GlobSet::new(&self.exclude)?,
            namespaces: self.namespace,
            allowed_secrets: self.allow_secret,
            renders: !self.no_render,
            expiry_warning_days: self.expiry_warning,
            ..Options::default()
        };
        let bar = progress_bar(0)?;
        let summary = check(&self.paths.all(), &options, |done, all| {
            bar.set_length(all as u64);
            bar.set_position(done as u64);
        });
        bar.finish_and_clear();
        let summary = summary?;
        print(&match self.output {
            Format::Text => text(&summary, self.list_keys),
            Format::Json => format!("{:#}\n", serde_json::json!(summary)),
            Format::Github => github::annotations(&summary.findings),
        })?;

        let (checked, gaps) = (extent(&summary), gaps(&summary));
        let warnings = summary.findings.len() - summary.errors();
        match summary.errors() + if self.strict { warnings } else { 0 } {
            0 if summary.has_checked_nothing() && !self.allow_empty => {
                let advice = match summary.has_importable {
                    true => "To move from Sealed Secrets or SOPS, run `kamus import`",
                    false => "Check the paths, or pass --allow-empty",
                };
                Err(CommandError::failed(format!(
                    "nothing was checked: found no KamusSecret, Secret or encrypted value. {advice}"
                )))
            }
            0 => {
                let verdict = match warnings {
                    0 => "no problem".into(),
                    _ => format!("no error, but {warnings} warning(s)"),
                };
                tell(format_args!("Checked {checked}: {verdict}{gaps}"));
                Ok(())
            }
            count => Err(CommandError::failed(format!("{count} problem(s) in {checked}{gaps}"))),
        }
    }
}

fn extent(Summary { objects, values, roots, .. }: &Summary) -> String {
    let rendered = roots.map(|roots| roots.rendered).filter(|count| *count > 0);
    let rendered = rendered.map(|count| format!("{count} root(s), ")).unwrap_or_default();
    format!("{rendered}{objects} object(s) and {values} value(s)")
}

/// What the verdict doesn't cover, as further sentences.
fn gaps(Summary { roots, unread, .. }: &Summary) -> String {
    let roots = match roots.map(|roots| roots.unverified) {
        None => Some("Nothing was rendered, so where kustomize, Flux or Argo CD put the values is unverified".into()),
        Some(0) => None,
        Some(count) => Some(format!("{count} root(s) were not rendered")),
    };
    let unread = (!unread.is_empty())
        .then(|| format!("Not read as manifests: {}", printable(abbreviate(unread))));
    roots.into_iter().chain(unread).map(|gap| format!(". {gap}")).collect()
}

fn text(summary: &Summary, with_keys: bool) -> String {
    let findings = summary.findings.iter().map(|it| {
        printable(format_args!("{}: {}: {}", it.place(), it.finding.severity, it.finding)) + "\n"
    });
    let keys = summary.keys.iter().filter(|_| with_keys).map(|(key, usage)| {
        let name = usage.name.as_ref().map(|name| format!("\t{name}")).unwrap_or_default();
        format!("{key}\t{} value(s) in {} file(s){name}\n", usage.values, usage.files.len())
    });
    findings.chain(keys).collect()
}
