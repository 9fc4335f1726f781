//! `.kamus.yaml`, which says for each path of a repository what to seal with. In version 1 its rules
//! are defaults, and in version 2 each is a [`Policy`].
//!
//! A cloned repository is not trusted, so it can name no URL, context, command or KMS key.

mod parse;
mod path_pattern;
mod policy;

use std::path::{Component, Path, PathBuf};

pub use policy::Policy;

use self::parse::{Rule, Version};
use crate::document::Diagnostic;
use crate::envelope::{PublicKeys, public_key};
use crate::files;
use crate::files::input::{FileError, Input};
use crate::scope::Namespaces;

const FILE_NAME: &str = ".kamus.yaml";

pub struct Config {
    pub file: PathBuf,
    version: Version,
    rules: Vec<Rule>,
}

/// What a `.kamus.yaml` demands of the values in one path.
pub enum Ruling {
    /// There is none, or it is of version 1.
    Free,
    /// No value may be there. With a sentence that says so.
    NoRule(String),
    Bound(Policy),
}

impl Ruling {
    pub fn of(path: &Path) -> Result<Self, FileError> {
        let config = match Config::above(path) {
            Ok(Some(config)) if config.version == Version::Two => config,
            // Flags override a broken file of version 1, and another user's file binds nobody.
            Err(error) if Location::above(path).is_some_and(|it| it.may_be_binding()) => {
                return Err(error);
            }
            _ => return Ok(Self::Free),
        };
        Ok(config.policy(path)?.map_or_else(
            || Self::NoRule(format!("no rule of {} covers", config.file.display())),
            Self::Bound,
        ))
    }
}

impl Config {
    /// Loads the nearest config above `path`, within its repository. `path` need not exist.
    pub fn above(path: &Path) -> Result<Option<Self>, FileError> {
        let Some(Location { file, is_trusted }) = Location::above(path) else { return Ok(None) };
        let input = Input::File(file.clone());
        if !is_trusted {
            let message =
                "it is in no repository, and belongs to another user. Remove it, or run `git init`";
            return Err(input.invalid(Diagnostic { line: 1, message: message.into() }));
        }
        let (version, rules) = input.parse(parse::config)?;
        Ok(Some(Self { file, version, rules }))
    }

    pub fn namespaces(&self, path: &Path) -> Result<Option<Namespaces>, FileError> {
        Ok(self.rule_for(path)?.and_then(|(_, namespaces)| namespaces))
    }

    /// `None` unless a rule covers `path` and names public keys.
    pub fn policy(&self, path: &Path) -> Result<Option<Policy>, FileError> {
        let rule = self.rule_for(path)?.filter(|(rule, _)| !rule.public_keys.is_empty());
        let Some((rule, namespaces)) = rule else { return Ok(None) };
        Ok(Some(Policy {
            rule: format!("{}:{}", self.file.display(), rule.line),
            keys: self.public_keys(rule).map_err(|message| self.invalid(rule, message))?,
            namespaces,
            bind_name: rule.bind_name,
        }))
    }

    /// Returns the first rule whose pattern matches `path`, or a folder that holds it, and the
    /// namespaces that it gives.
    fn rule_for(&self, path: &Path) -> Result<Option<(&Rule, Option<Namespaces>)>, FileError> {
        let path = resolve(path);
        let Ok(path) = path.strip_prefix(self.root()) else { return Ok(None) };
        let Some(rule) = self.rules.iter().find(|rule| rule.path.covers(path)) else {
            return Ok(None);
        };
        let of_folder = rule.path.namespace(path).map_err(|message| self.invalid(rule, message))?;
        Ok(Some((rule, of_folder.or_else(|| rule.namespaces.clone()))))
    }

    fn public_keys(&self, rule: &Rule) -> Result<PublicKeys, String> {
        let mut keys = Vec::new();
        for text in &rule.public_keys {
            let file = resolve(&self.root().join(text));
            keys.extend(if text.starts_with(public_key::PREFIX) {
                text.parse::<PublicKeys>().map_err(|error| format!("the public key {error}"))?
            } else if file.starts_with(self.root()) && file.is_file() {
                files::public_key::read(&file).map_err(|error| error.to_string())?
            } else {
                return Err("publicKey is neither the output of `kamus public-key`, nor a file in this repository that exists"
                    .into());
            });
        }
        PublicKeys::new(keys).map_err(|error| format!("the public key {error}"))
    }

    fn root(&self) -> &Path {
        self.file.parent().unwrap_or(&self.file)
    }

    fn invalid(&self, rule: &Rule, message: String) -> FileError {
        Input::File(self.file.clone()).invalid(Diagnostic { line: rule.line, message })
    }
}

struct Location {
    file: PathBuf,
    is_trusted: bool,
}

impl Location {
    fn above(path: &Path) -> Option<Self> {
        let path = resolve(path);
        let root = path.ancestors().find(|folder| folder.join(".git").exists());
        let folders = path
            .ancestors()
            .skip(1)
            .take_while(|folder| root.is_none_or(|root| folder.starts_with(root)));
        let file = folders.map(|folder| folder.join(FILE_NAME)).find(|file| file.is_file())?;
        Some(Self { is_trusted: root.is_some() || has_same_owner(&file, &path), file })
    }

    /// For a file that doesn't parse.
    fn may_be_binding(&self) -> bool {
        let text = Input::File(self.file.clone()).any_text();
        self.is_trusted && text.is_ok_and(|(text, _)| parse::mentions_version(&text))
    }
}

/// Absolute and without links, as far as it exists.
fn resolve(path: &Path) -> PathBuf {
    let mut resolved = PathBuf::new();
    for part in std::path::absolute(path).unwrap_or_else(|_| path.into()).components() {
        if part == Component::ParentDir {
            resolved.pop();
        } else {
            resolved.push(part);
            resolved = resolved.canonicalize().unwrap_or(resolved);
        }
    }
    resolved
}

/// Without this check, anyone could leave a `.kamus.yaml` with their own key in `/tmp`.
#[cfg(unix)]
fn has_same_owner(file: &Path, path: &Path) -> bool {
    use std::os::unix::fs::MetadataExt;

    let owner = |path: &Path| path.metadata().ok().map(|found| found.uid());
    owner(file) == path.ancestors().find_map(owner)
}

#[cfg(not(unix))]
fn has_same_owner(_: &Path, _: &Path) -> bool {
    true
}
