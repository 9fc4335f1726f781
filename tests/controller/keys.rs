//! Several keys, and changes to them.

use serde_json::json;

use crate::support::{Key, Server, Tenant, assert_has, items, text, wait_until};

#[test]
fn values_under_two_keys_sync_and_dropping_one_is_reported_at_that_start() {
    let (tenant, old) = (Tenant::new(), Key::new());
    let values = json!({"a": tenant.encrypt("1"), "b": old.encrypt(&tenant.namespace, "2")});
    tenant.create("kamussecrets", "db", json!({"stringData": values}));
    let both = ["--key", &tenant.key.name(), "--key", &old.name()];
    let mut controller = Server::start(tenant.controller_command().args(both));
    let keys = tenant.wait_reason("db", "Synced")["status"]["keys"].clone();
    assert_eq!(items(&keys).len(), 2);
    let before = tenant.wait_data("db", &[("a", "1"), ("b", "2")]);
    controller.stop();

    let mut controller = tenant.controller();
    let failed = tenant.wait_failure(&controller, "db", "UnknownKey", "stringData.b needs the key");
    assert!(items(&keys).iter().any(|key| crate::support::message(&failed).contains(text(key))));
    controller.stop();

    let _controller = Server::start(tenant.controller_command().args(both));
    tenant.wait_reason("db", "Synced");
    let after = tenant.wait_data("db", &[("a", "1"), ("b", "2")]);
    for field in ["uid", "ownerReferences"] {
        assert_eq!(after["metadata"][field], before["metadata"][field]);
    }
    let mark = text(&after["metadata"]["annotations"]["kamus.soluto.com/mark"]);
    assert!(!mark.contains("lastCopy") && !mark.contains("keys"), "{mark}");
}

#[test]
fn a_line_added_to_the_key_file_syncs_what_was_waiting_for_it() {
    let (tenant, new) = (Tenant::new(), Key::new());
    let _controller = tenant.controller();
    tenant.create(
        "kamussecrets",
        "db",
        json!({"stringData": {"a": new.encrypt(&tenant.namespace, "1")}}),
    );
    tenant.wait_reason("db", "UnknownKey");
    tenant.key.rewrite(format!("{}{}", tenant.key.line, new.line));
    tenant.wait_data("db", &[("a", "1")]);
    tenant.wait_reason("db", "Synced");

    tenant.key.rewrite(&tenant.key.line);
    tenant.wait_reason("db", "UnknownKey");
}

#[test]
fn a_key_file_that_goes_bad_keeps_the_old_keys() {
    let tenant = Tenant::new();
    let controller = tenant.controller().ready();
    let sealed = tenant.sealed(&[("a", "1")]);
    tenant.key.rewrite("half a li");
    let warned =
        wait_until("a warning", || controller.get("/readyz"), |r| r.body.contains("warning"));
    assert_eq!(warned.status, 200);
    assert_has(&warned.body, "stay in use");
    tenant.create("kamussecrets", "db", sealed);
    tenant.wait_data("db", &[("a", "1")]);
    tenant.key.rewrite(&tenant.key.line);
    controller.wait_ready();
}
