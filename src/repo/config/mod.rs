//! `.kamus.yaml`, which says for each path of a repository what to seal with. In version 1 its rules
//! are defaults, and in version 2 each is a [`Policy`].
//!
//! A cloned repository is not trusted, so it can name no URL, context, command or KMS key.

mod location;
mod parse;
mod path_pattern;
mod policy;
mod ruling;

use std::path::{Path, PathBuf};

pub use policy::Policy;
pub use ruling::Ruling;

use self::location::{Location, resolve};
use self::parse::{Rule, Version};
use crate::document::Diagnostic;
use crate::envelope::{PublicKeys, public_key};
use crate::files;
use crate::files::input::{FileError, Input};
use crate::scope::Namespaces;
use crate::text::shown;

pub struct Config {
    pub file: PathBuf,
    version: Version,
    rules: Vec<Rule>,
}

impl Config {
    /// Loads the nearest config above `path`, within its repository. `path` need not exist.
    pub fn above(path: &Path) -> Result<Option<Self>, FileError> {
        Location::all_above(&resolve(path)).next().as_ref().map(Self::load).transpose()
    }

    pub fn namespaces(&self, path: &Path) -> Option<Namespaces> {
        let path = resolve(path);
        self.namespaces_at(self.rule_for(&path)?, &path).ok()?
    }

    /// `None` unless a rule covers `path` and names public keys.
    pub fn public_keys(&self, path: &Path) -> Result<Option<PublicKeys>, FileError> {
        let rule = self.rule_for(&resolve(path)).filter(|rule| !rule.public_keys.is_empty());
        rule.map(|rule| self.keys_of(rule)).transpose()
    }

    fn load(Location { file, is_trusted }: &Location) -> Result<Self, FileError> {
        let input = Input::File(file.clone());
        if !is_trusted {
            let message =
                "it is in no repository, and belongs to another user. Remove it, or run `git init`";
            return Err(input.invalid(Diagnostic { line: 1, message: message.into() }));
        }
        let (version, rules) = input.parse(parse::config)?;
        Ok(Self { file: file.clone(), version, rules })
    }

    /// Returns the first rule whose pattern matches `path`, or a folder that holds it.
    fn rule_for(&self, path: &Path) -> Option<&Rule> {
        let path = path.strip_prefix(self.root()).ok()?;
        self.rules.iter().find(|rule| rule.path.covers(path))
    }

    fn namespaces_at(&self, rule: &Rule, path: &Path) -> Result<Option<Namespaces>, String> {
        let of_folder = rule.path.namespace(path.strip_prefix(self.root()).unwrap_or(path))?;
        Ok(of_folder.or_else(|| rule.namespaces.clone()))
    }

    fn policy_of(&self, rule: &Rule, namespaces: Option<Namespaces>) -> Result<Policy, FileError> {
        Ok(Policy {
            rule: format!("{}:{}", shown(&self.file), rule.line),
            keys: self.keys_of(rule)?,
            namespaces,
            bind_name: rule.bind_name,
        })
    }

    fn keys_of(&self, rule: &Rule) -> Result<PublicKeys, FileError> {
        let invalid = |message| {
            Input::File(self.file.clone()).invalid(Diagnostic { line: rule.line, message })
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
        PublicKeys::new(keys).map_err(|error| invalid(format!("the public key {error}")))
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

    fn root(&self) -> &Path {
        self.file.parent().unwrap_or(&self.file)
    }
}
