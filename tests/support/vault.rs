//! A real Vault in dev mode, with TLS from an authority of its own.

use std::process::{Child, Command, Stdio};

use reqwest::Certificate;
use reqwest::blocking::Client;
use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};

use super::daemon::reserve_port;
use super::{Folder, Plane, Reply, Runner, kamus, text, tool, wait_until};

pub const MAIN_KEY: &str = "team/transit/keys/main";

pub struct Vault {
    server: Child,
    pub folder: Folder,
    pub url: String,
    client: Client,
    /// It may encrypt and decrypt.
    pub token: String,
}

impl Vault {
    pub fn new() -> Self {
        Self::at("127.0.0.1")
    }

    pub fn at(address: &str) -> Self {
        let folder = Folder::new();
        let port = reserve_port(address);
        let log = std::fs::File::create(folder.path("log")).unwrap();
        let mut server = tool("vault");
        server.args([
            "server",
            "-dev-tls",
            "-dev-no-store-token",
            "-dev-root-token-id=root",
            "-dev-tls-cert-dir=.",
        ]);
        server.arg(format!("-dev-listen-address={port}")).current_dir(folder.root());
        let server = server.stdout(log).stderr(Stdio::null()).spawn().unwrap();
        wait_until("Vault", || folder.read("log"), |log| log.contains("Root Token"));

        let authority = Certificate::from_pem(folder.read("vault-ca.pem").as_bytes()).unwrap();
        let client = Client::builder().no_proxy().tls_certs_only([authority]).build().unwrap();
        let mut vault =
            Self { server, folder, url: format!("https://{port}"), client, token: String::new() };
        vault.admin("POST", "sys/mounts/team/transit", json!({"type": "transit"}));
        vault.allow("kamus", &["encrypt", "decrypt"]);
        vault.token = text(&vault.admin("POST", "auth/token/create", json!({"policies": ["kamus"]}))["auth"]["client_token"]).into();
        vault
    }

    #[track_caller]
    pub fn admin(&self, method: &str, path: &str, body: Value) -> Value {
        let request =
            self.client.request(method.parse().unwrap(), format!("{}/v1/{path}", self.url));
        let reply = Reply::to(request.header("x-vault-token", "root").json(&body));
        assert!(reply.status < 300, "{path}: {}", reply.body);
        serde_json::from_str(&reply.body).unwrap_or_default()
    }

    /// The least that each verb needs.
    pub fn allow(&self, policy: &str, verbs: &[&str]) {
        let rules = verbs.iter().map(|verb| {
            format!("path \"team/transit/{verb}/*\" {{ capabilities = [\"update\"] }}\n")
        });
        self.admin(
            "PUT",
            &format!("sys/policies/acl/{policy}"),
            json!({"policy": rules.collect::<String>()}),
        );
    }

    pub fn connect(&self, command: &mut Command) {
        command.env("VAULT_ADDR", &self.url).env("VAULT_TOKEN", &self.token);
        command.env("VAULT_CACERT", self.folder.path("vault-ca.pem"));
    }

    /// `command` with the key `main`, which is made if need be.
    pub fn with_key(&self, mut command: Command) -> Command {
        self.admin("POST", MAIN_KEY, json!({"exportable": true, "allow_plaintext_backup": true}));
        self.connect(command.args(["--key", "vault:team/transit/main"]));
        command
    }

    pub fn encrypt(&self, namespace: &str, value: &str) -> String {
        self.with_key(kamus(&format!("encrypt -n {namespace}"))).feed(value).ok().trim().into()
    }

    /// Deletes the key `main`, and gives a backup of it.
    pub fn destroy_key(&self) -> Value {
        let backup = self.admin("GET", "team/transit/backup/main", json!({}))["data"].clone();
        self.admin("POST", &format!("{MAIN_KEY}/config"), json!({"deletion_allowed": true}));
        self.admin("DELETE", MAIN_KEY, json!({}));
        backup
    }

    pub fn restore_key(&self, backup: &Value) {
        self.admin(
            "POST",
            "team/transit/restore/main",
            json!({"backup": backup["backup"], "force": true}),
        );
    }

    /// Turns Kubernetes auth on. `reviewer` is a token that may create TokenReviews.
    pub fn trust(&self, plane: &Plane, reviewer: &str) {
        self.admin("POST", "sys/auth/kubernetes", json!({"type": "kubernetes"}));
        let api_server = json!({
            "kubernetes_host": plane.url, "kubernetes_ca_cert": std::fs::read_to_string(plane.file("ca.crt")).unwrap(),
            "token_reviewer_jwt": reviewer, "disable_local_ca_jwt": true,
        });
        self.admin("POST", "auth/kubernetes/config", api_server);
    }

    /// Lets a service account log in as `role`, for 3 s at a time.
    pub fn add_role(&self, role: &str, namespace: &str, account: &str, verbs: &[&str]) {
        self.allow(role, verbs);
        let settings = json!({
            "bound_service_account_names": [account], "bound_service_account_namespaces": [namespace],
            "audience": "vault", "token_policies": [role], "token_ttl": "3s", "token_max_ttl": "3s",
        });
        self.admin("POST", &format!("auth/kubernetes/role/{role}"), settings);
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.server), signal).unwrap();
    }
}

impl Drop for Vault {
    fn drop(&mut self) {
        self.server.kill().ok();
        self.server.wait().ok();
    }
}
