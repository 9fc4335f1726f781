//! Whom each change reaches: the workloads that read it, that restart for it, or that it would break.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::Path;

use serde_json::Value as Json;

use super::change::{Change, Kind, Note, Spot, Weight};
use super::deployed::{Deployed, Instance};
use super::needs::UnmetNeeds;
use super::object::{Object, StoredValue};
use super::snapshot::{Edit, File};
use crate::repo::deployments::RootId;
use crate::repo::references::{Link, Nearness, Placed, Resolved, Resolver, Writer, links};
use crate::repo::source::values::Holder;
use crate::resource::{Strings, Template};
use crate::types::names::showable_key;

const OLD: usize = 0;
const NEW: usize = 1;

struct Reach<'a> {
    deployed: &'a Deployed<'a>,
    files: &'a [File],
    changes: &'a mut Vec<Change>,
    /// The positions of the rows, by their spot on each side.
    rows: [HashMap<Spot, Vec<usize>>; 2],
    /// The positions of the rows from `overlays`, by root and holder on each side.
    overlaid: [BTreeMap<(RootId, Holder), usize>; 2],
    /// By the position of a row, the workloads that it takes something from.
    losers: BTreeMap<usize, BTreeSet<String>>,
}

/// The object behind a definition.
#[derive(Clone, Copy)]
struct Source<'a> {
    file: &'a Path,
    line: usize,
    object: &'a Object,
    root: Option<RootId>,
    instance: Option<&'a Instance>,
}

/// Returns how many workloads read what changed, and how many restart, over all clusters.
pub fn add(deployed: &Deployed<'_>, files: &[File], changes: &mut Vec<Change>) -> [usize; 2] {
    let now = deployed.touched(NEW).chain(deployed.untouched());
    if links(now.clone()).next().is_none() {
        return [0; 2];
    }
    let then = deployed.touched(OLD).chain(deployed.untouched());
    let after = Resolver::new(now.clone());
    let before = after.with_definitions(then.clone());
    let mut unmet = UnmetNeeds::new(links(then.clone()));

    let (rows, overlaid, losers) = Default::default();
    let mut reach = Reach { deployed, files, changes, rows, overlaid, losers };
    reach.index_rows();
    let (mut readers, mut restarts) = (BTreeSet::new(), BTreeSet::new());
    for link in links(now) {
        let (was, is) = (before.resolve(&link), after.resolve(&link));
        let lost =
            Vec::from_iter(was.iter().flat_map(|was| reach.lost_keys(&link, was, is.as_ref())));
        lost.iter().for_each(|(placed, key)| reach.add_loser(&link, *placed, key));
        unmet.add(link, [was.as_ref(), is.as_ref()], |key| {
            lost.iter().any(|(_, lost)| *lost == key)
        });

        let is = is.filter(|it| it.nearness != Nearness::Unlisted);
        let reached = is.and_then(|is| reach.add_reader(&link, was.as_ref(), &is));
        let site = link.cluster.map(|it| &it.start).or(link.site.root().map(|it| &it.folder));
        let workload = (site, &link.reader.place.file, &link.reader.holder);
        readers.extend((reached.is_some() || !lost.is_empty()).then_some(workload));
        restarts.extend((reached == Some(true)).then_some(workload));
    }

    for (position, workloads) in std::mem::take(&mut reach.losers) {
        reach.changes[position].notes.extend(Note::new(Weight::Outage, "in use by").of(workloads));
    }
    let is_defined = |name: &str| {
        then.clone().flat_map(|it| &it.definitions).any(|it| it.target.id.name == name)
    };
    changes.extend(unmet.into_changes(deployed.top, is_defined));
    [readers.len(), restarts.len()]
}

impl<'a> Reach<'a> {
    fn index_rows(&mut self) {
        for (position, change) in self.changes.iter().enumerate() {
            for side in [OLD, NEW] {
                if let Some(spot) = change.spots[side] {
                    self.rows[side].entry(spot).or_default().push(position);
                }
                self.overlaid[side].extend(
                    change.roots[side].map(|root| ((root, change.holder.clone()), position)),
                );
            }
        }
    }

    /// The keys that `link` read, and no longer gets.
    fn lost_keys<'b>(
        &self,
        link: &Link<'_>,
        was: &Resolved<'b>,
        is: Option<&Resolved<'_>>,
    ) -> Vec<(Placed<'b>, &'b str)> {
        // A more distant definition belongs to another cluster, unless it is the same file after a
        // move.
        let has_moved = |(_, definition): Placed<'_>| {
            self.file(&definition.place.file).is_some_and(|(_, file)| file.edit == Edit::Added)
        };
        let is_deployed = |found: &Resolved<'_>| found.all().any(|(site, _)| site.is_deployed());
        let is_replacement = |is: &&Resolved<'_>| match is.nearness {
            Nearness::Unlisted => false,
            _ if is_deployed(was) && !is_deployed(is) => false,
            _ if is.nearness >= was.nearness.min(Nearness::Cluster) => true,
            _ => was.nearness < Nearness::Cluster && is.all().any(has_moved),
        };
        let is = is.filter(is_replacement);
        let ours = was
            .all()
            .filter(|(_, it)| it.writer != Writer::Other && was.nearness != Nearness::Unlisted);
        let mut lost =
            Vec::from_iter(ours.flat_map(|placed| placed.1.keys().map(move |key| (placed, key))));
        lost.retain(|(_, key)| {
            link.reference.used.reads(key)
                && !is.is_some_and(|is| is.all().any(|(_, it)| it.may_give(key)))
        });
        lost
    }

    /// Records the workload on the row of the value that went, or else on the row of its
    /// KamusSecret.
    fn add_loser(&mut self, link: &Link<'_>, placed: Placed<'_>, key: &str) {
        let Some(source) = self.source(OLD, placed) else { return };
        let inputs = source.values().filter(|(name, _)| source.feeds(name, key));
        let mut rows = Vec::from_iter(
            inputs.flat_map(|(name, value)| self.rows_of_value(OLD, source, name, value)),
        );
        rows.retain(|at| matches!(self.changes[*at].change, Kind::Removed | Kind::Moved));
        if rows.is_empty() {
            rows = self.rows_of_object(OLD, source);
        }
        if rows.is_empty() {
            rows.push(self.changes.len());
            let note = Vec::from_iter(Note::remark("it no longer gives").of([showable_key(key)]));
            self.changes.push(Change::new(
                self.inside(source.file),
                &source.object.holder,
                Kind::Changed,
                note,
            ));
        }
        for position in rows {
            self.changes[position].read_by.insert(link.reader.to_string());
            self.losers.entry(position).or_default().insert(link.reader.to_string());
        }
    }

    /// Returns whether the workload restarts, or `None` if no row reaches it.
    fn add_reader(
        &mut self,
        link: &Link<'_>,
        was: Option<&Resolved<'_>>,
        is: &Resolved<'_>,
    ) -> Option<bool> {
        let used = &link.reference.used;
        let before = Vec::from_iter(
            was.iter().flat_map(|it| it.all()).filter_map(|it| self.source(OLD, it)),
        );
        let after = Vec::from_iter(is.all().filter_map(|it| self.source(NEW, it)));
        // The controller restarts nothing that could not start again, and a new Secret has no pods yet.
        let may_restart = !before.is_empty()
            && after.iter().any(|it| it.field("suspend") != true)
            && !used.required_keys().any(|key| is.surely_lacks(key));
        let mut reached = Vec::new();
        for (side, source) in
            after.iter().map(|it| (NEW, *it)).chain(before.iter().map(|it| (OLD, *it)))
        {
            let restarts = may_restart && link.reference.restarts(&source.annotations());
            for (name, value) in
                source.values().filter(|(name, _)| source.is_read(name, |key| used.reads(key)))
            {
                let rows = self.rows_of_value(side, source, name, value).into_iter();
                reached
                    .extend(rows.map(|at| (at, restarts && !self.changes[at].keeps_the_secret())));
            }
            if side == NEW {
                let recipes = |all: &[Source<'a>]| {
                    BTreeSet::from_iter(
                        all.iter().flat_map(|it| it.recipes()).filter(|(key, _)| used.reads(key)),
                    )
                };
                let restarts = restarts && recipes(&before) != recipes(&after);
                reached
                    .extend(self.rows_of_object(side, source).into_iter().map(|at| (at, restarts)));
            }
        }
        for &(position, restarts) in &reached {
            let change = &mut self.changes[position];
            change.read_by.insert(link.reader.to_string());
            change.restarts.extend(restarts.then(|| link.reader.to_string()));
        }
        reached.iter().map(|(_, restarts)| *restarts).max()
    }

    /// `None` if the change doesn't touch the definition.
    fn source(&self, side: usize, (site, definition): Placed<'_>) -> Option<Source<'a>> {
        let place = &definition.place;
        if let Some(root) = site.root() {
            let rendered =
                self.deployed.roots[side].iter().find(|it| it.inventory.site == *site)?;
            let instance = rendered.instances.iter().find(|it| it.origin == *place)?;
            let Instance { origin, object, .. } = instance;
            return Some(Source {
                file: &origin.file,
                line: origin.line,
                object,
                root: Some(root.id),
                instance: Some(instance),
            });
        }
        let (_, file) = self.file(&place.file)?;
        let object = file.sides()[side].objects.iter().find(|it| it.line == place.line)?;
        Some(Source { file: &file.path, line: place.line, object, root: None, instance: None })
    }

    fn rows_of_value(
        &self,
        side: usize,
        source: Source<'_>,
        name: &Option<String>,
        value: &StoredValue,
    ) -> Vec<usize> {
        let file = source.instance.and_then(|it| it.files.get(name)).map_or(source.file, |it| it);
        let mut rows = self.rows_at(side, file, value.line);
        // One line of JSON may have several values. A patch or a generator knows a value by another
        // name.
        if rows.iter().any(|at| self.changes[*at].holder.kind == source.object.holder.kind) {
            rows.retain(|at| self.changes[*at].key == *name);
        }
        rows
    }

    /// The object's own rows, and the row that `overlays` made for it.
    fn rows_of_object(&self, side: usize, source: Source<'_>) -> Vec<usize> {
        let mut rows = self.rows_at(side, source.file, source.line);
        let overlaid = source
            .root
            .and_then(|root| self.overlaid[side].get(&(root, source.object.holder.clone())));
        rows.extend(overlaid);
        rows.retain(|at| self.changes[*at].key.is_none());
        rows
    }

    fn rows_at(&self, side: usize, file: &Path, line: usize) -> Vec<usize> {
        let rows = self.file(file).and_then(|(file, _)| self.rows[side].get(&Spot { file, line }));
        rows.cloned().unwrap_or_default()
    }

    fn file(&self, path: &Path) -> Option<(usize, &'a File)> {
        let path = self.inside(path);
        let position = self.files.binary_search_by(|it| it.path.as_path().cmp(path)).ok()?;
        Some((position, &self.files[position]))
    }

    fn inside<'b>(&self, path: &'b Path) -> &'b Path {
        path.strip_prefix(self.deployed.top).unwrap_or(path)
    }
}

impl<'a> Source<'a> {
    fn values(self) -> impl Iterator<Item = (&'a Option<String>, &'a StoredValue)> {
        self.object.values.iter().map(|((name, _), value)| (name, value))
    }

    fn field(self, name: &str) -> &'a Json {
        self.object.fields.get(name).unwrap_or_default()
    }

    /// Each key of the Secret, with its template if it has one.
    fn recipes(self) -> impl Iterator<Item = (&'a str, Option<&'a str>)> {
        let omitted =
            self.field("target")["omit"].as_array().map(Vec::as_slice).unwrap_or_default();
        let own = self.values().filter_map(|(name, _)| name.as_deref());
        let own = own.filter(move |name| !omitted.iter().any(|it| it == name));
        let templates = self.field("templates").as_object().into_iter().flatten();
        own.map(|name| (name, None))
            .chain(templates.map(|(key, text)| (key.as_str(), text.as_str())))
    }

    /// Whether the value `name` goes into a key that `is_wanted`. Any value of a ConfigMap may.
    fn is_read(self, name: &Option<String>, is_wanted: impl Fn(&str) -> bool) -> bool {
        if !self.object.is_kamus_secret() {
            return true;
        }
        let Some(name) = name.as_deref() else { return true };
        self.recipes().filter(|(key, _)| is_wanted(key)).any(|(key, template)| match template {
            Some(text) => Template::parse(text, |_| true).is_ok_and(|it| it.uses(name)),
            None => key == name,
        })
    }

    fn feeds(self, name: &Option<String>, key: &str) -> bool {
        self.is_read(name, |own| own == key)
    }

    /// The annotations that the Secret gets.
    fn annotations(self) -> Strings {
        let inherited =
            (self.field("propagateAnnotations") == true).then(|| self.field("metadata"));
        let maps = inherited
            .into_iter()
            .chain([self.field("target")])
            .filter_map(|it| it["annotations"].as_object());
        maps.flatten().filter_map(|(name, it)| Some((name.clone(), it.as_str()?.into()))).collect()
    }
}
