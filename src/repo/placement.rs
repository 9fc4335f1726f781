//! The namespaces that kustomizations put a file's objects in.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use super::kustomization::Kustomization;
use crate::document::node::Node;
use crate::document::objects::{self, is_kind};
use crate::files::walk::{FoundFile, has_manifest_name};
use crate::resource::KIND;
use crate::types::names::is_dns_label;
use crate::types::scope::Namespaces;

#[derive(Default)]
pub struct Placement {
    /// By each file's canonical path.
    namespaces: BTreeMap<PathBuf, BTreeSet<String>>,
    /// The folders that kustomizations include, and that are not among the files.
    pub unseen_bases: Vec<PathBuf>,
}

impl Placement {
    /// Only the kustomizations among `files` count. Those that no other includes are what gets applied.
    pub fn of(files: &[FoundFile]) -> Self {
        Self::with_targets(files, &[])
    }

    /// Also follows the `targetNamespace` of Flux's Kustomizations, whose paths start at `root`.
    pub fn with_flux(files: &[FoundFile], root: &Path) -> Self {
        let manifests = files.iter().filter(|it| it.input.path().is_some_and(has_manifest_name));
        let texts = manifests.filter_map(|file| file.input.text().ok());
        let texts = texts.filter(|text| text.contains("targetNamespace"));
        let target = |object: Node| {
            let path =
                object.text_at(&["spec", "path"]).filter(|_| is_kind(&object, "Kustomization"))?;
            let namespace =
                object.text_at(&["spec", "targetNamespace"]).filter(|it| is_dns_label(it))?;
            Some((root.join(path.trim_start_matches('/')).canonicalize().ok()?, namespace.into()))
        };
        let objects = texts.flat_map(|text| objects::parse(&text).unwrap_or_default());
        Self::with_targets(files, &Vec::from_iter(objects.filter_map(target)))
    }

    /// `targets` are folders, each with a namespace that it is applied in.
    fn with_targets(files: &[FoundFile], targets: &[(PathBuf, String)]) -> Self {
        let all = Kustomization::all(files);
        let included: BTreeSet<_> = all.values().flat_map(|it| &it.resources).collect();
        let roots = all.keys().filter(|folder| !included.contains(folder));
        let roots = roots.filter(|folder| targets.iter().all(|(target, _)| target != *folder));
        let mut waiting: Vec<(&PathBuf, Option<&String>)> =
            roots.map(|folder| (folder, None)).collect();
        waiting.extend(targets.iter().map(|(folder, namespace)| (folder, Some(namespace))));
        let (mut placement, mut seen) = (Self::default(), BTreeSet::new());
        while let Some(next @ (path, outer)) = waiting.pop() {
            match (all.get(path), outer) {
                _ if !seen.insert(next) => {}
                (Some(kustomization), _) => {
                    // The outermost namespace wins.
                    let namespace = outer.or(kustomization.namespace.as_ref());
                    let is_patched = patches_values(kustomization);
                    let resources = kustomization.resources.iter().filter(|_| !is_patched);
                    let files = resources.chain(kustomization.own_files());
                    waiting.extend(files.map(|it| (it, namespace)));
                }
                (None, Some(namespace)) => {
                    placement.namespaces.entry(path.clone()).or_default().insert(namespace.clone());
                }
                (None, None) => {}
            }
        }
        let unseen = included.into_iter().filter(|it| it.is_dir() && !all.contains_key(*it));
        Self { unseen_bases: unseen.cloned().collect(), ..placement }
    }

    pub fn of_file(&self, file: &Path) -> Option<Namespaces> {
        let file = Some(file).filter(|_| !self.namespaces.is_empty())?.canonicalize().ok()?;
        // Flux applies all of a folder that has no kustomization.
        let mut places =
            file.ancestors().filter(|it| !self.unseen_bases.iter().any(|base| base == it));
        let namespaces = places.find_map(|place| self.namespaces.get(place))?;
        Namespaces::new(namespaces.iter().take(Namespaces::MAX).map(String::as_str)).ok()
    }
}

/// Whether it may replace the values of its resources with some for its own namespace.
fn patches_values(kustomization: &Kustomization) -> bool {
    let mut texts = kustomization.patches.iter().map(|patch| &patch.text);
    texts.any(|text| text.contains("kamus1.") || text.contains(KIND) && text.contains("$patch"))
}
