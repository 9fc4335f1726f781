//! `check`, `list` and `reencrypt` follow each kind of root.

use serde_json::json;

use super::{argo, deployed_as, findings, flux, manifest, write};
use crate::support::old::OldKey;
use crate::support::repo::{Repo, as_saved};
use crate::support::{Runner, assert_has, tool};

const WRONG: &str = "app/db.yaml:7 error wrongScope";
const NONE: [&str; 0] = [];

/// With `app/db.yaml`, which names `shop`, and a kustomization that says so too.
fn repo_with(flags: &str) -> Repo {
    let repo = Repo::new();
    let kustomization = "namespace: shop\nresources: [db.yaml]";
    write(
        &repo,
        &[
            ("app/db.yaml", &manifest(&repo, "shop", flags)),
            ("app/kustomization.yaml", kustomization),
        ],
    );
    repo
}

#[test]
fn each_way_of_moving_a_value_is_followed_from_any_path() {
    let overlay = |more: &str| format!("resources: [../app]\n{more}");
    let to_pay = json!([{"target": {"kind": "KamusSecret"}, "patch": "[{op: replace, path: /metadata/namespace, value: pay}]"}]);
    let replacement = "configMapGenerator: [{name: settings, literals: [ns=pay]}]\nreplacements:\n\
        - source: {kind: ConfigMap, fieldPath: data.ns}\n  targets: [{select: {name: db}, fieldPaths: [metadata.namespace]}]";
    let set = json!({
        "apiVersion": "argoproj.io/v1alpha1", "kind": "ApplicationSet", "metadata": {"name": "all"},
        "spec": {
            "generators": [{"matrix": {"generators": [
                {"list": {"elements": [{"team": "pay"}]}},
                {"git": {"directories": [{"path": "*"}, {"path": "part", "exclude": true}]}},
            ]}}],
            "template": argo(json!({"path": "{{.path.path}}", "kustomize": {"namespace": "{{ .team }}"}}), ""),
        },
    });
    let substituted = json!({"path": "app", "targetNamespace": "", "postBuild": {"substitute": {"A": "pay"}},
        "patches": to_pay.to_string().replace("pay", "\\\"${A}\\\"").parse::<serde_json::Value>().unwrap()});
    for (file, content) in [
        ("prod/kustomization.yaml", overlay("namespace: pay")),
        ("prod/Kustomization", overlay("Namespace: pay")),
        ("prod/kustomization.yaml", overlay("components: [../part]")),
        ("prod/kustomization.yaml", overlay(&format!("patches: {to_pay}"))),
        ("prod/kustomization.yaml", overlay(replacement)),
        ("prod/kustomization.yaml", overlay("transformers: [../part/move.yaml]")),
        ("flux.yaml", flux(json!({"path": "./app", "targetNamespace": "pay"}))),
        ("flux.yaml", flux(json!({"targetNamespace": "pay"}))),
        ("flux.yaml", flux(json!({"path": "app", "patches": to_pay}))),
        ("flux.yaml", flux(substituted)),
        (
            "argo.yaml",
            argo(json!({"path": "app", "kustomize": {"namespace": "pay"}}), "jobs").to_string(),
        ),
        ("argo.yaml", set.to_string()),
    ] {
        let repo = repo_with("-n shop");
        // Flux adds its patches to this kustomization, whose namespace would come after them.
        if content.contains("toolkit.fluxcd.io") && content.contains("patches") {
            repo.folder.write("app/kustomization.yaml", "resources: [db.yaml]");
        }
        let transformer = "{apiVersion: builtin, kind: NamespaceTransformer, metadata: {name: a, namespace: pay}}";
        write(
            &repo,
            &[
                ("part/kustomization.yaml", "kind: Component\nnamespace: pay"),
                ("part/move.yaml", transformer),
                (".sourceignore", "part"),
                (file, &content),
            ],
        );
        for path in [".", "app", "app/db.yaml", file] {
            assert_eq!(findings(&repo, path), [WRONG], "{path}: {content}");
        }
        assert_eq!(deployed_as(&repo), "pay/db", "{content}");
        repo.folder.write("app/db.yaml", manifest(&repo, "shop", "-n pay"));
        assert_eq!(findings(&repo, ". --strict"), NONE, "{content}");
    }
}

#[test]
fn every_overlay_counts_and_so_does_one_that_sets_nothing() {
    let repo = repo_with("-n team-*");
    for number in 0..17 {
        let name = if number == 16 { "zoo".into() } else { format!("team-{number}") };
        repo.folder.write(
            &format!("{name}/kustomization.yaml"),
            format!("namespace: {name}\nresources: [../app]"),
        );
    }
    repo.folder.write("plain/kustomization.yaml", "resources: [../app]");
    let report = repo.run("check .");
    assert_eq!(report.stdout.lines().count(), 2, "{report:?}");
    for expected in ["namespace zoo,", "by ./zoo/kustomization.yaml:1", "namespace shop,"] {
        assert_has(&report.stdout, expected);
    }
    assert_has(&report.stderr, "18 root(s)");
    assert_eq!(findings(&repo, ". --exclude zoo/* --exclude plain/*"), NONE);
}

#[test]
fn a_destination_fills_only_an_empty_namespace() {
    for (own, source, expected) in [
        ("", json!({"path": "app"}), "pay/db"),
        ("shop", json!({"path": "app"}), "shop/db"),
        (
            "",
            json!({"path": ".", "directory": {"recurse": true, "include": "{app/*,x}"}}),
            "pay/db",
        ),
        ("", json!({"path": "."}), ""),
    ] {
        let repo = Repo::new();
        write(
            &repo,
            &[
                ("app/db.yaml", &manifest(&repo, own, "-n shop")),
                ("argo.yaml", &argo(source, "pay").to_string()),
            ],
        );
        assert_eq!(deployed_as(&repo), expected);
        // Plain folders need no kustomize.
        let run = repo.command("check .").env("PATH", "/absent").run();
        assert_eq!(run.stdout.contains("not for namespace pay"), expected == "pay/db", "{run:?}");
    }
}

#[test]
fn argo_cds_override_files_count() {
    for file in ["app/.argocd-source.yaml", "app/.argocd-source-app.yaml"] {
        let repo = repo_with("-n shop");
        write(
            &repo,
            &[
                ("argo.yaml", &argo(json!({"path": "app"}), "").to_string()),
                (file, "kustomize: {namespace: pay}"),
            ],
        );
        assert_eq!([".", file].map(|path| findings(&repo, path)), [[WRONG]; 2]);
    }
}

#[test]
fn a_deployer_that_cannot_be_followed_is_named() {
    let to_pay = json!({"path": "app", "targetNamespace": "pay"});
    let templated = format!("{{{{- if .Values.on }}}}\n{}", argo(json!({"path": "app"}), "pay"));
    for (content, expected) in [
        (format!("a:\n\t{}", flux(to_pay)), "deploy.yaml:1 warning unverified"),
        (templated, "deploy.yaml:1 warning unverified"),
        (
            flux(json!({"targetNamespace": "pay", "sourceRef": {"kind": "OCIRepository"}})),
            "deploy.yaml:1 warning notFollowed",
        ),
        (
            argo(json!({"path": "app", "plugin": {}}), "pay").to_string(),
            "deploy.yaml:1 warning notFollowed",
        ),
        (
            flux(json!({"path": "app", "targetNamespace": "${TENANT}"})),
            "app/db.yaml:1 warning unchecked",
        ),
    ] {
        let repo = repo_with("-n shop");
        write(
            &repo,
            &[("deploy.yaml", &content), (".kamus.yaml", "rules: [{path: app, namespace: shop}]")],
        );
        assert_eq!(findings(&repo, "."), [expected], "{content}");
    }
}

#[test]
fn what_builds_with_its_values_builds_with_tokens() {
    let repo = repo_with("-n pay");
    let replace = |source: serde_json::Value, kind: &str, path: &str| json!({"source": source, "targets": [{"select": {"kind": kind}, "fieldPaths": [path]}]});
    let settings = json!({"kind": "Settings", "fieldPath": "data.ns"});
    let test = "- {op: test, path: /data/ns, value: pay}\n- {op: test, path: /title, value: café}";
    let kustomization = json!({
        "resources": ["db.yaml", "settings.yaml"],
        "configMapGenerator": [{"name": "config", "files": ["config.yaml"]}],
        "patches": [{"target": {"kind": "Settings"}, "patch": test}],
        "replacements": [
            replace(settings.clone(), "KamusSecret", "metadata.namespace"),
            replace(settings, "ConfigMap", r"data.config\.yaml.host"),
        ],
    });
    write(
        &repo,
        &[
            (
                "app/settings.yaml",
                "{apiVersion: a/v1, kind: Settings, metadata: {name: a}, title: café, data: {ns: pay}}",
            ),
            ("app/config.yaml", "host: a\n"),
            ("app/kustomization.yaml", &kustomization.to_string()),
        ],
    );
    tool("kustomize").arg("build").arg(repo.folder.path("app")).run().ok();
    assert_eq!((findings(&repo, ". --strict"), deployed_as(&repo)), (vec![], "pay/db".into()));
}

#[test]
fn a_bound_value_fails_under_a_prefix_and_a_patch_answers_for_its_own_line() {
    let repo = repo_with("-n shop --bind-name");
    repo.folder.write("prod/kustomization.yaml", "namePrefix: prod-\nresources: [../app]");
    assert_eq!(findings(&repo, "."), [WRONG]);
    assert_has(&repo.run("check .").stdout, "prod-db");

    let patch = |flags| manifest(&repo, "shop", flags) + "templates: {url: '<%= a %>'}";
    write(
        &repo,
        &[(
            "prod/kustomization.yaml",
            "namePrefix: prod-\nresources: [../app]\npatches: [{path: db.yaml}]",
        )],
    );
    repo.folder.write("prod/db.yaml", patch("-n jobs"));
    assert_eq!(findings(&repo, "."), ["prod/db.yaml:7 error wrongScope"]);
    repo.folder.write("prod/db.yaml", patch("-n shop"));
    assert_eq!(findings(&repo, "."), NONE);
    // A patch is judged with its base, which has the value that its template names.
    let only_template = "apiVersion: soluto.com/v1alpha2\nkind: KamusSecret\nmetadata: {name: db, namespace: shop}\n";
    for (key, expected) in
        [("a", NONE.to_vec()), ("b", vec!["app/db.yaml:1 error invalidManifest"])]
    {
        repo.folder.write(
            "prod/db.yaml",
            format!("{only_template}target: {{name: db}}\ntemplates: {{url: '<%= {key} %>'}}"),
        );
        assert_eq!(findings(&repo, "."), expected);
    }
}

#[test]
fn one_manifest_answers_only_for_itself() {
    let repo = repo_with("-n jobs");
    let good = manifest(&repo, "shop", "-n shop").replace("name: db", "name: good");
    write(
        &repo,
        &[("app/good.yaml", &good), ("app/kustomization.yaml", "resources: [db.yaml, good.yaml]")],
    );
    write(&repo, &[("other/kustomization.yaml", "resources: [absent.yaml]")]);
    assert_eq!(findings(&repo, "app/good.yaml"), NONE);
    assert_eq!(findings(&repo, "app/kustomization.yaml"), [WRONG]);
    assert_has(&repo.run("check app/good.yaml").stderr, "Checked 1 root(s)");
}

#[test]
fn flux_is_read_as_its_own_kustomization_patches_it() {
    let repo = repo_with("-n pay");
    let own = json!({"path": "cluster", "postBuild": {"substituteFrom": [{"kind": "ConfigMap", "name": "vars"}]}});
    let patch = "[{op: add, path: /spec/targetNamespace, value: '${TEAM}'}]";
    let kustomization = json!({
        "resources": ["self.yaml", "app.yaml", "vars.yaml"],
        "patches": [{"target": {"name": "app"}, "patch": patch}],
    });
    write(
        &repo,
        &[
            ("cluster/self.yaml", &flux(own).replace(r#""name":"app""#, r#""name":"self""#)),
            ("cluster/app.yaml", &flux(json!({"path": "./${FOLDER}"}))),
            (
                "cluster/vars.yaml",
                "{apiVersion: v1, kind: ConfigMap, metadata: {name: vars}, data: {TEAM: pay, FOLDER: app}}",
            ),
            ("cluster/kustomization.yaml", &kustomization.to_string()),
        ],
    );
    assert_eq!((findings(&repo, ". --strict"), deployed_as(&repo)), (vec![], "pay/db".into()));

    repo.folder.write("cluster/app.yaml", flux(json!({"path": "./${ELSEWHERE}"})));
    assert_eq!(findings(&repo, "."), [WRONG, "cluster/app.yaml:1 warning unverified"]);
}

#[test]
fn another_repositorys_paths_are_not_ours() {
    let repo = repo_with("-n shop");
    let source = json!({"path": "app", "repoURL": "https://git.example.com/other/app", "kustomize": {"namespace": "pay"}});
    repo.folder.write("argo.yaml", argo(source, "").to_string());
    repo.folder.write("own.yaml", argo(json!({"path": "app"}), "").to_string());
    repo.commit();
    repo.git("remote add origin git@git.example.com:acme/fleet.git");
    assert_eq!(findings(&repo, "."), NONE);
    repo.git("remote add upstream git@git.example.com:other/app.git");
    assert_eq!(findings(&repo, "."), [WRONG]);
}

#[test]
fn a_root_that_does_not_build_is_never_green() {
    let repo = repo_with("-n shop");
    for (broken, cause) in [
        ("resources:\n\t- db.yaml", "app/kustomization.yaml:2: not valid YAML"),
        ("resources: [db.yaml, absent.yaml]", "doesn't exist"),
        ("resources: [db.yaml, db.yaml]", "already registered id"),
        (
            "resources: [db.yaml]\npatches: [{patch: '{kind: A, metadata: {name: b}}'}]",
            "A.[noVer].[noGrp]/b",
        ),
    ] {
        repo.folder.write("app/kustomization.yaml", broken);
        for path in [".", "app/db.yaml"] {
            assert_eq!(
                findings(&repo, path),
                ["app/kustomization.yaml:1 error unverified"],
                "{broken}"
            );
        }
        assert_has(&repo.run("check .").never_says("kamus-render").stdout, cause);
        assert_has(&repo.run("list .").stderr, "the list is not complete");
    }
}

#[test]
fn kubectl_stands_in_for_kustomize_and_with_neither_it_takes_a_flag() {
    let repo = repo_with("-n jobs");
    let bin = repo.folder.path(".git/bin");
    std::fs::create_dir(&bin).unwrap();
    let run = |arguments: &str| repo.command(arguments).env("PATH", &bin).run();
    for command in
        ["check .", "list .", &format!("reencrypt . --to-namespace pay --key {}", repo.key.name())]
    {
        run(command).fails(1, "neither kustomize nor kubectl is on PATH");
    }
    assert_has(&run("check . --no-render").stderr, "Nothing was rendered");
    assert_has(&run("list . --no-render").stderr, "nothing was rendered");
    run(&format!("reencrypt . --all --dry-run --key {}", repo.key.name())).ok();

    std::os::unix::fs::symlink(tool("kubectl").get_program(), bin.join("kubectl")).unwrap();
    assert_has(&run("check .").stdout, "deployed by ./app/kustomization.yaml:1");
}

#[test]
fn a_kustomization_counts_however_it_is_saved_and_outside_git_too() {
    let repo = repo_with("-n shop");
    std::fs::remove_dir_all(repo.folder.path(".git")).unwrap();
    for saved in as_saved("# é\nnamespace: pay\nresources:\n  - db.yaml\n") {
        repo.folder.write("app/kustomization.yaml", saved);
        assert_eq!(findings(&repo, "app/db.yaml"), [WRONG]);
    }
}

#[test]
fn a_generated_config_map_is_checked_unless_it_feeds_helm() {
    let repo = Repo::new();
    let generator = "namespace: pay\nconfigMapGenerator: [{name: init, files: [a.conf], options: {disableNameSuffixHash: true}}]";
    let release = "{apiVersion: helm.toolkit.fluxcd.io/v2, kind: HelmRelease, metadata: {name: a}, spec: {valuesFrom: [{name: init}]}}";
    let value = format!("\ntoken={}", repo.key.encrypt("shop", "1"));
    write(
        &repo,
        &[("a.conf", &value), ("kustomization.yaml", generator), ("release.yaml", release)],
    );
    assert_eq!(findings(&repo, "."), ["a.conf:2 error wrongScope"]);
    repo.folder.write("kustomization.yaml", format!("{generator}\nresources: [release.yaml]"));
    assert_eq!(findings(&repo, "."), NONE);
}

#[test]
fn reencrypt_moves_an_old_value_for_the_namespace_that_it_is_deployed_to() {
    let (repo, old) = (repo_with("-n shop"), OldKey::new());
    let head =
        "apiVersion: soluto.com/v1alpha2\nkind: KamusSecret\nmetadata: {name: db, namespace: shop}";
    write(
        &repo,
        &[
            ("app/db.yaml", &format!("{head}\nstringData: {{a: {}}}", old.encrypt("pay", "", "1"))),
            ("flux.yaml", &flux(json!({"path": "app", "targetNamespace": "pay"}))),
        ],
    );
    let reencrypt = |flags| {
        old.configure(repo.command(&format!("reencrypt app --key {} {flags}", repo.key.name())))
            .run()
    };
    reencrypt("").ok();
    assert_eq!(findings(&repo, "."), NONE);
    assert_has(&reencrypt("--to-namespace jobs").stderr, "flux.yaml:1 still puts db in pay");
}

#[test]
fn rules_in_a_plain_folder_break_flux_and_not_argo_cd() {
    let repo = Repo::new();
    let db = manifest(&repo, "shop", "-n shop");
    write(&repo, &[("app/db.yaml", &db), ("app/.kamus.yaml", "rules: [{path: '**'}]")]);
    repo.folder.write("deploy.yaml", argo(json!({"path": "app"}), "shop").to_string());
    assert_eq!(findings(&repo, "."), [""; 0]);
    repo.folder.write("deploy.yaml", flux(json!({"path": "app"})));
    assert_eq!(findings(&repo, "."), ["deploy.yaml:1 error unverified"]);
    repo.folder.write(".sourceignore", ".kamus.yaml");
    assert_eq!(findings(&repo, "."), [""; 0]);
}
