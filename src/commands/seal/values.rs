//! The values that `seal` takes from literals, files, .env files and generators.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::json;

use super::generate::{Kind, Recipe, generate};
use crate::document::dotenv::{self, Dialect};
use crate::files::input::Input;
use crate::files::walk::{WalkError, every_entry};
use crate::repo::sealing::inspect::{has_stray_newline, saving_mistake};
use crate::types::limits;
use crate::types::names::{is_data_key, showable_key};
use crate::types::secret::Plaintext;
use crate::util::command::{CommandError, Console};
use crate::util::text::shown;

pub type Values = BTreeMap<String, Plaintext>;

/// Where values come from, other than manifests.
pub struct ValueInputs {
    /// Each is `KEY=VALUE`.
    pub literals: Vec<OsString>,
    /// Each is `[KEY=]PATH`.
    pub files: Vec<String>,
    pub env_files: Vec<PathBuf>,
    pub env_dialect: Option<Dialect>,
    pub recipes: Vec<Recipe>,
    /// For how long a generated certificate is valid.
    pub days: u16,
    pub registry_login: Option<RegistryLogin>,
}

pub struct RegistryLogin {
    pub username: String,
    /// If `None`, the password is read from standard input.
    pub password: Option<String>,
    pub server: Option<String>,
    pub email: Option<String>,
}

/// The public half of a generated key pair, which the user could not read back once it is sealed.
pub type PublicHalves = Vec<(String, String)>;

struct Gathered<'a> {
    values: Values,
    bytes: usize,
    has_read_stdin: bool,
    console: &'a dyn Console,
}

impl ValueInputs {
    pub(super) fn any(&self) -> bool {
        let counts =
            [self.literals.len(), self.files.len(), self.env_files.len(), self.recipes.len()];
        counts != [0; 4] || self.registry_login.is_some()
    }

    pub(super) fn implied_type(&self) -> Option<&'static str> {
        let is_tls =
            |recipe: &Recipe| recipe.key == "tls" && matches!(recipe.kind, Kind::Tls { .. });
        let docker = self.registry_login.as_ref().map(|_| "kubernetes.io/dockerconfigjson");
        docker.or(self.recipes.iter().any(is_tls).then_some("kubernetes.io/tls"))
    }

    /// Generates only `recipes`, which may be a subset of `self.recipes`.
    pub(super) fn gather(
        &self,
        recipes: &[&Recipe],
        console: &dyn Console,
    ) -> Result<(Values, PublicHalves), CommandError> {
        let mut all = Gathered { values: Values::new(), bytes: 0, has_read_stdin: false, console };
        for literal in &self.literals {
            let bytes = literal.as_encoded_bytes();
            let at =
                bytes.iter().position(|&byte| byte == b'=').filter(|&at| bytes[at..] != *b"==");
            let at = at.ok_or_else(|| CommandError::usage("--from-literal takes KEY=VALUE"))?;
            let key = String::from_utf8_lossy(&bytes[..at]);
            let value = Plaintext::new(&bytes[at + 1..]);
            all.warn_of_saving(&key, &value, true);
            all.add(&key, value, "--from-literal")?;
        }
        self.env_files.iter().try_for_each(|path| all.add_env_file(path, self.env_dialect))?;
        self.files.iter().try_for_each(|argument| all.add_path(argument))?;
        if let Some(login) = &self.registry_login {
            let config = login.docker_config(&mut all)?;
            all.add(".dockerconfigjson", config, "--docker-username")?;
        }
        let generated = generate(recipes, self.days)?;
        generated
            .values
            .into_iter()
            .try_for_each(|(key, value)| all.add(&key, value, "--generate"))?;

        Ok((all.values, generated.public))
    }
}

impl RegistryLogin {
    fn docker_config(&self, all: &mut Gathered<'_>) -> Result<Plaintext, CommandError> {
        let user = &self.username;
        let typed = match &self.password {
            Some(password) => Plaintext::new(password.as_bytes()),
            None => all.read(&Input::Stdin, "the registry's password")?,
        };
        // As `docker login --password-stdin` does.
        let password =
            std::str::from_utf8(typed.expose()).unwrap_or_default().trim_end_matches(['\r', '\n']);
        if password.is_empty() || user.is_empty() || user.contains(':') {
            return Err(CommandError::usage(
                "a pull secret needs a password in UTF-8, and a user name without ':'",
            ));
        }
        let mut login = json!({"username": user, "password": password, "auth": STANDARD.encode(format!("{user}:{password}"))});
        if let Some(email) = &self.email {
            login["email"] = json!(email);
        }
        let server = self.server.as_deref().unwrap_or("https://index.docker.io/v1/");
        Ok(Plaintext::new(json!({"auths": {server: login}}).to_string()))
    }
}

impl Gathered<'_> {
    fn add(&mut self, key: &str, value: Plaintext, origin: &str) -> Result<(), CommandError> {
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
        Err(CommandError::failed(format!("{origin}: {problem}")))
    }

    fn add_env_file(&mut self, path: &Path, dialect: Option<Dialect>) -> Result<(), CommandError> {
        let input = self.claim(Input::new(Some(path)))?;
        let parsed = dotenv::parse(&input.text()?, dialect).map_err(|problems| {
            let mut lines: Vec<_> =
                problems.errors.iter().map(|it| format!("{input}: {it}")).collect();
            if problems.has_ambiguity {
                lines.push(
                    "to read it as your other tools do, pass --env-dialect dotenv or kubectl"
                        .into(),
                );
            }
            CommandError::of_all(lines)
        })?;
        for warning in &parsed.warnings {
            self.console.warn(&format!("{input}: {warning}"));
        }
        if parsed.variables.is_empty() {
            return Err(CommandError::failed(format!("{input} holds no KEY=VALUE")));
        }
        let add = |one: dotenv::Variable| {
            self.add(&one.key, one.value, &format!("{input}: line {}", one.line))
        };
        parsed.variables.into_iter().try_for_each(add)
    }

    fn add_path(&mut self, argument: &str) -> Result<(), CommandError> {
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
            return Err(CommandError::failed(format!(
                "--from-file: the file for {key} doesn't exist. For a value, use --from-literal"
            )));
        }
        let value = self.read(&Input::new(Some(path.as_ref())), &showable_key(key))?;
        if path == "-" && matches!(value.expose(), [] | [.., b'\n']) {
            self.console.warn(&format!(
                "the value of {} is empty or ends in a newline, and is sealed as it is",
                showable_key(key)
            ));
        }
        self.warn_of_saving(key, &value, path != "-");
        self.add(key, value, "--from-file")
    }

    fn add_folder(&mut self, folder: &str) -> Result<(), CommandError> {
        let before = self.values.len();
        for entry in every_entry(folder.as_ref()).max_depth(Some(1)).build() {
            match entry.map_err(WalkError::from)?.into_path() {
                path if *path == *folder => {}
                path if path.is_file() => self.add_file(&path)?,
                path => {
                    self.console.note(&format!("skipped {}, which is not a file", shown(&path)))
                }
            }
        }
        if self.values.len() == before {
            return Err(CommandError::failed(format!("{folder} holds no file")));
        }
        Ok(())
    }

    fn add_file(&mut self, path: &Path) -> Result<(), CommandError> {
        if path == "-" {
            return Err(CommandError::usage("standard input needs a key: --from-file KEY=-"));
        }
        let key = path.file_name().unwrap_or_default().to_string_lossy();
        let value = self.read(&Input::File(path.into()), &key)?;
        self.warn_of_saving(&key, &value, true);
        self.add(&key, value, &shown(path))
    }

    fn warn_of_saving(&self, key: &str, value: &Plaintext, minds_newline: bool) {
        let newline = "ends in a newline, which is encrypted with it. To leave it out, write it with `printf %s`";
        if let Some(mistake) = saving_mistake(value.expose())
            .or((minds_newline && has_stray_newline(value)).then_some(newline))
        {
            self.console.warn(&format!("the value of {} {mistake}", showable_key(key)));
        }
    }

    fn read(&mut self, input: &Input, what: &str) -> Result<Plaintext, CommandError> {
        if *input == Input::Stdin && self.console.is_interactive() {
            return self.console.ask_hidden(&format!("Type {what} (hidden): "));
        }
        let bytes = self.claim(input.clone())?.bytes(limits::PLAINTEXT_BYTES)?;
        Ok(Plaintext::new(&bytes[..]))
    }

    /// A second reader of standard input would get an empty value.
    fn claim(&mut self, input: Input) -> Result<Input, CommandError> {
        let is_stdin = input.path().is_none_or(|path| path == "/dev/stdin");
        if is_stdin && std::mem::replace(&mut self.has_read_stdin, true) {
            return Err(CommandError::usage("only one source can be standard input"));
        }
        Ok(input)
    }
}
