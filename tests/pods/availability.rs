//! Pods that are replaced, or killed.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicBool, Ordering};

use reqwest::blocking::Client;
use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};

use crate::release::{DECRYPTOR, Release, process_of};
use crate::support::{in_parallel, text, wait_until};

const APIS: [&str; 2] = ["encryptor", "decryptor"];

#[test]
fn no_request_fails_during_a_rolling_upgrade() {
    let release =
        Release::install(&format!("{DECRYPTOR} --set autoscale.enabled=false,replicaCount=2"));
    let tenant = release.tenant();
    let token = tenant.token("api", &[]);
    let [encryptor, decryptor] = APIS.map(|api| release.service(api));
    let round_trip = |client: &Client| {
        let request = json!({"data": "1", "namespace": tenant.namespace, "service-account": "api"});
        let encrypt = client.post(format!("http://{encryptor}/api/v1/encrypt")).json(&request);
        let request = json!({"data": encrypt.send()?.error_for_status()?.text()?});
        let decrypt = client.post(format!("http://{decryptor}/api/v1/decrypt")).json(&request);
        decrypt.bearer_auth(&token).send()?.error_for_status()?.text()
    };
    let old: Vec<_> = APIS.iter().flat_map(|api| release.pods(api)).collect();
    assert_eq!(old.iter().filter_map(process_of).count(), 4);

    let is_done = AtomicBool::new(false);
    // One client keeps its connections, and the other makes one for each request.
    let load = |idle_connections: usize| {
        let client = Client::builder().no_proxy().tls_certs_only([]).retry(reqwest::retry::never());
        let client = client.pool_max_idle_per_host(idle_connections).build().unwrap();
        let mut results = BTreeSet::new();
        while !is_done.load(Ordering::Relaxed) {
            results.insert(round_trip(&client).map_err(|error| format!("{error:?}")));
        }
        results
    };
    let results = std::thread::scope(|scope| {
        let upgrade = scope.spawn(|| {
            release.upgrade("--reuse-values --set pod.annotations.revision=second");
            wait_until(
                "the old pods to end",
                || old.iter().filter_map(process_of).count(),
                |&left| left == 0,
            );
        });
        let clients = scope.spawn(|| in_parallel(2, load));
        let upgraded = upgrade.join();
        is_done.store(true, Ordering::Relaxed);
        upgraded.and(clients.join()).unwrap()
    });
    assert_eq!(results, vec![BTreeSet::from([Ok("1".to_owned())]); 2]);
}

#[test]
fn a_change_made_while_the_killed_leader_still_holds_the_lease_is_synced_by_the_next() {
    let release = Release::install(
        "--set controller.replicas=2,encryptor.enabled=false,decryptor.enabled=false",
    );
    let tenant = release.tenant();
    tenant.synced("db", &[("a", "1")]);
    let untouched = tenant.synced("other", &[("a", "1")]);
    let holder = || release.home.get("leases/kamus-controller")["spec"]["holderIdentity"].clone();
    let first = holder();
    let leads = |pod: &&Value| text(&first).starts_with(text(&pod["metadata"]["name"]));
    let leader = release.pods("controller").iter().find(leads).and_then(process_of).unwrap();

    kill_process(Pid::from_raw(leader as i32).unwrap(), Signal::KILL).unwrap();
    tenant.patch("kamussecrets/db", tenant.sealed(&[("a", "2")]));
    tenant.wait_data("db", &[("a", "2")]);
    assert_ne!(holder(), first);
    assert_eq!(tenant.get("secrets/other"), untouched);
}
