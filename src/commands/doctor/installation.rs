//! The servers' Deployments, pods and leader.

use k8s_openapi::jiff::{SignedDuration, Timestamp};
use serde_json::Value;

use super::report::{CONTROLLERS_WORK, Part};
use super::{Doctor, Severity, items, text};
use crate::cluster::{PodOwner, Server};
use crate::types::within::Within;
use crate::util::json;

/// Far more than a Lease lasts, since this machine's clock may differ from the leader's.
const LEADERLESS_AFTER: SignedDuration = SignedDuration::from_mins(5);

impl Doctor<'_> {
    pub(super) async fn check_servers(&mut self) -> Vec<Server> {
        let namespace = self.controller_namespace;
        let (home, mut servers) = (Within::namespace(namespace), Vec::new());
        let each = |deployment: &Value| servers.extend(Server::of(deployment));
        let listed = self.cluster.list_workloads(PodOwner::DEPLOYMENT, &home, each).await;
        if self.read("servers", "list deployments", listed).is_none() {
            self.report.add(
                Severity::Unchecked,
                "servers",
                "Without the Deployments, these are left out: versions, pods, leader, rbac, policies, publicKey and oldKey.",
                "Run this as someone who may list them.",
            );
            return Vec::new();
        }
        self.report.saw_enough = true;
        if !servers.iter().any(|server| server.is_controller()) {
            let problem = format!("Namespace {namespace} has no Deployment of the controller.");
            self.report
                .fault("servers", problem, "Install the chart, or pass --controller-namespace.")
                .breaks(CONTROLLERS_WORK);
        }
        let pods = self.list("pods", &home.path("/api/v1", "pods"), |_| true).await;
        let mut are_all_ready = true;
        for server in &servers {
            self.check_version(server);
            if let Some(pods) = &pods {
                let mut own = Vec::from_iter(pods.iter().filter(|pod| server.runs(pod)));
                are_all_ready &= self.check_pods(server, &own);
                own.retain(|pod| json::is_ready(pod));
                self.list_server_keys(&own).await;
            }
            if server.has("--leader-elect") {
                self.check_leader(&server.lease()).await;
            }
        }
        self.check_prerequisites(&servers, are_all_ready).await;
        servers
    }

    async fn check_leader(&mut self, name: &str) {
        let namespace = self.controller_namespace;
        let path = format!("/apis/coordination.k8s.io/v1/namespaces/{namespace}/leases/{name}");
        let Some(lease) = self.read("leader", "read the Lease", self.cluster.get_json(&path).await)
        else {
            return;
        };
        let lease = &lease.unwrap_or_default()["spec"];
        let renewed = text(&lease["renewTime"]).parse::<Timestamp>();
        let is_fresh =
            renewed.is_ok_and(|at| Timestamp::now().duration_since(at) < LEADERLESS_AFTER);
        if text(&lease["holderIdentity"]).is_empty() || !is_fresh {
            self.report.fault(
                "leader",
                format!(
                    "No controller holds the Lease {namespace}/{name}, so nothing is kept in step."
                ),
                "The controller's log says why.",
            ).needs(Part::Leader).breaks([Part::PublicKey, Part::Reconciles]);
        }
    }

    fn check_version(&mut self, server: &Server) {
        let Server { name, deployment, .. } = server;
        let chart = deployment["metadata"]["labels"]["app.kubernetes.io/version"].as_str();
        let image = text(&deployment["spec"]["template"]["spec"]["containers"][0]["image"]);
        let tag =
            image.split('@').next().and_then(|image| image.rsplit('/').next()?.split_once(':'));
        let tag = tag
            .map(|(_, tag)| tag.trim_start_matches('v'))
            .filter(|tag| tag.split('.').count() >= 3);
        match (chart, tag) {
            (Some(chart), Some(tag)) if tag.split('-').next() != chart.split('-').next() => {
                self.report.fault(
                    "versions",
                    format!(
                        "Deployment {name} runs the image {image}, and its chart is for {chart}."
                    ),
                    "Leave image.tag empty, or upgrade the chart to match.",
                );
            }
            (Some(chart), Some(_)) if chart != crate::VERSION && server.is_controller() => {
                self.report.add(
                    Severity::Warning,
                    "versions",
                    format!("The cluster runs {chart}, and this command is {}.", crate::VERSION),
                    "Use the same release, or its checks may not fit.",
                );
            }
            (Some(_), Some(_)) => {}
            _ => {
                self.report.add(
                Severity::Unchecked,
                "versions",
                format!(
                    "Deployment {name} doesn't show the versions of both its chart and its image."
                ),
                "The first line of its log has the image's.",
            );
            }
        }
    }

    /// Returns whether all are ready.
    fn check_pods(&mut self, server: &Server, own_pods: &[&Value]) -> bool {
        let namespace = self.controller_namespace;
        let name = &server.name;
        let is_ready = |pod: &&Value| json::is_ready(pod);
        let is_down = server.is_controller() && !own_pods.iter().any(is_ready);
        let stopped = || CONTROLLERS_WORK.into_iter().filter(move |_| is_down);
        let start = || Part::Start(server.component);
        if own_pods.is_empty() {
            let fix = format!(
                "Scale it up, or see what stops it: kubectl describe replicasets --namespace {namespace}"
            );
            self.report
                .fault("pods", format!("Deployment {name} has no pod."), fix)
                .needs(start())
                .breaks(stopped());
        }
        own_pods.iter().for_each(|pod| self.check_memory_kills(pod));
        for pod in own_pods.iter().filter(|pod| !is_ready(pod)) {
            let status = &pod["status"];
            let name = text(&pod["metadata"]["name"]);
            let waiting = items(&status["containerStatuses"])
                .iter()
                .find_map(|container| container["state"]["waiting"]["reason"].as_str());
            let state = waiting.unwrap_or(text(&status["phase"]));
            let (verb, needs) = match state {
                "Running" => ("logs", Some(Part::Readiness(server.component))),
                "CrashLoopBackOff" => ("logs", Some(start())),
                _ => ("describe pod", (!state.contains("Image")).then(start)),
            };
            let fix = format!("See why: kubectl {verb} {name} --namespace {namespace}");
            self.report
                .fault("pods", format!("Pod {name} is not ready ({state})."), fix)
                .needs(needs)
                .breaks(stopped());
        }
        own_pods.iter().all(is_ready)
    }
}
