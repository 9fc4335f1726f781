//! When a workload restarts, and when it doesn't.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;

use serde_json::{Value, json};

use super::{App, FLAGS, catch_up, controller, env_from, new_plane, opted_in, set, tenant};
use crate::support::{Runner, Server, Tenant, api_proxy, text, wait_until, with};

/// A field of a workload's record. Its revision shows no change, since a conflict raises that too.
fn recorded(workload: &Value, field: &str) -> Value {
    let record = text(&workload["metadata"]["annotations"]["kamus.soluto.com/sources"]);
    serde_json::from_str::<Value>(record).unwrap()[field].clone()
}

#[test]
fn each_way_to_use_a_source_and_each_kind_of_workload_rolls_once_and_only_for_its_keys() {
    let tenant = tenant();
    let _controller = controller(&tenant, FLAGS);
    let change =
        |key, value| ["secrets/s", "configmaps/c"].map(|path| set(&tenant, path, key, value));
    change("a", "1");
    let (items, volume) = (
        json!([{"key": "a", "path": "a"}]),
        |source| json!({"volumes": [with(json!({"name": "v"}), source)]}),
    );
    let env = |from| json!({"env": [{"name": "A", "valueFrom": from}]});
    let whole = [
        env_from("s"),
        json!({"container": {"envFrom": [{"configMapRef": {"name": "c"}}]}}),
        volume(json!({"secret": {"secretName": "s"}})),
        volume(json!({"configMap": {"name": "c"}})),
        volume(json!({"projected": {"sources": [{"secret": {"name": "s"}}]}})),
        volume(json!({"csi": {"driver": "d.example", "nodePublishSecretRef": {"name": "s"}}})),
        json!({"imagePullSecrets": [{"name": "s"}]}),
    ];
    let by_key = [
        json!({"container": env(json!({"secretKeyRef": {"name": "s", "key": "a"}}))}),
        json!({"initContainers": [with(json!({"name": "init", "image": "init"}), env(json!({"configMapKeyRef": {"name": "c", "key": "a"}})))]}),
        volume(json!({"secret": {"secretName": "s", "items": items}})),
        volume(json!({"projected": {"sources": [{"configMap": {"name": "c", "items": items}}]}})),
    ];
    let apps = |start: &str, pods: &[Value]| -> Vec<_> {
        pods.iter()
            .enumerate()
            .map(|(n, pod)| App::watched(&tenant, &format!("{start}-{n}"), pod.clone()))
            .collect()
    };
    let (mut whole, by_key) = (apps("whole", &whole), apps("key", &by_key));
    let wave = json!({"wave.pusher.com/update-on-config-change": "true", "wave.pusher.com/extra-configmaps": "c"});
    whole.push(App::new(&tenant, "deployments/wave", wave, json!({})));
    whole.extend(
        ["statefulsets/stateful", "daemonsets/daemon"]
            .map(|path| App::new(&tenant, path, opted_in(), env_from("s"))),
    );
    whole.iter().for_each(|app| drop(app.wait_record(1)));
    let ignoring = with(opted_in(), json!({"kamus.soluto.com/ignore-secrets": "s"}));
    let bystanders = [("deployments/out", json!({})), ("deployments/ignoring", ignoring)]
        .map(|(path, marks)| App::new(&tenant, path, marks, env_from("s")));

    change("b", "1");
    whole.iter().for_each(|app| app.wait_rollouts(1));
    tenant.patch("secrets/s", json!({"metadata": {"labels": {"only": "metadata"}}}));
    catch_up(&tenant);
    assert!(by_key.iter().all(|app| app.rollouts() == 0));

    change("a", "2");
    catch_up(&tenant);
    whole.iter().for_each(|app| app.wait_rollouts(2));
    by_key.iter().for_each(|app| app.wait_rollouts(1));
    assert!(bystanders.iter().all(|app| app.rollouts() == 0));
    tenant.wait_event(
        "daemon",
        &format!(
            "Normal Restarted: Restarted, because this changed: Secret {}/s.",
            tenant.namespace
        ),
    );
}

#[test]
fn changes_close_together_or_while_it_was_down_give_one_and_a_restart_gives_none() {
    let tenant = tenant();
    let mut running = controller(&tenant, FLAGS);
    tenant.synced("db", &[("a", "1")]);
    let app = App::watched(&tenant, "app", env_from("db"));
    tenant.patch("kamussecrets/db", tenant.sealed(&[("a", "1")]));
    tenant.wait_reason("db", "Synced");
    running.stop();

    let before = tenant.get(&app.path)["metadata"]["generation"].clone();
    let mut running = controller(&tenant, FLAGS);
    catch_up(&tenant);
    assert_eq!(tenant.get(&app.path)["metadata"]["generation"], before);
    running.stop();

    // This one waits for longer than the test runs, so no change has had its restart.
    let mut waiting = controller(&tenant, "--rollouts --rollout-delay 1h");
    for value in ["2", "3", "4"] {
        tenant.patch("kamussecrets/db", tenant.sealed(&[("a", value)]));
        tenant.wait_data("db", &[("a", value)]);
    }
    waiting.stop();
    assert_eq!(app.rollouts(), 0);
    let _running = controller(&tenant, FLAGS);
    catch_up(&tenant);
    app.wait_rollouts(1);
}

#[test]
fn opting_in_other_sources_a_new_key_and_an_undo_restart_nothing() {
    let tenant = tenant();
    let _controller = controller(&tenant, FLAGS);
    let app = App::watched(&tenant, "app", env_from("late"));
    tenant.wait_event("app", "Warning SourceMissing");
    set(&tenant, "secrets/late", "a", "1");
    app.wait_record(2);

    set(&tenant, "secrets/extra", "a", "1");
    let annotate = |name: &str, value: Value| {
        tenant.patch(
            &app.path,
            json!({"metadata": {"annotations": {format!("kamus.soluto.com/{name}"): value}}}),
        )
    };
    annotate("extra-secrets", json!("extra"));
    app.wait_record(3);
    annotate("restart-on-change", Value::Null);
    tenant.wait(&app.path, |app| !app["metadata"]["annotations"].to_string().contains("/sources"));
    set(&tenant, "secrets/late", "a", "2");
    annotate("restart-on-change", json!("true"));
    let old = app.wait_record(1)["metadata"]["annotations"]["kamus.soluto.com/sources"].clone();
    tenant.delete("secrets/kamus-rollout-key");
    let record = tenant
        .wait(&app.path, |app| app["metadata"]["annotations"]["kamus.soluto.com/sources"] != old);
    let twin = App::new(
        &tenant,
        "deployments/twin",
        record["metadata"]["annotations"].clone(),
        env_from("late"),
    );
    catch_up(&tenant);
    assert_eq!((app.rollouts(), twin.rollouts()), (0, 0));

    set(&tenant, "secrets/late", "a", "3");
    app.wait_rollouts(1);
    tenant
        .plane
        .tool("kubectl", &format!("rollout undo -n {} deployment/app", tenant.namespace))
        .run()
        .ok();
    catch_up(&tenant);
    assert_eq!(app.rollouts(), 1);
}

#[test]
fn a_missing_optional_source_is_no_fault_and_a_missing_required_one_holds_the_restart() {
    let tenant = tenant();
    let _controller = controller(&tenant, FLAGS);
    set(&tenant, "secrets/needed", "a", "1");
    let sources = json!([{"secretRef": {"name": "needed"}}, {"secretRef": {"name": "spare", "optional": true}}]);
    let app = App::watched(&tenant, "app", json!({"container": {"envFrom": sources}}));
    catch_up(&tenant);
    assert!(tenant.events("app").iter().all(|event| event.starts_with("Normal")));

    tenant.delete("secrets/needed");
    set(&tenant, "secrets/spare", "a", "1");
    tenant.wait_event("app", "needed doesn't exist. No pod can start");
    catch_up(&tenant);
    assert_eq!(app.rollouts(), 0);
    set(&tenant, "secrets/needed", "a", "1");
    app.wait_rollouts(1);
}

#[test]
fn a_patch_that_meets_a_conflict_gives_exactly_one_rollout() {
    let tenant = tenant();
    let proxy = api_proxy(&tenant, {
        let has_refused = AtomicBool::new(false);
        move |request| {
            (request.body.contains("restarted-at") && !has_refused.swap(true, SeqCst))
                .then_some(409)
        }
    });
    let _controller = controller(&tenant, FLAGS);
    set(&tenant, "secrets/db", "a", "1");
    let app = App::watched(&tenant, "app", env_from("db"));

    set(&tenant, "secrets/db", "a", "2");
    app.wait_rollouts(1);
    // Kubernetes writes the Deployment's status meanwhile, which can add a real conflict to ours.
    let patches = proxy.received();
    assert!(patches.iter().filter(|request| request.body.contains("restarted-at")).count() >= 2);
    catch_up(&tenant);
    assert_eq!(app.rollouts(), 1);
}

#[test]
fn a_secret_in_another_namespace_explains_itself_and_copies_roll_their_users() {
    let plane = new_plane();
    let [ace, utilities] = ["ace", "utilities"].map(|name| Tenant::named(plane.clone(), name));
    let mut running = ace.cluster_controller(FLAGS);
    let marks = with(opted_in(), json!({"kamus.soluto.com/extra-secrets": "ace/credentials"}));
    let app = App::new(&utilities, "deployments/app", marks, json!({}));
    let explains = |controller: &Server, reason: &str, cause: &str| {
        utilities.wait_event("app", &format!("Warning {reason}: {cause}"));
        assert_eq!(controller.wait_log(cause)["name"], "app");
    };

    explains(
        &running,
        "SourceNotShared",
        "Secret ace/credentials is not followed, because namespace ace has not agreed",
    );
    let not_shared = recorded(&app.wait_record(1), "reported");
    ace.agree("share-with", "utilities");
    explains(&running, "SourceMissing", "Secret ace/credentials doesn't exist");
    utilities.wait(&app.path, |app| recorded(app, "reported") != not_shared);
    running.stop();
    let writes = utilities.writes();
    let running = ace.cluster_controller(FLAGS);
    wait_until(
        "a look",
        || running.metric(&["kamus_restart_faults_total", "SourceMissing"]),
        |&count| count > 0.0,
    );
    catch_up(&ace);
    assert_eq!(utilities.writes(), writes);

    set(&ace, "secrets/credentials", "a", "1");
    app.wait_rollouts(1);
    set(&ace, "secrets/credentials", "a", "2");
    app.wait_rollouts(2);

    let role = "/apis/rbac.authorization.k8s.io/v1/clusterroles/kamus-controller";
    let rules = plane.get(role)["rules"].clone();
    plane.call("PATCH", role, &json!([{"op": "test", "path": "/rules/3/verbs/0", "value": "get"}, {"op": "remove", "path": "/rules/3/verbs/0"}]));
    let ask = "auth can-i get secrets -n ace --as system:serviceaccount:kamus:kamus-controller";
    wait_until("the denial", || plane.tool("kubectl", ask).run().code, |code| *code == Some(1));
    set(&ace, "secrets/credentials", "a", "3");
    explains(
        &running,
        "Forbidden",
        "Cannot read Secret ace/credentials: system:serviceaccount:kamus:kamus-controller may not get secrets",
    );
    plane.call("PATCH", role, &json!({"rules": rules}));
    app.wait_rollouts(3);

    utilities.agree("accept-copies-from", "ace");
    ace.create(
        "kamussecrets",
        "ca",
        with(ace.sealed(&[("a", "1")]), json!({"copyTo": ["utilities"]})),
    );
    utilities.wait_data("ca", &[("a", "1")]);
    let user = App::watched(&utilities, "user", env_from("ca"));
    ace.patch("kamussecrets/ca", ace.sealed(&[("a", "2")]));
    user.wait_rollouts(1);
    assert_eq!(app.rollouts(), 3);
}

#[test]
fn a_release_that_follows_a_change_is_its_restart_and_a_paused_workload_says_so() {
    let tenant = tenant();
    let controller = Server::start(
        tenant
            .controller_command()
            .args(["--key", &tenant.key.name(), "--rollouts", "--rollout-delay=1h"])
            .env("RUST_LOG", "debug"),
    );
    set(&tenant, "secrets/db", "a", "1");
    let (app, paused) = (
        App::watched(&tenant, "app", env_from("db")),
        App::watched(&tenant, "paused", env_from("db")),
    );
    tenant.patch(&paused.path, json!({"spec": {"paused": true}}));
    set(&tenant, "secrets/db", "a", "2");
    wait_until(
        "the change to be seen",
        || controller.lines(),
        |lines| {
            lines
                .iter()
                .any(|line| line["name"] == "app" && line["message"] == "A restart is waiting.")
        },
    );
    let before = recorded(&app.wait_record(1), "sources");
    tenant.patch(&app.path, json!([{"op": "replace", "path": "/spec/template/spec/containers/0/image", "value": "next"}]));
    tenant.wait(&app.path, |app| recorded(app, "sources") != before);

    drop(controller);
    let _controller = self::controller(&tenant, FLAGS);
    tenant.wait_event("paused", "Normal RestartPending");
    App::new(
        &tenant,
        "deployments/vague",
        json!({"kamus.soluto.com/restart-on-change": "yes"}),
        json!({}),
    );
    tenant.wait_event("vague", "Warning InvalidAnnotation");
    catch_up(&tenant);
    assert_eq!(app.rollouts(), 1);
}

#[test]
fn an_event_that_could_not_be_written_comes_once_it_can() {
    let tenant = tenant();
    let is_refused = Arc::new(AtomicBool::new(true));
    let refuses = is_refused.clone();
    let _proxy = api_proxy(&tenant, move |request| {
        (request.path.contains("/events") && refuses.load(SeqCst)).then_some(500)
    });
    let controller = controller(&tenant, FLAGS);
    tenant.create("secrets", "db", json!({"stringData": {"a": "1"}}));
    let app = App::watched(
        &tenant,
        "api",
        json!({"container": {"envFrom": [{"secretRef": {"name": "db"}}]}}),
    );
    tenant.patch("secrets/db", json!({"stringData": {"a": "2"}}));
    controller.wait_log("Cannot write an Event");

    is_refused.store(false, SeqCst);
    tenant.wait_event("api", "Normal Restarted");
    app.wait_rollouts(1);
}
