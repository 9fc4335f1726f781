//! A Deployment, StatefulSet or DaemonSet, as far as restarts need it.

use std::collections::BTreeSet;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::marker::PhantomData;

use k8s_openapi::api::apps::v1::{DaemonSet, Deployment, StatefulSet};
use serde_json::Value;

use super::decide::uses::{Kind, Need, Source, Uses};
use crate::cluster::resources::Resource;
use crate::cluster::{Selector, Watched};
use crate::names::{is_dns_label, is_dns_subdomain};
use crate::object_id::ObjectId;
use crate::resource::{Metadata, Strings, mark};

/// On a workload: a [`super::decide::record::Record`].
pub const RECORD: &str = "kamus.soluto.com/sources";
/// On its pod template, where a change starts a rollout.
pub const RESTARTED_AT: &str = "kamus.soluto.com/restarted-at";

pub const OPT_IN: &str = "kamus.soluto.com/restart-on-change";
const WAVE_PREFIX: &str = "wave.pusher.com/";
const WAVE_OPT_IN: &str = "wave.pusher.com/update-on-config-change";

/// One of the kinds in the API group `apps` that has a pod template.
pub trait WorkloadKind: k8s_openapi::Resource + 'static {}

impl WorkloadKind for Deployment {}
impl WorkloadKind for StatefulSet {}
impl WorkloadKind for DaemonSet {}

pub struct Workload<K> {
    kind: PhantomData<fn() -> K>,
    resource_version: String,
    pub spec: WorkloadSpec,
}

/// All that a reconcile depends on, so that a change of status alone causes none.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct WorkloadSpec {
    pub id: ObjectId,
    pub uid: String,
    /// Ours and Wave's.
    annotations: Strings,
    pod: Uses,
    /// A hash of its pod template, which tells when a rollout starts for another cause.
    pub template: u64,
    /// It is paused, or updates its pods only as they are deleted.
    pub is_paused: bool,
}

/// What a workload that has opted in restarts for.
pub struct RestartConfig {
    pub uses: Uses,
    /// The annotations that hold something other than names.
    pub invalid_annotations: Vec<String>,
}

impl WorkloadSpec {
    pub fn record(&self) -> Option<&str> {
        self.annotations.get(RECORD).map(String::as_str)
    }

    /// It tries to opt in, with something other than "true".
    pub fn has_invalid_opt_in(&self) -> bool {
        self.annotations
            .get(OPT_IN)
            .is_some_and(|value| value.to_lowercase().parse::<bool>().is_err())
    }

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
                for id in
                    self.named(format!("{prefix}extra-{plural}"), &mut config.invalid_annotations)
                {
                    config.uses.add(Source { kind, id }, Need::Named, &BTreeSet::new());
                }
            }
            for id in self
                .named(format!("{}ignore-{plural}", mark::PREFIX), &mut config.invalid_annotations)
            {
                config.uses.0.remove(&Source { kind, id });
            }
        }
        Some(config)
    }

    fn named(&self, annotation: String, invalid_annotations: &mut Vec<String>) -> Vec<ObjectId> {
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

impl<K: WorkloadKind> Watched for Workload<K> {
    const RESOURCE: Resource = Resource::of::<K>();
    const API_PATH: &str = "/apis/apps/v1";
    const SELECTOR: Selector = Selector::All;
    const METADATA_ONLY: bool = false;

    fn from_json(json: &str) -> Option<Self> {
        let mut meta = Metadata::of_object(json)?;
        let is_ours =
            |name: &String| name.starts_with(mark::PREFIX) || name.starts_with(WAVE_PREFIX);
        meta.annotations.retain(|name, _| is_ours(name) && meta.deletion_timestamp.is_none());
        let object = if meta.annotations.is_empty() {
            Value::Null
        } else {
            serde_json::from_str(json).ok()?
        };
        let spec = &object["spec"];
        let spec = WorkloadSpec {
            id: meta.id(),
            pod: Uses::of_pod(&spec["template"]["spec"], &meta.namespace),
            template: BuildHasherDefault::<DefaultHasher>::default().hash_one(&spec["template"]),
            is_paused: spec["paused"] == true || spec["updateStrategy"]["type"] == "OnDelete",
            uid: meta.uid,
            annotations: meta.annotations,
        };
        Some(Self { kind: PhantomData, resource_version: meta.resource_version, spec })
    }

    fn shrink(self) -> Option<Self> {
        (!self.spec.annotations.is_empty()).then_some(self)
    }

    fn refers_to(&self) -> Vec<ObjectId> {
        self.spec
            .restart_config(true)
            .into_iter()
            .flat_map(|config| config.uses.0.into_keys())
            .map(|source| source.id)
            .collect()
    }

    fn id(&self) -> ObjectId {
        self.spec.id.clone()
    }

    fn resource_version(&self) -> &str {
        &self.resource_version
    }
}
