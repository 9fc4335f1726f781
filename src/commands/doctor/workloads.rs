//! Workloads whose next pod cannot start, because a Secret or a key of it is missing.

use std::collections::{BTreeMap, BTreeSet};

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use serde_json::Value;

use super::objects::reason_of;
use super::report::Part;
use super::restarts::Restarts;
use super::{Doctor, Severity, abbreviate};
use crate::cluster::PodOwner;
use crate::resource::KamusSecret;
use crate::resource::changed::written_keys;
use crate::rollout::WorkloadId;
use crate::rollout::uses::required_secrets;
use crate::types::names::{matches_namespace, showable_key};
use crate::types::object_id::ObjectId;
use crate::types::within::Within;

/// Who cannot start without a Secret.
#[derive(Default)]
struct Needs {
    users: Vec<String>,
    by_key: BTreeMap<String, Vec<String>>,
    exists: bool,
}

impl Doctor<'_> {
    pub(super) async fn check_workloads(&mut self, within: &Within, kamus_secrets: &[KamusSecret]) {
        let mut needs = BTreeMap::<ObjectId, Needs>::new();
        let mut restarts = Restarts::default();
        for kind in PodOwner::lasting() {
            let each = |workload: &Value| {
                let id = WorkloadId::of(kind.kind, workload);
                if kind != PodOwner::CRON_JOB {
                    restarts.add(&id, workload);
                }
                let home = &id.id.namespace;
                let is_off =
                    workload["spec"]["replicas"] == 0 || workload["spec"]["suspend"] == true;
                // The servers' own needs have a check of their own.
                if is_off || home == self.controller_namespace && self.namespace.is_none() {
                    return;
                }
                for (secret, used) in required_secrets(kind.pod_spec(workload), home) {
                    let Needs { users, by_key, .. } = needs.entry(secret).or_default();
                    users.push(id.to_string());
                    used.required_keys()
                        .for_each(|key| by_key.entry(key.into()).or_default().push(id.to_string()));
                }
            };
            let listed = self.cluster.list_workloads(kind, within, each).await;
            self.read("workloads", &format!("list {}", kind.resource.name), listed);
        }
        self.check_restarts(restarts, kamus_secrets).await;
        if needs.is_empty() {
            return;
        }
        // The API server's record of who wrote which key answers most needs, with no data read.
        let each = |meta: ObjectMeta| {
            let Some(found) = needs.get_mut(&ObjectId::of(&meta)) else { return };
            found.exists = true;
            written_keys(&meta).for_each(|(.., key)| drop(found.by_key.remove(key)));
        };
        let listed = self.cluster.list_secret_metadata(within, "", each).await;
        if self.read("workloads", "list secrets", listed).is_none() {
            return;
        }
        for (secret, Needs { users, by_key, exists }) in needs {
            if !exists {
                self.report_missing_secret(&secret, &users, kamus_secrets);
            } else if !by_key.is_empty() {
                self.check_keys(&secret, by_key, kamus_secrets).await;
            }
        }
    }

    async fn check_keys(
        &mut self,
        secret: &ObjectId,
        mut by_key: BTreeMap<String, Vec<String>>,
        kamus_secrets: &[KamusSecret],
    ) {
        let read = self.cluster.get_secret_content(secret).await;
        let what = format!("get Secret {secret}, which may lack a key that pods need");
        let Some(content) = self.read("workloads", &what, read).flatten() else { return };
        by_key.retain(|key, _| !content.data.contains_key(key));
        if by_key.is_empty() {
            return;
        }
        let keys: Vec<_> = by_key.keys().map(|key| showable_key(key).to_string()).collect();
        let users = Vec::from_iter(BTreeSet::from_iter(by_key.into_values().flatten()));
        let problem = format!(
            "Secret {secret} has no key {}, so no new pod of these can start: {}.",
            abbreviate(&keys),
            abbreviate(&users),
        );
        let source = kamus_secrets.iter().find(|it| reaches(it, secret));
        let place = source.map_or("the Secret".into(), |it| format!("KamusSecret {}", it.id()));
        let fix = format!("Add the key to {place}, or correct the workloads.");
        self.report
            .add(self.severity_of_lack(source), "workloads", problem, fix)
            .needs(source.map(|it| Part::Secrets(reason_of(it))));
    }

    fn report_missing_secret(
        &mut self,
        secret: &ObjectId,
        users: &[String],
        kamus_secrets: &[KamusSecret],
    ) {
        let problem = format!(
            "Secret {secret} doesn't exist, so no new pod of these can start: {}.",
            abbreviate(users)
        );
        let source = kamus_secrets.iter().find(|it| reaches(it, secret));
        let namesake =
            source.or(kamus_secrets.iter().find(|it| it.target_id().name == secret.name));
        let fix = match namesake {
            Some(it) if it.metadata.namespace == secret.namespace => {
                format!("See the status of KamusSecret {}.", it.id())
            }
            Some(it) => format!("If it is a copy of KamusSecret {}, check copyTo there, and the consent of both namespaces.", it.id()),
            None => "Apply its KamusSecret. If it is a copy, check copyTo at its source, and the consent of both namespaces.".into(),
        };
        self.report
            .add(self.severity_of_lack(namesake), "workloads", problem, fix)
            .needs(source.map(|it| Part::Secrets(reason_of(it))));
    }

    /// In a whole cluster, other tools' Secrets are none of our business.
    fn severity_of_lack(&self, source: Option<&KamusSecret>) -> Severity {
        if source.is_some() || self.namespace.is_some() {
            Severity::Fault
        } else {
            Severity::Warning
        }
    }
}

fn reaches(kamus_secret: &KamusSecret, secret: &ObjectId) -> bool {
    let is_copied = |pattern: &String| matches_namespace(pattern, &secret.namespace);
    kamus_secret.target_id().name == secret.name
        && (kamus_secret.metadata.namespace == secret.namespace
            || kamus_secret.copy_to().iter().any(is_copied))
}
