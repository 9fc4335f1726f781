//! Argo Rollouts, with a CRD that takes anything. The test writes their status in its controller's place.

use serde_json::{Value, json};

use super::{App, RESTARTED_AT, doctor, env_from, new_plane, opted_in, run, staged};
use crate::support::{Tenant, assert_has, wait_for};

#[test]
fn a_rollout_is_staged_like_the_others_once_its_crd_is_there() {
    let tenant = Tenant::on(new_plane());
    let _controller = tenant.cluster_controller(&staged("1s"));
    tenant.synced("db", &[("password", "1")]);
    let idle = App::watched(&tenant, "idle", env_from("db"));
    let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
    let version = json!({"name": "v1alpha1", "served": true, "storage": true, "schema": schema, "subresources": {"status": {}}});
    let spec = json!({"group": "argoproj.io", "scope": "Namespaced", "names": {"kind": "Rollout", "plural": "rollouts"}, "versions": [version]});
    let crd = json!({"metadata": {"name": "rollouts.argoproj.io"}, "spec": spec});
    tenant.plane.call("POST", "/apis/apiextensions.k8s.io/v1/customresourcedefinitions", &crd);
    let pod = json!({"containers": [{"name": "app", "envFrom": [{"secretRef": {"name": "db"}}]}]});
    let borrowed = json!({"workloadRef": {"kind": "Deployment", "name": "elsewhere"}});
    for (name, spec) in [
        ("api", json!({"template": {"spec": pod}, "strategy": {"canary": {}}})),
        ("borrower", borrowed),
    ] {
        let metadata = json!({"name": name, "annotations": opted_in()});
        let rollout = json!({"apiVersion": "argoproj.io/v1alpha1", "kind": "Rollout", "metadata": metadata, "spec": spec});
        wait_for("the CRD", || tenant.plane.try_call("POST", &tenant.path("rollouts"), &rollout));
    }
    let report = |generation: &str, phase: &str| {
        let status = json!({"observedGeneration": generation, "phase": phase, "message": "aborted", "updatedReplicas": 1, "availableReplicas": 1});
        tenant.patch("rollouts/api/status", json!({"status": status}));
    };
    report("1", "Healthy");
    tenant
        .wait("rollouts/api", |it| it["metadata"]["annotations"].to_string().contains("/sources"));
    tenant.wait_event("borrower", "/elsewhere. Annotate that one.");
    let name = format!("Rollout {}/api", tenant.namespace);
    assert_has(&run(&tenant, "list").ok(), &name);

    tenant.patch("kamussecrets/db", tenant.sealed(&[("password", "2")]));
    tenant.wait("rollouts/api", |it| {
        it["spec"]["template"]["metadata"]["annotations"][RESTARTED_AT] != Value::Null
    });
    // Its own steps may take longer than our timeout.
    let looks = || tenant.calls().iter().filter(|call| call.resource == "pods").count();
    crate::support::wait_until("the timeout to pass", looks, |looks| *looks >= 4);
    report("2", "Degraded");
    tenant.wait_message("db", "RestartFailed", "it is Degraded: aborted");
    tenant.wait_event("idle", "RestartHeld");
    assert_has(&doctor(&tenant, "restarts"), &format!("{name} failed"));
    assert_eq!(idle.rollouts(), 0);
}
