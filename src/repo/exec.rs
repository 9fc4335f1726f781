//! `kamus exec`: a program with the values of KamusSecrets in its environment.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::io;
use std::path::PathBuf;
use std::process::Command;

use zeroize::Zeroizing;

use super::unseal::read;
use crate::command::{CommandError, Console};
use crate::files::input::Input;
use crate::resource::{KamusSecret, Unsealed};
use crate::text::printable;

/// Linux's limit on `NAME=value`.
const MAX_VARIABLE_BYTES: usize = 128 * 1024 - 1;

/// The KamusSecrets in `files`, or only those named `name`.
pub fn select(
    files: &[PathBuf],
    namespace: Option<&str>,
    name: Option<&str>,
    console: &dyn Console,
) -> Result<Vec<KamusSecret>, CommandError> {
    let mut kamus_secrets = Vec::new();
    for file in files {
        kamus_secrets.extend(read(&Input::new(Some(file)), namespace, console)?);
    }
    kamus_secrets.retain(|it| name.is_none_or(|name| it.metadata.name == name));
    match name.filter(|_| kamus_secrets.is_empty()) {
        Some(name) => Err(CommandError::failed(format!("no KamusSecret is named {name}"))),
        None => Ok(kamus_secrets),
    }
}

#[derive(Default)]
pub struct Environment {
    variables: BTreeMap<String, Zeroizing<String>>,
    /// Each names a key that was left out, and why.
    pub warnings: Vec<String>,
}

impl Environment {
    /// Fails if two Secrets disagree on a key.
    pub fn of(secrets: &[Unsealed]) -> Result<Self, CommandError> {
        let mut environment = Self::default();
        let mut origins = BTreeMap::new();
        for Unsealed { spec, data } in secrets {
            for (key, value) in data {
                match as_variable(key, value.expose()) {
                    Ok(text) => environment.variables.insert(key.clone(), text.to_owned().into()),
                    Err(problem) => {
                        environment
                            .warnings
                            .push(format!("left out {key} of {}: {problem}", spec.id));
                        continue;
                    }
                };
                if let Some((other, _)) =
                    origins.insert(key, (&spec.id, value)).filter(|it| it.1 != value)
                {
                    return Err(CommandError::failed(format!(
                        "{other} and {} give {key} different values. Choose one with --name",
                        spec.id
                    )));
                }
            }
        }
        Ok(environment)
    }

    /// It returns only if the program cannot start.
    pub fn run(&self, program: &OsString, arguments: &[OsString]) -> CommandError {
        let mut command = Command::new(program);
        command.args(arguments).envs(self.variables.iter().map(|(key, value)| (key, &**value)));
        let error = become_program(&mut command);
        let code = if error.kind() == io::ErrorKind::NotFound { 127 } else { 126 };
        CommandError::NotRun(format!("cannot run {}: {error}", printable(program.display())), code)
    }
}

fn as_variable<'a>(key: &str, value: &'a [u8]) -> Result<&'a str, &'static str> {
    let is_name = !key.starts_with(|c: char| c.is_ascii_digit()) && !key.contains(['-', '.']);
    match std::str::from_utf8(value) {
        _ if !is_name => {
            Err("a variable's name has only letters, digits and '_', and no digit first")
        }
        _ if key.len() + 1 + value.len() > MAX_VARIABLE_BYTES => {
            Err("a variable holds under 128 KiB")
        }
        Ok(text) if !text.contains('\0') => Ok(text),
        _ => Err("a variable holds only text, with no NUL"),
    }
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
