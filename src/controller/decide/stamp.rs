//! Adds to a write the record of which keys it changes, so that the record costs no write of its own.

use std::collections::BTreeSet;

use k8s_openapi::api::core::v1::Secret;
use k8s_openapi::jiff::Timestamp;

use super::key_diff::{KeyDiff, data_of};
use super::plan::Plan;
use crate::resource::changed::KeyChanges;
use crate::resource::mark::{Changed, Mark, Merged};

/// `live` is the Secret that `plan` writes over. Returns the keys that change.
pub fn stamp(plan: &mut Plan, live: &Secret, now: Timestamp) -> KeyDiff {
    let Some(sent) = plan.secret_mut() else { return KeyDiff::default() };
    let diff = KeyDiff::between(&data_of(live), &data_of(sent));
    let keys = diff.keys();
    let earlier = KeyChanges::of(&live.metadata);
    let new_record = |reads: &dyn Fn(&str) -> bool| {
        Changed::since(earlier.latest(reads).map_or(now, |change| change.time))
    };
    if let Some(mut mark) = Mark::on(sent) {
        let mut changed = mark.changed.unwrap_or_else(|| new_record(&|_| true)).with(&keys, now);
        changed.may_be_cached |= live.immutable == Some(true) && !keys.is_empty();
        mark.changed = Some(changed);
        mark.put_on(sent);
    }
    let (before, mut merged) = (Merged::on(live), Merged::on(sent));
    for (name, merger) in &mut merged.mergers {
        let had = before.mergers.get(name).into_iter().flat_map(|merger| &merger.keys);
        let own: BTreeSet<_> = had.chain(&merger.keys).cloned().collect();
        let record = merger.changed.take().unwrap_or_else(|| new_record(&|key| own.contains(key)));
        merger.changed = Some(record.with(&(&keys & &own), now));
    }
    if !merged.mergers.is_empty() {
        merged.put_on(sent);
    }
    diff
}

/// For a copy that is overwritten without being read first.
pub fn stamp_with(plan: &mut Plan, changed: Changed) {
    if let Some(sent) = plan.secret_mut()
        && let Some(mark) = Mark::on(sent)
    {
        Mark { changed: Some(changed), ..mark }.put_on(sent);
    }
}
