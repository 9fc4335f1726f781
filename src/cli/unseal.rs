use std::io::IsTerminal;
use std::path::PathBuf;

use super::args::keys::OpeningArgs;
use super::error::CliError;
use super::tell;
use crate::document::objects;
use crate::document::render::{Format, render};
use crate::files::input::Input;
use crate::resource::Sealed;

/// Decrypt KamusSecrets and print them as Secrets, with no cluster
#[derive(clap::Args)]
#[command(after_help = "Example:\n  kamus unseal -f db.yaml --key file:kamus.key")]
pub struct Args {
    /// YAML or JSON manifests, or - for standard input, which is the default
    #[arg(short, long)]
    file: Option<PathBuf>,
    /// The namespace of manifests that name none
    #[arg(short, long, value_parser = super::namespace)]
    namespace: Option<String>,
    /// The format of the Secrets
    #[arg(short, long, value_name = "FORMAT", default_value = "yaml")]
    output: Format,
    #[command(flatten)]
    opening: OpeningArgs,
}

impl Args {
    pub async fn run(self) -> Result<(), CliError> {
        let cipher = self.opening.cipher().await?;
        if self.file.is_none() && std::io::stdin().is_terminal() {
            return Err(CliError::misuse("pass a manifest with -f FILE, or on standard input"));
        }
        let input = Input::new(self.file.as_deref());
        let namespace = super::defaults::namespace_of_manifests(self.namespace.as_deref(), &input)?;
        let found = objects::read(&input, namespace.as_deref())?;
        if found.kamus_secrets.is_empty() {
            return Err(CliError::failed(format!("{input} holds no KamusSecret")));
        }
        if found.others > 0 {
            tell(format_args!("note: skipped {} object(s) of other kinds", found.others));
        }

        let (mut secrets, mut failures) = (Vec::new(), Vec::new());
        for manifest in &found.kamus_secrets {
            match Sealed::unseal(manifest, &cipher).await {
                Ok(unsealed) => secrets.push(unsealed.to_secret()),
                Err(failure) => failures.push(format!("KamusSecret {}: {failure}", manifest.id())),
            }
        }
        // All or none: piped into kubectl, half a result would look like a whole one.
        CliError::unless_empty(failures)?;
        super::print(&render(&secrets, self.output)?)
    }
}
