//! What a change does to a KamusSecret from outside its file: by a patch, a kustomization, or an object
//! of Flux or Argo CD.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use super::change::{Change, Kind, Note};
use super::deployed::{Deployed, Instance};
use super::notes;
use crate::repo::references::RootSite;
use crate::repo::source::values::Holder;

type Placed<'a> = (&'a RootSite, &'a Instance);

/// The rows that the files have, by their real paths.
struct FileRows<'a>(BTreeMap<PathBuf, Vec<&'a Change>>);

/// Returns only what the files' own rows, `known`, don't say already.
pub fn compare(deployed: &Deployed<'_>, known: &[Change]) -> Vec<Change> {
    let inside = |file: &Path| file.strip_prefix(deployed.top).unwrap_or(file).to_owned();
    let mut rows = FileRows(BTreeMap::new());
    if deployed.roots.iter().any(|side| !side.is_empty()) {
        for row in known {
            rows.0.entry(deployed.top.join(&row.file)).or_default().push(row);
        }
    }

    let (mut changes, mut seen) = (Vec::new(), BTreeSet::new());
    for pair @ [old, new] in pairs(deployed) {
        let Some((root, Instance { origin, object, .. })) = new.or(old) else { continue };
        let roots = pair.map(|side| side.map(|(root, _)| root.id));
        let [was, is] = pair.map(|side| side.map(|(_, instance)| instance));
        let mut notes = is.map(|is| rows.fields(was, is)).unwrap_or_default();
        let arrivals = is.map(|is| rows.arrivals(was, is)).unwrap_or_default();
        notes.extend(
            Note::alarm("it now gets the values of")
                .of(arrivals.into_iter().map(|it| inside(it).display().to_string())),
        );
        notes.extend(
            was.and_then(|was| Note::remark("it is deployed without").of(rows.departures(was, is))),
        );
        // Several clusters may get one root.
        if notes.is_empty() || !seen.insert((roots, &object.holder)) {
            continue;
        }
        notes.extend(Note::remark("deployed by").of([format!(
            "{}:{}",
            inside(&root.place.file).display(),
            root.place.line
        )]));
        let kind = match pair {
            [None, _] => Kind::Added,
            [_, None] => Kind::Removed,
            _ => Kind::Changed,
        };
        changes.push(Change {
            roots,
            ..Change::new(&inside(&origin.file), &object.holder, kind, notes)
        });
    }

    let broken = deployed.broken.iter().map(|failure| {
        let note = Note::alarm("it no longer builds").of([&failure.finding.message]);
        Change::new(failure.file.as_ref(), &Holder::default(), Kind::Changed, Vec::from_iter(note))
    });
    changes.into_iter().chain(broken).collect()
}

impl FileRows<'_> {
    fn any(&self, file: &Path, test: impl Fn(&Change) -> bool) -> bool {
        self.0.get(file).is_some_and(|rows| rows.iter().any(|row| test(row)))
    }

    fn fields(&self, was: Option<&Instance>, is: &Instance) -> Vec<Note> {
        let mut notes = notes::of_fields(
            was.map_or(&Default::default(), |it| &it.object.fields),
            &is.object.fields,
        );
        notes.retain(|note| {
            (note.is_marked() || was.is_some())
                && !self.any(&is.origin.file, |row| row.notes.contains(note))
        });
        notes
    }

    /// The files of the values that are new here, and were written earlier for somewhere else.
    fn arrivals<'a>(&self, was: Option<&Instance>, is: &'a Instance) -> BTreeSet<&'a Path> {
        let unlisted = is.object.values.iter().filter_map(|(slot @ (key, _), value)| {
            let stays = was
                .and_then(|it| it.object.values.get(slot))
                .is_some_and(|it| it.has_secret_of(value));
            if stays {
                return None;
            }
            let file = is.files.get(key)?;
            let is_its_row = |row: &Change| {
                row.spots[1].is_some_and(|spot| spot.line == value.line) && !row.keeps_the_secret()
            };
            (!self.any(file, is_its_row)).then_some(&**file)
        });
        unlisted.collect()
    }

    /// The keys that went, although their files still have them.
    fn departures<'a>(&self, was: &'a Instance, is: Option<&Instance>) -> Vec<&'a String> {
        let unlisted = was.files.iter().filter(|(key, file)| {
            is.is_none_or(|is| !is.files.contains_key(*key))
                && !self.any(file, |row| row.key == **key && row.change == Kind::Removed)
        });
        unlisted.flat_map(|(key, _)| key).collect()
    }
}

/// Pairs the KamusSecrets of both sides by cluster, namespace and name. A root that nothing deploys
/// counts as a cluster, unless Flux or Argo CD deploys it on the other side.
fn pairs<'a>(deployed: &'a Deployed<'_>) -> impl Iterator<Item = [Option<Placed<'a>>; 2]> {
    let roots = |side: usize| {
        deployed.roots[side].iter().filter_map(|it| Some((it.inventory.site.root()?, it)))
    };
    let in_clusters = roots(0).chain(roots(1)).filter(|(root, _)| !root.clusters.is_empty());
    let in_clusters = BTreeSet::from_iter(in_clusters.map(|(root, _)| &root.folder));
    let mut pairs = BTreeMap::<_, [Option<Placed>; 2]>::new();
    for side in 0..2 {
        for (root, rendered) in roots(side) {
            let clusters = root.clusters.iter().map(|it| (&it.start, it.remote.as_deref()));
            let alone = (!in_clusters.contains(&root.folder)).then_some((&root.folder, None));
            for cluster in clusters.chain(alone) {
                for instance in rendered.instances.iter().filter(|it| it.object.is_kamus_secret()) {
                    pairs.entry((cluster, &instance.object.holder)).or_default()[side] =
                        Some((root, instance));
                }
            }
        }
    }
    pairs.into_values()
}
