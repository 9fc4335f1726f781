//! Where the documents of some files end up, over all the roots that read them.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rayon::ThreadPoolBuildError;

use super::render::Part;
use super::variables::Variables;
use super::{Cluster, Deployment, Deployments, Effect, NoKustomize, Place, Root};
use crate::repo::diagnostic::Diagnostic;
use crate::repo::source::values::Encrypted;
use crate::util::command::CommandError;
use crate::util::parallel::for_each_in_order;

/// One object of one root.
pub struct Destination {
    /// The root's place.
    pub root: String,
    pub namespace: Option<String>,
    pub name: Option<String>,
    /// [`Effect::Content`] also if the document only gives a part to another object.
    pub effect: Effect,
    pub is_patched: bool,
    /// Each value of the object comes from the document.
    pub is_sole_source: bool,
    /// The variables that Flux fills in after it has decrypted the object.
    pub variables: Option<Variables>,
    pub clusters: Vec<Cluster>,
    /// The document's values that reach the object.
    pub values: Vec<Encrypted>,
}

#[derive(Default)]
pub struct Destinations {
    /// By the place of a document, or of a generator.
    found: HashMap<Place, Vec<Destination>>,
    /// For each file that a root reads: why its destinations may differ from those found.
    doubts: HashMap<Arc<Path>, BTreeSet<Diagnostic>>,
    /// For each file: the places of the roots that read it and that build.
    readers: HashMap<Arc<Path>, BTreeSet<String>>,
    /// For each file: the failure of a root that reads it, and that may rename its objects.
    unnamed: HashMap<Arc<Path>, Diagnostic>,
    /// Flux and Argo CD objects that lead to no root, and roots that hold such objects but don't
    /// build.
    pub unfollowed: Vec<Diagnostic>,
}

impl Destinations {
    /// Renders the roots that read any of `files`.
    pub fn of<'a>(
        deployments: &Deployments,
        files: impl Iterator<Item = &'a Path>,
    ) -> Result<Self, CommandError> {
        Self::render(deployments, files)
    }

    pub(super) fn render<'a, E: From<NoKustomize> + From<ThreadPoolBuildError>>(
        deployments: &Deployments,
        files: impl Iterator<Item = &'a Path>,
    ) -> Result<Self, E> {
        let deployed = files.filter(|file| deployments.includes(file));
        let wanted = HashSet::from_iter(deployed.filter_map(|file| file.canonicalize().ok()));
        let mut all = Self { unfollowed: deployments.unfollowed().collect(), ..Self::default() };
        let of_root = |root: &&Root| Self::of_root(deployments, root, &wanted);
        for_each_in_order(
            &deployments.roots(|file| wanted.contains(file)),
            1,
            of_root,
            |_, more| {
                let Self { found, doubts, readers, unnamed, unfollowed } = more?;
                readers
                    .into_iter()
                    .for_each(|(file, more)| all.readers.entry(file).or_default().extend(more));
                found
                    .into_iter()
                    .for_each(|(place, more)| all.found.entry(place).or_default().extend(more));
                doubts
                    .into_iter()
                    .for_each(|(file, more)| all.doubts.entry(file).or_default().extend(more));
                all.unnamed.extend(unnamed);
                all.unfollowed.extend(unfollowed);
                Ok::<_, E>(())
            },
        )?;
        Ok(all)
    }

    /// `None` if no root reads `file`.
    pub fn get(&self, file: &Path, line: usize) -> Option<&[Destination]> {
        let file = self.canonical_key(file)?;
        Some(self.found.get(&Place { file, line }).map_or(&[], Vec::as_slice))
    }

    /// A root that deploys nothing of the document, although others do.
    pub fn dropped_by(&self, file: &Path, line: usize) -> Option<&String> {
        let found = self.get(file, line).filter(|found| !found.is_empty())?;
        let readers = self.readers.get(&self.canonical_key(file)?)?;
        readers.iter().find(|root| found.iter().all(|it| it.root != **root))
    }

    pub fn doubts(&self, file: &Path) -> impl Iterator<Item = &Diagnostic> {
        self.canonical_key(file).into_iter().flat_map(|file| &self.doubts[&file])
    }

    pub(super) fn doubt_of_names(&self, file: &Path) -> Option<&Diagnostic> {
        self.unnamed.get(&self.canonical_key(file)?)
    }

    fn canonical_key(&self, file: &Path) -> Option<Arc<Path>> {
        let file = (!self.doubts.is_empty()).then(|| file.canonicalize().ok())??;
        self.doubts.get_key_value(&*file).map(|(file, _)| file.clone())
    }

    fn of_root(
        deployments: &Deployments,
        root: &Root,
        wanted: &HashSet<PathBuf>,
    ) -> Result<Self, NoKustomize> {
        let (mut own, mut unnamed) = (Self::default(), None);
        let doubts = match deployments.render(root)? {
            Ok(deployment) => {
                own.add(deployments, root, &deployment, wanted);
                let editors = deployment.left_out.iter().filter(|it| it.may_edit);
                editors.map(|it| deployments.not_followed(it)).collect()
            }
            Err(failure) => {
                unnamed = deployments.may_rename(root).then(|| failure.clone());
                BTreeSet::from([failure])
            }
        };
        if deployments.is_undecided(root) {
            own.unfollowed.extend(doubts.clone());
        }
        let files =
            deployments.reach(root).into_iter().map(|it| it.file).chain([root.place.file.clone()]);
        own.doubts = files
            .filter(|file| wanted.contains(&**file))
            .map(|file| (file, doubts.clone()))
            .collect();
        if let Some(failure) = unnamed {
            own.unnamed = own.doubts.keys().map(|file| (file.clone(), failure.clone())).collect();
        }
        if doubts.is_empty() {
            let read = own.doubts.keys();
            own.readers =
                read.map(|file| (file.clone(), [deployments.show(&root.place)].into())).collect();
        }
        Ok(own)
    }

    fn add(
        &mut self,
        deployments: &Deployments,
        root: &Root,
        deployment: &Deployment,
        wanted: &HashSet<PathBuf>,
    ) {
        for object in &deployment.objects {
            let document =
                |part: &Part| Place { file: part.place.file.clone(), line: part.document };
            let values = object.values();
            let places = BTreeSet::from_iter(
                object.parts.iter().map(document).chain([object.origin.clone()]),
            );
            for place in places.into_iter().filter(|place| wanted.contains(&*place.file)) {
                let own = values.iter().filter(|(part, _)| document(part) == place);
                let destination = Destination {
                    root: deployments.show(&root.place),
                    namespace: object.namespace.clone(),
                    name: object.node.text_at(&["metadata", "name"]).map(String::from),
                    effect: if place == object.origin { object.effect } else { Effect::Content },
                    is_patched: deployment.is_patched,
                    is_sole_source: object.node.values().all(|(_, entry)| {
                        object.part_at(&entry.value).is_some_and(|part| document(part) == place)
                    }),
                    variables: root.variables.clone().filter(|it| it.applies_to(&object.node)),
                    clusters: deployments.clusters_of(root),
                    values: own.filter_map(|(_, found)| found.value.clone().ok()).collect(),
                };
                self.found.entry(place).or_default().push(destination);
            }
        }
    }
}
