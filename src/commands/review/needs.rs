//! The references that a change brings, and that nothing answers.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use super::change::{Change, Kind, Note, Weight};
use crate::repo::references::{Link, Nearness, Reader, Reference, Resolved};
use crate::repo::source::values::Holder;
use crate::rollout::uses::Need;
use crate::types::names::showable_key;
use crate::util::text::nearest;

type Workload<'a> = (&'a Path, &'a Holder);

#[derive(Default)]
struct Marks<'a> {
    notes: BTreeSet<Note>,
    roots: BTreeSet<&'a Path>,
}

pub struct UnmetNeeds<'a> {
    before: BTreeMap<Workload<'a>, Vec<&'a Reference>>,
    /// By workload and missing key. The key is `None` if the whole Secret is missing.
    found: BTreeMap<(Workload<'a>, Option<&'a str>), Marks<'a>>,
    /// The Secrets that each workload reads now, and that the repository doesn't define.
    undefined: Vec<Link<'a>>,
}

impl<'a> UnmetNeeds<'a> {
    pub fn new(old: impl Iterator<Item = Link<'a>>) -> Self {
        let mut before = BTreeMap::<_, Vec<_>>::new();
        old.for_each(|link| before.entry(workload(link.reader)).or_default().push(link.reference));
        Self { before, found: BTreeMap::new(), undefined: Vec::new() }
    }

    /// `is_lost` tells the keys that have a mark on their own row.
    pub fn add(
        &mut self,
        link: Link<'a>,
        [was, is]: [Option<&Resolved<'_>>; 2],
        is_lost: impl Fn(&str) -> bool,
    ) {
        let Reference { source, used, .. } = link.reference;
        let earlier = self.before.get(&workload(link.reader)).into_iter().flatten();
        let earlier = Vec::from_iter(earlier.filter(|it| it.source == *source).copied());
        let Some(is) = is else {
            self.undefined
                .extend((earlier.is_empty() && used.need == Need::Required).then_some(link));
            return;
        };
        if is.nearness == Nearness::Unlisted {
            let is_new = was.is_none() || earlier.is_empty();
            if is_new && is.unlisted().is_some() && used.need == Need::Required {
                self.mark(
                    link,
                    None,
                    outage("no kustomization lists the KamusSecret for", &source.id.name),
                );
            }
            return;
        }
        for key in used.required_keys().filter(|key| is.surely_lacks(key) && !is_lost(key)) {
            let was_needed = earlier.iter().any(|it| it.used.required_keys().any(|own| own == key));
            if !(was_needed && was.is_some_and(|it| it.surely_lacks(key))) {
                let meant =
                    Note::remark("perhaps it means").of(is.nearest_key(key).map(showable_key));
                self.mark(
                    link,
                    Some(key),
                    outage("it reads a key that is missing from the Secret", &source.id.name),
                );
                self.mark(link, Some(key), meant);
            }
        }
    }

    pub fn into_changes(mut self, top: &Path, is_defined: impl Fn(&str) -> bool) -> Vec<Change> {
        // Any other new name is taken for a Secret from elsewhere.
        for link in std::mem::take(&mut self.undefined) {
            let earlier = self.before.get(&workload(link.reader)).into_iter().flatten();
            let names = earlier.map(|it| it.source.id.name.as_str()).filter(|it| is_defined(it));
            let name = &link.reference.source.id.name;
            if let Some(meant) = nearest(name, names).filter(|it| it != name) {
                self.mark(
                    link,
                    None,
                    outage("it reads a Secret that the repository doesn't define", name),
                );
                self.mark(link, None, Note::remark("perhaps it means").of([meant]));
            }
        }
        let inside = |file: &'a Path| file.strip_prefix(top).unwrap_or(file);
        let row = |(((file, holder), key), Marks { notes, roots }): ((_, Option<&str>), _)| {
            let roots =
                Note::remark("deployed by").of(roots.into_iter().map(|it| inside(it).display()));
            let change = Change::new(
                inside(file),
                holder,
                Kind::Changed,
                notes.into_iter().chain(roots).collect(),
            );
            Change { key: key.map(showable_key), ..change }
        };
        self.found.into_iter().map(row).collect()
    }

    fn mark(&mut self, link: Link<'a>, key: Option<&'a str>, note: Option<Note>) {
        let Marks { notes, roots } = self.found.entry((workload(link.reader), key)).or_default();
        notes.extend(note);
        roots.extend(link.site.root().map(|root| &*root.place.file));
    }
}

fn workload(reader: &Reader) -> Workload<'_> {
    (&reader.place.file, &reader.holder)
}

fn outage(words: &str, secret: &str) -> Option<Note> {
    Note::new(Weight::Outage, words).of([secret])
}
