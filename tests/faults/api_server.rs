use std::collections::HashSet;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;

use parking_lot::Mutex;
use serde_json::Value;

use super::{Fleet, History};
use crate::support::relay::Relay;
use crate::support::{Plane, Tenant, Webhook, api_proxy, wait_for, wait_for_error, wait_until};

#[test]
fn the_api_server_restarts_during_a_burst() {
    let tenant = Tenant::on(Plane::start(&[]));
    let (mut fleet, mut controller) = (Fleet::new(&tenant), tenant.controller().ready());
    let webhook = Webhook::on(&tenant);
    fleet.start_burst(&webhook, 50, 0, || ());
    tenant.plane.restart();
    let ask = || tenant.plane.try_call("GET", &tenant.path("kamussecrets"), &Value::Null);
    wait_for_error("it to go down", ask);
    controller.wait_unready("Cannot");
    webhook.release();
    wait_for("it to come back", ask);

    fleet.history = History::record(&tenant);
    fleet.wait_right();
    fleet.set_all(50, 1);
    fleet.ends_right();
    controller.wait_ready();
    assert!(controller.is_running());
}

#[test]
fn a_watch_hangs() {
    let tenant = Tenant::new();
    let relay = Relay::to(&tenant);
    tenant.folder.write("kubeconfig", relay.route(&tenant, &tenant.folder.read("kubeconfig")));
    let (mut fleet, controller) = (Fleet::new(&tenant), tenant.controller().ready());
    // Held writes fill its pool with connections, and all of those will hang too.
    let webhook = Webhook::on(&tenant);
    webhook.hold_after(0);
    fleet.set_all(16, 0);
    webhook.wait_held(16);
    webhook.release();
    fleet.wait_right();

    relay.hang();
    fleet.set(0, 1);
    tenant.delete("secrets/db-1");
    controller.wait_log("did not answer in time");
    fleet.ends_right();
}

#[test]
fn a_watch_expires() {
    let (tenant, expired) = (Tenant::new(), Arc::new(AtomicBool::new(false)));
    let is_expired = expired.clone();
    let proxy = api_proxy(&tenant, move |request| {
        (is_expired.load(SeqCst) && request.path.contains("watch=true")).then_some(410)
    });
    let (mut fleet, controller) = (Fleet::new(&tenant), tenant.controller().ready());
    fleet.set_all(5, 0);
    fleet.wait_right();

    expired.store(true, SeqCst);
    let lists =
        || proxy.received().iter().filter(|request| request.path.contains("limit=")).count();
    wait_until("new lists", lists, |&count| count >= 4);
    fleet.set(0, 1);
    tenant.delete("secrets/db-1");
    fleet.ends_right();
    assert!(!controller.log().contains("ERROR"), "an expired watch is no fault");
}

#[test]
fn each_request_is_throttled_once() {
    let tenant = Tenant::new();
    let throttled = Mutex::new(HashSet::new());
    let _proxy = api_proxy(&tenant, move |request| {
        let is_first = throttled.lock().insert((request.path.clone(), request.body.clone()));
        (is_first && !request.path.contains("watch=true")).then_some(429)
    });
    let controller = tenant.controller().ready();
    tenant.synced("db", &[("a", "1")]);
    assert!(!controller.log().contains("HTTP 429"), "{}", controller.log());
    assert_eq!(tenant.events("db"), [""; 0]);
}
