//! The rest of a repository, as far as it may write or read the Secrets of some inventories. Rendering
//! all of it would take too long, so only roots whose files mention those Secrets are rendered.

use std::collections::{HashMap, HashSet};
use std::path::Path;
use std::sync::Arc;

use rayon::prelude::*;

use super::site::{Nearness, Site};
use super::{Defaults, Inventory, Writer};
use crate::document::template::is_variable;
use crate::files::input::Input;
use crate::files::walk::{Ignored, has_manifest_name, walk};
use crate::repo::deployments::{self, Deployments, Root};
use crate::repo::diagnostic::Diagnostic;
use crate::resource::KIND;
use crate::rollout::uses::{Kind, Need};
use crate::types::names::is_data_key_char;
use crate::util::command::CommandError;

#[derive(Default)]
pub struct Neighbours {
    pub inventories: Vec<Inventory>,
    /// The roots that may matter, and don't build.
    pub unverified: Vec<Diagnostic>,
}

#[derive(Default)]
struct Wanted<'a> {
    names: HashSet<&'a str>,
    namespaces: HashSet<&'a str>,
    /// A definition has `copyTo`, which may reach any namespace.
    any_namespace: bool,
    /// A reference needs keys of a Secret that its own inventory doesn't define.
    has_unresolved_reference: bool,
}

/// What some text says of the wanted Secrets.
#[derive(Default, Clone, Copy)]
struct Mentions {
    name: bool,
    namespace: bool,
    definition: bool,
}

/// `has_file` tells the real paths that `known` covers already.
pub fn neighbours(
    deployments: &Deployments,
    known: &[&Inventory],
    has_file: impl Fn(&Path) -> bool + Sync,
    has_root: impl Fn(&Root) -> bool + Sync,
    defaults: Defaults<'_>,
) -> Result<Neighbours, CommandError> {
    let tops =
        Vec::from_iter(deployments.repositories().filter(|it| !has_file(it)).map(Into::into));
    let mut roots = deployments.roots(|_| true);
    roots.retain(|root| !has_root(root));
    if tops.is_empty() && roots.is_empty() {
        return Ok(Neighbours::default());
    }
    let wanted = Wanted::by(known);
    if wanted.names.is_empty() {
        return Ok(Neighbours::default());
    }
    let mentions_in = |file: &Path| {
        Input::File(file.into()).text().map(|text| wanted.mentions(&text)).unwrap_or_default()
    };

    let files = HashSet::<_>::from_iter(roots.iter().flat_map(|it| deployments.files_of(it)));
    let by_file: HashMap<Arc<Path>, _> =
        files.into_par_iter().map(|(file, _)| (file.clone(), mentions_in(&file))).collect();
    let of_root = |root: &&Root| {
        let in_files =
            deployments.files_of(root).filter_map(|(file, _)| by_file.get(&file).copied());
        let in_settings = root.settings().map(|text| wanted.mentions(text));
        let mentions = in_files.chain(in_settings).fold(Mentions::default(), Mentions::union);
        (mentions.name && mentions.namespace).then_some(())?;
        let site = Site::of_root(deployments, root, true);
        let nearness =
            known.iter().filter_map(|inventory| inventory.site.best_nearness(&site)).max()?;
        // A root that may be another cluster's, and has its own such Secret, has no use for ours.
        (nearness >= Nearness::Cluster || wanted.has_unresolved_reference || !mentions.definition)
            .then_some(())?;
        let inventory = |deployment| Inventory::of_root(deployments, root, &deployment, defaults);
        Some(deployments.render(root).map(|built| built.map(inventory)))
    };
    let mut all = Neighbours::default();
    for built in roots.par_iter().with_max_len(1).filter_map(of_root).collect::<Vec<_>>() {
        match built? {
            Ok(inventory) => all.inventories.push(inventory),
            Err(failure) => all.unverified.push(failure),
        }
    }

    let files = walk(&tops, Ignored::Skip)?;
    all.inventories.par_extend(files.par_iter().filter(|it| !it.leads_outside).filter_map(
        |found| {
            let file =
                found.input.path().filter(|path| has_manifest_name(path) && !has_file(path))?;
            (mentions_in(file).name && !deployments.includes(file))
                .then(|| Inventory::of_file(&deployments::read(file), file, defaults))?
        },
    ));
    Ok(all)
}

impl<'a> Wanted<'a> {
    fn by(known: &[&'a Inventory]) -> Self {
        let mut wanted = Self::default();
        for Inventory { definitions, readers, .. } in known {
            let ours = definitions.iter();
            let ours =
                ours.filter(|it| it.writer != Writer::Other || it.target.kind != Kind::Secret);
            let references = readers.iter().flat_map(|reader| &reader.references);
            let read = references.filter(|it| it.used.need == Need::Required);
            let read = read.filter(|it| it.source.kind == Kind::Secret);
            let defined = HashSet::<_>::from_iter(definitions.iter().map(|it| &it.target.id));
            wanted.has_unresolved_reference |=
                read.clone().any(|it| !it.used.keys.is_empty() && !defined.contains(&it.source.id));
            wanted.any_namespace |= definitions.iter().any(|it| it.copy_to().next().is_some());
            for source in ours.map(|it| &it.target).chain(read.map(|it| &it.source)) {
                wanted.names.insert(&source.id.name);
                wanted.namespaces.insert(&source.id.namespace);
            }
        }
        wanted
    }

    fn mentions(&self, text: &str) -> Mentions {
        let words = || text.split(|c| !is_data_key_char(c));
        let name = words().any(|word| self.names.contains(word));
        let is_ours = text.contains(KIND);
        let makes_names = text.contains("namePrefix")
            || text.contains("nameSuffix")
            || (is_variable(text) && text.contains("ecret"));
        let namespace = self.any_namespace
            || is_ours && (text.contains("copyTo") || !text.contains("namespace"))
            || words().any(|word| !word.is_empty() && self.namespaces.contains(word));
        Mentions { name: name || makes_names, namespace, definition: name && is_ours }
    }
}

impl Mentions {
    fn union(self, other: Self) -> Self {
        Self {
            name: self.name || other.name,
            namespace: self.namespace || other.namespace,
            definition: self.definition || other.definition,
        }
    }
}
