//! Pairs the objects of both sides, and compares their values and fields.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::Path;
use std::sync::OnceLock;

use rayon::prelude::*;

use super::change::{Change, Kind, Note, Spot, Weight};
use super::notes;
use super::object::{Object, Recipient, Recipients, StoredValue};
use super::snapshot::File;
use crate::repo::rules::Policy;
use crate::repo::source::values::Holder;

/// The rule for a file, as the working tree has it.
pub type PolicyOf<'a> = dyn Fn(&Path) -> Option<Policy> + Sync + 'a;

pub struct Compared<'a> {
    pub changes: Vec<Change>,
    pub rewraps: Vec<Rewrap<'a>>,
}

/// A value whose recipients changed.
pub struct Rewrap<'a> {
    pub file: &'a Path,
    pub old: &'a StoredValue,
    pub new: &'a StoredValue,
}

#[derive(Clone, Copy)]
struct Located<'a> {
    position: usize,
    path: &'a Path,
    object: &'a Object,
}

type Pair<'a> = [Option<Located<'a>>; 2];

struct Comparison<'a> {
    files: &'a [File],
    policy_of: &'a PolicyOf<'a>,
    /// Where each value stood before, by [`StoredValue::identity`].
    origins: OnceLock<HashMap<String, String>>,
    /// The recipients of the old values and public keys.
    known_recipients: OnceLock<Recipients>,
}

pub fn compare<'a>(files: &'a [File], policy_of: &PolicyOf<'_>) -> Compared<'a> {
    let (origins, known_recipients) = Default::default();
    let comparison = Comparison { files, policy_of, origins, known_recipients };
    let pairs = pair(files);
    let mut changes: Vec<_> =
        pairs.par_iter().flat_map_iter(|it| comparison.objects(*it)).collect();

    changes.extend(
        files
            .iter()
            .filter(|it| !it.new.odd_lines.is_empty() && it.new.odd_lines != it.old.odd_lines)
            .map(|file| {
                let note =
                    Note::alarm("it is not plain YAML or JSON, so other tools may read more in it");
                Change::new(&file.path, &Holder::default(), Kind::Changed, vec![note])
            }),
    );
    let both = pairs.into_iter().filter_map(|[old, new]| old.zip(new));
    let rewraps = both.flat_map(|(before, after)| {
        after.object.values.iter().filter_map(move |(slot, new)| {
            let old = before.object.values.get(slot).filter(|old| old.has_secret_of(new))?;
            let differ = !old.envelope()?.identities().eq(new.envelope()?.identities());
            differ.then_some(Rewrap { file: after.path, old, new })
        })
    });
    Compared { changes, rewraps: rewraps.collect() }
}

/// Pairs objects by kind and name: within a file, or across files if exactly one left a file and
/// one came to another.
fn pair(files: &[File]) -> Vec<Pair<'_>> {
    let (mut pairs, mut unpaired) = (Vec::new(), BTreeMap::<&Holder, [Vec<Located>; 2]>::new());
    for (position, file) in files.iter().enumerate().filter(|(_, file)| file.is_changed()) {
        let mut by_holder = BTreeMap::<_, [Vec<_>; 2]>::new();
        for (side, snapshot) in file.sides().into_iter().enumerate() {
            for object in &snapshot.objects {
                let located = Located { position, path: &file.path, object };
                by_holder.entry(&object.holder).or_default()[side].push(located);
            }
        }
        for (holder, [old, new]) in by_holder {
            pairs.extend(old.iter().zip(&new).map(|(old, new)| [Some(*old), Some(*new)]));
            if old.len() != new.len() {
                let [left, came] = unpaired.entry(holder).or_default();
                left.extend(old.iter().skip(new.len()));
                came.extend(new.iter().skip(old.len()));
            }
        }
    }
    for [left, came] in unpaired.into_values() {
        match (&left[..], &came[..]) {
            ([old], [new]) if old.object.is_kamus_secret() => pairs.push([Some(*old), Some(*new)]),
            _ => {
                pairs.extend(left.into_iter().map(|old| [Some(old), None]));
                pairs.extend(came.into_iter().map(|new| [None, Some(new)]));
            }
        }
    }
    pairs
}

impl Comparison<'_> {
    fn objects(&self, pair @ [old, new]: Pair<'_>) -> Vec<Change> {
        let Some(place) = new.or(old) else { return Vec::new() };
        let row = |kind, notes, line_of: &dyn Fn(&Object) -> Option<usize>| Change {
            spots: pair.map(|it| Some(Spot { file: it?.position, line: line_of(it?.object)? })),
            ..Change::new(place.path, &place.object.holder, kind, notes)
        };
        let moved = old.filter(|old| old.position != place.position);
        let (kind, mut notes) = match pair {
            [Some(old), Some(new)] => {
                (Kind::Changed, notes::of_fields(&old.object.fields, &new.object.fields))
            }
            [None, _] => (Kind::Added, notes::of_fields(&Default::default(), &place.object.fields)),
            [_, None] => (Kind::Removed, Vec::new()),
        };
        notes.extend(moved.and_then(|old| self.doubt_of_move(old, place)));
        let mut changes = Vec::new();
        // An object with no values would otherwise come or go unseen.
        if !notes.is_empty() || kind != Kind::Changed && place.object.values.is_empty() {
            changes.push(row(kind, notes, &|object| Some(object.line)));
        }

        let slots = pair.iter().flatten().flat_map(|side| side.object.values.keys());
        for slot in BTreeSet::from_iter(slots) {
            let (kind, mut notes) = match pair.map(|side| side?.object.values.get(slot)) {
                [Some(old), Some(new)] if old.is_same(new) && moved.is_none() => continue,
                [Some(old), Some(new)] if old.is_same(new) => (Kind::Moved, Vec::new()),
                [before, Some(after)] => self.values(before, after, old, place.path),
                [_, None] => (Kind::Removed, Vec::new()),
            };
            notes.extend(moved.and_then(|old| Note::remark("from").of([old.path.display()])));
            let change = row(kind, notes, &|object| Some(object.values.get(slot)?.line));
            changes.push(Change { key: slot.0.clone(), ..change });
        }
        changes
    }

    /// `before` is the object that `new` joins or stays in.
    fn values(
        &self,
        old: Option<&StoredValue>,
        new: &StoredValue,
        before: Option<Located<'_>>,
        file: &Path,
    ) -> (Kind, Vec<Note>) {
        let mut notes = match old {
            _ if new.encrypted.is_err() => Vec::new(),
            Some(old) => notes::of_recipients(&old.recipients(), &new.recipients()),
            None => self.recipients_of_added(&new.recipients(), before, file),
        };
        if old.is_some_and(|old| old.has_secret_of(new)) {
            let doubt = "its recipients are the same, so check that it still opens";
            notes.extend(notes.is_empty().then(|| Note::remark(doubt)));
            return (Kind::Rewrapped, notes);
        }
        notes.extend(notes::of_value(old, new));
        let origin = new.identity().and_then(|it| self.origins().get(&it));
        notes.extend(Note::alarm("it was copied from").of(origin));
        (if old.is_some() { Kind::Changed } else { Kind::Added }, notes)
    }

    /// An added value should have the recipients of its rule, or else of the values beside it, or
    /// else known ones.
    fn recipients_of_added(
        &self,
        own: &Recipients,
        before: Option<Located<'_>>,
        file: &Path,
    ) -> Vec<Note> {
        let usual = match (self.policy_of)(file).and_then(|policy| policy.keys) {
            Some(rule) => vec![rule.keys.iter().map(Recipient::from).collect()],
            None => {
                let values = before.iter().flat_map(|it| it.object.values.values());
                values.map(StoredValue::recipients).filter(|it| !it.is_empty()).collect()
            }
        };
        let (known, lacking) = match usual.iter().find(|it| *it == own).or(usual.first()) {
            Some(usual) => {
                (usual, Note::new(Weight::Recipient, "not for").of(usual.difference(own)))
            }
            None => (self.known_recipients(), None),
        };
        let new = Note::new(Weight::Recipient, "new recipient").of(own.difference(known));
        [new, lacking, Note::remark("under").of(own.intersection(known))]
            .into_iter()
            .flatten()
            .collect()
    }

    /// A file's place can choose its cluster, and its namespace.
    fn doubt_of_move(&self, old: Located<'_>, new: Located<'_>) -> Option<Note> {
        let [before, after] = [old, new].map(|it| (self.policy_of)(it.path));
        let has_keys = after.as_ref().is_some_and(|policy| policy.keys.is_some());
        let terms = |policy: Option<Policy>| policy.map(|it| (it.rule, it.namespaces));
        let has_one_namespace = |value: &StoredValue| {
            value.envelope().is_some_and(|it| it.claims().namespaces.name().is_some())
        };
        let beside = self.files.iter().filter(|it| it.path.parent() == new.path.parent());
        let mut neighbours =
            beside.flat_map(|it| &it.new.objects).filter(|it| !std::ptr::eq(*it, new.object));
        let words = if terms(before) != terms(after) {
            "it moved to another rule, and so perhaps to another cluster"
        } else if neighbours.any(|it| it.holder.name == new.object.holder.name) {
            "it moved, and could take the place of another object of its name"
        } else if old.path.parent() == new.path.parent() {
            return None;
        } else if !has_keys {
            "it moved to another folder, and no rule with keys shows that the same clusters get it"
        } else if !new.object.values.values().all(has_one_namespace) {
            "it opens in several namespaces, and its new folder may give it another"
        } else {
            return None;
        };
        Some(Note::alarm(words))
    }

    fn old_values(&self) -> impl Iterator<Item = (&File, &Object, &Option<String>, &StoredValue)> {
        let objects =
            self.files.iter().flat_map(|file| file.old.objects.iter().map(move |it| (file, it)));
        objects.flat_map(|(file, object)| {
            object.values.iter().map(move |((key, _), it)| (file, object, key, it))
        })
    }

    fn origins(&self) -> &HashMap<String, String> {
        self.origins.get_or_init(|| {
            let mut origins = HashMap::new();
            for (file, object, key, value) in self.old_values() {
                let Some(identity) = value.identity() else { continue };
                origins.entry(identity).or_insert_with(|| {
                    let (name, key) = (object.holder.label(), key.as_deref().unwrap_or_default());
                    format!("{} {name} {key}", file.path.display()).trim().to_owned()
                });
            }
            origins
        })
    }

    fn known_recipients(&self) -> &Recipients {
        self.known_recipients.get_or_init(|| {
            let keys =
                self.files.iter().flat_map(|it| &it.old.public_keys).flat_map(|it| it.iter());
            let of_values = self.old_values().flat_map(|(.., value)| value.recipients());
            let known = Recipients::from_iter(keys.map(Recipient::from).chain(of_values));
            known.iter().map(Recipient::without_public_key).chain(known.clone()).collect()
        })
    }
}

#[cfg(test)]
mod tests {
    use super::super::snapshot::{Context, FileContent};
    use super::*;
    use crate::repo::fixtures::{kamus_secret, sealed};
    use crate::repo::references::Defaults;
    use crate::repo::rules::Rules;

    /// Each file's name and two texts, of which an empty one is absent. Gives each change, with a `!` for
    /// each marked note.
    fn changes(files: &[(&str, &str, &str)]) -> String {
        let defaults = Defaults { namespace: Some("shop"), rules: &Rules::default() };
        let context = Context { top: "/absent".as_ref(), defaults };
        let content = |text: &str| {
            (!text.is_empty()).then(|| FileContent::Bytes(text.as_bytes().to_vec().into()))
        };
        let files = files
            .iter()
            .map(|(name, old, new)| File::new(name.into(), content(old), content(new), context));
        let describe = |change: &Change| {
            let marks = change.notes.iter().filter(|note| note.is_marked()).count();
            format!("{}{}", change.change.name(), "!".repeat(marks))
        };
        Vec::from_iter(compare(&Vec::from_iter(files), &|_| None).changes.iter().map(describe))
            .join(" ")
    }

    #[test]
    fn what_a_change_counts_as() {
        let value = sealed("shop", None);
        let (old, other) =
            (kamus_secret("shop", &value), kamus_secret("shop", &sealed("shop", None)));
        let wider = kamus_secret("shop", &sealed("pay,shop", None));
        let (commented, copying) = (format!("# why\n{old}"), format!("{old}copyTo: [jobs]"));
        let (twice, loose) = (format!("{old}  b: {value}"), format!("x: {value}"));
        let labelled =
            |version| old.replace("name: db", &format!("labels: {{v: {version}}}, name: db"));
        let hidden = format!("{old}# why\u{2028}copyTo: ['*']");
        #[rustfmt::skip]
        let rules: [(&[_], _); 12] = [
            (&[("a.yaml", &*old, &*commented)],                      ""),
            (&[("a.yaml", &old, "")],                                "removed"),
            (&[("a.yaml", &old, ""), ("b.yaml", "", &old)],          "moved"),
            (&[("a.yaml", &old, ""), ("b/a.yaml", "", &old)],        "changed! moved"),
            // Each value of these tests has a public key of its own.
            (&[("a.yaml", "", &labelled(1.5))],                      "added added!"),
            (&[("a.yaml", &old, &other)],                            "changed!!"),
            (&[("a.yaml", &old, &wider)],                            "changed!!!"),
            (&[("a.yaml", &old, &copying)],                          "changed!"),
            (&[("a.yaml", &old, &hidden)],                           "changed!"),
            (&[("a.yaml", &labelled(1.5), &labelled(2.5))],          "changed!"),
            (&[("a.yaml", &old, &twice)],                            "added!"),
            (&[("a.yaml", &old, &old), ("b.yaml", "a: 1", &loose)],  "added!"),
        ];
        for (row, (files, expected)) in rules.into_iter().enumerate() {
            assert_eq!(changes(files), expected, "row {row}");
        }
    }
}
