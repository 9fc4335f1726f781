//! A move by two commits, which kubectl applies here in the place of Flux or Argo CD.

use serde_json::json;

use super::entry;
use crate::support::peers::{OldRepo, secret};
use crate::support::{Runner, Tenant, assert_has, text, with};

#[test]
fn originals_go_only_once_their_secrets_have_moved() {
    let (old, tenant) = (OldRepo::new(2048), Tenant::new());
    let (folder, namespace) = (&old.repo.folder, &tenant.namespace);
    tenant.key.rewrite(&old.repo.key.line);
    let _controller = tenant.controller();
    let values = json!({"metadata": {"namespace": namespace}, "stringData": {"a": "1"}});
    let sealed = |name| old.kubeseal("a", &secret(name, values.clone()));
    folder.write("app/first.yaml", sealed("first").to_string());
    folder.write("app/two.yaml", format!("{}\n---\n{}\n", sealed("sealed"), sealed("drifted")));
    let replace =
        json!({"metadata": {"annotations": {"kustomize.config.k8s.io/behavior": "replace"}}});
    let replacing = secret("based", with(values.clone(), replace));
    old.sops("app/based.yaml", "--encrypted-regex ^stringData$", replacing.to_string());
    folder.write(
        "app/base.yaml",
        secret("based", with(values.clone(), json!({"stringData": {"b": "base"}}))).to_string(),
    );
    ["app/made.env", "app/from.env"].iter().for_each(|file| old.sops(file, "", "a=1\n"));
    let ksops = "apiVersion: viaduct.ai/v1\nkind: ksops\nmetadata: {name: k}\nfiles: [./based.yaml]\n\
        secretFrom:\n  - metadata: {name: from}\n    envs: [./from.env]\n";
    folder.write("app/ksops.yaml", ksops);
    let start = format!(
        "namespace: {namespace}\nresources:\n  - base.yaml # ours\n  - first.yaml\n  - two.yaml\n"
    );
    let generators =
        "generators: [ksops.yaml]\nsecretGenerator:\n  - name: made\n    envs: [made.env]\n";
    folder.write("app/kustomization.yaml", format!("{start}{generators}"));
    for (name, value) in
        [("first", "1"), ("sealed", "1"), ("based", "1"), ("from", "1"), ("drifted", "live")]
    {
        tenant.create("secrets", name, json!({"stringData": {"a": value}}));
    }
    let finish = || {
        let kubeconfig = tenant.plane.file("kubeconfig");
        old.import("app --finish -o json").env("KUBECONFIG", kubeconfig).run()
    };

    let flags = "app --public-key key.pub --sealed-secrets-key a.key";
    assert_has(
        &old.import(flags).run().stderr,
        "app/kustomization.yaml: add from.kamus.yaml to resources",
    );
    assert_eq!(folder.read("app/kustomization.yaml"), format!("{start}{generators}"));
    for _ in 0..2 {
        assert_eq!(old.import(&format!("{flags} --edit")).run().ok(), "");
    }
    let names = ["based", "first", "from", "made", "sealed", "drifted"];
    let listed = String::from_iter(names.map(|name| format!("  - {name}.kamus.yaml\n")));
    assert_eq!(folder.read("app/kustomization.yaml"), format!("{start}{listed}{generators}"));
    assert_has(text(&entry(&finish(), "from")["problem"]), "has no KamusSecret for it");

    for name in names {
        let manifest = folder.read(&format!("app/{name}.kamus.yaml"));
        tenant.plane.tool("kubectl", "apply -f -").feed(manifest).ok();
        tenant.wait_reason(name, if name == "drifted" { "Conflict" } else { "Synced" });
    }
    tenant.wait_data("drifted", &[("a", "live")]);
    assert_has(text(&entry(&finish(), "drifted")["problem"]), "Keys that differ: a.");
    assert_eq!(folder.read("app/two.yaml").matches("SealedSecret").count(), 1);

    tenant.patch("secrets/drifted", json!({"stringData": {"a": "1"}}));
    tenant.wait_reason("drifted", "Synced");
    let patch = json!({"apiVersion": "bitnami.com/v1alpha1", "kind": "SealedSecret", "metadata": {"name": "drifted", "namespace": namespace, "labels": {"a": "b"}}});
    let overlay = json!({"resources": ["../app"], "patches": [{"patch": patch.to_string()}]});
    let overlay = folder.write("prod/kustomization.yaml", overlay.to_string());
    old.repo.commit();
    let before = ["app/two.yaml", "app/kustomization.yaml"].map(|file| folder.read(file));
    finish().fails(1, "no edit was kept");
    assert_eq!(["app/two.yaml", "app/kustomization.yaml"].map(|file| folder.read(file)), before);

    std::fs::remove_file(overlay).unwrap();
    finish().ok();
    let built = old.tool("kustomize", "build app").run().ok();
    assert_eq!(
        Vec::from_iter(built.lines().filter(|it| it.starts_with("kind"))),
        ["kind: KamusSecret"; 6]
    );
    assert!(!built.contains("adopt") && folder.read("app/kustomization.yaml").contains("# ours"));
    assert_eq!(std::fs::read_dir(folder.path("app")).unwrap().count(), names.len() + 2);
}
