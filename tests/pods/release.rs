//! A Helm release on the node. Its controller serves the whole cluster, so there is one at a time.

use std::path::PathBuf;
use std::process::Command;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, LazyLock};

use parking_lot::{Mutex, MutexGuard};
use serde_json::{Value, json};

use crate::support::server::{CLIENT, peak_kib};
use crate::support::{
    Plane, Reply, Runner, Tenant, items, kamus, repository, text, wait_for, wait_until,
};

static NODE: LazyLock<Arc<Plane>> = LazyLock::new(|| {
    let folder = std::env::var("KAMUS_NODE").expect("there is no node: run scripts/test-pods");
    Plane::at(folder.into(), None)
});
static TURN: Mutex<()> = Mutex::new(());

/// Helm's flag for the tests that need a decryptor.
pub const DECRYPTOR: &str = "--set decryptor.enabled=true,decryptor.allowInsecure=true";

pub struct Release {
    /// The servers' namespace. Its key is in the Secret `kamus-key`.
    pub home: Tenant,
    _lock: MutexGuard<'static, ()>,
}

impl Release {
    /// Waits for its turn, and makes nothing.
    pub fn vacant(namespace: &str) -> Self {
        let release = Self { _lock: TURN.lock(), home: Tenant::existing(NODE.clone(), namespace) };
        // Copies outlive an earlier test's KamusSecrets, and doctor would call them orphans.
        release.kubectl(
            "delete secrets -A -l kamus.soluto.com/managed --ignore-not-found --wait=false",
        );
        release
    }

    /// A namespace and a key, with no chart yet.
    pub fn prepare(namespace: &str) -> Self {
        let release = Self::vacant(namespace);
        let home = &release.home;
        release.kubectl(&format!("create namespace {namespace}"));
        home.create("secrets", "kamus-key", json!({"stringData": {"key": home.key.line}}));
        release
    }

    /// In a new namespace, with the chart's defaults and `flags` for Helm.
    pub fn install(flags: &str) -> Self {
        let release = Self::prepare(&unique("kamus"));
        release.upgrade(flags);
        release
    }

    /// Installs or upgrades, and waits until the pods are ready.
    #[track_caller]
    pub fn upgrade(&self, flags: &str) {
        let namespace = &self.home.namespace;
        let arguments = format!(
            "upgrade --install kamus charts/kamus -n {namespace} --wait --timeout 3m {flags}"
        );
        NODE.tool("helm", &arguments).run().ok();
    }

    /// A new namespace, whose values are sealed with the release's key.
    pub fn tenant(&self) -> Tenant {
        let tenant = Tenant::bare(NODE.clone(), &unique("team"));
        tenant.key.rewrite(&self.home.key.line);
        tenant.wait("serviceaccounts/default", |account| !account.is_null());
        tenant
    }

    /// The CLI, with the administrator's kubeconfig.
    pub fn kamus(&self, arguments: &str) -> Command {
        let mut command = kamus(arguments);
        command.env("KUBECONFIG", NODE.file("kubeconfig")).current_dir(self.home.folder.root());
        command
    }

    /// A reader's shell, in a folder that has the chart. It stops at the first command that fails.
    pub fn shell(&self, commands: &str) -> Command {
        let folder = &self.home.folder;
        if !folder.path("charts").exists() {
            std::os::unix::fs::symlink(repository().join("charts"), folder.path("charts")).unwrap();
            std::os::unix::fs::symlink(env!("CARGO_BIN_EXE_kamus"), folder.path("kamus")).unwrap();
        }
        folder.write(".gitconfig", "[user]\nname = test\nemail = test@example.com");
        let path = format!("{}:{}", folder.root().display(), std::env::var("PATH").unwrap());
        let mut shell = Command::new("timeout");
        shell.args(["5m", "bash", "-exo", "pipefail", "-c", commands]).current_dir(folder.root());
        shell.env("PATH", path).env("HOME", folder.root());
        shell
    }

    #[track_caller]
    pub fn kubectl(&self, arguments: &str) -> String {
        NODE.tool("kubectl", arguments).run().ok()
    }

    /// A server's pods, but for those that are being deleted.
    pub fn pods(&self, component: &str) -> Vec<Value> {
        let mut pods =
            NODE.list(&self.home.path(&format!("pods?labelSelector=component={component}")));
        pods.retain(|pod| pod["metadata"]["deletionTimestamp"].is_null());
        pods
    }

    /// The host and port of a server's Service, once kube-proxy sends connections there.
    pub fn service(&self, component: &str) -> String {
        let spec = &self.home.get(&format!("services/kamus-{component}"))["spec"];
        let address = format!("{}:{}", text(&spec["clusterIP"]), spec["ports"][0]["port"]);
        let timeout = std::time::Duration::from_secs(1);
        wait_for("the Service", || {
            std::net::TcpStream::connect_timeout(&address.parse().unwrap(), timeout)
        });
        address
    }

    /// Through the encryptor's Service, for the tenant's account `api`.
    pub fn encrypt(&self, tenant: &Tenant, value: &str) -> String {
        let url = format!("http://{}", self.service("encryptor"));
        let mut command = self.kamus(&format!(
            "encrypt -n {} -a api -u {url} --allow-insecure-url",
            tenant.namespace
        ));
        command.feed(value).ok().trim().into()
    }

    pub fn decrypt(&self, token: &str, ciphertext: &str) -> Reply {
        let url = format!("http://{}/api/v1/decrypt", self.service("decryptor"));
        Reply::to(CLIENT.post(url).bearer_auth(token).json(&json!({"data": ciphertext})))
    }

    /// The decryptor's host, as a pod names it.
    pub fn decryptor_host(&self) -> String {
        format!("kamus-decryptor.{}.svc.cluster.local", self.home.namespace)
    }

    /// Fails if a server's container has ever ended, as it does when it runs out of memory.
    #[track_caller]
    pub fn assert_never_killed(&self, component: &str) {
        for pod in self.pods(component) {
            let container = &pod["status"]["containerStatuses"][0];
            assert_eq!(container["restartCount"], 0, "{container}");
            // The status lags behind a kill.
            assert!(process_of(&pod).is_some(), "{container}");
        }
    }
}

impl Drop for Release {
    fn drop(&mut self) {
        let namespace = &self.home.namespace;
        let run = |tool, arguments: String| NODE.tool(tool, &arguments).run();
        if std::thread::panicking() {
            for arguments in [
                "get pods -A",
                "events -A --types Warning",
                "logs -l release=kamus --prefix --tail 15",
            ] {
                eprintln!("{}", run("kubectl", format!("-n {namespace} {arguments}")).stdout);
            }
        }
        run("helm", format!("uninstall kamus -n {namespace}"));
        run(
            "kubectl",
            "annotate crd kamussecrets.soluto.com kamus.soluto.com/allow-delete=true".into(),
        );
        run(
            "kubectl",
            "delete validatingadmissionpolicy,validatingadmissionpolicybinding kamus-crd".into(),
        );
        run("kubectl", "delete crd kamussecrets.soluto.com".into());
        run("kubectl", "delete deployments,statefulsets,daemonsets,pods -A --all --grace-period 1 --wait=false".into());
        // The next test's doctor would find that its key doesn't open them.
        run("kubectl", "delete configmaps -A -l holds=values".into());
        // The pages all use these names.
        run("kubectl", "delete namespaces kamus shop --ignore-not-found".into());
        let controllers = || NODE.list(&self.home.path("pods?labelSelector=component=controller"));
        wait_until("the controller to stop", controllers, |pods| {
            !pods.iter().any(|pod| process_of(pod).is_some())
        });
    }
}

fn unique(start: &str) -> String {
    static COUNT: AtomicUsize = AtomicUsize::new(0);
    format!("{start}-{}", COUNT.fetch_add(1, Ordering::Relaxed))
}

/// The id of the process in a pod's first container, if that runs.
pub fn process_of(pod: &Value) -> Option<u32> {
    let container = items(&pod["status"]["containerStatuses"]).first()?["containerID"].as_str()?;
    let container = container.strip_prefix("containerd://")?;
    let file =
        PathBuf::from("/run/containerd/io.containerd.runtime.v2.task/k8s.io").join(container);
    let process = std::fs::read_to_string(file.join("init.pid")).ok()?.parse().ok()?;
    peak_kib(process).map(|_| process)
}
