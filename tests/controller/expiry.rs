use serde_json::json;

use crate::support::clock::Clock;
use crate::support::repo::envelopes;
use crate::support::{Runner, Server, Tenant, assert_has, kamus, wait_until};

#[test]
fn each_event_of_an_expiry_comes_once_on_its_day_and_the_secret_stays() {
    let (tenant, clock) = (Tenant::new(), Clock::new());
    let start = || {
        let mut command = tenant.controller_command();
        Server::start(clock.govern(&mut command).args(["--key", &tenant.key.name()]))
    };
    let expiring_in =
        |days| tenant.key.encrypt(&format!("{} --expires {days}d", tenant.namespace), "1");
    let values = json!({"first": expiring_in(1), "later": expiring_in(9)});
    let day = envelopes(&values.to_string())[0].claims().expires_on.unwrap();
    tenant.create("kamussecrets", "near", json!({"stringData": values}));
    tenant.create("kamussecrets", "far", json!({"stringData": {"a": expiring_in(31)}}));
    let controller = start();
    let [near, far] = ["near", "far"].map(|name| tenant.wait_reason(name, "Synced"));
    assert_eq!(near["status"]["expiresAt"], format!("{day}T00:00:00Z"));
    assert_eq!(
        [&near["status"]["expiry"], &far["status"]["expiry"]],
        [&json!("Expiring"), &json!(null)]
    );
    let secret = tenant.get("secrets/near");

    clock.set_days_ahead(1);
    tenant.wait("kamussecrets/near", |it| it["status"]["expiry"] == "Expired");
    tenant.wait("kamussecrets/far", |it| it["status"]["expiry"] == "Expiring");
    drop(controller);
    let controller = start();
    let gauges =
        || ["Expiring", "Expired"].map(|it| controller.metric(&["kamus_expiring_objects", it]));
    wait_until("the gauges", gauges, |gauges| *gauges == [1.0, 1.0]);
    let events = tenant.events("near");
    assert_eq!((events.len(), tenant.events("far").len()), (2, 1), "{events:?}");
    assert_has(&events[0], &format!("Warning Expiring: The value of first expires on {day}"));
    assert_has(&events[1], &format!("Warning Expired: The value of first expired on {day}"));
    assert_eq!(tenant.writes().iter().filter(|it| it.starts_with("patch")).count(), 4);
    assert_eq!(tenant.get("secrets/near"), secret);

    let mut doctor = kamus(&format!("doctor -n {}", tenant.namespace));
    let report = clock.govern(&mut doctor).env("KUBECONFIG", tenant.plane.file("kubeconfig")).run();
    assert_has(
        &report.stdout,
        &format!("FAULT [expiry] A value expired in: {}/near", tenant.namespace),
    );
    assert_has(&report.stdout, "WARNING [expiry]");

    tenant.patch("kamussecrets/near", tenant.sealed(&[("first", "2"), ("later", "2")]));
    assert_eq!(tenant.wait_reason("near", "Synced")["status"].get("expiresAt"), None);
    wait_until("the gauges", gauges, |gauges| *gauges == [1.0, 0.0]);
}
