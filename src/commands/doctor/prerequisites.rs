//! The Secrets and service accounts without which the servers' pods cannot start.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use super::report::Part;
use super::{Doctor, abbreviate, items, text};
use crate::cluster::Server;
use crate::types::names::showable_key;

/// What the servers need of one object.
#[derive(Default)]
struct Need {
    servers: Vec<Part>,
    /// The entries of a Secret that flags name as files.
    entries: BTreeSet<String>,
}

impl Doctor<'_> {
    pub(super) async fn check_prerequisites(&mut self, servers: &[Server], are_all_ready: bool) {
        let namespace = self.controller_namespace;
        for ((kind, name), need) in needs(servers) {
            let found = self
                .cluster
                .get_metadata(&format!("/api/v1/namespaces/{namespace}/{kind}s/{name}"))
                .await;
            let (problem, fix) = match self.read("servers", &format!("get {kind} {name}"), found) {
                None => continue,
                Some(None) => {
                    let fix = match kind {
                        "secret" => {
                            "Create it, as the chart's notes show. If it held a key, restore that from your backup."
                        }
                        _ => "Upgrade the chart, which makes it again.",
                    };
                    (
                        format!(
                            "The servers need the {kind} {namespace}/{name}, which doesn't exist."
                        ),
                        fix.into(),
                    )
                }
                Some(Some(metadata)) => {
                    let entries = entries(&metadata);
                    let missing = need.entries.iter().find(|entry| !entries.contains(entry));
                    // managedFields can be incomplete, so pods that are ready overrule it.
                    let Some(missing) = missing.filter(|_| !are_all_ready && !entries.is_empty())
                    else {
                        continue;
                    };
                    let missing = showable_key(missing);
                    (
                        format!(
                            "The servers need the entry {missing} in the secret {namespace}/{name}, which has only: {}.",
                            abbreviate(&entries)
                        ),
                        format!(
                            "Keep a copy of the file, and make the Secret again with --from-file={missing}=FILE."
                        ),
                    )
                }
            };
            self.report.fault("servers", problem, fix).breaks(need.servers);
        }
    }
}

/// By kind and name.
fn needs(servers: &[Server]) -> BTreeMap<(&'static str, &str), Need> {
    let mut needs = BTreeMap::<_, Need>::new();
    for server in servers {
        let parts = [Part::Start(server.component), Part::Readiness(server.component)];
        needs
            .entry(("serviceaccount", server.account.as_str()))
            .or_default()
            .servers
            .extend(parts.clone());
        let pod = &server.deployment["spec"]["template"]["spec"];
        let flags = ["--key", "--tls-cert", "--tls-key", "--legacy-settings"];
        let files: Vec<_> = flags.iter().flat_map(|flag| server.values_of(flag)).collect();
        for volume in
            items(&pod["volumes"]).iter().filter(|volume| volume["secret"]["optional"] != true)
        {
            let Some(name) = volume["secret"]["secretName"].as_str() else { continue };
            let need = needs.entry(("secret", name)).or_default();
            need.servers.extend(parts.clone());
            let mut mounts = items(&pod["containers"][0]["volumeMounts"]).iter();
            let Some(mount) = mounts.find(|mount| mount["name"] == volume["name"]) else {
                continue;
            };
            let folder = format!("{}/", text(&mount["mountPath"]));
            let entries = files
                .iter()
                .filter_map(|file| file.trim_start_matches("file:").strip_prefix(&folder));
            need.entries.extend(entries.map(String::from));
        }
    }
    needs
}

/// The names in a Secret's data, from its `managedFields`, so that the data needn't be read.
fn entries(object: &Value) -> Vec<String> {
    let managers = items(&object["metadata"]["managedFields"]).iter();
    let maps = managers
        .flat_map(|manager| ["f:data", "f:stringData"].map(|field| &manager["fieldsV1"][field]));
    let names = maps.filter_map(Value::as_object).flat_map(|map| map.keys());
    names.filter_map(|name| name.strip_prefix("f:")).map(showable_key).collect()
}
