//! `kamus diff` foretells restarts.

use serde_json::{Value, json};

use super::{App, FLAGS, catch_up, env_from, new_plane, set};
use crate::support::{Runner, Tenant, assert_has, wait_until, with};

#[test]
fn it_lists_just_the_workloads_that_then_restart() {
    let plane = new_plane();
    let [shop, jobs, other] = ["shop", "jobs", "other"].map(|it| Tenant::named(plane.clone(), it));
    let _controller = shop.cluster_controller(FLAGS);
    shop.agree("share-with", "jobs,other");
    jobs.agree("accept-copies-from", "shop");
    set(&other, "secrets/db", "a", "a namesake, and no copy");
    let manifest = |values: &[(&str, &str)]| {
        let head = json!({"apiVersion": "soluto.com/v1alpha2", "kind": "KamusSecret", "metadata": {"name": "db"}, "copyTo": ["jobs", "other"]});
        with(head, shop.sealed(values))
    };
    shop.create("kamussecrets", "db", manifest(&[("a", "1"), ("b", "1"), ("c", "1")]));
    jobs.wait("secrets/db", |copy| !copy.is_null());
    let keys = |keys: &[&str]| {
        let variable = |key: &&str| json!({"name": key, "valueFrom": {"secretKeyRef": {"name": "db", "key": key}}});
        json!({"container": {"env": keys.iter().map(variable).collect::<Value>()}})
    };
    let restarted =
        [App::watched(&jobs, "copy", env_from("db")), App::watched(&shop, "changed", keys(&["a"]))];
    let spared = [
        App::watched(&shop, "same", keys(&["b"])),
        App::watched(&shop, "blocked", keys(&["a", "c"])),
        App::watched(&other, "namesake", env_from("db")),
        App::new(&shop, "deployments/out", json!({}), env_from("db")),
    ];

    let change = manifest(&[("a", "2"), ("b", "1")]);
    let diff = |kubeconfig, flags: &str| {
        let mut command = shop.key.kamus(&format!("diff -n shop -f - {flags}"));
        command.env("KUBECONFIG", kubeconfig).feed(change.to_string())
    };
    let expected = "removed: c\n  restarts: Deployment jobs/copy\n  restarts: Deployment shop/changed\n  \
        breaks: Deployment shop/blocked needs c, so no new pod of it could start\n";
    assert!(diff(plane.file("kubeconfig"), "").ok().ends_with(expected));

    shop.patch("kamussecrets/db", with(change.clone(), json!({"stringData": {"c": null}})));
    restarted.iter().for_each(|app| app.wait_rollouts(1));
    catch_up(&jobs);
    assert!(spared.iter().all(|app| app.rollouts() == 0));

    shop.patch("kamussecrets/db", shop.sealed(&[("a", "3")]));
    shop.wait_data("db", &[("a", "3"), ("b", "1")]);
    shop.run_without("list", "deployments");
    let blind = wait_until(
        "the role",
        || diff(shop.folder.path("kubeconfig"), "-o json"),
        |run| run.code == Some(0),
    );
    assert_eq!(blind.json()[0]["restarts"], Value::Null);
    assert_has(&blind.stderr, "Cannot list the workloads in shop");
    assert_has(&blind.stderr, "list deployments");
}
