//! `target`, `suspend` and `templates`.

use serde_json::{Value, json};

use crate::support::old::owned_by;
use crate::support::{Folder, Plane, Runner, Tenant, condition, items, tool, with, yaml_documents};

fn target(fields: Value) -> Value {
    json!({"target": fields})
}

fn has_owner(secret: &Value) -> bool {
    !items(&secret["metadata"]["ownerReferences"]).is_empty()
}

#[test]
fn after_a_rename_the_old_secret_follows_on_delete_once_the_new_one_exists() {
    let tenant = Tenant::new();
    let controller = tenant.controller();
    let first = json!({"name": "a", "labels": {"x": "1"}, "annotations": {"y": "2"}});
    tenant.create("kamussecrets", "db", with(tenant.sealed(&[("k", "1")]), target(first)));
    let old = tenant.wait_data("a", &[("k", "1")]);
    assert_eq!([&old["metadata"]["labels"]["x"], &old["metadata"]["annotations"]["y"]], ["1", "2"]);

    tenant.create("secrets", "b", json!({}));
    tenant.patch("kamussecrets/db", target(json!({"name": "b"})));
    tenant.wait_failure(&controller, "db", "Conflict", "/b exists");
    assert_eq!(tenant.get("secrets/a"), old);
    tenant.delete("secrets/b");
    tenant.wait("secrets/a", Value::is_null);
    tenant.wait_data("b", &[("k", "1")]);

    tenant.patch("kamussecrets/db", target(json!({"name": "c", "onDelete": "Keep"})));
    tenant.wait_reason("db", "Synced");
    tenant.patch("kamussecrets/db", target(json!({"onDelete": "Delete"})));
    tenant.wait("secrets/c", has_owner);
    tenant.delete("kamussecrets/db");
    tenant.wait("secrets/c", Value::is_null);
    assert!(!has_owner(&tenant.wait_data("b", &[("k", "1")])));
}

#[test]
fn on_delete_applies_even_while_decryption_fails() {
    let tenant = Tenant::new();
    let broken = json!({"stringData": {"a": "broken"}});
    let owner = owned_by(&tenant.create("kamussecrets", "by-kamus", broken.clone()));
    tenant.create("secrets", "by-kamus", json!({"metadata": owner, "stringData": {"a": "1"}}));
    let _controller = tenant.controller();
    tenant.synced("ours", &[("a", "1")]);

    for name in ["ours", "by-kamus"] {
        let (source, secret) = (format!("kamussecrets/{name}"), format!("secrets/{name}"));
        for choice in ["Keep", "Delete", "Keep"] {
            tenant.patch(&source, with(broken.clone(), target(json!({"onDelete": choice}))));
            tenant.wait_reason(name, "DecryptFailed");
            assert_eq!(has_owner(&tenant.get(&secret)), choice == "Delete");
        }
        tenant.delete(&format!("{source}?propagationPolicy=Foreground"));
        tenant.wait(&source, Value::is_null);
        let kept = tenant.wait_data(name, &[("a", "1")]);
        assert_eq!(tenant.synced(name, &[("a", "2")])["metadata"]["uid"], kept["metadata"]["uid"]);
    }
}

#[test]
fn an_immutable_secret_is_replaced_and_never_lost() {
    let tenant = Tenant::new();
    let controller = tenant.controller();
    tenant.synced("db", &[("a", "1")]);
    tenant.patch("kamussecrets/db", target(json!({"immutable": true})));
    let frozen = tenant.wait("secrets/db", |secret| secret["immutable"] == true);

    tenant.create("resourcequotas", "full", json!({"spec": {"hard": {"secrets": "1"}}}));
    tenant.wait("resourcequotas/full", |quota| quota["status"]["used"]["secrets"] == "1");
    tenant.patch("kamussecrets/db", tenant.sealed(&[("a", "2")]));
    tenant.wait_failure(&controller, "db", "Forbidden", "ResourceQuota full");
    assert_eq!(tenant.get("secrets/db"), frozen);

    tenant.delete("resourcequotas/full");
    assert_eq!(tenant.wait_data("db", &[("a", "2")])["immutable"], true);
    tenant.patch("kamussecrets/db", target(json!({"immutable": false})));
    tenant.wait("secrets/db", |secret| !secret.is_null() && secret["immutable"].is_null());
}

#[test]
fn a_suspended_object_is_neither_updated_nor_repaired_and_says_so() {
    let tenant = Tenant::new();
    let controller = tenant.controller();
    tenant.synced("db", &[("a", "1")]);
    tenant.patch("kamussecrets/db", with(tenant.sealed(&[("a", "2")]), json!({"suspend": true})));
    assert_eq!(condition(&tenant.wait_reason("db", "Suspended"), "Ready")["status"], "Unknown");

    let edited = tenant.patch("secrets/db", json!({"stringData": {"a": "by hand"}}));
    controller.wait_reconciles("Suspended", 2);
    assert_eq!(tenant.get("secrets/db"), edited);

    tenant.patch("kamussecrets/db", json!({"suspend": false}));
    tenant.wait_data("db", &[("a", "2")]);
    tenant.wait_event("db", "Resumed");
    assert!(tenant.events("db").iter().all(|event| event.starts_with("Normal")));
}

#[test]
fn a_manifest_cannot_forge_a_mark_or_ask_for_nonsense() {
    let tenant = Tenant::new();
    let controller = tenant.controller();
    for (number, (fields, cause)) in [
        (target(json!({"annotations": {"kamus.soluto.com/mark": "{}"}})), "cannot set keys under"),
        (target(json!({"labels": {"kamus.soluto.com/managed": "true"}})), "cannot set keys under"),
        (target(json!({"labels": {"a": "not valid"}})), "target.labels.a is not valid"),
        (target(json!({"name": "../../other/secrets/db", "onDelete": "Keep"})), "target.name"),
        (target(json!({"mode": "Merge", "immutable": true})), "remove target.immutable"),
        (target(json!({"omit": ["pasword"]})), "which is no key of"),
        (json!({"stringData": {"a": "x"}, "target": {"omit": ["a"]}}), "which no template uses"),
        (json!({"copyTo": ["Jobs"]}), "copyTo takes"),
        (json!({"templates": {"url": "<%= absent %>"}}), "templates.url names"),
    ]
    .into_iter()
    .enumerate()
    {
        let name = format!("bad-{number}");
        tenant.create("kamussecrets", &name, fields);
        tenant.wait_failure(&controller, &name, "InvalidManifest", cause);
    }
    assert!(tenant.plane.list(&tenant.path("secrets")).is_empty());
}

#[test]
fn templates_survive_helm_and_give_the_same_in_the_controller_unseal_and_diff() {
    let (tenant, chart) = (Tenant::new(), Folder::new());
    let _controller = tenant.controller();
    let manifest = format!(
        "apiVersion: soluto.com/v1alpha2\nkind: KamusSecret\nmetadata: {{name: db, namespace: {}}}\n\
         stringData: {{a-b.txt: {}}}\ntemplates:\n  url: postgres://app:<%= a-b.txt | urlencode %>@db\n",
        tenant.namespace,
        tenant.encrypt("p@ss"),
    );
    chart.write("Chart.yaml", "apiVersion: v2\nname: shop\nversion: 1.0.0");
    chart.write("templates/db.yaml", &manifest);
    let rendered = tool("helm").arg("template").arg(chart.root()).run().ok();
    assert!(rendered.contains(&manifest));

    tenant.create("kamussecrets", "db", yaml_documents(&rendered).remove(0));
    let secret =
        tenant.wait_data("db", &[("a-b.txt", "p@ss"), ("url", "postgres://app:p%40ss@db")]);
    assert_eq!(tenant.key.kamus("unseal -o json").feed(&manifest).json()["data"], secret["data"]);
    let mut diff = tenant.key.kamus("diff -f -");
    let run = diff
        .env("KUBECONFIG", tenant.plane.file("kubeconfig"))
        .feed(manifest.replace("@db", "@other"));
    assert!(run.ok().ends_with("update\n  changed: url\n"));
}

#[test]
fn an_omitted_value_leaves_the_secret_its_copies_and_a_merge() {
    let plane = Plane::start(&[]);
    let [home, other] = [(); 2].map(|()| Tenant::on(plane.clone()));
    home.agree("share-with", "*");
    other.agree("accept-copies-from", "*");
    let _controller = home.cluster_controller("");
    let consent = json!({"annotations": {"kamus.soluto.com/allow-merge": "merged"}});
    home.create("secrets", "theirs", json!({"metadata": consent}));
    let fields = with(home.sealed(&[("pw", "1")]), json!({"templates": {"url": "x:<%= pw %>"}}));
    home.create("kamussecrets", "db", with(fields.clone(), json!({"copyTo": [other.namespace]})));
    let merge = target(json!({"name": "theirs", "mode": "Merge"}));
    home.create("kamussecrets", "merged", with(fields, merge));
    let all_hold = |values: &[(&str, &str)]| {
        for (tenant, secret) in [(&home, "db"), (&other, "db"), (&home, "theirs")] {
            tenant.wait_data(secret, values);
        }
    };
    all_hold(&[("pw", "1"), ("url", "x:1")]);

    for name in ["db", "merged"] {
        home.patch(&format!("kamussecrets/{name}"), target(json!({"omit": ["pw"]})));
    }
    all_hold(&[("url", "x:1")]);
}
