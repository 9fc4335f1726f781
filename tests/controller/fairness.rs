//! The controller's memory and its turns are shared between namespaces.

use serde_json::{Value, json};

use crate::support::{Server, Tenant, Webhook, items, text, with};

/// How many reconciles one namespace may run at once.
const WORKERS: usize = 16;

/// Two tenants with one controller. A webhook holds every write of the first.
fn neighbours() -> (Tenant, Webhook, Tenant, Server) {
    let stuck = Tenant::new();
    let other = Tenant::new();
    other.key.rewrite(&stuck.key.line);
    let webhook = Webhook::on(&stuck);
    webhook.hold_after(0);
    let controller = start(&stuck, &["--watch-namespace", &other.namespace]).ready();
    (stuck, webhook, other, controller)
}

fn start(tenant: &Tenant, flags: &[&str]) -> Server {
    Server::start(tenant.controller_command().args(["--key", &tenant.key.name()]).args(flags))
}

fn create_many(tenant: &Tenant, count: usize, fields: &Value) {
    for number in 0..count {
        tenant.create("kamussecrets", &format!("many-{number}"), fields.clone());
    }
}

#[test]
fn a_hung_webhook_holds_up_only_its_own_namespace() {
    let (stuck, webhook, other, _controller) = neighbours();
    let value = "x".repeat(13_000);
    create_many(&stuck, WORKERS + 4, &stuck.sealed(&[("a", &value)]));
    webhook.wait_held(WORKERS);

    other.synced("db", &[("a", &value)]);
    assert_eq!(webhook.held(), WORKERS, "it waited until a held write timed out");
}

#[test]
fn small_manifests_with_large_results_run_one_at_a_time_in_their_namespace() {
    let (stuck, webhook, other, controller) = neighbours();
    create_many(&stuck, 6, &stuck.sealed_to_expand());
    webhook.wait_held(1);

    other.create("kamussecrets", "db", other.sealed_to_expand());
    other.wait_reason("db", "Synced");
    assert_eq!(webhook.held(), 1);
    webhook.release();
    controller.wait_objects("Synced", 7);
}

#[test]
fn an_edit_and_a_new_object_go_ahead_of_a_first_sync() {
    const BACKLOG: usize = 300;
    let tenant = Tenant::new();
    let mut controller = tenant.controller();
    tenant.synced("edited", &[("a", "1")]);
    controller.stop();
    let fields = tenant.sealed(&[("a", "2")]);
    create_many(&tenant, BACKLOG, &fields);

    let webhook = Webhook::on(&tenant);
    webhook.hold_after(0);
    let controller = tenant.controller().ready();
    webhook.wait_held(WORKERS);
    tenant.patch("kamussecrets/edited", fields.clone());
    tenant.create("kamussecrets", "new", fields);
    webhook.release();
    controller.wait_objects("Synced", BACKLOG + 2);

    // With one etcd, resourceVersions give the order of the writes.
    let version = |secret: &Value| text(&secret["metadata"]["resourceVersion"]).parse::<u64>();
    let all = tenant.get("secrets");
    for name in ["edited", "new"] {
        let own = version(&tenant.wait_data(name, &[("a", "2")])).unwrap();
        let ahead = items(&all["items"]).iter().filter(|other| version(other).unwrap() < own);
        let ahead = ahead.count();
        assert!(ahead < BACKLOG / 2, "{name} waited for {ahead} others");
    }
}

#[test]
fn a_small_merge_into_a_large_secret_gets_the_memory_that_it_needs() {
    let tenant = Tenant::new();
    let large = "x".repeat(900_000);
    let consent = json!({"annotations": {"kamus.soluto.com/allow-merge": "db"}});
    tenant.create("secrets", "theirs", json!({"metadata": consent, "stringData": {"big": large}}));
    let _controller = tenant.controller();

    let target = json!({"target": {"name": "theirs", "mode": "Merge"}});
    tenant.create("kamussecrets", "db", with(tenant.sealed(&[("a", "1")]), target));
    tenant.wait_reason("db", "Synced");
    tenant.wait_data("theirs", &[("a", "1"), ("big", &large)]);
    assert!(!tenant.events("db").iter().any(|event| event.starts_with("Warning")));

    tenant.delete("kamussecrets/db");
    tenant.wait_data("theirs", &[("big", &large)]);
}

#[test]
fn an_object_that_cannot_be_read_again_says_why_and_recovers() {
    let tenant = Tenant::new();
    tenant.run_without("get", "kamussecrets");
    // Under this limit, the manifest is too large to keep from its watch event.
    let controller = start(&tenant, &["--memory-limit", "8Mi"]);
    let value = "x".repeat(500_000);
    tenant.create("kamussecrets", "db", tenant.sealed(&[("a", &value)]));
    tenant.wait_failure(&controller, "db", "Forbidden", "may not get kamussecrets");

    tenant.grant_all();
    tenant.wait_reason("db", "Synced");
    tenant.wait_data("db", &[("a", &value)]);
}

#[test]
fn a_server_near_its_memory_limit_warns_and_stays_ready() {
    let tenant = Tenant::new();
    let roomy = start(&tenant, &["--memory-limit", "1Gi"]);
    let tight = start(&tenant, &["--memory-limit", "1Mi"]);
    tight.wait_log("Over 5/8 of the memory limit of 1Mi is in use");
    let readiness = tight.get("/readyz");
    assert!(readiness.status == 200 && readiness.body.contains("memory limit"), "{readiness:?}");
    assert_eq!(tight.metric(&["kamus_memory_limit_bytes"]), f64::from(1 << 20));
    assert!(tight.metric(&["kamus_memory_used_bytes"]) > f64::from(1 << 20));
    assert_eq!(roomy.get("/readyz").body, "ok\n");
}
