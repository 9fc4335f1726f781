//! `target.mode: Merge`.

use serde_json::{Value, json};

use crate::support::{Runner, Server, Tenant, message, with};

fn theirs(tenant: &Tenant, allowed: &str) -> Value {
    let metadata = json!({"annotations": {"kamus.soluto.com/allow-merge": allowed}, "labels": {"app": "argo"}});
    tenant.create("secrets", "argo", json!({"metadata": metadata, "stringData": {"theirs": "0"}}))
}

fn merge(tenant: &Tenant, name: &str, values: &[(&str, &str)]) {
    let fields =
        json!({"metadata": {"labels": {"ours": "1"}}, "target": {"name": "argo", "mode": "Merge"}});
    tenant.create("kamussecrets", name, with(tenant.sealed(values), fields));
}

fn content(secret: &Value) -> Value {
    let metadata = &secret["metadata"];
    json!([
        secret["data"],
        metadata["labels"],
        metadata["annotations"],
        metadata["ownerReferences"],
        metadata["uid"]
    ])
}

#[test]
fn two_sources_merge_are_repaired_and_leave_no_trace() {
    let tenant = Tenant::new();
    let _controller = tenant.controller();
    let before = theirs(&tenant, "one, two");
    merge(&tenant, "one", &[("a", "1"), ("gone", "1")]);
    merge(&tenant, "two", &[("b", "2")]);
    tenant.wait_data("argo", &[("a", "1"), ("b", "2"), ("gone", "1"), ("theirs", "0")]);

    tenant.patch("kamussecrets/one", json!({"stringData": {"gone": null}}));
    tenant.patch(
        "secrets/argo",
        json!({"data": {"b": null}, "stringData": {"a": "x", "theirs": "9"}}),
    );
    tenant.wait_data("argo", &[("a", "1"), ("b", "2"), ("theirs", "9")]);

    for name in ["one", "two"] {
        let version = || tenant.get("secrets/argo")["metadata"]["resourceVersion"].clone();
        tenant.wait(&format!("kamussecrets/{name}"), |source| {
            source["status"]["secret"]["resourceVersion"] == version()
        });
    }
    tenant.delete("kamussecrets/one");
    tenant.wait_data("argo", &[("b", "2"), ("theirs", "9")]);
    tenant.patch(
        "secrets/argo",
        json!({"metadata": {"annotations": {"kamus.soluto.com/merged": null}}}),
    );
    tenant.wait("secrets/argo", |secret| {
        secret["metadata"]["annotations"].to_string().contains("/merged")
    });
    tenant.delete("kamussecrets/two");
    let after = tenant.wait_data("argo", &[("theirs", "9")]);
    assert_eq!(content(&after), content(&with(before, json!({"data": after["data"]}))));
}

#[test]
fn it_needs_consent_and_withdrawing_that_takes_the_keys_out() {
    let tenant = Tenant::new();
    let controller = tenant.controller();
    merge(&tenant, "one", &[("a", "1")]);
    tenant.wait_failure(&controller, "one", "Conflict", "doesn't exist");
    let before = theirs(&tenant, "other");
    let failed = tenant.wait_failure(&controller, "one", "Conflict", "allow-merge=other,one");
    assert_eq!(tenant.get("secrets/argo"), before);

    tenant.plane.tool("kubectl", message(&failed).split_once("run: kubectl").unwrap().1).run().ok();
    tenant.wait_data("argo", &[("a", "1"), ("theirs", "0")]);
    tenant.patch("kamussecrets/one", json!({"stringData": {"a": "broken"}}));
    tenant.wait_reason("one", "DecryptFailed");
    tenant.patch(
        "secrets/argo",
        json!({"metadata": {"annotations": before["metadata"]["annotations"]}}),
    );
    assert_eq!(content(&tenant.wait_data("argo", &[("theirs", "0")])), content(&before));
}

#[test]
fn no_key_and_no_secret_of_anothers_is_touched() {
    let tenant = Tenant::new();
    let controller = tenant.controller();
    theirs(&tenant, "one,two,three");
    merge(&tenant, "one", &[("a", "1")]);
    let before = tenant.wait_data("argo", &[("a", "1"), ("theirs", "0")]);
    for (name, key) in [("two", "theirs"), ("three", "a")] {
        merge(&tenant, name, &[(key, "x"), ("new", "x")]);
        tenant.wait_failure(&controller, name, "Conflict", &format!("there or here: {key}"));
        tenant.delete(&format!("kamussecrets/{name}"));
    }

    tenant.synced("owned", &[("a", "1")]);
    let owned = tenant.patch(
        "secrets/owned",
        json!({"metadata": {"annotations": {"kamus.soluto.com/allow-merge": "late"}}}),
    );
    let fields = json!({"target": {"name": "owned", "mode": "Merge"}});
    tenant.create("kamussecrets", "late", with(tenant.sealed(&[("b", "2")]), fields));
    tenant.wait_failure(&controller, "late", "Conflict", "belongs to a KamusSecret");
    let (writes, conflicts) =
        (tenant.writes(), controller.metric(&["kamus_reconciles_total", "Conflict"]));
    controller.wait_reconciles("Conflict", conflicts as usize + 2);
    assert_eq!([tenant.get("secrets/argo"), tenant.get("secrets/owned")], [before, owned]);
    let of_secrets =
        |writes: Vec<String>| writes.iter().filter(|write| write.ends_with(" secrets")).count();
    assert_eq!(of_secrets(tenant.writes()), of_secrets(writes));
}

#[test]
fn keys_stay_under_keep_and_after_an_orphaning_delete() {
    let tenant = Tenant::new();
    let controller = tenant.controller();
    theirs(&tenant, "kept,orphaned,plain");
    for name in ["kept", "orphaned", "plain"] {
        merge(&tenant, name, &[(name, "1")]);
        tenant.wait_reason(name, "Synced");
    }
    tenant.patch("kamussecrets/kept", json!({"target": {"onDelete": "Keep"}}));
    tenant.wait_reason("kept", "Synced");
    tenant.delete("kamussecrets/kept");
    tenant.delete("kamussecrets/orphaned?propagationPolicy=Orphan");
    controller.wait_log("Kept what it left");
    tenant.delete("kamussecrets/plain");
    tenant.wait_data("argo", &[("kept", "1"), ("orphaned", "1"), ("theirs", "0")]);

    merge(&tenant, "kept", &[("kept", "2")]);
    tenant.wait_data("argo", &[("kept", "2"), ("orphaned", "1"), ("theirs", "0")]);
}

#[test]
fn keys_of_a_source_that_went_unseen_are_reported_and_go_after_the_grace() {
    let tenant = Tenant::new();
    let start = |grace| {
        Server::start(tenant.controller_command().args([
            "--key",
            &tenant.key.name(),
            "--orphan-grace",
            grace,
        ]))
    };
    let before = theirs(&tenant, "one");
    merge(&tenant, "one", &[("a", "1")]);
    let mut controller = start("1h");
    tenant.wait_reason("one", "Synced");
    controller.stop();
    tenant.delete("kamussecrets/one");

    let mut patient = start("1h");
    tenant.wait_event("argo", "Warning Orphaned: KamusSecret");
    patient.stop();
    tenant.wait_data("argo", &[("a", "1"), ("theirs", "0")]);

    let _controller = start("1s");
    assert_eq!(content(&tenant.wait_data("argo", &[("theirs", "0")])), content(&before));
}

/// `one` and `two` merge into the Secret `shared`.
fn two_mergers(tenant: &Tenant) {
    let consent = json!({"annotations": {"kamus.soluto.com/allow-merge": "one,two"}});
    tenant.create("secrets", "shared", json!({"metadata": consent}));
    for name in ["one", "two"] {
        let target = json!({"target": {"name": "shared", "mode": "Merge"}});
        tenant.create("kamussecrets", name, with(tenant.sealed(&[(name, "1")]), target));
        tenant.wait_reason(name, "Synced");
    }
}

#[test]
fn two_mergers_both_recover_from_a_lost_annotation() {
    let tenant = Tenant::new();
    let _controller = tenant.controller();
    two_mergers(&tenant);
    tenant.patch(
        "secrets/shared",
        json!({"metadata": {"annotations": {"kamus.soluto.com/merged": null}}}),
    );
    tenant.wait("secrets/shared", |secret| {
        let record = secret["metadata"]["annotations"]["kamus.soluto.com/merged"].to_string();
        record.contains("one") && record.contains("two")
    });
    tenant.delete("kamussecrets");
    tenant.wait_data("shared", &[]);
}

#[test]
fn keys_that_an_immutable_secret_will_not_give_back_are_reported_once() {
    let tenant = Tenant::new();
    let _controller = tenant.controller();
    two_mergers(&tenant);
    let consent = json!({"annotations": {"kamus.soluto.com/allow-merge": "one"}});
    tenant.patch("secrets/shared", json!({"immutable": true, "metadata": consent}));
    tenant.delete("kamussecrets/one");
    tenant.wait("secrets/shared", |secret| secret["metadata"]["labels"].is_null());
    for name in ["one", "two"] {
        tenant.wait_event("shared", &format!("Make it again without these: {name}."));
    }
    assert_eq!(tenant.events("shared").len(), 2);
    assert!(!tenant.events("two").iter().any(|event| event.contains("Removed")));
}
