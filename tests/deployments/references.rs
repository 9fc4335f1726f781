//! `missingKey` and `duplicateTarget`.

use serde_json::json;

use super::{argo, findings, flux, manifest, workload, write};
use crate::support::repo::{Repo, as_saved};
use crate::support::{Runner, assert_has, tool, with};

const NONE: [&str; 0] = [];

#[test]
fn a_mistyped_key_fails_at_its_line_whichever_file_is_checked() {
    let repo = Repo::new();
    repo.seal("-n shop --into prod/secrets/db.yaml --from-literal password=1", "").ok();
    repo.seal("-n shop --into staging/secrets/db.yaml --from-literal pasword=1", "").ok();
    let web = workload("Deployment", "web", "pasword");
    repo.folder.write("staging/apps/web.yaml", &web);
    for saved in as_saved(&web) {
        repo.folder.write("prod/apps/web.yaml", saved);
        assert_eq!(findings(&repo, "."), ["prod/apps/web.yaml:12 error missingKey"]);
    }
    for path in ["prod/apps/web.yaml", "prod/secrets/db.yaml"] {
        assert_eq!(findings(&repo, path), ["prod/apps/web.yaml:12 error missingKey"]);
    }
    assert_eq!(findings(&repo, "staging"), NONE);
    assert_has(
        &repo.run("check prod").stdout,
        "Deployment web needs the key pasword of Secret db, which the KamusSecret at \
         prod/secrets/db.yaml:1 doesn't give. Did you mean password?",
    );
}

#[test]
fn a_shared_workload_is_judged_with_each_clusters_own_secret() {
    let repo = Repo::new();
    let db = manifest(&repo, "shop", "-n shop");
    let path = |path: &str| flux(json!({"path": path, "targetNamespace": "shop"}));
    let cluster = |name| [path("apps"), path(name).replace("\"app\"", "\"db\"")].join("\n---\n");
    write(
        &repo,
        &[
            ("clusters/prod/all.yaml", &cluster("prod")),
            ("clusters/staging/all.yaml", &cluster("staging")),
            ("clusters/lab/all.yaml", &path("apps")),
            ("apps/web.yaml", &workload("StatefulSet", "web", "b")),
            ("prod/db.yaml", &db),
            ("staging/db.yaml", &db.replace("  a: ", "  b: ")),
        ],
    );
    for path in [".", "apps/web.yaml", "prod/db.yaml"] {
        assert_eq!(findings(&repo, path), ["apps/web.yaml:12 error missingKey"], "{path}");
    }
    assert_has(&repo.run("check .").stdout, "(deployed by ./clusters/prod/all.yaml:1)");
    assert_eq!(findings(&repo, "staging/db.yaml"), NONE);
    repo.folder.write("prod/db.yaml", db + "templates: {b: <%= a %>}");
    assert_eq!(findings(&repo, "."), NONE);
}

#[test]
fn argo_cds_destinations_are_clusters_of_their_own() {
    let repo = Repo::new();
    let db = manifest(&repo, "shop", "-n shop");
    let app = |path: &str, server: &str| {
        let more = json!({"metadata": {"name": path}, "spec": {"destination": {"server": server}}});
        with(argo(json!({"path": path}), "shop"), more).to_string()
    };
    let web = workload("DaemonSet", "web", "b");
    write(&repo, &[("web/web.yaml", &web), ("db/db.yaml", &db), ("db2/db.yaml", &db)]);
    let servers = |servers: [&str; 3]| {
        let apps = ["web", "db", "db2"].iter().zip(servers).map(|(path, it)| app(path, it));
        repo.folder.write("apps.yaml", Vec::from_iter(apps).join("\n---\n"));
        findings(&repo, ".")
    };
    assert_eq!(servers(["a", "b", "c"]), NONE);
    assert_eq!(servers(["a", "a", "c"]), ["web/web.yaml:12 error missingKey"]);
    assert_eq!(servers(["a", "b", "b"]), ["db2/db.yaml:1 error duplicateTarget"]);
}

#[test]
fn what_counts_is_the_result_of_patches_renames_and_copies() {
    let repo = Repo::new();
    let db = manifest(&repo, "shop", "-n shop").replace("name: db", "name: credentials")
        + "target: {name: db, omit: [a]}\ntemplates: {url: 'x<%= a %>'}\ncopyTo: [jobs]\n";
    let release = "kind: HelmRelease\nmetadata: {name: r, namespace: jobs}\nspec:\n  valuesFrom:\n  \
                   - {kind: Secret, name: db, valuesKey: url}\n";
    let web = workload("Deployment", "web", "url").replace("web}", "web, namespace: shop}");
    write(
        &repo,
        &[
            ("base/kustomization.yaml", "resources: [db.yaml, web.yaml, release.yaml]"),
            ("base/db.yaml", &db),
            ("base/web.yaml", &web),
            ("base/release.yaml", release),
            ("prod/kustomization.yaml", "resources: [../base]\npatches: [{path: web.yaml}]"),
            ("prod/web.yaml", &web),
        ],
    );
    assert_eq!(findings(&repo, "."), NONE);
    repo.folder.write("prod/web.yaml", web.replace("url", "a"));
    assert_eq!(findings(&repo, "prod/web.yaml"), ["prod/web.yaml:12 error missingKey"]);
    assert_has(&repo.run("check .").stdout, "target.omit keeps that key out");
    repo.folder.write("prod/web.yaml", web.replace("url", "a, optional: true"));
    repo.folder.write("base/release.yaml", release.replace(", valuesKey: url", ""));
    assert_eq!(findings(&repo, "."), ["base/release.yaml:1 error missingKey"]);
}

#[test]
fn a_chart_is_checked_as_helm_renders_it() {
    let repo = Repo::new();
    let (db, web) = (manifest(&repo, "", "-n shop"), workload("Job", "web", "{{ .Values.key }}"));
    let chart = "apiVersion: v2\nname: shop\nversion: 1.0.0";
    write(
        &repo,
        &[("Chart.yaml", chart), ("templates/db.yaml", &db), ("templates/web.yaml", &web)],
    );
    let check = |key: &str| {
        let mut helm = tool("helm");
        helm.args(["template", ".", "--set", &format!("key={key}")])
            .current_dir(repo.folder.root());
        let rendered = helm.run().ok();
        let line = 1 + rendered.lines().position(|line| line.contains("secretKeyRef")).unwrap();
        (repo.command("check -").feed(rendered), line)
    };
    check("a").0.ok();
    let (run, line) = check("b");
    assert_eq!(run.code, Some(1));
    assert_has(&run.stdout, &format!("standard input:{line}: error: Job web needs the key b"));
}

#[test]
fn a_copied_manifest_is_a_duplicate_unless_it_is_for_another_clusters_key() {
    let repo = Repo::new();
    let db = manifest(&repo, "shop", "-n shop");
    write(&repo, &[("app/db.yaml", &db), ("app/db2.yaml", &db), ("other/db.yaml", &db)]);
    for path in [".", "app/db.yaml", "app/db2.yaml"] {
        let found = findings(&repo, path);
        assert!(found.len() == 1 && found[0].ends_with(":1 error duplicateTarget"), "{found:?}");
    }
    repo.folder.write("app/kustomization.yaml", "resources: [db.yaml, db2.yaml]");
    assert_eq!(
        findings(&repo, "."),
        ["app/db2.yaml:1 error duplicateTarget", "app/kustomization.yaml:1 error unverified"]
    );
    repo.folder.write("app/kustomization.yaml", "resources: [db.yaml]");
    assert_eq!(findings(&repo, "."), NONE);

    repo.add_key("us", "");
    repo.run("seal --public-key us.pub -n shop --name db --into other/us.yaml --from-literal a=1")
        .ok();
    assert_eq!(findings(&repo, "."), NONE);
}

#[test]
fn a_releases_values_are_read_from_their_config_map() {
    let repo = Repo::new();
    let generator = "resources: [db.yaml, release.yaml]\nnamespace: shop\nconfigMapGenerator:\n\
                     - {name: values, files: [values.yaml], options: {disableNameSuffixHash: true}}";
    let release = "kind: HelmRelease\nmetadata: {name: r}\nspec: {valuesFrom: [{kind: ConfigMap, name: values}]}";
    write(
        &repo,
        &[
            ("kustomization.yaml", generator),
            ("db.yaml", &manifest(&repo, "shop", "-n shop")),
            ("release.yaml", release),
            ("values.yaml", "env:\n  A:\n    secretKeyRef: {name: db, key: b}\n"),
            ("broken/web.yaml", "a: [\nsecretKeyRef: {name: db, key: a}"),
        ],
    );
    let found = findings(&repo, ".");
    assert!(
        found[0].starts_with("broken/web.yaml:") && found[0].ends_with("warning unchecked"),
        "{found:?}"
    );
    assert_eq!(found[1..], ["values.yaml:3 error missingKey"]);
}
