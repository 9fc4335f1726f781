//! `copyTo`, which needs a controller for the whole cluster.

use std::sync::{Arc, LazyLock};

use serde_json::{Value, json};

use crate::support::relay::Relay;
use crate::support::{
    Key, Mutator, Plane, Runner, Server, Tenant, assert_has, kamus, wait_until, with,
};

const VALUES: &[(&str, &str)] = &[("a", "1")];

/// One controller serves the tests that needn't stop it.
static CLUSTER: LazyLock<(Tenant, Server)> = LazyLock::new(|| {
    let home = Tenant::on(Plane::start(&[]));
    let mut command = home.key.kamus("controller --no-public-key --trusted-copy-source trusted");
    let controller = Server::tethered(command.env("KUBECONFIG", home.folder.path("kubeconfig")));
    (home, controller)
});

fn sender(plane: &Arc<Plane>, key: &Key, name: &str) -> Tenant {
    let tenant = Tenant::named(plane.clone(), name);
    tenant.key.rewrite(&key.line);
    tenant.agree("share-with", "*");
    tenant
}

fn shared_sender(name: &str) -> Tenant {
    sender(&CLUSTER.0.plane, &CLUSTER.0.key, name)
}

fn receiver(sender: &Tenant, name: &str) -> Tenant {
    let tenant = Tenant::named(sender.plane.clone(), name);
    tenant.agree("accept-copies-from", sender.namespace.as_str());
    tenant
}

fn copy(sender: &Tenant, to: &[&str]) {
    sender.create("kamussecrets", "ca", with(sender.sealed(VALUES), json!({"copyTo": to})));
}

#[test]
fn a_prefix_that_finds_no_consent_at_all_is_a_warning() {
    let home = shared_sender("unasked");
    let other = Tenant::named(home.plane.clone(), "unasked-1");
    copy(&home, &["unasked-*"]);
    home.wait_event("ca", "Warning NoCopies: It has no copy: copyTo matches 1 namespace(s)");
    let doctor = || {
        let mut doctor = kamus("doctor -n unasked");
        doctor.env("KUBECONFIG", home.plane.file("kubeconfig")).run().stdout
    };
    assert_has(&doctor(), "These ask for copies, and have none: unasked/ca.");

    other.agree("accept-copies-from", "unasked");
    home.wait_message("ca", "Synced", "copied to 1 namespace(s)");
    assert!(!doctor().contains("have none"));
}

#[test]
fn copies_follow_both_ends_and_go_with_their_source() {
    let home = shared_sender("follow");
    let first = receiver(&home, "follow-1");
    copy(&home, &["follow-*"]);
    first.wait_data("ca", VALUES);
    let later = receiver(&home, "follow-2");
    later.wait_data("ca", VALUES);

    first.patch(
        "secrets/ca",
        json!({"metadata": {"labels": {"theirs": "1"}}, "stringData": {"a": "x"}}),
    );
    later.delete("secrets/ca");
    home.wait_event("ca", "Repaired the copy of Secret ca in");
    for values in [VALUES, &[("a", "2")]] {
        later.wait_data("ca", values);
        assert_eq!(first.wait_data("ca", values)["metadata"]["labels"]["theirs"], "1");
        home.patch("kamussecrets/ca", home.sealed(&[("a", "2")]));
    }

    home.patch("kamussecrets/ca", json!({"type": "example.com/other", "target": {"name": "new"}}));
    home.wait_message("ca", "Synced", "copied to 2 namespace(s)");
    assert_eq!(
        (later.get("secrets/ca"), &later.get("secrets/new")["type"]),
        (Value::Null, &json!("example.com/other"))
    );
    home.delete("kamussecrets/ca");
    for tenant in [&home, &first, &later] {
        tenant.wait("secrets/new", Value::is_null);
    }
}

#[test]
fn each_end_must_agree_and_may_withdraw_even_while_decryption_fails() {
    let home = shared_sender("consent");
    home.agree("share-with", Value::Null);
    copy(&home, &["consent-1"]);
    let refused = |cause| home.wait_failure(&CLUSTER.1, "ca", "CopyRefused", cause);
    refused("consent-1 doesn't exist");
    home.wait_data("ca", VALUES);

    let other = Tenant::named(home.plane.clone(), "consent-1");
    refused("share-with of namespace consent");
    home.agree("share-with", "a, consent-1");
    refused("Add consent to its annotation");
    assert!(other.get("secrets/ca").is_null());
    other.agree("accept-copies-from", "cons*");
    other.wait_data("ca", VALUES);

    other.agree("accept-copies-from", Value::Null);
    other.wait("secrets/ca", Value::is_null);
    other.agree("accept-copies-from", "*");
    other.wait_data("ca", VALUES);
    home.wait_reason("ca", "Synced");
    home.patch("kamussecrets/ca", json!({"stringData": {"a": "broken"}, "copyTo": ["elsewhere"]}));
    home.wait_reason("ca", "DecryptFailed");
    assert!(!other.get("secrets/ca").is_null());
    home.agree("share-with", "");
    other.wait("secrets/ca", Value::is_null);
    home.wait("kamussecrets/ca", |source| source["status"]["copies"]["synced"] == 0);
    home.wait_event("ca", "Normal Removed");
}

#[test]
fn a_trusted_source_needs_only_its_own_consent() {
    let home = shared_sender("trusted");
    let other = Tenant::named(home.plane.clone(), "trusted-1");
    copy(&home, &["trusted-1"]);
    other.wait_data("ca", VALUES);
    home.patch("kamussecrets/ca", json!({"copyTo": null}));
    other.wait("secrets/ca", Value::is_null);
    assert!(home.wait_reason("ca", "Synced")["status"]["copies"].is_null());
}

#[test]
fn a_strangers_secret_is_never_touched_and_holds_up_no_other_copy() {
    let home = shared_sender("taken");
    let [taken, denied, free] = ["taken-1", "taken-2", "taken-3"].map(|name| receiver(&home, name));
    let adoptable = json!({"annotations": {"kamus.soluto.com/adopt": "ca"}});
    let theirs =
        taken.create("secrets", "ca", json!({"metadata": adoptable, "stringData": {"x": "y"}}));
    denied.enforce(json!({"expression": "false", "messageExpression": "string(object.data.a)"}));
    copy(&home, &["taken-*"]);

    let failed = home.wait_failure(&CLUSTER.1, "ca", "Conflict", "not 2 of its copies");
    assert_eq!(
        [&failed["status"]["copies"]["synced"], &failed["status"]["copies"]["failed"]],
        [1, 2]
    );
    assert!(!failed["status"].to_string().contains("MQ=="));
    free.wait_data("ca", VALUES);
    home.delete("kamussecrets/ca");
    free.wait("secrets/ca", Value::is_null);
    assert_eq!(taken.get("secrets/ca"), theirs);
}

#[test]
fn a_tenant_gets_no_other_namespaces_value_by_a_copy_or_a_forged_mark() {
    let victim = shared_sender("victim");
    victim.agree("share-with", "friends");
    copy(&victim, &["*"]);
    let original = victim.wait_data("ca", VALUES);

    let thief = shared_sender("thief");
    thief.agree("accept-copies-from", "*");
    let stolen =
        json!({"stringData": victim.get("kamussecrets/ca")["stringData"], "copyTo": ["thief"]});
    thief.create("kamussecrets", "stolen", stolen);
    thief.wait_reason("stolen", "WrongScope");
    let mark = json!({"source": {"namespace": "victim", "name": "ca"}, "secret": {"namespace": "thief", "name": "ca"}});
    let metadata = json!({"labels": {"kamus.soluto.com/managed": "true"}, "annotations": {"kamus.soluto.com/mark": mark.to_string()}});
    thief.create("secrets", "ca", json!({"metadata": metadata}));
    thief.wait("secrets/ca", Value::is_null);

    thief.create(
        "kamussecrets",
        "ca",
        with(thief.sealed(&[("a", "evil")]), json!({"copyTo": ["victim"]})),
    );
    thief.wait_reason("ca", "CopyRefused");
    assert_eq!(victim.get("secrets/ca"), original);
}

#[test]
fn copies_stay_under_keep_and_after_an_orphaning_delete() {
    for (name, choice, policy) in [("keep", "Keep", "Foreground"), ("orphan", "Delete", "Orphan")] {
        let home = shared_sender(name);
        let other = receiver(&home, &format!("{name}-1"));
        copy(&home, &[&other.namespace]);
        home.patch("kamussecrets/ca", json!({"target": {"onDelete": choice}}));
        home.wait_reason("ca", "Synced");
        home.delete(&format!("kamussecrets/ca?propagationPolicy={policy}"));
        home.wait("kamussecrets/ca", Value::is_null);
        other.wait("secrets/ca", |secret| {
            secret["metadata"]["annotations"].to_string().contains(r#"keep\":true"#)
        });
    }
}

#[test]
fn many_copies_stay_small_and_at_rest_and_nothing_is_missed_while_away() {
    let owner = Tenant::on(Plane::start(&[]));
    let home = sender(&owner.plane, &owner.key, "many");
    let annotations = json!({"kamus.soluto.com/accept-copies-from": "many"});
    let add = |number: usize| {
        home.plane.call(
            "POST",
            "/api/v1/namespaces",
            &json!({"metadata": {"name": format!("many-{number}"), "annotations": annotations}}),
        );
    };
    (0..200).for_each(add);
    let relay = Relay::to(&home);
    home.folder.write("kubeconfig", relay.route(&home, &home.folder.read("kubeconfig")));
    let copied =
        |count| home.wait_message("ca", "Synced", &format!("copied to {count} namespace(s)"));
    let calls = |verb: &str| {
        home.plane
            .calls()
            .iter()
            .filter(|call| call.verb == verb && call.resource == "secrets")
            .count()
    };
    let mut controller = home.cluster_controller("");
    copy(&home, &["many-*"]);
    assert!(copied(200)["status"].to_string().len() < 1000);

    relay.cut();
    add(200);
    relay.heal();
    copied(201);
    home.patch("kamussecrets/ca", home.sealed(&[("a", "2")]));
    let status = copied(201)["status"].clone();
    controller.stop();
    assert!(calls("get") < 5, "a copy that is all ours is written without a read");

    let cost = || (calls("get"), home.plane.calls().iter().filter(|call| call.is_write()).count());
    let before = cost();
    let mut controller = home.cluster_controller("");
    controller.wait_reconciles("Synced", 1);
    controller.stop();
    assert_eq!((cost(), &home.get("kamussecrets/ca")["status"]), (before, &status));

    let seventh = "/api/v1/namespaces/many-7/secrets/ca";
    home.plane.call("PATCH", seventh, &json!({"stringData": {"a": "x"}}));
    let mut controller = home.cluster_controller("");
    crate::support::wait_until(
        "a repair",
        || home.plane.get(seventh),
        |secret| secret["data"]["a"] == "Mg==",
    );
    controller.stop();

    home.delete("kamussecrets/ca");
    home.wait("secrets/ca", Value::is_null);
    let controller = home.cluster_controller("--orphan-grace 1s");
    controller.wait_log("201 Secret(s) hold its copies");
    controller.wait_log("Removed what it left");
    assert!(home.plane.list("/api/v1/secrets?fieldSelector=metadata.name=ca").is_empty());
}

#[test]
fn a_controller_for_one_namespace_refuses_to_copy() {
    let tenant = Tenant::new();
    let controller = tenant.controller();
    copy(&tenant, &["*"]);
    tenant.wait_failure(&controller, "ca", "CopyRefused", "--watch-namespace");
    tenant.wait_data("ca", VALUES);
}

#[test]
fn a_copy_that_admission_alters_is_reported_and_mended_with_no_loop() {
    let home = shared_sender("altered");
    let [touched, plain] = ["altered-1", "altered-2"].map(|name| receiver(&home, name));
    let mutator = Mutator::on(&touched);
    mutator.set(json!([
        {"op": "add", "path": "/data/a", "value": "RANDOM"},
        {"op": "remove", "path": "/metadata/annotations"},
    ]));
    copy(&home, &["altered-*"]);
    home.wait_message("ca", "Altered", "Secret altered-1/ca as it was written");
    plain.wait_data("ca", VALUES);
    let altered = touched.get("secrets/ca");
    mutator.wait_retries();
    assert_eq!(touched.get("secrets/ca"), altered);

    mutator.mend();
    home.wait_message("ca", "Synced", "2 namespace");
    touched.wait_data("ca", VALUES);
}

#[test]
fn withdrawn_consent_counts_while_the_manifest_is_invalid() {
    let home = shared_sender("invalid");
    let [first, second] = ["invalid-1", "invalid-2"].map(|name| receiver(&home, name));
    copy(&home, &["invalid-*"]);
    home.wait_message("ca", "Synced", "2 namespace");
    home.patch("kamussecrets/ca", json!({"target": {"name": "Not Valid"}, "copyTo": null}));
    home.wait_reason("ca", "InvalidManifest");

    first.agree("accept-copies-from", Value::Null);
    first.wait("secrets/ca", Value::is_null);
    second.wait_data("ca", VALUES);
    home.agree("share-with", Value::Null);
    second.wait("secrets/ca", Value::is_null);
    home.wait_data("ca", VALUES);
}

#[test]
fn a_copy_that_is_restored_after_its_source_was_seen_to_go_gets_its_grace() {
    let home = shared_sender("restored");
    let team = receiver(&home, "restored-1");
    copy(&home, &["restored-1"]);
    let mut backup = team.wait_data("ca", VALUES);
    home.wait_reason("ca", "Synced");
    home.delete("kamussecrets/ca");
    team.wait("secrets/ca", Value::is_null);
    let is_done = |line: &Value| {
        line["namespace"] == "restored" && line["message"].to_string().contains("Removed")
    };
    wait_until("the clean-up to end", || CLUSTER.1.lines(), |lines| lines.iter().any(is_done));

    backup["metadata"]["resourceVersion"] = Value::Null;
    team.create("secrets", "ca", backup);
    team.wait_event("ca", "Warning Orphaned");
    team.wait_data("ca", VALUES);
}

#[test]
fn a_copy_that_has_grown_large_is_repaired_and_removed_with_no_failure() {
    let home = shared_sender("grown");
    let [large, small] = ["grown-large", "grown-small"].map(|name| receiver(&home, name));
    copy(&home, &["grown-*"]);
    large.wait_data("ca", VALUES);
    let notes = json!({"annotations": {"example.com/notes": "x".repeat(200_000)}});
    large.patch("secrets/ca", json!({"metadata": notes, "stringData": {"a": "edited"}}));
    large.wait_data("ca", VALUES);
    assert!(!home.events("ca").iter().any(|event| event.contains("ApiError")));

    home.delete("kamussecrets/ca");
    for tenant in [large, small] {
        wait_until("the copy to go", || tenant.plane.list(&tenant.path("secrets")), Vec::is_empty);
    }
}
