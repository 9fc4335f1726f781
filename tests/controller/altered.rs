//! A real mutating webhook changes what the controller writes.

use serde_json::{Value, json};

use crate::support::{Mutator, Tenant, base64, with};

const VALUES: &[(&str, &str)] = &[("a", "1"), ("b", "2")];

fn change_a() -> Value {
    json!([{"op": "add", "path": "/data/a", "value": "RANDOM"}])
}

fn remove(paths: &[&str]) -> Value {
    paths.iter().map(|path| json!({"op": "remove", "path": path})).collect()
}

/// It is `Altered`, is not written again while that lasts, and recovers once the webhook is mended.
fn alter(patch: Value, fields: Value, named: &str) {
    let tenant = Tenant::new();
    let consent = json!({"annotations": {"kamus.soluto.com/allow-merge": "db"}});
    let name = fields["target"]["name"].as_str().unwrap_or("db").to_owned();
    tenant.create("secrets", "theirs", json!({"metadata": consent}));
    let mutator = Mutator::on(&tenant);
    mutator.set(patch);
    let mut controller = tenant.controller();
    tenant.create("kamussecrets", "db", with(tenant.sealed(VALUES), fields));
    tenant.wait_failure(&controller, "db", "Altered", named);
    let altered = tenant.get(&format!("secrets/{name}"));

    controller.stop();
    let controller = tenant.controller();
    mutator.wait_retries();
    controller.wait_reconciles("Altered", 2);
    assert_eq!(tenant.get(&format!("secrets/{name}")), altered);
    assert_eq!(tenant.events("db").len(), 1, "{:?}", tenant.events("db"));

    mutator.mend();
    tenant.wait_event("db", "Recovered from Altered");
    tenant.wait_reason("db", "Synced");
    tenant.wait_data(&name, VALUES);
}

#[test]
fn a_changed_value() {
    alter(change_a(), json!({}), "sent: the key a. Find the mutating webhook");
}

#[test]
fn a_changed_value_in_an_immutable_secret() {
    alter(change_a(), json!({"target": {"immutable": true}}), "the key a");
}

#[test]
fn a_changed_value_in_a_merge() {
    alter(change_a(), json!({"target": {"name": "theirs", "mode": "Merge"}}), "the key a");
}

#[test]
fn a_changed_type() {
    alter(
        json!([{"op": "add", "path": "/type", "value": "example.com/other"}]),
        json!({}),
        "the type",
    );
}

#[test]
fn a_webhook_that_no_dry_run_can_show_causes_one_replacement_and_no_loop() {
    let tenant = Tenant::new();
    let mutator = Mutator::on(&tenant);
    mutator.set(change_a());
    mutator.only_at_creation_of("db");
    let controller = tenant.controller();
    tenant.create(
        "kamussecrets",
        "db",
        with(tenant.sealed(VALUES), json!({"target": {"immutable": true}})),
    );
    controller.wait_reconciles("Altered", 6);
    assert_eq!(controller.metric(&["kamus_secret_writes_total", "replace"]), 1.0);
}

#[test]
fn every_mark_of_ours_removed() {
    let patch = remove(&["/metadata/labels", "/metadata/annotations", "/metadata/ownerReferences"]);
    alter(patch, json!({}), "the owner, the label kamus.soluto.com/managed, the annotation");
}

#[test]
fn a_secret_that_lost_our_label_is_still_repaired_and_updated() {
    let tenant = Tenant::new();
    let mutator = Mutator::on(&tenant);
    mutator.set(remove(&["/metadata/labels"]));
    let _controller = tenant.controller();
    tenant.create("kamussecrets", "db", tenant.sealed(VALUES));
    tenant.wait_message("db", "Altered", "the label kamus.soluto.com/managed");

    tenant.delete("secrets/db");
    tenant.wait_data("db", VALUES);
    tenant.patch("secrets/db", json!({"stringData": {"a": "by hand"}}));
    tenant.wait_data("db", VALUES);
    tenant.patch("kamussecrets/db", tenant.sealed(&[("b", "3")]));
    tenant.wait_data("db", &[("a", "1"), ("b", "3")]);
    tenant.wait_reason("db", "Altered");
}

#[test]
fn what_a_webhook_only_adds_is_no_fault() {
    let tenant = Tenant::new();
    let mutator = Mutator::on(&tenant);
    let paths = ["/data/theirs", "/metadata/annotations/theirs"];
    mutator.set(
        paths.iter().map(|path| json!({"op": "add", "path": path, "value": "RANDOM"})).collect(),
    );
    let mut controller = tenant.controller();
    tenant.create("kamussecrets", "db", tenant.sealed(VALUES));
    tenant.wait_reason("db", "Synced");
    let secret = tenant.get("secrets/db");
    assert!(secret["data"]["a"] == base64("1") && secret["data"]["theirs"].is_string());

    controller.stop();
    tenant.controller().wait_reconciles("Synced", 1);
    assert_eq!(tenant.get("secrets/db"), secret);
    assert_eq!(tenant.events("db"), [""; 0]);
}
