//! Staged restarts with no node. A workload is healthy if the test says that its pod is ready, and a
//! restarted one runs into the timeout. `tests/pods/stages.rs` has real pods.

use k8s_openapi::jiff::Timestamp;
use serde_json::json;

use super::{
    App, catch_up, controller, doctor, env_from, opted_in, report_start, set, staged,
    wait_next_second,
};
use crate::support::{Runner, Server, Tenant, assert_has, text, wait_until};

fn tenant() -> Tenant {
    let tenant = super::tenant();
    set(&tenant, "secrets/db", "a", "1");
    tenant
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
    let mut running = controller(&tenant, &staged("1s"));
    let idle = App::watched(&tenant, "idle", env_from("db"));
    let first = App::healthy(&tenant, "tester");
    set(&tenant, "secrets/db", "a", "2");
    tenant.wait_event(
        "tester",
        "db: after 1s, 0 of 1 new pods are ready. 1 other workload(s) wait for it",
    );
    let held = format!(
        "Warning RestartHeld: It is not restarted, because Deployment {}/tester failed",
        tenant.namespace
    );
    tenant.wait_event("idle", &held);
    wait_gauges(&running, 1.0, 1.0);
    assert_eq!(running.wait_log("It is not restarted")["name"], "idle");
    assert_has(&doctor(&tenant, "restarts"), "the controller doesn't restart them: Deployment");

    running.stop();
    let writes = tenant.writes();
    let running = controller(&tenant, &staged("1s"));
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
    let running = controller(&tenant, &staged("1s"));
    let idle = App::watched(&tenant, "idle", env_from("db"));
    let mut apps = [App::healthy(&tenant, "a"), App::healthy(&tenant, "b")];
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
    let _running = controller(&tenant, &staged("1h"));
    let idle = App::watched(&tenant, "idle", env_from("db"));
    App::healthy(&tenant, "tester");
    set(&tenant, "secrets/db", "a", "2");
    tenant.wait_event("tester", "may not list pods");
    tenant.make_ready("tester");
    catch_up(&tenant);
    assert_eq!(idle.rollouts(), 0);
}

#[test]
fn a_revert_restarts_a_held_workload_only_if_a_container_of_it_has_started_meanwhile() {
    let tenant = tenant();
    let running = controller(&tenant, &staged("1s"));
    let mut apps = ["a", "b", "c"].map(|name| App::healthy(&tenant, name));
    // A pod that is as young as the change may have read it.
    wait_next_second();
    set(&tenant, "secrets/db", "a", "2");
    wait_gauges(&running, 1.0, 2.0);
    apps.sort_by_key(App::rollouts);
    let [calm, drained, first] = &apps;
    report_start(&tenant, &calm.pods()[0], Timestamp::UNIX_EPOCH, 0);
    report_start(&tenant, &drained.pods()[0], Timestamp::now(), 0);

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
    let running = controller(&tenant, &staged("1s"));
    let idle = App::watched(&tenant, "idle", env_from("db"));
    let first = App::healthy(&tenant, "tester");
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

#[test]
fn the_first_is_the_one_that_keeps_its_pods_unless_an_annotation_says_otherwise() {
    let tenant = tenant();
    let _running = controller(&tenant, &staged("1h"));
    let [billing, web] = ["billing", "web"].map(|name| App::healthy(&tenant, name));
    let recreate = json!({"type": "Recreate", "rollingUpdate": null});
    tenant.patch(&billing.path, json!({"spec": {"strategy": recreate}}));
    set(&tenant, "secrets/db", "a", "2");
    web.wait_rollouts(1);
    let waiting = || doctor(&tenant, "restarts");
    let expected = format!("their turn to restart: Deployment {}/billing.", tenant.namespace);
    wait_until("doctor", waiting, |found| found.contains(&expected));
    assert_eq!(billing.rollouts(), 0);
    tenant.make_ready("web");
    billing.wait_rollouts(1);
    tenant.make_ready("billing");
    wait_until("the end", waiting, String::is_empty);

    let order = json!({"metadata": {"annotations": {"kamus.soluto.com/restart-order": "first"}}});
    tenant.patch(&billing.path, order);
    set(&tenant, "secrets/db", "a", "3");
    billing.wait_rollouts(2);
    catch_up(&tenant);
    assert_eq!(web.rollouts(), 1);
}

#[test]
fn a_change_before_the_first_record_restarts_nothing_and_is_named() {
    let tenant = tenant();
    let [old, new] = ["old", "new"].map(|name| {
        let app = App::new(&tenant, &format!("deployments/{name}"), opted_in(), env_from("db"));
        tenant.patch(&app.path, json!({"spec": {"replicas": 1}}));
        tenant.make_ready(name);
        app
    });
    assert_has(&doctor(&tenant, "restarts"), "so they won't restart");
    report_start(&tenant, &old.pods()[0], Timestamp::now(), 0);
    wait_next_second();
    set(&tenant, "secrets/db", "a", "2");
    report_start(&tenant, &new.pods()[0], Timestamp::now(), 0);

    let _running = controller(&tenant, &staged("1h"));
    tenant.wait_event("old", "Warning PerhapsStale: Its pods started before Secret");
    catch_up(&tenant);
    assert!(tenant.events("new").iter().all(|event| event.starts_with("Normal")));
    assert_eq!((old.rollouts(), new.rollouts()), (0, 0));
}

#[test]
fn a_start_from_zero_after_the_change_needs_no_restart() {
    let tenant = tenant();
    let _running = controller(&tenant, "--rollouts --rollout-delay 1h --rollout-soak 0s");
    let app = App::watched(&tenant, "app", env_from("db"));
    set(&tenant, "secrets/db", "a", "2");
    let wait_for = |part| {
        tenant.wait(&app.path, |it| it["metadata"]["annotations"].to_string().contains(part))
    };
    wait_for("pending");
    tenant.patch(&app.path, json!({"spec": {"replicas": 1}}));
    tenant.make_ready("app");
    assert!(!wait_for("passed")["metadata"]["annotations"].to_string().contains("pending"));
    assert_eq!(app.rollouts(), 0);
}
