//! Which of a pod's containers started before a key that they read last changed.

use std::collections::{BTreeSet, HashMap};

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use serde::Serialize;
use serde_json::{Value, json};

use crate::resource::changed::{KeyChange, KeyChanges};
use crate::resource::mark::{MANAGED, Mark, Merged};
use crate::rollout::pod::{Container, Pod, State};
use crate::rollout::uses::{Kind, Need, Use, Uses};
use crate::types::object_id::ObjectId;
use crate::util::json::{items, text};

/// A Secret that holds values of KamusSecrets.
pub struct Managed {
    /// `None` for merged keys, whose KamusSecrets are in the same namespace.
    pub kamus_secret: Option<ObjectId>,
    changes: KeyChanges,
    /// In someone else's Secret, the keys that are ours.
    merged_keys: Option<BTreeSet<String>>,
    /// The kubelet doesn't watch an immutable Secret.
    is_immutable: bool,
}

/// One container and one Secret.
#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct StaleContainer {
    pub namespace: String,
    pub pod: String,
    pub container: String,
    pub secret: String,
    /// Empty if it is not known which keys changed.
    pub keys: Vec<String>,
    pub started_at: String,
    /// `None` if the Secret is gone.
    pub changed_at: Option<String>,
    /// If false, the Secret was written at `changed_at`, with no record of which keys changed.
    #[serde(rename = "certain")]
    pub is_certain: bool,
    /// The container has the keys as files that the kubelet keeps up to date.
    #[serde(rename = "refreshed")]
    pub is_refreshed: bool,
}

impl Managed {
    pub fn of(meta: &ObjectMeta) -> Option<Self> {
        let (id, annotations) = (ObjectId::of(meta), meta.annotations.as_ref()?);
        let mark = Mark::read(annotations, &id);
        let mergers = Merged::read(annotations, &id).mergers.into_values();
        meta.labels.as_ref()?.get(MANAGED)?;
        Some(Self {
            kamus_secret: mark.as_ref().map(|mark| mark.kamus_secret.clone()),
            changes: KeyChanges::of(meta),
            merged_keys: mark.is_none().then(|| mergers.flat_map(|merger| merger.keys).collect()),
            is_immutable: mark.is_some_and(|mark| mark.immutable),
        })
    }

    pub fn may_be_cached(&self) -> bool {
        self.changes.may_be_cached
    }

    /// The keys in use that are newer than the container, and the last such change.
    fn newer_than(
        &self,
        pod: &Pod,
        container: &Container,
        used: &Use,
    ) -> Option<(Vec<String>, KeyChange)> {
        let is_ours = |key: &str, change: KeyChange| {
            change.is_certain || self.merged_keys.as_ref().is_none_or(|keys| keys.contains(key))
        };
        let newer = self.changes.iter().filter(|(key, change)| {
            used.reads(key) && is_ours(key, *change) && pod.is_stale(container, *change)
        });
        let (keys, changes): (Vec<_>, Vec<_>) = newer.map(|(key, it)| (key.to_owned(), it)).unzip();
        let whole = self
            .changes
            .latest(|_| false)
            .filter(|change| self.merged_keys.is_none() && pod.is_stale(container, *change));
        Some((keys, changes.into_iter().chain(whole).max()?))
    }
}

/// Every Secret that exists, with `None` for one that holds no value of the KamusSecrets asked
/// about.
pub type Secrets = HashMap<ObjectId, Option<Box<Managed>>>;

pub fn stale_in(json: &str, secrets: &Secrets) -> Vec<StaleContainer> {
    // Parsing takes most of the time, and every field that names a Secret has one of these words.
    let object = (json.contains("\"secret") || json.contains("SecretRef\""))
        .then(|| serde_json::from_str::<Value>(json).ok());
    let Some((pod, object)) = object.flatten().and_then(|it| Pod::of(&it).zip(Some(it))) else {
        return Vec::new();
    };
    let (spec, namespace) = (&object["spec"], text(&object["metadata"]["namespace"]));
    let mut found: Vec<StaleContainer> = Vec::new();
    for container in &pod.containers {
        let mut all = ["initContainers", "containers"].iter().flat_map(|field| items(&spec[field]));
        let Some(own) = all.find(|it| it["name"] == container.name) else { continue };
        for (uses, is_mounted) in reads(own, spec, namespace) {
            for (source, used) in uses.0.iter().filter(|(source, _)| source.kind == Kind::Secret) {
                let (keys, change, is_watched) = match secrets.get(&source.id) {
                    Some(Some(secret)) => match secret.newer_than(&pod, container, used) {
                        Some((keys, change)) => (keys, Some(change), !secret.is_immutable),
                        None => continue,
                    },
                    // The container could not have started without the Secret, which has gone
                    // since.
                    None if used.need == Need::Required && container.is_alive() => {
                        (vec![], None, false)
                    }
                    _ => continue,
                };
                found.push(StaleContainer {
                    namespace: namespace.into(),
                    pod: pod.name.clone(),
                    container: container.name.clone(),
                    secret: source.id.name.clone(),
                    keys,
                    started_at: format!("{:.0}", container.started.unwrap_or_default()),
                    changed_at: change.map(|change| format!("{:.0}", change.time)),
                    is_certain: change.is_some_and(|change| change.is_certain),
                    is_refreshed: is_mounted && is_watched && container.state == State::Running,
                });
            }
        }
    }
    found
}

/// What a container reads once, and what it has mounted in a way that the kubelet refreshes.
fn reads(container: &Value, pod: &Value, namespace: &str) -> [(Uses, bool); 2] {
    let variables = json!({"env": container["env"], "envFrom": container["envFrom"]});
    let mut once = Uses::of_pod(&json!({"containers": [variables]}), namespace);
    let mut mounted = Uses::default();
    for mount in items(&container["volumeMounts"]) {
        let volumes = items(&pod["volumes"]).iter();
        let Some(volume) = { volumes }.find(|it| it["name"] == mount["name"]) else { continue };
        let sub_path = text(&mount["subPath"]);
        let is_whole = sub_path.is_empty() && text(&mount["subPathExpr"]).is_empty();
        let is_files = volume["secret"].is_object() || volume["projected"].is_object();
        for (source, used) in Uses::of_pod(&json!({"volumes": [volume]}), namespace).0 {
            let keys = match used.all_keys {
                true => BTreeSet::from_iter((is_files && !sub_path.is_empty()).then_some(sub_path)),
                false => used.keys.keys().map(String::as_str).collect(),
            };
            let uses = if is_whole && is_files { &mut mounted } else { &mut once };
            uses.add(source, used.need, &keys);
        }
    }
    [(once, false), (mounted, true)]
}

#[cfg(test)]
mod tests {
    use k8s_openapi::jiff::Timestamp;

    use super::*;
    use crate::resource::mark::Changed;
    use crate::resource::mark::MARK;

    /// For a container that started at 10 s, of a Secret whose key `a` changed at 20 s.
    fn verdict(container: Value, state: &str, immutable: bool) -> &'static str {
        let at = |second| Timestamp::from_second(second).unwrap();
        let (id, changed) =
            (ObjectId::new("shop", "db"), Changed::since(at(1)).with(&["a".into()].into(), at(20)));
        let mark =
            Mark { secret: id.clone(), changed: Some(changed), immutable, ..Mark::default() };
        let meta = json!({"namespace": "shop", "name": "db", "labels": {MANAGED: "true"}, "annotations": {MARK: json!(mark).to_string()}});
        let secrets =
            [(id, Managed::of(&serde_json::from_value(meta).unwrap()).map(Box::new))].into();
        let mut own = container;
        own["name"] = json!("app");
        let pod = json!({
            "metadata": {"namespace": "shop", "name": "api"},
            "spec": {"initContainers": [own], "volumes": [{"name": "v", "secret": {"secretName": "db"}}]},
            "status": {"initContainerStatuses": [{"name": "app", "state": {state: {"startedAt": at(10).to_string()}}}]},
        });
        match &stale_in(&pod.to_string(), &secrets)[..] {
            [] => "fresh",
            [found] if found.is_refreshed => "refreshed",
            _ => "stale",
        }
    }

    #[test]
    fn only_the_keys_that_a_container_reads_count_and_how_it_reads_them() {
        let variable =
            |key| json!({"env": [{"valueFrom": {"secretKeyRef": {"name": "db", "key": key}}}]});
        let mount = |sub_path| json!({"volumeMounts": [{"name": "v", "subPath": sub_path}]});
        #[rustfmt::skip]
        let rules = [
            (variable("a"), "running", false, "stale"),
            (variable("b"), "running", false, "fresh"),
            (variable("a"), "waiting", false, "fresh"),
            (json!({"envFrom": [{"secretRef": {"name": "db"}}]}), "running", false, "stale"),
            (json!({}), "running", false, "fresh"),
            (mount(""), "running", false, "refreshed"),
            (mount(""), "running", true, "stale"),
            (mount(""), "terminated", false, "stale"),
            (mount("a"), "running", false, "stale"),
            (mount("b"), "running", false, "fresh"),
        ];
        for (container, state, immutable, expected) in rules {
            assert_eq!(
                verdict(container.clone(), state, immutable),
                expected,
                "{container} {state}"
            );
        }
    }
}
