//! `kamus exec`: a program with the values of KamusSecrets in its environment.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::io;
use std::path::PathBuf;
use std::process::Command;

use crate::repo::manifests::read_some;
use crate::resource::{KamusSecret, Unsealed};
use crate::types::secret::Plaintext;
use crate::util::command::{CommandError, Console};
use crate::util::text::printable;

/// Linux's limit on `NAME=value`.
const MAX_VARIABLE_BYTES: usize = 128 * 1024 - 1;
/// The variables by which loaders, shells, runtimes and build tools find code to run, or the
/// settings that name it.
const CODE_VARIABLES: &str = "
    PATH PATHEXT COMSPEC HOME USERPROFILE XDG_* LD_* DYLD_* GCONV_PATH GLIBC_TUNABLES LOCPATH
    OPENSSL_CONF OPENSSL_ENGINES OPENSSL_MODULES
    SHELL SHELLOPTS BASHOPTS ENV BASH_ENV BASH_FUNC_* CDPATH IFS PROMPT_COMMAND PS4 ZDOTDIR PSMODULEPATH
    EDITOR VISUAL PAGER BROWSER LESSOPEN SSH_ASKPASS SUDO_ASKPASS KUBECONFIG AWS_CONFIG_FILE
    TAR_OPTIONS RSYNC_RSH HELM_PLUGINS KUBECTL_EXTERNAL_DIFF KUBE_EDITOR SOPS_AGE_KEY_CMD SOPS_GPG_EXEC
    GIT_ASKPASS GIT_CONFIG* GIT_DIR GIT_EDITOR GIT_EXEC_PATH GIT_EXTERNAL_DIFF GIT_PAGER
    GIT_PROXY_COMMAND GIT_SSH GIT_SSH_COMMAND GIT_TEMPLATE_DIR
    NODE_OPTIONS NODE_PATH NPM_CONFIG_* YARN_* BUN_OPTIONS PYTHON* PIP_* UV_* PERL5* PERLLIB
    RUBYLIB RUBYOPT BUNDLE_GEMFILE GEM_HOME GEM_PATH PHPRC PHP_INI_SCAN_DIR LUA_*
    CLASSPATH JAVA_HOME JAVA_OPTS JAVA_TOOL_OPTIONS JDK_JAVA_OPTIONS _JAVA_OPTIONS MAVEN_OPTS GRADLE_OPTS
    DOTNET_STARTUP_HOOKS DOTNET_ROOT CORECLR_* COR_* ERL_* GOENV GOFLAGS GOPROXY GOROOT GOTOOLCHAIN
    CARGO_BUILD_* CARGO_HOME CARGO_TARGET_* RUSTC* RUSTFLAGS RUSTUP_* CC CXX MAKEFILES MAKEFLAGS";

/// The KamusSecrets in `files`, or only those named `name`.
pub fn select(
    files: &[PathBuf],
    namespace: Option<&str>,
    name: Option<&str>,
    console: &dyn Console,
) -> Result<Vec<KamusSecret>, CommandError> {
    let mut kamus_secrets = read_some(files, namespace, console)?;
    kamus_secrets.retain(|it| name.is_none_or(|name| it.metadata.name == name));
    if let Some(name) = name
        && kamus_secrets.is_empty()
    {
        return Err(CommandError::failed(format!("no KamusSecret is named {name}")));
    }
    Ok(kamus_secrets)
}

/// The keys named by `--allow-env` and `--omit`.
pub struct Choices<'a> {
    /// Passed although they choose what code runs.
    pub allowed: &'a [String],
    pub omitted: &'a [String],
}

pub struct Environment(BTreeMap<String, Plaintext>);

impl Environment {
    /// Fails unless every key that is not omitted can be passed.
    pub fn of(secrets: &[Unsealed], choices: &Choices<'_>) -> Result<Self, CommandError> {
        let mut variables = BTreeMap::new();
        let mut problems = Vec::new();
        for Unsealed { spec, data } in secrets {
            for (key, value) in data.iter().filter(|(key, _)| !choices.omitted.contains(key)) {
                let id = &spec.id;
                if let Some(problem) = why_unfit(key, value.expose()) {
                    problems.push(format!("{key} of {id} {problem}. Pass --omit={key}"));
                } else if chooses_code(key) && !choices.allowed.contains(key) {
                    problems.push(format!(
                        "{key} of {id} can choose what code runs, and adding it takes no key. If you \
                         trust it, pass --allow-env={key}; or else --omit={key}"
                    ));
                } else if let Some((other, earlier)) = variables.insert(key, (id, value))
                    && earlier != value
                {
                    problems.push(format!(
                        "{other} and {id} give {key} different values. Choose one with --name"
                    ));
                }
            }
        }
        CommandError::unless_empty(problems)?;
        Ok(Self(
            variables.into_iter().map(|(key, (_, value))| (key.clone(), value.clone())).collect(),
        ))
    }

    /// Returns only if the program cannot start.
    pub fn run(&self, program: &OsString, arguments: &[OsString]) -> CommandError {
        let mut command = Command::new(program);
        let variables =
            self.0.iter().filter_map(|(key, value)| Some((key, as_os_str(value.expose())?)));
        command.args(arguments).envs(variables);
        let error = become_program(&mut command);
        let code = if error.kind() == io::ErrorKind::NotFound { 127 } else { 126 };
        CommandError::NotRun(format!("cannot run {}: {error}", printable(program.display())), code)
    }
}

fn why_unfit(key: &str, value: &[u8]) -> Option<&'static str> {
    if key.len() + 1 + value.len() > MAX_VARIABLE_BYTES {
        Some("is too large for a variable, which holds under 128 KiB")
    } else if value.contains(&0) || as_os_str(value).is_none() {
        Some("has bytes that no variable can hold")
    } else {
        None
    }
}

/// Case is ignored, as it is by Windows and npm.
fn chooses_code(key: &str) -> bool {
    let key = key.to_ascii_uppercase();
    CODE_VARIABLES
        .split_whitespace()
        .any(|name| name.strip_suffix('*').map_or(name == key, |prefix| key.starts_with(prefix)))
}

#[cfg(unix)]
fn as_os_str(value: &[u8]) -> Option<&OsStr> {
    Some(std::os::unix::ffi::OsStrExt::from_bytes(value))
}

#[cfg(not(unix))]
fn as_os_str(value: &[u8]) -> Option<&OsStr> {
    std::str::from_utf8(value).ok().map(OsStr::new)
}

/// The program takes this process's place, so signals and the exit code are its own.
#[cfg(unix)]
fn become_program(command: &mut Command) -> io::Error {
    std::os::unix::process::CommandExt::exec(command)
}

#[cfg(not(unix))]
fn become_program(command: &mut Command) -> io::Error {
    // The console gives Ctrl-C to the program too, and this process must outlast it.
    let _interrupts = tokio::signal::windows::ctrl_c();
    match command.status() {
        Ok(status) => std::process::exit(status.code().unwrap_or(1)),
        Err(error) => error,
    }
}
