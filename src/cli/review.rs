use std::path::PathBuf;

use super::terminal::{print, print_json, print_table, tell};
use crate::commands::review::{Change, markdown, review, summary};
use crate::util::command::CommandError;

#[derive(clap::Args)]
#[command(after_help = "Examples:
  kamus review origin/main... -o markdown
  kamus review HEAD prod/ --unchanged")]
pub struct Args {
    /// A commit, branch or tag. BRANCH... is where this branch left that one
    revision: String,
    /// Files and folders; by default the whole repository
    #[arg(value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// Fail unless every secret provably stays the same, and goes to the same Secrets
    #[arg(long)]
    unchanged: bool,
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
        let changes = review(&self.revision, &self.paths)?;
        match self.output {
            Format::Text => {
                print_table(&["FILE", "NAME", "KEY", "CHANGE", "NOTES"], changes.iter().map(cells))?
            }
            Format::Json => print_json(&changes)?,
            Format::Markdown => print(&markdown::render(&changes))?,
        }
        tell(summary(&changes));
        match changes.iter().filter(|change| !change.keeps_the_secret()).count() {
            count @ 1.. if self.unchanged => Err(CommandError::failed(format!(
                "{count} change(s) are neither a move nor a change of recipients"
            ))),
            _ => Ok(()),
        }
    }
}

fn cells(Change { file, holder, key, change, notes }: &Change) -> Vec<String> {
    let notes = notes.iter().map(|it| format!("{}{it}", if it.is_alarming { "! " } else { "" }));
    let notes = Vec::from_iter(notes).join("; ");
    vec![file.clone(), holder.label(), key.clone().unwrap_or_default(), change.name().into(), notes]
}
