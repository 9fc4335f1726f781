//! Which object writes each Secret, and which workloads read it.
//!
//! An [`Inventory`] lists both for one [`Site`], and a [`Resolver`] finds the definition that a reference
//! means. `neighbours` adds the sites that matter to those which a command was given.

mod definition;
mod neighbours;
mod reader;
mod resolver;
mod site;

use std::path::Path;
use std::sync::Arc;

pub use self::definition::{Definition, Writer};
pub use self::neighbours::neighbours;
pub use self::reader::{Reader, Reference, line_of_key};
pub use self::resolver::{Link, Placed, Resolved, Resolver, duplicates, links, placed};
pub use self::site::{Nearness, RootSite, Site};
use super::deployments::{Deployment, Deployments, Place, Root};
use super::rules::Rules;
use super::source::{Form, SourceFile};
use crate::document::node::Node;
use crate::types::names::is_dns_label;

#[derive(Clone)]
pub struct Inventory {
    pub site: Site,
    pub definitions: Vec<Definition>,
    pub readers: Vec<Reader>,
}

/// For the objects that name no namespace.
#[derive(Clone, Copy)]
pub struct Defaults<'a> {
    pub namespace: Option<&'a str>,
    pub rules: &'a Rules,
}

impl Inventory {
    pub fn of_root(
        deployments: &Deployments,
        root: &Root,
        deployment: &Deployment,
        defaults: Defaults<'_>,
    ) -> Self {
        let is_whole = !deployment.left_out.iter().any(|it| it.may_edit);
        let objects = deployment.objects.iter();
        let objects = objects.map(|it| (&it.node, it.origin.clone(), it.namespace.as_deref()));
        Self::of(Site::of_root(deployments, root, is_whole), objects, defaults)
    }

    /// For a file that no root reads. `file` is its real path. `None` if it has nothing to list.
    pub fn of_file(source: &SourceFile, file: &Path, defaults: Defaults<'_>) -> Option<Self> {
        (source.form == Form::Manifest)
            .then(|| Self::of_documents(Site::of_file(file), &source.documents, file, defaults))
            .filter(|it| !it.definitions.is_empty() || !it.readers.is_empty())
    }

    pub fn of_documents(site: Site, all: &[Node], file: &Path, defaults: Defaults<'_>) -> Self {
        let file = Arc::<Path>::from(file);
        let objects = all.iter().map(|node| {
            let place = Place { file: file.clone(), line: node.line };
            (node, place, node.text_at(&["metadata", "namespace"]))
        });
        Self::of(site, objects, defaults)
    }

    fn of<'a>(
        site: Site,
        objects: impl Iterator<Item = (&'a Node, Place, Option<&'a str>)> + Clone,
        defaults: Defaults<'_>,
    ) -> Self {
        let (mut definitions, mut readers) = (Vec::new(), Vec::new());
        let siblings = Vec::from_iter(objects.clone().map(|(object, ..)| object));
        for (object, place, own) in objects.filter(|(object, ..)| object.get("$patch").is_none()) {
            let namespace = own.filter(|name| is_dns_label(name)).map(String::from).or_else(|| {
                let file = place.file.is_absolute().then_some(&*place.file);
                defaults.rules.default_namespace(defaults.namespace, file).ok()?
            });
            let namespace = namespace.unwrap_or_default();
            definitions.extend(Definition::of(object, &place, &namespace));
            if !matches!(site, Site::Unlisted(_)) {
                readers.extend(Reader::of(object, &place, &namespace, &siblings));
            }
        }
        definitions.shrink_to_fit();
        Self { site, definitions, readers }
    }

    /// Appends to `all`, or merges into the last inventory if that has the same site.
    pub fn join(self, all: &mut Vec<Self>) {
        match all.last_mut().filter(|last| last.site == self.site) {
            Some(last) => {
                last.definitions.extend(self.definitions);
                last.readers.extend(self.readers);
            }
            None => all.push(self),
        }
    }

    /// With each path changed by `rebase`, for a copy of the repository.
    pub fn rebased(mut self, rebase: impl Fn(&mut Arc<Path>)) -> Self {
        self.site.rebase(&rebase);
        self.definitions.iter_mut().for_each(|it| rebase(&mut it.place.file));
        self.readers.iter_mut().for_each(|it| rebase(&mut it.place.file));
        self
    }
}
