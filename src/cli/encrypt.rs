use std::ffi::OsString;
use std::path::PathBuf;

use super::args::encrypter::EncrypterArgs;
use super::args::kamus_flags::KamusFlags;
use super::args::parse;
use super::terminal::{Terminal, print, tell};
use crate::commands::encrypt::{Destination, Options, Output, encrypt};
use crate::document::path::ValuePath;
use crate::files::input::Input;
use crate::repo::rules::Policy;
use crate::types::day::Day;
use crate::util::command::CommandError;

#[derive(clap::Args)]
#[command(after_help = "Examples:
  printf %s 'hunter2' | kamus encrypt -n shop --key file:kamus.key
  kamus encrypt -n shop --into values.yaml --path db.password")]
pub struct Args {
    /// The namespace in which the value will open, a prefix such as 'preview-*', or several between commas
    #[arg(short, long)]
    namespace: Option<String>,
    /// Let it open only for this service account
    #[arg(short = 'a', long, value_name = "ACCOUNT")]
    service_account: Option<String>,
    /// Let it open only into the Secret of this name
    #[arg(long, value_name = "NAME", value_parser = parse::name)]
    bind_name: Option<String>,
    /// Record when the secret expires: a day such as 2027-06-30, or 90d. It still opens after that
    #[arg(long, value_name = "DAY", value_parser = parse::expiry)]
    expires: Option<Day>,
    /// The value. Other users of this machine, and your shell's history, can see it here
    #[arg(short, long, value_name = "VALUE", allow_hyphen_values = true)]
    secret: Option<OsString>,
    /// A file that holds the value, or - for standard input
    #[arg(
        short = 'f',
        long,
        visible_alias = "file",
        value_name = "FILE",
        conflicts_with = "secret"
    )]
    secret_file: Option<PathBuf>,
    /// Don't warn of a newline at the value's end
    #[arg(short, long)]
    ignore_new_line: bool,
    /// Write the ciphertext to this file, and not to standard output
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Let --output replace a file that exists
    #[arg(short = 'O', long)]
    overwrite: bool,
    /// Put the ciphertext at --path in this YAML or JSON file, and leave the rest of it alone
    #[arg(long, value_name = "FILE", requires = "path", conflicts_with_all = ["output", "overwrite"])]
    into: Option<PathBuf>,
    /// Where in that file, such as db.users[0].password
    #[arg(long, requires = "into")]
    path: Option<ValuePath>,
    /// Go ahead although the value that it replaces is under other keys
    #[arg(long)]
    allow_other_key: bool,
    #[command(flatten)]
    kamus_flags: KamusFlags,
    #[command(flatten)]
    encrypter: EncrypterArgs,
}

impl Args {
    pub fn edits_a_file(&self) -> bool {
        self.into.is_some()
    }

    pub async fn run(self) -> Result<(), CommandError> {
        self.kamus_flags.check()?;
        let output = self.output.as_deref().filter(|path| *path != "-");
        let destination = match (self.into.as_deref().zip(self.path.as_ref()), output) {
            (Some((file, path)), _) => Destination::Place(file, path),
            (None, Some(file)) => Destination::File { file, may_overwrite: self.overwrite },
            (None, None) => Destination::Caller,
        };
        let options = Options {
            namespaces: self.namespace.as_deref(),
            account: self.service_account.as_deref().unwrap_or_default(),
            secret: self.bind_name.as_deref(),
            expires_on: self.expires,
            value: self.secret.as_deref(),
            input: Input::new(self.secret_file.as_deref()),
            ignores_newline: self.ignore_new_line,
            allows_other_key: self.allow_other_key,
            destination,
        };
        let connect = async |policy: Option<&Policy>| self.encrypter.connect(policy).await;
        match encrypt(&options, connect, &Terminal).await? {
            Output::Ciphertext(line) => return print(&line),
            Output::Edited(what) => tell(what),
            Output::Written => {}
        }
        Ok(())
    }
}
