use std::path::PathBuf;

use super::args::keys::KeyArgs;
use super::args::legacy::LegacyArgs;
use super::args::parse;
use super::args::paths::PathArgs;
use super::terminal::{Terminal, print, progress_bar, report, tell};
use crate::cipher::Cipher;
use crate::commands::reencrypt::{
    Counts, Destination, FileOutcome, Options, Totals, files, reencrypt,
};
use crate::files::input::Input;
use crate::files::public_key;
use crate::repo::rules::Rules;
use crate::types::scope::{Namespaces, Scope};
use crate::util::command::{CommandError, Console};

#[derive(clap::Args)]
#[command(mut_group("paths", |paths| paths.required(true)))]
#[command(after_help = "Examples:
  kamus reencrypt . --key file:new.key --key file:old.key
  kamus reencrypt . --key file:recovery.key --to eu.pub --to us.pub --to recovery.pub")]
pub struct Args {
    #[command(flatten)]
    paths: PathArgs,

    /// Move to exactly the public keys in this file. It may repeat
    #[arg(long, value_name = "FILE")]
    to: Vec<PathBuf>,

    /// Move each file's values to the public keys of its rule in .kamus.yaml
    #[arg(long, conflicts_with = "to")]
    to_rules: bool,

    /// Make new values for this namespace, a prefix, or several between commas
    #[arg(long, value_name = "NAME")]
    to_namespace: Option<Namespaces>,

    /// Also rewrite the values that have those keys already
    #[arg(long)]
    all: bool,

    /// After a rename, bind each bound value to the name that its Secret has now
    #[arg(long, conflicts_with = "no_render")]
    rebind: bool,

    /// First settle the conflicts that a rotation has left in a merge, a rebase or a revert
    #[arg(long)]
    resolve: bool,

    /// Go ahead with values that seem to be another rule's, or that stop being post-quantum
    #[arg(long)]
    allow_other_key: bool,

    /// Take names and namespaces from each file alone, without running kustomize
    #[arg(long)]
    no_render: bool,

    /// Do everything but write
    #[arg(long)]
    dry_run: bool,

    /// The namespace of manifests that name none. It moves nothing
    #[arg(short, long, value_parser = parse::namespace)]
    namespace: Option<String>,

    /// Also rewrite Kamus's old values in ConfigMaps, which were made for this account
    #[arg(short = 'a', long, value_name = "ACCOUNT", requires = "namespace")]
    service_account: Option<String>,

    #[command(flatten)]
    keys: KeyArgs,

    #[command(flatten)]
    legacy: LegacyArgs,
}

impl Args {
    pub async fn run(self) -> Result<(), CommandError> {
        let cipher = self.cipher().await?;
        let (destination, there) = match public_key::read_all(&self.to)? {
            Some(keys) => (Destination::PublicKeys(keys), "sealed to those public keys"),
            None if self.to_rules => (Destination::Rules, "sealed as their rules say"),
            None => (Destination::FirstKey, "under the first key"),
        };
        let paths = self.paths.all();
        let files = files(&paths, &destination)?;
        let Self { to_namespace, all, dry_run, namespace, service_account, .. } = self;
        let options = Options {
            destination,
            to_namespaces: to_namespace,
            all,
            allows_other_key: self.allow_other_key,
            rebinds: self.rebind,
            resolves: self.resolve,
            dry_run,
            namespace,
            service_account,
            renders: !self.no_render,
            rules: Rules::default(),
        };

        let bar = progress_bar(files.len())?;
        let mut totals = Totals::default();
        reencrypt(&paths, &files, &cipher, &options, |file, outcome| {
            totals.add(&outcome);
            bar.inc(1);
            bar.suspend(|| show(&file.input, &outcome, &options.rules))
        })?;
        bar.finish_and_clear();

        let Totals { values, changed_files, failed_files } = totals;
        let Counts { moved, rewrapped, with_new_claims, kept, left, elsewhere, added, dropped } =
            values;
        let verb = if dry_run { "Would move" } else { "Moved" };
        tell(format_args!(
            "{verb} {moved} value(s) in {changed_files} file(s); {kept} {there} already"
        ));
        if !matches!(options.destination, Destination::FirstKey) {
            for (change, counts) in [("Added to", added), ("Dropped from", dropped)] {
                counts.iter().for_each(|(key, count)| {
                    let names = options.rules.key_names(paths.first().map(AsRef::as_ref));
                    tell(format_args!("{change} {count} value(s): {}", names.annotate(key)))
                });
            }
        }
        if rewrapped > 0 {
            tell(format_args!(
                "{rewrapped} of them keep their fingerprint: only the recipients change"
            ));
        }
        if with_new_claims > 0 {
            tell(format_args!(
                "{with_new_claims} of them get other claims, and so are new values with new fingerprints"
            ));
        }
        if elsewhere > 0 && options.namespace.is_some() && options.to_namespaces.is_none() {
            Terminal.note(&format!(
                "-n moves nothing, so {elsewhere} value(s) keep another namespace. To move them, pass --to-namespace"
            ));
        }
        if left > 0 {
            Terminal.warn(&format!(
                "{left} old value(s) still need Kamus's key. For ConfigMaps, pass their -n \
                 and -a; for others, encrypt them again"
            ));
        }
        match (failed_files, moved + kept + left) {
            (0, 0) => Err(CommandError::failed("found no encrypted value. Check the paths")),
            (0, _) => Ok(()),
            _ => {
                Err(CommandError::failed(format!("{failed_files} file(s) were left as they were")))
            }
        }
    }

    async fn cipher(&self) -> Result<Cipher, CommandError> {
        if self.paths.all().iter().any(|path| path == "-") {
            return Err(CommandError::usage(
                "files are changed in place, so standard input won't do",
            ));
        }
        if let (Some(namespace), Some(account)) = (&self.namespace, &self.service_account) {
            let scope = Scope::new(namespace, account).map_err(CommandError::usage)?;
            scope.account().ok_or_else(|| CommandError::usage("-a needs a name"))?;
        }
        if self.keys.names()?.is_empty() {
            return Err(CommandError::usage(if self.to_rules || !self.to.is_empty() {
                "pass a key that opens the values with --key"
            } else {
                "pass the key to move to with --key, and then the old ones"
            }));
        }
        self.keys.decrypting_cipher(&self.legacy).await
    }
}

fn show(input: &Input, outcome: &FileOutcome, rules: &Rules) -> Result<(), CommandError> {
    for mut diagnostic in outcome.diagnostics.iter().cloned() {
        diagnostic.finding.message =
            rules.key_names(input.path()).annotate(&diagnostic.finding.message);
        report(&diagnostic);
    }
    outcome.notes.iter().for_each(|note| Terminal.note(&format!("{input}: {note}")));
    match outcome.counts.moved {
        0 => Ok(()),
        moved => print(&format!("{input}: {moved} value(s)\n")),
    }
}
