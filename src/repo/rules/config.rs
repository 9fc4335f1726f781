//! One `.kamus.yaml`, and what it says of the paths below it.

use std::path::{Path, PathBuf};

use super::location::{Location, resolve};
use super::parse::{self, Rule};
use super::path_pattern::NotANamespace;
use super::policy::{Policy, RuleKeys};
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

/// Its methods take resolved paths.
impl Config {
    pub fn read(Location { file, is_trusted }: Location) -> Result<Self, FileError> {
        let input = Input::File(file.clone());
        if !is_trusted {
            let message =
                "it is in no repository, and belongs to another user. Remove it, or run `git init`";
            return Err(input.invalid(LineError { line: 1, message: message.into() }));
        }
        Ok(Self { file, rules: input.parse(parse::rules)? })
    }

    pub fn namespaces(&self, path: &Path) -> Option<Namespaces> {
        self.namespaces_at(self.rule_for(path)?, path).ok()?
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

    pub fn policy_at(&self, path: &Path) -> Result<Policy, PolicyError> {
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
        if let Some(keys) = rule.loaded_keys.get() {
            return Ok(keys.clone());
        }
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
        let keys = keys.transpose().map_err(|error| invalid(format!("the public key {error}")))?;
        Ok(rule.loaded_keys.get_or_init(|| keys).clone())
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
