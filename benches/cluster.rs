//! A control plane with objects in it, and the bare client that the controller is compared with.

use std::process::Command;
use std::time::Duration;

use futures::{StreamExt, stream};
use kamus::cipher::Cipher;
use kamus::telemetry::metrics::Metrics;
use kamus::types::scope::Scope;
use kamus::types::secret::Plaintext;
use reqwest::{Certificate, Client, Method};
use serde_json::{Value, json};
use tokio::runtime::Runtime;

use crate::support::{Plane, Server, Tenant, base64, kamus, with};

const AT_A_TIME: usize = 16;
pub const KEYS: [&str; 5] = ["a", "b", "c", "d", "e"];
pub const VALUE: &str = "a password of the usual length";

pub struct Bench {
    pub tenant: Tenant,
    runtime: Runtime,
    client: Client,
    /// The controller's, so that both pass the same authentication, RBAC, admission and audit.
    pub token: String,
}

impl Bench {
    pub fn new() -> Self {
        Self::on(Tenant::on(Plane::start(&[])))
    }

    /// The chart must be in the namespace `kamus`.
    pub fn on(tenant: Tenant) -> Self {
        let token = tenant.plane.token("kamus", "kamus-controller", &[]);
        tenant.folder.write("kubeconfig", tenant.plane.kubeconfig(&token, "kamus"));
        let authority = Certificate::from_pem(&std::fs::read(tenant.plane.file("ca.crt")).unwrap());
        let client =
            Client::builder().no_proxy().tls_certs_only([authority.unwrap()]).build().unwrap();
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        Self { tenant, runtime, client, token }
    }

    /// As the chart runs it, but for its key.
    pub fn controller_command(&self) -> Command {
        let mut command = kamus("controller --leader-elect");
        command.env("KUBECONFIG", self.tenant.folder.path("kubeconfig"));
        command
    }

    pub fn controller(&self, flags: &[&str]) -> Server {
        Server::start(
            self.controller_command().args(["--key", &self.tenant.key.name()]).args(flags),
        )
    }

    /// How many the controllers have made so far, apart from the Lease's.
    pub fn writes(&self) -> usize {
        let calls = self.tenant.plane.calls();
        calls.iter().filter(|call| call.is_write() && call.resource != "leases").count()
    }

    /// Makes a fresh ciphertext at each call.
    pub fn encrypter(&self) -> impl Fn() -> String {
        self.encrypter_of(VALUE.into())
    }

    pub fn encrypter_of(&self, value: String) -> impl Fn() -> String {
        let cipher = self
            .runtime
            .block_on(Cipher::connect(&[self.tenant.key.name().parse().unwrap()], &Metrics::new()));
        let (cipher, scope) = (cipher.unwrap(), Scope::new(&self.tenant.namespace, "").unwrap());
        move || {
            self.runtime
                .block_on(cipher.encrypt(&scope, &Plaintext::new(value.as_str())))
                .unwrap()
                .to_string()
        }
    }

    pub async fn send(&self, token: &str, method: Method, path: &str, body: &Value) -> Value {
        let content_type = if method == Method::PATCH {
            "application/merge-patch+json"
        } else {
            "application/json"
        };
        let request = self
            .client
            .request(method, format!("{}{path}", self.tenant.plane.url))
            .bearer_auth(token);
        let reply = request
            .header("content-type", content_type)
            .body(body.to_string())
            .send()
            .await
            .unwrap();
        assert!(reply.status().is_success(), "{path}: {}", reply.text().await.unwrap());
        reply.json().await.unwrap()
    }

    pub fn each<T, R>(
        &self,
        items: impl IntoIterator<Item = T>,
        work: impl AsyncFn(T) -> R,
    ) -> Vec<R> {
        self.runtime.block_on(
            stream::iter(items).map(|item| work(item)).buffer_unordered(AT_A_TIME).collect(),
        )
    }

    /// As the administrator.
    pub async fn create(&self, path: &str, body: &Value) -> Value {
        self.send(&self.tenant.plane.token, Method::POST, path, body).await
    }

    pub fn create_sources(&self, count: usize, encrypt: &dyn Fn() -> String) -> Vec<Value> {
        self.create_all(
            (0..count).map(|number| manifest(&format!("db-{number}"), encrypt)).collect(),
        )
    }

    pub fn create_all(&self, manifests: Vec<Value>) -> Vec<Value> {
        self.each(manifests, async |manifest| {
            self.create(&self.tenant.path("kamussecrets"), &manifest).await
        })
    }

    /// The two writes that the controller makes for each object, with the same content.
    pub fn sync_bare(&self, sources: &[Value], model: &Value) {
        self.each(sources, async |source| {
            self.send(&self.token, Method::POST, &self.tenant.path("secrets"), &secret_of(source)).await;
            let path = self.tenant.path(&format!("kamussecrets/{}/status", source["metadata"]["name"].as_str().unwrap()));
            let patch = json!({"metadata": {"resourceVersion": source["metadata"]["resourceVersion"]}, "status": model["status"]});
            self.send(&self.token, Method::PATCH, &path, &patch).await;
        });
    }
}

pub fn manifest(name: &str, encrypt: &dyn Fn() -> String) -> Value {
    manifest_of(name, KEYS.iter().map(|key| (*key, encrypt())).collect())
}

pub fn manifest_of(name: &str, values: Value) -> Value {
    json!({"apiVersion": "soluto.com/v1alpha2", "kind": "KamusSecret", "metadata": {"name": name}, "stringData": values})
}

pub fn secret_of(source: &Value) -> Value {
    let id =
        json!({"namespace": source["metadata"]["namespace"], "name": source["metadata"]["name"]});
    let marks = json!({
        "labels": {"kamus.soluto.com/managed": "true"},
        "annotations": {"kamus.soluto.com/mark": json!({"source": id, "secret": id}).to_string()},
    });
    let data: Value = KEYS.iter().map(|key| (*key, base64(VALUE))).collect();
    json!({"metadata": with(with(id, marks), crate::support::old::owned_by(source)), "type": "Opaque", "data": data})
}

/// The gauge rises once an object's status is written. Asking the API server would slow it down.
pub fn wait_synced(controller: &Server, count: usize) {
    while controller.metric(&["kamus_objects", "Synced"]) < count as f64 {
        std::thread::sleep(Duration::from_millis(20));
    }
}
