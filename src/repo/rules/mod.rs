//! `.kamus.yaml`, whose rules give each path of a repository a [`Policy`].
//!
//! A cloned repository is not trusted, so it can name no URL, context, command or KMS key.

mod config;
mod key_names;
mod key_source;
mod location;
mod parse;
mod path_pattern;
mod policy;

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

pub use config::{NoRule, PolicyError};
pub use key_names::KeyNames;
pub use key_source::KeySource;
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
    by_folder: Mutex<HashMap<PathBuf, Arc<[Location]>>>,
    names: Mutex<HashMap<PathBuf, Arc<KeyNames>>>,
    by_file: Mutex<HashMap<PathBuf, Arc<Config>>>,
}

impl Rules {
    /// `None` if no `.kamus.yaml` is above `file`.
    pub fn policy(&self, file: Option<&Path>) -> Result<Option<Policy>, PolicyError> {
        let at = |path: &Path| self.policy_at(path);
        let real = resolve(location(file));
        // Otherwise a link from prod/ to staging/ would seal a production value for staging.
        if std::path::absolute(location(file)).is_ok_and(|named| named != real)
            && let Ok(Some(Policy { rule, keys: Some(named), .. })) = at(&as_named(location(file)))
            && !at(&real).is_ok_and(|policy| {
                policy.is_some_and(|policy| policy.public_keys() == Some(&named.keys))
            })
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
            (PolicyError::NoRule(no_rule @ NoRule::TeamKey(..)), Some(file)) => {
                CommandError::failed(format!("{no_rule} {}. Add that team's public key", shown(file)))
            }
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
        for config in self.above(&real) {
            let config = config?;
            let namespaces = config.namespaces(&real);
            if namespaces.is_some() || config.names_keys_for(&real) {
                return Ok(namespaces);
            }
        }
        Ok(None)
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

    /// Of each rule that names any, in each `.kamus.yaml` at or above `file`.
    pub fn all_keys(&self, file: &Path) -> Result<Vec<Arc<RuleKeys>>, FileError> {
        let mut all = Vec::new();
        for config in self.above(&resolve(file)) {
            for keys in config?.all_keys() {
                match keys {
                    Ok(keys) => all.push(keys),
                    Err(PolicyError::File(error)) => return Err(error),
                    // That team can seal nothing under this rule.
                    Err(PolicyError::NoRule(_)) => {}
                }
            }
        }
        Ok(all)
    }

    /// The `.kamus.yaml` further out that names keys for the whole folder of `file`, so that `file`
    /// counts for nothing. `None` also if `file` is no `.kamus.yaml`.
    pub fn overriding(&self, file: &Path) -> Option<PathBuf> {
        if !file.ends_with(FILE_NAME) {
            return None;
        }
        let real = resolve(file);
        let any_file = real.with_file_name("-");
        let mut outer = self.above(&real).map_while(Result::ok).filter(|it| it.file() != real);
        outer.find(|config| config.names_keys_for(&any_file)).map(|config| config.file().into())
    }

    /// Those that the rules above `file` give. Rules that cannot be read give none.
    pub fn key_names(&self, file: Option<&Path>) -> Arc<KeyNames> {
        let real = resolve(location(file));
        let real = if real.is_dir() { real.join(FILE_NAME) } else { real };
        let configs = Vec::from_iter(self.above(&real).flatten());
        let Some(innermost) = configs.last() else { return Arc::default() };
        let read = || {
            let keys = configs.iter().flat_map(|config| config.all_keys()).flatten();
            Arc::new(KeyNames::new(keys.flat_map(|rule| rule.files.clone())))
        };
        self.names.lock().entry(innermost.file().into()).or_insert_with(read).clone()
    }

    /// The outermost rule that matches wins, so that a team cannot override the platform. Only if it
    /// names no keys do rules further in count, for what it leaves open.
    fn policy_at(&self, path: &Path) -> Result<Option<Policy>, PolicyError> {
        let (mut policy, mut outermost) = (None::<Policy>, None);
        for config in self.above(path) {
            let config = config?;
            policy = policy.into_iter().chain(config.policy_at(path)?).reduce(Policy::over);
            if policy.as_ref().is_some_and(|policy| policy.keys.is_some()) {
                break;
            }
            outermost.get_or_insert(config);
        }
        match (policy, outermost) {
            (None, Some(config)) => Err(NoRule::Uncovered(config.file().into()).into()),
            (policy, _) => Ok(policy),
        }
    }

    /// From the outermost inwards, each read only when it is reached. `file` must be absolute.
    fn above(&self, file: &Path) -> impl Iterator<Item = Result<Arc<Config>, FileError>> + use<'_> {
        let folder = file.parent().unwrap_or(file);
        let known = self.by_folder.lock().get(folder).cloned();
        let locations = known.unwrap_or_else(|| {
            let found = Arc::<[_]>::from(Location::above(file));
            self.by_folder.lock().insert(folder.into(), found.clone());
            found
        });
        (0..locations.len()).map(move |position| self.read(locations[position].clone()))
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
