use std::collections::HashSet;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;

use parking_lot::Mutex;
use serde_json::{Value, json};

use super::{Fleet, History};
use crate::support::relay::Relay;
use crate::support::{
    Plane, Runner, Server, Tenant, Webhook, api_proxy, assert_has, kamus, wait_for, wait_for_error,
    wait_until, with,
};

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
    let proxy = api_proxy(&tenant, move |request| {
        let path = request.path.split("resourceVersion").next().unwrap().to_owned();
        throttled.lock().insert((path, request.body.clone())).then_some(429)
    });
    let controller = tenant.controller().ready();
    tenant.synced("db", &[("a", "1")]);
    let lists = proxy.received().iter().filter(|request| request.path.contains("limit=")).count();
    assert_eq!(lists, 2 * 2, "a throttled watch listed again");
    assert!(!controller.log().contains("HTTP 429"), "{}", controller.log());
    assert_eq!(tenant.events("db"), [""; 0]);
}

#[test]
fn commands_wait_out_a_429_from_the_api_server_or_the_encryptor() {
    let tenant = Tenant::new();
    let is_first = AtomicBool::new(true);
    let proxy = api_proxy(&tenant, move |_| is_first.swap(false, SeqCst).then_some(429));
    let manifest = json!({"apiVersion": "soluto.com/v1alpha2", "kind": "KamusSecret", "metadata": {"name": "db"}});
    let manifest =
        tenant.folder.write("db.json", with(manifest, tenant.sealed(&[("a", "1")])).to_string());
    let mut diff =
        tenant.key.kamus(&format!("diff -n {} -f {}", tenant.namespace, manifest.display()));
    assert_has(&diff.env("KUBECONFIG", tenant.folder.path("kubeconfig")).run().stdout, "create");
    assert_eq!(proxy.received()[0].path, proxy.received()[1].path);

    let encryptor = Server::start(&mut tenant.key.kamus("encryptor --rate-limit 1"));
    let encrypt = || {
        kamus(&format!("encrypt -n shop -s 1 -u {}", encryptor.url())).run().ok();
        encryptor.metric(&["kamus_api_requests_total", "429"])
    };
    wait_until("a request to be throttled", encrypt, |&count| count > 0.0);
}
