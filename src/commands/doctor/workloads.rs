//! Workloads whose next pod cannot start, because a Secret is missing.

use std::collections::BTreeMap;

use serde_json::Value;

use super::objects::reason_of;
use super::report::Part;
use super::restarts::Holds;
use super::{Doctor, Severity, abbreviate, text};
use crate::cluster::list_path;
use crate::resource::KamusSecret;
use crate::rollout::WorkloadId;
use crate::rollout::uses::required_secrets;
use crate::types::names::matches_namespace;
use crate::types::object_id::ObjectId;

const KINDS: [(&str, &str); 3] =
    [("Deployment", "deployments"), ("StatefulSet", "statefulsets"), ("DaemonSet", "daemonsets")];

impl Doctor<'_> {
    /// An empty namespace means all.
    pub(super) async fn check_workloads(&mut self, namespace: &str, kamus_secrets: &[KamusSecret]) {
        let mut users = BTreeMap::<ObjectId, Vec<String>>::new();
        let mut holds = Holds::default();
        for (kind, resource) in KINDS {
            let each = |json: &str| {
                let workload: Value = serde_json::from_str(json).unwrap_or_default();
                let [home, name] =
                    ["namespace", "name"].map(|field| text(&workload["metadata"][field]));
                let id = WorkloadId { kind, id: ObjectId::new(home, name) };
                holds.add(&id, &workload);
                // The servers' own needs have a check of their own.
                if workload["spec"]["replicas"] != 0
                    && (home != self.controller_namespace || self.namespace.is_some())
                {
                    for secret in required_secrets(&workload["spec"]["template"]["spec"], home) {
                        users.entry(secret).or_default().push(id.to_string());
                    }
                }
            };
            let listed = self
                .cluster
                .list_json(&list_path("/apis/apps/v1", namespace, resource), each)
                .await;
            self.read("workloads", &format!("list {resource}"), listed);
        }
        if self.may_restart {
            holds.report(&mut self.report);
        }
        if users.is_empty() {
            return;
        }
        let secrets = list_path("/api/v1", namespace, "secrets");
        let listed = self.cluster.list_ids(&secrets, |secret| drop(users.remove(&secret))).await;
        if self.read("workloads", "list secrets", listed).is_none() {
            return;
        }

        for (secret, users) in users {
            let problem = format!(
                "Secret {secret} doesn't exist, so no new pod of these can start: {}.",
                abbreviate(&users)
            );
            let namesakes = || kamus_secrets.iter().filter(|it| it.target_id().name == secret.name);
            let reaches = |it: &&KamusSecret| {
                it.metadata.namespace == secret.namespace
                    || it
                        .copy_to()
                        .iter()
                        .any(|pattern| matches_namespace(pattern, &secret.namespace))
            };
            let source = namesakes().find(reaches);
            let (severity, fix) = match source.or(namesakes().next()) {
                Some(it) if it.metadata.namespace == secret.namespace => {
                    (Severity::Fault, format!("See the status of KamusSecret {}.", it.id()))
                }
                Some(it) => (
                    Severity::Fault,
                    format!("If it is a copy of KamusSecret {}, check copyTo there, and the consent of both namespaces.", it.id()),
                ),
                None => (
                    if self.namespace.is_some() { Severity::Fault } else { Severity::Warning },
                    "Apply its KamusSecret. If it is a copy, check copyTo at its source, and the consent of both namespaces.".into(),
                ),
            };
            self.report
                .add(severity, "workloads", problem, fix)
                .needs(source.map(|it| Part::Secrets(reason_of(it))));
        }
    }
}
