//! `.kamus.yaml`, whose rules give each path of a repository a [`Policy`].
//!
//! A cloned repository is not trusted, so it can name no URL, context, command or KMS key.

pub mod defaults;
mod location;
mod parse;
mod path_pattern;
mod policy;

use std::path::{Path, PathBuf};

pub use location::{FILE_NAME, extent};
pub use policy::{Policy, RuleKeys};

use self::location::{Location, as_named, resolve};
use self::parse::Rule;
use crate::document::LineError;
use crate::envelope::{PublicKeys, public_key};
use crate::files;
use crate::files::input::{FileError, Input};
use crate::types::scope::Namespaces;
use crate::util::text::shown;

#[derive(Debug, thiserror::Error)]
pub enum PolicyError {
    #[error(transparent)]
    File(#[from] FileError),
    /// No value may be at that path. The caller appends the path to this message.
    #[error("{0}")]
    NoRule(String),
}

pub struct Config {
    file: PathBuf,
    rules: Vec<Rule>,
}

impl Policy {
    /// `None` if no `.kamus.yaml` is above `path`, which need not exist.
    pub fn of(path: &Path) -> Result<Option<Self>, PolicyError> {
        let at = |path: &Path| Config::above(path)?.map(|it| it.policy_at(path)).transpose();
        let (real, named) = (resolve(path), as_named(path));
        // Otherwise a link from prod/ to staging/ would seal a production value for staging.
        if named != real
            && let Ok(Some(Self { rule, keys: keys @ Some(_), .. })) = at(&named)
            && !at(&real).is_ok_and(|policy| policy.is_some_and(|policy| policy.keys == keys))
        {
            let problem = format!("a link leads away from the rule at {rule}, so no rule covers");
            return Err(PolicyError::NoRule(problem));
        }
        at(&real)
    }
}

impl Config {
    /// Loads the nearest config above `path`, within its repository. `path` need not exist.
    pub fn of(path: &Path) -> Result<Option<Self>, FileError> {
        Self::above(&resolve(path))
    }

    pub fn namespaces(&self, path: &Path) -> Option<Namespaces> {
        let path = resolve(path);
        self.namespaces_at(self.rule_for(&path)?, &path).ok()?
    }

    /// Of each rule that names any.
    pub fn all_keys(&self) -> Result<Vec<RuleKeys>, FileError> {
        let named =
            |rule| Ok(self.keys_of(rule)?.map(|keys| RuleKeys { rule: self.place_of(rule), keys }));
        self.rules.iter().filter_map(|rule| named(rule).transpose()).collect()
    }

    fn root(&self) -> &Path {
        self.file.parent().unwrap_or(&self.file)
    }

    /// `path` must be absolute.
    fn above(path: &Path) -> Result<Option<Self>, FileError> {
        let Some(Location { file, is_trusted }) = Location::above(path) else { return Ok(None) };
        let input = Input::File(file.clone());
        if !is_trusted {
            let message =
                "it is in no repository, and belongs to another user. Remove it, or run `git init`";
            return Err(input.invalid(LineError { line: 1, message: message.into() }));
        }
        Ok(Some(Self { file, rules: input.parse(parse::rules)? }))
    }

    fn policy_at(&self, path: &Path) -> Result<Policy, PolicyError> {
        let no_rule = || format!("no rule of {} covers", shown(&self.file));
        let rule = self.rule_for(path).ok_or_else(|| PolicyError::NoRule(no_rule()))?;
        let namespaces = self
            .namespaces_at(rule, path)
            .map_err(|problem| PolicyError::NoRule(format!("{problem}, so {}", no_rule())))?;
        Ok(Policy {
            rule: self.place_of(rule),
            keys: self.keys_of(rule)?,
            namespaces,
            bind_name: rule.bind_name,
        })
    }

    /// Returns the first rule whose pattern matches `path`, or a folder that holds it.
    fn rule_for(&self, path: &Path) -> Option<&Rule> {
        let path = path.strip_prefix(self.root()).ok()?;
        self.rules.iter().find(|rule| rule.path.covers(path))
    }

    fn place_of(&self, rule: &Rule) -> String {
        format!("{}:{}", shown(&self.file), rule.line)
    }

    fn namespaces_at(&self, rule: &Rule, path: &Path) -> Result<Option<Namespaces>, String> {
        let of_folder = rule.path.namespace(path.strip_prefix(self.root()).unwrap_or(path))?;
        Ok(of_folder.or_else(|| rule.namespaces.clone()))
    }

    fn keys_of(&self, rule: &Rule) -> Result<Option<PublicKeys>, FileError> {
        let invalid = |message| {
            Input::File(self.file.clone()).invalid(LineError { line: rule.line, message })
        };
        let mut keys = Vec::new();
        for (number, text) in (1..).zip(&rule.public_keys) {
            // By number, since the text may be a private key that was pasted by mistake.
            let place = if rule.public_keys.len() > 1 {
                format!("in item {number}, ")
            } else {
                String::new()
            };
            keys.extend(self.read_keys(text).map_err(|problem| invalid(place + &problem))?);
        }
        let keys = (!keys.is_empty()).then(|| PublicKeys::new(keys));
        keys.transpose().map_err(|error| invalid(format!("the public key {error}")))
    }

    fn read_keys(&self, text: &str) -> Result<PublicKeys, String> {
        let file = resolve(&self.root().join(text));
        if text.starts_with(public_key::PREFIX) {
            text.parse().map_err(|error| format!("the public key {error}"))
        } else if file.starts_with(self.root()) && file.is_file() {
            files::public_key::read(&file).map_err(|error| error.to_string())
        } else {
            Err("publicKey is neither the output of `kamus public-key`, nor a file in this repository that exists"
                .into())
        }
    }
}
