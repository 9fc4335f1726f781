//! What a failed restart does to its KamusSecret. The test reports crashes in a kubelet's place.

use serde_json::{Value, json};

use super::{App, catch_up, controller, doctor, staged, tenant};
use crate::support::{Tenant, assert_has, base64, condition, wait_until, with};

fn set_password(tenant: &Tenant, password: &str) {
    tenant.patch("kamussecrets/db", tenant.sealed(&[("password", password)]));
}

fn ask_for_rollbacks(tenant: &Tenant) {
    let policy = json!({"onRestartFailure": "Rollback"});
    tenant.create("kamussecrets", "db", with(tenant.sealed(&[("password", "good")]), policy));
}

#[track_caller]
fn wait_kept(tenant: &Tenant) {
    tenant.wait("kamussecrets/db", |it| {
        it["status"]["rollback"] == json!({"passedGeneration": it["metadata"]["generation"]})
    });
}

fn revisions(tenant: &Tenant) -> Vec<Value> {
    tenant.plane.list(&tenant.path("controllerrevisions"))
}

#[test]
fn a_failure_turns_the_kamussecret_red_until_the_fix_and_keeps_no_revision_unasked() {
    let tenant = tenant();
    let mut running = controller(&tenant, &staged("1h"));
    tenant.synced("db", &[("password", "good")]);
    let [api, web] = ["api", "web"].map(|name| App::healthy(&tenant, name));
    set_password(&tenant, "bad");
    api.wait_rollouts(1);
    api.crash();
    let cause = format!("Deployment {}/api failed after its restart", tenant.namespace);
    tenant.wait_failure(&running, "db", "RestartFailed", &cause);
    tenant.wait_event("web", "RestartHeld");
    let pods = format!("These pods have the new value already: {}/api-", tenant.namespace);
    assert_has(&doctor(&tenant, "restarts"), &pods);

    running.stop();
    let writes = tenant.writes();
    let running = controller(&tenant, &staged("1h"));
    let held = || running.metric(&["kamus_staged_workloads", "held"]);
    wait_until("the hold", held, |held| *held == 1.0);
    running.wait_reconciles("RestartFailed", 1);
    assert_eq!(tenant.writes(), writes);

    set_password(&tenant, "better");
    tenant.wait_reason("db", "Synced");
    api.wait_rollouts(2);
    tenant.make_ready("api");
    web.wait_rollouts(1);
    assert!(tenant.calls().iter().all(|call| call.resource != "controllerrevisions"));
}

#[test]
fn a_value_that_comes_with_a_release_is_judged_by_it() {
    let tenant = tenant();
    let _running = controller(&tenant, &staged("1h"));
    tenant.synced("db", &[("password", "good")]);
    let [api, web] = ["api", "web"].map(|name| App::healthy(&tenant, name));
    let image = "/spec/template/spec/containers/0/image";
    tenant.patch(&web.path, json!([{"op": "replace", "path": image, "value": "next"}]));
    let is_new = |pod: &Value| pod["spec"]["containers"][0]["image"] == "next";
    let pod = wait_until("its pod", || web.pods().into_iter().find(is_new), Option::is_some);
    set_password(&tenant, "bad");
    tenant.wait_data("db", &[("password", "bad")]);
    super::report_start(&tenant, &pod.unwrap(), k8s_openapi::jiff::Timestamp::now(), 1);

    tenant.wait_message("db", "RestartFailed", "/web failed after a release that came with");
    tenant.wait_event("api", "RestartHeld");
    assert_eq!((api.rollouts(), web.rollouts()), (0, 1));
}

#[test]
fn the_secret_goes_back_and_stays_back_under_a_new_leader_until_the_manifest_changes() {
    let tenant = tenant();
    let mut running = controller(&tenant, &staged("1h"));
    ask_for_rollbacks(&tenant);
    wait_kept(&tenant);
    let [api, web] = ["api", "web"].map(|name| App::healthy(&tenant, name));
    super::wait_next_second();
    set_password(&tenant, "bad");
    api.wait_rollouts(1);
    api.crash();
    tenant.wait_failure(&running, "db", "RolledBack", "has the values of generation 1 again");
    tenant.wait_data("db", &[("password", "good")]);
    api.wait_rollouts(2);
    tenant.make_ready("api");
    wait_until("the end", || doctor(&tenant, "restarts"), String::is_empty);
    let kept = json!(revisions(&tenant)).to_string();
    assert!(kept.contains("kamus1.") && !kept.contains(&base64("good")), "{kept}");

    running.stop();
    tenant.delete("secrets/db");
    let _running = controller(&tenant, &staged("1h"));
    tenant.wait_data("db", &[("password", "good")]);
    catch_up(&tenant);
    let object = tenant.wait_reason("db", "RolledBack");
    assert_eq!(condition(&object, "Stalled")["status"], "True");
    assert_eq!((api.rollouts(), web.rollouts()), (2, 0));

    set_password(&tenant, "better");
    for (app, count) in [(&api, 3), (&web, 1)] {
        app.wait_rollouts(count);
        tenant.make_ready(&app.name);
    }
    wait_kept(&tenant);
    assert_eq!(revisions(&tenant).len(), 1);
    tenant.patch("kamussecrets/db", json!({"onRestartFailure": null}));
    tenant.wait("kamussecrets/db", |it| it["status"]["rollback"].is_null());
    assert_eq!(revisions(&tenant).len(), 0);
}

#[test]
fn after_a_failure_on_the_old_values_too_the_new_ones_return_once() {
    let tenant = tenant();
    let _running = controller(&tenant, &staged("1h"));
    ask_for_rollbacks(&tenant);
    wait_kept(&tenant);
    let [api, web] = ["api", "web"].map(|name| App::healthy(&tenant, name));
    super::wait_next_second();
    set_password(&tenant, "new");
    for (count, value) in [(1, "good"), (2, "new"), (3, "new")] {
        api.wait_rollouts(count);
        api.crash();
        tenant.wait_data("db", &[("password", value)]);
    }
    tenant.wait_message("db", "RestartFailed", "It failed on the earlier values too");
    tenant.wait(&web.path, |it| it["metadata"]["annotations"].to_string().contains("held"));
    catch_up(&tenant);
    tenant.wait_data("db", &[("password", "new")]);
    assert_eq!((api.rollouts(), web.rollouts()), (3, 0));
}

#[test]
fn a_rollback_that_cannot_be_made_says_why_and_leaves_the_hold() {
    let tenant = tenant();
    let _running = controller(&tenant, &staged("1h"));
    ask_for_rollbacks(&tenant);
    wait_kept(&tenant);
    let api = App::healthy(&tenant, "api");
    tenant.delete("controllerrevisions");
    set_password(&tenant, "bad");
    api.wait_rollouts(1);
    api.crash();
    tenant.wait_message("db", "RestartFailed", "It cannot go back. The ControllerRevision");
    tenant.wait_data("db", &[("password", "bad")]);
}
