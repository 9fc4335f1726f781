//! Asks the API server whether each account has each rule that its features need.

use serde_json::{Value, json};

use super::Doctor;
use super::report::Part;
use crate::cluster::resources::{EVENTS, STATUS};
use crate::cluster::rules::{Feature, Place, RULES, Rule};
use crate::cluster::{Component, Server, Subject};
use crate::document::render::{Format, render};
use crate::resource::Permission;
use crate::runtime::WatchedNamespaces;
use crate::types::within::Within;

/// The chart sets it on the controller's Deployment if not everyone is meant to read the public key.
const READERS: &str = "kamus.soluto.com/public-key-readers";

impl Doctor<'_> {
    pub(super) async fn check_access(&mut self, servers: &[Server]) {
        let mut grants = Vec::new();
        let all = servers.iter().flat_map(|server| {
            needs(server, self.controller_namespace).into_iter().map(move |need| (server, need))
        });
        for (server, (subject, rule, permission)) in all.collect::<Vec<_>>() {
            let answer = self.cluster.allows_for(&subject, &permission).await;
            let place = match &permission.within {
                Within::Cluster => "the whole cluster",
                Within::Namespace(namespace) => namespace,
            };
            let what = format!(
                "create subjectaccessreviews for {place}, so the permissions there are unknown"
            );
            if self.read("rbac", &what, answer) != Some(false) {
                continue;
            }
            let fix = format!("Apply the RBAC below. Its purpose: {}", rule.why);
            self.report
                .fault("rbac", format!("{subject} may not {permission}."), fix)
                .breaks(stops(server, rule, &permission));
            grants.extend(grant(&subject, &permission));
        }
        self.report.rbac = render(&grants, Format::Yaml).unwrap_or_default();
    }
}

/// What fails without a permission.
fn stops(server: &Server, rule: &Rule, permission: &Permission) -> Vec<Part> {
    let unready = Part::Readiness(server.component);
    let is_watch = ["list", "watch"].contains(&permission.verb.as_str());
    match rule.feature {
        Feature::LeaderElection => vec![unready, Part::Leader],
        Feature::Decryptor => vec![unready],
        Feature::PublicKey => vec![Part::PublicKey],
        Feature::Sealing => vec![],
        Feature::Rollouts => {
            Vec::from_iter(rule.verbs.contains(&"watch").then_some(unready).filter(|_| is_watch))
        }
        Feature::Sync | Feature::Copies
            if is_watch || [STATUS, EVENTS].contains(&rule.resource) =>
        {
            vec![unready, Part::Reconciles, Part::Permissions]
        }
        Feature::Sync | Feature::Copies => vec![Part::Permissions],
    }
}

fn needs(server: &Server, controller_namespace: &str) -> Vec<(Subject, &'static Rule, Permission)> {
    let is_controller = server.is_controller();
    let watched = WatchedNamespaces::new(&server.values_of("--watch-namespace"));
    let publishes = is_controller && !server.has("--no-public-key");
    let has_chosen_readers = server.deployment["metadata"]["annotations"][READERS] == "restricted";
    let uses = |rule: &&Rule| match rule.feature {
        Feature::Sync => is_controller,
        Feature::Copies => is_controller && watched.is_whole_cluster(),
        Feature::LeaderElection => server.has("--leader-elect"),
        Feature::PublicKey => publishes,
        Feature::Sealing => publishes && !has_chosen_readers,
        Feature::Rollouts => server.has("--rollouts"),
        Feature::Decryptor => server.component == Component::Decryptor,
    };
    let lease = server.lease();

    let mut needs = Vec::new();
    for rule in RULES.iter().filter(uses) {
        let subject = match rule.feature {
            Feature::Sealing => Subject::Everyone,
            _ => Subject::Account {
                namespace: controller_namespace.into(),
                name: server.account.clone(),
            },
        };
        let name = rule.name.map(|name| {
            if rule.feature == Feature::LeaderElection { lease.clone() } else { name.into() }
        });
        let places = if rule.place == Place::OwnNamespace {
            vec![Within::namespace(controller_namespace)]
        } else {
            watched.places()
        };
        for within in &places {
            let permission = |verb: &&str| Permission {
                name: name.clone(),
                ..rule.resource.permission_within(verb, within)
            };
            needs.extend(rule.verbs.iter().map(|verb| (subject.clone(), rule, permission(verb))));
        }
    }
    needs
}

/// Returns a role and a binding for this one permission, so that applying a later report revokes
/// nothing.
fn grant(subject: &Subject, permission: &Permission) -> [Value; 2] {
    const RBAC: &str = "rbac.authorization.k8s.io";
    let Permission { api_group, resource, verb, within, name } = permission;
    let (holder, subject) = match subject {
        Subject::Account { namespace, name } => {
            (name.as_str(), json!({"kind": "ServiceAccount", "namespace": namespace, "name": name}))
        }
        Subject::Everyone => (
            "kamus-everyone",
            json!({"apiGroup": RBAC, "kind": "Group", "name": "system:authenticated"}),
        ),
    };
    let role = format!("{holder}-{verb}-{}", resource.replace('/', "-"));
    let mut metadata = json!({"name": role});
    let mut rule = json!({"apiGroups": [api_group], "resources": [resource], "verbs": [verb]});
    name.iter().for_each(|name| rule["resourceNames"] = json!([name]));
    let kind = match within {
        Within::Cluster => "ClusterRole",
        Within::Namespace(namespace) => {
            metadata["namespace"] = json!(namespace);
            "Role"
        }
    };
    [
        json!({"apiVersion": format!("{RBAC}/v1"), "kind": kind, "metadata": metadata, "rules": [rule]}),
        json!({
            "apiVersion": format!("{RBAC}/v1"), "kind": format!("{kind}Binding"), "metadata": metadata,
            "roleRef": {"apiGroup": RBAC, "kind": kind, "name": role}, "subjects": [subject],
        }),
    ]
}
