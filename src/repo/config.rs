//! `.kamus.yaml`, which says for each path of a repository what to seal with.
//!
//! A cloned repository is not trusted, so it can name no URL, context, command or KMS key.

use std::path::{Component, Path, PathBuf};

use globset::{GlobBuilder, GlobMatcher};

use crate::document::node::{Content, Node};
use crate::document::objects::duplicate_keys;
use crate::document::{Diagnostic, yaml};
use crate::envelope::public::{self, PublicKey};
use crate::files::input::{FileError, Input};
use crate::files::public_key;
use crate::names::showable_key;
use crate::scope::Scope;

const FILE_NAME: &str = ".kamus.yaml";

pub struct Config {
    pub file: PathBuf,
    rules: Vec<Rule>,
}

pub struct Rule {
    path: GlobMatcher,
    line: usize,
    /// The key itself, or the path of its file.
    public_key: Option<String>,
    pub namespace: Option<String>,
}

impl Config {
    /// Loads the nearest config above `path`, within its repository. `path` need not exist.
    pub fn above(path: &Path) -> Result<Option<Self>, FileError> {
        let path = resolve(path);
        let root = path.ancestors().find(|folder| folder.join(".git").exists());
        let folders = path
            .ancestors()
            .skip(1)
            .take_while(|folder| root.is_none_or(|root| folder.starts_with(root)));
        let Some(file) = folders.map(|folder| folder.join(FILE_NAME)).find(|file| file.is_file())
        else {
            return Ok(None);
        };

        let input = Input::File(file.clone());
        if root.is_none() && !has_same_owner(&file, &path) {
            let message =
                "it is in no repository, and belongs to another user. Remove it, or run `git init`";
            return Err(input.invalid(Diagnostic { line: 1, message: message.into() }));
        }
        Ok(Some(Self { file, rules: input.parse(|text| rules(&yaml::documents(text)?))? }))
    }

    /// Returns the first rule whose pattern matches `path`, or a folder that holds it.
    pub fn rule_for(&self, path: &Path) -> Option<&Rule> {
        let path = resolve(path);
        let path = path.strip_prefix(self.file.parent()?).ok()?;
        self.rules
            .iter()
            .find(|rule| path.ancestors().any(|part| part != "" && rule.path.is_match(part)))
    }

    pub fn public_key(&self, rule: &Rule) -> Result<Option<PublicKey>, FileError> {
        let Some(text) = &rule.public_key else { return Ok(None) };
        let root = self.file.parent().unwrap_or(&self.file);
        let file = resolve(&root.join(text));
        let key = if text.starts_with(public::PREFIX) {
            text.parse().map_err(|error| format!("the public key {error}"))
        } else if file.starts_with(root) && file.is_file() {
            public_key::read(&file).map_err(|error| error.to_string())
        } else {
            Err("publicKey is neither the output of `kamus public-key`, nor a file in this repository that exists"
                .into())
        };
        let diagnostic = |message| Diagnostic { line: rule.line, message };
        key.map(Some).map_err(|message| {
            FileError::Invalid(Input::File(self.file.clone()), diagnostic(message))
        })
    }
}

fn rules(documents: &[Node]) -> Result<Vec<Rule>, Diagnostic> {
    let shape = |line| Diagnostic { line, message: "it must hold one list, `rules`".into() };
    let [root] = documents else { return Err(shape(1)) };
    reject_unknown_fields(root, &["rules"])?;
    match &root.get("rules").ok_or_else(|| shape(root.line))?.content {
        Content::List(rules) => rules.iter().map(rule).collect(),
        _ => Err(shape(root.line)),
    }
}

fn rule(node: &Node) -> Result<Rule, Diagnostic> {
    reject_unknown_fields(node, &["path", "publicKey", "namespace"])?;
    let text = |field: &str| {
        let not_text = |value| Diagnostic::at(value, format_args!("{field} must be text"));
        node.get(field).map(|value| value.typed().ok_or_else(|| not_text(value))).transpose()
    };
    let pattern = text("path")?.map(|path| path.trim_start_matches("./").trim_matches('/'));
    let glob = pattern.and_then(|path| GlobBuilder::new(path).literal_separator(true).build().ok());
    let glob = glob.ok_or_else(|| {
        Diagnostic::at(node, "each rule needs a path, such as prod or apps/*/prod/*.yaml")
    })?;
    let namespace = text("namespace")?.map(|name| Scope::new(name, "").map(|_| name.into()));
    Ok(Rule {
        path: glob.compile_matcher(),
        line: node.line,
        public_key: text("publicKey")?.map(|text| text.trim().into()),
        namespace: namespace.transpose().map_err(|error| Diagnostic::at(node, error))?,
    })
}

fn reject_unknown_fields(map: &Node, fields: &[&str]) -> Result<(), Diagnostic> {
    let unknown = map.entries().iter().find(|entry| !fields.contains(&entry.name())).map(|entry| {
        let name = showable_key(entry.name());
        let known = fields.join(", ");
        Diagnostic::at(
            &entry.key,
            format_args!("unknown field {name}. The fields here are {known}"),
        )
    });
    unknown.or(duplicate_keys(map).into_iter().next()).map_or(Ok(()), Err)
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
