//! The servers, their public key, and what is left of Kamus.

use k8s_openapi::jiff::{SignedDuration, Timestamp};
use serde_json::Value;

use super::recovery::Recovery;
use super::report::{CONTROLLERS_WORK, Part};
use super::{Doctor, Severity, abbreviate, items, text};
use crate::cluster::resources::{DEFAULT_LEASE, PUBLIC_KEY_CONFIG_MAP};
use crate::envelope::PublicKeys;
use crate::kms::reference::describe;
use crate::runtime::WatchedNamespaces;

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
    fn of(deployment: Value) -> Option<Self> {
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
            deployment,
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
                "Without the Deployments, these are left out: versions, pods, leader, rbac, publicKey and oldKey.",
                "Run this as someone who may list them.",
            );
            return Vec::new();
        };
        self.report.saw_enough = true;
        let servers: Vec<_> = deployments.into_iter().filter_map(Server::of).collect();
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
            pods.iter().for_each(|pods| are_all_ready &= self.check_pods(server, pods));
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
    fn check_pods(&mut self, server: &Server, pods: &[Value]) -> bool {
        let selector = server.deployment["spec"]["selector"]["matchLabels"]
            .as_object()
            .cloned()
            .unwrap_or_default();
        let is_own_pod = |pod: &&Value| {
            pod["metadata"]["deletionTimestamp"].is_null()
                && selector.iter().all(|(label, value)| pod["metadata"]["labels"][label] == *value)
        };
        let namespace = self.controller_namespace;
        let name = &server.name;
        let own_pods: Vec<_> = pods.iter().filter(is_own_pod).collect();
        let is_ready = |pod: &&Value| {
            let mut conditions = items(&pod["status"]["conditions"]).iter();
            conditions
                .any(|condition| condition["type"] == "Ready" && condition["status"] == "True")
        };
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

    pub(super) async fn check_for_kamus(&mut self) {
        let Some(pods) = self.list("kamus", "/api/v1/pods", |json| json.contains("kamus:")).await
        else {
            return;
        };
        let runs_kamus = |pod: &&Value| {
            let mut images =
                items(&pod["spec"]["containers"]).iter().map(|container| text(&container["image"]));
            !["Succeeded", "Failed"].contains(&text(&pod["status"]["phase"]))
                && images.any(|image| {
                    ["controller", "encryptor", "decryptor"]
                        .iter()
                        .any(|part| image.contains(&format!("kamus:{part}-")))
                })
        };
        let name = |pod: &Value| {
            format!("{}/{}", text(&pod["metadata"]["namespace"]), text(&pod["metadata"]["name"]))
        };
        if let names @ [_, ..] = &pods.iter().filter(runs_kamus).map(name).collect::<Vec<_>>()[..] {
            self.report.fault(
                "kamus",
                format!("Kamus still runs, and its controller strips new values from Secrets: {}.", abbreviate(names)),
                "Scale its Deployments to 0. Don't uninstall its chart, which would delete the CRD.",
            );
        }
    }

    pub(super) async fn check_public_key(&mut self) {
        let published = self.cluster.get_public_key(self.controller_namespace).await;
        let Some(published) =
            self.read("publicKey", &format!("read ConfigMap {PUBLIC_KEY_CONFIG_MAP}"), published)
        else {
            return;
        };
        let keys = published.and_then(|published| published.keys().ok());
        let Some((keys, public)) = keys.as_ref().and_then(|keys| Some((keys, keys.iter().next()?)))
        else {
            let problem = format!(
                "ConfigMap {}/{PUBLIC_KEY_CONFIG_MAP} is missing or damaged, so nobody can seal.",
                self.controller_namespace
            );
            let (severity, fix) = match self.namespace {
                None => (Severity::Fault, "The controller's log says why it doesn't publish one."),
                // It may be turned off, or elsewhere.
                Some(_) => (
                    Severity::Warning,
                    "Pass --controller-namespace, or ask whoever runs the controller how to seal.",
                ),
            };
            self.report.add(severity, "publicKey", problem, fix).needs(Part::PublicKey);
            return;
        };
        self.keys.configured.insert(public.private_half().reference().clone());
        self.report.current_key = Some(describe(public.private_half()));
        self.recovery = PublicKeys::new(keys.iter().skip(1).cloned()).ok().map(Recovery::new);
        if let Some(weakness) = keys.quantum_weakness() {
            let problem = "New values are not as safe from a quantum computer as they seem.";
            self.report.add(
                Severity::Warning,
                "publicKey",
                problem,
                format!("That is because {weakness}."),
            );
        }

        let Some(cipher) = self.cipher else { return };
        // New values go to the recovery keys too, so any one of them is a good backup.
        for recovery in keys.iter().skip(1) {
            if cipher.verify_public_key(recovery).await.is_ok() {
                return;
            }
        }
        if let Err(error) = cipher.verify_public_key(public).await {
            let problem =
                format!("What is sealed with the public key {} {error}.", public.fingerprint());
            self.report.fault("decrypt", problem, "Add the cluster's first key to the backup.");
        }
    }
}
