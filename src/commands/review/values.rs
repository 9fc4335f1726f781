//! Pairs the objects of both sides, and compares their values and fields.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::Path;

use super::change::{Change, Kind, Note};
use super::notes;
use super::snapshot::{File, Object, Value};
use crate::repo::source::values::Holder;

#[derive(Default)]
pub struct Found<'a> {
    pub changes: Vec<Change>,
    /// Each file that a KamusSecret left, and the file that it went to.
    pub moves: BTreeSet<(&'a Path, &'a Path)>,
    /// The public keys that rewrapped values have gained, each with those that the values had.
    pub new_recipients: BTreeMap<&'a str, BTreeSet<&'a str>>,
}

#[derive(Clone, Copy)]
struct Located<'a> {
    file: &'a File,
    object: &'a Object,
}

struct Comparison<'a> {
    found: Found<'a>,
    /// Where each value stood before, by [`Value::identity`].
    origins: HashMap<&'a [u8], (Located<'a>, &'a Option<String>)>,
    /// How many objects had each name.
    namesakes: HashMap<&'a Option<String>, usize>,
}

pub fn compare(files: &[File]) -> Found<'_> {
    let mut comparison =
        Comparison { found: Found::default(), origins: HashMap::new(), namesakes: HashMap::new() };
    let mut unpaired = BTreeMap::<&Holder, [Vec<Located>; 2]>::new();
    let mut pairs = Vec::new();
    for file in files {
        let [old, new] = file.sides().map(|side| {
            let mut by_holder = BTreeMap::<_, Vec<_>>::new();
            for object in &side.objects {
                by_holder.entry(&object.holder).or_default().push(Located { file, object });
            }
            by_holder
        });
        old.values().flatten().for_each(|old| comparison.remember(*old));
        let holders =
            BTreeSet::from_iter(old.keys().chain(new.keys()).filter(|_| file.is_changed()));
        for holder in holders {
            let [old, new] = [&old, &new].map(|it| it.get(holder).map_or(&[][..], Vec::as_slice));
            pairs.extend(old.iter().zip(new).map(|(old, new)| (Some(*old), Some(*new))));
            let [left, came] = unpaired.entry(holder).or_default();
            left.extend(old.iter().skip(new.len()));
            came.extend(new.iter().skip(old.len()));
        }
    }
    for [left, came] in unpaired.into_values() {
        pairs.extend(pair_moves(left, came));
    }
    pairs.into_iter().for_each(|(old, new)| comparison.objects(old, new));
    comparison.found
}

type Pair<'a> = (Option<Located<'a>>, Option<Located<'a>>);

/// All of these have the same kind and name.
fn pair_moves<'a>(left: Vec<Located<'a>>, came: Vec<Located<'a>>) -> Vec<Pair<'a>> {
    match (&left[..], &came[..]) {
        ([old], [new]) if old.object.is_kamus_secret() => vec![(Some(*old), Some(*new))],
        _ => {
            let left = left.into_iter().map(|old| (Some(old), None));
            left.chain(came.into_iter().map(|new| (None, Some(new)))).collect()
        }
    }
}

impl<'a> Comparison<'a> {
    fn remember(&mut self, old: Located<'a>) {
        *self.namesakes.entry(&old.object.holder.name).or_default() += 1;
        for ((key, _), value) in old.object.values.iter().filter(|(_, it)| it.problem.is_none()) {
            self.origins.entry(value.identity()).or_insert((old, key));
        }
    }

    fn objects(&mut self, old: Option<Located<'a>>, new: Option<Located<'a>>) {
        let Some(place) = new.or(old) else { return };
        let row = |kind, notes| Change::new(&place.file.path, &place.object.holder, kind, notes);
        let moved = old.filter(|old| !std::ptr::eq(old.file, place.file));
        self.found.moves.extend(moved.map(|old| (&*old.file.path, &*place.file.path)));

        let (kind, mut notes) = match (old, new) {
            (Some(old), Some(new)) => {
                (Kind::Changed, notes::of_fields(&old.object.fields, &new.object.fields))
            }
            (None, _) => (Kind::Added, notes::of_fields(&Default::default(), &place.object.fields)),
            (_, None) => (Kind::Removed, Vec::new()),
        };
        notes.extend(moved.and_then(|old| self.doubt_of_move(old, place)));
        // With no values, it would otherwise come or go unseen.
        if !notes.is_empty() || kind != Kind::Changed && place.object.values.is_empty() {
            self.found.changes.push(row(kind, notes));
        }

        let slots = old.iter().chain(&new).flat_map(|side| side.object.values.keys());
        for slot in BTreeSet::from_iter(slots) {
            let [before, after] = [old, new].map(|side| side?.object.values.get(slot));
            let Some((kind, mut notes)) = self.values(before, after, moved.is_some()) else {
                continue;
            };
            notes.extend(Note::plain("from").of(moved.map(|old| old.file.path.display())));
            self.found.changes.push(Change { key: slot.0.clone(), ..row(kind, notes) });
        }
    }

    fn values(
        &mut self,
        old: Option<&'a Value>,
        new: Option<&'a Value>,
        has_moved: bool,
    ) -> Option<(Kind, Vec<Note>)> {
        let Some(new) = new else { return Some((Kind::Removed, Vec::new())) };
        if old == Some(new) {
            return has_moved.then(|| (Kind::Moved, Vec::new()));
        }
        let mut notes = notes::of_value(old, new);
        let kind = match old {
            Some(old) if old.identity() == new.identity() && old.is_in_data == new.is_in_data => {
                let gained = new.recipients.difference(&old.recipients);
                for key in gained.filter_map(|(_, it)| it.as_deref()) {
                    let before = old.recipients.iter().filter_map(|(_, it)| it.as_deref());
                    self.found.new_recipients.entry(key).or_default().extend(before);
                }
                if old.recipients == new.recipients {
                    notes.push(Note::plain(
                        "its recipients are the same, so check that it still opens",
                    ));
                }
                return Some((Kind::Rewrapped, notes));
            }
            Some(_) => Kind::Changed,
            None => Kind::Added,
        };
        if let Some((origin, key)) = self.origins.get(new.identity()) {
            let [file, name] =
                [origin.file.path.display().to_string(), origin.object.holder.label()];
            let place = [file, name, (*key).clone().unwrap_or_default()].join(" ");
            notes.extend(Note::alarm("it is the secret of").of([place.trim()]));
        }
        Some((kind, notes))
    }

    /// A file's place can choose its cluster, and its namespace.
    fn doubt_of_move(&self, old: Located<'a>, new: Located<'a>) -> Option<Note> {
        let name = &new.object.holder.name;
        let has_one_namespace =
            |value: &Value| value.claims.as_ref().is_some_and(|it| it.namespaces.name().is_some());
        if self.namesakes.get(name).is_some_and(|count| *count > 1) {
            Some(Note::alarm("it moved, and could take the place of another object of its name"))
        } else if old.file.path.parent() != new.file.path.parent()
            && !new.object.values.values().all(has_one_namespace)
        {
            Some(Note::alarm(
                "it opens in several namespaces, and its new folder may give it another",
            ))
        } else {
            None
        }
    }
}
