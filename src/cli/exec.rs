use std::ffi::OsString;

use super::args::keys::OpeningArgs;
use super::args::parse;
use super::args::paths::PathArgs;
use super::terminal::Terminal;
use crate::commands::exec::{Choices, Environment, select};
use crate::repo::manifests::unseal;
use crate::util::command::CommandError;

#[derive(clap::Args)]
#[command(mut_group("paths", |paths| paths.required(true)))]
#[command(after_help = "Example:\n  kamus exec db.yaml --key file:dev.key -- npm start")]
pub struct Args {
    #[command(flatten)]
    paths: PathArgs,
    /// Take only the KamusSecret of this name
    #[arg(long, value_parser = parse::name)]
    name: Option<String>,
    /// The namespace of manifests that name none
    #[arg(short, long, value_parser = parse::namespace)]
    namespace: Option<String>,
    /// Pass this key although it can choose what code runs, as PATH can. It may repeat
    #[arg(long, value_name = "KEY")]
    allow_env: Vec<String>,
    /// Leave this key out. It may repeat
    #[arg(long, value_name = "KEY")]
    omit: Vec<String>,
    #[command(flatten)]
    opening: OpeningArgs,
    /// The program and its arguments
    #[arg(last = true, required = true, value_name = "COMMAND")]
    command: Vec<OsString>,
}

impl Args {
    pub async fn run(mut self) -> Result<(), CommandError> {
        let cipher = self.opening.cipher().await?;
        let (namespace, name) = (self.namespace.as_deref(), self.name.as_deref());
        let kamus_secrets = select(&self.paths.all(), namespace, name, &Terminal)?;
        let choices = Choices { allowed: &self.allow_env, omitted: &self.omit };
        let environment = Environment::of(&unseal(&kamus_secrets, &cipher).await?, &choices)?;
        Err(environment.run(&self.command.remove(0), &self.command))
    }
}
