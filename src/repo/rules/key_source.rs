//! One item of a rule's `publicKey`.

use std::path::{Path, PathBuf};

use super::path_pattern::PLACEHOLDER;
use crate::envelope::public_key::PREFIX;
use crate::types::names::is_dns_label;

#[derive(Clone, PartialEq, Eq)]
pub enum KeySource {
    Text(String),
    /// A path from the folder of `.kamus.yaml`.
    File(String),
    /// Such a path with `{namespace}` in it, which gives each team a key of its own.
    Team(TeamFile),
}

#[derive(Clone, PartialEq, Eq)]
pub struct TeamFile {
    before: String,
    after: String,
}

impl KeySource {
    pub fn new(item: &str) -> Self {
        match item.trim_start_matches("./").split_once(PLACEHOLDER) {
            _ if item.starts_with(PREFIX) => Self::Text(item.into()),
            Some((before, after)) => {
                Self::Team(TeamFile { before: before.into(), after: after.into() })
            }
            None => Self::File(item.into()),
        }
    }

    pub fn team_file(&self) -> Option<&TeamFile> {
        if let Self::Team(file) = self { Some(file) } else { None }
    }
}

impl TeamFile {
    pub fn path(&self, namespace: &str) -> PathBuf {
        format!("{}{namespace}{}", self.before, self.after.replace(PLACEHOLDER, namespace)).into()
    }

    /// Whose key `path` would be, if it leads to one. It may end at the folder with the namespace's name.
    pub fn namespace_of<'a>(&self, path: &'a Path) -> Option<&'a str> {
        let name = path.to_str()?.strip_prefix(&self.before)?.split('/').next()?;
        name.strip_suffix(self.after.split('/').next()?).filter(|name| is_dns_label(name))
    }

    /// The namespaces that have one, for the rules in the folder `root`.
    pub fn namespaces(&self, root: &Path) -> Vec<String> {
        let folder = &self.before[..self.before.rfind('/').map_or(0, |slash| slash + 1)];
        let entries = std::fs::read_dir(root.join(folder)).into_iter().flatten().flatten();
        let paths =
            entries.map(|entry| PathBuf::from(format!("{folder}{}", entry.file_name().display())));
        let names = paths.filter_map(|path| self.namespace_of(&path).map(String::from));
        names.filter(|name| root.join(self.path(name)).is_file()).collect()
    }
}
