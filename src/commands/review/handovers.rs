//! A Secret whose writer is swapped in one commit. Flux or Argo CD may prune the old writer, and the
//! Secret with it, before the new one has taken over.

use std::collections::BTreeMap;

use super::change::{Change, Kind, Note, Weight};
use super::deployed::Deployed;
use crate::repo::references::{Definition, Placed, Writer, placed};
use crate::repo::source::values::Holder;

pub fn unsafe_ones(deployed: &Deployed<'_>) -> Vec<Change> {
    let mut by_secret = BTreeMap::<_, [Vec<Placed<'_>>; 2]>::new();
    for side in 0..2 {
        for (site, definition) in placed(deployed.touched(side)) {
            by_secret.entry(&definition.target).or_default()[side].push((site, definition));
        }
    }
    let mut swaps = BTreeMap::new();
    for [before, after] in by_secret.values() {
        for (site, new) in
            after.iter().filter(|it| it.1.writer == Writer::Owner && !is_in(before, it))
        {
            let is_lost = |old: &&Placed<'_>| {
                old.0.meets(site)
                    && old.1.writer != Writer::Merge
                    && !(old.1.keeps && new.adopts)
                    && !is_in(after, old)
            };
            swaps.extend(before.iter().find(is_lost).map(|_| (&new.place, *new)));
        }
    }
    let row = |new: &Definition| {
        let file = new.place.file.strip_prefix(deployed.top).unwrap_or(&new.place.file);
        let notes = [
            Note::new(
                Weight::Outage,
                "its old writer goes in the same change, which may delete the Secret",
            )
            .of([&new.target.id.name]),
            Some(Note::remark("set target.adopt, and remove the old one in a later commit")),
        ];
        Change::new(file, &Holder::default(), Kind::Changed, notes.into_iter().flatten().collect())
    };
    swaps.into_values().map(row).collect()
}

fn is_in(all: &[Placed<'_>], (site, definition): &Placed<'_>) -> bool {
    all.iter().any(|other| other.1.is_same_object(definition) && other.0.meets(site))
}
