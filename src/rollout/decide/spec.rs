//! What a workload's annotations and pod template ask for.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use serde::Deserialize;
use serde_json::Value;

use super::reloader::{self, Filter, is_on};
use super::uses::{Kind, Need, Source, Uses};
use crate::resource::{Metadata, Strings, mark};
use crate::types::names::{is_dns_label, is_dns_subdomain};
use crate::types::object_id::ObjectId;
use crate::util::json::text;

/// On a workload: a [`super::record::Record`].
pub const RECORD: &str = "kamus.soluto.com/sources";
/// On its pod template, where a change starts a rollout.
pub const RESTARTED_AT: &str = "kamus.soluto.com/restarted-at";
/// On a workload: takes it out of a staged restart, once.
pub const RELEASE: &str = "kamus.soluto.com/release-hold";

/// On a workload: an [`Order`].
pub const ORDER: &str = "kamus.soluto.com/restart-order";

pub const OPT_IN: &str = "kamus.soluto.com/restart-on-change";
const WAVE_PREFIX: &str = "wave.pusher.com/";
const WAVE_OPT_IN: &str = "wave.pusher.com/update-on-config-change";

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct WorkloadId {
    pub kind: &'static str,
    pub id: ObjectId,
}

impl WorkloadId {
    pub fn of(kind: &'static str, workload: &Value) -> Self {
        let [namespace, name] =
            ["namespace", "name"].map(|field| text(&workload["metadata"][field]));
        Self { kind, id: ObjectId::new(namespace, name) }
    }
}

impl fmt::Display for WorkloadId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.kind, self.id)
    }
}

/// A workload's place in a staged restart, where its owner has chosen one.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Order {
    First,
    #[default]
    ByRisk,
    Last,
}

/// Which other tools' annotations count.
#[derive(Debug, Clone, Copy, Default)]
pub struct Dialects {
    pub wave: bool,
    pub reloader: bool,
}

impl Dialects {
    pub const ALL: Self = Self { wave: true, reloader: true };
}

/// All that a reconcile depends on, so that a change of status alone triggers no reconcile.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct WorkloadSpec {
    pub id: ObjectId,
    pub uid: String,
    /// The annotations about restarts, from the workload and its pod template.
    pub annotations: Strings,
    pod: Uses,
    /// Changes when all of its pods are made anew for another cause: a release, or a start from zero.
    pub template_hash: u64,
    /// The workload is paused, or updates its pods only as they are deleted.
    pub is_paused: bool,
    /// The Deployment whose pod template an Argo Rollout uses.
    pub template_from: Option<ObjectId>,
}

/// What a workload that has opted in restarts for.
#[derive(Default)]
pub struct RestartConfig {
    pub uses: Uses,
    /// For the sources that only Reloader's annotations ask for.
    pub filters: BTreeMap<Source, Filter>,
    /// The annotations that hold something other than names.
    pub invalid_annotations: Vec<String>,
}

/// Whether `text` is the name of an annotation about restarts, or holds one.
pub fn mentions_restarts(text: &str) -> bool {
    [mark::PREFIX, WAVE_PREFIX, reloader::DOMAIN].iter().any(|domain| text.contains(domain))
}

impl WorkloadSpec {
    pub fn new(meta: Metadata, spec: &Value) -> Self {
        let id = meta.id();
        let on_template = spec["template"]["metadata"]["annotations"].as_object();
        let on_template = on_template.into_iter().flatten().filter_map(|(name, value)| {
            let is_setting = ![RECORD, RESTARTED_AT, RELEASE].contains(&name.as_str())
                && !reloader::is_overruled(name, &meta.annotations);
            is_setting.then_some((name.clone(), value.as_str()?.to_owned()))
        });
        // The workload's own annotations come last, so that they win.
        let annotations = on_template.chain(meta.annotations.clone());
        Self {
            annotations: annotations.filter(|(name, _)| mentions_restarts(name)).collect(),
            pod: Uses::of_pod(&spec["template"]["spec"], &id.namespace),
            template_hash: BuildHasherDefault::<DefaultHasher>::default()
                .hash_one((&spec["template"], spec["replicas"] == 0)),
            is_paused: spec["paused"] == true || spec["updateStrategy"]["type"] == "OnDelete",
            template_from: (spec["workloadRef"]["kind"] == "Deployment")
                .then(|| ObjectId::new(&id.namespace, text(&spec["workloadRef"]["name"]))),
            uid: meta.uid,
            id,
        }
    }

    pub fn of(workload: &Value) -> Self {
        Self::new(
            Metadata::deserialize(&workload["metadata"]).unwrap_or_default(),
            &workload["spec"],
        )
    }

    pub fn record(&self) -> Option<&str> {
        self.annotations.get(RECORD).map(String::as_str)
    }

    pub fn is_released(&self) -> bool {
        is_on(&self.annotations, RELEASE)
    }

    /// `None` if the annotation names no order.
    pub fn order(&self) -> Option<Order> {
        match self.annotations.get(ORDER).map(|it| it.to_lowercase()).as_deref() {
            None => Some(Order::ByRisk),
            Some("first") => Some(Order::First),
            Some("last") => Some(Order::Last),
            Some(_) => None,
        }
    }

    /// Our switch annotations that are neither "true" nor "false".
    pub fn invalid_switches(&self) -> impl Iterator<Item = &'static str> {
        [OPT_IN, RELEASE].into_iter().filter(|name| {
            let value = self.annotations.get(*name);
            value.is_some_and(|value| value.to_lowercase().parse::<bool>().is_err())
        })
    }

    /// `None` unless the workload has opted in.
    pub fn restart_config(&self, dialects: Dialects) -> Option<RestartConfig> {
        let follows_all = is_on(&self.annotations, OPT_IN)
            || dialects.wave && is_on(&self.annotations, WAVE_OPT_IN);
        let asked = dialects.reloader.then_some(&self.annotations);
        let asked = asked
            .and_then(|annotations| reloader::sources(annotations, &self.id.namespace, &self.pod));
        if !follows_all && asked.is_none() {
            return None;
        }
        let mut config = RestartConfig::default();
        for (source, (used, filter)) in asked.unwrap_or_default() {
            if !(follows_all && self.pod.0.contains_key(&source)) {
                config.filters.insert(source.clone(), filter);
            }
            config.uses.0.insert(source, used);
        }
        if follows_all {
            for (source, used) in &self.pod.0 {
                config.uses.0.entry(source.clone()).or_insert_with(|| used.clone());
            }
        }
        for (kind, plural) in [(Kind::Secret, "secrets"), (Kind::ConfigMap, "configmaps")] {
            let invalid = &mut config.invalid_annotations;
            for prefix in std::iter::once(mark::PREFIX).chain(dialects.wave.then_some(WAVE_PREFIX))
            {
                for id in self.names_in(format!("{prefix}extra-{plural}"), invalid) {
                    let source = Source { kind, id };
                    config.filters.remove(&source);
                    config.uses.add(source, Need::Named, &BTreeSet::new());
                }
            }
            for id in self.names_in(format!("{}ignore-{plural}", mark::PREFIX), invalid) {
                config.uses.0.remove(&Source { kind, id });
            }
        }
        Some(config)
    }

    fn names_in(&self, annotation: String, invalid_annotations: &mut Vec<String>) -> Vec<ObjectId> {
        let names = self.annotations.get(&annotation).into_iter().flat_map(|list| list.split(','));
        let ids = names.map(str::trim).filter(|name| !name.is_empty()).map(|name| {
            let (namespace, name) = name.split_once('/').unwrap_or((&self.id.namespace, name));
            (is_dns_label(namespace) && is_dns_subdomain(name))
                .then(|| ObjectId::new(namespace, name))
        });
        let ids: Vec<_> = ids.collect();
        invalid_annotations.extend(ids.contains(&None).then_some(annotation));
        ids.into_iter().flatten().collect()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::super::fixtures::workload;
    use super::*;

    /// The sources of a workload whose pod uses the Secret `db`, or "off".
    fn sources(annotations: Value, others: bool) -> String {
        let pod = json!({"containers": [{"envFrom": [{"secretRef": {"name": "db"}}]}]});
        let dialects = Dialects { wave: others, reloader: others };
        let Some(config) = workload(annotations, pod).restart_config(dialects) else {
            return "off".into();
        };
        let names = config.uses.0.keys().map(ToString::to_string);
        names.chain(config.invalid_annotations).collect::<Vec<_>>().join(", ")
    }

    #[test]
    fn which_sources_a_workload_follows() {
        const EXTRA: &str = "kamus.soluto.com/extra-configmaps";
        #[rustfmt::skip]
        let rules = [
            (json!({}), true, "off"),
            (json!({OPT_IN: "yes"}), true, "off"),
            (json!({OPT_IN: "True"}), false, "Secret shop/db"),
            (json!({WAVE_OPT_IN: "true"}), false, "off"),
            (json!({WAVE_OPT_IN: "true"}), true, "Secret shop/db"),
            (json!({OPT_IN: "true", "kamus.soluto.com/ignore-secrets": "db"}), false, ""),
            (json!({OPT_IN: "true", EXTRA: "a, jobs/b,"}), false, "Secret shop/db, ConfigMap jobs/b, ConfigMap shop/a"),
            (json!({OPT_IN: "true", EXTRA: "a b"}), false, "Secret shop/db, kamus.soluto.com/extra-configmaps"),
            (json!({OPT_IN: "true", "wave.pusher.com/extra-secrets": "a"}), false, "Secret shop/db"),
            (json!({"reloader.stakater.com/auto": "true"}), false, "off"),
            (json!({"reloader.stakater.com/auto": "true"}), true, "Secret shop/db"),
            (json!({"reloader.stakater.com/auto": "true", "kamus.soluto.com/ignore-secrets": "db"}), true, ""),
            (json!({OPT_IN: "true", "secret.reloader.stakater.com/reload": "a"}), true, "Secret shop/a, Secret shop/db"),
        ];
        for (annotations, others, expected) in rules {
            assert_eq!(sources(annotations.clone(), others), expected, "{annotations}");
        }
    }

    #[test]
    fn the_pod_template_may_opt_in_but_the_workload_has_the_last_word() {
        let is_on = |own: Value| {
            let metadata = serde_json::from_value(json!({"annotations": own})).unwrap();
            let template = json!({"metadata": {"annotations": {OPT_IN: "true", RECORD: "{}"}}});
            let spec = WorkloadSpec::new(metadata, &json!({"template": template}));
            assert_eq!(spec.record(), None);
            spec.restart_config(Dialects::default()).is_some()
        };
        assert!(is_on(json!({})));
        assert!(!is_on(json!({OPT_IN: "false"})));
    }

    #[test]
    fn reloaders_annotations_on_the_template_count_only_if_the_workload_has_none() {
        let is_on = |own: Value| {
            let metadata = serde_json::from_value(json!({"annotations": own})).unwrap();
            let annotations = json!({"secret.reloader.stakater.com/reload": "db"});
            let spec = json!({"template": {"metadata": {"annotations": annotations}}});
            WorkloadSpec::new(metadata, &spec).restart_config(Dialects::ALL).is_some()
        };
        assert!(is_on(json!({"configmap.reloader.stakater.com/auto": "false"})));
        assert!(!is_on(json!({"reloader.stakater.com/auto": "false"})));
    }
}
