//! A kustomization, with the files that it names. All paths are canonical.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use zeroize::Zeroizing;

use crate::document::node::Node;
use crate::document::objects;
use crate::files::input::Input;
use crate::files::walk::{FoundFile, is_kustomization};
use crate::types::names::is_dns_label;

pub struct Kustomization {
    pub file: PathBuf,
    pub root: Node,
    pub namespace: Option<String>,
    /// Files, and the folders of other kustomizations.
    pub resources: Vec<PathBuf>,
    /// Those of `resources` whose patches apply to the others too.
    pub components: Vec<PathBuf>,
    pub patches: Vec<Patch>,
}

pub struct Patch {
    /// `None` for an inline one.
    pub file: Option<PathBuf>,
    pub text: Zeroizing<String>,
    pub target: Option<Node>,
}

impl Kustomization {
    /// Those among `files`, by their folders.
    pub fn all(files: &[FoundFile]) -> BTreeMap<PathBuf, Self> {
        let paths = files.iter().filter_map(|file| file.input.path());
        paths.filter(|path| is_kustomization(path)).filter_map(Self::read).collect()
    }

    /// Its patch files, and its own file, which holds generators and inline patches.
    pub fn own_files(&self) -> impl Iterator<Item = &PathBuf> {
        self.patches.iter().flat_map(|patch| &patch.file).chain([&self.file])
    }

    fn read(file: &Path) -> Option<(PathBuf, Self)> {
        let text_of = |file: &Path| file.is_file().then(|| Input::File(file.into()).text().ok())?;
        let folder = std::path::absolute(file).ok()?.parent()?.canonicalize().ok()?;
        let root = objects::parse(&text_of(file)?).ok()?.pop()?;
        let items = |fields: &[&str]| Vec::from_iter(fields.iter().flat_map(|it| root.items(it)));
        let path = |node: &Node| {
            folder.join(node.get("path").unwrap_or(node).typed()?).canonicalize().ok()
        };
        let patch = |node: &Node| {
            let file = path(node);
            let inline = || Some(node.get("patch").unwrap_or(node).typed()?.to_owned().into());
            let text = file.as_deref().map_or_else(inline, text_of).unwrap_or_default();
            Patch { file, text, target: node.get("target").cloned() }
        };
        let patches = items(&["patches", "patchesStrategicMerge", "patchesJson6902"]);
        let kustomization = Self {
            file: file.canonicalize().ok()?,
            namespace: root.text_at(&["namespace"]).filter(|it| is_dns_label(it)).map(String::from),
            resources: items(&["resources", "bases", "components"])
                .into_iter()
                .filter_map(path)
                .collect(),
            components: root.items("components").iter().filter_map(path).collect(),
            patches: patches.into_iter().map(patch).collect(),
            root,
        };
        Some((folder, kustomization))
    }
}
