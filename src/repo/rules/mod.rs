//! `.kamus.yaml`, whose rules give each path of a repository a [`Policy`].
//!
//! A cloned repository is not trusted, so it can name no URL, context, command or KMS key.

mod config;
mod location;
mod parse;
mod path_pattern;
mod policy;

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

pub use config::{NoRule, PolicyError};
pub use location::{FILE_NAME, extent};
use parking_lot::Mutex;
pub use parse::rules as parse;
pub use policy::{Breach, Policy, RuleKeys};

use self::config::Config;
use self::location::{Location, as_named, resolve};
use crate::files::input::FileError;
use crate::types::scope::Namespaces;
use crate::util::command::CommandError;
use crate::util::text::shown;

/// It reads each `.kamus.yaml` and each rule's keys once. A `file` need not exist, and `None` is
/// standard input or output, which counts as a file in the current folder.
#[derive(Default)]
pub struct Rules {
    by_folder: Mutex<HashMap<PathBuf, Option<Arc<Config>>>>,
    by_file: Mutex<HashMap<PathBuf, Arc<Config>>>,
}

impl Rules {
    /// `None` if no `.kamus.yaml` is above `file`.
    pub fn policy(&self, file: Option<&Path>) -> Result<Option<Policy>, PolicyError> {
        let at = |path: &Path| self.above(path)?.map(|config| config.policy_at(path)).transpose();
        let real = resolve(location(file));
        // Otherwise a link from prod/ to staging/ would seal a production value for staging.
        if std::path::absolute(location(file)).is_ok_and(|named| named != real)
            && let Ok(Some(Policy { rule, keys: keys @ Some(_), .. })) =
                at(&as_named(location(file)))
            && !at(&real).is_ok_and(|policy| policy.is_some_and(|policy| policy.keys == keys))
        {
            return Err(NoRule::Link(rule).into());
        }
        at(&real)
    }

    /// Like [`Self::policy`], with advice for someone who is about to write there.
    pub fn policy_for_new_values(
        &self,
        file: Option<&Path>,
    ) -> Result<Option<Policy>, CommandError> {
        self.policy(file).map_err(|error| match (error, file) {
            (PolicyError::File(error), _) => error.into(),
            (PolicyError::NoRule(no_rule), Some(file)) => CommandError::failed(format!(
                "{no_rule} {}. Choose another path, or add a rule",
                shown(file)
            )),
            (PolicyError::NoRule(no_rule), None) => CommandError::failed(format!(
                "{no_rule} this folder, and a redirection would hide where the result goes. Name its \
                 file, with `--into` or `encrypt -o`"
            )),
        })
    }

    pub fn namespaces(&self, file: Option<&Path>) -> Result<Option<Namespaces>, FileError> {
        let real = resolve(location(file));
        Ok(self.above(&real)?.and_then(|config| config.namespaces(&real)))
    }

    /// For the manifests in `file` that name none. A rule's prefix or list is ignored, since it doesn't
    /// say where they will be applied.
    pub fn default_namespace(
        &self,
        given: Option<&str>,
        file: Option<&Path>,
    ) -> Result<Option<String>, FileError> {
        if given.is_some() || file.is_none() {
            return Ok(given.map(String::from));
        }
        Ok(self.namespaces(file)?.as_ref().and_then(Namespaces::name).map(String::from))
    }

    /// Of each rule that names any, in the `.kamus.yaml` at or above `file`.
    pub fn all_keys(&self, file: &Path) -> Result<Vec<RuleKeys>, FileError> {
        self.above(&resolve(file))?.map_or(Ok(Vec::new()), |config| config.all_keys())
    }

    /// `file` must be absolute.
    fn above(&self, file: &Path) -> Result<Option<Arc<Config>>, FileError> {
        let folder = file.parent().unwrap_or(file);
        if let Some(known) = self.by_folder.lock().get(folder) {
            return Ok(known.clone());
        }
        let found = Location::above(file).map(|location| self.read(location)).transpose()?;
        self.by_folder.lock().insert(folder.into(), found.clone());
        Ok(found)
    }

    fn read(&self, location: Location) -> Result<Arc<Config>, FileError> {
        let mut by_file = self.by_file.lock();
        match by_file.get(&location.file) {
            Some(known) if location.is_trusted => Ok(known.clone()),
            _ => {
                let (file, config) = (location.file.clone(), Arc::new(Config::read(location)?));
                by_file.insert(file, config.clone());
                Ok(config)
            }
        }
    }
}

fn location(file: Option<&Path>) -> &Path {
    file.unwrap_or(Path::new("-"))
}
