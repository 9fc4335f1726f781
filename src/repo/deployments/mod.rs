//! What each cluster gets from a repository.
//!
//! `index` and `discover` find the roots. `stage` writes one so that `kustomize` can safely build it,
//! and `render` maps the result back to files and lines.

mod application_set;
mod destinations;
mod discover;
pub mod fields;
mod index;
mod kustomize;
mod masks;
mod names;
mod render;
mod request;
mod root;
mod sources;
mod stage;
mod tree;
mod variables;

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

pub use self::destinations::{Destination, Destinations};
use self::discover::Family;
use self::index::{Index, Reference};
use self::kustomize::BuildError;
pub use self::names::UnknownName;
use self::render::{Cause, Failure};
pub use self::render::{Deployment, Effect, Object};
pub use self::root::{Root, RootId};
pub use self::stage::ORIGIN;
use self::stage::{Fault, LeftOut};
use self::tree::Tree;
pub use self::tree::{Place, read};
pub use self::variables::Variables;
use super::diagnostic::{Diagnostic, Finding, Rule};
use crate::files::walk::{WalkError, has_manifest_name};
use crate::resource::KIND;

#[derive(Debug, thiserror::Error)]
#[error(
    "kustomizations decide where these values go, and {}. Install one of them, or pass --no-render to \
     read each file alone",
    BuildError::NoProgram
)]
pub struct NoKustomize;

/// One cluster, as far as the repository tells them apart.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Cluster {
    /// The file that nothing includes, and that leads to the cluster's Flux or Argo CD objects.
    pub start: Arc<Path>,
    /// The name that those objects give the cluster. `None` for the cluster that holds them.
    pub remote: Option<String>,
}

/// The roots of the repositories that hold some paths. The default has none.
#[derive(Default)]
pub struct Deployments {
    /// Each path as it resolves, and as it was typed.
    given: BTreeMap<PathBuf, PathBuf>,
    indexes: BTreeMap<Tree, Index>,
    family: Family,
    /// The files that any root reads.
    deployed: HashSet<Arc<Path>>,
}

impl Deployments {
    /// With no roots, so that each file counts as it is written.
    pub fn of_files(paths: &[PathBuf]) -> Self {
        let files = paths.iter().filter(|path| *path != "-");
        let given = files.filter_map(|path| Some((path.canonicalize().ok()?, path.clone())));
        Self { given: given.collect(), ..Self::default() }
    }

    /// Renders only the roots that hold objects of Flux or Argo CD. `is_excluded` gets names as
    /// [`Self::name_of`] gives them.
    pub fn around(
        paths: &[PathBuf],
        is_excluded: impl Fn(&Path) -> bool,
    ) -> Result<Self, WalkError> {
        let mut all = Self::of_files(paths);
        let mut trees = BTreeMap::<_, Vec<_>>::new();
        all.given
            .keys()
            .for_each(|path| trees.entry(Tree::around(path)).or_default().push(path.clone()));
        for (tree, paths) in trees {
            let index = Index::read(tree.clone(), &paths)?;
            let mut family = discover::roots(&index);
            family.roots.retain(|root| !is_excluded(&all.name_of(&root.place.file)));
            let reached = family.roots.iter().flat_map(|root| index.reach(root.references()));
            all.deployed.extend(reached.map(|reference| reference.file));
            all.family.add(family);
            all.indexes.insert(tree, index);
        }
        Ok(all)
    }

    /// Whether a root reads `file`, which then doesn't say alone where its objects go.
    pub fn includes(&self, file: &Path) -> bool {
        !self.deployed.is_empty()
            && file.canonicalize().is_ok_and(|file| self.deployed.contains(&*file))
    }

    /// In order, the roots that read a wanted file, and the undecided roots, which might deploy
    /// one.
    pub fn roots(&self, is_wanted: impl Fn(&Path) -> bool) -> Vec<&Root> {
        let reads_one = |root: &&Root| {
            self.is_undecided(root)
                || is_wanted(&root.place.file)
                || self.reach(root).iter().any(|reference| is_wanted(&reference.file))
        };
        self.family.roots.iter().map(Arc::as_ref).filter(reads_one).collect()
    }

    /// Empty if neither Flux nor Argo CD deploys `root`.
    pub fn clusters_of(&self, root: &Root) -> Vec<Cluster> {
        let cluster =
            |start: &Arc<Path>| Cluster { start: start.clone(), remote: root.remote.clone() };
        self.family.starts.get(root).into_iter().flatten().map(cluster).collect()
    }

    /// Each file that `root` reads, and whether the file only adds objects.
    pub fn files_of(&self, root: &Root) -> impl Iterator<Item = (Arc<Path>, bool)> + use<> {
        self.reach(root).into_iter().map(|it| (it.file, it.is_resource))
    }

    /// The manifests that the given kustomizations and objects of Flux or Argo CD apply, at any depth.
    pub fn applied_by_given(&self) -> BTreeSet<Arc<Path>> {
        let (mut files, mut left) = (BTreeSet::new(), Vec::from_iter(&self.family.roots));
        loop {
            let is_reached = |root: &mut &Arc<Root>| {
                self.is_given(&root.place.file) || files.contains(&root.place.file)
            };
            let reached = Vec::from_iter(left.extract_if(.., is_reached));
            if reached.is_empty() {
                return files;
            }
            let read = reached.iter().flat_map(|root| self.files_of(root));
            let manifests =
                read.filter(|(file, is_resource)| *is_resource || has_manifest_name(file));
            files.extend(manifests.map(|(file, _)| file));
        }
    }

    /// Whether Flux or Argo CD deploys anything from here.
    pub fn has_deployers(&self) -> bool {
        !self.family.starts.is_empty()
    }

    /// The kustomizations that name `file`, themselves or through a plugin.
    pub fn listers_of(&self, file: &Path) -> Vec<Arc<Path>> {
        let file = file.canonicalize().unwrap_or_default();
        self.indexes.values().flat_map(|index| index.listers_of(&file)).collect()
    }

    /// The tops of the Git repositories.
    pub fn repositories(&self) -> impl Iterator<Item = &Path> {
        self.indexes.keys().filter(|tree| tree.is_in_git()).map(Tree::top)
    }

    /// Whether `root` has objects of Flux or Argo CD, and didn't render.
    pub fn is_undecided(&self, root: &Root) -> bool {
        self.family.undecided.contains(root)
    }

    /// Whether `file` lies in the given paths.
    pub fn is_given(&self, file: &Path) -> bool {
        file.ancestors().any(|path| self.given.contains_key(path))
    }

    /// Whether a given file can change any object of `root`, as a kustomization or a patch can.
    pub fn is_steered_by_given(&self, root: &Root) -> bool {
        self.is_given(&root.place.file)
            || self.reach(root).iter().any(|it| !it.is_resource && self.is_given(&it.file))
    }

    /// The outer error is for a missing kustomize, and the inner one for a root that doesn't build.
    pub fn render(&self, root: &Root) -> Result<Result<Deployment, Diagnostic>, NoKustomize> {
        let Failure { cause, is_incomplete } = match render::render(root) {
            Ok(deployment) => return Ok(Ok(deployment)),
            Err(failure) => failure,
        };
        let folder = self.name_of(&root.folder).display().to_string();
        let (reason, help) = match &cause {
            Cause::Build(BuildError::NoProgram) => return Err(NoKustomize),
            Cause::Build(error @ BuildError::NotRun(_)) => {
                (error.to_string(), "Check that program, and that TMPDIR can be written".into())
            }
            Cause::Build(error) => {
                let folder = shlex::try_quote(&folder).unwrap_or_default();
                (error.to_string(), format!("Run `kustomize build {folder}` to see more"))
            }
            Cause::File(place, fault) => {
                (format!("{}: {fault}", self.show(place)), "Correct that".into())
            }
        };
        let without =
            if is_incomplete { " without its remote parts, charts and plugins" } else { "" };
        let message = format_args!(
            "what this deploys is unverified, because it doesn't build{without}: {reason}"
        );
        let finding = Rule::Unverified.finding(message).help(help);
        // Only a warning if the root may well build where it is deployed, or holds none of our
        // values.
        let may_build_elsewhere = is_incomplete || matches!(cause, Cause::File(_, Fault::Template));
        let is_error = !may_build_elsewhere && self.holds_values(root);
        Ok(Err(self.at(&root.place, if is_error { finding } else { finding.into_warning() })))
    }

    pub fn holds_values(&self, root: &Root) -> bool {
        let mut sources = self.files_of(root).map(|(file, _)| tree::read(&file));
        sources.any(|source| source.text.contains(KIND) || !source.values().is_empty())
    }

    pub fn not_followed(&self, LeftOut { place, what, .. }: &LeftOut) -> Diagnostic {
        let finding = Rule::NotFollowed.finding(format_args!("{what} is not followed"));
        self.at(
            place,
            finding
                .help("To check the whole, render it yourself, and pipe that to `kamus check -`"),
        )
    }

    /// The given objects of Flux and Argo CD that lead to no root.
    pub fn unfollowed(&self) -> impl Iterator<Item = Diagnostic> {
        let given = self.family.unfollowed.iter().filter(|(place, _)| self.is_given(&place.file));
        given.map(|(place, finding)| self.at(place, finding.clone()))
    }

    pub fn at(&self, place: &Place, finding: Finding) -> Diagnostic {
        finding.at(self.name_of(&place.file).display(), place.line)
    }

    pub fn show(&self, place: &Place) -> String {
        format!("{}:{}", self.name_of(&place.file).display(), place.line)
    }

    /// The name of `file` in a walk of the given paths, or else its path from the current folder.
    pub fn name_of(&self, file: &Path) -> PathBuf {
        let below = |path: &Path| match file.strip_prefix(path).ok()? {
            rest if rest == "" => self.given.get(path).cloned(),
            rest => Some(self.given.get(path)?.join(rest)),
        };
        file.ancestors().find_map(below).unwrap_or_else(|| {
            let here =
                std::env::current_dir().and_then(|here| here.canonicalize()).unwrap_or_default();
            file.strip_prefix(here).unwrap_or(file).into()
        })
    }

    fn reach(&self, root: &Root) -> BTreeSet<Reference> {
        self.indexes.get(&root.tree).map(|index| index.reach(root.references())).unwrap_or_default()
    }
}

/// The file that `reference` names in `kustomization`, if it exists in the same repository.
pub fn file_named(kustomization: &Path, reference: &str) -> Option<PathBuf> {
    let folder = std::path::absolute(kustomization).ok()?.parent()?.canonicalize().ok()?;
    let found = Tree::around(&folder).resolve(&folder, reference).ok()?;
    found.is_file().then(|| found.to_path_buf())
}
