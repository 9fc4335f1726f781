//! A Secret appears, follows edits and is repaired.

use serde_json::json;

use crate::support::{Runner, Tenant, assert_has, base64, condition, text, with};

#[test]
fn a_kamus_secret_becomes_an_owned_secret() {
    let tenant = Tenant::new();
    let encrypt = |value: &[u8]| tenant.key.encrypt(&format!("{} -a api", tenant.namespace), value);
    let fields = json!({
        "serviceAccount": "api",
        "type": "kubernetes.io/basic-auth",
        "stringData": {"password": encrypt(b"a\r\n\xff\n"), "empty": tenant.encrypt("")},
        "data": {"username": encrypt(b"YWRtaW4="), "password": encrypt(b"bG9zZXI=")},
    });
    let source = tenant.create("kamussecrets", "db", fields);
    assert_eq!(source["status"], json!({"observedGeneration": -1}));

    let controller = tenant.controller().ready();
    let synced = tenant.wait_reason("db", "Synced");
    let secret = tenant.get("secrets/db");
    let data =
        json!({"username": base64("admin"), "password": base64(b"a\r\n\xff\n"), "empty": ""});
    assert_eq!((&secret["data"], text(&secret["type"])), (&data, "kubernetes.io/basic-auth"));
    let owner = json!({
        "apiVersion": "soluto.com/v1alpha2", "kind": "KamusSecret", "name": "db",
        "uid": source["metadata"]["uid"], "controller": true, "blockOwnerDeletion": true,
    });
    assert_eq!(secret["metadata"]["ownerReferences"], json!([owner]));
    assert_eq!(secret["metadata"]["labels"], json!({"kamus.soluto.com/managed": "true"}));
    assert_eq!(condition(&synced, "Ready")["status"], "True");
    assert!(text(&synced["status"]["keys"][0]).starts_with("file:"));
    assert_eq!(tenant.events("db"), [""; 0]);
    assert_eq!(controller.wait_log("Created Secret db")["namespace"], tenant.namespace);

    let table =
        tenant.plane.tool("kubectl", &format!("get ksec -n {}", tenant.namespace)).run().ok();
    let words: Vec<_> = table.split_whitespace().collect();
    assert_eq!(words[..7], ["NAME", "READY", "REASON", "AGE", "db", "True", "Synced"]);
}

#[test]
fn edits_are_followed() {
    let tenant = Tenant::new();
    let _controller = tenant.controller();
    let first = tenant.synced("db", &[("a", "1"), ("b", "2")]);
    let edit = with(tenant.sealed(&[("a", "3"), ("c", "4")]), json!({"stringData": {"b": null}}));
    tenant.patch("kamussecrets/db", edit);
    let second = tenant.wait_data("db", &[("a", "3"), ("c", "4")]);
    assert_eq!(first["metadata"]["uid"], second["metadata"]["uid"]);
    tenant.wait_reason("db", "Synced");
    assert_eq!(
        tenant.events("db"),
        ["Normal Synced: Updated Secret db. Keys added: c. Keys changed: a. Keys removed: b."]
    );

    tenant.patch("kamussecrets/db", json!({"stringData": null}));
    tenant.wait_data("db", &[]);
    tenant.wait_reason("db", "Synced");
}

#[test]
fn a_changed_or_deleted_secret_is_repaired() {
    let tenant = Tenant::new();
    let _controller = tenant.controller();
    let whole = tenant.synced("db", &[("a", "1")]);
    for change in [
        json!({"stringData": {"a": "changed", "extra": "added"}}),
        json!({"metadata": {"labels": null}}),
        json!({"metadata": {"ownerReferences": null}}),
    ] {
        tenant.patch("secrets/db", change);
        tenant.wait("secrets/db", |secret| {
            let parts = ["/data", "/metadata/labels", "/metadata/ownerReferences"];
            parts.iter().all(|part| secret.pointer(part) == whole.pointer(part))
        });
    }
    tenant.delete("secrets/db");
    tenant.wait_data("db", &[("a", "1")]);
    tenant.wait_event("db", "Normal Synced: Repaired Secret db");
}

#[test]
fn changes_made_while_it_was_down_are_caught_up() {
    let tenant = Tenant::new();
    let mut controller = tenant.controller();
    for name in ["edited", "changed", "deleted"] {
        tenant.synced(name, &[("a", "1")]);
    }
    controller.stop();
    tenant.patch("kamussecrets/edited", tenant.sealed(&[("a", "2")]));
    tenant.patch("secrets/changed", json!({"stringData": {"a": "2"}}));
    tenant.delete("secrets/deleted");
    let _controller = tenant.controller();
    for (name, value) in [("edited", "2"), ("changed", "1"), ("deleted", "1")] {
        tenant.wait_data(name, &[("a", value)]);
    }
}

#[test]
fn labels_and_annotations_pass_but_tracking_marks_and_ours_do_not() {
    let tenant = Tenant::new();
    let _controller = tenant.controller();
    let metadata = json!({
        "labels": {
            "team": "a", "argocd.argoproj.io/secret-type": "repository",
            "app.kubernetes.io/instance": "app", "kustomize.toolkit.fluxcd.io/name": "app",
            "app.kubernetes.io/managed-by": "Helm", "applyset.kubernetes.io/part-of": "set",
        },
        "annotations": {
            "note": "hello", "kamus.soluto.com/adopt": "other", "meta.helm.sh/release-name": "app",
            "argocd.argoproj.io/tracking-id": "app",
            "sealedsecrets.bitnami.com/managed": "true",
            "kubectl.kubernetes.io/last-applied-configuration": "{}",
        },
    });
    tenant.create("kamussecrets", "db", json!({"metadata": metadata}));
    let names = |field: &str| {
        let secret = tenant.get("secrets/db");
        let names = secret["metadata"][field].as_object().unwrap().keys().cloned();
        names
            .filter(|name| !name.ends_with("/managed") && !name.ends_with("/mark"))
            .collect::<Vec<_>>()
    };
    tenant.wait_reason("db", "Synced");
    assert_eq!(names("labels"), ["argocd.argoproj.io/secret-type", "team"]);
    assert_eq!(names("annotations"), [""; 0]);

    tenant.patch("secrets/db", json!({"metadata": {"labels": {"theirs": "x"}}}));
    let edit = json!({"propagateAnnotations": true, "metadata": {"labels": {"team": null}}});
    tenant.patch("kamussecrets/db", edit);
    tenant.wait_reason("db", "Synced");
    assert_eq!(names("labels"), ["argocd.argoproj.io/secret-type", "theirs"]);
    assert_eq!(names("annotations"), ["note"]);

    // Labels don't raise the generation.
    tenant.patch("kamussecrets/db", json!({"metadata": {"labels": {"late": "yes"}}}));
    tenant.wait("secrets/db", |secret| secret["metadata"]["labels"]["late"] == "yes");
}

#[test]
fn a_secret_at_the_limits_syncs_and_one_past_them_is_refused() {
    let tenant = Tenant::new();
    let controller = tenant.controller();
    let (full, one) = (tenant.encrypt(vec![7; 1024 * 1024]), tenant.encrypt("1"));
    tenant.create("kamussecrets", "large", json!({"stringData": {"a": full}}));
    tenant.wait_reason("large", "Synced");
    tenant.patch("kamussecrets/large", json!({"stringData": {"b": one}}));
    tenant.wait_failure(&controller, "large", "InvalidManifest", "limit of 1 MiB");

    let keys: serde_json::Map<_, _> = (0..2000).map(|n| (format!("k{n}"), json!(one))).collect();
    tenant.create("kamussecrets", "many", json!({"stringData": keys}));
    tenant.wait_reason("many", "Synced");
    tenant.patch("kamussecrets/many", json!({"stringData": {"more": one}}));
    let refused = tenant.wait_reason("many", "InvalidManifest");
    assert_has(&refused["status"].to_string(), "it has 2001 keys, and the limit is 2000");
}
