//! What `.kamus.yaml` says about a file. It is read only for what no flag has given.

use std::path::Path;

use super::config::Config;
use crate::command::Console;
use crate::envelope::public::PublicKey;
use crate::files::input::{FileError, Input};

/// Standard input and output count as a file in the current folder.
fn location(file: Option<&Path>) -> &Path {
    file.unwrap_or(Path::new("-"))
}

pub fn namespace(file: Option<&Path>) -> Result<Option<String>, FileError> {
    let config = Config::above(location(file))?;
    Ok(config.and_then(|config| config.rule_for(location(file))?.namespace.clone()))
}

/// Returns the default namespace for the manifests in `input`. A prefix in `.kamus.yaml` is
/// ignored, since it doesn't say where they will be applied.
pub fn namespace_of_manifests(
    given: Option<&str>,
    input: &Input,
) -> Result<Option<String>, FileError> {
    match (given, input.path()) {
        (None, Some(file)) => Ok(namespace(Some(file))?.filter(|name| !name.ends_with('*'))),
        _ => Ok(given.map(String::from)),
    }
}

/// Returns the public key for `file`, and the name of the config file that gave it.
pub fn public_key(
    file: Option<&Path>,
    console: &dyn Console,
) -> Result<Option<(PublicKey, String)>, FileError> {
    let Some(config) = Config::above(location(file))? else { return Ok(None) };
    let key =
        config.rule_for(location(file)).map(|rule| config.public_key(rule)).transpose()?.flatten();
    let name = config.file.display().to_string();
    if key.is_none() {
        let file = file.map_or("this folder".into(), |file| file.display().to_string());
        console.note(&format!("{name} names no public key for {file}"));
    }
    Ok(key.map(|key| (key, name)))
}
