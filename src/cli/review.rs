use std::path::PathBuf;

use super::args::paths::PathArgs;
use super::terminal::{print, print_json, print_table, report, tell};
use crate::commands::review::{Change, Options, markdown, review};
use crate::repo::diagnostic::Diagnostic;
use crate::util::command::CommandError;
use crate::util::text::{abbreviate, printable};

#[derive(clap::Args)]
#[command(mut_arg("path", |path| path.help("Files and folders; by default the whole repository")))]
#[command(after_help = "Examples:
  kamus review origin/main... --strict -o markdown
  kamus review origin/main... --unchanged --expect-key <(kamus public-key --context prod)")]
pub struct Args {
    /// A commit, branch or tag. BRANCH... is where this branch left that one
    revision: String,
    #[command(flatten)]
    paths: PathArgs,
    /// Fail if any change is marked with !
    #[arg(long)]
    strict: bool,
    /// Fail unless the change only rewraps or moves values, and renews their public keys
    #[arg(long)]
    unchanged: bool,
    /// The public keys that the values were rewrapped to, as their clusters give them. It may repeat
    #[arg(long, value_name = "FILE", requires = "unchanged")]
    expect_key: Vec<PathBuf>,
    /// Compare the files alone, without running kustomize
    #[arg(long)]
    no_render: bool,
    /// The format of the report
    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    output: Format,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    Text,
    Json,
    Markdown,
}

impl Args {
    pub fn run(self) -> Result<(), CommandError> {
        let options = Options {
            revision: self.revision,
            paths: self.paths.all(),
            renders: !self.no_render,
            proves: self.unchanged,
            expected_keys: self.expect_key,
        };
        let mut review = review(&options)?;
        review.name_keys(matches!(self.output, Format::Json));
        let changes = &review.changes;
        match self.output {
            Format::Text => {
                print_table(&["FILE", "NAME", "KEY", "CHANGE", "NOTES"], changes.iter().map(cells))?
            }
            Format::Json => print_json(changes)?,
            Format::Markdown => print(&markdown::render(&review))?,
        }
        for gap in &review.gaps {
            report(&Diagnostic { finding: gap.finding.clone().into_warning(), ..gap.clone() });
        }
        if self.no_render {
            tell("note: nothing was rendered, so whom a kustomization's Secrets reach is unknown");
        }
        if review.is_proved == Some(true) && !options.paths.is_empty() {
            tell("note: the proof covers only the given paths");
        }
        tell(review.summary());
        if review.is_proved == Some(false) {
            let mut files = Vec::from_iter(
                changes.iter().filter(|it| !it.is_rotation()).map(|it| it.file.clone()),
            );
            files.dedup();
            return Err(CommandError::failed(format!(
                "this is not proved to be a rotation: see {}",
                printable(abbreviate(&files))
            )));
        }
        match review.marked() {
            count @ 1.. if self.strict => {
                Err(CommandError::failed(format!("{count} change(s) are marked with !")))
            }
            _ => Ok(()),
        }
    }
}

fn cells(row @ Change { file, holder, key, change, notes, .. }: &Change) -> Vec<String> {
    let notes = notes.iter().map(|it| format!("{}{it}", if it.is_marked() { "! " } else { "" }));
    let notes = Vec::from_iter(notes.chain(row.reach().map(|it| it.to_string()))).join("; ");
    vec![file.clone(), holder.label(), key.clone().unwrap_or_default(), change.name().into(), notes]
}
