//! Files whose import would differ from the live Secret, or be lost.

use serde_json::json;

use super::entry;
use crate::support::peers::{OldRepo, secret};
use crate::support::{Runner, assert_has, text, with};

const DATA: &str = "--encrypted-regex ^(data|stringData)$";
const FLAGS: &str = "--public-key key.pub --sealed-secrets-key a.key -o json";

fn plain(name: &str) -> serde_json::Value {
    secret(name, json!({"stringData": {"a": "1"}}))
}

#[test]
fn what_an_overlay_changes_is_not_imported_from_its_base() {
    let old = OldRepo::new(2048);
    let folder = &old.repo.folder;
    folder.write("base/db.json", old.kubeseal("a", &plain("db")).to_string());
    folder.write("base/kustomization.yaml", "resources: [db.json]");
    folder.write("other/db.json", old.kubeseal("a", &plain("db")).to_string());
    folder.write("prod/ops.yaml", "[{op: replace, path: /spec/encryptedData/a, value: x}]");
    folder.write("part/kustomization.yaml", "kind: Component\nnameSuffix: -b");
    old.repo.commit();
    let inline = |patch: &str| format!("patches: [{}]", json!({"patch": patch}));
    #[rustfmt::skip]
    let overlays = [
        ("patches: [{path: ops.yaml, target: {kind: SealedSecret, name: 'd.*'}}]".into(), "a base and a patch"),
        ("patches: [{path: ops.yaml, target: {name: db}}]".into(), "a base and a patch"),
        (inline("{apiVersion: bitnami.com/v1alpha1, kind: SealedSecret, metadata: {name: db, namespace: shop}, spec: {template: {data: {b: c}}}}"), "a base and a patch"),
        ("secretGenerator: [{name: db, behavior: merge, literals: [b=2]}]".into(), "doesn't build"),
        ("namePrefix: prod-".into(), "renames it"),
        ("components: [../part]".into(), "renames it"),
        (inline("{apiVersion: bitnami.com/v1alpha1, kind: SealedSecret, metadata: {name: db, namespace: shop, labels: {a: b}}}"), "patches its metadata"),
        ("patches: [{path: ops.yaml, target: {kind: ConfigMap}}]".into(), "planned"),
        ("patches: [{path: ops.yaml, target: {kind: SealedSecret, name: d}}]".into(), "planned"),
    ];
    for (overlay, expected) in overlays {
        folder.write("prod/kustomization.yaml", format!("resources: [../base]\n{overlay}"));
        let run = old.import("base --dry-run -o json").run();
        assert_has(&entry(&run, "db").to_string(), expected);
        old.import("other --dry-run").run().ok();
    }
    let twice = old.import("base other --dry-run").run();
    assert_has(&twice.stderr, "shop/db is in both base/db.json:1 and other/db.json:1");
    assert_eq!(twice.code, Some(1));
}

#[test]
fn no_encrypted_file_is_passed_over_or_misread() {
    let old = OldRepo::new(2048);
    let folder = &old.repo.folder;
    let operator = |version: &str, spec| {
        let head =
            json!({"apiVersion": format!("isindir.github.com/{version}"), "kind": "SopsSecret"});
        with(secret("all", head), json!({"spec": spec})).to_string()
    };
    old.sops(
        "v1.yaml",
        DATA,
        operator("v1alpha1", json!({"secret_templates": [{"data": {"a": "1"}}]})),
    );
    let templates = json!({"secretTemplates": [{"name": "v2", "data": {"a": "hunter22"}}]});
    old.sops("v2.yaml", DATA, operator("v1alpha2", templates));
    old.sops("torn.yaml", DATA, plain("torn").to_string());
    folder.write("torn.yaml", format!("<<<<<<< HEAD\n{}", folder.read("torn.yaml")));
    for (name, option, value) in [("merged", "behavior", "merge"), ("hashed", "needs-hash", "true")]
    {
        let annotations = json!({format!("kustomize.config.k8s.io/{option}"): value});
        let object = with(plain(name), json!({"metadata": {"annotations": annotations}}));
        old.sops(&format!("{name}.yaml"), DATA, object.to_string());
    }
    let labels = json!({"metadata": {"labels": {"v": "{{ .Chart.Version }}"}}});
    let templated = with(old.kubeseal("a", &plain("db")), labels).to_string();
    for file in ["chart/templates/db.yaml", "db.yaml.tpl", "chart/Chart.yaml"] {
        folder.write(file, if file.contains("db") { &templated } else { "name: chart" });
    }
    folder.write(".gitignore", "hashed.kamus.yaml");
    old.repo.commit();

    let run = old.import(&format!(". {FLAGS}")).run();
    for (name, expected) in [
        ("v1.yaml", "no spec.secretTemplates"),
        ("v2", "Pass --from-cluster"),
        ("torn.yaml", "no whole SOPS file"),
        ("merged", "KSOPS merges"),
        ("hashed", "loses the hash"),
        ("hashed", "Git ignores the new file"),
        ("chart/templates/db.yaml", "it is a template"),
        ("db.yaml.tpl", "it is a template"),
    ] {
        assert_has(&entry(&run, name).to_string(), expected);
    }
}

#[test]
fn a_second_run_sees_any_edit_and_finds_its_own_files() {
    let old = OldRepo::new(2048);
    let folder = &old.repo.folder;
    folder.write("sealed/db.json", old.kubeseal("a", &plain("db")).to_string());
    old.sops("sops/db.yaml", DATA, with(plain("db"), json!({"type": "old"})).to_string());
    old.sops("made/db.env", "", "A=1\n");
    let generator =
        "namespace: shop\nsecretGenerator: [{name: db, envs: [db.env], literals: [L=old]}]";
    folder.write("made/kustomization.yaml", generator);
    let patch = r#""metadata":{"annotations":{"sealedsecrets.bitnami.com/patch":"true"},"#;
    for (file, from, to) in [
        ("sealed/db.json", r#""metadata":{"#, patch),
        ("sops/db.yaml", "type: old", "type: new"),
        ("made/kustomization.yaml", "L=old", "L=new"),
    ] {
        let import = || old.import(&format!("{} {FLAGS}", file.split('/').next().unwrap())).run();
        import().ok();
        folder.write(file, folder.read(file).replacen(from, to, 1));
        assert_has(text(&entry(&import(), "db")["problem"]), "it has changed since");
    }

    for namespace in ["a", "b"] {
        let object = with(plain("db"), json!({"metadata": {"namespace": namespace}}));
        folder.write(&format!("two/{namespace}.json"), old.kubeseal("a", &object).to_string());
        old.import(&format!("two/{namespace}.json {FLAGS}")).run().ok();
    }
    assert_has(&old.import("two").run().stderr, "Done already (2)");
}

#[test]
fn the_digest_of_an_original_covers_a_plain_file_only_if_git_has_it() {
    let old = OldRepo::new(2048);
    let folder = &old.repo.folder;
    old.sops("db.env", "", "A=1\n");
    let generator = "secretGenerator: [{name: db, envs: [db.env], files: [shared, local]}]";
    folder.write("kustomization.yaml", generator);
    folder.write("shared", "1");
    old.repo.commit();
    folder.write("local", "hunter2");
    let import = || entry(&old.import(&format!(". -n shop {FLAGS}")).run(), "db");
    assert_eq!(import()["outcome"], "imported");

    folder.write("local", "another guess");
    assert_eq!(import()["outcome"], "done");
    folder.write("shared", "2");
    assert_has(text(&import()["problem"]), "it has changed since");
}

#[test]
fn a_rule_whose_key_file_is_missing_never_falls_back_to_another_key() {
    let old = OldRepo::new(2048);
    let plain = "kind: Secret\nmetadata: {name: db, namespace: shop}\nstringData: {a: hunter2}";
    for folder in ["a", "prod"] {
        old.sops(&format!("{folder}/db.yaml"), "--encrypted-regex ^stringData$", plain);
    }
    let rules = "rules: [{path: prod, publicKey: gone.pub}, {path: a}]";
    old.repo.folder.write(".kamus.yaml", rules);
    let run = old.import("a prod").env("KAMUS_KEY", old.repo.key.name()).run();
    assert_eq!(run.code, Some(1));
    assert_has(&run.stderr, "nor a file in this repository");
    let is_imported = |folder| old.repo.folder.path(&format!("{folder}/db.kamus.yaml")).exists();
    assert_eq!(["a", "prod"].map(is_imported), [true, false]);
}
