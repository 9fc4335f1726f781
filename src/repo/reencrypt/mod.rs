//! `kamus reencrypt`: moves the values in files to the first key, a whole file at a time.

mod rewrite;

use futures::{Stream, StreamExt, stream};

use self::rewrite::{Rewriter, Rewritten};
use super::defaults;
use crate::cipher::Cipher;
use crate::document::Diagnostic;
use crate::files::atomic;
use crate::files::input::Input;
use crate::files::walk::FoundFile;

const PARALLEL_FILES: usize = 4;

pub struct Options {
    /// Also rewrite the values that are under the first key already.
    pub all: bool,
    pub dry_run: bool,
    /// For manifests that name none.
    pub namespace: Option<String>,
    /// The account that the old values in ConfigMaps were encrypted for.
    pub service_account: Option<String>,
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
    pub moved: usize,
    pub kept: usize,
    pub left: usize,
    pub changed_files: usize,
    pub failed_files: usize,
}

/// Yields each file's outcome, in order.
pub fn reencrypt<'a>(
    files: &'a [FoundFile],
    cipher: &'a Cipher,
    options: &'a Options,
) -> impl Stream<Item = (&'a Input, FileOutcome)> {
    let outcome = async |file: &'a FoundFile| {
        let outcome = match file.reason_to_skip() {
            Some(reason) => FileOutcome::Skipped(reason),
            None => reencrypt_file(&file.input, cipher, options)
                .await
                .map_or_else(FileOutcome::Failed, FileOutcome::Done),
        };
        (&file.input, outcome)
    };
    stream::iter(files.iter().map(outcome)).buffered(PARALLEL_FILES)
}

async fn reencrypt_file(
    input: &Input,
    cipher: &Cipher,
    options: &Options,
) -> Result<Rewritten, Vec<String>> {
    let (text, encoding) = input.any_text().map_err(one_line)?;
    let namespace =
        defaults::namespace_of_manifests(options.namespace.as_deref(), input).map_err(one_line)?;
    let rewriter = Rewriter {
        cipher,
        all: options.all,
        namespace: namespace.as_deref(),
        account: options.service_account.as_deref(),
    };
    let rewritten = rewriter.rewrite(&text).await.map_err(|diagnostics| {
        let line = |Diagnostic { line, message }| format!("{input}:{line}: {message}");
        diagnostics.into_iter().map(line).collect::<Vec<_>>()
    })?;
    if let Some(path) = input.path().filter(|_| rewritten.moved > 0 && !options.dry_run) {
        atomic::replace(path, &encoding.encode(&text), &encoding.encode(&rewritten.text))
            .map_err(one_line)?;
    }
    Ok(rewritten)
}

fn one_line(error: impl ToString) -> Vec<String> {
    vec![error.to_string()]
}

impl Totals {
    pub fn add(&mut self, outcome: &FileOutcome) {
        match outcome {
            FileOutcome::Skipped(_) => {}
            FileOutcome::Done(Rewritten { moved, kept, left, .. }) => {
                self.moved += moved;
                self.kept += kept;
                self.left += left.len();
                self.changed_files += usize::from(*moved > 0);
            }
            FileOutcome::Failed(_) => self.failed_files += 1,
        }
    }
}
