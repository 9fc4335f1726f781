//! Staged restarts with no node. A workload is healthy if the test says that its pod is ready, and a
//! restarted one runs into the timeout. `tests/pods/stages.rs` has real pods.

use std::sync::{Arc, LazyLock};

use serde_json::{Value, json};

use super::{App, FLAGS, catch_up, controller, env_from, set};
use crate::support::{Plane, Runner, Server, Tenant, assert_has, kamus, text, wait_until};

fn tenant() -> Tenant {
    static PLANE: LazyLock<Arc<Plane>> =
        LazyLock::new(|| Plane::start(&["--set", "rollouts.enabled=true,rollouts.batch=1"]));
    let tenant = Tenant::on(PLANE.clone());
    set(&tenant, "secrets/db", "a", "1");
    tenant
}

fn staged(tenant: &Tenant, timeout: &str) -> Server {
    let flags = format!("{FLAGS} --rollout-batch 1 --rollout-soak 0s --rollout-timeout {timeout}");
    controller(tenant, &flags)
}

fn healthy<'a>(tenant: &'a Tenant, name: &str) -> App<'a> {
    let app = App::watched(tenant, name, env_from("db"));
    tenant.patch(&app.path, json!({"spec": {"replicas": 1}}));
    tenant.make_ready(name);
    app
}

fn release(app: &App) {
    let events = app.tenant.events(&app.name);
    let command = events.iter().rev().find_map(|event| event.split_once("regardless: kubectl "));
    app.tenant.plane.tool("kubectl", command.unwrap().1).run().ok();
    app.tenant.wait(&app.path, |app| {
        !app["metadata"]["annotations"].to_string().contains("release-hold")
    });
}

fn wait_gauges(controller: &Server, failed: f64, held: f64) {
    let gauges = || ["failed", "held"].map(|it| controller.metric(&["kamus_staged_workloads", it]));
    wait_until("the gauges", gauges, |gauges| *gauges == [failed, held]);
}

#[test]
fn a_hold_is_loud_makes_no_write_and_ends_when_the_first_recovers() {
    let tenant = tenant();
    let mut running = staged(&tenant, "1s");
    let idle = App::watched(&tenant, "idle", env_from("db"));
    let first = healthy(&tenant, "tester");
    set(&tenant, "secrets/db", "a", "2");
    tenant.wait_event(
        "tester",
        "db: after 1s, 0 of 1 new pods are ready. 1 other workload(s) wait for it",
    );
    let held = format!(
        "Warning RestartHeld: It keeps its pods, because Deployment {}/tester failed",
        tenant.namespace
    );
    tenant.wait_event("idle", &held);
    wait_gauges(&running, 1.0, 1.0);
    assert_eq!(running.wait_log("It keeps its pods")["name"], "idle");
    let mut doctor = kamus(&format!("doctor -n {} -o json", tenant.namespace));
    let report = doctor.env("KUBECONFIG", tenant.plane.file("kubeconfig")).run().stdout;
    let report: Value = serde_json::from_str(&report).unwrap();
    let finding =
        report["findings"].as_array().unwrap().iter().find(|it| it["check"] == "restarts");
    assert_has(text(&finding.unwrap()["problem"]), "These keep their old pods: Deployment");

    running.stop();
    let writes = tenant.writes();
    let running = staged(&tenant, "1s");
    wait_gauges(&running, 1.0, 1.0);
    let looks = || tenant.calls().iter().filter(|call| call.resource == "pods").count();
    let before = looks();
    wait_until("two more looks", looks, |looks| *looks >= before + 2);
    assert_eq!(tenant.writes(), writes);
    assert_eq!((first.rollouts(), idle.rollouts()), (1, 0));

    tenant.make_ready("tester");
    tenant.wait_event("tester", "Normal RestartRecovered");
    idle.wait_rollouts(1);
    wait_gauges(&running, 0.0, 0.0);
}

#[test]
fn the_printed_commands_release_one_workload_or_let_the_next_try() {
    let tenant = tenant();
    let running = staged(&tenant, "1s");
    let idle = App::watched(&tenant, "idle", env_from("db"));
    let mut apps = [healthy(&tenant, "a"), healthy(&tenant, "b")];
    set(&tenant, "secrets/db", "a", "2");
    wait_gauges(&running, 1.0, 2.0);
    apps.sort_by_key(App::rollouts);
    let [second, first] = &apps;

    tenant.wait_event("idle", "RestartHeld");
    release(&idle);
    idle.wait_rollouts(1);
    assert_eq!(second.rollouts(), 0);

    tenant.wait_event(&first.name, "RestartFailed");
    release(first);
    second.wait_rollouts(1);
    assert_eq!(first.rollouts(), 1);
}

#[test]
fn without_the_rule_for_pods_nothing_passes_and_the_workload_says_why() {
    let tenant = tenant();
    tenant.run_without("list", "pods");
    let _running = staged(&tenant, "1h");
    let idle = App::watched(&tenant, "idle", env_from("db"));
    healthy(&tenant, "tester");
    set(&tenant, "secrets/db", "a", "2");
    tenant.wait_event("tester", "may not list pods");
    tenant.make_ready("tester");
    catch_up(&tenant);
    assert_eq!(idle.rollouts(), 0);
}

#[test]
fn a_revert_restarts_a_held_workload_only_if_a_container_of_it_has_started_meanwhile() {
    let tenant = tenant();
    let running = staged(&tenant, "1s");
    let mut apps = ["a", "b", "c"].map(|name| healthy(&tenant, name));
    set(&tenant, "secrets/db", "a", "2");
    wait_gauges(&running, 1.0, 2.0);
    apps.sort_by_key(App::rollouts);
    let [calm, drained, first] = &apps;
    for (app, started) in [(calm, "2020-01-01T00:00:00Z"), (drained, "2100-01-01T00:00:00Z")] {
        let pods = tenant.plane.list(&tenant.path(&format!("pods?labelSelector=app={}", app.name)));
        let container =
            json!({"name": "app", "image": "app", "state": {"running": {"startedAt": started}}});
        let path = format!("pods/{}/status", text(&pods[0]["metadata"]["name"]));
        tenant.patch(&path, json!({"status": {"containerStatuses": [container]}}));
    }

    set(&tenant, "secrets/db", "a", "1");
    first.wait_rollouts(2);
    tenant.make_ready(&first.name);
    drained.wait_rollouts(1);
    tenant.make_ready(&drained.name);
    catch_up(&tenant);
    assert_eq!(calm.rollouts(), 0);
}

#[test]
fn an_undo_revives_no_release_and_a_paused_workload_lets_another_try_the_fix() {
    let tenant = tenant();
    let running = staged(&tenant, "1s");
    let idle = App::watched(&tenant, "idle", env_from("db"));
    let first = healthy(&tenant, "tester");
    // Kubernetes copies a Deployment's annotations to its ReplicaSet, and an undo copies them back.
    let old = tenant.plane.list(&tenant.path("replicasets?labelSelector=app=tester")).remove(0);
    let used = json!({"metadata": {"annotations": {"kamus.soluto.com/release-hold": "true"}}});
    tenant.patch(&format!("replicasets/{}", text(&old["metadata"]["name"])), used);
    set(&tenant, "secrets/db", "a", "2");
    wait_gauges(&running, 1.0, 1.0);
    tenant.wait_event("tester", "RestartFailed");

    let undo = format!("rollout undo -n {} deployment/tester", tenant.namespace);
    tenant.plane.tool("kubectl", &undo).run().ok();
    tenant.wait(&first.path, |it| {
        !it["metadata"]["annotations"].to_string().contains("release-hold")
    });
    catch_up(&tenant);
    assert_eq!(idle.rollouts(), 0);
    assert_eq!(tenant.events("tester").iter().filter(|it| it.contains("RestartFailed")).count(), 1);

    tenant.patch(&first.path, json!({"spec": {"paused": true}}));
    set(&tenant, "secrets/db", "a", "3");
    idle.wait_rollouts(1);
}
