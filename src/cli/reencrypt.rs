use std::path::PathBuf;

use futures::{StreamExt, stream};
use indicatif::{ProgressBar, ProgressStyle};

use super::args::keys::KeyArgs;
use super::args::legacy::LegacyArgs;
use super::error::CliError;
use super::{defaults, tell};
use crate::cipher::Cipher;
use crate::files::atomic;
use crate::files::walk::{FoundFile, Ignored, walk};
use crate::repo::reencrypt::rewrite::{Reencryptor, Rewritten};
use crate::scope::Scope;

const PARALLEL_FILES: usize = 4;

/// Move the values in files to the first --key, in place
///
/// It rewrites kamus1. values in any text, and Kamus's old values in KamusSecrets. Each new value is
/// opened before it is written, and a file changes whole or not at all.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  kamus reencrypt . --key file:new.key --key file:old.key")]
pub struct Args {
    /// Files and folders
    #[arg(required = true, value_name = "PATH")]
    paths: Vec<PathBuf>,

    /// Also rewrite the values that are under the first key already
    #[arg(long)]
    all: bool,

    /// Do everything but write
    #[arg(long)]
    dry_run: bool,

    /// The namespace of manifests that name none
    #[arg(short, long, value_parser = super::namespace)]
    namespace: Option<String>,

    /// Also rewrite Kamus's old values in ConfigMaps, which were made for this account
    #[arg(short = 'a', long, value_name = "ACCOUNT", requires = "namespace")]
    service_account: Option<String>,

    #[command(flatten)]
    keys: KeyArgs,

    #[command(flatten)]
    legacy: LegacyArgs,
}

#[derive(Default)]
struct Totals {
    moved: usize,
    kept: usize,
    left: usize,
    changed_files: usize,
    failed_files: usize,
}

impl Args {
    pub async fn run(self) -> Result<(), CliError> {
        let (cipher, files) = (self.cipher().await?, walk(&self.paths, Ignored::Include)?);
        let style = ProgressStyle::with_template("{wide_bar} {pos}/{len} files")?;
        let (bar, mut totals) =
            (ProgressBar::new(files.len() as u64).with_style(style), Totals::default());
        let results = files.iter().map(async |file| (file, self.rewrite(&cipher, file).await));
        let mut results = stream::iter(results).buffered(PARALLEL_FILES);
        while let Some((file, result)) = results.next().await {
            totals.add(file, result, &bar)?;
            bar.inc(1);
        }
        bar.finish_and_clear();

        let Totals { moved, kept, left, changed_files, failed_files } = totals;
        let verb = if self.dry_run { "Would move" } else { "Moved" };
        tell(format_args!(
            "{verb} {moved} value(s) in {changed_files} file(s); {kept} under the first key already"
        ));
        if left > 0 {
            tell(format_args!(
                "warning: {left} old value(s) still need Kamus's key. For ConfigMaps, pass their -n \
                 and -a; for others, encrypt them again"
            ));
        }
        match (failed_files, moved + kept + left) {
            (0, 0) => Err(CliError::failed("found no encrypted value. Check the paths")),
            (0, _) => Ok(()),
            _ => Err(CliError::failed(format!("{failed_files} file(s) were left as they were"))),
        }
    }

    async fn cipher(&self) -> Result<Cipher, CliError> {
        if self.paths.iter().any(|path| path == "-") {
            return Err(CliError::misuse("files are changed in place, so standard input won't do"));
        }
        if let (Some(namespace), Some(account)) = (&self.namespace, &self.service_account) {
            let scope = Scope::new(namespace, account).map_err(CliError::misuse)?;
            scope.account().ok_or_else(|| CliError::misuse("-a needs a name"))?;
        }
        if self.keys.names()?.is_empty() {
            return Err(CliError::misuse(
                "pass the key to move to with --key, and then the old ones",
            ));
        }
        self.keys.decrypting_cipher(&self.legacy).await
    }

    /// Fails with a line for each problem.
    async fn rewrite(&self, cipher: &Cipher, file: &FoundFile) -> Result<Rewritten, Vec<String>> {
        let (input, one) = (&file.input, |error: CliError| vec![error.to_string()]);
        if let Some(reason) = file.reason_to_skip() {
            tell(format_args!("warning: {input}: {reason}"));
            return Ok(Rewritten::default());
        }
        let (text, encoding) = input.any_text().map_err(|error| one(error.into()))?;
        let namespace =
            defaults::namespace_of_manifests(self.namespace.as_deref(), input).map_err(one)?;
        let (namespace, account) = (namespace.as_deref(), self.service_account.as_deref());
        let rewritten =
            Reencryptor { cipher, all: self.all, namespace, account }.rewrite(&text).await;
        let rewritten = rewritten.map_err(|diagnostics| {
            diagnostics
                .iter()
                .map(|diagnostic| format!("{input}:{}: {}", diagnostic.line, diagnostic.message))
                .collect::<Vec<_>>()
        })?;
        if let Some(path) = input.path().filter(|_| rewritten.moved > 0 && !self.dry_run) {
            atomic::replace(path, &encoding.encode(&text), &encoding.encode(&rewritten.text))
                .map_err(|error| one(error.into()))?;
        }
        Ok(rewritten)
    }
}

impl Totals {
    fn add(
        &mut self,
        file: &FoundFile,
        result: Result<Rewritten, Vec<String>>,
        bar: &ProgressBar,
    ) -> Result<(), CliError> {
        let (input, tell) = (&file.input, |line: String| bar.suspend(|| tell(line)));
        let Ok(Rewritten { moved, kept, left, .. }) = result.map_err(|problems| {
            problems.iter().for_each(|problem| tell(format!("error: {problem}")));
        }) else {
            self.failed_files += 1;
            return Ok(());
        };
        left.iter().for_each(|line| {
            tell(format!("warning: {input}:{line}: an old value from Kamus was left"))
        });
        (self.moved, self.kept, self.left) =
            (self.moved + moved, self.kept + kept, self.left + left.len());
        if moved > 0 {
            self.changed_files += 1;
            bar.suspend(|| super::print(&format!("{input}: {moved} value(s)\n")))?;
        }
        Ok(())
    }
}
