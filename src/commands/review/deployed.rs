//! What the clusters got before the change and get after it, as far as it can touch them.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rayon::prelude::*;

use super::object::Object;
use super::snapshot::{Edit, File};
use super::versions::Versions;
use crate::document::objects::is_kind;
use crate::repo::deployments::{self, Deployments, NoKustomize, Place, Root, RootId};
use crate::repo::diagnostic::Diagnostic;
use crate::repo::references::{Defaults, Inventory, neighbours};
use crate::resource::KIND;
use crate::util::command::CommandError;

/// All paths are those of the working tree.
pub struct Deployed<'a> {
    pub top: &'a Path,
    /// The roots that the change touches, before and after.
    pub roots: [Vec<Arc<Rendered>>; 2],
    /// The changed files that no root reads, before and after.
    pub loose: [Vec<&'a Inventory>; 2],
    unchanged: Vec<&'a Inventory>,
    neighbours: Vec<Inventory>,
    /// The roots with values that built before, and don't now.
    pub broken: Vec<Diagnostic>,
    /// The other roots that don't build.
    pub gaps: Vec<Diagnostic>,
}

pub struct Rendered {
    pub inventory: Inventory,
    pub instances: Vec<Instance>,
}

/// A KamusSecret or a ConfigMap with values, as a cluster gets it.
#[derive(Clone)]
pub struct Instance {
    pub origin: Place,
    pub object: Arc<Object>,
    /// The file that each key's value was written in.
    pub files: BTreeMap<Option<String>, Arc<Path>>,
}

/// One side's copy of the repository.
struct Tree {
    top: PathBuf,
    deployments: Deployments,
}

type Built = BTreeMap<RootId, Result<Arc<Rendered>, Diagnostic>>;

impl<'a> Deployed<'a> {
    pub fn read(
        versions: &'a Versions<'_>,
        files: &'a [File],
        renders: bool,
        defaults: Defaults<'_>,
    ) -> Result<Self, CommandError> {
        let top = &versions.top;
        let new = Tree::open(top, renders)?;
        let edited = || files.iter().filter(|it| !matches!(it.edit, Edit::None | Edit::Rewrap));
        let had_roots = renders && edited().any(|it| it.old.may_deploy);
        let needs_old = edited().next().is_some() && (had_roots || !new.roots().is_empty());
        let copy = needs_old.then(|| versions.check_out()).transpose()?;
        let old = copy.as_ref().map(|it| Tree::open(it.path(), true)).transpose()?;

        let touched = touched(old.as_ref(), &new, files);
        let after = new.render(&touched, top, defaults)?;
        let before = old.as_ref().map(|old| old.render(&touched, top, defaults)).transpose()?;
        let (roots, loose, unchanged, neighbours, broken, gaps) = Default::default();
        let mut all = Self { top, roots, loose, unchanged, neighbours, broken, gaps };
        all.add_roots(before.unwrap_or_else(|| after.clone()), after);
        all.add_files(old.as_ref(), &new, files);
        all.add_neighbours(&new, &touched, &versions.extent(), defaults)?;
        Ok(all)
    }

    /// `side` is 0 for before, and 1 for after.
    pub fn touched(&self, side: usize) -> impl Iterator<Item = &Inventory> + Clone {
        self.roots[side].iter().map(|it| &it.inventory).chain(self.loose[side].iter().copied())
    }

    pub fn untouched(&self) -> impl Iterator<Item = &Inventory> + Clone {
        self.unchanged.iter().copied().chain(&self.neighbours)
    }

    /// For a root that doesn't build, the other side stands in.
    fn add_roots(&mut self, mut before: Built, after: Built) {
        for (id, now) in after {
            let [was, is] = match (before.remove(&id), now) {
                (None, Ok(is)) => [None, Some(is)],
                (Some(Err(_)), Ok(is)) => [Some(is.clone()), Some(is)],
                (Some(Ok(was)), Ok(is)) => [Some(was), Some(is)],
                (Some(Ok(was)), Err(failure)) => {
                    let has_values = !was.instances.is_empty();
                    if has_values { &mut self.broken } else { &mut self.gaps }.push(failure);
                    let is = Arc::new(was.without_deleted_files());
                    [Some(was), Some(is)]
                }
                (was, Err(failure)) => {
                    let is_new = was.is_none() && failure.is_error();
                    if is_new { &mut self.broken } else { &mut self.gaps }.push(failure);
                    continue;
                }
            };
            self.roots[0].extend(was);
            self.roots[1].extend(is);
        }
        self.roots[0].extend(before.into_values().flatten());
    }

    fn add_files(&mut self, old: Option<&Tree>, new: &Tree, files: &'a [File]) {
        let listed = |file: &'a File| {
            let [was, is] = file.sides().map(|side| side.inventory.as_ref());
            let is_loose = (was.is_some() || is.is_some()) && new.is_loose(&file.path);
            let was_loose = was.is_some() && old.map_or(is_loose, |old| old.is_loose(&file.path));
            (
                file.is_changed() || was_loose != is_loose,
                [if was_loose { was } else { None }, if is_loose { is } else { None }],
            )
        };
        for (is_touched, [was, is]) in files.par_iter().map(listed).collect::<Vec<_>>() {
            if is_touched {
                self.loose[0].extend(was);
                self.loose[1].extend(is);
            } else {
                self.unchanged.extend(is);
            }
        }
    }

    fn add_neighbours(
        &mut self,
        new: &Tree,
        touched: &HashSet<RootId>,
        extent: &[PathBuf],
        defaults: Defaults<'_>,
    ) -> Result<(), CommandError> {
        let known = Vec::from_iter(self.touched(0).chain(self.touched(1)));
        let has_file = |file: &Path| extent.iter().any(|path| file.starts_with(path));
        let has_root = |root: &Root| touched.contains(&root.id());
        let found = neighbours(&new.deployments, &known, has_file, has_root, defaults)?;
        self.neighbours = found.inventories;
        self.gaps.extend(found.unverified);
        for diagnostic in self.gaps.iter_mut().chain(&mut self.broken) {
            let inside = Path::new(&diagnostic.file)
                .strip_prefix(self.top)
                .map(|it| it.display().to_string());
            let top = format!("{}/", self.top.display());
            diagnostic.finding.message = diagnostic.finding.message.replace(&top, "");
            diagnostic.file = inside.unwrap_or(diagnostic.file.clone());
        }
        Ok(())
    }
}

/// The roots that read a changed file, and those that came or went and read any of `files`.
fn touched(old: Option<&Tree>, new: &Tree, files: &[File]) -> HashSet<RootId> {
    let ids = |tree: &Tree| BTreeSet::from_iter(tree.roots().iter().map(|it| it.id()));
    let lasting = old.map(|old| &ids(old) & &ids(new));
    let of_tree = |tree: &Tree| {
        let file_at = |real: &Path| {
            let path = real.strip_prefix(&tree.top).ok()?;
            files.binary_search_by(|it| it.path.as_path().cmp(path)).ok().map(|at| &files[at])
        };
        let is_touched = |root: &&Root| {
            let lasts = lasting.as_ref().is_none_or(|it| it.contains(&root.id()));
            let own = tree.deployments.files_of(root).map(|(file, _)| file);
            let mut read = own.chain((!lasts).then(|| root.place.file.clone()));
            read.any(|real| file_at(&real).is_some_and(|it| it.is_changed() || !lasts))
        };
        Vec::from_iter(tree.roots().into_iter().filter(is_touched).map(Root::id))
    };
    old.into_iter().chain([new]).flat_map(of_tree).collect()
}

impl Tree {
    fn open(top: &Path, renders: bool) -> Result<Self, CommandError> {
        let paths = [top.canonicalize()?];
        let deployments = if renders {
            Deployments::around(&paths, |_| false)?
        } else {
            Deployments::of_files(&paths)
        };
        let [top] = paths;
        Ok(Self { top, deployments })
    }

    fn roots(&self) -> Vec<&Root> {
        self.deployments.roots(|_| true)
    }

    fn is_loose(&self, path: &Path) -> bool {
        let file = self.top.join(path);
        !self.deployments.includes(&file)
    }

    /// The paths in the result are moved under `top`.
    fn render(
        &self,
        ids: &HashSet<RootId>,
        top: &Path,
        defaults: Defaults<'_>,
    ) -> Result<Built, NoKustomize> {
        let rebase = |path: &mut Arc<Path>| {
            *path = top.join(path.strip_prefix(&self.top).unwrap_or(path)).into();
        };
        let render = |root: &Root| {
            let built = self.deployments.render(root)?.map(|deployment| {
                let inventory = Inventory::of_root(&self.deployments, root, &deployment, defaults);
                let instances = deployment.objects.iter().filter_map(|it| Instance::of(it, rebase));
                Arc::new(Rendered {
                    inventory: inventory.rebased(rebase),
                    instances: instances.collect(),
                })
            });
            Ok((root.id(), built))
        };
        let roots = self.roots().into_par_iter().with_max_len(1);
        roots.filter(|root| ids.contains(&root.id())).map(render).collect()
    }
}

impl Rendered {
    fn without_deleted_files(&self) -> Self {
        let (mut inventory, mut instances) = (self.inventory.clone(), self.instances.clone());
        inventory.definitions.retain(|it| it.place.file.exists());
        inventory.readers.retain(|it| it.place.file.exists());
        instances.retain(|it| it.origin.file.exists());
        Self { inventory, instances }
    }
}

impl Instance {
    fn of(rendered: &deployments::Object, rebase: impl Fn(&mut Arc<Path>)) -> Option<Self> {
        if !is_kind(&rendered.node, KIND) && !is_kind(&rendered.node, "ConfigMap") {
            return None;
        }
        let values = rendered.values();
        let mut files = BTreeMap::from_iter(
            values.iter().map(|(part, it)| (it.key(), part.place.file.clone())),
        );
        let mut object =
            Object::of(&rendered.node, values.into_iter().map(|(_, it)| it).collect())?;
        object.holder.namespace = rendered.namespace.clone();
        let mut origin = rendered.origin.clone();
        files.values_mut().chain([&mut origin.file]).for_each(rebase);
        Some(Self { origin, object: Arc::new(object), files })
    }
}
