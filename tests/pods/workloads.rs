//! A tenant's own pods.

use serde_json::{Value, json};

use crate::support::{Runner, Tenant, text, wait_until, with};

/// A pod's spec. Its container runs `script`, with the keys of the Secret `db` in its environment.
pub fn running(script: &str) -> Value {
    let container = json!({
        "name": "app", "image": "busybox:test", "command": ["sh", "-c", script],
        "envFrom": [{"secretRef": {"name": "db", "optional": true}}],
    });
    json!({"containers": [container], "terminationGracePeriodSeconds": 0})
}

/// Runs a pod to its end, and gives what it printed.
#[track_caller]
pub fn output(tenant: &Tenant, spec: Value) -> String {
    let name = format!("job-{}", fastrand::u32(..));
    tenant.create("pods", &name, json!({"spec": with(spec, json!({"restartPolicy": "Never"}))}));
    let has_ended = |pod: &Value| ["Succeeded", "Failed"].contains(&text(&pod["status"]["phase"]));
    let pod = tenant.wait(&format!("pods/{name}"), has_ended);
    let log = |flags| logs(tenant, &format!("{name} {flags}"));
    assert_eq!(pod["status"]["phase"], "Succeeded", "{}", log("--all-containers --ignore-errors"));
    log("-c app")
}

/// Waits until the pods with the label `app=NAME` have printed just `expected` between them.
#[track_caller]
pub fn wait_printed(tenant: &Tenant, app: &str, expected: &str) {
    wait_until(expected, || logs(tenant, &format!("-l app={app}")), |log| log == expected);
}

fn logs(tenant: &Tenant, arguments: &str) -> String {
    tenant.plane.tool("kubectl", &format!("logs -n {} {arguments}", tenant.namespace)).run().stdout
}

/// A pod for the account `api` that prints the file which the init container makes of `ciphertext`.
/// `url` is the decryptor's. With HTTPS, it trusts the ConfigMap `ca`.
pub fn with_init(tenant: &Tenant, ciphertext: &str, url: &str) -> Value {
    tenant.token("api", &[]);
    let encrypted = format!("encrypted-{}", fastrand::u32(..));
    let labels = json!({"labels": {"holds": "values"}});
    tenant.create(
        "configmaps",
        &encrypted,
        json!({"metadata": labels, "data": {"password": ciphertext}}),
    );
    let mounts = ["encrypted", "secrets", "ca"]
        .map(|name| json!({"name": name, "mountPath": format!("/{name}")}));
    let mut env = vec![json!({"name": "KAMUS_URL", "value": url})];
    if url.starts_with("https") {
        env.push(json!({"name": "KAMUS_CA_FILE", "value": "/ca/ca.crt"}));
    }
    let init = json!({
        "name": "decrypt", "image": format!("kamus-rs-init:{}", kamus::VERSION), "env": env,
        "args": ["-e", "/encrypted", "-d", "/secrets", "-f", "files"], "volumeMounts": mounts,
    });
    let mut spec = running("cat /secrets/password");
    spec["containers"][0]["volumeMounts"] = json!([mounts[1]]);
    let volumes = json!([
        {"name": "encrypted", "configMap": {"name": encrypted}},
        {"name": "secrets", "emptyDir": {"medium": "Memory"}},
        {"name": "ca", "configMap": {"name": "ca", "optional": true}},
    ]);
    with(spec, json!({"serviceAccountName": "api", "initContainers": [init], "volumes": volumes}))
}
