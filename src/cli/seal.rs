use std::ffi::OsString;
use std::path::PathBuf;

use super::args::encrypter::EncrypterArgs;
use super::args::parse;
use super::args::paths::PathArgs;
use super::terminal::{Terminal, print, tell};
use crate::commands::seal::{Options, Output, Recipe, RegistryLogin, ValueInputs, seal};
use crate::document::dotenv::Dialect;
use crate::document::render::Format;
use crate::repo::rules::Rules;
use crate::types::day::Day;
use crate::types::scope::Namespaces;
use crate::util::command::CommandError;
use crate::util::text::shown;

#[derive(clap::Args)]
#[command(mut_arg("path", |path| path.help("Files and folders of Secrets. With no other source, standard input is read")))]
#[command(mut_group("paths", |paths| paths.conflicts_with("ValueArgs")))]
#[command(after_help = "Examples:
  kamus seal -n shop --name db --from-env-file .env --generate token=hex > db.yaml
  kubectl get secrets -n shop -o yaml | kamus seal > secrets.yaml
  kamus seal --into db.yaml --from-file tls.key --remove token")]
pub struct Args {
    #[command(flatten)]
    paths: PathArgs,

    /// The KamusSecret's name
    #[arg(long, value_parser = parse::name)]
    name: Option<String>,

    /// The namespace, where a manifest names none. A prefix such as 'preview-*', or several between
    /// commas, widens the scope
    #[arg(short, long)]
    namespace: Option<Namespaces>,

    /// Let the values open only for this service account
    #[arg(short = 'a', long, value_name = "ACCOUNT")]
    service_account: Option<String>,

    /// Let the values open only into a Secret of this one's name
    #[arg(long)]
    bind_name: bool,

    /// Record when the secrets expire: a day such as 2027-06-30, or 90d. They still open after that
    #[arg(long, value_name = "DAY", value_parser = parse::expiry)]
    expires: Option<Day>,

    /// The Secret's type
    #[arg(long = "type", value_name = "TYPE")]
    secret_type: Option<String>,

    /// The format of the result [default: yaml, or json for a new FILE.json]
    #[arg(short, long, value_name = "FORMAT")]
    output: Option<Format>,

    /// Add or replace keys in this file, which is made if need be, and leave the rest of it alone
    #[arg(long, value_name = "FILE", help_heading = "Editing")]
    into: Option<PathBuf>,

    /// Drop a key. It may repeat
    #[arg(long, value_name = "KEY", requires = "into", help_heading = "Editing")]
    remove: Vec<String>,

    /// Let --generate replace this key. It may repeat
    #[arg(long, value_name = "KEY", requires = "into", help_heading = "Editing")]
    regenerate: Vec<String>,

    /// Of the given values, take only those whose keys the file has already
    #[arg(long, requires = "into", help_heading = "Editing")]
    replace_only: bool,

    /// Go ahead although the file's values are under other keys
    #[arg(long, requires = "into", help_heading = "Editing")]
    allow_other_key: bool,

    #[command(flatten)]
    values: ValueArgs,

    #[command(flatten)]
    encrypter: EncrypterArgs,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Values")]
struct ValueArgs {
    /// A key and its value, which your shell's history can keep. It may repeat
    #[arg(long, value_name = "KEY=VALUE")]
    from_literal: Vec<OsString>,

    /// A file's bytes, or each file in a folder. KEY=- reads standard input, or asks. It may repeat
    #[arg(long, value_name = "[KEY=]PATH")]
    from_file: Vec<String>,

    /// The variables of a .env file, with nothing expanded. It may repeat
    #[arg(long, value_name = "FILE")]
    from_env_file: Vec<PathBuf>,

    /// Read those files as the dotenv libraries do, or as kubectl does, where the two differ
    #[arg(long, value_name = "DIALECT", requires = "from_env_file")]
    env_dialect: Option<Dialect>,

    /// A new value: password[:LENGTH], hex[:BYTES] or base64[:BYTES]; rsa[:BITS], ed25519 or ssh,
    /// which add KEY.pub; ca[:NAME] or tls:HOST[,HOST…], which make KEY.crt and KEY.key;
    /// htpasswd:USER, which adds KEY.password. It may repeat
    #[arg(long, value_name = "KEY=KIND")]
    generate: Vec<Recipe>,

    /// For how many days a generated tls certificate is valid [default: 365]
    #[arg(long, requires = "generate", value_parser = clap::value_parser!(u16).range(1..=36500))]
    days: Option<u16>,

    /// Make a pull secret for this user, as `kubectl create secret docker-registry` does
    #[arg(long, value_name = "USER")]
    docker_username: Option<String>,

    /// Without it, the password is read from standard input, or asked for
    #[arg(long, value_name = "PASSWORD", requires = "docker_username", allow_hyphen_values = true)]
    docker_password: Option<String>,

    /// The registry [default: Docker Hub]
    #[arg(long, value_name = "SERVER", requires = "docker_username")]
    docker_server: Option<String>,

    /// An address to store with the login
    #[arg(long, value_name = "ADDRESS", requires = "docker_username")]
    docker_email: Option<String>,
}

impl Args {
    pub fn edits_a_file(&self) -> bool {
        self.into.is_some()
    }

    pub async fn run(self) -> Result<(), CommandError> {
        let options = Options {
            manifests: self.paths.all(),
            values: self.values.into(),
            name: self.name,
            namespaces: self.namespace,
            bind_name: self.bind_name,
            expires_on: self.expires,
            service_account: self.service_account,
            secret_type: self.secret_type,
            format: self.output,
            into: self.into,
            remove: self.remove,
            regenerate: self.regenerate,
            replace_only: self.replace_only,
            allow_other_key: self.allow_other_key,
            rules: Rules::default(),
        };
        let connect = async |policy: Option<&_>| self.encrypter.connect(policy).await;
        let (output, public_halves) = seal(&options, connect, &Terminal).await?;
        match output {
            Output::Manifests(text) => print(&text)?,
            Output::Created(file) => tell(format_args!("Created {}", shown(file))),
            Output::Edited(file, changes) => changes.lines(file).for_each(tell),
        }
        for (key, text) in public_halves {
            tell(format_args!("{key}:\n{}", text.trim_end()));
        }
        Ok(())
    }
}

impl From<ValueArgs> for ValueInputs {
    fn from(args: ValueArgs) -> Self {
        Self {
            literals: args.from_literal,
            files: args.from_file,
            env_files: args.from_env_file,
            env_dialect: args.env_dialect,
            recipes: args.generate,
            days: args.days.unwrap_or(365),
            registry_login: args.docker_username.map(|username| RegistryLogin {
                username,
                password: args.docker_password,
                server: args.docker_server,
                email: args.docker_email,
            }),
        }
    }
}
