//! `kamus doctor`, on a control plane of its own for each test.

use std::sync::Arc;

use serde_json::{Value, json};

use crate::support::old::OldKey;
use crate::support::{
    Key, Plane, Run, Runner, Server, Tenant, assert_has, items, kamus, text, wait_until, with,
};

const RBAC: &str = "/apis/rbac.authorization.k8s.io/v1";

fn doctor(plane: &Plane, flags: &str) -> Run {
    kamus(&format!("doctor {flags}")).env("KUBECONFIG", plane.file("kubeconfig")).run()
}

fn report(plane: &Plane, flags: &str) -> Value {
    serde_json::from_str(&doctor(plane, &format!("-o json {flags}")).stdout).unwrap()
}

fn findings<'a>(report: &'a Value, severity: &str, check: &str) -> Vec<&'a str> {
    let matches = |finding: &&Value| {
        finding["severity"] == severity && text(&finding["check"]).starts_with(check)
    };
    items(&report["findings"])
        .iter()
        .filter(matches)
        .map(|finding| text(&finding["problem"]))
        .collect()
}

/// The chart's defaults have no recovery key, and that is all.
#[track_caller]
fn assert_sound(plane: &Plane) {
    let sound = report(plane, "");
    let counts = (findings(&sound, "warning", "recovery").len(), items(&sound["findings"]).len());
    assert_eq!(counts, (1, 1), "{sound}");
}

/// With a running controller, and pods that say they are ready, as a kubelet would.
fn healthy(plane: Arc<Plane>) -> (Tenant, Server) {
    let tenant = Tenant::on(plane);
    let plane = &tenant.plane;
    let config = tenant
        .folder
        .write("home", plane.kubeconfig(&plane.token("kamus", "kamus-controller", &[]), "kamus"));
    let controller =
        Server::start(tenant.key.kamus("controller --leader-elect").env("KUBECONFIG", config));
    let pods =
        wait_until("pods", || plane.list("/api/v1/namespaces/kamus/pods"), |pods| pods.len() == 2);
    let before = report(plane, "");
    assert_eq!(findings(&before, "fault", "pods").len(), 2);
    assert_has(findings(&before, "fault", "servers")[0], "the secret kamus/kamus-key");
    plane.call(
        "POST",
        "/api/v1/namespaces/kamus/secrets",
        &json!({"metadata": {"name": "kamus-key"}}),
    );
    for pod in pods {
        let path =
            format!("/api/v1/namespaces/kamus/pods/{}/status", text(&pod["metadata"]["name"]));
        plane.call(
            "PATCH",
            &path,
            &json!({"status": {"conditions": [{"type": "Ready", "status": "True"}]}}),
        );
    }
    controller.wait_log("published a new public key");
    (tenant, controller)
}

#[test]
fn each_rule_that_is_taken_away_is_named_alone_and_the_printed_rbac_brings_it_back() {
    let plane = Plane::start(&["--set", "decryptor.allowInsecure=true"]);
    let missing = || {
        let report = report(&plane, "");
        (
            findings(&report, "fault", "rbac")
                .iter()
                .map(|problem| problem.to_string())
                .collect::<Vec<_>>(),
            report,
        )
    };
    assert_eq!(missing().0, [""; 0]);

    let roles = ["clusterroles/kamus-controller", "clusterroles/kamus"]
        .map(|role| format!("{RBAC}/{role}"));
    let at_home = ["kamus-controller-home", "kamus-public-key-reader"]
        .map(|role| format!("{RBAC}/namespaces/kamus/roles/{role}"));
    let mut taken = 0;
    for role in roles.iter().chain(&at_home) {
        let rules = plane.get(role)["rules"].clone();
        for (position, rule) in items(&rules).iter().enumerate() {
            let resource = text(&rule["resources"][0]);
            // The cluster-wide rules cover these, which matter with --watch-namespace.
            let is_covered = |verb: &str| {
                role.ends_with("home")
                    && (["secrets", "events"].contains(&resource)
                        || resource == "configmaps" && ["get", "list", "watch"].contains(&verb))
            };
            let verbs: Vec<_> =
                items(&rule["verbs"]).iter().map(text).filter(|verb| !is_covered(verb)).collect();
            taken += 1;
            plane.call(
                "PATCH",
                role,
                &json!([{"op": "remove", "path": format!("/rules/{position}")}]),
            );

            let (named, report) =
                wait_until(resource, missing, |(named, _)| named.len() >= verbs.len());
            assert_eq!(named.len(), verbs.len(), "{named:?}");
            for (problem, verb) in named.iter().zip(&verbs) {
                assert_has(problem, &format!("may not {verb} {resource} "));
            }
            if !verbs.is_empty() {
                let kubectl = |verb| {
                    plane.tool("kubectl", &format!("{verb} -f -")).feed(text(&report["rbac"])).ok()
                };
                kubectl("apply");
                wait_until("the fault to go", missing, |(named, _)| named.is_empty());
                kubectl("delete");
            }
            plane.call("PATCH", role, &json!({"rules": rules}));
            wait_until("the rule to be back", missing, |(named, _)| named.is_empty());
        }
    }
    assert_eq!(taken, kamus::cluster::rules::RULES.len());
}

#[test]
fn a_sound_installation_passes_and_each_fault_is_found() {
    let (tenant, mut controller) = healthy(Plane::start(&[]));
    let plane = &tenant.plane;
    tenant.synced("db", &[("a", "hunter2")]);
    assert_has(&doctor(plane, "").never_says("hunter2").ok(), "KamusSecrets: 1 Synced");
    assert_sound(plane);

    tenant.create("kamussecrets", "bad", json!({"stringData": {"a": "hunter2"}}));
    tenant.wait_reason("bad", "DecryptFailed");
    controller.stop();
    tenant.create("kamussecrets", "new", json!({}));
    plane.call("DELETE", "/api/v1/namespaces/kamus/configmaps/kamus-public-key", &Value::Null);
    plane
        .tool("kubectl", "annotate crd kamussecrets.soluto.com helm.sh/resource-policy-")
        .run()
        .ok();
    plane
        .tool(
            "kubectl",
            "set image -n kamus deployment/kamus-encryptor encryptor=r:5000/kamus-rs:9.9.9",
        )
        .run()
        .ok();
    plane.tool("kubectl", "delete serviceaccount kamus-encryptor -n kamus").run().ok();
    tenant.create("serviceaccounts", "old", json!({}));
    tenant.create("pods", "old", json!({"spec": {"serviceAccountName": "old", "containers": [{"name": "a", "image": "mirror/soluto-kamus:controller-0.9"}]}}));
    let mark = json!({"source": {"namespace": "gone", "name": "ca"}, "secret": {"namespace": tenant.namespace, "name": "ca"}});
    let metadata = json!({"labels": {"kamus.soluto.com/managed": "true"}, "annotations": {"kamus.soluto.com/mark": mark.to_string()}});
    tenant.create("secrets", "ca", json!({"metadata": metadata}));

    let run = doctor(plane, "");
    assert_eq!(run.never_says("hunter2").code, Some(1));
    for fault in [
        "[crd] A deployment tool could delete",
        "[versions] Deployment kamus-encryptor runs the image r:5000/kamus-rs:9.9.9",
        "[kamus] Kamus still runs",
        "[leader] No controller holds",
        "[servers] The servers need the serviceaccount kamus/kamus-encryptor,",
        "[objects] 1 KamusSecret(s) are DecryptFailed",
        "[orphans] These copies or merged keys have no KamusSecret",
    ] {
        assert_has(&run.stdout, &format!("FAULT {fault}"));
    }
    for effect in [
        "[publicKey] ConfigMap kamus/kamus-public-key is missing",
        "[objects] 1 KamusSecret(s) are Unseen",
    ] {
        assert_has(&run.stdout, &format!("  As a result: {effect}"));
    }
    let repair = run.stdout.lines().find_map(|line| line.split_once("Run: kubectl ")).unwrap().1;
    plane.tool("kubectl", repair).run().ok();
    assert_eq!(findings(&report(plane, ""), "fault", "crd"), [""; 0]);
    let no_status = json!([{"op": "remove", "path": "/spec/versions/0/subresources"}]);
    plane.call(
        "PATCH",
        "/apis/apiextensions.k8s.io/v1/customresourcedefinitions/kamussecrets.soluto.com",
        &no_status,
    );
    assert_has(findings(&report(plane, ""), "fault", "crd")[0], "the status subresource");
    assert_has(
        &doctor(plane, "--controller-namespace default").stdout,
        "has no Deployment of the controller",
    );
}

#[test]
fn values_are_counted_everywhere_and_a_backup_is_proven_or_not() {
    let (tenant, _controller) = healthy(Plane::start(&[]));
    let (plane, other) = (&tenant.plane, Key::new());
    tenant.synced("db", &[("a", "1"), ("b", "2")]);
    let key = text(&tenant.get("kamussecrets/db")["status"]["keys"][0]).to_owned();
    tenant.create(
        "configmaps",
        "init",
        json!({"data": {"app.yaml": format!("a: {}", other.encrypt("shop -a api", "3"))}}),
    );
    assert_eq!(
        report(plane, "")["values"][&key]["symmetric"],
        json!({"inKamusSecrets": 2, "inConfigMaps": 0})
    );

    assert_eq!(findings(&report(plane, ""), "unchecked", "keys").len(), 1);
    let shown = doctor(plane, "").stdout;
    assert_has(&shown, &format!("Needed by: ConfigMap {}/init\n", tenant.namespace));
    assert_eq!(shown.matches("Needed by").count(), 1, "the current key's users are no news");
    assert_eq!(report(plane, "")["neededBy"][&key], json!([format!("{}/db", tenant.namespace)]));

    let backup = format!("--decrypt --key {}", tenant.key.name());
    let partial = report(plane, &backup);
    assert_has(findings(&partial, "fault", "")[0], "/init app.yaml needs the key");
    let whole = doctor(plane, &format!("{backup} --key {}", other.name()));
    assert_has(&whole.ok(), "0 in KamusSecrets, 1 in ConfigMaps");
    assert_has(&whole.stderr, "Opened 3 value(s)");
    assert_has(
        &doctor(plane, &format!("--decrypt --key {}", other.name())).stdout,
        "What is sealed with the public key",
    );

    let stranger =
        tenant.folder.write("stranger", plane.kubeconfig(&tenant.token("nobody", &[]), "none"));
    let blind = doctor(plane, &format!("{backup} --kubeconfig {}", stranger.display()));
    assert_eq!(blind.code, Some(1));
    assert_eq!(doctor(plane, &format!("--kubeconfig {}", stranger.display())).code, Some(1));
    for part in ["UNCHECKED [values] You may not list kamussecrets", "INCOMPLETE: drop no key"] {
        assert_has(&blind.stdout, part);
    }
}

#[test]
fn kamuss_default_key_unscoped_values_and_its_crd_are_faults() {
    let tenant = Tenant::on(Plane::start(&["--set", "keyManagement.provider=AESKey"]));
    let key = OldKey::new();
    let old = key.encrypt(&tenant.namespace, "api", "1");
    tenant.create("configmaps", "init", json!({"data": {"a": old, "b.env": format!("A={old}\n")}}));
    let found = report(&tenant.plane, "");
    assert_eq!(findings(&found, "fault", "oldKey").len(), 2);
    assert_eq!(found["values"]["legacy"]["legacy"]["inConfigMaps"], 2);
    let opened = || {
        let mut command = key.configure(kamus("doctor --decrypt -o json"));
        let run = command.env("KUBECONFIG", tenant.plane.file("kubeconfig")).run();
        serde_json::from_str::<Value>(&run.stdout).unwrap()["opened"].clone()
    };
    tenant.create("serviceaccounts", "api", json!({}));
    assert_eq!(opened(), 2);

    let before = Plane::start_with("helm", "tests/migration/old-chart", &[]);
    assert_has(findings(&report(&before, ""), "fault", "crd")[0], "The CRD is Kamus's");
}

#[test]
fn the_administrator_of_only_the_served_namespaces_gets_those_checked() {
    let tenant = Tenant::on(Plane::start(&["--set", "controller.watchNamespaces={default}"]));
    let plane = &tenant.plane;
    let kubectl = |arguments: &str| plane.tool("kubectl", arguments).run().ok();
    let config =
        tenant.folder.write("local", plane.kubeconfig(&tenant.token("local", &[]), "none"));
    for namespace in ["kamus", "default"] {
        kubectl(&format!(
            "create rolebinding local -n {namespace} --clusterrole cluster-admin --serviceaccount {}:local",
            tenant.namespace
        ));
    }
    kubectl(&format!(
        "create configmap init -n default --from-literal a={}",
        tenant.key.encrypt("default -a api", "1").trim()
    ));
    kubectl("delete rolebinding kamus-controller -n default");

    let look = || report(plane, &format!("--kubeconfig {}", config.display()));
    let found =
        wait_until("the faults", look, |found| !findings(found, "fault", "rbac").is_empty());
    assert_has(findings(&found, "fault", "rbac")[0], "in namespace default");
    assert_has(&found["values"].to_string(), "\"inConfigMaps\":1");
    assert_eq!(found["valuesAreComplete"], false);
}

#[test]
fn a_memory_limit_that_is_too_small_and_a_kill_are_warned_of() {
    let (tenant, _controller) = healthy(Plane::start(&[]));
    let plane = &tenant.plane;
    assert_eq!(findings(&report(plane, ""), "warning", "memory"), [""; 0]);

    let pod =
        plane.list("/api/v1/namespaces/kamus/pods?labelSelector=component=encryptor").remove(0);
    let killed = json!({"name": "encryptor", "lastState": {"terminated": {"reason": "OOMKilled", "exitCode": 137}}});
    let path = format!("/api/v1/namespaces/kamus/pods/{}/status", text(&pod["metadata"]["name"]));
    plane.call("PATCH", &path, &json!({"status": {"containerStatuses": [killed]}}));
    let shrink = "set resources deployment/kamus-controller -n kamus --requests memory=24Mi --limits memory=24Mi";
    plane.tool("kubectl", shrink).run().ok();

    let warnings = findings(&report(plane, ""), "warning", "memory").join("\n");
    assert_has(&warnings, "memory limit of 24Mi is too small");
    assert_has(&warnings, "was killed at its memory limit");
}

#[test]
fn a_missing_key_or_a_misnamed_entry_is_the_one_fault_and_comes_first() {
    let tenant = Tenant::on(Plane::start(&[]));
    let plane = &tenant.plane;
    tenant.create("kamussecrets", "db", json!({}));
    wait_until("pods", || plane.list("/api/v1/namespaces/kamus/pods"), |pods| pods.len() == 2);
    let leads_with = |cause: &str| {
        let run = doctor(plane, "");
        assert!(
            run.stdout.starts_with(&format!("FAULT [servers] The servers need the {cause}")),
            "{run:?}"
        );
        assert_eq!(
            (run.stdout.matches("FAULT").count(), run.stdout.matches("As a result").count()),
            (1, 5)
        );
        assert_has(&run.stderr, "1 fault(s)");
        assert_has(&run.stdout, "\nNot looked at: ");
        let all = report(plane, "");
        let faults = items(&all["findings"]).iter().filter(|it| it["severity"] == "fault");
        assert!(faults.skip(1).all(|effect| effect["causedBy"] == 0), "{all}");
    };
    leads_with("secret kamus/kamus-key, which doesn't exist");
    plane
        .tool(
            "kubectl",
            "create secret generic kamus-key -n kamus --from-literal kamus.key=hunter2",
        )
        .run()
        .ok();
    leads_with("entry key in the secret kamus/kamus-key, which has only: kamus.key.");
    doctor(plane, "").never_says("hunter2");
}

fn needing(tenant: &Tenant, name: &str, secret: Value) {
    let labels = json!({"app": name});
    let pod = json!({"containers": [{"name": "app", "image": "app", "envFrom": [{"secretRef": secret}]}]});
    let spec = json!({"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}, "spec": pod}});
    tenant.create("deployments", name, json!({"spec": spec}));
}

#[test]
fn the_workloads_that_need_a_removed_copy_are_named() {
    let (home, _controller) = healthy(Plane::start(&[]));
    let team = Tenant::named(home.plane.clone(), "team-a");
    home.agree("share-with", "*");
    team.agree("accept-copies-from", "*");
    home.create(
        "kamussecrets",
        "ca",
        with(home.sealed(&[("a", "1")]), json!({"copyTo": ["team-*"]})),
    );
    ["api", "web"].iter().for_each(|name| needing(&team, name, json!({"name": "ca"})));
    needing(&team, "easy", json!({"name": "absent", "optional": true}));
    home.wait_message("ca", "Synced", "1 namespace");
    assert_sound(&home.plane);

    team.agree("accept-copies-from", Value::Null);
    home.wait("kamussecrets/ca", |it| it["status"]["copies"]["synced"] == 0);
    let run = doctor(&home.plane, "");
    assert_eq!(run.code, Some(1));
    assert_has(
        &run.stdout,
        "no new pod of these can start: Deployment team-a/api, Deployment team-a/web.",
    );
    assert_has(&run.stdout, &format!("a copy of KamusSecret {}/ca", home.namespace));
}

#[test]
fn a_developer_with_edit_in_one_namespace_gets_an_answer_for_it() {
    let (tenant, mut controller) = healthy(Plane::start(&[]));
    let (plane, namespace) = (&tenant.plane, &tenant.namespace);
    let config =
        tenant.folder.write("developer", plane.kubeconfig(&tenant.token("developer", &[]), "none"));
    let bind = format!(
        "create rolebinding developer -n {namespace} --clusterrole edit --serviceaccount {namespace}:developer"
    );
    plane.tool("kubectl", &bind).run().ok();
    let ask = |flags: &str| doctor(plane, &format!("--kubeconfig {} {flags}", config.display()));
    let own = || ask(&format!("-n {namespace}"));
    tenant.synced("db", &[("a", "1")]);
    Tenant::on(plane.clone()).create(
        "kamussecrets",
        "elsewhere",
        json!({"stringData": {"a": "bad"}}),
    );
    let run = wait_until("the role", own, |run| run.code == Some(0));
    assert_has(&run.stderr, "0 fault(s); 0 thing(s) could not be checked");
    assert_has(&run.stdout, "KamusSecrets: 1 Synced\n");
    assert_has(&run.stdout, "Not looked at: The servers");
    assert_has(
        &ask(&format!("-n {namespace} --decrypt --key {}", tenant.key.name())).stderr,
        "Opened 1 value(s)\n0 fault(s)",
    );

    tenant.create("kamussecrets", "bad", json!({"stringData": {"a": "hunter2"}}));
    needing(&tenant, "api", json!({"name": "bad"}));
    tenant.wait_reason("bad", "DecryptFailed");
    controller.stop();
    tenant.delete("secrets/db");
    let run = own();
    assert_has(
        &run.stdout,
        &format!("FAULT [objects] 1 KamusSecret(s) are DecryptFailed: {namespace}/bad"),
    );
    assert_has(&run.stdout, "As a result: [workloads]");
    assert_has(&run.stdout, "Status says Synced, but these Secrets are gone");
    assert_has(&run.never_says("hunter2").stderr, "2 fault(s)");

    assert_has(&ask("").stderr, "For one namespace, pass -n");
    assert_has(&ask("-n default").stderr, "its KamusSecrets could not be listed");
    assert_has(&doctor(plane, "-n mistyped").stdout, "Namespace mistyped doesn't exist");
}
