//! A Secret that could not be made again outlives its KamusSecret.

use serde_json::{Value, json};

use crate::support::old::{OldKey, owned_by};
use crate::support::vault::Vault;
use crate::support::{
    Key, Plane, Runner, Server, Tenant, assert_has, condition, kamus, wait_until, with,
};

const VALUES: &[(&str, &str)] = &[("a", "1")];

#[track_caller]
fn wait_loss(tenant: &Tenant, name: &str, is_lost: bool) -> Value {
    let matches = |object: &Value| condition(object, "Decryptable").is_null() != is_lost;
    tenant.wait(&format!("kamussecrets/{name}"), matches)
}

fn is_owned(tenant: &Tenant, name: &str) -> bool {
    tenant.get(&format!("secrets/{name}"))["metadata"]["ownerReferences"][0]["blockOwnerDeletion"]
        == true
}

/// The garbage collector and the controller have passed an earlier deletion once they pass this one.
fn wait_for_deletions(home: &Tenant, jobs: &Tenant) {
    home.create("kamussecrets", "marker", json!({"copyTo": [jobs.namespace]}));
    jobs.wait("secrets/marker", |it| !it.is_null());
    home.delete("kamussecrets/marker");
    [home, jobs].iter().for_each(|tenant| drop(tenant.wait("secrets/marker", Value::is_null)));
}

#[test]
fn a_prune_under_a_lost_key_takes_no_secret_no_copy_and_no_merged_key() {
    let (vault, home) = (Vault::new(), Tenant::on(Plane::start(&[])));
    let jobs = Tenant::on(home.plane.clone());
    home.agree("share-with", "*");
    jobs.agree("accept-copies-from", home.namespace.as_str());
    let mut command = vault.with_key(kamus("controller --no-public-key --sample-interval 2s"));
    let _controller = Server::start(command.env("KUBECONFIG", home.folder.path("kubeconfig")));
    let consent = json!({"annotations": {"kamus.soluto.com/allow-merge": "extra"}});
    home.create("secrets", "theirs", json!({"metadata": consent}));
    let sealed = json!({"stringData": {"a": vault.encrypt(&home.namespace, "1")}});
    let objects = [
        ("db", with(sealed.clone(), json!({"copyTo": [jobs.namespace]}))),
        ("extra", with(sealed, json!({"target": {"name": "theirs", "mode": "Merge"}}))),
    ];
    let apply = || {
        objects.iter().for_each(|(name, it)| drop(home.create("kamussecrets", name, it.clone())))
    };
    let prune =
        || objects.iter().for_each(|(name, _)| home.delete(&format!("kamussecrets/{name}")));
    let wait_all = |is_lost| {
        for (name, _) in &objects {
            wait_loss(&home, name, is_lost);
            home.wait_reason(name, "Synced");
        }
    };
    let data = || {
        [(&home, "db"), (&jobs, "db"), (&home, "theirs")]
            .map(|(at, name)| at.get(&format!("secrets/{name}"))["data"].clone())
    };
    apply();
    wait_all(false);
    let before = data();
    assert!(is_owned(&home, "db") && before.iter().all(|data| data["a"] == "MQ=="));

    // It stays Ready through the marking, and through its undoing.
    let backup = vault.destroy_key();
    wait_all(true);
    assert!(!is_owned(&home, "db"));
    home.wait_event("db", "it stays if this KamusSecret is deleted");
    vault.restore_key(&backup);
    wait_all(false);
    assert!(is_owned(&home, "db"));
    assert_eq!(home.events("db").len(), 2, "{:?}", home.events("db"));

    vault.destroy_key();
    wait_all(true);
    // As `kubectl replace --force` does, and then a prune.
    for is_replaced in [true, false] {
        prune();
        wait_for_deletions(&home, &jobs);
        assert_eq!(data(), before);
        if is_replaced {
            apply();
            objects.iter().for_each(|(name, _)| drop(wait_loss(&home, name, true)));
        }
    }
    let doctor = kamus("doctor").env("KUBECONFIG", home.plane.file("kubeconfig")).run().stdout;
    assert_has(&doctor, "These Secrets stayed, as the last copy");

    vault.restore_key(&backup);
    apply();
    wait_all(false);
    assert!(is_owned(&home, "db"));
    prune();
    wait_until("all to go", data, |data| data.iter().all(Value::is_null));
}

#[test]
fn a_removed_key_counts_whatever_else_ails_the_object_and_a_foreign_value_does_not() {
    let tenant = Tenant::new();
    let controller = tenant.controller();
    let foreign = json!({"stringData": {"b": Key::new().encrypt(&tenant.namespace, "2")}});
    let edits = [
        ("plain", json!({}), "Synced"),
        ("suspended", json!({"suspend": true}), "Suspended"),
        ("invalid", json!({"stringData": {"b": 1}}), "InvalidManifest"),
        ("foreign", foreign, "UnknownKey"),
    ];
    for (name, edit, reason) in &edits {
        let secret = tenant.synced(name, VALUES);
        tenant.patch(&format!("kamussecrets/{name}"), edit.clone());
        assert!(condition(&tenant.wait_reason(name, reason), "Decryptable").is_null());
        assert_eq!(tenant.get(&format!("secrets/{name}")), secret);
    }

    for (key, is_lost) in [(&Key::new().line, true), (&tenant.key.line, false)] {
        tenant.key.rewrite(key);
        for (name, ..) in &edits {
            wait_loss(&tenant, name, is_lost);
            assert_eq!(is_owned(&tenant, name), !is_lost, "{name}");
        }
        let count = || controller.metric(&["kamus_undecryptable_objects"]);
        wait_until("the gauge", count, |&count| count == if is_lost { 4.0 } else { 0.0 });
    }
}

#[test]
fn no_new_manifest_drops_a_key_of_a_last_copy() {
    let tenant = Tenant::new();
    let _controller = tenant.controller();
    let both = [("p", "1"), ("q", "2")];
    let names = ["edited", "replaced"];
    names.iter().for_each(|name| drop(tenant.synced(name, &both)));
    tenant.key.rewrite(Key::new().line);
    names.iter().for_each(|name| drop(wait_loss(&tenant, name, true)));

    let sealed = |value| tenant.key.encrypt(&tenant.namespace, value);
    tenant.patch("kamussecrets/edited", json!({"stringData": {"p": sealed("3"), "q": null}}));
    tenant.delete("kamussecrets/replaced");
    tenant.create("kamussecrets", "replaced", json!({"stringData": {"p": sealed("3")}}));
    for name in names {
        assert_has(&tenant.wait_reason(name, "Conflict").to_string(), "if they are unused: q");
        tenant.wait_data(name, &both);
        assert!(!is_owned(&tenant, name));
    }

    tenant.patch("kamussecrets/edited", json!({"stringData": {"q": sealed("2")}}));
    tenant.wait_data("edited", &[("p", "3"), ("q", "2")]);
    tenant.patch("secrets/replaced", json!({"data": {"q": null}}));
    tenant.wait_data("replaced", &[("p", "3")]);
    assert!(names.iter().all(|name| is_owned(&tenant, name)));
}

#[test]
fn a_secret_that_kamus_made_stays_while_its_old_key_is_missing() {
    let tenant = Tenant::new();
    let value = OldKey::new().encrypt(&tenant.namespace, "api", "1");
    let source = tenant.create("kamussecrets", "db", json!({"stringData": {"a": value}}));
    tenant.create(
        "secrets",
        "db",
        json!({"metadata": owned_by(&source), "stringData": {"a": "1"}}),
    );
    let _controller = tenant.controller();
    wait_loss(&tenant, "db", true);
    assert!(tenant.wait_data("db", VALUES)["metadata"]["ownerReferences"].is_null());
}
