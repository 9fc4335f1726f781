//! Staged restarts, with many workloads on one Secret.

use std::time::Duration;

use serde_json::{Value, json};

use crate::cluster::Bench;
use crate::row;
use crate::support::{Plane, Server, Tenant, wait_until};

const WORKLOADS: usize = 2000;
const OTHER_PODS: usize = 10_000;

fn deployment(name: &str, replicas: u32) -> Value {
    let labels = json!({"app": name});
    let container =
        json!({"name": "app", "image": "app", "envFrom": [{"secretRef": {"name": "db"}}]});
    let template = json!({"metadata": {"labels": labels}, "spec": {"containers": [container]}});
    json!({
        "metadata": {"name": name, "annotations": {"kamus.soluto.com/restart-on-change": "true"}},
        "spec": {"replicas": replicas, "selector": {"matchLabels": labels}, "template": template},
    })
}

/// Returns the number of writes once none has come for 5 s.
fn settle(bench: &Bench) -> usize {
    let mut writes = bench.writes();
    loop {
        std::thread::sleep(Duration::from_secs(5));
        if std::mem::replace(&mut writes, bench.writes()) == writes {
            return writes;
        }
    }
}

fn wait_hold(bench: &Bench, controller: &Server) -> usize {
    let held = || controller.metric(&["kamus_staged_workloads", "held"]);
    wait_until("the hold", held, |held| *held == (WORKLOADS - 1) as f64);
    settle(bench)
}

pub fn hold() {
    let plane = Plane::start(&["--set", "rollouts.enabled=true,rollouts.batch=10"]);
    let bench = Bench::on(Tenant::on(plane));
    let tenant = &bench.tenant;
    tenant.create("secrets", "db", json!({"stringData": {"a": "good"}}));
    bench.each(0..WORKLOADS, async |number| {
        let workload = deployment(&format!("app-{number}"), u32::from(number == 0));
        bench.create(&tenant.path("deployments"), &workload).await;
    });
    // With no node its new pod is never ready, so it runs into the timeout.
    tenant.make_ready("app-0");
    let start = || bench.controller(&["--rollouts", "--rollout-batch=10", "--rollout-timeout=5s"]);
    let mut controller = start().ready();
    settle(&bench);
    tenant.patch("secrets/db", json!({"stringData": {"a": "bad"}}));
    let writes = wait_hold(&bench, &controller);
    let alone = controller.peak_kib() as f64 / 1024.0;

    bench.each(0..OTHER_PODS, async |number| {
        let spec = json!({"containers": [{"name": "other", "image": "other"}]});
        let pod = json!({"metadata": {"name": format!("other-{number}")}, "spec": spec});
        bench.create(&tenant.path("pods"), &pod).await;
    });
    let beside = controller.peak_kib() as f64 / 1024.0;
    controller.stop();
    let controller = start();
    wait_hold(&bench, &controller);
    std::thread::sleep(Duration::from_secs(30));
    let beside = beside.max(controller.peak_kib() as f64 / 1024.0);
    let writes = bench.writes() - writes;
    row(
        "A hold of 2,000 workloads on one Secret, alone and beside 10,000 other pods",
        format!("{alone:.1} and {beside:.1} MiB; writes at rest: {writes}"),
        "64 MiB; 0 writes",
        beside < 64.0 && writes == 0,
    );
}
