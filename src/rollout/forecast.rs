//! What a change to a Secret would do to its users, for `kamus diff`.

use std::collections::BTreeMap;

use serde::Serialize;
use serde_json::Value;

use super::decide::record::Record;
use super::decide::spec::{Dialects, WorkloadId, WorkloadSpec};
use super::decide::uses::{Kind, Source, Use, Uses};
use crate::cluster::PodOwner;
use crate::types::object_id::ObjectId;

/// The workloads that use each Secret.
#[derive(Default)]
pub struct Forecaster(BTreeMap<ObjectId, BTreeMap<WorkloadId, User>>);

struct User {
    used: Use,
    restarts: Restarts,
}

#[derive(Clone, Copy, PartialEq)]
enum Restarts {
    NotAsked,
    /// No controller has recorded it.
    Asked,
    Followed,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Forecast {
    /// `None` if the workloads could not be listed.
    pub restarts: Option<Vec<String>>,
    /// These ask for a restart, and would not get it.
    pub not_restarted: Vec<String>,
    /// No new pod of these could start.
    pub breaks: Vec<Lack>,
}

#[derive(Debug, Serialize)]
pub struct Lack {
    pub workload: String,
    pub keys: Vec<String>,
}

impl Default for Forecast {
    fn default() -> Self {
        Self { restarts: Some(Vec::new()), not_restarted: Vec::new(), breaks: Vec::new() }
    }
}

impl Forecaster {
    /// The record shows which sources the controller follows, whatever its flags are.
    pub fn add(&mut self, kind: PodOwner, workload: &Value) {
        let (id, spec) = (WorkloadId::of(kind.kind, workload), WorkloadSpec::of(workload));
        let record = Record::parse(spec.record()).unwrap_or_default();
        let asked = |dialects| {
            let config = spec.restart_config(dialects).filter(|_| kind != PodOwner::CRON_JOB);
            config.unwrap_or_default().uses.0
        };
        let mut followed = asked(Dialects::ALL);
        followed.retain(|source, _| record.sources.contains_key(&source.to_string()));
        let uses = [
            (Uses::of_pod(kind.pod_spec(workload), &id.id.namespace).0, Restarts::NotAsked),
            (asked(Dialects::default()), Restarts::Asked),
            (followed, Restarts::Followed),
        ];
        for (sources, restarts) in uses {
            for (Source { id: secret, .. }, used) in
                sources.into_iter().filter(|it| it.0.kind == Kind::Secret)
            {
                self.0.entry(secret).or_default().insert(id.clone(), User { used, restarts });
            }
        }
    }

    /// Records outlive the controller's `--rollouts`.
    pub fn turn_restarts_off(&mut self) {
        let users = self.0.values_mut().flat_map(BTreeMap::values_mut);
        users
            .filter(|it| it.restarts == Restarts::Followed)
            .for_each(|it| it.restarts = Restarts::Asked);
    }

    pub fn secrets(&self) -> impl Iterator<Item = &ObjectId> {
        self.0.keys()
    }

    /// `secrets` are a Secret and its copies, and `set` the keys that would be added or changed.
    pub fn forecast(&self, secrets: &[&ObjectId], set: &[String], removed: &[String]) -> Forecast {
        let users = secrets.iter().filter_map(|secret| self.0.get(secret)).flatten();
        let mut forecast = Forecast::default();
        for (id, User { used, restarts }) in BTreeMap::from_iter(users) {
            let lacks = used.required_keys().filter(|key| removed.iter().any(|it| it == key));
            let keys: Vec<_> = lacks.map(String::from).collect();
            let list = match restarts {
                // Its restarts would wait.
                _ if !keys.is_empty() => {
                    forecast.breaks.push(Lack { workload: id.to_string(), keys });
                    continue;
                }
                Restarts::Followed => forecast.restarts.get_or_insert_default(),
                Restarts::Asked => &mut forecast.not_restarted,
                Restarts::NotAsked => continue,
            };
            list.extend(
                set.iter().chain(removed).any(|key| used.reads(key)).then(|| id.to_string()),
            );
        }
        forecast
    }
}
