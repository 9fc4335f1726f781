//! Whom a change reaches, in a plain folder and under Flux.

use serde_json::{Value, json};

use super::{DB, Edit, Fixture, STAGING};
use crate::support::repo::{Repo, as_saved};
use crate::support::{Folder, Runner, assert_has, items, text};

/// In each of prod and staging, `web` restarts for the password, `api` reads all, and `backup` a template.
fn fleet(under_flux: bool) -> Fixture {
    let it = Fixture(Repo::new());
    let key = |key| json!({"env": [{"name": "A", "valueFrom": {"secretKeyRef": {"name": "db", "key": key}}}]});
    let workloads = [
        ("Deployment", "web", "true", key("password")),
        ("StatefulSet", "api", "false", json!({"envFrom": [{"secretRef": {"name": "db"}}]})),
        ("Job", "backup", "true", key("url")),
    ];
    for cluster in ["prod", "staging"] {
        let db = format!("{cluster}/db.yaml");
        it.0.seal(
            &format!("-n shop --into {db} --from-literal password=1 --from-literal user=2"),
            "",
        )
        .ok();
        it.append(&db, "templates: {url: '<%= user %>@db'}\n");
        for (kind, name, restarts, container) in &workloads {
            let metadata = json!({
                "name": name, "namespace": "shop", "annotations": {"kamus.soluto.com/restart-on-change": restarts},
            });
            let spec = json!({"template": {"spec": {"containers": [container]}}});
            let workload =
                json!({"apiVersion": "apps/v1", "kind": kind, "metadata": metadata, "spec": spec});
            let folder = if under_flux { "apps" } else { cluster };
            it.write(&format!("{folder}/{name}.yaml"), &workload.to_string());
        }
        if under_flux {
            let flux = |path| {
                let spec = json!({"path": path, "targetNamespace": "shop"});
                json!({"kind": "Kustomization", "metadata": {"name": path}, "spec": spec})
            };
            it.write(
                &format!("clusters/{cluster}/all.yaml"),
                &format!("{}\n---\n{}", flux("apps"), flux(cluster)),
            );
            it.write(&format!("{cluster}/kustomization.yaml"), "resources: [db.yaml]");
        }
    }
    it.0.commit();
    it
}

/// Each row as "KEY CHANGE READERS/RESTARTS", and a `!` with those whose key it takes.
fn reach(it: &Fixture, paths: &str) -> String {
    let run = it.0.run(&format!("review HEAD {paths} --strict -o json"));
    let rows: Value = serde_json::from_str(&run.stdout).unwrap_or_else(|_| panic!("{run:?}"));
    let short = |all: &str| {
        Vec::from_iter(all.split(", ").map(|it| it.rsplit('/').next().unwrap())).join(",")
    };
    let names = |all: &Value| short(&Vec::from_iter(items(all).iter().map(text)).join(", "));
    let row = |row: &Value| {
        let losers =
            items(&row["notes"]).iter().filter_map(|it| text(it).strip_prefix("in use by: "));
        let losers = String::from_iter(losers.map(|it| format!(" !{}", short(it))));
        assert!(losers.is_empty() || run.code == Some(1));
        let key = row["key"].as_str().unwrap_or("-");
        format!(
            "{key} {} {}/{}{losers}",
            text(&row["change"]),
            names(&row["readBy"]),
            names(&row["restarts"])
        )
    };
    Vec::from_iter(items(&rows).iter().map(row)).join("; ")
}

#[test]
fn each_change_names_who_reads_it_who_restarts_and_who_would_break() {
    fn seal(it: &Fixture, flags: &str) {
        it.0.seal(&format!("--into {DB} {flags}"), "").ok();
    }
    #[rustfmt::skip]
    let edits: [(Edit, &str); 8] = [
        (|it| seal(it, "--from-literal password=2"), "password changed web,api/web"),
        (|it| seal(it, "--from-literal user=2"), "user changed backup,api/"),
        (|it| seal(it, "--from-literal token=2"), "token added api/"),
        (|it| seal(it, "--remove password"), "password removed web,api/ !web,api"),
        (|it| it.replace(DB, "  password:", "  pass:"), "pass added api/; password removed web,api/ !web,api"),
        (|it| it.replace(DB, "{url:", "{dsn:"), "- changed web,backup,api/ !backup,api"),
        (|it| it.append(DB, "target: {name: other}"), "- changed web,backup,api/ !web,backup,api"),
        (|it| { it.0.add_key("us", ""); it.reencrypt("prod --to us.pub"); it.write(".gitignore", "us.pub") }, "password rewrapped web,api/; user rewrapped backup,api/"),
    ];
    for under_flux in [false, true] {
        let it = fleet(under_flux);
        for (edit, expected) in edits {
            edit(&it);
            assert_eq!(reach(&it, ""), expected, "under Flux: {under_flux}");
            assert_eq!(reach(&it, DB), expected, "under Flux: {under_flux}");
            it.reset();
        }
    }
}

#[test]
fn a_secret_that_goes_names_its_workloads_however_it_goes() {
    const GONE: &str = "password removed web,api/ !web,api; user removed backup,api/ !backup,api";
    let delete = |it: &Fixture| std::fs::remove_file(it.0.folder.path(DB)).unwrap();
    let it = fleet(false);
    delete(&it);
    assert_eq!(reach(&it, ""), GONE);
    it.reset();
    it.rename(DB, "staging/more.yaml");
    assert_has(&reach(&it, ""), "password moved web,api/ !web,api");
    it.reset();
    it.rename(DB, "prod/secrets/db.yaml");
    assert!(!reach(&it, "").contains('!'));

    let it = fleet(true);
    delete(&it);
    assert_eq!(reach(&it, ""), format!("- changed /; {GONE}"));
    it.write("prod/kustomization.yaml", "resources: []");
    assert_eq!(reach(&it, ""), GONE);
    it.reset();
    for (file, from, to) in [
        ("prod/kustomization.yaml", "db.yaml", ""),
        ("clusters/prod/all.yaml", r#""path":"prod""#, r#""path":"absent""#),
    ] {
        it.replace(file, from, to);
        assert_eq!(reach(&it, ""), "- removed web,backup,api/ !web,backup,api", "{file}");
        it.reset();
    }
    // Another tool takes over.
    it.write(DB, "apiVersion: external-secrets.io/v1\nkind: ExternalSecret\nmetadata: {name: db}");
    it.0.run("review HEAD --strict").ok();
}

#[test]
fn a_mistyped_key_is_marked_in_the_change_that_brings_it() {
    for (under_flux, file) in [(false, "prod/web.yaml"), (true, "apps/web.yaml")] {
        let it = fleet(under_flux);
        it.replace(file, "password", "pasword");
        let run = it.0.run("review HEAD --strict");
        assert_eq!((run.code, run.stdout.lines().count()), (Some(1), 2), "{run:?}");
        assert_has(
            &run.stdout,
            "shop/web  pasword  changed  ! it reads a key that is missing from the Secret: db; perhaps it means: password",
        );
        it.reset();
        it.replace(file, r#""db""#, r#""dbb""#);
        assert_has(
            &it.0.run("review HEAD").ok(),
            "! it reads a Secret that the repository doesn't define: dbb",
        );
        it.replace(file, r#""dbb""#, r#""db""#);
        it.replace(file, "password", "pasword");
        it.0.commit();
        it.append(file, "\n# A comment");
        assert_has(
            &it.0.run("review HEAD --strict").stderr,
            "No secret is affected by the 1 changed file(s)",
        );
    }
}

#[test]
fn everyday_changes_pass_the_strict_review() {
    let it = fleet(true);
    it.0.seal("--into prod/db.yaml --from-literal password=2 --from-literal more=3", "").ok();
    it.0.seal("-n shop --into prod/new.yaml --from-literal a=1", "").ok();
    it.write(
        "prod/kustomization.yaml",
        "resources: [db.yaml, new.yaml]\nimages: [{name: a, newTag: b}]\ncommonAnnotations: {a: b}\n\
         labels: [{pairs: {app.kubernetes.io/version: v2}}]",
    );
    for saved in as_saved(&it.0.folder.read(STAGING)) {
        it.0.folder.write(STAGING, saved);
        let run = it.0.run("review HEAD --strict");
        assert_has(&run.ok(), "restarts: Deployment shop/web; also read by: StatefulSet shop/api");
        assert_has(&run.stderr, "2 added, 2 changed");
    }
    let only_git = Folder::new();
    std::os::unix::fs::symlink("/usr/bin/git", only_git.path("git")).unwrap();
    let without_kustomize = |flags| it.0.command(flags).env("PATH", only_git.root()).run();
    without_kustomize("review HEAD").fails(1, "--no-render");
    assert_has(&without_kustomize("review HEAD --no-render").stderr, "nothing was rendered");
}

#[test]
fn a_secret_that_its_kustomization_forgot_is_named_by_both_gates() {
    let it = fleet(true);
    it.0.seal("-n shop --into prod/new.yaml --from-literal password=1", "").ok();
    it.write(
        "prod/job.yaml",
        &it.0.folder.read("apps/web.yaml").replace("web", "job").replace(r#""db""#, r#""new""#),
    );
    it.write("prod/kustomization.yaml", "resources: [db.yaml, job.yaml]");
    assert_has(
        &it.0.run("check .").ok(),
        "new.yaml:1: warning: no kustomization lists it, and Deployment shop/job",
    );
    assert_has(&it.0.run("review HEAD").ok(), "! no kustomization lists the KamusSecret for: new");
}

#[test]
fn an_application_that_goes_takes_its_secret_along() {
    let it = fleet(false);
    it.rename(DB, "secrets/db.yaml");
    for path in ["prod", "secrets"] {
        let spec = json!({"source": {"path": path}, "destination": {"namespace": "shop"}});
        it.write(
            &format!("argo/{path}.yaml"),
            &json!({"kind": "Application", "metadata": {"name": path}, "spec": spec}).to_string(),
        );
    }
    it.0.commit();
    std::fs::remove_file(it.0.folder.path("argo/secrets.yaml")).unwrap();
    assert_eq!(reach(&it, ""), "- removed web,backup,api/ !web,backup,api");
}

#[test]
fn a_new_value_in_a_charts_template_gets_no_mark_and_a_new_action_does() {
    let it = fleet(false);
    let file = "chart/templates/db.yaml";
    it.write("chart/Chart.yaml", "name: chart");
    it.0.seal(&format!("-n shop --into {file} --from-literal a=1"), "").ok();
    it.replace(file, "namespace: shop", "namespace: {{ .Release.Namespace }}");
    it.0.commit();
    it.0.seal(&format!("-n shop --into {file} --from-literal a=2"), "").ok();
    assert_has(&it.0.run("review HEAD --strict").ok(), "{{…}}/db  a    changed");
    it.append(file, "{{ toYaml .Values.more }}");
    assert_eq!(it.0.run("review HEAD --strict").code, Some(1));
}

#[test]
fn a_secret_gets_a_new_writer_in_two_commits_and_not_in_one() {
    const SEALED: &str = "apiVersion: bitnami.com/v1alpha1\nkind: SealedSecret\nmetadata: {name: old, namespace: shop}";
    for under_flux in [false, true] {
        let it = fleet(under_flux);
        it.write("prod/old.yaml", SEALED);
        let list = |files: &str| {
            under_flux
                .then(|| it.write("prod/kustomization.yaml", &format!("resources: [{files}]")))
        };
        list("db.yaml, old.yaml");
        it.0.commit();
        let add = || {
            it.0.seal("-n shop --into prod/new.yaml --from-literal a=1", "").ok();
            it.append("prod/new.yaml", "target: {name: old, adopt: IfIdentical}");
            list("db.yaml, old.yaml, new.yaml");
        };
        let remove = || {
            std::fs::remove_file(it.0.folder.path("prod/old.yaml")).unwrap();
            list("db.yaml, new.yaml");
        };
        add();
        remove();
        assert_has(&it.0.run("review HEAD").ok(), "! its old writer goes in the same change");
        it.reset();
        for step in [&add as &dyn Fn(), &remove] {
            step();
            it.0.run("review HEAD --strict").ok();
            it.0.commit();
        }
    }
}
