use std::ffi::OsString;
use std::path::PathBuf;

use super::args::encrypter::EncrypterArgs;
use super::args::kamus_flags::KamusFlags;
use super::args::parse;
use super::terminal::{Terminal, print, tell};
use crate::command::{CommandError, Console};
use crate::day::Day;
use crate::document::path::ValuePath;
use crate::files::atomic;
use crate::files::input::Input;
use crate::limits;
use crate::repo::defaults;
use crate::repo::seal::saving_mistake;
use crate::repo::set_value::Slot;
use crate::repo::terms::Terms;
use crate::secret::Plaintext;
use crate::text::{printable, shown};

/// Encrypt one value, and print its ciphertext
///
/// The value comes from --secret, --secret-file or standard input, and is taken byte for byte. On a
/// terminal it is asked for, without echo.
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
        let destination = output.or(self.into.as_deref());
        let policy = defaults::policy(destination)?;
        let namespaces = match &self.namespace {
            Some(given) => given.parse().map_err(CommandError::usage)?,
            None => defaults::namespaces(destination)?
                .ok_or_else(|| CommandError::usage("pass --namespace"))?,
        };
        let terms = Terms {
            namespaces,
            account: self.service_account.as_deref().unwrap_or_default(),
            secret: self.bind_name.as_deref(),
            expires_on: self.expires,
        };
        let claims = terms.claims(policy.as_ref())?;
        // Check everything else first, so that nobody types a secret in vain.
        if let Some(path) = output.filter(|path| !self.overwrite && path.exists()) {
            return Err(CommandError::failed(format!(
                "{} exists: pass --overwrite to replace it",
                shown(path)
            )));
        }
        let place = self.into.as_deref().zip(self.path.as_ref());
        let slot = place.map(|(file, path)| Slot::open(file, path, &Terminal)).transpose()?;
        let encrypter = self.encrypter.connect(destination, policy.as_ref()).await?;
        encrypter.check(&claims)?;
        let value = encrypter.encrypt(&claims, &self.value()?).await?;
        match (slot.zip(place), output) {
            (Some((slot, (file, path))), _) => {
                let verb = if slot.fill(&value, &Terminal)? { "replaced" } else { "added" };
                tell(format_args!("{}: {verb} {}", shown(file), printable(path)));
                Ok(())
            }
            (None, Some(path)) => Ok(atomic::write(path, format!("{value}\n").as_bytes())?),
            (None, None) => print(&format!("{value}\n")),
        }
    }

    fn value(&self) -> Result<Plaintext, CommandError> {
        let input = Input::new(self.secret_file.as_deref());
        let value = match &self.secret {
            Some(value) => Plaintext::new(value.as_encoded_bytes()),
            None if input == Input::Stdin && Terminal.is_interactive() => {
                Terminal.ask_hidden("Value to encrypt (hidden): ")?
            }
            None => Plaintext::new(&input.bytes(limits::PLAINTEXT_BYTES)?[..]),
        };
        if let Some(mistake) = saving_mistake(value.expose()) {
            Terminal.warn(&format!("the value {mistake}"));
        }
        match value.expose() {
            [] => Terminal.warn("the value is empty"),
            [.., b'\n'] if !self.ignore_new_line => Terminal.warn(
                "the value ends in a newline, which is encrypted with it. \
                 To leave it out, use `printf %s` in place of `echo`",
            ),
            _ => {}
        }
        Ok(value)
    }
}
