use std::path::PathBuf;

use super::args::keys::OpeningArgs;
use super::args::parse;
use super::terminal::{Terminal, print_secret};
use crate::commands::unseal::Printed;
use crate::document::render::{Format, render};
use crate::files::input::Input;
use crate::repo::manifests::{read_some, unseal};
use crate::util::command::{CommandError, Console};

#[derive(clap::Args)]
#[command(after_help = "Example:\n  kamus unseal -f db.yaml --key file:kamus.key")]
pub struct Args {
    /// YAML or JSON manifests, or - for standard input, which is the default
    #[arg(short, long)]
    file: Option<PathBuf>,
    /// The namespace of manifests that name none
    #[arg(short, long, value_parser = parse::namespace)]
    namespace: Option<String>,
    /// The format of the Secrets
    #[arg(short, long, value_name = "FORMAT", default_value = "yaml")]
    output: Format,
    #[command(flatten)]
    opening: OpeningArgs,
}

impl Args {
    pub async fn run(self) -> Result<(), CommandError> {
        let cipher = self.opening.cipher().await?;
        if self.file.is_none() && Terminal.is_interactive() {
            return Err(CommandError::usage("pass a manifest with -f FILE, or on standard input"));
        }
        let input = Input::new(self.file.as_deref());
        let kamus_secrets = read_some(&input, self.namespace.as_deref(), &Terminal)?;
        let unsealed = unseal(&kamus_secrets, &cipher).await?;
        let printed = kamus_secrets.iter().zip(&unsealed).map(|(from, it)| Printed::new(from, it));
        print_secret(&render(&Vec::from_iter(printed), self.output)?)
    }
}
