//! A real control plane with the chart installed, and an administrator's calls to it.

use std::io::{BufRead, BufReader, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::{Arc, LazyLock};

use reqwest::Certificate;
use reqwest::blocking::Client;
use serde_json::{Value, json};

use super::{items, repository, text, tool};

/// Helm's arguments for a chart that has the decryptor, and so its account.
pub const WITH_DECRYPTOR: &[&str] =
    &["--set", "decryptor.enabled=true,decryptor.allowInsecure=true"];

pub struct Plane {
    /// It cleans up when its stdin closes, so also when this process dies.
    script: Option<Child>,
    folder: PathBuf,
    pub client: Client,
    pub url: String,
    /// The administrator's.
    pub token: String,
}

/// One request by a service account, from the API server's audit log.
#[derive(Debug, Clone)]
pub struct Call {
    pub user: String,
    pub verb: String,
    /// With its subresource.
    pub resource: String,
    pub namespace: String,
}

impl Call {
    /// Reviews are created, but store nothing.
    pub fn is_write(&self) -> bool {
        !["get", "list", "watch"].contains(&self.verb.as_str())
            && !self.resource.ends_with("reviews")
    }
}

impl Plane {
    /// For tests that stay inside namespaces of their own.
    pub fn shared() -> Arc<Self> {
        static SHARED: LazyLock<Arc<Plane>> = LazyLock::new(|| Plane::start(WITH_DECRYPTOR));
        SHARED.clone()
    }

    pub fn start(helm_arguments: &[&str]) -> Arc<Self> {
        Self::start_with("helm", "charts/kamus", helm_arguments)
    }

    pub fn start_with(helm: &str, chart: &str, helm_arguments: &[&str]) -> Arc<Self> {
        let mut script = Command::new(repository().join("scripts/control-plane"));
        // This also installs the tools once, before several planes could race to.
        script.env("KAMUS_HELM", tool(helm).get_program());
        script.env("KAMUS_CHART", repository().join(chart));
        script.args(helm_arguments).stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut script = script.spawn().unwrap();
        let first_line = BufReader::new(script.stdout.take().unwrap()).lines().next();
        let folder = PathBuf::from(first_line.expect("the control plane did not start").unwrap());
        Self::at(folder, Some(script))
    }

    /// `script` is `None` for a control plane that someone else stops.
    pub fn at(folder: PathBuf, script: Option<Child>) -> Arc<Self> {
        let read = |name| std::fs::read_to_string(folder.join(name)).unwrap();
        let config: Value = serde_saphyr::from_str(&read("kubeconfig")).unwrap();
        let authority = Certificate::from_pem(read("ca.crt").as_bytes()).unwrap();
        Arc::new(Self {
            client: Client::builder().no_proxy().tls_certs_only([authority]).build().unwrap(),
            url: text(&config["clusters"][0]["cluster"]["server"]).into(),
            token: text(&config["users"][0]["user"]["token"]).into(),
            script,
            folder,
        })
    }

    /// Kills the API server and starts it again. It doesn't wait.
    pub fn restart(&self) {
        let script = self.script.as_ref().unwrap();
        script.stdin.as_ref().unwrap().write_all(b"restart\n").unwrap();
    }

    pub fn file(&self, name: &str) -> PathBuf {
        self.folder.join(name)
    }

    pub fn try_call(&self, method: &str, path: &str, body: &Value) -> Result<Value, Value> {
        let content_type = match method {
            "PATCH" if body.is_array() => "application/json-patch+json",
            "PATCH" => "application/merge-patch+json",
            _ => "application/json",
        };
        let mut request =
            self.client.request(method.parse().unwrap(), format!("{}{path}", self.url));
        if !body.is_null() {
            request = request.header("content-type", content_type).body(body.to_string());
        }
        let request = request.bearer_auth(&self.token).header("user-agent", "test-admin");
        let response = request.send().map_err(|error| json!(error.to_string()))?;
        let succeeded = response.status().is_success();
        let reply = response.json().unwrap_or_default();
        if succeeded { Ok(reply) } else { Err(reply) }
    }

    #[track_caller]
    pub fn call(&self, method: &str, path: &str, body: &Value) -> Value {
        match self.try_call(method, path, body) {
            Ok(reply) => reply,
            Err(reply) => panic!("{method} {path}: {reply}"),
        }
    }

    /// Null if there is no such object.
    #[track_caller]
    pub fn get(&self, path: &str) -> Value {
        match self.try_call("GET", path, &Value::Null) {
            Err(reply) if reply["code"] == 404 => Value::Null,
            other => other.unwrap(),
        }
    }

    #[track_caller]
    pub fn list(&self, path: &str) -> Vec<Value> {
        items(&self.get(path)["items"]).to_vec()
    }

    #[track_caller]
    pub fn token(&self, namespace: &str, account: &str, audiences: &[&str]) -> String {
        let path = format!("/api/v1/namespaces/{namespace}/serviceaccounts/{account}/token");
        let reply = self.call("POST", &path, &json!({"spec": {"audiences": audiences}}));
        text(&reply["status"]["token"]).into()
    }

    /// A kubeconfig's text.
    pub fn kubeconfig(&self, token: &str, namespace: &str) -> String {
        let cluster = json!({"server": self.url, "certificate-authority": self.file("ca.crt")});
        let context = json!({"cluster": "test", "user": "test", "namespace": namespace});
        let config = json!({
            "current-context": "test",
            "clusters": [{"name": "test", "cluster": cluster}],
            "contexts": [{"name": "test", "context": context}],
            "users": [{"name": "test", "user": {"token": token}}],
        });
        config.to_string()
    }

    /// Helm or kubectl, as the administrator.
    pub fn tool(&self, name: &str, arguments: &str) -> Command {
        let mut command = tool(name);
        command.env("KUBECONFIG", self.file("kubeconfig")).env("HOME", &self.folder);
        command.current_dir(repository()).args(arguments.split_whitespace());
        command
    }

    pub fn calls(&self) -> Vec<Call> {
        read_calls(&self.file("audit.log"))
    }
}

impl Drop for Plane {
    fn drop(&mut self) {
        // Closes its stdin first.
        self.script.as_mut().map(Child::wait);
    }
}

fn read_calls(log: &Path) -> Vec<Call> {
    let log = std::fs::read_to_string(log).unwrap_or_default();
    let entries = log.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok());
    let call = |entry: Value| {
        let field = |name| entry["objectRef"][name].as_str();
        let resource: Vec<_> = field("resource").into_iter().chain(field("subresource")).collect();
        Call {
            user: text(&entry["user"]["username"]).into(),
            verb: text(&entry["verb"]).into(),
            resource: resource.join("/"),
            namespace: field("namespace").unwrap_or_default().into(),
        }
    };
    entries.map(call).collect()
}
