//! When each key of a Secret or ConfigMap last changed. No digest of a value is involved.

use std::collections::{BTreeMap, BTreeSet};

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use k8s_openapi::jiff::Timestamp;

use super::mark::{Mark, Merged};
use super::{FIELD_MANAGER, Strings};
use crate::types::object_id::ObjectId;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct KeyChange {
    pub time: Timestamp,
    /// Otherwise the object was written then, and the key may have stayed as it was.
    pub is_certain: bool,
}

/// What an object's metadata tells: our record, and for other writers the API server's.
#[derive(Debug, Clone, Default)]
pub struct KeyChanges {
    keys: BTreeMap<String, KeyChange>,
    /// It bounds every key from below.
    floor: Option<Timestamp>,
    /// See [`super::mark::Changed::may_be_cached`].
    pub may_be_cached: bool,
}

impl KeyChanges {
    pub fn of(meta: &ObjectMeta) -> Self {
        let id = ObjectId::of(meta);
        let no_annotations = Strings::new();
        let annotations = meta.annotations.as_ref().unwrap_or(&no_annotations);
        let own = Mark::read(annotations, &id).and_then(|mark| mark.changed);
        let created = meta.creation_timestamp.as_ref().map(|time| time.0);
        let floor = own.as_ref().map(|record| record.since.0).or(created);
        let may_be_cached = own.as_ref().is_some_and(|record| record.may_be_cached);
        let mut changes = Self { keys: BTreeMap::new(), floor, may_be_cached };

        let mut recorded = BTreeSet::new();
        for merger in Merged::read(annotations, &id).mergers.into_values() {
            let Some(record) = merger.changed else { continue };
            merger.keys.iter().for_each(|key| changes.add(key, record.since.0, false));
            record.keys.iter().for_each(|(key, time)| changes.add(key, time.0, true));
            recorded.extend(merger.keys);
        }
        let own_keys = own.iter().flat_map(|record| &record.keys);
        own_keys.for_each(|(key, time)| changes.add(key, time.0, true));
        for (manager, time, key) in written_keys(meta) {
            if manager != FIELD_MANAGER || own.is_none() && !recorded.contains(key) {
                changes.add(key, time, false);
            }
        }
        changes
    }

    /// The last change to any key that `reads` accepts.
    pub fn latest(&self, reads: impl Fn(&str) -> bool) -> Option<KeyChange> {
        let floor = self.floor.map(|time| KeyChange { time, is_certain: false });
        self.iter().filter(|(key, _)| reads(key)).map(|(_, change)| change).chain(floor).max()
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, KeyChange)> {
        self.keys.iter().map(|(key, change)| (key.as_str(), *change))
    }

    fn add(&mut self, key: &str, time: Timestamp, is_certain: bool) {
        let change = KeyChange { time, is_certain };
        let known = self.keys.entry(key.into()).or_insert(change);
        *known = change.max(*known);
    }
}

/// Each key in `managedFields`, with its writer and when that last wrote the object.
pub fn written_keys(meta: &ObjectMeta) -> impl Iterator<Item = (&str, Timestamp, &str)> {
    let entries = meta.managed_fields.iter().flatten();
    let entries = entries.filter_map(|entry| {
        Some((entry.manager.as_deref()?, entry.time.as_ref()?.0, &entry.fields_v1.as_ref()?.0))
    });
    entries.flat_map(|(manager, time, fields)| {
        let maps = ["f:data", "f:stringData", "f:binaryData"].map(|it| fields[it].as_object());
        let keys = maps.into_iter().flatten().flat_map(|map| map.keys());
        keys.filter_map(move |key| Some((manager, time, key.strip_prefix("f:")?)))
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::resource::mark::{Changed, MARK, MAX_KEYS};

    fn at(second: i64) -> Timestamp {
        Timestamp::from_second(second).unwrap()
    }

    #[test]
    fn our_record_replaces_the_api_servers_but_not_for_other_writers() {
        let latest = |changed: Option<Changed>, key: &str| {
            let secret = ObjectId::new("shop", "db");
            let mark = json!(Mark { secret, changed, ..Mark::default() }).to_string();
            let wrote = |manager, second, data| json!({"manager": manager, "time": at(second).to_string(), "fieldsV1": {"f:data": data}});
            let meta = json!({
                "namespace": "shop", "name": "db", "creationTimestamp": at(1).to_string(),
                "annotations": {MARK: mark},
                "managedFields": [wrote("kamus", 8, json!({"f:a": {}, "f:b": {}})), wrote("kubectl", 9, json!({"f:c": {}}))],
            });
            let changes = KeyChanges::of(&serde_json::from_value(meta).unwrap());
            let change = changes.latest(|it| it == key).unwrap();
            (change.time.as_second(), change.is_certain)
        };
        let record = Changed::since(at(2)).with(&["a".into(), "c".into()].into(), at(5));
        let found = ["a", "b", "c"].map(|key| latest(Some(record.clone()), key));
        assert_eq!(found, [(5, true), (2, false), (9, false)]);
        assert_eq!(["a", "z"].map(|key| latest(None, key)), [(8, false), (1, false)]);
    }

    #[test]
    fn a_full_record_forgets_its_oldest_keys_but_not_their_time() {
        let add = |record: Changed, n: i64| record.with(&[n.to_string()].into(), at(n));
        let record = (1..=300).fold(Changed::since(at(0)), add);
        assert_eq!((record.keys.len(), record.since.0), (MAX_KEYS, at(44)));
    }
}
