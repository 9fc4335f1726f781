//! Which definition a reference means. No I/O happens here.

use std::collections::{BTreeMap, HashMap};

use super::Inventory;
use super::definition::{Definition, Writer};
use super::reader::{Reader, Reference};
use super::site::{Nearness, Site};
use crate::repo::deployments::Cluster;
use crate::types::names::{is_dns_label, matches_namespace};
use crate::util::text::nearest;

/// One reference, in one of the clusters that get it.
#[derive(Clone, Copy)]
pub struct Link<'a> {
    pub site: &'a Site,
    pub cluster: Option<&'a Cluster>,
    pub reader: &'a Reader,
    pub reference: &'a Reference,
}

pub struct Resolved<'a> {
    pub nearness: Nearness,
    /// The definitions that may write the whole Secret. With several, nothing says which one does.
    pub candidates: Vec<Placed<'a>>,
    pub merges: Vec<Placed<'a>>,
}

pub type Placed<'a> = (&'a Site, &'a Definition);

/// Definitions and readers, by the name of their Secret.
pub struct Resolver<'a> {
    definitions: HashMap<&'a str, Vec<Placed<'a>>>,
    readers: HashMap<&'a str, Vec<Link<'a>>>,
}

/// How a definition reaches a namespace, from least to most sure.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Route {
    /// The definition or the reference names no namespace.
    Unknown,
    Copy,
    Own,
}

pub fn links<'a>(all: impl IntoIterator<Item = &'a Inventory>) -> impl Iterator<Item = Link<'a>> {
    all.into_iter().flat_map(|Inventory { site, readers, .. }| {
        let each = readers
            .iter()
            .flat_map(|reader| reader.references.iter().map(move |reference| (reader, reference)));
        each.flat_map(move |(reader, reference)| {
            site.clusters().map(move |cluster| Link { site, cluster, reader, reference })
        })
    })
}

impl<'a> Resolver<'a> {
    pub fn new(all: impl IntoIterator<Item = &'a Inventory> + Clone) -> Self {
        let mut readers = HashMap::<_, Vec<_>>::new();
        links(all.clone()).for_each(|it| readers.entry(it.name()).or_default().push(it));
        Self::for_readers(all, readers)
    }

    /// The same readers, with the definitions of `all`.
    pub fn with_definitions(&self, all: impl IntoIterator<Item = &'a Inventory>) -> Self {
        Self::for_readers(all, self.readers.clone())
    }

    fn for_readers(
        all: impl IntoIterator<Item = &'a Inventory>,
        readers: HashMap<&'a str, Vec<Link<'a>>>,
    ) -> Self {
        let mut definitions = HashMap::<_, Vec<_>>::new();
        for placed @ (_, definition) in placed(all) {
            let name = definition.target.id.name.as_str();
            if readers.contains_key(name) {
                definitions.entry(name).or_default().push(placed);
            }
        }
        Self { definitions, readers }
    }

    /// The nearest definition wins. `None` if the repository has none for the link's cluster.
    pub fn resolve(&self, link: &Link<'_>) -> Option<Resolved<'a>> {
        let all = self.definitions.get(link.name())?.iter();
        let mut ranked = Vec::from_iter(all.filter_map(|it| Some((link.rank(*it)?, *it))));
        ranked.sort_by_key(|(rank, _)| std::cmp::Reverse(*rank));
        let is_free =
            |(rank, (site, _)): &&((Nearness, Route), Placed)| !self.is_taken(link, site, *rank);
        let free_writers = |is_merge| {
            let own = ranked.iter().filter(move |(_, (_, definition))| {
                (definition.writer == Writer::Merge) == is_merge
            });
            own.filter(is_free)
        };
        let (best, _) = free_writers(false).next().or_else(|| free_writers(true).next())?;
        let nearest = ranked.iter().take_while(|(rank, _)| rank >= best).filter(is_free);
        Some(Resolved {
            nearness: best.0,
            candidates: nearest
                .map(|(_, placed)| *placed)
                .filter(|(_, definition)| definition.writer != Writer::Merge)
                .collect(),
            merges: free_writers(true)
                .filter(|((nearness, _), _)| *nearness > Nearness::Unlisted)
                .map(|(_, placed)| *placed)
                .collect(),
        })
    }

    /// No cluster holds one workload twice, so a definition nearer to another copy of it is another
    /// cluster's. If the namespace is unknown, any nearer reader has the better claim.
    fn is_taken(&self, link: &Link<'_>, site: &Site, (nearness, route): (Nearness, Route)) -> bool {
        let is_rival =
            |other: &&Link| route == Route::Unknown || other.reader.holder == link.reader.holder;
        let mut rivals = self.readers.get(link.name()).into_iter().flatten().filter(is_rival);
        matches!(nearness, Nearness::Nearby(..))
            && rivals.any(|rival| rival.site.nearness(rival.cluster, site) > Some(nearness))
    }
}

impl<'a> Link<'a> {
    fn name(&self) -> &'a str {
        &self.reference.source.id.name
    }

    fn rank(&self, (site, definition): Placed<'_>) -> Option<(Nearness, Route)> {
        let (wanted, target) = (&self.reference.source, &definition.target);
        let (own, other) = (wanted.id.namespace.as_str(), target.id.namespace.as_str());
        let route = match () {
            _ if wanted.kind != target.kind => return None,
            _ if own == other && !own.is_empty() => Route::Own,
            _ if own.is_empty() || other.is_empty() => Route::Unknown,
            _ if definition.copy_to().any(|it| matches_namespace(it, own)) => Route::Copy,
            _ => return None,
        };
        let nearness = self.site.nearness(self.cluster, site)?;
        let may_meet = match (self.site.root(), site.root()) {
            _ if route != Route::Unknown || nearness == Nearness::Unlisted => true,
            // Flux and Argo CD leave no namespace to whoever runs the command.
            _ if self.cluster.is_some() => nearness == Nearness::Root && own == other,
            (None, None) => true,
            // Names such as `db` repeat, so a name alone doesn't lead from one root to another.
            _ => nearness == Nearness::Root,
        };
        may_meet.then_some((nearness, route))
    }
}

impl<'a> Resolved<'a> {
    pub fn all(&self) -> impl Iterator<Item = Placed<'a>> {
        self.candidates.iter().chain(&self.merges).copied()
    }

    /// The candidates that would leave the Secret without `key`.
    pub fn lacking(&self, key: &str) -> Vec<Placed<'a>> {
        let is_merged = self.merges.iter().any(|(_, it)| it.may_give(key));
        self.candidates.iter().filter(|(_, it)| !is_merged && !it.may_give(key)).copied().collect()
    }

    /// The KamusSecret that defines the Secret, if only files that no kustomization lists do.
    pub fn unlisted(&self) -> Option<&'a Definition> {
        let ours = self.all().map(|(_, it)| it).find(|it| it.writer == Writer::Owner);
        if self.nearness == Nearness::Unlisted { ours } else { None }
    }

    /// The key that `wanted` is likely a slip for.
    pub fn nearest_key(&self, wanted: &str) -> Option<&'a str> {
        nearest(wanted, self.all().flat_map(|(_, it)| it.keys()))
    }

    pub fn surely_lacks(&self, key: &str) -> bool {
        let lacking = self.lacking(key);
        let is_whole = |(site, _): &Placed| site.root().is_none_or(|root| root.is_whole);
        !lacking.is_empty()
            && lacking.len() == self.candidates.len()
            && lacking.iter().all(is_whole)
    }
}

/// Each pair of KamusSecrets that own one Secret, as (later, earlier, namespace).
pub fn duplicates(all: &[Inventory]) -> Vec<(Placed<'_>, Placed<'_>, &str)> {
    let mut owners = BTreeMap::<_, Vec<_>>::new();
    for placed @ (_, definition) in
        placed(all).filter(|(_, definition)| definition.writer == Writer::Owner)
    {
        let home = definition.target.id.namespace.as_str();
        let copies = definition.copy_to().filter(|name| is_dns_label(name) && *name != home);
        for namespace in copies.chain([home]) {
            owners.entry((namespace, definition.target.id.name.as_str())).or_default().push(placed);
        }
    }
    let mut found = Vec::new();
    for ((namespace, _), rivals) in owners {
        for (position, later) in rivals.iter().enumerate() {
            // One manifest that two roots apply is still one KamusSecret.
            let clashes = |earlier: &&Placed| {
                earlier.1.place != later.1.place
                    && !earlier.1.is_renamed_with(later.1)
                    && match earlier.0.best_nearness(later.0) {
                        Some(Nearness::Root | Nearness::Folder) => true,
                        Some(Nearness::Cluster) => !namespace.is_empty(),
                        _ => false,
                    }
            };
            found.extend(
                rivals[..position]
                    .iter()
                    .find(clashes)
                    .map(|earlier| (*later, *earlier, namespace)),
            );
        }
    }
    found
}

pub fn placed<'a>(
    all: impl IntoIterator<Item = &'a Inventory>,
) -> impl Iterator<Item = Placed<'a>> {
    all.into_iter().flat_map(|it| it.definitions.iter().map(|definition| (&it.site, definition)))
}

#[cfg(test)]
mod tests {
    use std::path::Path;

    use super::super::Defaults;
    use super::super::site::RootSite;
    use super::*;
    use crate::repo::deployments::{Place, RootId};
    use crate::repo::fixtures::source;
    use crate::repo::rules::Rules;

    const WEB: &str = "{kind: Pod, metadata: {name: web, namespace: shop}, spec: {secretKeyRef: {name: db, key: k}}}";
    const HAS: &str = "{kind: KamusSecret, metadata: {name: db, namespace: shop}, data: {k: x}}";
    const LACKS: &str = "{kind: KamusSecret, metadata: {name: db, namespace: shop}, data: {a: x}}";

    /// A site is `FOLDER`, or for a root `FOLDER@START`, where no start means that nothing deploys it.
    fn inventories(files: &[(&str, &str)]) -> Vec<Inventory> {
        let path = |text: &str| Path::new(text).into();
        let inventory = |(number, (site, text)): (usize, &(&str, &str))| {
            let site = site.split_once('@').map_or(Site::Folder(path(site)), |(folder, starts)| {
                let cluster = |start| Cluster { start: path(start), remote: None };
                Site::Root(Box::new(RootSite {
                    id: RootId(0),
                    place: Place { file: path(folder), line: 1 },
                    folder: path(folder),
                    kustomizations: Vec::new(),
                    clusters: starts.split_whitespace().map(cluster).collect(),
                    is_whole: true,
                }))
            });
            let defaults = Defaults { namespace: None, rules: &Rules::default() };
            let documents = source("a.yaml", text).documents;
            Inventory::of_documents(site, &documents, number.to_string().as_ref(), defaults)
        };
        files.iter().enumerate().map(inventory).collect()
    }

    /// For the first file's reader, in each of its clusters.
    fn verdicts(files: &[(&str, &str)]) -> String {
        let all = inventories(files);
        let resolver = Resolver::new(&all);
        let verdict = |link| match resolver.resolve(&link) {
            None => "undefined",
            Some(found) if found.surely_lacks("k") => "lacks",
            Some(found) if found.lacking("k").is_empty() => "has",
            Some(_) => "unsure",
        };
        Vec::from_iter(links(&all[..1]).map(verdict)).join(" ")
    }

    #[test]
    fn a_reference_means_the_nearest_definition_of_its_own_cluster() {
        let with = |text: &str, fields| format!("{}, {fields}}}", &text[..text.len() - 1]);
        let (nameless, api) = (WEB.replace(", namespace: shop", ""), WEB.replace("web", "api"));
        let (merge, omit) = (with(HAS, "target: {mode: Merge}"), with(HAS, "target: {omit: [k]}"));
        let (template, renamed) =
            (with(LACKS, "templates: {k: x}"), with(LACKS, "target: {name: b}"));
        let (abroad, copied) =
            (LACKS.replace("shop", "pay"), with(&LACKS.replace("shop", "pay"), "copyTo: [sh*]"));
        let theirs = LACKS.replace("KamusSecret", "Secret");
        #[rustfmt::skip]
        let rules: [(&[_], _); 24] = [
            (&[("a", WEB), ("a", HAS)],                                          "has"),
            (&[("a", WEB), ("a", &*template)],                                   "has"),
            (&[("a", WEB), ("a", &omit)],                                        "lacks"),
            (&[("a", WEB), ("a", &renamed), ("a", &abroad)],                     "undefined"),
            (&[("a", WEB), ("a", &copied)],                                      "lacks"),
            (&[("a", WEB), ("a", &copied), ("a", HAS)],                          "has"),
            (&[("a", WEB), ("a", LACKS), ("b", &merge)],                         "has"),
            (&[("a", WEB), ("a", &theirs), ("b", LACKS)],                        "has"),
            // Plain folders go by their paths.
            (&[("p/web", WEB), ("p/db", LACKS), ("s/db", HAS)],                  "lacks"),
            (&[("web/p", WEB), ("db/p", LACKS), ("db/s", HAS)],                  "lacks"),
            (&[("web", WEB), ("p", LACKS), ("s", HAS)],                          "unsure"),
            (&[("p/web", WEB), ("s/web", WEB), ("s/db", LACKS)],                 "undefined"),
            (&[("p", WEB), ("s", &api), ("s", LACKS)],                           "lacks"),
            // With no namespace.
            (&[("web", &nameless), ("db", LACKS)],                               "lacks"),
            (&[("web", &nameless), ("db", LACKS), ("db", &api)],                 "undefined"),
            (&[("a@", &nameless), ("a@", LACKS)],                                "lacks"),
            (&[("a@", &nameless), ("b@", LACKS)],                                "undefined"),
            (&[("a@p/x", &nameless), ("a@p/x", LACKS)],                          "undefined"),
            // Roots go by their clusters.
            (&[("a@p/x", WEB), ("a@p/x", LACKS), ("b@p/x", HAS)],                "lacks"),
            (&[("a@p/x", WEB), ("b@p/x", LACKS), ("a/b@s/x", HAS), ("a", HAS)],  "lacks"),
            (&[("a@p/x", WEB), ("b@s/x", LACKS)],                                "undefined"),
            (&[("a@p/x", WEB), ("b@p/y", LACKS)],                                "lacks"),
            (&[("a@p/x s/x", WEB), ("b@p/x", LACKS), ("c@s/x", HAS)],            "lacks has"),
            (&[("p@", WEB), ("s@", WEB), ("s@", LACKS)],                         "undefined"),
        ];
        for (files, expected) in rules {
            assert_eq!(verdicts(files), expected, "{files:?}");
        }
    }

    #[test]
    fn two_owners_clash_only_where_they_surely_meet() {
        let merge = HAS.replace(" data", " target: {mode: Merge}, data");
        let copied = HAS.replace("shop}", "pay}, copyTo: [shop]");
        let renamed = HAS
            .replace("name: db, namespace: shop}", "name: b, namespace: shop}, target: {name: db}");
        #[rustfmt::skip]
        let rules = [
            ([("a", HAS), ("a", HAS)], 1),
            ([("a@", HAS), ("a@", &renamed)], 1),
            ([("a@p/x", HAS), ("b@p/x", &copied)], 1),
            ([("a", HAS), ("a", &merge)], 0),
            ([("a", HAS), ("a", &renamed.replace("db}", "db, adopt: IfIdentical}"))], 0),
            ([("a", HAS), ("a", &HAS.replace(" data", " target: {adopt: IfIdentical}, data"))], 1),
            ([("a", HAS), ("b", HAS)], 0),
            ([("a@p/x", HAS), ("b@p/y", HAS)], 0),
        ];
        for (files, count) in rules {
            assert_eq!(duplicates(&inventories(&files)).len(), count, "{files:?}");
        }
    }
}
