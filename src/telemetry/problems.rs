//! A series for each object that needs its team, so that an alert can be routed by namespace.

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::Mutex;
use prometheus_client::encoding::{EncodeMetric, MetricEncoder};
use prometheus_client::metrics::MetricType;

use crate::types::object_id::ObjectId;

const MAX_NAMED: usize = 1000;
const MAX_NAMED_IN_A_NAMESPACE: usize = 20;
const MAX_NAMESPACES: usize = 250;

/// The gravest comes first, and so is the last to lose its name.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Problem {
    Undecryptable,
    /// A workload that has failed in a staged restart, or is held by one that has.
    Held,
    Failing,
    /// A workload with a fault.
    NotRestarting,
    Expiring,
}

type Kind = &'static str;
/// Each with its reason.
type Reasons = Vec<(Problem, &'static str)>;

/// Only of the objects that have any.
#[derive(Debug, Clone, Default)]
pub struct Problems(Arc<Mutex<BTreeMap<(ObjectId, Kind), Reasons>>>);

/// What is over a limit is counted in a series whose other labels are empty.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Series<'a> {
    problem: Problem,
    namespace: &'a str,
    name: &'a str,
    kind: Kind,
    reason: &'static str,
}

impl Problem {
    fn name(self) -> &'static str {
        match self {
            Self::Undecryptable => "undecryptable",
            Self::Held => "held",
            Self::Failing => "failing",
            Self::NotRestarting => "not-restarting",
            Self::Expiring => "expiring",
        }
    }
}

impl Problems {
    pub fn set(&self, kind: Kind, id: &ObjectId, found: Reasons) {
        let (mut all, key) = (self.0.lock(), (id.clone(), kind));
        if found.is_empty() {
            all.remove(&key);
        } else {
            all.insert(key, found);
        }
    }

    pub(super) fn clear(&self) {
        self.0.lock().clear();
    }
}

/// Each namespace gets the same share, so that one team's flood hides no other team.
fn capped(all: &BTreeMap<(ObjectId, Kind), Reasons>) -> BTreeMap<Series<'_>, i64> {
    let mut namespaces = BTreeMap::<_, Vec<_>>::new();
    for ((id, kind), found) in all {
        let (namespace, name) = (id.namespace.as_str(), id.name.as_str());
        let series = found.iter().map(|&(problem, reason)| Series {
            problem,
            namespace,
            name,
            kind,
            reason,
        });
        namespaces.entry(namespace).or_default().extend(series);
    }
    let share = MAX_NAMED_IN_A_NAMESPACE.min(MAX_NAMED / namespaces.len().clamp(1, MAX_NAMESPACES));
    let mut counts = BTreeMap::new();
    for (position, mut own) in namespaces.into_values().enumerate() {
        own.sort_unstable();
        for (rank, mut series) in own.into_iter().enumerate() {
            if position >= MAX_NAMESPACES {
                series.namespace = "";
            }
            if position >= MAX_NAMESPACES || rank >= share {
                series = Series { name: "", kind: "", reason: "", ..series };
            }
            *counts.entry(series).or_default() += 1;
        }
    }
    counts
}

impl EncodeMetric for Problems {
    fn encode(&self, mut encoder: MetricEncoder<'_>) -> std::fmt::Result {
        for (Series { problem, namespace, name, kind, reason }, count) in capped(&self.0.lock()) {
            // The Prometheus Operator keeps `namespace` for the pod that it scrapes.
            let labels = [
                ("problem", problem.name()),
                ("object_namespace", namespace),
                ("object_name", name),
                ("kind", kind),
                ("reason", reason),
            ];
            encoder.encode_family(&labels)?.encode_gauge(&count)?;
        }
        Ok(())
    }

    fn metric_type(&self) -> MetricType {
        MetricType::Gauge
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_series_are_capped_and_every_problem_is_counted() {
        for (namespaces, objects, named, unnamed) in
            [(2, 3, 6, 0), (2, 500, 40, 2), (100, 11, 1000, 100), (3000, 5, 1000, 251)]
        {
            let problems = Problems::default();
            for number in 0..namespaces * objects {
                let id = ObjectId::new(&format!("n{}", number % namespaces), &format!("o{number}"));
                problems.set("KamusSecret", &id, vec![(Problem::Failing, "WrongScope")]);
            }
            let all = problems.0.lock();
            let series = capped(&all);
            let names = series.keys().filter(|series| !series.name.is_empty()).count();
            assert_eq!((names, series.len() - names), (named, unnamed));
            assert_eq!(series.values().sum::<i64>(), namespaces * objects);
        }
    }
}
