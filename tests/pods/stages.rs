//! Staged restarts, with pods that really crash.

use serde_json::{Value, json};

use crate::release::Release;
use crate::support::{Runner, Tenant, assert_has, items, text, wait_until, with};
use crate::workloads::{running, wait_printed};

const STAGED: &str = "--set rollouts.batch=2,rollouts.delay=1s,rollouts.soak=5s \
    --set encryptor.enabled=false,decryptor.enabled=false";

/// It has no probe, so with a bad password it is Ready before it crashes.
const SCRIPT: &str = r#"echo $password$token; [ "$password" != bad ] || exec sleep 1; sleep 1d"#;

struct App<'a> {
    tenant: &'a Tenant,
    path: &'static str,
}

impl<'a> App<'a> {
    fn start(tenant: &'a Tenant, path: &'static str) -> Self {
        Self::with_spec(tenant, path, json!({}))
    }

    fn with_spec(tenant: &'a Tenant, path: &'static str, more: Value) -> Self {
        let (resource, name) = path.split_once('/').unwrap();
        let labels = json!({"app": name});
        let opt_in = json!({"kamus.soluto.com/restart-on-change": "true"});
        let mut pod = running(SCRIPT);
        pod["containers"][0]["envFrom"] = json!([{"secretRef": {"name": "db"}}, {"secretRef": {"name": "api", "optional": true}}]);
        let template = json!({"metadata": {"labels": labels, "annotations": opt_in}, "spec": pod});
        let spec = json!({"selector": {"matchLabels": labels}, "template": template});
        tenant.create(resource, name, json!({"spec": with(spec, more)}));
        Self { tenant, path }
    }

    fn name(&self) -> &str {
        self.path.split_once('/').unwrap().1
    }

    fn pods(&self) -> Vec<Value> {
        self.tenant
            .plane
            .list(&self.tenant.path(&format!("pods?labelSelector=app={}", self.name())))
    }

    fn record(&self) -> Value {
        let workload = self.tenant.get(self.path);
        let record = workload["metadata"]["annotations"]["kamus.soluto.com/sources"].as_str();
        serde_json::from_str(record.unwrap_or("null")).unwrap()
    }

    fn restarts(&self) -> usize {
        self.tenant
            .events(self.name())
            .iter()
            .filter(|it| it.starts_with("Normal Restarted"))
            .count()
    }

    /// Waits until each pod has printed `expected`, and it neither is on trial nor waits.
    #[track_caller]
    fn wait_serves(&self, expected: &str) {
        let count = self.tenant.get(self.path)["spec"]["replicas"].as_u64().unwrap_or(1);
        wait_printed(self.tenant, self.name(), &format!("{expected}\n").repeat(count as usize));
        self.tenant.wait(self.path, |it| {
            it["status"]["availableReplicas"] == count || it["status"]["numberAvailable"] == count
        });
        wait_until(
            self.path,
            || self.record(),
            |record| {
                let outcome = &record["trial"]["outcome"];
                record.is_object()
                    && record["held"].is_null()
                    && (outcome.is_null() || outcome == "passed")
            },
        );
    }

    fn evict(&self) {
        self.tenant.delete(&format!("pods?labelSelector=app={}", self.name()));
    }

    #[track_caller]
    fn wait_held_by(&self, failed: &App) {
        let by = format!("{}/{}", failed.tenant.namespace, failed.name());
        wait_until(
            self.path,
            || self.record(),
            |record| record["held"]["by"].as_str().is_some_and(|it| it.ends_with(&by)),
        );
        self.tenant.wait_event(self.name(), &format!("{by} failed after a change to Secret"));
    }
}

fn set_password(tenant: &Tenant, password: &str) {
    tenant.patch("kamussecrets/db", tenant.sealed(&[("password", password)]));
}

fn uids(apps: &[App]) -> Vec<Value> {
    apps.iter().flat_map(App::pods).map(|pod| pod["metadata"]["uid"].clone()).collect()
}

fn restarts(apps: &[App]) -> Vec<usize> {
    apps.iter().map(App::restarts).collect()
}

#[test]
fn a_bad_value_stops_at_one_of_five_a_revert_restarts_only_that_and_a_fix_reaches_all() {
    let release = Release::install(STAGED);
    let [home, other] = [release.tenant(), release.tenant()];
    home.agree("share-with", other.namespace.as_str());
    other.agree("accept-copies-from", home.namespace.as_str());
    home.synced("db", &[("password", "good")]);
    home.patch("kamussecrets/db", json!({"copyTo": [other.namespace]}));
    other.wait_data("db", &[("password", "good")]);
    let mut apps: Vec<_> = [
        (&home, "daemonsets/agent"),
        (&home, "deployments/api"),
        (&home, "statefulsets/cache"),
        (&other, "deployments/web"),
        (&other, "deployments/worker"),
    ]
    .map(|(tenant, path)| App::start(tenant, path))
    .into();
    apps.iter().for_each(|app| app.wait_serves("good"));

    set_password(&home, "bad");
    let first =
        wait_until("a restart", || restarts(&apps).iter().position(|n| *n > 0), Option::is_some);
    let first = apps.remove(first.unwrap());
    let serving = uids(&apps);
    first.tenant.wait_event(first.name(), "has crashed");
    apps.iter().for_each(|app| app.wait_held_by(&first));
    let report =
        release.kamus(&format!("doctor --controller-namespace {}", release.home.namespace)).run();
    assert_eq!(report.code, Some(1));
    assert_has(&report.stdout, &format!("/{} failed after its restart for Secret", first.name()));
    apps.iter().for_each(|app| assert_has(&report.stdout, &format!("/{}", app.name())));

    set_password(&home, "good");
    apps.iter().chain([&first]).for_each(|app| app.wait_serves("good"));
    assert_eq!((first.restarts(), restarts(&apps), uids(&apps)), (2, vec![0; 4], serving));

    apps.push(first);
    set_password(&home, "bad");
    let held = || apps.iter().filter(|app| app.record()["held"].is_object()).count();
    wait_until("a hold", held, |held| *held == 4);
    let before = restarts(&apps);
    set_password(&home, "better");
    apps.iter().for_each(|app| app.wait_serves("better"));
    assert_eq!(restarts(&apps), before.iter().map(|count| count + 1).collect::<Vec<_>>());
    release.kamus(&format!("doctor --controller-namespace {}", release.home.namespace)).run().ok();
}

#[test]
fn a_stage_survives_two_changes_at_once_a_new_leader_and_the_loss_of_its_first_workload() {
    let release = Release::install(&format!("{STAGED} --set controller.replicas=2"));
    let tenant = release.tenant();
    tenant.synced("db", &[("password", "a")]);
    tenant.synced("api", &[("token", "1")]);
    let mut apps: Vec<_> = ["deployments/a", "deployments/b", "deployments/c"]
        .map(|path| App::start(&tenant, path))
        .into();
    apps.iter().for_each(|app| app.wait_serves("a1"));
    let wait_first = |apps: &[App]| {
        let is_on_trial =
            |app: &App| ![Value::Null, json!("passed")].contains(&app.record()["trial"]["outcome"]);
        wait_until("a trial", || apps.iter().position(is_on_trial), Option::is_some).unwrap()
    };

    // In one request each, with no process between them, so that they fall within one delay.
    let changes = [("db", "password", "b"), ("api", "token", "2")]
        .map(|(name, key, value)| (format!("kamussecrets/{name}"), tenant.sealed(&[(key, value)])));
    changes.into_iter().for_each(|(path, change)| drop(tenant.patch(&path, change)));
    let first = wait_first(&apps);
    tenant.wait_event(apps[first].name(), "Normal Restarted");
    let holder = release.home.get("leases/kamus-controller")["spec"]["holderIdentity"].clone();
    let pods = release.pods("controller");
    let leader = pods
        .iter()
        .map(|pod| text(&pod["metadata"]["name"]))
        .find(|it| text(&holder).starts_with(it));
    release.home.delete(&format!("pods/{}", leader.unwrap()));
    apps.iter().for_each(|app| app.wait_serves("b2"));
    assert_eq!(restarts(&apps), [1; 3]);
    assert!(apps.iter().all(|app| items(&app.record()["trial"]["sources"]).len() == 2));

    set_password(&tenant, "bad");
    let first = apps.remove(wait_first(&apps));
    apps.iter().for_each(|app| app.wait_held_by(&first));
    tenant.delete(first.path);
    let second = apps.remove(wait_first(&apps));
    apps[0].wait_held_by(&second);
    assert_eq!(restarts(&apps), [1]);
}

#[test]
fn with_rollback_a_bad_value_costs_no_pod_and_a_rotation_is_known_to_be_done() {
    let release = Release::install(STAGED);
    let [home, other] = [release.tenant(), release.tenant()];
    home.agree("share-with", other.namespace.as_str());
    other.agree("accept-copies-from", home.namespace.as_str());
    let fields = json!({"copyTo": [other.namespace], "onRestartFailure": "Rollback"});
    home.create("kamussecrets", "db", with(home.sealed(&[("password", "good")]), fields));
    other.wait_data("db", &[("password", "good")]);
    let apps = [
        App::with_spec(&home, "deployments/web", json!({"replicas": 2, "minReadySeconds": 3})),
        App::with_spec(&home, "deployments/billing", json!({"strategy": {"type": "Recreate"}})),
        App::start(&home, "statefulsets/cache"),
        App::start(&other, "daemonsets/agent"),
    ];
    let [web, _, cache, _] = &apps;
    let bare = json!({"metadata": {"labels": {"app": "bare"}}, "spec": running(SCRIPT)});
    other.create("pods", "bare", bare);
    wait_printed(&other, "bare", "good\n");
    apps.iter().for_each(|app| app.wait_serves("good"));
    let serving = uids(&apps);

    set_password(&home, "bad");
    home.wait_message("db", "RolledBack", "/web failed after its restart");
    assert!(serving.iter().all(|uid| uids(&apps).contains(uid)));
    other.wait_data("db", &[("password", "good")]);
    apps[1..].iter().for_each(App::evict);
    apps.iter().for_each(|app| app.wait_serves("good"));
    assert_eq!(restarts(&apps)[0], 2);

    // A StatefulSet doesn't replace its crashed pod, whose next start reads the old value.
    let order =
        |order| json!({"metadata": {"annotations": {"kamus.soluto.com/restart-order": order}}});
    home.patch(cache.path, order("first"));
    set_password(&home, "bad");
    home.wait_message("db", "RolledBack", "/cache failed after its restart");
    cache.wait_serves("good");
    assert_eq!(web.restarts(), 2);

    set_password(&home, "better");
    apps.iter().for_each(|app| app.wait_serves("better"));
    let stale = |flags| release.kamus(&format!("list -n {} --stale {flags}", home.namespace)).run();
    let rows = |listed: &str| Vec::from_iter(listed.lines().skip(1).map(String::from));
    let left = wait_until("old pods to end", || rows(&stale("").stdout), |rows| rows.len() == 1);
    assert_has(&left[0], &format!("{}/bare", other.namespace));
    assert_eq!(stale("").code, Some(1));
    other.delete("pods/bare");
    stale("--wait 1m").ok();
    home.patch("kamussecrets/db", json!({"suspend": true}));
    let of_copy = release.kamus(&format!("list -n {} --stale", other.namespace)).run();
    of_copy.fails(1, &format!("KamusSecret {}/db is ", home.namespace));
}

#[test]
fn a_bad_value_that_comes_with_a_release_turns_the_kamussecret_red_and_holds_the_rest() {
    let release = Release::install(STAGED);
    let tenant = release.tenant();
    tenant.synced("db", &[("password", "good")]);
    let apps = ["deployments/api", "deployments/web"].map(|path| App::start(&tenant, path));
    let [api, web] = &apps;
    apps.iter().for_each(|app| app.wait_serves("good"));

    let next = json!({"spec": {"template": {"metadata": {"labels": {"version": "2"}}}}});
    set_password(&tenant, "bad");
    tenant.patch(web.path, next);
    tenant.wait_message("db", "RestartFailed", "/web failed after");
    api.wait_held_by(web);
    api.evict();
    wait_printed(&tenant, "api", "bad\n");
    let doctor = || release.kamus(&format!("doctor -n {}", tenant.namespace)).run().stdout;
    let pod = format!("have the new value already: {}/api-", tenant.namespace);
    wait_until("doctor", doctor, |report| report.contains(&pod));

    set_password(&tenant, "good");
    apps.iter().for_each(|app| app.wait_serves("good"));
    tenant.wait_reason("db", "Synced");
}
