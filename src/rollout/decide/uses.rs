//! Which Secrets and ConfigMaps a pod uses, and which of their keys.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use serde_json::Value;

use crate::types::names::is_dns_subdomain;
use crate::types::object_id::ObjectId;
use crate::util::json::items;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    Secret,
    ConfigMap,
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Source {
    pub kind: Kind,
    pub id: ObjectId,
}

impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?} {}", self.kind, self.id)
    }
}

/// How much a workload needs a source, least first.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Need {
    /// The source is used only to pull images, and the kubelet carries on without it.
    #[default]
    Pull,
    Optional,
    /// An annotation names the source.
    Named,
    /// No pod starts without the source.
    Required,
}

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Use {
    pub need: Need,
    pub all_keys: bool,
    /// Whether each key is required.
    pub keys: BTreeMap<String, bool>,
}

impl Use {
    pub fn reads(&self, key: &str) -> bool {
        self.all_keys || self.keys.contains_key(key)
    }

    /// Without any of these, no pod starts.
    pub fn required_keys(&self) -> impl Iterator<Item = &str> {
        self.keys.iter().filter(|(_, is_required)| **is_required).map(|(key, _)| key.as_str())
    }
}

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Uses(pub BTreeMap<Source, Use>);

impl Uses {
    pub fn of_pod(spec: &Value, namespace: &str) -> Self {
        let mut uses = Self::default();
        uses.add_pod(spec, namespace);
        uses
    }

    pub fn add_pod(&mut self, spec: &Value, namespace: &str) {
        let mut add = |kind, reference: &Value, name_field: &str, need: Need| {
            let Some(name) = reference[name_field].as_str().filter(|name| is_dns_subdomain(name))
            else {
                return;
            };
            let keys = std::iter::once(reference).chain(items(&reference["items"]));
            let keys = keys.filter_map(|item| item["key"].as_str()).collect();
            let need = if reference["optional"] == true { Need::Optional } else { need };
            self.add(Source { kind, id: ObjectId::new(namespace, name) }, need, &keys);
        };

        for container in
            ["containers", "initContainers"].iter().flat_map(|field| items(&spec[field]))
        {
            for variable in items(&container["env"]) {
                add(Kind::Secret, &variable["valueFrom"]["secretKeyRef"], "name", Need::Required);
                add(
                    Kind::ConfigMap,
                    &variable["valueFrom"]["configMapKeyRef"],
                    "name",
                    Need::Required,
                );
            }
            for from in items(&container["envFrom"]) {
                add(Kind::Secret, &from["secretRef"], "name", Need::Required);
                add(Kind::ConfigMap, &from["configMapRef"], "name", Need::Required);
            }
        }
        for volume in items(&spec["volumes"]) {
            add(Kind::ConfigMap, &volume["configMap"], "name", Need::Required);
            for projected in items(&volume["projected"]["sources"]) {
                add(Kind::Secret, &projected["secret"], "name", Need::Required);
                add(Kind::ConfigMap, &projected["configMap"], "name", Need::Required);
            }
            // A volume of type secret, and the credentials of CSI and of the older drivers.
            for driver in volume.as_object().into_iter().flat_map(|volume| volume.values()) {
                add(Kind::Secret, driver, "secretName", Need::Required);
                add(Kind::Secret, &driver["secretRef"], "name", Need::Required);
                add(Kind::Secret, &driver["nodePublishSecretRef"], "name", Need::Required);
            }
        }
        items(&spec["imagePullSecrets"])
            .iter()
            .for_each(|secret| add(Kind::Secret, secret, "name", Need::Pull));
    }

    /// Empty `keys` mean all of them.
    pub fn add(&mut self, source: Source, need: Need, keys: &BTreeSet<&str>) {
        let used = self.0.entry(source).or_default();
        used.need = used.need.max(need);
        used.all_keys |= keys.is_empty();
        for key in keys {
            *used.keys.entry(key.to_string()).or_default() |= need == Need::Required;
        }
    }
}

/// The Secrets without which a pod with that spec doesn't start.
pub fn required_secrets(
    spec: &Value,
    namespace: &str,
) -> impl Iterator<Item = (ObjectId, Use)> + use<> {
    let uses = Uses::of_pod(spec, namespace).0.into_iter();
    uses.filter(|(source, used)| source.kind == Kind::Secret && used.need == Need::Required)
        .map(|(source, used)| (source.id, used))
}
