//! The namespaces that kustomizations put a file's objects in.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use crate::document::node::Node;
use crate::document::objects::{self, is_kind};
use crate::files::input::Input;
use crate::files::walk::{FoundFile, has_manifest_name, is_kustomization};
use crate::names::is_dns_label;
use crate::resource::KIND;
use crate::scope::Namespaces;

#[derive(Default)]
pub struct Placement {
    /// By each file's canonical path.
    namespaces: BTreeMap<PathBuf, BTreeSet<String>>,
    /// The files that are patches, and not objects of their own.
    pub patches: BTreeSet<PathBuf>,
    /// The folders that kustomizations include, and that are not among the files.
    pub unseen_bases: Vec<PathBuf>,
}

struct Kustomization {
    file: PathBuf,
    namespace: Option<String>,
    /// Files, and the folders of other kustomizations.
    resources: Vec<PathBuf>,
    patch_files: Vec<PathBuf>,
    /// It may replace the values of its resources with some for its own namespace.
    patches_values: bool,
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
        let paths =
            files.iter().filter_map(|file| file.input.path()).filter(|path| is_kustomization(path));
        let all: BTreeMap<_, _> = paths.filter_map(read).collect();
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
                    let resources =
                        kustomization.resources.iter().filter(|_| !kustomization.patches_values);
                    // Its own file holds generators and inline patches.
                    let own = kustomization.patch_files.iter().chain([&kustomization.file]);
                    waiting.extend(resources.chain(own).map(|it| (it, namespace)));
                }
                (None, Some(namespace)) => {
                    placement.namespaces.entry(path.clone()).or_default().insert(namespace.clone());
                }
                (None, None) => {}
            }
        }
        let unseen = included.into_iter().filter(|it| it.is_dir() && !all.contains_key(*it));
        let patches = all.values().flat_map(|it| &it.patch_files).cloned().collect();
        Self { unseen_bases: unseen.cloned().collect(), patches, ..placement }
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

/// Returns it with its folder.
fn read(file: &Path) -> Option<(PathBuf, Kustomization)> {
    let text_of = |file: &Path| file.is_file().then(|| Input::File(file.into()).text().ok())?;
    let folder = std::path::absolute(file).ok()?.parent()?.canonicalize().ok()?;
    let root = objects::parse(&text_of(file)?).ok()?.pop()?;
    let items = |fields: &[&str]| Vec::from_iter(fields.iter().flat_map(|field| root.items(field)));
    let path =
        |node: &&Node| folder.join(node.get("path").unwrap_or(node).typed()?).canonicalize().ok();
    let patches = items(&["patches", "patchesStrategicMerge", "patchesJson6902"]);
    let patch_files: Vec<_> = patches.iter().filter_map(path).collect();
    let mut inline = patches.iter().flat_map(|patch| patch.leaves()).filter_map(Node::typed);
    let has_values =
        |text: &str| text.contains("kamus1.") || text.contains(KIND) && text.contains("$patch");
    let kustomization = Kustomization {
        file: file.canonicalize().ok()?,
        namespace: root.text_at(&["namespace"]).filter(|name| is_dns_label(name)).map(String::from),
        resources: items(&["resources", "bases", "components"]).iter().filter_map(path).collect(),
        patches_values: inline.any(has_values)
            || patch_files.iter().filter_map(|it| text_of(it)).any(|it| has_values(&it)),
        patch_files,
    };
    Some((folder, kustomization))
}
