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
pub use policy::{Breach, Policy, RuleKeys};

use self::location::{Location, as_named, resolve};
use self::parse::Rule;
use self::path_pattern::NotANamespace;
use crate::document::LineError;
use crate::envelope::{PublicKeyError, PublicKeys, public_key};
use crate::files;
use crate::files::input::{FileError, Input};
use crate::files::public_key::PublicKeyFileError;
use crate::types::scope::Namespaces;
use crate::util::text::shown;

#[derive(Debug, thiserror::Error)]
pub enum PolicyError {
    #[error(transparent)]
    File(#[from] FileError),
    #[error(transparent)]
    NoRule(#[from] NoRule),
}

/// Why no value may be at a path. The caller appends the path.
#[derive(Debug, thiserror::Error)]
pub enum NoRule {
    #[error("no rule of {} covers", shown(.0))]
    Uncovered(PathBuf),
    #[error("{1}, so no rule of {file} covers", file = shown(.0))]
    Folder(PathBuf, NotANamespace),
    #[error("a link leads away from the rule at {0}, so no rule covers")]
    Link(String),
}

#[derive(Debug, thiserror::Error)]
enum KeysError {
    #[error("the public key {0}")]
    Invalid(#[from] PublicKeyError),
    #[error(transparent)]
    File(#[from] PublicKeyFileError),
    #[error(
        "publicKey is neither the output of `kamus public-key`, nor a file in this repository that exists"
    )]
    NotFound,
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
            return Err(NoRule::Link(rule).into());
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
        let rule = self.rule_for(path).ok_or_else(|| NoRule::Uncovered(self.file.clone()))?;
        let namespaces = self
            .namespaces_at(rule, path)
            .map_err(|error| NoRule::Folder(self.file.clone(), error))?;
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

    fn namespaces_at(&self, rule: &Rule, path: &Path) -> Result<Option<Namespaces>, NotANamespace> {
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
            keys.extend(self.read_keys(text).map_err(|error| invalid(format!("{place}{error}")))?);
        }
        let keys = (!keys.is_empty()).then(|| PublicKeys::new(keys));
        keys.transpose().map_err(|error| invalid(format!("the public key {error}")))
    }

    fn read_keys(&self, text: &str) -> Result<PublicKeys, KeysError> {
        let file = resolve(&self.root().join(text));
        if text.starts_with(public_key::PREFIX) {
            Ok(text.parse()?)
        } else if file.starts_with(self.root()) && file.is_file() {
            Ok(files::public_key::read(&file)?)
        } else {
            Err(KeysError::NotFound)
        }
    }
}
