//! `kamus list` on a cluster.

use serde_json::{Value, json};

use crate::support::{Plane, Runner, Tenant, assert_has, items, kamus, with};

fn deploy(tenant: &Tenant, name: &str, container: Value) {
    let container = with(json!({"name": "app", "image": "app"}), container);
    let labels = json!({"app": name});
    let template = json!({"metadata": {"labels": labels}, "spec": {"containers": [container]}});
    let spec = json!({"replicas": 0, "selector": {"matchLabels": labels}, "template": template});
    tenant.create("deployments", name, json!({"spec": spec}));
}

#[test]
fn a_row_has_the_copies_and_users_of_its_value_or_says_that_they_are_unknown() {
    let plane = Plane::start(&[]);
    let [shop, jobs] = ["shop", "jobs"].map(|name| Tenant::named(plane.clone(), name));
    shop.agree("share-with", "*");
    jobs.agree("accept-copies-from", "*");
    let _controller = shop.cluster_controller("");
    let fields =
        json!({"copyTo": ["jobs"], "templates": {"url": "<%= pw %>"}, "target": {"omit": ["pw"]}});
    shop.create("kamussecrets", "db", with(shop.sealed(&[("pw", "1"), ("user", "2")]), fields));
    shop.create("configmaps", "init", json!({"data": {"token": shop.encrypt("3")}}));
    jobs.wait_data("db", &[("url", "1"), ("user", "2")]);
    let url = json!({"name": "URL", "valueFrom": {"secretKeyRef": {"name": "db", "key": "url"}}});
    deploy(&shop, "api", json!({"env": [url]}));
    deploy(&jobs, "cron", json!({"envFrom": [{"secretRef": {"name": "db"}}]}));

    let list = |flags: &str, kubeconfig| {
        kamus(&format!("list {flags}")).env("KUBECONFIG", kubeconfig).run()
    };
    let spread = |rows: Value| {
        json!(Vec::from_iter(items(&rows).iter().map(|it| [
            &it["key"],
            &it["copies"],
            &it["usedBy"]
        ])))
    };
    let expected = json!([
        ["pw", ["jobs"], ["Deployment jobs/cron", "Deployment shop/api"]],
        ["user", ["jobs"], ["Deployment jobs/cron"]],
        ["token", [], []],
    ]);
    for flags in ["-o json", "-o json -n shop"] {
        assert_eq!(spread(list(flags, plane.file("kubeconfig")).json()), expected);
    }

    let rule = json!({"apiGroups": ["*"], "resources": ["kamussecrets", "deployments"], "verbs": ["list"]});
    shop.create("serviceaccounts", "auditor", json!({}));
    shop.create("roles", "auditor", json!({"rules": [rule]}));
    shop.bind("auditor", "shop", "auditor");
    shop.run_as("shop", "auditor");
    let as_auditor = |flags| list(flags, shop.folder.path("kubeconfig"));
    let run = as_auditor("-n shop -o json");
    assert_eq!(
        spread(run.json()),
        json!([["pw", null, ["Deployment shop/api"]], ["user", null, null]])
    );
    for what in ["secrets in all namespaces", "cronjobs in shop", "configmaps in shop"] {
        assert_has(&run.stderr, &format!("you may not list {what}"));
    }
    assert_has(&as_auditor("-n shop").ok(), "?       Deployment shop/api, ?\n");
    as_auditor("").fails(1, "may not list kamussecrets");
}

#[test]
fn a_job_is_a_user_unless_its_cron_job_stands_for_it() {
    let tenant = Tenant::new();
    tenant.create("kamussecrets", "db", tenant.sealed(&[("pw", "1")]));
    let uid = &tenant.create("configmaps", "owner", json!({}))["metadata"]["uid"];
    for (name, kind) in [("nightly", "CronJob"), ("backup", "Backup")] {
        // The garbage collector leaves the dependents of a kind that it doesn't know.
        let owner = json!({"apiVersion": "example.com/v1", "kind": kind, "name": name, "uid": uid});
        let container =
            json!({"name": "a", "image": "a", "envFrom": [{"secretRef": {"name": "db"}}]});
        let template = json!({"spec": {"restartPolicy": "Never", "containers": [container]}});
        let spec = json!({"suspend": true, "template": template});
        tenant.create(
            "jobs",
            name,
            json!({"metadata": {"ownerReferences": [owner]}, "spec": spec}),
        );
    }
    let mut list = kamus(&format!("list -o json -n {}", tenant.namespace));
    let rows = list.env("KUBECONFIG", tenant.plane.file("kubeconfig")).run().json();
    assert_eq!(rows[0]["usedBy"], json!([format!("Job {}/backup", tenant.namespace)]));
}
