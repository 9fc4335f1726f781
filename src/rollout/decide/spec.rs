//! What a workload's annotations and pod template ask for.

use std::collections::BTreeSet;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use serde_json::Value;

use super::uses::{Kind, Need, Source, Uses};
use crate::names::{is_dns_label, is_dns_subdomain};
use crate::object_id::ObjectId;
use crate::resource::{Metadata, Strings, mark};

/// On a workload: a [`super::record::Record`].
pub const RECORD: &str = "kamus.soluto.com/sources";
/// On its pod template, where a change starts a rollout.
pub const RESTARTED_AT: &str = "kamus.soluto.com/restarted-at";

pub const OPT_IN: &str = "kamus.soluto.com/restart-on-change";
const WAVE_PREFIX: &str = "wave.pusher.com/";
const WAVE_OPT_IN: &str = "wave.pusher.com/update-on-config-change";

/// All that a reconcile depends on, so that a change of status alone triggers no reconcile.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct WorkloadSpec {
    pub id: ObjectId,
    pub uid: String,
    /// Only our annotations and Wave's.
    pub annotations: Strings,
    pod: Uses,
    /// Changes when a rollout starts for another cause.
    pub template_hash: u64,
    /// It is paused, or updates its pods only as they are deleted.
    pub is_paused: bool,
}

/// What a workload that has opted in restarts for.
pub struct RestartConfig {
    pub uses: Uses,
    /// The annotations that hold something other than names.
    pub invalid_annotations: Vec<String>,
}

pub fn is_restart_annotation(name: &str) -> bool {
    name.starts_with(mark::PREFIX) || name.starts_with(WAVE_PREFIX)
}

impl WorkloadSpec {
    pub fn new(meta: Metadata, spec: &Value) -> Self {
        Self {
            id: meta.id(),
            pod: Uses::of_pod(&spec["template"]["spec"], &meta.namespace),
            template_hash: BuildHasherDefault::<DefaultHasher>::default()
                .hash_one(&spec["template"]),
            is_paused: spec["paused"] == true || spec["updateStrategy"]["type"] == "OnDelete",
            uid: meta.uid,
            annotations: meta.annotations,
        }
    }

    pub fn record(&self) -> Option<&str> {
        self.annotations.get(RECORD).map(String::as_str)
    }

    /// The opt-in is neither "true" nor "false".
    pub fn has_invalid_opt_in(&self) -> bool {
        self.annotations
            .get(OPT_IN)
            .is_some_and(|value| value.to_lowercase().parse::<bool>().is_err())
    }

    /// `None` unless it has opted in.
    pub fn restart_config(&self, honours_wave: bool) -> Option<RestartConfig> {
        let is_on = |name| {
            self.annotations.get(name).is_some_and(|value| value.eq_ignore_ascii_case("true"))
        };
        if !(is_on(OPT_IN) || honours_wave && is_on(WAVE_OPT_IN)) {
            return None;
        }
        let mut config = RestartConfig { uses: self.pod.clone(), invalid_annotations: Vec::new() };
        for (kind, plural) in [(Kind::Secret, "secrets"), (Kind::ConfigMap, "configmaps")] {
            for prefix in std::iter::once(mark::PREFIX).chain(honours_wave.then_some(WAVE_PREFIX)) {
                for id in self
                    .names_in(format!("{prefix}extra-{plural}"), &mut config.invalid_annotations)
                {
                    config.uses.add(Source { kind, id }, Need::Named, &BTreeSet::new());
                }
            }
            for id in self.names_in(
                format!("{}ignore-{plural}", mark::PREFIX),
                &mut config.invalid_annotations,
            ) {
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
    fn sources(annotations: Value, honours_wave: bool) -> String {
        let pod = json!({"containers": [{"envFrom": [{"secretRef": {"name": "db"}}]}]});
        let Some(config) = workload(annotations, pod).restart_config(honours_wave) else {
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
        ];
        for (annotations, honours_wave, expected) in rules {
            assert_eq!(sources(annotations.clone(), honours_wave), expected, "{annotations}");
        }
    }
}
