//! The chart's admission policies, on a real API server.

use std::sync::Arc;

use serde_json::{Value, json};

use crate::support::{Plane, Run, Runner, Server, Tenant, assert_has, kamus, wait_until, with};

const CRD: &str = "crd kamussecrets.soluto.com";
const COLLECTOR: &str = "system:serviceaccount:kube-system:generic-garbage-collector";
const ALL_VERBS: &str = "get,create,update,patch,delete";

fn kubectl(plane: &Plane, arguments: &str) -> Run {
    plane.tool("kubectl", arguments).run()
}

/// Lets `user` do `verbs` to `resource` in the tenant's namespace.
fn grant(tenant: &Tenant, user: &str, verbs: &str, resource: &str) {
    let (plane, place) = (&tenant.plane, format!("-n {}", tenant.namespace));
    let role = format!("{user}-{resource}");
    kubectl(plane, &format!("create role {role} {place} --verb {verbs} --resource {resource}"))
        .ok();
    kubectl(plane, &format!("create rolebinding {role} {place} --role {role} --user {user}")).ok();
    let verb = verbs.split(',').next().unwrap();
    let ask = format!("auth can-i {verb} {resource} {place} --as {user}");
    wait_until(&ask, || kubectl(plane, &ask).code, |code| *code == Some(0));
}

/// The API server takes a moment to compile a policy.
fn enforcing(flags: &[&str]) -> Arc<Plane> {
    let plane = Plane::start(flags);
    for probe in [
        format!("delete {CRD} --dry-run=server"),
        "create configmap kamus-public-key -n kamus --dry-run=server".into(),
    ] {
        wait_until(&probe, || kubectl(&plane, &probe).code, |code| *code == Some(1));
    }
    plane
}

fn doctor(plane: &Plane) -> String {
    kamus("doctor").env("KUBECONFIG", plane.file("kubeconfig")).run().stdout
}

#[test]
fn only_the_controller_writes_the_public_key_and_anyone_may_delete_it() {
    let home = Tenant::existing(enforcing(&[]), "kamus");
    let plane = &home.plane;
    grant(&home, "writer", ALL_VERBS, "configmaps");
    let write = |arguments: &str| kubectl(plane, &format!("-n kamus --as writer {arguments}"));
    write("create configmap kamus-public-key --from-literal key=a").fails(1, "recoveryKeys");
    write("create configmap other --from-literal key=a").ok();

    home.run_as("kamus", "kamus-controller");
    let config = home.folder.path("kubeconfig");
    let mut controller = Server::start(home.key.kamus("controller").env("KUBECONFIG", config));
    let published = || home.wait("configmaps/kamus-public-key", |map| !map.is_null());
    let first = published();
    for patch in [json!({"data": {"recovery": "a"}}), json!({"immutable": true})] {
        write(&format!("patch configmap kamus-public-key -p {patch}"))
            .fails(1, "Only the controller");
    }
    // The garbage collector has to remove a finalizer for this one.
    write("delete configmap kamus-public-key --cascade=foreground --wait=false").ok();
    home.wait("configmaps/kamus-public-key", |map| !map.is_null() && map["data"] != first["data"]);

    controller.stop();
    kubectl(plane, "delete namespace kamus --timeout 80s").ok();
}

#[test]
fn an_author_must_be_able_to_read_the_secrets_anyway() {
    let trusted =
        json!([{"kind": "User", "name": "it's\"trusted"}, {"kind": "Group", "name": "bots"}]);
    let trusted = format!("admissionPolicies.trustedAuthors={trusted}");
    let tenant = Tenant::on(enforcing(&["--set-json", &trusted]));
    let (plane, place) = (&tenant.plane, format!("-n {}", tenant.namespace));
    let _controller = tenant.controller();
    let manifest = json!({"apiVersion": "soluto.com/v1alpha2", "kind": "KamusSecret", "metadata": {"name": "db"}});
    let apply = |who: &str, value: &str| {
        let manifest = with(manifest.clone(), tenant.sealed(&[("a", value)]));
        plane.tool("kubectl", &format!("apply {place} --as {who} -f -")).feed(manifest.to_string())
    };

    grant(&tenant, "author", ALL_VERBS, "kamussecrets");
    let everyone = "create rolebinding all --role author-kamussecrets --group system:authenticated";
    kubectl(plane, &format!("{everyone} {place}")).ok();
    wait_until("a refusal", || apply("author", "1").stderr, |said| said.contains("trustedAuthors"));
    for (user, verb, resource) in [
        ("reader", "get", "secrets"),
        ("deployer", "create", "deployments"),
        ("scheduler", "create", "cronjobs"),
    ] {
        grant(&tenant, user, verb, resource);
        apply(user, user).ok();
        tenant.wait_data("db", &[("a", user)]);
    }
    apply("it's\"trusted", "2").ok();
    apply("author --as-group bots", "3").ok();
    apply("author", "guess").fails(1, "trustedAuthors");
    // Rights in another namespace don't count.
    grant(&Tenant::on(plane.clone()), "author", "get", "secrets");
    apply("author", "guess").fails(1, "trustedAuthors");
    tenant.wait_data("db", &[("a", "3")]);

    // The tests' collector is an administrator, so its real account removes a finalizer here.
    tenant.patch("kamussecrets/db", json!({"metadata": {"finalizers": ["example.com/hold"]}}));
    kubectl(
        plane,
        &format!("delete kamussecret db {place} --as author --cascade=foreground --wait=false"),
    )
    .ok();
    tenant
        .wait("kamussecrets/db", |it| it["metadata"]["finalizers"] == json!(["example.com/hold"]));
    let release = json!({"metadata": {"finalizers": null}});
    kubectl(
        plane,
        &format!("patch kamussecret db {place} --as {COLLECTOR} --type merge -p {release}"),
    )
    .ok();
    tenant.wait("secrets/db", Value::is_null);

    tenant.synced("other", &[("a", "1")]);
    kubectl(plane, &format!("delete namespace {} --timeout 80s", tenant.namespace)).ok();
}

#[test]
fn no_uninstall_and_no_slip_deletes_the_crd_and_doctor_misses_a_policy() {
    let tenant = Tenant::on(enforcing(&[]));
    let plane = &tenant.plane;
    let mut controller = tenant.controller();
    let secret = tenant.synced("db", &[("a", "1")]);
    controller.stop();
    let assert_guarded = || {
        let all = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions";
        assert_has(
            &plane.try_call("DELETE", all, &Value::Null).unwrap_err().to_string(),
            "allow-delete",
        );
        kubectl(plane, &format!("delete {CRD}")).fails(1, "kamus.soluto.com/allow-delete=true");
        assert_eq!(tenant.get("secrets/db"), secret);
    };
    assert_guarded();

    assert!(!doctor(plane).contains("[policies]"));
    kubectl(plane, "delete validatingadmissionpolicybinding kamus-authors.kamus").ok();
    assert_has(&doctor(plane), "FAULT [policies] The admission policy kamus-authors.kamus");
    plane
        .tool("helm", "upgrade kamus charts/kamus -n kamus --set admissionPolicies.enabled=false")
        .run()
        .ok();
    assert_has(&doctor(plane), "WARNING [policies] The admission policy kamus-public-key.kamus");
    plane.tool("helm", "upgrade kamus charts/kamus -n kamus --reset-values").run().ok();
    assert!(!doctor(plane).contains("[policies]"));

    plane.tool("helm", "uninstall kamus -n kamus").run().ok();
    assert_guarded();
    kubectl(plane, "delete validatingadmissionpolicy,validatingadmissionpolicybinding kamus-crd")
        .ok();
    kubectl(plane, "apply -f crd/").ok();
    kubectl(plane, "apply -k integrations/install").ok();
    assert!(!doctor(plane).contains("[policies]"));
    let probe = format!("delete {CRD} --dry-run=server");
    let wait_for = |policy| {
        wait_until(&probe, || kubectl(plane, &probe).stderr, |refusal| refusal.contains(policy));
    };
    for _ in 0..2 {
        kubectl(plane, "delete -k integrations/install --ignore-not-found").ok();
    }
    wait_for("'kamus-crd'");
    assert_guarded();

    kubectl(plane, "apply -k integrations/install").ok();
    for _ in 0..2 {
        assert_eq!(kubectl(plane, "delete -f crd/ --ignore-not-found").code, Some(1));
        wait_for("'kamus-crd.kamus'");
    }
    kubectl(plane, &format!("annotate {CRD} kamus.soluto.com/allow-delete=false")).ok();
    assert_guarded();

    kubectl(plane, &format!("annotate {CRD} --overwrite kamus.soluto.com/allow-delete=true")).ok();
    kubectl(plane, &format!("delete {CRD}")).ok();
}
