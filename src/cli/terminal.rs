//! Standard output for results, and standard error for everything else.

use std::io::{IsTerminal, Write};

use indicatif::{ProgressBar, ProgressStyle};
use tabwriter::TabWriter;

use super::prompt;
use crate::repo::diagnostic::Diagnostic;
use crate::types::secret::Plaintext;
use crate::util::command::{CommandError, Console};
use crate::util::text::printable;

pub struct Terminal;

impl Console for Terminal {
    fn note(&self, text: &str) {
        tell(format_args!("note: {text}"));
    }

    fn warn(&self, text: &str) {
        tell(format_args!("warning: {text}"));
    }

    fn is_interactive(&self) -> bool {
        std::io::stdin().is_terminal()
    }

    fn ask_hidden(&self, question: &str) -> Result<Plaintext, CommandError> {
        prompt::hidden_line(question)
    }
}

/// Writes a result. Unlike `print!`, it reports a full disk or a closed pipe instead of panicking.
pub fn print(result: &(impl AsRef<[u8]> + ?Sized)) -> Result<(), CommandError> {
    let mut stdout = std::io::stdout().lock();
    let written = stdout.write_all(result.as_ref()).and_then(|()| stdout.flush());
    written
        .map_err(|error| CommandError::failed(format!("cannot write to standard output: {error}")))
}

/// For a key or a plaintext. A file that the shell opened for it becomes the user's alone.
pub fn print_secret(secret: &(impl AsRef<[u8]> + ?Sized)) -> Result<(), CommandError> {
    #[cfg(unix)]
    restrict_stdout().map_err(|error| {
        CommandError::failed(format!(
            "cannot keep others from reading the output's file: {error}. Write to a file of your own"
        ))
    })?;
    print(secret)
}

#[cfg(unix)]
fn restrict_stdout() -> std::io::Result<()> {
    use std::os::fd::AsFd;
    use std::os::unix::fs::PermissionsExt;

    let stdout = std::fs::File::from(std::io::stdout().as_fd().try_clone_to_owned()?);
    let found = stdout.metadata()?;
    let mode = found.permissions().mode();
    if found.is_file() && mode & 0o077 != 0 {
        stdout.set_permissions(PermissionsExt::from_mode(mode & 0o700))?;
    }
    Ok(())
}

pub fn print_json(report: &impl serde::Serialize) -> Result<(), CommandError> {
    print(&(serde_json::to_string_pretty(report)? + "\n"))
}

/// Prints nothing without rows. An empty cell shows as `-`.
pub fn print_table(
    headings: &[&str],
    rows: impl Iterator<Item = Vec<String>>,
) -> Result<(), CommandError> {
    let mut table = TabWriter::new(Vec::new());
    for (number, row) in rows.enumerate() {
        if number == 0 {
            writeln!(table, "{}", headings.join("\t"))?;
        }
        let cells = row.iter().map(|cell| printable(if cell.is_empty() { "-" } else { cell }));
        writeln!(table, "{}", Vec::from_iter(cells).join("\t"))?;
    }
    print(&table.into_inner()?)
}

pub fn report(diagnostic: &Diagnostic) {
    tell(printable(format_args!("{}: {diagnostic}", diagnostic.finding.severity)));
}

/// It shows only on a terminal.
pub fn progress_bar(steps: usize) -> Result<ProgressBar, CommandError> {
    let style = ProgressStyle::with_template("{wide_bar} {pos}/{len}")?;
    Ok(ProgressBar::new(steps as u64).with_style(style))
}

/// Writes a line to stderr. A failed write is ignored, since it could not be reported.
/// Newlines pass, so whoever puts a name into a message must escape it.
pub fn tell(message: impl std::fmt::Display) {
    let lines: Vec<_> = message.to_string().split('\n').map(printable).collect();
    writeln!(std::io::stderr(), "{}", lines.join("\n")).ok();
}
