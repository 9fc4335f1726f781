use std::ffi::OsString;
use std::path::PathBuf;

use super::args::keys::OpeningArgs;
use super::args::parse;
use super::terminal::Terminal;
use crate::command::{CommandError, Console};
use crate::files::input::Input;
use crate::repo::exec::Environment;
use crate::repo::unseal::{read, unseal};

/// Run a program with the values of KamusSecrets in its environment
///
/// Nothing is written to disk. Signals and the exit code are the program's own.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  kamus exec -f db.yaml --key file:dev.key -- npm start")]
pub struct Args {
    /// YAML or JSON manifests, or - for standard input. It may repeat
    #[arg(short, long, required = true)]
    file: Vec<PathBuf>,
    /// Take only the KamusSecret of this name
    #[arg(long, value_parser = parse::name)]
    name: Option<String>,
    /// The namespace of manifests that name none
    #[arg(short, long, value_parser = parse::namespace)]
    namespace: Option<String>,
    #[command(flatten)]
    opening: OpeningArgs,
    /// The program and its arguments
    #[arg(last = true, required = true, value_name = "COMMAND")]
    command: Vec<OsString>,
}

impl Args {
    pub async fn run(mut self) -> Result<(), CommandError> {
        let cipher = self.opening.cipher().await?;
        let mut kamus_secrets = Vec::new();
        for file in &self.file {
            kamus_secrets.extend(read(
                &Input::new(Some(file)),
                self.namespace.as_deref(),
                &Terminal,
            )?);
        }
        if let Some(name) = &self.name {
            kamus_secrets.retain(|it| it.metadata.name == *name);
            if kamus_secrets.is_empty() {
                return Err(CommandError::failed(format!("no KamusSecret is named {name}")));
            }
        }
        let environment = Environment::of(&unseal(&kamus_secrets, &cipher).await?)?;
        environment.warnings.iter().for_each(|warning| Terminal.warn(warning));
        Err(environment.run(&self.command.remove(0), &self.command))
    }
}
