//! Which keys the moved values gain and lose, so that a forgotten `--to` shows.

use std::collections::BTreeMap;

use crate::envelope::Envelope;
use crate::kms::reference::{all_missing, describe, is_same_version};

/// How many values, by key. A new public key of the same key is no change.
#[derive(Default)]
pub struct RecipientChanges {
    pub added: BTreeMap<String, usize>,
    pub dropped: BTreeMap<String, usize>,
}

impl RecipientChanges {
    pub fn add(&mut self, old: &Envelope, new: &Envelope) {
        let (old, new) = (old.keys(), new.keys());
        for (counts, these, others) in
            [(&mut self.added, &new, &old), (&mut self.dropped, &old, &new)]
        {
            for key in all_missing(these, others, is_same_version) {
                *counts.entry(describe(key)).or_default() += 1;
            }
        }
    }

    pub fn add_all(&mut self, more: &Self) {
        for (counts, more) in [(&mut self.added, &more.added), (&mut self.dropped, &more.dropped)] {
            more.iter().for_each(|(key, count)| *counts.entry(key.clone()).or_default() += count);
        }
    }
}
