//! `import` seals for where a Secret is deployed, or refuses.

use serde_json::{Value, json};

use super::{argo, findings, flux, write};
use crate::support::peers::{OldRepo, secret, tools_path};
use crate::support::{Runner, assert_has, base64, items, text, with};

fn repo() -> OldRepo {
    let old = OldRepo::new(2048);
    let plain = secret("db", json!({"stringData": {"a": "1"}}));
    old.sops("app/db.yaml", "--encrypted-regex ^stringData$", plain.to_string());
    old.repo.folder.write("app/kustomization.yaml", "resources: [db.yaml]");
    old
}

fn import(old: &OldRepo, flags: &str) -> Value {
    let run = old.import(&format!("app --public-key key.pub -o json {flags}")).run();
    serde_json::from_str(&run.stdout).unwrap_or_else(|_| panic!("{run:?}"))
}

#[test]
fn what_is_deployed_decides() {
    let old = repo();
    let overlay = |more: &str| ("prod/kustomization.yaml", format!("resources: [../app]\n{more}"));
    let deployer = |spec: Value| ("flux.yaml", flux(with(json!({"path": "app"}), spec)));
    let patch = |path: &str| json!([{"target": {"kind": "Secret"}, "patch": format!("[{{op: add, path: {path}, value: x}}]")}]);
    let replacement = |source: &str, target: &str| {
        let generator = "configMapGenerator: [{name: c, literals: [a=b]}]";
        overlay(&format!("{generator}\nreplacements: [{{source: {source}, targets: [{target}]}}]"))
    };
    let prefix = "{apiVersion: builtin, kind: PrefixTransformer, metadata: {name: a}, prefix: x-, fieldSpecs: [{path: metadata/name}]}";
    old.repo.folder.write("part/kustomization.yaml", "kind: Component\nnamePrefix: x-");
    #[rustfmt::skip]
    let rules = [
        (deployer(json!({"targetNamespace": "pay"})), r#"["pay"]"#),
        (("argo.yaml", argo(json!({"path": "app", "kustomize": {"namespace": "pay"}}), "").to_string()), r#"["pay"]"#),
        (overlay("bases: ['https://git.example.com/a']"), r#"["shop"]"#),
        (overlay("components: ['https://git.example.com/a']"), "unverified"),
        (overlay("bases: [absent]"), "unverified"),
        (overlay(&format!("transformers: [{prefix:?}]")), "renames it"),
        (overlay(&format!("patches: {}", patch("/metadata/name"))), "renames it"),
        (replacement("{name: c, fieldPath: data.a}", "{select: {name: db}, fieldPaths: [stringData.a]}"), "a base and a patch"),
        (replacement("{name: db, fieldPath: stringData.a}", "{select: {name: c}, fieldPaths: [data.a]}"), "copies from it"),
        (deployer(json!({"patches": patch("/stringData/b")})), "a base and a patch"),
        (deployer(json!({"components": ["../part"]})), "renames it"),
        (deployer(json!({"namePrefix": "x-"})), "renames it"),
    ];
    for ((file, content), expected) in rules {
        let path = old.repo.folder.write(file, &content);
        let entry = &import(&old, "--dry-run")["secrets"][0];
        assert_has(
            &json!([entry["namespaces"], entry["rule"], entry["problem"]]).to_string(),
            expected,
        );
        std::fs::remove_file(path).unwrap();
    }
}

#[test]
fn an_overlay_counts_even_if_it_is_excluded_or_deletes_the_secret() {
    let old = repo();
    let folder = &old.repo.folder;
    folder.write("prod/kustomization.yaml", "resources: [../app]");
    folder.write("test/kustomization.yaml", "resources: [../app]\nnamespace: test");
    let entry = || import(&old, "--dry-run --exclude *test*")["secrets"][0].clone();
    assert_eq!(entry()["namespaces"], json!(["shop", "test"]));
    let patch = secret("db", json!({"$patch": "delete"})).to_string();
    folder.write(
        "test/kustomization.yaml",
        json!({"resources": ["../app"], "patches": [{"patch": patch}]}).to_string(),
    );
    assert_has(text(&entry()["problem"]), "test/kustomization.yaml:1 deletes it");
}

#[test]
fn a_resource_of_any_name_and_two_env_files_are_found_through_an_overlay() {
    let old = repo();
    let folder = &old.repo.folder;
    folder.write(
        "app/sealed",
        old.kubeseal("a", &secret("sealed", json!({"stringData": {"a": "1"}}))).to_string(),
    );
    ["a", "b"]
        .iter()
        .for_each(|name| old.sops(&format!("app/{name}.env"), "", format!("{name}=1\n")));
    folder.write(
        "app/kustomization.yaml",
        "resources: [sealed]\nsecretGenerator: [{name: g, envs: [a.env, b.env]}]",
    );
    folder.write("prod/kustomization.yaml", "resources: [../app]\nnamespace: shop");
    old.repo.commit();
    assert_has(&old.import("prod --dry-run").run().ok(), "Would import (2)");
}

#[test]
fn ksops_stands_for_its_files() {
    let old = repo();
    write(
        &old.repo,
        &[
            ("app/kustomization.yaml", "namespace: pay\ngenerators: [ksops.yaml]"),
            (
                "app/ksops.yaml",
                "{apiVersion: viaduct.ai/v1, kind: ksops, metadata: {name: a}, files: [./db.yaml]}",
            ),
        ],
    );
    assert_eq!(import(&old, "")["secrets"][0]["namespaces"], json!(["pay"]));
    assert_eq!(findings(&old.repo, ". --strict"), [""; 0]);
}

#[test]
fn more_namespaces_than_a_value_fits_take_a_prefix() {
    let old = repo();
    for number in 0..17 {
        old.repo.folder.write(
            &format!("{number}/kustomization.yaml"),
            format!("namespace: pr-{number}\nresources: [../app]"),
        );
    }
    assert_has(
        text(&import(&old, "")["secrets"][0]["problem"]),
        "17 namespaces, and a value fits at most 16",
    );
    assert_eq!(import(&old, "-n pr-*")["secrets"][0]["outcome"], "imported");
}

#[test]
fn the_namespace_that_one_overlay_relies_on_stays_and_the_cut_over_works_for_the_other() {
    let old = repo();
    write(
        &old.repo,
        &[
            ("prod/kustomization.yaml", "resources: [../app]"),
            ("staging/kustomization.yaml", "namespace: staging\nresources: [../app]"),
        ],
    );
    for outcome in ["imported", "done"] {
        let report = import(&old, "");
        let entry = &report["secrets"][0];
        assert_eq!(
            json!([entry["outcome"], entry["namespaces"]]),
            json!([outcome, ["shop", "staging"]])
        );
        let apply = text(&report["cutOver"])
            .lines()
            .find(|line| line.contains("-n staging apply"))
            .unwrap();
        let mut shell = old.tool("/bin/sh", "-c");
        let applied =
            shell.arg(apply.split(" | ").next().unwrap()).env("PATH", tools_path()).run().json();
        assert_eq!(
            json!([applied["metadata"]["name"], applied["metadata"]["namespace"]]),
            json!(["db", null])
        );
    }
    old.repo.folder.write("app/kustomization.yaml", "resources: [db.kamus.yaml]");
    assert_eq!(findings(&old.repo, ". --strict"), [""; 0]);
}

#[test]
fn a_clusters_folder_stands_for_all_that_it_applies_with_fluxs_variables() {
    let old = repo();
    let settings = json!({"substitute": {"NS": "pay", "APP": "api", "HOST": "db.example"}});
    write(
        &old.repo,
        &[
            ("clusters/prod/apps.yaml", &flux(json!({"path": "apps", "postBuild": settings}))),
            ("apps/kustomization.yaml", "resources: [known.yaml, unknown.yaml]"),
        ],
    );
    for (file, name, value) in
        [("known", "${APP}-db", "pa$$word@${HOST}"), ("unknown", "other", "${ABSENT}")]
    {
        let fields = json!({"metadata": {"namespace": "${NS}"}, "stringData": {"a": value}, "data": {"b": base64("$$")}});
        old.sops(
            &format!("apps/{file}.yaml"),
            "--encrypted-regex ^(data|stringData)$",
            secret(name, fields).to_string(),
        );
    }
    old.sops(
        "loose.yaml",
        "--encrypted-regex ^stringData$",
        secret("loose", json!({"stringData": {"a": "1"}})).to_string(),
    );
    old.repo.commit();
    let import = |arguments: &str| {
        let run = old.import(&format!("{arguments} --public-key key.pub -o json")).run();
        serde_json::from_str::<Value>(&run.stdout).expect(&run.stderr)
    };

    let report = import("clusters/prod");
    assert_eq!(import("clusters/prod")["secrets"][0]["outcome"], "done");
    let [known, unknown] = items(&report["secrets"]) else { panic!("{report}") };
    assert_has(text(&unknown["problem"]), "only the cluster knows what Flux fills in for a");
    let imported = old.repo.folder.read(text(&known["output"]));
    let deployed = imported.replace("${APP}", "api").replace("${NS}", "pay");
    assert_ne!(imported, deployed);
    old.repo.holds(deployed, &[("a", "pa$word@db.example"), ("b", "$$")]);

    let deployer = old.repo.folder.read("clusters/prod/apps.yaml");
    old.repo.folder.write("clusters/prod/apps.yaml", deployer.replace("db.example", "db.other"));
    assert_has(text(&import("clusters/prod")["secrets"][0]["problem"]), "a variable of Flux");

    let report = import(". --exclude app* --exclude app*/*");
    assert_eq!(report["secrets"][0]["notes"], json!(["nothing in this repository applies it"]));
    assert_eq!((items(&report["secrets"]).len(), text(&report["cutOver"])), (1, ""));
}

#[test]
fn a_name_that_loses_its_hash_is_noted_however_ksops_is_told() {
    let old = repo();
    let ksops = "{apiVersion: viaduct.ai/v1, kind: ksops, metadata: {name: a}, files: [./db.yaml]}";
    write(&old.repo, &[("app/kustomization.yaml", "generators: [k.yaml]"), ("app/k.yaml", ksops)]);
    for switch in [json!(true), json!("true")] {
        let metadata = json!({"annotations": {"kustomize.config.k8s.io/needs-hash": switch}});
        let plain = secret("db", json!({"metadata": metadata, "stringData": {"a": "1"}}));
        old.sops("app/db.yaml", "--encrypted-regex ^stringData$", plain.to_string());
        assert_has(&import(&old, "")["secrets"][0]["notes"].to_string(), "loses the hash");
        std::fs::remove_file(old.repo.folder.path("app/db.kamus.yaml")).unwrap();
    }
}
