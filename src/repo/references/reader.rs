//! An object that reads Secrets: by a pod template, as the controller sees it, or by the fields that
//! charts and operators have in common.

use std::collections::BTreeSet;
use std::fmt;

use crate::cluster::PodOwner;
use crate::document::node::{Content, Entry, Node};
use crate::document::objects::is_kind;
use crate::document::template::{self, is_variable};
use crate::repo::deployments::Place;
use crate::repo::source::values::Holder;
use crate::resource::{KIND, Metadata, Strings};
use crate::rollout::uses::{Kind, Need, Source, Use, Uses};
use crate::rollout::{Dialects, Filter, WorkloadSpec};
use crate::types::names::{is_dns_label, is_dns_subdomain};
use crate::types::object_id::ObjectId;

const POD_FIELDS: [&str; 4] = ["containers", "initContainers", "volumes", "imagePullSecrets"];
/// Kinds that may name Secrets, but read none.
const NO_READERS: [&str; 7] = [
    KIND,
    "Secret",
    "SealedSecret",
    "ConfigMap",
    "Certificate",
    "CustomResourceDefinition",
    "ApplicationSet",
];
/// The lower-case endings of the fields that name a whole Secret.
const SECRET_FIELDS: [&str; 6] =
    ["secret", "secrets", "secretname", "secretref", "certificaterefs", "credentialname"];
const DEFAULT_VALUES_KEY: &str = "values.yaml";

#[derive(Clone)]
pub struct Reader {
    pub place: Place,
    pub holder: Holder,
    pub references: Vec<Reference>,
}

#[derive(Clone)]
pub struct Reference {
    pub source: Source,
    pub used: Use,
    restart: Restart,
}

#[derive(Clone, Copy)]
enum Restart {
    Never,
    Always,
    If(Filter),
}

impl Reader {
    /// `siblings` are applied with `object`, and may hold its Helm values.
    pub(super) fn of(
        object: &Node,
        place: &Place,
        namespace: &str,
        siblings: &[&Node],
    ) -> Option<Self> {
        let kind = object.text_at(&["kind"]).filter(|kind| !NO_READERS.contains(kind))?;
        let name = object.text_at(&["metadata", "name"])?;
        let mut uses = Uses::default();
        // An Application reads Secrets in its destination's namespace, not in its own.
        let home = object.text_at(&["spec", "destination", "namespace"]).unwrap_or(namespace);
        search(object, "", home, &mut uses);
        let target = object.text_at(&["spec", "targetNamespace"]).unwrap_or(namespace);
        for values in values_from_config_maps(object, siblings) {
            search(values, "values", target, &mut uses);
        }
        // A cluster-wide kind, such as ClusterIssuer, reads where its controller's settings say.
        uses.0.retain(|source, _| !(source.id.namespace.is_empty() && kind.starts_with("Cluster")));

        let config =
            workload(object, kind, namespace).and_then(|it| it.restart_config(Dialects::ALL));
        let config = config.unwrap_or_default();
        uses.0.extend(config.uses.0.clone());
        let reference = |(source, mut used): (Source, Use)| {
            used.keys.retain(|key, _| !is_variable(key));
            let restart = match config.filters.get(&source) {
                _ if !config.uses.0.contains_key(&source) => Restart::Never,
                Some(filter) => Restart::If(*filter),
                None => Restart::Always,
            };
            Reference { source, used, restart }
        };
        let namespace = (!namespace.is_empty()).then(|| namespace.into());
        (!uses.0.is_empty()).then(|| Self {
            place: place.clone(),
            holder: Holder { kind: Some(kind.into()), namespace, name: Some(name.into()) },
            references: uses.0.into_iter().map(reference).collect(),
        })
    }
}

/// As `Deployment shop/web`.
impl fmt::Display for Reader {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.holder.kind.as_deref().unwrap_or_default(), self.holder.label())
    }
}

impl Reference {
    /// Whether the workload asks to restart for a source with these annotations.
    pub fn restarts(&self, annotations: &Strings) -> bool {
        match self.restart {
            Restart::Never => false,
            Restart::Always => true,
            Restart::If(filter) => filter.admits(annotations),
        }
    }
}

/// `None` for a kind that the controller doesn't restart.
fn workload(object: &Node, kind: &str, namespace: &str) -> Option<WorkloadSpec> {
    PodOwner::ROLLING.iter().find(|it| it.kind == kind)?;
    let annotations = object.get("metadata")?.get("annotations").map(Node::entries);
    let annotations = annotations.unwrap_or_default().iter();
    let metadata = Metadata {
        namespace: namespace.into(),
        annotations: annotations
            .filter_map(|it| Some((it.name().into(), it.value.text()?.into())))
            .collect(),
        ..Metadata::default()
    };
    Some(WorkloadSpec::new(metadata, &object.get("spec")?.to_json()))
}

fn values_from_config_maps<'a>(
    release: &'a Node,
    siblings: &'a [&Node],
) -> impl Iterator<Item = &'a Node> {
    let sources = release.get("spec").into_iter().flat_map(|spec| spec.items("valuesFrom"));
    sources.filter(|it| is_kind(it, "ConfigMap") && it.get("targetPath").is_none()).filter_map(
        move |source| {
            let namespace = |object: &'a Node| object.text_at(&["metadata", "namespace"]);
            let map = siblings.iter().find(|sibling| {
                is_kind(sibling, "ConfigMap")
                    && sibling.text_at(&["metadata", "name"]) == source.text_at(&["name"])
                    && namespace(sibling) == namespace(release)
            });
            map?.get("data")?.get(source.text_at(&["valuesKey"]).unwrap_or(DEFAULT_VALUES_KEY))
        },
    )
}

/// `node` is the value of `field`, or an item of it.
fn search(node: &Node, field: &str, namespace: &str, uses: &mut Uses) {
    if let Some(text) = node.text()
        && field == "values"
    {
        return template::parse(text)
            .iter()
            .flatten()
            .for_each(|document| search(document, "", namespace, uses));
    }
    if let Content::List(items) = &node.content {
        return items.iter().for_each(|item| search(item, field, namespace, uses));
    }
    if let Some((name, key, need)) = as_reference(node, field) {
        let namespace = node.text_at(&["namespace"]).unwrap_or(namespace);
        let source = Source { kind: Kind::Secret, id: ObjectId::new(namespace, name) };
        return uses.add(source, need, &BTreeSet::from_iter(key));
    }
    let is_pod = !node.items("containers").is_empty();
    if is_pod {
        uses.add_pod(&node.to_json(), namespace);
    }
    for entry in node.entries() {
        let namespace = match entry.name() {
            "annotations" | "labels" | "matchLabels" | "status" => continue,
            name if is_pod && POD_FIELDS.contains(&name) => continue,
            // A HelmRelease reads `valuesFrom` in its own namespace, but its pods run in the
            // target.
            "values" => node.text_at(&["targetNamespace"]).unwrap_or(namespace),
            _ => namespace,
        };
        if namespace.is_empty() || is_dns_label(namespace) {
            search(&entry.value, entry.name(), namespace, uses);
        }
    }
}

/// A Secret's name, and the key if it names one.
fn as_reference<'a>(node: &'a Node, field: &str) -> Option<(&'a str, Option<&'a str>, Need)> {
    let name = node.text().or(node.text_at(&["name"])).filter(|name| is_dns_subdomain(name))?;
    let field = field.to_ascii_lowercase();
    // Operators use the shape of Kubernetes' key selector for Secrets, unless the field says
    // "config".
    let is_selector = || {
        let is_selector_field =
            |entry: &Entry| ["name", "key", "namespace", "optional"].contains(&entry.name());
        field.contains("secret")
            || !field.contains("config") && node.entries().iter().all(is_selector_field)
    };
    let key = match (node.text_at(&["kind"]), node.text_at(&["key"])) {
        (Some("Secret"), _) if field == "valuesfrom" => {
            node.text_at(&["valuesKey"]).or(Some(DEFAULT_VALUES_KEY))
        }
        (Some("Secret"), key) => key,
        (None, Some(key)) if is_selector() => Some(key),
        (None, None)
            if SECRET_FIELDS.iter().any(|it| field.ends_with(it))
                || node.text_at(&["type"]) == Some("secret") =>
        {
            None
        }
        _ => return None,
    };
    let is_optional = node.get("optional").is_some_and(|it| it.to_json() == true);
    Some((name, key, if is_optional { Need::Optional } else { Need::Required }))
}

/// Where `node`, or a patch inside its text, asks for `key`. `secret` may have gained a prefix since.
pub fn line_of_key(node: &Node, secret: &str, key: &str) -> Option<usize> {
    let name = node.text_at(&["name"]).or(node.text_at(&["secretName"]));
    let is_volume = node.get("items").is_some() || node.get("key").is_some();
    if name.is_some_and(|name| !secret.contains(name)) && is_volume {
        return None;
    }
    let is_patch = node.text_at(&["path"]).is_some_and(|it| it.to_lowercase().ends_with("key"));
    let fields = ["key", "valuesKey"].into_iter().chain(is_patch.then_some("value"));
    let own = fields.filter_map(|field| node.get(field)).find(|it| it.scalar() == Some(key));
    own.map(|it| it.line).or_else(|| match &node.content {
        Content::List(items) => items.iter().find_map(|item| line_of_key(item, secret, key)),
        Content::Scalar(text, _) if text.contains('\n') && text.contains(key) => {
            let inner = template::parse(text).ok()?;
            let inner = inner.iter().filter(|document| document.scalar().is_none());
            Some(
                node.line - 1
                    + inner.filter_map(|document| line_of_key(document, secret, key)).next()?,
            )
        }
        _ => node.entries().iter().find_map(|entry| line_of_key(&entry.value, secret, key)),
    })
}

#[cfg(test)]
mod tests {
    use std::path::Path;

    use super::*;
    use crate::repo::fixtures::source;

    /// Each Secret, with the keys that it must have.
    fn needs(kind: &str, spec: &str) -> String {
        let text = format!("{{kind: {kind}, metadata: {{name: a}}, spec: {spec}}}")
            .replace("REF", "{name: db, key: k}");
        let place = Place { file: Path::new("a").into(), line: 1 };
        let reader = Reader::of(&source("a.yaml", &text).documents[0], &place, "shop", &[]);
        let references = reader.into_iter().flat_map(|reader| reader.references);
        let show = |reference: Reference| {
            format!(
                "{}:{}",
                reference.source.id,
                Vec::from_iter(reference.used.required_keys()).join(",")
            )
        };
        Vec::from_iter(references.map(show)).join(" ")
    }

    #[test]
    fn what_counts_as_a_reference() {
        let env = "{containers: [{env: [{valueFrom: {secretKeyRef: REF}}]}]}";
        #[rustfmt::skip]
        let rules = [
            ("Pod", env, "shop/db:k"),
            ("CronJob", &format!("{{jobTemplate: {{spec: {{template: {{spec: {env}}}}}}}}}"), "shop/db:k"),
            ("Rollout", &format!("{{template: {{spec: {env}}}}}"), "shop/db:k"),
            ("Pod", &env.replace("REF", "{name: db, key: k, optional: true}"), "shop/db:"),
            ("Pod", &env.replace("REF", "{name: db, key: '${K}'}"), "shop/db:"),
            ("Pod", "{containers: [{}], volumes: [{secret: {secretName: db, items: [{key: a}, {key: b}]}}]}", "shop/db:a,b"),
            ("HelmRelease", "{valuesFrom: [{kind: Secret, name: db}, {kind: ConfigMap, name: x}]}", "shop/db:values.yaml"),
            ("HelmRelease", "{targetNamespace: pay, valuesFrom: [{kind: Secret, name: db, valuesKey: a}], values: {env: {A: {valueFrom: {secretKeyRef: REF}}}}}", "pay/db:k shop/db:a"),
            ("HelmRelease", "{values: {auth: {existingSecret: db, existingSecretKey: other}}}", "shop/db:"),
            ("Issuer", "{apiTokenSecretRef: {name: db, key: k, namespace: dns}}", "dns/db:k"),
            ("ExternalSecret", "{secretStoreRef: {name: db}, storeSecret: {kind: Store, name: db}}", ""),
            ("Application", "{destination: {namespace: pay}, source: {helm: {valuesObject: {secretKeyRef: REF}}}}", "pay/db:k"),
            ("Application", "{helm: {values: 'secretKeyRef: REF'}}", "shop/db:k"),
            ("ServiceMonitor", "{password: REF, configMapKeyRef: {name: x, key: k}, tag: {name: y, key: k, a: 1}}", "shop/db:k"),
            ("TriggerAuthentication", "{secretTargetRef: [{parameter: a, name: db, key: k}]}", "shop/db:k"),
            ("Gateway", "{certificateRefs: [{name: a}], credentialName: b, c: {type: secret, name: c}}", "shop/a: shop/b: shop/c:"),
            ("CustomResourceDefinition", env, ""),
        ];
        for (kind, spec, expected) in rules {
            assert_eq!(needs(kind, spec), expected, "{kind} {spec}");
        }
    }

    #[test]
    fn a_key_is_found_at_the_line_that_asks_this_secret_for_it() {
        for (text, line) in [
            ("a: {name: api, key: k}\nb:\n  name: db\n  key: k", Some(4)),
            (
                "a: {secretName: api, items: [{key: k}]}\nb: {secretName: db, items: [{key: k}]}",
                Some(2),
            ),
            ("patch: |\n  - op: add\n    path: /a/secretKeyRef/key\n    value: k", Some(4)),
            ("a: {name: db, value: k}", None),
        ] {
            assert_eq!(
                line_of_key(&source("a.yaml", text).documents[0], "x-db", "k"),
                line,
                "{text}"
            );
        }
    }
}
