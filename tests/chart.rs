//! The chart, rendered and installed by Helm.

use kamus::cluster::rules::RULES;
use kamus::document::render::{self, Format};
use serde_json::{Value, json};

use crate::support::{
    Folder, Key, Plane, Run, Runner, Server, Tenant, WITH_DECRYPTOR, assert_has, items, kamus, pod,
    repository, text, tool, with, yaml_documents,
};

pub fn template(values: &Value) -> Run {
    let mut helm = tool("helm");
    helm.args(["template", "kamus", "--namespace", "kamus", "--values", "-"]);
    helm.arg(repository().join("charts/kamus")).feed(values.to_string())
}

pub fn render(values: Value, kind: &str) -> Vec<Value> {
    let objects = yaml_documents(&template(&values).ok());
    objects.into_iter().filter(|object| text(&object["kind"]).ends_with(kind)).collect()
}

fn read(path: &str) -> String {
    std::fs::read_to_string(repository().join(path)).unwrap()
}

#[test]
fn the_generated_files_are_current() {
    let crd = kamus("crd").run().ok();
    let rules = render::render(&[json!({"rules": RULES})], Format::Yaml).unwrap();
    for (path, generated) in [
        ("crd/kamussecrets.yaml", crd.clone()),
        ("charts/kamus/files/kamussecrets.yaml", crd),
        ("integrations/kamussecret.schema.json", kamus("crd --json-schema").run().ok()),
        (
            "charts/kamus/files/rules.yaml",
            format!("# Generated from src/cluster/rules.rs.\n{rules}"),
        ),
    ] {
        is_current(path, &generated);
    }
    is_current("charts/kamus/files/crd-policy.yaml", &read("crd/policy.yaml"));
    // In one bundle with the CRD, `kubectl delete -k` would remove its policy, and then the CRD.
    let install = template(&json!({"crd": {"install": false}})).ok();
    is_current(
        "integrations/install/kamus.yaml",
        &format!("# Generated from charts/kamus.\n{install}"),
    );
}

fn is_current(path: &str, generated: &str) {
    if std::env::var_os("KAMUS_REGENERATE").is_some() {
        std::fs::write(repository().join(path), generated).unwrap();
    }
    assert!(
        read(path) == generated,
        "{path} is stale: run KAMUS_REGENERATE=1 scripts/test generated"
    );
}

#[test]
fn the_image_tag_is_the_crates_version() {
    for deployment in render(json!({}), "Deployment") {
        let image = &deployment["spec"]["template"]["spec"]["containers"][0]["image"];
        assert_eq!(text(image), format!("kamus-rs:{}", kamus::VERSION));
    }
}

#[test]
fn no_rule_has_a_wildcard_and_each_says_why() {
    let everything = json!({
    "rollouts": {"enabled": true}, "decryptor": {"allowInsecure": true},
    "admissionPolicies": {"enabled": false},
    });
    let rendered = template(&everything).ok();
    let lines: Vec<_> = rendered.lines().map(str::trim).collect();
    let rules: Vec<_> =
        lines.windows(2).filter(|pair| pair[1].starts_with("- apiGroups")).collect();
    let roles = render(everything, "Role");
    assert_eq!(rules.len(), roles.iter().map(|role| items(&role["rules"]).len()).sum::<usize>());
    assert!(rules.iter().all(|pair| pair[0].starts_with("# ")));
    assert!(!roles.is_empty() && roles.iter().all(|role| !role["rules"].to_string().contains('*')));
}

#[test]
fn watching_some_namespaces_gives_the_controller_only_roles_in_them() {
    let values = json!({"controller": {"watchNamespaces": ["shop", "123"]}});
    let roles = render(values, "Role");
    let roles = roles.iter().filter(|role| role["metadata"]["name"] == "kamus-controller");
    let places: Vec<_> =
        roles.map(|role| [&role["kind"], &role["metadata"]["namespace"]]).collect();
    assert_eq!(places, [["Role", "shop"], ["Role", "123"]]);
}

#[test]
fn a_misspelt_or_mistyped_value_is_refused() {
    template(&json!({"replicaCont": 2})).fails(1, "replicaCont");
    template(&json!({"keys": []})).fails(1, "keys");
    template(&json!({"keys": ["/etc/key"]})).fails(1, "keys");
}

#[test]
fn a_key_service_that_no_pod_could_log_in_to_is_refused() {
    let (vault, azure) = (["vault:transit/key"], ["azure:https://a.vault.azure.net/keys/key"]);
    for (values, advice) in [
        (json!({"keys": vault, "vault": {"address": "https://vault"}}), "vault.tokenSecret"),
        (
            json!({"keys": vault, "vault": {"tokenSecret": "a"}, "env": [{"name": "A"}]}),
            "vault.address",
        ),
        (json!({"vault": {"address": "vault:8200"}}), "address"),
        (json!({"keys": azure}), "azure.workloadIdentity"),
        (json!({"azure": {"credentialsSecret": "a"}}), "needs azure.clientId"),
    ] {
        template(&values).fails(1, advice);
    }
    template(&json!({"keys": azure, "azure": {"workloadIdentity": true}})).ok();
}

#[test]
fn by_default_only_the_controller_has_the_key() {
    let holders = |values| {
        let has_key = |it: &Value| it["spec"]["template"].to_string().contains("kamus-key");
        let each = |it: &Value| format!("{}={}", text(&it["metadata"]["name"]), has_key(it));
        let mut all = Vec::from_iter(render(values, "Deployment").iter().map(each));
        all.sort();
        all.join(" ").replace("kamus-", "")
    };
    assert_eq!(holders(json!({})), "controller=true encryptor=false");
    assert!(render(json!({}), "Autoscaler").is_empty());
    let scaled = render(json!({"autoscale": {"enabled": true}}), "Autoscaler");
    assert_eq!(scaled[0]["spec"]["minReplicas"], 1);
    for values in [
        json!({"decryptor": {"enabled": true, "allowInsecure": true}}),
        json!({"decryptor": {"tls": {"secretName": "tls"}}}),
        json!({"keyManagement": {"provider": "AESKey"}}),
    ] {
        assert_eq!(holders(values), "controller=true decryptor=true encryptor=false");
    }
    for decryptor in [json!({"enabled": true}), json!({"tokenAudience": "kamus"})] {
        template(&json!({"decryptor": decryptor})).fails(1, "decryptor.allowInsecure=true");
    }
}

#[test]
fn no_upgrade_drops_a_decryptor_unasked_and_the_notes_miss_a_recovery_key() {
    let plane = Plane::start(WITH_DECRYPTOR);
    let upgrade = |flags: &str| {
        plane
            .tool("helm", &format!("upgrade kamus charts/kamus -n kamus --reset-values {flags}"))
            .run()
    };
    upgrade("").fails(1, "This release has a decryptor");
    assert_has(&upgrade("--set decryptor.enabled=false").ok(), "There is no recovery key");
    let doctor = || kamus("doctor").env("KUBECONFIG", plane.file("kubeconfig")).run().stdout;
    assert_has(&doctor(), "There is no recovery key");

    let recovery = Key::new().kamus("public-key").run().ok();
    for values in ["keys={aws:alias/kamus}".into(), format!("recoveryKeys={{{}}}", recovery.trim())]
    {
        let said = upgrade(&format!("--set {values}")).ok() + &doctor();
        assert!(!said.contains("There is no recovery key"), "{said}");
    }
    assert_eq!(plane.list("/api/v1/namespaces/kamus/configmaps"), [Value::Null; 0]);
}

#[test]
fn users_text_stays_text() {
    let awkward = "file:/a: b #\"$(HOME)\"\n- c";
    let values = json!({"keys": [awkward], "logLevel": "off", "nameOverride": "no"});
    let values = with(values, json!({"encryptor": {"usePublicKey": false}}));
    for deployment in render(values, "Deployment") {
        let container = &deployment["spec"]["template"]["spec"]["containers"][0];
        assert!(
            items(&container["args"])
                .contains(&json!(format!("--key={}", awkward.replace('$', "$$"))))
        );
        assert_eq!(container["env"][0], json!({"name": "RUST_LOG", "value": "off"}));
        assert_eq!(deployment["spec"]["selector"]["matchLabels"]["app"], "no");
    }
}

#[test]
fn the_pods_pass_the_restricted_level_under_any_uid_and_stay_small() {
    let tenant = Tenant::new();
    let enforce =
        json!({"metadata": {"labels": {"pod-security.kubernetes.io/enforce": "restricted"}}});
    tenant.plane.call("PATCH", &format!("/api/v1/namespaces/{}", tenant.namespace), &enforce);
    let admit = |spec: &Value| {
        let pod = json!({"metadata": {"name": "pod"}, "spec": spec});
        tenant.plane.try_call("POST", &tenant.path("pods?dryRun=All"), &pod)
    };
    for deployment in render(json!({}), "Deployment") {
        let mut spec = deployment["spec"]["template"]["spec"].clone();
        tenant.create("serviceaccounts", text(&spec["serviceAccountName"]), json!({}));
        crate::support::wait_for("the pod to be admitted", || admit(&spec));
        assert!(
            !["runAsUser", "runAsGroup", "fsGroup"].iter().any(|id| spec.to_string().contains(id))
        );
        let container = &mut spec["containers"][0];
        assert_eq!(container["securityContext"]["readOnlyRootFilesystem"], true);
        assert_eq!(container["resources"]["requests"], json!({"cpu": "100m", "memory": "128Mi"}));

        container["securityContext"] = json!({});
        crate::support::wait_for_error("the level to be enforced", || admit(&spec));
    }
}

#[test]
fn each_server_starts_as_its_deployment_says_and_they_do_the_main_job() {
    let tenant = Tenant::on(Plane::start(&[]));
    let key = json!({"metadata": {"name": "kamus-key"}, "stringData": {"key": tenant.key.line}});
    tenant.plane.call("POST", "/api/v1/namespaces/kamus/secrets", &key);
    let mut servers = std::collections::BTreeMap::new();
    for deployment in tenant.plane.list("/apis/apps/v1/namespaces/kamus/deployments") {
        let (name, root) = (text(&deployment["metadata"]["name"]), Folder::new());
        let server = Server::start(&mut pod::command(&tenant.plane, "kamus", name, &root)).ready();
        let container = &deployment["spec"]["template"]["spec"]["containers"][0];
        assert_eq!(container["ports"][0]["containerPort"], 9999);
        for probe in ["livenessProbe", "readinessProbe"] {
            assert_eq!(server.get(text(&container[probe]["httpGet"]["path"])).status, 200);
        }
        // The encryptor's pod waits for it.
        let published = || tenant.plane.get("/api/v1/namespaces/kamus/configmaps/kamus-public-key");
        crate::support::wait_until("the public key", published, |map| !map.is_null());
        servers.insert(name.to_owned(), (server, root));
    }
    let url = servers["kamus-encryptor"].0.url();
    let value =
        kamus(&format!("encrypt -n {} -s 1 --kamus-url {url}", tenant.namespace)).run().ok();
    tenant.create("kamussecrets", "db", json!({"stringData": {"a": value}}));
    let secret = tenant.wait_data("db", &[("a", "1")]);

    // Deleting the CRD would take every Secret with it.
    tenant.plane.tool("helm", "uninstall kamus --namespace kamus").run().ok();
    assert!(!tenant.get("kamussecrets/db").is_null());
    assert_eq!(tenant.get("secrets/db"), secret);
}
