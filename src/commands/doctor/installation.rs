//! The servers' Deployments, pods and leader.

use k8s_openapi::jiff::{SignedDuration, Timestamp};
use serde_json::Value;

use super::report::{CONTROLLERS_WORK, Part};
use super::{Doctor, Severity, items, text};
use crate::cluster::resources::DEFAULT_LEASE;
use crate::runtime::WatchedNamespaces;
use crate::util::json;

/// Far more than a Lease lasts, since this machine's clock may differ from the leader's.
const LEADERLESS_AFTER: SignedDuration = SignedDuration::from_mins(5);

/// One of our Deployments.
pub struct Server {
    pub name: String,
    pub command: String,
    pub account: String,
    args: Vec<String>,
    pub deployment: Value,
}

impl Server {
    fn of(deployment: &Value) -> Option<Self> {
        let pod = &deployment["spec"]["template"]["spec"];
        let args: Vec<_> =
            items(&pod["containers"][0]["args"]).iter().map(|arg| text(arg).to_owned()).collect();
        let component = &deployment["spec"]["selector"]["matchLabels"]["component"];
        let command = args.first().filter(|command| {
            component == *command
                && ["controller", "encryptor", "decryptor"].contains(&command.as_str())
        })?;
        Some(Self {
            name: text(&deployment["metadata"]["name"]).into(),
            command: command.clone(),
            account: pod["serviceAccountName"].as_str().unwrap_or("default").into(),
            args,
            deployment: deployment.clone(),
        })
    }

    pub fn has(&self, flag: &str) -> bool {
        self.args.iter().any(|arg| arg == flag)
    }

    pub fn values_of(&self, flag: &str) -> Vec<String> {
        let joined = self.args.iter().filter_map(|arg| arg.strip_prefix(flag)?.strip_prefix('='));
        let apart =
            self.args.windows(2).filter(|pair| pair[0] == flag).map(|pair| pair[1].as_str());
        joined.chain(apart).map(String::from).collect()
    }

    fn runs(&self, pod: &Value) -> bool {
        let selector = self.deployment["spec"]["selector"]["matchLabels"].as_object();
        pod["metadata"]["deletionTimestamp"].is_null()
            && selector
                .into_iter()
                .flatten()
                .all(|(label, value)| pod["metadata"]["labels"][label] == *value)
    }

    pub fn lease(&self) -> String {
        self.values_of("--lease-name").pop().unwrap_or(DEFAULT_LEASE.into())
    }

    /// The namespaces that the server watches. The empty name stands for all.
    pub fn namespaces(&self) -> Vec<String> {
        WatchedNamespaces::new(&self.values_of("--watch-namespace")).namespaces()
    }
}

impl Doctor<'_> {
    pub(super) async fn check_servers(&mut self) -> Vec<Server> {
        let namespace = self.controller_namespace;
        let Some(deployments) = self
            .list("servers", &format!("/apis/apps/v1/namespaces/{namespace}/deployments"), |_| true)
            .await
        else {
            self.report.add(
                Severity::Unchecked,
                "servers",
                "Without the Deployments, these are left out: versions, pods, leader, rbac, policies, publicKey and oldKey.",
                "Run this as someone who may list them.",
            );
            return Vec::new();
        };
        self.report.saw_enough = true;
        let servers: Vec<_> = deployments.iter().filter_map(Server::of).collect();
        if !servers.iter().any(|server| server.command == "controller") {
            let problem = format!("Namespace {namespace} has no Deployment of the controller.");
            self.report
                .fault("servers", problem, "Install the chart, or pass --controller-namespace.")
                .breaks(CONTROLLERS_WORK);
        }
        let pods =
            self.list("pods", &format!("/api/v1/namespaces/{namespace}/pods"), |_| true).await;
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
            (Some(chart), Some(_)) if chart != crate::VERSION && server.command == "controller" => {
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
        let is_down = server.command == "controller" && !own_pods.iter().any(is_ready);
        let stopped = || CONTROLLERS_WORK.into_iter().filter(move |_| is_down);
        let start = || Part::Start(server.command.clone());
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
                "Running" => ("logs", Some(Part::Readiness(server.command.clone()))),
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
