use serde_json::{Value, json};

use super::Fleet;
use crate::support::{Tenant, Webhook, wait_until};

#[test]
fn sigkill_during_a_burst() {
    let tenant = Tenant::new();
    let mut fleet = Fleet::new(&tenant);
    let webhook = Webhook::on(&tenant);
    for version in 0..2 {
        let controller = fleet.start_burst(&webhook, 100, version, || tenant.controller());
        drop(controller);
        webhook.release();
    }
    let _controller = tenant.controller();
    fleet.ends_right();
}

#[test]
fn two_controllers_at_once() {
    let tenant = Tenant::new();
    let _both = [tenant.controller().ready(), tenant.controller().ready()];
    let mut fleet = Fleet::new(&tenant);
    (0..Fleet::VERSIONS).for_each(|version| fleet.set_all(20, version));
    fleet.ends_right();
}

#[test]
fn a_quota_that_is_too_small_and_then_raised() {
    let tenant = Tenant::new();
    tenant.create("resourcequotas", "few", json!({"spec": {"hard": {"secrets": "5"}}}));
    tenant.wait("resourcequotas/few", |quota| quota["status"]["used"]["secrets"] == "0");
    let (mut fleet, controller) = (Fleet::new(&tenant), tenant.controller());
    fleet.set_all(10, 0);
    controller.wait_log("the ResourceQuota few");
    tenant.patch("resourcequotas/few", json!({"spec": {"hard": {"secrets": "50"}}}));
    fleet.ends_right();
}

#[test]
fn a_policy_that_echoes_data_leaves_the_last_good_secrets() {
    let tenant = Tenant::new();
    let (mut fleet, controller) = (Fleet::new(&tenant), tenant.controller());
    fleet.set_all(5, 0);
    fleet.wait_right();
    let before = fleet.list("secrets");
    tenant.enforce(
        json!({"expression": "false", "messageExpression": "'echo ' + string(object.data.a)"}),
    );
    fleet.set_all(5, 1);
    fleet.wait_reason("ApiError");
    assert_eq!(fleet.list("secrets"), before);
    assert!(!controller.log().contains("echo"));
    tenant.lift_policy();
    fleet.ends_right();
}

#[test]
fn a_restore_in_either_order() {
    for order in [["secrets", "kamussecrets"], ["kamussecrets", "secrets"]] {
        let tenant = Tenant::new();
        let (mut fleet, _controller) = (Fleet::new(&tenant), tenant.controller());
        fleet.set_all(6, 1);
        fleet.wait_right();
        let backup = order.map(|resource| (resource, fleet.list(resource)));
        tenant.delete("kamussecrets");
        wait_until("the Secrets to go", || fleet.list("secrets"), Vec::is_empty);

        for (resource, objects) in backup {
            for (number, mut object) in objects.into_iter().enumerate() {
                // Some tools keep the owners with their old UIDs, and some drop them.
                for field in
                    ["uid", "resourceVersion", "ownerReferences"].iter().take(2 + number % 2)
                {
                    object["metadata"][field] = Value::Null;
                }
                tenant.plane.try_call("POST", &tenant.path(resource), &object).ok();
            }
        }
        fleet.ends_right();
    }
}

#[test]
fn huge_objects_fill_no_memory_and_starve_no_other_namespace() {
    let (greedy, quiet) = (Tenant::new(), Tenant::new());
    quiet.key.rewrite(&greedy.key.line);
    let huge = json!({"stringData": {"a": greedy.encrypt(vec![b'x'; 700_000])}});
    for number in 0..30 {
        greedy.create("kamussecrets", &format!("huge-{number}"), huge.clone());
    }
    let webhook = Webhook::on(&greedy);
    webhook.hold_after(0);
    let arguments = ["--key", &greedy.key.name(), "--watch-namespace", &quiet.namespace];
    let controller =
        crate::support::Server::start(greedy.controller_command().args(arguments)).ready();

    webhook.wait_held(1);
    quiet.synced("db", &[("a", "1")]);
    assert!(controller.metric(&["kamus_secret_writes_total"]) < 30.0);
    webhook.release();
    controller.wait_reconciles("Synced", 31);
    assert!(controller.peak_memory() < 80, "{} MiB", controller.peak_memory());
    greedy.delete("kamussecrets");
}
