use std::path::PathBuf;

use super::args::keys::OpeningArgs;
use super::args::parse;
use super::terminal::{Terminal, print_secret};
use crate::commands::decrypt::decrypt;
use crate::files::input::Input;
use crate::types::scope::Scope;
use crate::util::command::{CommandError, Console};

#[derive(clap::Args)]
#[command(after_help = "Example:\n  kamus decrypt -f token.enc --key file:kamus.key > token")]
pub struct Args {
    /// A file that holds the ciphertext, or - for standard input, which is the default
    #[arg(short, long)]
    file: Option<PathBuf>,
    /// Fail unless it opens in this namespace. An old value from Kamus needs it
    #[arg(short, long, value_parser = parse::namespace)]
    namespace: Option<String>,
    /// And for this service account
    #[arg(short = 'a', long, value_name = "ACCOUNT", requires = "namespace")]
    service_account: Option<String>,
    #[command(flatten)]
    opening: OpeningArgs,
}

impl Args {
    pub async fn run(self) -> Result<(), CommandError> {
        let account = self.service_account.unwrap_or_default();
        let scope = self.namespace.map(|namespace| Scope::of_reader(&namespace, &account));
        let scope = scope.transpose().map_err(CommandError::usage)?;
        let cipher = self.opening.cipher().await?;
        if self.file.is_none() && Terminal.is_interactive() {
            return Err(CommandError::usage(
                "pass a ciphertext with -f FILE, or on standard input",
            ));
        }
        print_secret(
            decrypt(&Input::new(self.file.as_deref()), scope.as_ref(), &cipher).await?.expose(),
        )
    }
}
