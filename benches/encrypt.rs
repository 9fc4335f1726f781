//! The encrypt API, against Vault's transit engine.

use std::process::Stdio;

use serde_json::{Value, json};

use crate::cluster::VALUE;
use crate::figure::rounds;
use crate::row;
use crate::support::{Folder, Key, Runner, Server, base64, tool, wait_for};

/// Requests a second, and the p99 in milliseconds.
fn load(url: &str, body: &Value) -> [f64; 2] {
    let folder = Folder::new();
    let script = format!(
        "wrk.method = 'POST'\nwrk.body = '{body}'\n\
         wrk.headers = {{Host = 'a', ['Content-Type'] = 'application/json', ['X-Vault-Token'] = 'root'}}\n\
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

pub fn against_vault() {
    let (key, address) =
        (Key::new(), std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap());
    let mut vault = tool("vault");
    vault.args([
        "server",
        "-dev",
        "-dev-no-store-token",
        "-dev-root-token-id=root",
        &format!("-dev-listen-address={address}"),
    ]);
    let mut vault = vault.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
    let client =
        reqwest::blocking::Client::builder().no_proxy().tls_certs_only([]).build().unwrap();
    for (path, body) in
        [("sys/mounts/transit", json!({"type": "transit"})), ("transit/keys/key", json!({}))]
    {
        let request = || {
            client
                .post(format!("http://{address}/v1/{path}"))
                .header("x-vault-token", "root")
                .json(&body)
        };
        wait_for("Vault", || request().send().and_then(|reply| reply.error_for_status()));
    }

    let [ours, our_p99, theirs, their_p99, ratio] = rounds(9, || {
        // Its audit lines go to a file.
        let encryptor = Server::start(&mut key.kamus("encryptor"));
        let request = json!({"data": VALUE, "namespace": "shop", "service-account": "api"});
        let ours = load(&format!("{}/api/v1/encrypt", encryptor.url()), &request);
        let theirs = load(
            &format!("http://{address}/v1/transit/encrypt/key"),
            &json!({"plaintext": base64(VALUE)}),
        );
        [ours[0], ours[1], theirs[0], theirs[1], ours[0] / theirs[0]]
    });
    vault.kill().and_then(|()| vault.wait()).unwrap();
    let measured = format!(
        "{ours:.0} against {theirs:.0} a second: {}; p99 {our_p99:.1} against {their_p99:.1} ms",
        ratio.times()
    );
    row(
        "Encrypt API with its audit log, against Vault transit",
        measured,
        "5×; a lower p99",
        ratio.median() >= 5.0 && our_p99.median() < their_p99.median(),
    );
}
