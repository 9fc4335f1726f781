//! Staged restarts with many workloads on one Secret, and the search for stale pods.

use std::time::Duration;

use reqwest::Method;
use serde_json::{Value, json};

use crate::cluster::{Bench, wait_synced};
use crate::figure::rounds;
use crate::support::{Runner, Server, kamus, wait_until};
use crate::{ROUNDS, row, seconds};

const WORKLOADS: usize = 2000;
const PODS: usize = 10_000;
const KAMUS_SECRETS: usize = 10_000;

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
    let bench = Bench::new();
    let tenant = &bench.tenant;
    bench.create_sources(KAMUS_SECRETS - 1, &bench.encrypter());
    let start = || bench.controller(&["--rollouts", "--rollout-timeout=5s"]);
    let mut controller = start().ready();
    tenant.synced("db", &[("a", "good")]);
    wait_synced(&controller, KAMUS_SECRETS);
    bench.each(0..WORKLOADS, async |number| {
        let workload = deployment(&format!("app-{number}"), u32::from(number == 0));
        bench.create(&tenant.path("deployments"), &workload).await;
    });
    // With no node its new pod is never ready, so it runs into the timeout.
    tenant.make_ready("app-0");
    create_pods(&bench);
    settle(&bench);
    tenant.patch("kamussecrets/db", tenant.sealed(&[("a", "bad")]));
    let writes = wait_hold(&bench, &controller);
    let first = controller.peak_kib() as f64 / 1024.0;

    controller.stop();
    let controller = start();
    wait_hold(&bench, &controller);
    std::thread::sleep(Duration::from_secs(30));
    let again = controller.peak_kib() as f64 / 1024.0;
    let writes = bench.writes() - writes;
    row(
        "10,000 beside 10,000 pods and 2,000 workloads that are held: a first sync, and a restart",
        format!("{first:.1} and {again:.1} MiB; writes at rest: {writes}"),
        "64 MiB; 0 writes",
        first.max(again) <= 64.0 && writes == 0,
    );
    drop(controller);
    against_kubectl(&bench);
}

/// Each has read the Secret `db`, long ago.
fn create_pods(bench: &Bench) {
    let tenant = &bench.tenant;
    let spec = &deployment("other", 0)["spec"]["template"]["spec"];
    let state = json!({"running": {"startedAt": "2020-01-01T00:00:00Z"}});
    let container = json!({"name": "app", "image": "app", "state": state});
    let status = json!({"status": {"phase": "Running", "containerStatuses": [container]}});
    bench.each(0..PODS, async |number| {
        let pod = json!({"metadata": {"name": format!("other-{number}")}, "spec": spec});
        bench.create(&tenant.path("pods"), &pod).await;
        let path = tenant.path(&format!("pods/other-{number}/status"));
        bench.send(&tenant.plane.token, Method::PATCH, &path, &status).await;
    });
}

fn against_kubectl(bench: &Bench) {
    let plane = &bench.tenant.plane;
    let [ours, theirs, ratio] = rounds(ROUNDS, || {
        let ours = seconds(|| {
            let listed = kamus("list --stale").env("KUBECONFIG", plane.file("kubeconfig")).run();
            assert_eq!(listed.stdout.matches("/other-").count(), PODS, "{}", listed.stderr);
        });
        let theirs = seconds(|| drop(plane.tool("kubectl", "get pods -A").run().ok()));
        [ours, theirs, ours / theirs]
    });
    row(
        "`kamus list --stale` there, with all pods stale, against `kubectl get pods -A`",
        format!("{ours:.2} s against {theirs:.2} s: {}", ratio.times()),
        "2×",
        ratio.median() <= 2.0,
    );
}
