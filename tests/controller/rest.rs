//! Promise 5, counted in the API server's audit log and at the KMS.

use serde_json::json;

use crate::support::aws::Aws;
use crate::support::{Server, Tenant, damage, wait_until};

#[test]
fn a_new_object_costs_two_writes_and_no_read() {
    let tenant = Tenant::new();
    let _controller = tenant.controller().ready();
    tenant.synced("db", &[("a", "1"), ("b", "2")]);
    let writes = wait_until("the audit log", || tenant.writes(), |writes| writes.len() >= 2);
    assert_eq!(writes, ["create secrets", "patch kamussecrets/status"]);
    assert!(
        !tenant.calls().iter().any(|call| call.verb == "get" && call.resource.ends_with("secrets"))
    );
}

#[test]
fn a_restart_costs_no_write_and_only_its_samples_even_with_broken_objects() {
    let (tenant, aws) = (Tenant::new(), Aws::new());
    let key = aws.create_key();
    let start = || Server::start(&mut aws.with_key(tenant.controller_command(), &key));
    let encrypt = || aws.encrypt(&key, &tenant.namespace, "1");
    let objects = [
        ("one", encrypt(), "Synced"),
        ("two", encrypt(), "Synced"),
        ("damaged", damage(&encrypt()), "DecryptFailed"),
        ("foreign", tenant.encrypt("1"), "UnknownKey"),
        ("blocked", encrypt(), "Conflict"),
    ];
    tenant.create("secrets", "blocked", json!({}));
    let mut controller = start().ready();
    for (name, value, reason) in &objects {
        tenant.create("kamussecrets", name, json!({"stringData": {"a": value}}));
        tenant.wait_reason(name, reason);
    }
    let consent = json!({"annotations": {"kamus.soluto.com/allow-merge": "merged"}});
    tenant.create("secrets", "theirs", json!({"metadata": consent}));
    let target = json!({"name": "theirs", "mode": "Merge"});
    tenant.create(
        "kamussecrets",
        "merged",
        json!({"stringData": {"a": encrypt()}, "templates": {"b": "<%= a %>"}, "target": target}),
    );
    tenant.wait_reason("merged", "Synced");
    controller.stop();
    let cost = || (tenant.writes(), aws.unwraps_of_values());
    let before = cost();

    let mut controller = start().ready();
    for (reason, count) in [("Synced", 3), ("DecryptFailed", 1), ("UnknownKey", 1), ("Conflict", 3)]
    {
        controller.wait_reconciles(reason, count);
    }
    // One for the key that three objects use, and one for the damaged value.
    let before = (before.0, before.1 + 2);
    wait_until("the samples", cost, |cost| cost.1 >= before.1);
    assert_eq!(cost(), before);

    // The count can rise: this annotation forces a decrypt.
    let forced = json!({"metadata": {"annotations": {"kamus.soluto.com/reconcile": "now"}}});
    ["one", "two"]
        .iter()
        .for_each(|name| drop(tenant.patch(&format!("kamussecrets/{name}"), forced.clone())));
    wait_until("an unwrap", || aws.unwraps_of_values(), |&unwraps| unwraps > before.1);
    controller.stop();
}

#[test]
fn with_only_a_role_it_makes_no_cluster_wide_call() {
    let tenant = Tenant::new();
    tenant.run_without("delete", "secrets");
    let _controller = tenant.controller().ready();
    tenant.synced("db", &[("a", "1")]);
    let user = format!("system:serviceaccount:{}:limited", tenant.namespace);
    let calls: Vec<_> = tenant.plane.calls().into_iter().filter(|call| call.user == user).collect();
    assert!(calls.iter().any(|call| call.verb == "list"));
    for call in calls {
        assert!(
            call.namespace == tenant.namespace || call.resource.starts_with("self"),
            "{call:?}"
        );
    }
}
