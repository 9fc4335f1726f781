//! What is applied together, and how sure it is that two such things meet in one cluster.

use std::ffi::OsStr;
use std::path::Path;
use std::sync::Arc;

use crate::files::walk::{KUSTOMIZATION_NAMES, is_kustomization};
use crate::repo::deployments::{Cluster, Deployments, Place, Root, RootId};

#[derive(Clone, PartialEq, Eq)]
pub enum Site {
    /// Standard input, or a file that is judged by itself.
    Alone(Arc<Path>),
    /// The manifests of one folder that no root reads.
    Folder(Arc<Path>),
    /// Manifests beside a kustomization that doesn't list them, so nothing applies them.
    Unlisted(Arc<Path>),
    Root(Box<RootSite>),
}

#[derive(Clone, PartialEq, Eq)]
pub struct RootSite {
    pub id: RootId,
    pub place: Place,
    pub folder: Arc<Path>,
    /// The folders of the kustomizations that the root reads.
    pub(super) kustomizations: Vec<Arc<Path>>,
    pub clusters: Vec<Cluster>,
    /// Nothing that could change the root's objects was left out.
    pub is_whole: bool,
}

/// How sure it is that two sites meet in one cluster, from least to most.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Nearness {
    /// They would meet if the root's kustomization listed the file.
    Unlisted,
    /// Nothing says whether they meet. Their paths start with this many folders in common, and have this
    /// many more further on, as `apps/prod` and `secrets/prod` do.
    Nearby(usize, usize),
    Folder,
    Cluster,
    Root,
}

impl Site {
    pub(super) fn of_root(deployments: &Deployments, root: &Root, is_whole: bool) -> Self {
        let (place, folder) = (root.place.clone(), root.folder.clone());
        let clusters = deployments.clusters_of(root);
        let files = deployments.files_of(root).filter(|(file, _)| is_kustomization(file));
        let kustomizations = files.filter_map(|(file, _)| file.parent().map(Into::into)).collect();
        Self::Root(Box::new(RootSite {
            id: root.id(),
            place,
            folder,
            kustomizations,
            clusters,
            is_whole,
        }))
    }

    /// For a file that no root reads.
    pub fn of_file(file: &Path) -> Self {
        let folder = file.parent().unwrap_or(file);
        match KUSTOMIZATION_NAMES.iter().any(|name| folder.join(name).exists()) {
            true => Self::Unlisted(folder.into()),
            false => Self::Folder(folder.into()),
        }
    }

    pub fn is_deployed(&self) -> bool {
        !self.known_clusters().is_empty()
    }

    pub fn root(&self) -> Option<&RootSite> {
        if let Self::Root(root) = self { Some(root) } else { None }
    }

    /// Each cluster that gets this site, or one `None` if nothing says.
    pub(super) fn clusters(&self) -> impl Iterator<Item = Option<&Cluster>> {
        let all = self.known_clusters();
        all.iter().map(Some).chain(all.is_empty().then_some(None))
    }

    /// How near `other` is to this site in `cluster`. `None` if they never meet.
    pub(super) fn nearness(&self, cluster: Option<&Cluster>, other: &Self) -> Option<Nearness> {
        let (own_folder, other_folder) = match (self, other) {
            (Self::Alone(own), Self::Alone(other)) if own == other => return Some(Nearness::Root),
            (Self::Root(own), Self::Root(other))
                if own.id == other.id && own.folder == other.folder =>
            {
                return Some(Nearness::Root);
            }
            (Self::Folder(own), Self::Folder(other)) if own == other => {
                return Some(Nearness::Folder);
            }
            (Self::Root(own), Self::Unlisted(other)) => {
                return own.kustomizations.contains(other).then_some(Nearness::Unlisted);
            }
            _ => (self.folder()?, other.folder()?),
        };
        let theirs = other.known_clusters();
        // Starts in one folder are often applied together, and sometimes each to its own cluster.
        let may_be_same =
            |a: &Cluster, b: &Cluster| a.remote == b.remote && a.start.parent() == b.start.parent();
        match cluster {
            Some(own) if theirs.contains(own) => Some(Nearness::Cluster),
            Some(own)
                if !theirs.is_empty() && !theirs.iter().any(|their| may_be_same(own, their)) =>
            {
                None
            }
            _ => {
                let common = own_folder.iter().zip(other_folder).take_while(|(a, b)| a == b);
                let common = common.count();
                let is_shared =
                    |name: &&OsStr| other_folder.iter().skip(common).any(|it| it == *name);
                Some(Nearness::Nearby(
                    common,
                    own_folder.iter().skip(common).filter(is_shared).count(),
                ))
            }
        }
    }

    /// The greatest nearness in any of this site's clusters.
    pub(super) fn best_nearness(&self, other: &Self) -> Option<Nearness> {
        self.clusters().filter_map(|cluster| self.nearness(cluster, other)).max()
    }

    /// Whether one cluster surely gets both.
    pub fn meets(&self, other: &Self) -> bool {
        self.best_nearness(other) >= Some(Nearness::Folder)
    }

    pub(super) fn rebase(&mut self, rebase: impl Fn(&mut Arc<Path>)) {
        match self {
            Self::Alone(path) | Self::Folder(path) | Self::Unlisted(path) => rebase(path),
            Self::Root(root) => {
                let starts = root.clusters.iter_mut().map(|cluster| &mut cluster.start);
                starts
                    .chain(&mut root.kustomizations)
                    .chain([&mut root.place.file, &mut root.folder])
                    .for_each(rebase);
            }
        }
    }

    fn known_clusters(&self) -> &[Cluster] {
        self.root().map_or(&[], |root| &root.clusters)
    }

    fn folder(&self) -> Option<&Path> {
        match self {
            Self::Alone(_) | Self::Unlisted(_) => None,
            Self::Folder(folder) => Some(folder),
            Self::Root(root) => Some(&root.folder),
        }
    }
}
