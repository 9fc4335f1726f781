//! The values that `seal` takes from flags.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::io::IsTerminal;
use std::path::{Path, PathBuf};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::json;

use crate::cli::error::CliError;
use crate::cli::{prompt, tell};
use crate::document::dotenv;
use crate::document::objects::ManifestError;
use crate::files::input::Input;
use crate::limits;
use crate::names::{is_data_key, showable_key};
use crate::repo::seal::generate::{Kind, Recipe, generate};
use crate::secret::Plaintext;

pub type Values = BTreeMap<String, Plaintext>;

#[derive(clap::Args)]
#[command(next_help_heading = "Values")]
pub struct ValueArgs {
    /// A key and its value, which your shell's history can keep. It may repeat
    #[arg(long, value_name = "KEY=VALUE")]
    from_literal: Vec<OsString>,

    /// A file's bytes, or each file in a folder. KEY=- reads standard input, or asks. It may repeat
    #[arg(long, value_name = "[KEY=]PATH")]
    from_file: Vec<String>,

    /// The variables of a .env file, with nothing expanded. It may repeat
    #[arg(long, value_name = "FILE")]
    from_env_file: Vec<PathBuf>,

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

#[derive(Default)]
struct Gathered {
    values: Values,
    bytes: usize,
    has_read_stdin: bool,
}

impl ValueArgs {
    pub fn any(&self) -> bool {
        let counts = [
            self.from_literal.len(),
            self.from_file.len(),
            self.from_env_file.len(),
            self.generate.len(),
        ];
        counts != [0; 4] || self.docker_username.is_some()
    }

    pub fn recipes(&self) -> Vec<&Recipe> {
        self.generate.iter().collect()
    }

    pub fn implied_type(&self) -> Option<&'static str> {
        let is_tls =
            |recipe: &Recipe| recipe.key == "tls" && matches!(recipe.kind, Kind::Tls { .. });
        let docker = self.docker_username.as_ref().map(|_| "kubernetes.io/dockerconfigjson");
        docker.or(self.generate.iter().any(is_tls).then_some("kubernetes.io/tls"))
    }

    /// The values, with those of `recipes`, and the public halves to show once they are saved.
    pub fn gather(&self, recipes: &[&Recipe]) -> Result<(Values, Vec<String>), CliError> {
        let mut all = Gathered::default();
        for literal in &self.from_literal {
            let bytes = literal.as_encoded_bytes();
            let at =
                bytes.iter().position(|&byte| byte == b'=').filter(|&at| bytes[at..] != *b"==");
            let at = at.ok_or_else(|| CliError::misuse("--from-literal takes KEY=VALUE"))?;
            all.add(
                &String::from_utf8_lossy(&bytes[..at]),
                Plaintext::new(&bytes[at + 1..]),
                "--from-literal",
            )?;
        }
        self.from_env_file.iter().try_for_each(|path| all.add_env_file(path))?;
        self.from_file.iter().try_for_each(|argument| all.add_path(argument))?;
        if let Some(user) = &self.docker_username {
            let config = self.docker_config(user, &mut all)?;
            all.add(".dockerconfigjson", config, "--docker-username")?;
        }
        let generated = generate(recipes, self.days.unwrap_or(365))?;
        generated
            .values
            .into_iter()
            .try_for_each(|(key, value)| all.add(&key, value, "--generate"))?;

        let show = |(key, text): &(String, String)| format!("{key}:\n{}", text.trim_end());
        Ok((all.values, generated.public.iter().map(show).collect()))
    }

    fn docker_config(&self, user: &str, all: &mut Gathered) -> Result<Plaintext, CliError> {
        let typed = match &self.docker_password {
            Some(password) => Plaintext::new(password.as_bytes()),
            None => all.read(&Input::Stdin, "the registry's password")?,
        };
        // As `docker login --password-stdin` does.
        let password =
            std::str::from_utf8(typed.expose()).unwrap_or_default().trim_end_matches(['\r', '\n']);
        if password.is_empty() || user.is_empty() || user.contains(':') {
            return Err(CliError::misuse(
                "a pull secret needs a password in UTF-8, and a user name without ':'",
            ));
        }
        let mut login = json!({"username": user, "password": password, "auth": STANDARD.encode(format!("{user}:{password}"))});
        if let Some(email) = &self.docker_email {
            login["email"] = json!(email);
        }
        let server = self.docker_server.as_deref().unwrap_or("https://index.docker.io/v1/");
        Ok(Plaintext::new(json!({"auths": {server: login}}).to_string()))
    }
}

impl Gathered {
    fn add(&mut self, key: &str, value: Plaintext, origin: &str) -> Result<(), CliError> {
        self.bytes += value.expose().len();
        let problem = if !is_data_key(key) {
            format!(
                "\"{}\" is not a valid key. Use letters, digits, '-', '_' and '.'",
                showable_key(key)
            )
        } else if self.values.insert(key.into(), value).is_some() {
            format!("the key {key} is given twice; remove one")
        } else if self.bytes > limits::PLAINTEXT_BYTES {
            format!(
                "the values add up to more than a Secret's limit of {}",
                limits::describe(limits::PLAINTEXT_BYTES)
            )
        } else {
            return Ok(());
        };
        Err(CliError::failed(format!("{origin}: {problem}")))
    }

    fn add_env_file(&mut self, path: &Path) -> Result<(), CliError> {
        let input = self.claim(Input::new(Some(path)))?;
        let parsed = dotenv::parse(&input.text()?)
            .map_err(|diagnostic| ManifestError::Invalid(input.clone(), diagnostic))?;
        parsed
            .warnings
            .iter()
            .for_each(|warning| tell(format_args!("warning: {input}: {warning}")));
        if parsed.variables.is_empty() {
            return Err(CliError::failed(format!("{input} holds no KEY=VALUE")));
        }
        let add = |one: dotenv::Variable| {
            self.add(&one.key, one.value, &format!("{input}: line {}", one.line))
        };
        parsed.variables.into_iter().try_for_each(add)
    }

    fn add_path(&mut self, argument: &str) -> Result<(), CliError> {
        let Some((key, path)) = argument.split_once('=').filter(|_| !Path::new(argument).exists())
        else {
            return if Path::new(argument).is_dir() {
                self.add_folder(argument)
            } else {
                self.add_file(argument.as_ref())
            };
        };
        // What follows `=` may be a value, typed under the wrong flag.
        if path != "-" && !Path::new(path).exists() {
            let key = showable_key(key);
            return Err(CliError::failed(format!(
                "--from-file: the file for {key} doesn't exist. For a value, use --from-literal"
            )));
        }
        let value = self.read(&Input::new(Some(path.as_ref())), &showable_key(key))?;
        if path == "-" && matches!(value.expose(), [] | [.., b'\n']) {
            tell(format_args!(
                "warning: the value of {} is empty or ends in a newline, and is sealed as it is",
                showable_key(key)
            ));
        }
        self.add(key, value, "--from-file")
    }

    fn add_folder(&mut self, folder: &str) -> Result<(), CliError> {
        let before = self.values.len();
        for entry in walkdir::WalkDir::new(folder).min_depth(1).max_depth(1).sort_by_file_name() {
            match entry?.into_path() {
                path if path.is_file() => self.add_file(&path)?,
                path => tell(format_args!("note: skipped {}, which is not a file", path.display())),
            }
        }
        if self.values.len() == before {
            return Err(CliError::failed(format!("{folder} holds no file")));
        }
        Ok(())
    }

    fn add_file(&mut self, path: &Path) -> Result<(), CliError> {
        if path == "-" {
            return Err(CliError::misuse("standard input needs a key: --from-file KEY=-"));
        }
        let key = path.file_name().unwrap_or_default().to_string_lossy();
        let value = self.read(&Input::File(path.into()), &key)?;
        self.add(&key, value, &path.display().to_string())
    }

    fn read(&mut self, input: &Input, what: &str) -> Result<Plaintext, CliError> {
        if *input == Input::Stdin && std::io::stdin().is_terminal() {
            return prompt::hidden_line(&format!("Type {what} (hidden): "));
        }
        let bytes = self.claim(input.clone())?.bytes(limits::PLAINTEXT_BYTES)?;
        Ok(Plaintext::new(&bytes[..]))
    }

    /// A second reader of standard input would get an empty value.
    fn claim(&mut self, input: Input) -> Result<Input, CliError> {
        let is_stdin = input.path().is_none_or(|path| path == "/dev/stdin");
        if is_stdin && std::mem::replace(&mut self.has_read_stdin, true) {
            return Err(CliError::misuse("only one source can be standard input"));
        }
        Ok(input)
    }
}
