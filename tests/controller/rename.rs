//! A KamusSecret is renamed in two commits, and its Secret and copies never notice.

use serde_json::{Value, json};

use crate::support::{Plane, Tenant, items, with};

fn successor(tenant: &Tenant, secret: &str, value: &str, more: &Value) -> Value {
    let target = json!({"target": {"name": secret, "adopt": "IfIdentical"}});
    with(with(tenant.sealed(&[("a", value)]), target), more.clone())
}

#[test]
fn the_secret_and_its_copies_stay_the_same_however_the_old_owner_goes() {
    let tenant = Tenant::on(Plane::start(&[]));
    let jobs = Tenant::bare(tenant.plane.clone(), "jobs");
    tenant.agree("share-with", "jobs");
    jobs.agree("accept-copies-from", &*tenant.namespace);
    let _controller = tenant.cluster_controller("");
    for (old, on_delete) in
        [("background", "Delete"), ("foreground", "Delete"), ("kept", "Keep"), ("moved", "Delete")]
    {
        let fields = json!({"copyTo": ["jobs"], "target": {"onDelete": on_delete}});
        let (new, path) = (format!("{old}-new"), format!("kamussecrets/{old}"));
        tenant.create("kamussecrets", old, with(tenant.sealed(&[("a", "1")]), fields.clone()));
        let uids = |value| {
            [&tenant, &jobs].map(|it| it.wait_data(old, &[("a", value)])["metadata"]["uid"].clone())
        };
        let before = uids("1");

        tenant.create("kamussecrets", &new, successor(&tenant, old, "1", &fields));
        tenant.wait_message(&new, "Synced", "passes to this KamusSecret once");
        match old {
            "foreground" => tenant.delete(&format!("{path}?propagationPolicy=Foreground")),
            "moved" => drop(tenant.patch(&path, json!({"target": {"name": "elsewhere"}}))),
            _ => tenant.delete(&path),
        }
        tenant.wait_message(&new, "Synced", "copied to 1 namespace");
        tenant.patch(&format!("kamussecrets/{new}"), tenant.sealed(&[("a", "2")]));
        assert_eq!(uids("2"), before, "{old}");
        let secret = tenant.get(&format!("secrets/{old}"));
        let owners = items(&secret["metadata"]["ownerReferences"])
            .iter()
            .map(|it| json!([it["name"], it["controller"]]));
        assert_eq!(
            Vec::from_iter(owners),
            Vec::from_iter((on_delete == "Delete").then(|| json!([new, true])))
        );
    }
    assert!(
        !tenant.writes().contains(&"delete secrets".into())
            && !jobs.writes().contains(&"delete secrets".into())
    );
}

#[test]
fn a_successor_is_red_while_the_data_differs_and_can_leave_again() {
    let tenant = Tenant::new();
    let _controller = tenant.controller();
    let uid = tenant.synced("db", &[("a", "1")])["metadata"]["uid"].clone();
    tenant.create("kamussecrets", "new", successor(&tenant, "db", "1", &json!({})));
    tenant.wait_reason("new", "Synced");
    tenant.patch("kamussecrets/db", tenant.sealed(&[("a", "2")]));
    tenant.wait_message("new", "Conflict", "Keys that differ: a.");

    tenant.delete("kamussecrets/new");
    let secret =
        tenant.wait("secrets/db", |it| items(&it["metadata"]["ownerReferences"]).len() == 1);
    assert_eq!(secret["metadata"]["uid"], uid);
    tenant.wait_data("db", &[("a", "2")]);
}
