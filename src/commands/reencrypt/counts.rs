//! What became of the values of one file, or of all.

use std::collections::BTreeMap;

use crate::envelope::{Envelope, Suite};
use crate::kms::reference::{all_missing, describe, is_same_version};

#[derive(Default)]
pub struct Counts {
    pub moved: usize,
    /// Of the moved values, those with the fingerprint that they had.
    pub rewrapped: usize,
    /// Of the moved values, those with other claims.
    pub with_new_claims: usize,
    pub kept: usize,
    /// Old values from Kamus whose scope is unknown.
    pub left: usize,
    /// Those that are not for the namespace that was given for manifests.
    pub elsewhere: usize,
    /// By key, so that a forgotten `--to` shows. A new public key of the same key is no change.
    pub added: BTreeMap<String, usize>,
    pub dropped: BTreeMap<String, usize>,
}

impl Counts {
    /// `old` is `None` for a value from Kamus.
    pub fn add_move(&mut self, old: Option<&Envelope>, new: &Envelope) {
        self.moved += 1;
        let Some(old) = old else { return };
        self.rewrapped +=
            usize::from(new.suite() == Suite::Multi && old.fingerprint() == new.fingerprint());
        self.with_new_claims += usize::from(old.claims() != new.claims());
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
        self.moved += more.moved;
        self.rewrapped += more.rewrapped;
        self.with_new_claims += more.with_new_claims;
        self.kept += more.kept;
        self.left += more.left;
        self.elsewhere += more.elsewhere;
        for (counts, more) in [(&mut self.added, &more.added), (&mut self.dropped, &more.dropped)] {
            more.iter().for_each(|(key, count)| *counts.entry(key.clone()).or_default() += count);
        }
    }
}
