//! Every kind of 403, and the recovery from it.

use serde_json::{Value, json};

use crate::support::{
    Plane, Runner, Tenant, assert_has, items, message, wait_for_error, wait_until,
};

/// The failure that Kamus met in silence, with the chart's own ClusterRole and account.
#[test]
fn the_missing_finalizers_rule_is_named_and_adding_it_is_enough() {
    let tenant = Tenant::on(Plane::start(&[]));
    let (plane, namespace) = (&tenant.plane, &tenant.namespace);
    let role = "/apis/rbac.authorization.k8s.io/v1/clusterroles/kamus-controller";
    let mut rules = items(&plane.get(role)["rules"]).to_vec();
    rules.retain(|rule| rule["resources"] != json!(["kamussecrets/finalizers"]));
    plane.call("PATCH", role, &json!({"rules": rules}));
    let controller = tenant.cluster_controller("");

    tenant.create("kamussecrets", "db", tenant.sealed(&[("a", "1")]));
    let cause = format!(
        "system:serviceaccount:kamus:kamus-controller may not update kamussecrets/finalizers in \
         namespace {namespace}"
    );
    let failed = tenant.wait_failure(&controller, "db", "Forbidden", &cause);
    let missing = json!({
        "apiGroup": "soluto.com", "resource": "kamussecrets/finalizers",
        "verb": "update", "namespace": namespace,
    });
    assert_eq!(failed["status"]["missingPermissions"], json!([missing]));
    let described = plane.tool("kubectl", &format!("describe ksec db -n {namespace}")).run().ok();
    assert_has(described.split_once("Events:").unwrap().1, &cause);

    // Retries ask whether the rule is there yet, and write nothing.
    let writes = wait_until("the status write", || tenant.writes(), |w| w.len() >= 4);
    controller.wait_reconciles("Forbidden", 4);
    assert_eq!(tenant.writes(), writes);

    let printed = message(&failed).split_once("Add to its role: ").unwrap().1;
    rules.push(serde_saphyr::from_str(printed).unwrap());
    plane.call("PATCH", role, &json!({"rules": rules}));
    assert!(tenant.wait_reason("db", "Synced")["status"]["missingPermissions"].is_null());
    tenant.wait_data("db", &[("a", "1")]);
    tenant.wait_event("db", "Normal Synced: Recovered from Forbidden");
}

/// Syncs over an adoptable Secret of another type, which takes every verb but `update`, or of the
/// same type, which takes that.
fn lacks_and_recovers(verb: &str, resource: &str, old_type: &str) {
    let tenant = Tenant::new();
    tenant.run_without(verb, resource);
    let adoptable = json!({"annotations": {"kamus.soluto.com/adopt": "db"}});
    let before = tenant.create("secrets", "db", json!({"metadata": adoptable, "type": old_type}));
    tenant.create("kamussecrets", "db", tenant.sealed(&[("a", "1")]));
    let controller = tenant.controller();
    let cause = format!("may not {verb} {resource} in namespace {}", tenant.namespace);
    let failed = tenant.wait_failure(&controller, "db", "Forbidden", &cause);
    let missing = items(&failed["status"]["missingPermissions"]);
    let missing: Vec<_> =
        missing.iter().map(|found| [&found["verb"], &found["resource"]]).collect();
    assert_eq!(missing, [[verb, resource]]);
    assert_eq!(tenant.get("secrets/db"), before);
    tenant.grant_all();
    tenant.wait_data("db", &[("a", "1")]);
    tenant.wait_reason("db", "Synced");
}

#[test]
fn each_missing_verb_is_named_alone() {
    std::thread::scope(|scope| {
        for (verb, resource, old_type) in [
            ("get", "secrets", "Opaque"),
            ("update", "secrets", "Opaque"),
            ("delete", "secrets", "Opaque"),
            ("update", "kamussecrets/finalizers", "Opaque"),
            ("get", "kamussecrets", "Opaque"),
            ("create", "secrets", "other"),
            ("delete", "secrets", "other"),
        ] {
            scope.spawn(move || lacks_and_recovers(verb, resource, old_type));
        }
    });
}

#[test]
fn what_cannot_be_put_on_an_object_is_on_readyz_and_in_the_log() {
    let check = |verb: &str, resource: &str| {
        let tenant = Tenant::new();
        tenant.run_without(verb, resource);
        tenant.create("kamussecrets", "bad", json!({"stringData": {"a": "plain"}}));
        let controller = tenant.controller();
        controller.wait_unready(&format!("may not {verb} {resource} in namespace"));
        controller.wait_unready(&format!("resources: [\"{resource}\"], verbs: [\"{verb}\"]"));
        // Whichever of the two it may still write tells the story.
        match resource {
            "events" => drop(tenant.wait_reason("bad", "DecryptFailed")),
            "kamussecrets/status" => tenant.wait_event("bad", "may not patch kamussecrets/status"),
            _ => {}
        }
        tenant.grant_all();
        controller.wait_ready();
        tenant.wait_failure(&controller, "bad", "DecryptFailed", "stringData.a");
    };
    std::thread::scope(|scope| {
        for (verb, resource) in [
            ("list", "kamussecrets"),
            ("watch", "kamussecrets"),
            ("list", "secrets"),
            ("watch", "secrets"),
            ("patch", "kamussecrets/status"),
            ("create", "events"),
        ] {
            scope.spawn(move || check(verb, resource));
        }
    });
}

#[test]
fn a_quota_is_named_and_rbac_is_not_blamed() {
    let tenant = Tenant::new();
    let controller = tenant.controller();
    tenant.create("resourcequotas", "tight", json!({"spec": {"hard": {"secrets": "0"}}}));
    tenant.wait("resourcequotas/tight", |quota| quota["status"]["used"]["secrets"] == "0");
    tenant.create("kamussecrets", "db", tenant.sealed(&[("a", "1")]));
    let failed = tenant.wait_failure(&controller, "db", "Forbidden", "the ResourceQuota tight");
    assert!(failed["status"]["missingPermissions"].is_null());
    tenant.delete("resourcequotas/tight");
    tenant.wait_reason("db", "Synced");
}

#[test]
fn a_policy_is_named_and_rbac_is_not_blamed() {
    let tenant = Tenant::new();
    let controller = tenant.controller();
    tenant.enforce(json!({"expression": "false", "reason": "Forbidden"}));
    tenant.create("kamussecrets", "db", tenant.sealed(&[("a", "1")]));
    let cause = format!("the ValidatingAdmissionPolicy {} denied it", tenant.namespace);
    let failed = tenant.wait_failure(&controller, "db", "Forbidden", &cause);
    assert!(failed["status"]["missingPermissions"].is_null());
    tenant.lift_policy();
    tenant.wait_reason("db", "Synced");
}

#[test]
fn a_terminating_namespace_is_named() {
    let tenant = Tenant::new();
    // The namespace controller waits for its finalizers, and this is not one of its own.
    let namespace = format!("/api/v1/namespaces/{}", tenant.namespace);
    let held = json!({"metadata": {"name": tenant.namespace}, "spec": {"finalizers": ["test.example/hold"]}});
    tenant.plane.call("PUT", &format!("{namespace}/finalize"), &held);
    tenant.create("kamussecrets", "db", tenant.sealed(&[("a", "1")]));
    tenant.plane.call("DELETE", &namespace, &Value::Null);
    let probe = json!({"metadata": {"name": "probe"}});
    let try_it = || tenant.plane.try_call("POST", &tenant.path("secrets?dryRun=All"), &probe);
    wait_for_error("creates to be refused", try_it);

    let controller = tenant.controller();
    tenant.wait_message("db", "Forbidden", "the namespace is being deleted");
    assert_has(&controller.wait_log("Cannot create Secret").to_string(), "is being deleted");
}
