//! Finds the roots of a tree.
//!
//! A kustomization that nothing includes is a root, unless Flux or Argo CD deploys it. Deployers
//! (their objects) are often patched too, so each is read from the output of its own root.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::sync::Arc;

use parking_lot::Mutex;
use rayon::prelude::*;

use super::index::Index;
use super::render::render;
use super::request;
use super::root::Root;
use super::tree::{self, Place};
use crate::document::node::Node;
use crate::files::walk::is_kustomization;
use crate::repo::diagnostic::{Finding, Rule};

/// How deep deployers may deploy deployers. A variable that grows at each level would never end.
const MAX_DEPTH: usize = 8;

/// All that one root leads to. Roots are in `Arc`s, since even a set of one allocates a dozen
/// slots.
#[derive(Clone, Default)]
pub struct Family {
    pub roots: BTreeSet<Arc<Root>>,
    /// The deployers that lead to no root.
    pub unfollowed: BTreeSet<(Place, Finding)>,
    /// The roots that hold deployers but didn't render. Their deployers were read as written.
    pub undecided: BTreeSet<Arc<Root>>,
    /// For each root that Flux or Argo CD deploys, the unreferenced files that lead to it.
    pub starts: BTreeMap<Arc<Root>, Vec<Arc<Path>>>,
}

struct Search<'a> {
    index: &'a Index,
    children: Mutex<BTreeMap<Arc<Root>, Family>>,
}

pub fn roots(index: &Index) -> Family {
    let search = Search { index, children: Mutex::default() };
    let starts = index.unreferenced();
    let families: Vec<_> = starts.par_iter().map(|start| search.family_of(start)).collect();

    let mut deployed_by = BTreeMap::from_iter(starts.iter().map(|start| (start, Vec::new())));
    for (position, family) in families.iter().enumerate() {
        for reference in family.roots.iter().flat_map(|root| index.reach(root.references())) {
            deployed_by.get_mut(&reference.file).into_iter().for_each(|by| by.push(position));
        }
    }
    // If two starts deploy each other, the later one stays.
    let (mut all, mut dropped) = (Family::default(), BTreeSet::new());
    for (position, (start, family)) in starts.iter().zip(families).enumerate() {
        if deployed_by[start].iter().any(|by| *by != position && !dropped.contains(by)) {
            dropped.insert(position);
        } else {
            let is_deployed = family.roots.iter().any(|root| root.place.file != *start)
                || !is_kustomization(start);
            if is_deployed {
                for root in &family.roots {
                    all.starts.entry(root.clone()).or_default().push(start.clone());
                }
            }
            all.add(family);
        }
    }
    let unread = Rule::Unverified
        .finding(
            "it is a template or no valid YAML, so what Flux or Argo CD deploys by it is unknown",
        )
        .help("Correct it, or render what it deploys yourself and pipe that to `kamus check -`")
        .into_warning();
    all.unfollowed.extend(
        index.unread.iter().map(|file| (Place { file: file.clone(), line: 1 }, unread.clone())),
    );
    all
}

impl Family {
    pub fn add(&mut self, more: Self) {
        self.roots.extend(more.roots);
        self.unfollowed.extend(more.unfollowed);
        self.undecided.extend(more.undecided);
        self.starts.extend(more.starts);
    }
}

impl Search<'_> {
    fn family_of(&self, start: &Arc<Path>) -> Family {
        let bare = Arc::new(Root::bare(&self.index.tree, start.clone()));
        let mut family = self.descendants(&BTreeSet::from([bare.clone()]));
        let deploys_start = |root: &&Arc<Root>| {
            self.index.reach(root.references()).iter().any(|reference| reference.file == *start)
        };
        // Flux deploys its own folder, and only that root has the cluster's variables.
        let own = BTreeSet::from_iter(family.roots.iter().filter(deploys_start).cloned());
        if !own.is_empty() {
            family = self.descendants(&own);
            family.roots.extend(own);
        } else if is_kustomization(start) {
            family.roots.insert(bare);
        }
        family
    }

    fn descendants(&self, parents: &BTreeSet<Arc<Root>>) -> Family {
        let (mut all, mut generation) = (Family::default(), parents.clone());
        for _ in 0..MAX_DEPTH {
            let mut next = Family::default();
            generation.iter().for_each(|parent| next.add(self.children(parent)));
            generation = next.roots.difference(&all.roots).cloned().collect();
            all.add(next);
        }
        all
    }

    fn children(&self, parent: &Arc<Root>) -> Family {
        let reached = self.index.reach(parent.references());
        let files = Vec::from_iter(
            reached.iter().filter(|it| self.index.deployer_files.contains(&it.file)),
        );
        if files.is_empty() {
            return Family::default();
        }
        if let Some(known) = self.children.lock().get(parent) {
            return known.clone();
        }
        let mut family = Family::default();
        let objects: Vec<(Place, Node)> = match render(parent) {
            Ok(deployment) => {
                deployment.objects.into_iter().map(|object| (object.origin, object.node)).collect()
            }
            Err(_) => {
                family.undecided.insert(parent.clone());
                let written =
                    files.iter().filter(|reference| reference.is_resource).flat_map(|reference| {
                        let placed = |node: Node| {
                            (Place { file: reference.file.clone(), line: node.line }, node)
                        };
                        tree::read(&reference.file).documents.into_iter().map(placed)
                    });
                written.collect()
            }
        };
        let siblings = Vec::from_iter(objects.iter().map(|(_, node)| node));
        for (place, object) in &objects {
            for mut request in request::of(&self.index.tree, object, &siblings) {
                request.remote = request.remote.or_else(|| parent.remote.clone());
                match Root::requested(self.index, place.clone(), request) {
                    Ok(root) => family.roots.extend(root.map(Arc::new)),
                    Err(finding) => drop(family.unfollowed.insert((place.clone(), finding))),
                }
            }
        }
        self.children.lock().insert(parent.clone(), family.clone());
        family
    }
}
