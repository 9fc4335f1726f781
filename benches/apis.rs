//! The encrypt and decrypt APIs, against Vault's transit engine.

use std::process::{Child, Command, Stdio};

use serde_json::{Value, json};

use crate::cluster::VALUE;
use crate::figure::rounds;
use crate::row;
use crate::support::daemon::reserve_port;
use crate::support::server::CLIENT;
use crate::support::{Folder, Key, Runner, Server, Tenant, base64, kamus, tool, wait_for};

/// Requests a second, and the p99 in milliseconds.
fn load(url: &str, token: &str, body: &Value) -> [f64; 2] {
    let folder = Folder::new();
    let script = format!(
        "wrk.method = 'POST'\nwrk.body = '{body}'\n\
         wrk.headers = {{Host = 'a', ['Content-Type'] = 'application/json', Authorization = 'Bearer {token}'}}\n\
         done = function(all, latency) local failed = 0\n\
         for _, count in pairs(all.errors) do failed = failed + count end\n\
         print(all.requests / all.duration * 1e6, latency:percentile(99) / 1e3, failed) end"
    );
    let output = tool("wrk")
        .args(["-t1", "-c32", "-d3s", url, "-s"])
        .arg(folder.write("post.lua", script))
        .run()
        .ok();
    let figures: Vec<f64> =
        output.lines().last().unwrap().split('\t').map(|figure| figure.parse().unwrap()).collect();
    assert_eq!(figures[2], 0.0, "some requests failed");
    [figures[0], figures[1]]
}

/// A development server with no TLS, and the transit key `key`.
struct Vault {
    server: Child,
    url: String,
}

impl Vault {
    fn start() -> Self {
        let address = reserve_port("127.0.0.1");
        let mut server = tool("vault");
        server.args(["server", "-dev", "-dev-no-store-token", "-dev-root-token-id=root"]);
        server.arg(format!("-dev-listen-address={address}"));
        let server = server.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
        let vault = Self { server, url: format!("http://{address}/v1") };
        vault.post("sys/mounts/transit", &json!({"type": "transit"}));
        vault.post("transit/keys/key", &json!({}));
        vault
    }

    fn post(&self, path: &str, body: &Value) -> Value {
        let request = || CLIENT.post(format!("{}/{path}", self.url)).bearer_auth("root").json(body);
        wait_for("Vault", || request().send()?.error_for_status()).json().unwrap_or_default()
    }

    fn load(&self, verb: &str, body: &Value) -> [f64; 2] {
        load(&format!("{}/transit/{verb}/key", self.url), "root", body)
    }
}

impl Drop for Vault {
    fn drop(&mut self) {
        self.server.kill().and_then(|()| self.server.wait()).unwrap();
    }
}

/// Each side gives its requests a second and its p99. Ours writes its audit lines to a file.
fn compare(work: &str, goal: f64, ours: impl Fn() -> [f64; 2], theirs: impl Fn() -> [f64; 2]) {
    let [ours, our_p99, theirs, their_p99, ratio] = rounds(9, || {
        let (ours, theirs) = (ours(), theirs());
        [ours[0], ours[1], theirs[0], theirs[1], ours[0] / theirs[0]]
    });
    let measured = format!(
        "{ours:.0} against {theirs:.0} a second: {}; p99 {our_p99:.1} against {their_p99:.1} ms",
        ratio.times()
    );
    let is_met = ratio.median() >= goal && our_p99.median() < their_p99.median();
    row(work, measured, &format!("{goal}×; a lower p99"), is_met);
}

pub fn encrypt() {
    let key = Key::new();
    let vault = Vault::start();
    let folder = Folder::new();
    let public = folder.write("key.pub", key.kamus("public-key").run().ok());
    let ours = |command: &mut Command| {
        let encryptor = Server::start(command);
        let request = json!({"data": VALUE, "namespace": "shop", "service-account": "api"});
        load(&format!("{}/api/v1/encrypt", encryptor.url()), "unused", &request)
    };
    let theirs = || vault.load("encrypt", &json!({"plaintext": base64(VALUE)}));
    let with_key = || ours(&mut key.kamus("encryptor"));
    compare(
        "Encrypt API with a key and its audit log, against Vault transit",
        4.0,
        with_key,
        theirs,
    );
    let keyless = || ours(kamus("encryptor --public-key").arg(&public));
    compare("The same with no key, as the chart deploys it", 1.5, keyless, theirs);
}

pub fn decrypt() {
    let tenant = Tenant::new();
    let token = tenant.token("api", &[]);
    let request = json!({"data": tenant.encrypt_for("api", VALUE)});
    let ours = || {
        let decryptor = Server::start(&mut tenant.decryptor_command()).ready();
        load(&format!("{}/api/v1/decrypt", decryptor.url()), &token, &request)
    };
    let vault = Vault::start();
    let encrypted = vault.post("transit/encrypt/key", &json!({"plaintext": base64(VALUE)}));
    let theirs = || vault.load("decrypt", &json!({"ciphertext": encrypted["data"]["ciphertext"]}));
    let work = "Decrypt API, caller authenticated and audit log on, against Vault transit";
    compare(work, 3.0, ours, theirs);
}
