//! What `.kamus.yaml` says about a file. Version 1 is read only for what no flag has given.

use std::path::Path;

use super::config::{Config, Policy, Ruling};
use crate::command::{CommandError, Console};
use crate::envelope::PublicKeys;
use crate::files::input::{FileError, Input};
use crate::scope::Namespaces;
use crate::text::shown;

/// Standard input and output count as a file in the current folder.
pub(super) fn location(file: Option<&Path>) -> &Path {
    file.unwrap_or(Path::new("-"))
}

pub fn namespaces(file: Option<&Path>) -> Result<Option<Namespaces>, FileError> {
    Ok(Config::above(location(file))?.and_then(|config| config.namespaces(location(file))))
}

/// Returns the default namespace for the manifests in `input`. A prefix or a list in `.kamus.yaml`
/// is ignored, since it doesn't say where they will be applied.
pub fn namespace_of_manifests(
    given: Option<&str>,
    input: &Input,
) -> Result<Option<String>, FileError> {
    match (given, input.path()) {
        (None, Some(file)) => {
            Ok(namespaces(Some(file))?.as_ref().and_then(Namespaces::name).map(String::from))
        }
        _ => Ok(given.map(String::from)),
    }
}

/// Returns the public keys for `file`, and the name of the config file that gave them.
pub fn public_keys(
    file: Option<&Path>,
    console: &dyn Console,
) -> Result<Option<(PublicKeys, String)>, FileError> {
    let Some(config) = Config::above(location(file))? else { return Ok(None) };
    let keys = config.public_keys(location(file))?;
    let name = shown(&config.file);
    if keys.is_none() {
        let file = file.map_or("this folder".into(), shown);
        console.note(&format!("{name} names no public key for {file}"));
    }
    Ok(keys.map(|keys| (keys, name)))
}

/// Like [`public_keys`], with no note.
pub(super) fn named_keys(file: &Path) -> Result<Option<PublicKeys>, FileError> {
    Config::above(file)?.map_or(Ok(None), |config| config.public_keys(file))
}

/// Returns the policy for new values in `file`. It fails if none may be there.
pub fn policy(file: Option<&Path>) -> Result<Option<Policy>, CommandError> {
    match (Ruling::of(location(file))?, file) {
        (Ruling::Free, _) => Ok(None),
        (Ruling::Bound(policy), _) => Ok(Some(policy)),
        (Ruling::NoRule(no_rule), Some(file)) => Err(CommandError::failed(format!(
            "{no_rule} {}. Choose another path, or add a rule",
            shown(file)
        ))),
        (Ruling::NoRule(no_rule), None) => Err(CommandError::failed(format!(
            "{no_rule} this folder, and a redirection would hide where the result goes. Name its \
             file, with `--into` or `encrypt -o`"
        ))),
    }
}
