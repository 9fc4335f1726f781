//! The printed commands, on a real control plane. No controller of the old tools runs: the Secrets
//! are made as each leaves them.

use std::collections::BTreeMap;
use std::process::Command;

use serde_json::{Value, json};

use super::entry;
use crate::support::peers::{OldRepo, secret, tools_path};
use crate::support::{Plane, Runner, Tenant, assert_has, items, text, wait_for, with};

const SEALED_SECRETS: &str = "/apis/bitnami.com/v1alpha1/namespaces/shop/sealedsecrets";
/// It must stay text in the commands.
const FOLDER: &str = "it's,a$(id)";

fn install_crd(plane: &Plane) {
    let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
    let spec = json!({
        "group": "bitnami.com", "scope": "Namespaced", "names": {"kind": "SealedSecret", "plural": "sealedsecrets"},
        "versions": [{"name": "v1alpha1", "served": true, "storage": true, "schema": schema}],
    });
    let crd = json!({"metadata": {"name": "sealedsecrets.bitnami.com"}, "spec": spec});
    plane.call("POST", "/apis/apiextensions.k8s.io/v1/customresourcedefinitions", &crd);
    wait_for("the CRD", || plane.try_call("GET", SEALED_SECRETS, &Value::Null));
}

/// Writes the file, and makes the SealedSecret and the Secret that it owns.
fn seal(old: &OldRepo, shop: &Tenant, name: &str, fields: Value, templates: Value) {
    let sealed = with(
        old.kubeseal("a", &secret(name, fields)),
        json!({"spec": {"template": {"data": templates}}}),
    );
    old.repo.folder.write(&format!("{FOLDER}/{name}.json"), sealed.to_string());
    let stored = shop.plane.call("POST", SEALED_SECRETS, &sealed);
    let unseal = "--recovery-unseal --recovery-private-key a.key";
    shop.create("secrets", name, old.tool("kubeseal", unseal).feed(stored.to_string()).json());
}

fn snapshot(shop: &Tenant) -> BTreeMap<String, Value> {
    let mut secrets = shop.plane.list(&shop.path("secrets"));
    secrets.retain(|it| it["metadata"]["name"] != "kamus-rollout-key");
    let essence =
        |it: &Value| json!([it["metadata"]["uid"], it["data"], it["type"], it["immutable"]]);
    secrets.iter().map(|it| (text(&it["metadata"]["name"]).into(), essence(it))).collect()
}

#[test]
fn fifty_secrets_change_hands_with_no_change_no_gap_and_no_restart() {
    let (old, plane) = (OldRepo::new(2048), Plane::start(&[]));
    let shop = Tenant::named(plane.clone(), "shop");
    shop.key.rewrite(&old.repo.key.line);
    install_crd(&plane);
    let annotated = |name: &str| json!({"metadata": {"annotations": {format!("sealedsecrets.bitnami.com/{name}"): "true"}}});
    let special = [
        annotated("patch"),
        annotated("managed"),
        annotated("skip-set-owner-references"),
        json!({"immutable": true}),
    ];
    let mut under_flux = String::new();
    for number in 0..25 {
        let values = json!({"stringData": {"a": format!("value {number}")}});
        let fields = with(values.clone(), special.get(number).cloned().unwrap_or(json!({})));
        seal(&old, &shop, &format!("sealed-{number}"), fields, json!({"url": "x:{{ .a }}"}));
        under_flux += &format!("---\n{}\n", secret(&format!("sops-{number}"), values));
    }
    shop.patch("secrets/sealed-0", json!({"stringData": {"theirs": "1"}}));
    old.sops(&format!("{FOLDER}/sops.yaml"), "--encrypted-regex ^stringData$", &under_flux);
    let flux_labels = "\"labels\":{\"kustomize.toolkit.fluxcd.io/name\":\"apps\"},\"namespace\"";
    let apply = "apply --server-side --field-manager kustomize-controller -f -";
    plane.tool("kubectl", apply).feed(under_flux.replace("\"namespace\"", flux_labels)).ok();

    let before = snapshot(&shop);
    assert_eq!(before.len(), 50);
    let _controller = shop.cluster_controller("--rollouts --rollout-delay 0s --rollout-batch 0");
    let sources = Vec::from_iter(before.keys().map(|name| json!({"secretRef": {"name": name}})));
    let pod = json!({"containers": [{"name": "a", "image": "a", "envFrom": sources}]});
    let spec = json!({"replicas": 0, "selector": {"matchLabels": {"a": "a"}}, "template": {"metadata": {"labels": {"a": "a"}}, "spec": pod}});
    let opt_in = json!({"annotations": {"kamus.soluto.com/restart-on-change": "true"}});
    shop.create("deployments", "app", json!({"metadata": opt_in, "spec": spec}));
    let template = shop
        .wait("deployments/app", |it| it.to_string().contains("kamus.soluto.com/sources"))["spec"]
        .clone();

    let script =
        old.import(&format!("{FOLDER} --public-key key.pub --sealed-secrets-key a.key")).run().ok();
    let mut shell = Command::new("sh");
    shell.args(["-c", &script]).current_dir(old.repo.folder.root()).env_clear();
    shell
        .env("PATH", tools_path())
        .env("HOME", old.repo.folder.root())
        .env("KUBECONFIG", plane.file("kubeconfig"));
    shell.run().ok();

    shell.run().ok();
    plane.tool("kubectl", "delete sealedsecrets --all -n shop --cascade=foreground").run().ok();
    // The same UID shows that a Secret was never absent.
    assert_eq!(snapshot(&shop), before);
    for secret in plane.list(&shop.path("secrets?labelSelector=kamus.soluto.com/managed")) {
        let (metadata, name) = (&secret["metadata"], text(&secret["metadata"]["name"]));
        let owners =
            Vec::from_iter(items(&metadata["ownerReferences"]).iter().map(|it| text(&it["kind"])));
        let has_none = ["sealed-0", "sealed-2"].contains(&name);
        assert_eq!(owners, if has_none { vec![] } else { vec!["KamusSecret"] }, "{name}");
        let is_protected =
            metadata["annotations"]["kustomize.toolkit.fluxcd.io/prune"] == "disabled";
        assert_eq!(is_protected, name.starts_with("sops"), "{name}");
        assert!(!metadata["annotations"].to_string().contains("bitnami.com/managed"));
    }
    assert_eq!(shop.get("deployments/app")["spec"], template);

    // A server-side apply takes the fields over, so it can remove one.
    let cluster = format!("--kubeconfig {}", plane.file("kubeconfig").display());
    old.import(&format!("{FOLDER} --finish {cluster}")).run().ok();
    let finished = old.repo.folder.read(&format!("{FOLDER}/sops-1.kamus.yaml"));
    plane.tool("kubectl", "apply --server-side -f -").feed(finished).ok();
    let clean = shop.wait("secrets/sops-1", |it| !it.to_string().contains("fluxcd.io"));
    let managers = items(&clean["metadata"]["managedFields"]).iter().map(|it| &it["manager"]);
    assert_eq!(Vec::from_iter(managers), ["kamus"]);

    // The merged key is now ours to change, and only this restarts the workload.
    shop.patch("kamussecrets/sealed-0", shop.sealed(&[("a", "2")]));
    shop.wait_data("sealed-0", &[("a", "2"), ("url", "x:2"), ("theirs", "1")]);
    shop.wait_event("app", "Restarted");
    let restarts =
        Vec::from_iter(shop.events("app").into_iter().filter(|it| it.contains("Restarted")));
    assert_eq!(
        restarts,
        ["Normal Restarted: Restarted, because this changed: Secret shop/sealed-0."]
    );
}

#[test]
fn the_live_secrets_stand_in_for_a_lost_backup() {
    let (old, plane) = (OldRepo::new(2048), Plane::start(&[]));
    let shop = Tenant::named(plane.clone(), "shop");
    install_crd(&plane);
    let values = json!({"stringData": {"a": "hunter2"}});
    seal(
        &old,
        &shop,
        "db",
        values.clone(),
        json!({"kept": "x:{{ .a }}", "frozen": "{{ .a | upper }}"}),
    );
    for name in ["gone", "shared", "drifted"] {
        seal(&old, &shop, name, values.clone(), json!({}));
    }
    shop.delete("secrets/gone");
    let patch = json!({"annotations": {"sealedsecrets.bitnami.com/patch": "true"}});
    shop.patch("secrets/shared", json!({"metadata": patch, "stringData": {"theirs": "1"}}));
    shop.patch("secrets/drifted", json!({"stringData": {"more": "1"}}));
    old.sops(
        &format!("{FOLDER}/sops.json"),
        "--encrypted-regex ^stringData$",
        secret("sops", values.clone()).to_string(),
    );
    shop.create("secrets", "sops", values);

    let flags = format!(
        "--from-cluster --public-key key.pub -o json --kubeconfig {}",
        plane.file("kubeconfig").display()
    );
    let run = old.import(&format!("{FOLDER} {flags}")).env("PATH", "/absent").run();
    let imported = |name: &str| old.repo.folder.read(&format!("{FOLDER}/{name}.kamus.yaml"));
    old.repo
        .holds(imported("db"), &[("a", "hunter2"), ("frozen", "HUNTER2"), ("kept", "x:hunter2")]);
    assert_has(&imported("db"), "x:<%= a %>");
    assert_has(
        &entry(run.never_says("hunter2"), "db")["notes"].to_string(),
        "frozen becomes the fixed value",
    );
    assert_has(&imported("shared"), "mode: Merge");
    ["shared", "sops"].iter().for_each(|name| old.repo.holds(imported(name), &[("a", "hunter2")]));
    assert_has(text(&entry(&run, "gone")["problem"]), "has no such Secret");
    assert_has(text(&entry(&run, "drifted")["problem"]), "keys that the file lacks");
}
