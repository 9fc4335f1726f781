use super::args::keys::OpeningArgs;
use super::args::parse;
use super::args::paths::PathArgs;
use super::terminal::{Terminal, print_secret};
use crate::commands::unseal::Printed;
use crate::document::render::{Format, render};
use crate::repo::manifests::{read_some, unseal};
use crate::util::command::{CommandError, Console};

#[derive(clap::Args)]
#[command(after_help = "Example:\n  kamus unseal db.yaml --key file:kamus.key")]
pub struct Args {
    #[command(flatten)]
    paths: PathArgs,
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
        let paths = self.paths.all();
        if paths.is_empty() && Terminal.is_interactive() {
            return Err(CommandError::usage("name a manifest, or pass one on standard input"));
        }
        let kamus_secrets = read_some(&paths, self.namespace.as_deref(), &Terminal)?;
        let unsealed = unseal(&kamus_secrets, &cipher).await?;
        let printed = kamus_secrets.iter().zip(&unsealed).map(|(from, it)| Printed::new(from, it));
        print_secret(&render(&Vec::from_iter(printed), self.output)?)
    }
}
