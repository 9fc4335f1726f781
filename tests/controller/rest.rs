//! Promise 5, counted in the API server's audit log and at the KMS.

use serde_json::json;

use crate::support::aws::Aws;
use crate::support::{Runner, Server, Tenant, damage, wait_until};

/// Stops the controller, and waits until the audit log has all of its calls: a later one is there.
fn finish(tenant: &Tenant, mut controller: Server) {
    controller.stop();
    let markers = || tenant.calls().iter().filter(|call| call.resource == "limitranges").count();
    let before = markers();
    let mut list =
        tenant.plane.tool("kubectl", &format!("get limitranges -n {}", tenant.namespace));
    list.args(["--token", &tenant.token("default", &[])]).run();
    wait_until("the audit log", markers, |count| *count > before);
}

#[test]
fn a_new_object_costs_two_writes_and_no_read() {
    let tenant = Tenant::new();
    let controller = tenant.controller().ready();
    tenant.synced("db", &[("a", "1"), ("b", "2")]);
    finish(&tenant, controller);
    assert_eq!(tenant.writes(), ["create secrets", "patch kamussecrets/status"]);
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
    let controller = start().ready();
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
    finish(&tenant, controller);
    let cost = || (tenant.writes(), aws.unwraps_of_values());
    let before = cost();

    let controller = start().ready();
    for (reason, count) in [("Synced", 3), ("DecryptFailed", 1), ("UnknownKey", 1), ("Conflict", 3)]
    {
        controller.wait_reconciles(reason, count);
    }
    // One for the key that three objects use, and one for the damaged value.
    let before = (before.0, before.1 + 2);
    wait_until("the samples", cost, |cost| cost.1 >= before.1);
    finish(&tenant, controller);
    assert_eq!(cost(), before);

    let _controller = start().ready();
    let unwraps = || aws.unwraps_of_values();
    let sampled = wait_until("the samples", unwraps, |count| *count >= before.1 + 2);
    let forced = json!({"metadata": {"annotations": {"kamus.soluto.com/reconcile": "now"}}});
    for name in ["one", "two"] {
        tenant.patch(&format!("kamussecrets/{name}"), forced.clone());
    }
    wait_until("a forced decrypt", unwraps, |count| *count > sampled);
}

#[test]
fn a_backlog_that_outgrows_the_cache_is_read_by_pages() {
    let tenant = Tenant::new();
    let fields = tenant.sealed(&[("a", "1")]);
    for number in 0..600 {
        tenant.create("kamussecrets", &format!("db-{number}"), fields.clone());
    }
    // The cache then holds about 150 of them.
    let controller = Server::start(tenant.controller_command().args([
        "--key",
        &tenant.key.name(),
        "--memory-limit",
        "8Mi",
    ]));
    controller.wait_reconciles("Synced", 600);
    finish(&tenant, controller);
    let calls = tenant.calls();
    let reads = calls.iter().filter(|call| call.verb == "get" && call.resource == "kamussecrets");
    let reads = reads.count();
    assert!((1..150).contains(&reads), "{reads}");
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
