//! What a workload's pods were started with, and whether they are out of date.

use std::collections::BTreeMap;

use k8s_openapi::jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::digester::Digester;
use super::faults::Faults;
use super::reloader::Filter;
use super::trial::Trial;
use super::uses::{Need, Source, Use};
use crate::cluster::SourceData;

/// Stored on workloads as JSON, so fields are only ever added, and with a default.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Record {
    /// Rises with each write.
    pub revision: u64,
    /// A digest of the workload's UID. It exposes a record that was copied, or made with another key.
    pub key: String,
    pub sources: BTreeMap<String, Digests>,
    /// A digest of the faults that were last reported, so that a new leader doesn't repeat them.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub reported: String,
    /// The workload's last staged restart.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub trial: Option<Trial>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub held: Option<Hold>,
    /// `None` during a hold, when `held` has the pending change.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub pending: Option<Pending>,
}

impl Record {
    pub fn parse(json: Option<&str>) -> Option<Self> {
        serde_json::from_str(json?).ok()
    }

    pub fn pending(&self) -> Option<&Pending> {
        self.pending.as_ref().or(self.held.as_ref().map(|hold| &hold.pending))
    }
}

/// Why a restart that is due doesn't come.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Hold {
    /// The workload that failed.
    pub by: String,
    #[serde(flatten)]
    pub pending: Pending,
}

/// A change that the pods have not been restarted for.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Pending {
    pub sources: Vec<String>,
    /// When the change was made, at the earliest. A container that started later may have read it.
    pub since: String,
}

impl Pending {
    pub fn start_time(&self) -> Timestamp {
        self.since.parse().unwrap_or_default()
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Digests {
    /// A digest of the names of the keys in use. They change only with the pod template, which
    /// starts a rollout anyway.
    keys: String,
    /// A digest of their values. Empty for a source that doesn't exist.
    data: String,
}

/// The result of reading a source.
pub enum Lookup {
    Found(SourceData),
    Missing,
    /// The read failed, or its namespace has not agreed.
    Unreadable,
}

impl Lookup {
    /// Whether the source is to be left out. A source that keeps pods from starting is never left
    /// out.
    pub fn fails(&self, filter: Filter, used: &Use) -> bool {
        match self {
            Self::Found(content) => !filter.admits(&content.annotations),
            Self::Missing => filter == Filter::Matched && used.need != Need::Required,
            Self::Unreadable => false,
        }
    }
}

/// The state of a source, as it affects the pods.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Observation {
    Found(Digests),
    /// A new pod could not start: the source, or a key of it, is missing.
    Blocking,
    /// An annotation names the source, which doesn't exist or may not be read.
    Awaited(Digests),
    Unknown,
}

/// `uid` is the workload's. A missing source that matters is added to `faults`.
pub fn observe(
    digester: &Digester,
    uid: &str,
    source: &Source,
    used: &Use,
    lookup: &Lookup,
    faults: &mut Faults,
) -> Observation {
    let name = source.to_string();
    let prefix = [uid.as_bytes(), name.as_bytes()];
    let chosen = (!used.all_keys).then_some(used.keys.keys());
    let chosen = chosen.into_iter().flatten().map(|key| key.as_bytes());
    let keys =
        digester.digest(prefix.into_iter().chain([&b"keys"[..]]).chain(chosen))[..8].to_owned();
    let absent = Digests { keys, data: String::new() };
    let mut blocking = |lack: &str| {
        faults.add(
            "SourceMissing",
            format!("{source} {lack}. No pod can start without it, so restarts wait."),
        );
        Observation::Blocking
    };
    match (lookup, used.need) {
        (Lookup::Found(SourceData { data, .. }), _) => {
            match used.required_keys().find(|key| !data.contains_key(*key)) {
                Some(key) => blocking(&format!("has no key {key}")),
                None => {
                    let values = data.iter().filter(|(key, _)| used.reads(key));
                    let parts = values.flat_map(|(key, value)| [key.as_bytes(), value.expose()]);
                    Observation::Found(Digests {
                        data: digester.digest(prefix.into_iter().chain(parts)),
                        ..absent
                    })
                }
            }
        }
        (Lookup::Missing, Need::Required) => blocking("doesn't exist"),
        (Lookup::Missing, Need::Optional) => Observation::Found(absent),
        (Lookup::Missing, Need::Named) => {
            faults.add(
                "SourceMissing",
                format!("{source} doesn't exist. Create it, or take it out of the annotation."),
            );
            Observation::Awaited(absent)
        }
        (Lookup::Unreadable, Need::Named) if !faults.is_transient => Observation::Awaited(absent),
        (Lookup::Missing, Need::Pull) | (Lookup::Unreadable, _) => Observation::Unknown,
    }
}

/// How the sources differ from what a record says.
#[derive(Default)]
pub struct Comparison {
    /// For the record, once the pods have the data.
    pub digests: BTreeMap<String, Digests>,
    pub changed: Vec<String>,
    /// Sources whose set of keys in use has changed, so that their data cannot be compared.
    pub rekeyed: Vec<String>,
}

pub fn compare<'a>(
    old: &Record,
    observations: impl IntoIterator<Item = (&'a String, &'a Observation)>,
) -> Comparison {
    let mut found = Comparison::default();
    for (name, observation) in observations {
        let before = old.sources.get(name);
        let after = match (before, observation) {
            (_, Observation::Found(now)) | (None, Observation::Awaited(now)) => Some(now),
            _ => before,
        };
        match before.zip(after) {
            Some((before, now)) if before.keys != now.keys => found.rekeyed.push(name.clone()),
            Some((before, now)) if before != now => found.changed.push(name.clone()),
            _ => {}
        }
        found.digests.extend(after.map(|digests| (name.clone(), digests.clone())));
    }
    found
}

#[cfg(test)]
mod tests {
    use super::super::fixtures::{digester, found};
    use super::super::uses::Kind;
    use super::*;
    use crate::types::object_id::ObjectId;

    fn observation(used: &Use, lookup: &Lookup) -> Observation {
        let source = Source { kind: Kind::Secret, id: ObjectId::new("shop", "db") };
        observe(&digester(), "uid", &source, used, lookup, &mut Faults::default())
    }

    /// Which of these states of one source, in turn, give a restart. `?` is a failed read, and `-` is absent.
    fn restarts(need: Need, states: &str) -> String {
        let used = Use { need, all_keys: true, ..Use::default() };
        let mut record = Record::default();
        let step = |state: char| {
            let observation = match state {
                '?' => Observation::Unknown,
                '-' => observation(&used, &Lookup::Missing),
                value => observation(&used, &found(&[("a", &value.to_string())])),
            };
            let Comparison { digests, changed, .. } =
                compare(&record, [(&"db".into(), &observation)]);
            record.sources = digests;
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

    #[test]
    fn only_the_keys_in_use_count() {
        let used = Use { need: Need::Required, all_keys: false, keys: [("a".into(), true)].into() };
        let before = observation(&used, &found(&[("a", "1"), ("b", "1")]));
        assert_eq!(observation(&used, &found(&[("a", "1"), ("b", "2")])), before);
        assert_ne!(observation(&used, &found(&[("a", "2"), ("b", "1")])), before);
        assert_eq!(observation(&used, &found(&[("b", "1")])), Observation::Blocking);
    }

    /// Records of each release, which are only ever added to.
    #[test]
    fn stored_records_open_whole() {
        let records = [
            r#"{"revision":1,"key":"k","sources":{"Secret shop/db":{"keys":"a","data":"b"}},"reported":"c"}"#,
            r#"{"revision":2,"key":"k","sources":{},"trial":{"changes":{"s":{"version":"v","keys":"a"}},"sources":["Secret shop/db"],"started":"2026-01-01T00:00:00.000Z","outcome":{"failed":"why"}},"held":{"by":"Deployment shop/api","sources":["Secret shop/db"],"since":"2026-01-01T00:00:00.000Z"}}"#,
            r#"{"revision":3,"key":"k","sources":{},"trial":{"changes":{},"sources":[],"started":"2026-01-01T00:00:00Z","outcome":"running","release":true},"pending":{"sources":["Secret shop/db"],"since":"2026-01-01T00:00:00.000Z"}}"#,
        ];
        for json in records {
            assert_eq!(serde_json::to_string(&Record::parse(Some(json))).unwrap(), json);
        }
    }

    /// The record is stored on workloads, so a change here would restart them all at an upgrade.
    #[test]
    fn the_digests_are_frozen() {
        let used = Use { need: Need::Required, all_keys: true, ..Use::default() };
        let expected = Digests { keys: "21f794a7".into(), data: "7a92b6f3fab33918344a7de6".into() };
        assert_eq!(observation(&used, &found(&[("a", "1")])), Observation::Found(expected));
    }
}
