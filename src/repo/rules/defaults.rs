//! What `.kamus.yaml` says about a file.

use std::path::Path;

use super::{Config, Policy, PolicyError};
use crate::files::input::{FileError, Input};
use crate::types::scope::Namespaces;
use crate::util::command::CommandError;
use crate::util::text::shown;

/// Standard input and output count as a file in the current folder.
pub fn location(file: Option<&Path>) -> &Path {
    file.unwrap_or(Path::new("-"))
}

pub fn namespaces(file: Option<&Path>) -> Result<Option<Namespaces>, FileError> {
    Ok(Config::of(location(file))?.and_then(|config| config.namespaces(location(file))))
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

/// Returns the policy for new values in `file`. It fails if none may be there.
pub fn policy(file: Option<&Path>) -> Result<Option<Policy>, CommandError> {
    match (Policy::of(location(file)), file) {
        (Ok(policy), _) => Ok(policy),
        (Err(PolicyError::File(error)), _) => Err(error.into()),
        (Err(PolicyError::NoRule(no_rule)), Some(file)) => Err(CommandError::failed(format!(
            "{no_rule} {}. Choose another path, or add a rule",
            shown(file)
        ))),
        (Err(PolicyError::NoRule(no_rule)), None) => Err(CommandError::failed(format!(
            "{no_rule} this folder, and a redirection would hide where the result goes. Name its \
             file, with `--into` or `encrypt -o`"
        ))),
    }
}
