use super::args::encrypter::EncrypterArgs;
use super::args::parse;
use super::args::paths::PathArgs;
use super::terminal::{Terminal, tell};
use crate::commands::edit::{Options, edit};
use crate::repo::rules::Rules;
use crate::types::scope::Namespaces;
use crate::util::command::CommandError;
use crate::util::text::shown;

#[derive(clap::Args)]
#[command(mut_arg("path", |path| path.help("The manifest, which is made if need be")))]
#[command(after_help = "Examples:\n  kamus edit db.yaml\n  kamus edit db.yaml --key file:team.key")]
pub struct Args {
    #[command(flatten)]
    paths: PathArgs,
    /// The KamusSecret, if the file has several or is new [default: the only one, or the file's name]
    #[arg(long, value_parser = parse::name)]
    name: Option<String>,
    /// The namespace, where neither the file nor its rule gives one
    #[arg(short, long)]
    namespace: Option<Namespaces>,
    /// Go ahead although the file's values are under other keys
    #[arg(long)]
    allow_other_key: bool,
    #[command(flatten)]
    encrypter: EncrypterArgs,
}

impl Args {
    pub async fn run(mut self) -> Result<(), CommandError> {
        let file = match &self.paths.all()[..] {
            [file] if file != "-" && !file.is_dir() => file.clone(),
            _ => return Err(CommandError::usage("name one file to edit")),
        };
        let options = Options {
            file,
            name: self.name,
            namespaces: self.namespace,
            allows_other_key: self.allow_other_key,
            cipher: self.encrypter.opener().await?,
            rules: Rules::default(),
        };
        let connect = async |policy: Option<&_>| self.encrypter.connect(policy).await;
        let changes = edit(&options, connect, &Terminal).await?;
        match Vec::from_iter(changes.lines(&options.file)) {
            lines if lines.is_empty() => {
                tell(format_args!("{}: nothing was changed", shown(&options.file)))
            }
            lines => tell(lines.join("\n")),
        }
        Ok(())
    }
}
