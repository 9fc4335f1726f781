//! Which files of a tree are kustomizations, what each refers to, and which files hold the objects
//! of Flux and Argo CD.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rayon::prelude::*;

use super::fields::{self, Field};
use super::request::{self, Request};
use super::sources::Sources;
use super::tree::{self, Tree, folder_of};
use crate::document::node::Node;
use crate::document::objects::is_kind;
use crate::files::input::Input;
use crate::files::walk::{Ignored, WalkError, has_manifest_name, is_kustomization, walk};
use crate::repo::source::Form;

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Reference {
    /// A folder is given as its kustomization.
    pub file: Arc<Path>,
    /// The file only adds objects, and so changes no others.
    pub is_resource: bool,
}

pub struct Index {
    pub tree: Tree,
    pub sources: Sources,
    /// By each kustomization's file.
    references: BTreeMap<Arc<Path>, Box<[Reference]>>,
    components: BTreeSet<Arc<Path>>,
    pub deployer_files: BTreeSet<Arc<Path>>,
    /// Files that seem to hold a Flux or Argo CD object, but are templates or invalid.
    pub unread: Vec<Arc<Path>>,
}

enum Entry {
    Kustomization {
        references: Box<[Reference]>,
        is_component: bool,
    },
    /// Each request's source and path, and the names and URLs of GitRepositories.
    Deployers(Vec<(request::Source, String)>, Vec<(String, String)>),
    Unread,
}

impl Index {
    /// Searches a whole Git repository, as an overlay may be anywhere. Outside Git, searches only
    /// in and above `given`.
    pub fn read(tree: Tree, given: &[PathBuf]) -> Result<Self, WalkError> {
        let folders = given.iter().flat_map(|path| path.ancestors());
        let above = folders.filter(|folder| folder.starts_with(tree.top()));
        let above = above.filter_map(|folder| Some(tree.kustomization_in(folder)?.to_path_buf()));
        let paths = match tree.is_in_git() {
            true => vec![tree.top().into()],
            false => given.iter().cloned().chain(above).collect(),
        };
        let files = walk(&paths, Ignored::Skip)?;
        let entries = files.par_iter().filter(|file| !file.leads_outside).filter_map(|file| {
            let path = file.input.path().filter(|path| has_manifest_name(path))?;
            Some((Entry::of(&tree, path)?, Arc::from(path)))
        });
        let (mut references, mut components, mut deployer_files) =
            <(BTreeMap<_, _>, BTreeSet<_>, BTreeSet<_>)>::default();
        let (mut requests, mut urls, mut unread) = (Vec::new(), Vec::new(), Vec::new());
        for (entry, file) in entries.collect::<Vec<(_, Arc<Path>)>>() {
            match entry {
                Entry::Kustomization { references: own, is_component } => {
                    components.extend(is_component.then(|| file.clone()));
                    references.insert(file, own);
                }
                Entry::Unread => unread.push(file),
                Entry::Deployers(own, repositories) => {
                    deployer_files.extend((!own.is_empty()).then_some(file));
                    requests.extend(own);
                    urls.extend(repositories);
                }
            }
        }
        let sources = Sources::new(&tree, urls, &requests);
        Ok(Self { tree, sources, references, components, deployer_files, unread })
    }

    /// The kustomizations and the files of deployers that no kustomization refers to.
    pub fn unreferenced(&self) -> Vec<Arc<Path>> {
        let used = BTreeSet::from_iter(self.references.values().flatten().map(|it| &it.file));
        let all = self.references.keys().chain(&self.deployer_files);
        all.filter(|file| !used.contains(file) && !self.components.contains(*file))
            .cloned()
            .collect()
    }

    pub fn listers_of(&self, file: &Path) -> Vec<Arc<Path>> {
        let listers =
            self.references.iter().filter(|(_, all)| all.iter().any(|it| *it.file == *file));
        listers.map(|(kustomization, _)| kustomization.clone()).collect()
    }

    /// `starts`, and all that they refer to at any depth.
    pub fn reach(&self, starts: Vec<Reference>) -> BTreeSet<Reference> {
        let (mut reached, mut waiting) = (BTreeSet::new(), starts);
        while let Some(next) = waiting.pop() {
            if !reached.insert(next.clone()) || !is_kustomization(&next.file) {
                continue;
            }
            match self.references.get(&next.file) {
                Some(known) => waiting.extend(known.iter().cloned()),
                // The walk missed this kustomization, perhaps because Git ignores it.
                None => waiting.extend(references(&self.tree, &next.file).0),
            }
        }
        reached
    }
}

impl Reference {
    pub fn to(tree: &Tree, path: Arc<Path>, is_resource: bool) -> Option<Self> {
        if path.is_dir() {
            return Some(Self { file: tree.kustomization_in(&path)?, is_resource: false });
        }
        Some(Self { file: path, is_resource })
    }
}

impl Entry {
    fn of(tree: &Tree, file: &Path) -> Option<Self> {
        if is_kustomization(file) {
            let (references, is_component) = references(tree, file);
            return Some(Self::Kustomization { references: references.into(), is_component });
        }
        let text = Input::File(file.into()).text().ok()?;
        let words = ["Kustomization", "Application", "GitRepository"];
        let source = words.iter().any(|word| text.contains(word)).then(|| tree::read(file))?;
        if source.form != Form::Manifest {
            let versions = ["kustomize.toolkit.fluxcd.io/v", "argoproj.io/v"];
            return versions.iter().any(|version| text.contains(version)).then_some(Self::Unread);
        }
        let documents = &source.documents;
        let requests = documents.iter().flat_map(|it| request::of(tree, it, &[]));
        let requests = Vec::from_iter(requests.map(|Request { source, path, .. }| (source, path)));
        let url = |object: &Node| {
            let name = object.text_at(&["metadata", "name"])?;
            Some((name.into(), object.text_at(&["spec", "url"])?.into()))
        };
        let urls = Vec::from_iter(
            documents.iter().filter(|it| is_kind(it, "GitRepository")).filter_map(url),
        );
        (requests.len() + urls.len() > 0).then_some(Self::Deployers(requests, urls))
    }
}

/// Also returns whether the kustomization is a Component.
fn references(tree: &Tree, kustomization: &Path) -> (Vec<Reference>, bool) {
    let source = tree::read(kustomization);
    let reference = |text: &str, is_resource| {
        let path = tree.resolve(folder_of(kustomization), text).ok()?;
        Reference::to(tree, path, is_resource).filter(|it| *it.file != *kustomization)
    };
    let (Form::Manifest, [document, ..]) = (&source.form, &source.documents[..]) else {
        // Any word may be a path, and the files that it names must not pass as verified.
        let words = source.text.split(|c: char| c.is_whitespace() || "[]{},'\"".contains(c));
        return (words.filter_map(|word| reference(word, true)).collect(), false);
    };
    let mut all = Vec::new();
    for entry in document.entries() {
        let field = Field::named(entry.name());
        let paths = fields::paths(field, &entry.value).into_iter();
        let own =
            Vec::from_iter(paths.filter_map(|path| reference(path, field == Field::Resources)));
        // A plugin's paths start at the kustomization too.
        if matches!(field, Field::GeneratorPlugins | Field::TransformerPlugins) {
            for settings in own.iter().flat_map(|it| tree::read(&it.file).documents) {
                let texts = settings.leaves().into_iter().filter_map(Node::scalar);
                let found = texts.filter_map(|text| reference(fields::key_and_file(text).1, false));
                all.extend(found.filter(|it| !is_kustomization(&it.file)));
            }
        }
        all.extend(own);
    }
    (all, is_kind(document, "Component"))
}
