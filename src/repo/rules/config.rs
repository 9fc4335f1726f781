//! One `.kamus.yaml`, and what it says of the paths below it.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::Mutex;

use super::key_names::KeyNames;
use super::key_source::KeySource;
use super::location::{Location, resolve};
use super::parse::{self, Rule};
use super::path_pattern::NotANamespace;
use super::policy::{Policy, RuleKeys};
use crate::document::LineError;
use crate::envelope::{PublicKeyError, PublicKeys};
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
    #[error("{} is missing for the rule at {}, so no rule covers", shown(.1), .0)]
    TeamKey(String, PathBuf),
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
    /// By a rule's position, and by the namespace if that chooses a key.
    loaded: Mutex<HashMap<(usize, String), Arc<RuleKeys>>>,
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
        Ok(Self { file, rules: input.parse(parse::rules)?, loaded: Mutex::default() })
    }

    pub fn file(&self) -> &Path {
        &self.file
    }

    pub fn namespaces(&self, path: &Path) -> Option<Namespaces> {
        self.namespaces_at(self.rule_for(path)?.1, path).ok()?
    }

    pub fn names_keys_for(&self, path: &Path) -> bool {
        self.rule_for(path).is_some_and(|(_, rule)| !rule.public_keys.is_empty())
    }

    /// Of each rule that names any, once for each team that has a key under it.
    pub fn all_keys(&self) -> Vec<Result<Arc<RuleKeys>, PolicyError>> {
        let mut all = Vec::new();
        for (position, rule) in
            self.rules.iter().enumerate().filter(|(_, rule)| !rule.public_keys.is_empty())
        {
            let team_file = rule.public_keys.iter().find_map(KeySource::team_file);
            let teams =
                team_file.map_or_else(|| vec![String::new()], |file| file.namespaces(self.root()));
            all.extend(teams.iter().map(|team| self.keys_of(position, team)));
        }
        all
    }

    fn root(&self) -> &Path {
        self.file.parent().unwrap_or(&self.file)
    }

    /// `None` if no rule matches.
    pub fn policy_at(&self, path: &Path) -> Result<Option<Policy>, PolicyError> {
        let Some((position, rule)) = self.rule_for(path) else { return Ok(None) };
        let namespaces = self
            .namespaces_at(rule, path)
            .map_err(|error| NoRule::Folder(self.file.clone(), error))?;
        let is_by_team = rule.public_keys.iter().any(|key| key.team_file().is_some());
        let team = namespaces.as_ref().and_then(Namespaces::name).filter(|_| is_by_team);
        let keys = (!rule.public_keys.is_empty())
            .then(|| self.keys_of(position, team.unwrap_or_default()));
        Ok(Some(Policy {
            rule: self.place_of(rule),
            keys: keys.transpose()?,
            namespaces,
            bind_name: rule.bind_name,
        }))
    }

    /// Returns the first rule whose pattern matches `path`, or a folder that holds it, with its position.
    fn rule_for(&self, path: &Path) -> Option<(usize, &Rule)> {
        let path = path.strip_prefix(self.root()).ok()?;
        self.rules.iter().enumerate().find(|(_, rule)| rule.path.covers(path))
    }

    fn place_of(&self, rule: &Rule) -> String {
        format!("{}:{}", shown(&self.file), rule.line)
    }

    fn namespaces_at(&self, rule: &Rule, path: &Path) -> Result<Option<Namespaces>, NotANamespace> {
        let of_folder = rule.path.namespace(path.strip_prefix(self.root()).unwrap_or(path))?;
        Ok(of_folder.or_else(|| rule.namespaces.clone()))
    }

    fn keys_of(&self, position: usize, team: &str) -> Result<Arc<RuleKeys>, PolicyError> {
        let (rule, slot) = (&self.rules[position], (position, team.to_owned()));
        if let Some(keys) = self.loaded.lock().get(&slot) {
            return Ok(keys.clone());
        }
        let invalid = |message| {
            Input::File(self.file.clone()).invalid(LineError { line: rule.line, message })
        };
        let (mut all, mut files, mut of_team) = (Vec::new(), Vec::new(), Vec::new());
        for (number, source) in (1..).zip(&rule.public_keys) {
            let (path, read) = match source {
                KeySource::Text(text) => (None, text.parse().map_err(KeysError::from)),
                KeySource::File(path) => (Some(path.into()), self.read_keys(path.as_ref())),
                KeySource::Team(file) => match self.read_keys(&file.path(team)) {
                    Err(KeysError::NotFound) => {
                        return Err(NoRule::TeamKey(self.place_of(rule), file.path(team)).into());
                    }
                    read => (Some(file.path(team)), read),
                },
            };
            // By number, since the text may be a private key that was pasted by mistake.
            let item = if rule.public_keys.len() > 1 {
                format!("in item {number}, ")
            } else {
                String::new()
            };
            let keys = read.map_err(|error| invalid(format!("{item}{error}")))?;
            all.extend(keys.clone());
            of_team.extend(source.team_file().into_iter().flat_map(|_| keys.clone()));
            files.extend(path.map(|path| (path, keys)));
        }
        let keys =
            PublicKeys::new(all).map_err(|error| invalid(format!("the public key {error}")))?;
        let names = KeyNames::new(files.clone());
        let keys = Arc::new(RuleKeys { rule: self.place_of(rule), keys, of_team, files, names });
        Ok(self.loaded.lock().entry(slot).or_insert(keys).clone())
    }

    fn read_keys(&self, path: &Path) -> Result<PublicKeys, KeysError> {
        let file = resolve(&self.root().join(path));
        if file.starts_with(self.root()) && file.is_file() {
            Ok(files::public_key::read(&file)?)
        } else {
            Err(KeysError::NotFound)
        }
    }
}
