//! What a workload's pods were started with, and whether they are out of date. All of this is pure.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::uses::{Need, Source, Use};
use crate::cluster::Data;
use crate::rollout::key::Digester;

/// Stored on workloads as JSON, so fields are only ever added, and with a default.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Record {
    /// Rises with each write.
    pub revision: u64,
    /// Differs under another key, and on a workload that was made from a copy of this one.
    pub key: String,
    pub sources: BTreeMap<String, Digests>,
    /// A digest of the faults that were last reported, so that a restart doesn't repeat them.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub reported: String,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Digests {
    /// Of which keys are used. To change that is to change the pod, which rolls by itself.
    keys: String,
    /// Of their values. It is empty for a source that doesn't exist.
    data: String,
}

/// What a look at one source found.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Observation {
    Found(Digests),
    /// A new pod could not start: the source, or a key of it, is missing.
    Blocking,
    /// An annotation names it, and it doesn't exist or is kept from us.
    Awaited(Digests),
    /// It says nothing about whether the pods are out of date.
    Unknown,
}

impl Observation {
    pub fn new(
        digester: &Digester,
        uid: &str,
        source: &Source,
        used: &Use,
        data: Option<&Data>,
    ) -> Self {
        let name = source.to_string();
        let start = [uid.as_bytes(), name.as_bytes()];
        let chosen = used.keys.keys().filter(|_| !used.all_keys).map(|key| key.as_bytes());
        let keys =
            digester.digest(start.into_iter().chain([&b"keys"[..]]).chain(chosen))[..8].to_owned();
        let Some(data) = data else {
            let absent = Digests { keys, data: String::new() };
            return match used.need {
                Need::Pull => Self::Unknown,
                Need::Optional => Self::Found(absent),
                Need::Named => Self::Awaited(absent),
                Need::Required => Self::Blocking,
            };
        };
        if missing_key(used, data).is_some() {
            return Self::Blocking;
        }
        let values = data.iter().filter(|(key, _)| used.all_keys || used.keys.contains_key(*key));
        let parts = values.flat_map(|(key, value)| [key.as_bytes(), value.expose()]);
        Self::Found(Digests { keys, data: digester.digest(start.into_iter().chain(parts)) })
    }
}

pub fn missing_key<'a>(used: &'a Use, data: &Data) -> Option<&'a String> {
    used.keys
        .iter()
        .find(|(key, is_required)| **is_required && !data.contains_key(*key))
        .map(|(key, _)| key)
}

/// The record that follows `old`, and the sources whose change calls for a restart.
pub fn compare(
    old: &Record,
    key: &str,
    observations: &BTreeMap<String, Observation>,
) -> (Record, Vec<String>) {
    // The change stays unrecorded, and so gives its restart once pods can start again.
    let must_wait = observations.values().any(|observation| *observation == Observation::Blocking);
    let mut next = Record { key: key.into(), sources: BTreeMap::new(), ..old.clone() };
    let mut changed = Vec::new();
    for (name, observation) in observations {
        let before = old.sources.get(name).filter(|_| old.key == key);
        let after = match (before, observation) {
            (Some(before), Observation::Found(now))
                if before.keys == now.keys && before.data != now.data =>
            {
                changed.extend((!must_wait).then(|| name.clone()));
                Some(if must_wait { before } else { now })
            }
            (_, Observation::Found(now)) | (None, Observation::Awaited(now)) => Some(now),
            _ => before,
        };
        next.sources.extend(after.map(|digests| (name.clone(), digests.clone())));
    }
    (next, changed)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::object_id::ObjectId;
    use crate::rollout::decide::uses::Kind;
    use crate::secret::Plaintext;

    /// Which of these states of one source, in turn, give a restart. `?` cannot be read, and `-` is absent.
    fn restarts(need: Need, states: &str) -> String {
        let source = Source { kind: Kind::Secret, id: ObjectId::new("shop", "db") };
        let (digester, used) =
            (Digester::new(&[0; 32]).unwrap(), Use { need, all_keys: true, ..Use::default() });
        let mut record = Record::default();
        let step = |state: char| {
            let data: Data = [("a".into(), Plaintext::new(state.to_string()))].into();
            let observation =
                Observation::new(&digester, "uid", &source, &used, (state != '-').then_some(&data));
            let observation = if state == '?' { Observation::Unknown } else { observation };
            let (next, changed) = compare(&record, "key", &[("db".into(), observation)].into());
            record = next;
            if changed.is_empty() { '.' } else { 'R' }
        };
        states.chars().map(step).collect()
    }

    #[test]
    fn only_a_real_change_restarts() {
        assert_eq!(restarts(Need::Required, "-112-2-3?3?1"), "...R...R...R");
        assert_eq!(restarts(Need::Named, "-1-1-2"), ".R...R");
        assert_eq!(restarts(Need::Named, "?12"), "..R");
        assert_eq!(restarts(Need::Pull, "-1-2"), "...R");
        assert_eq!(restarts(Need::Optional, "--1-"), "..RR");
    }
}
