//! One of a workload's sources, as one reconcile has found it.

use std::collections::BTreeMap;
use std::time::Duration;

use k8s_openapi::jiff::Timestamp;

use super::record::{Lookup, Observation};
use super::trial::{Change, Changes, Outcome, Trial};
use super::uses::{Kind, Source, Use};
use crate::resource::changed::KeyChange;
use crate::resource::mark::{Mark, Merged};
use crate::types::object_id::ObjectId;

/// Changes that are this close may come from one commit.
pub const ONE_COMMIT: Duration = Duration::from_secs(30);

/// Keyed by the workload's name for each source.
pub type Sources = BTreeMap<String, Followed>;

#[derive(Clone)]
pub struct Followed {
    pub observation: Observation,
    /// The source's entry in a trial: see [`super::version`].
    pub version: (String, Change),
    /// The latest change to a key in use.
    pub last_change: Option<KeyChange>,
    pub made_by: Vec<Carrier>,
}

/// A version of a Secret that holds a KamusSecret's values.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Carrier {
    pub kamus_secret: ObjectId,
    pub secret: ObjectId,
    pub resource_version: String,
}

impl Followed {
    pub fn new(
        source: &Source,
        used: &Use,
        lookup: &Lookup,
        observation: Observation,
        version: (String, Change),
    ) -> Self {
        let Lookup::Found(content) = lookup else {
            return Self { observation, version, last_change: None, made_by: Vec::new() };
        };
        let last_change = content.changes.latest(|key| used.reads(key));
        let owner = Mark::read(&content.annotations, &source.id).map(|mark| mark.kamus_secret);
        // A KamusSecret that merges into this Secret is responsible only if it has just changed a
        // key in use.
        let mergers = Merged::read(&content.annotations, &source.id).mergers.into_iter();
        let mergers = mergers.filter(|(_, merger)| {
            let own = content.changes.latest(|key| used.reads(key) && merger.keys.contains(key));
            own.zip(last_change)
                .is_some_and(|(own, last)| own.is_certain && is_close(own.time, last.time))
        });
        let mergers = mergers.map(|(name, _)| ObjectId::new(&source.id.namespace, &name));
        let writers = (source.kind == Kind::Secret).then(|| owner.into_iter().chain(mergers));
        let made_by = writers.into_iter().flatten().map(|kamus_secret| Carrier {
            kamus_secret,
            secret: source.id.clone(),
            resource_version: content.resource_version.clone(),
        });
        Self { observation, version, last_change, made_by: made_by.collect() }
    }

    pub fn is_found(&self) -> bool {
        matches!(self.observation, Observation::Found(_))
    }
}

impl Trial {
    /// A trial of `names`, and of what `last` has not passed.
    pub fn after(last: Option<Self>, sources: &Sources, names: &[String], started: String) -> Self {
        let open = last.filter(Self::is_open).map(|last| last.sources).unwrap_or_default();
        let is_tried = |name: &&String| names.contains(name) || open.contains(name);
        let names: Vec<_> = sources.keys().filter(is_tried).cloned().collect();
        let changes = changes_of(sources, &names);
        Self { changes, sources: names, started, outcome: Outcome::Running, is_release: false }
    }
}

pub fn changes_of(sources: &Sources, names: &[String]) -> Changes {
    names.iter().filter_map(|name| Some(sources.get(name)?.version.clone())).collect()
}

pub fn is_close(one: Timestamp, other: Timestamp) -> bool {
    one.duration_since(other).unsigned_abs() <= ONE_COMMIT
}
