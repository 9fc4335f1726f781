//! `kamus list --stale`, and the workloads that lack a key. The test reports starts in a kubelet's place.

use std::time::Duration;

use k8s_openapi::jiff::Timestamp;
use serde_json::{Value, json};

use super::{App, doctor, opted_in, report_start, run, tenant, wait_next_second};
use crate::support::{Runner, assert_has, items, text, with};

fn variable(key: &str) -> Value {
    json!({"env": [{"name": "A", "valueFrom": {"secretKeyRef": {"name": "db", "key": key}}}]})
}

#[test]
fn it_names_each_container_that_is_older_than_a_key_that_it_reads() {
    let tenant = tenant();
    let mut controller = tenant.controller();
    tenant.synced("db", &[("password", "old"), ("user", "api")]);
    tenant.wait("serviceaccounts/default", |account| !account.is_null());
    let mount = json!({"volumeMounts": [{"name": "v", "mountPath": "/db"}]});
    let reads = [("env", variable("password")), ("file", mount), ("other", variable("user"))];
    for (name, container) in reads {
        let container = with(json!({"name": "app", "image": "app"}), container);
        let volume = json!({"name": "v", "secret": {"secretName": "db"}});
        let spec = json!({"spec": {"containers": [container], "volumes": [volume]}});
        report_start(&tenant, &tenant.create("pods", name, spec), Timestamp::now(), 0);
    }
    let stale = |code| {
        let listed = run(&tenant, "list --stale -o json");
        assert_eq!(listed.code, Some(code), "{}", listed.stderr);
        let rows: Value = serde_json::from_str(&listed.stdout).unwrap();
        let row = |it: &Value| format!("{} {} {}", text(&it["pod"]), it["keys"], it["refreshed"]);
        Vec::from_iter(items(&rows).iter().map(row)).join(", ")
    };
    assert_eq!(stale(0), "");

    // A new ciphertext of the same value is no change.
    wait_next_second();
    tenant.patch("kamussecrets/db", tenant.sealed(&[("password", "new"), ("user", "api")]));
    tenant.wait_reason("db", "Synced");
    assert_eq!(stale(1), r#"env ["password"] false, file ["password"] true"#);
    let late = run(&tenant, "list --stale --wait 1s");
    assert_eq!(late.code, Some(1));
    assert_has(&late.stdout, "Mounted files, which the kubelet refreshes:");

    let later = Timestamp::now() + Duration::from_secs(3);
    std::thread::scope(|scope| {
        let waiting = scope.spawn(|| run(&tenant, "list --stale --wait 2m"));
        report_start(&tenant, &tenant.get("pods/env"), later, 1);
        assert_eq!(waiting.join().unwrap().code, Some(0));
    });

    controller.stop();
    tenant.patch("kamussecrets/db", tenant.sealed(&[("user", "next")]));
    let behind = run(&tenant, "list --stale");
    assert_eq!(behind.code, Some(1));
    assert_has(&behind.stderr, "/db is not seen by the controller yet");

    tenant.delete("secrets/db");
    assert_eq!(stale(1), "env [] false, file [] false, other [] false");
}

#[test]
fn it_fails_with_nothing_to_check_and_after_a_change_that_a_kubelet_may_not_see() {
    let tenant = tenant();
    run(&tenant, "list --stale").fails(1, "nothing was checked");
    let _controller = super::controller(&tenant, super::FLAGS);
    let immutable = json!({"target": {"immutable": true}});
    tenant.create("kamussecrets", "db", with(tenant.sealed(&[("a", "1")]), immutable));
    tenant.wait_reason("db", "Synced");
    run(&tenant, "list --stale").ok();

    App::watched(&tenant, "api", super::env_from("db"));
    tenant.patch("kamussecrets/db", tenant.sealed(&[("a", "2")]));
    tenant.wait_event("api", "Warning PerhapsStale");
    run(&tenant, "list --stale").fails(1, "/db was immutable when its data changed");
    tenant.delete("secrets/db");
    run(&tenant, "list --stale --wait 1m").ok();
}

#[test]
fn diff_and_doctor_name_who_needs_a_key_that_goes_and_who_would_not_restart() {
    let tenant = tenant();
    let _controller = tenant.controller();
    tenant.synced("db", &[("password", "1"), ("user", "1")]);
    let apps = [("needs", json!({}), "user"), ("asks", opted_in(), "password")];
    for (name, marks, key) in apps {
        let path = format!("deployments/{name}");
        App::new(&tenant, &path, marks, json!({"container": variable(key)}));
        tenant.patch(&path, json!({"spec": {"replicas": 1}}));
    }
    let head = json!({"apiVersion": "soluto.com/v1alpha2", "kind": "KamusSecret", "metadata": {"name": "db"}});
    let change = with(head, tenant.sealed(&[("password", "2")]));
    let namespace = &tenant.namespace;
    let mut diff = tenant.key.kamus(&format!("diff -n {namespace} -f -"));
    let diff =
        diff.env("KUBECONFIG", tenant.plane.file("kubeconfig")).feed(change.to_string()).ok();
    assert_has(&diff, &format!("won't restart: Deployment {namespace}/asks"));
    assert_has(&diff, &format!("breaks: Deployment {namespace}/needs needs user"));
    assert!(!diff.contains("restarts: "), "{diff}");

    assert_eq!(doctor(&tenant, "workloads"), "");
    tenant.patch("kamussecrets/db", json!({"stringData": {"user": null}}));
    tenant.wait_data("db", &[("password", "1")]);
    let expected = format!(
        "fault: Secret {namespace}/db has no key user, so no new pod of these can start: Deployment {namespace}/needs.\n"
    );
    assert_eq!(doctor(&tenant, "workloads"), expected);
}
