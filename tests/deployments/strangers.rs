//! Rendering a pull request fetches nothing, runs nothing, and writes no plaintext.

use std::net::TcpListener;
use std::os::unix::fs::{PermissionsExt, symlink};

use serde_json::json;

use super::{findings, flux, manifest, write};
use crate::support::repo::Repo;
use crate::support::{Folder, Runner, assert_has, base64, tool, with};

/// Gives a PATH whose kustomize first appends all of its input to `seen`, with the folder's mode.
fn spy(folder: &Folder) -> String {
    let (seen, real) = (folder.path("seen"), tool("kustomize").get_program().to_owned());
    let script = format!(
        "#!/bin/sh\nstat -c %a \"$2/..\" >>{seen:?}\ncat \"$2\"/../*/* >>{seen:?}\nexec {real:?} \"$@\"\n"
    );
    std::fs::set_permissions(folder.write("kustomize", script), PermissionsExt::from_mode(0o700))
        .unwrap();
    format!("{}:/usr/bin:/bin", folder.root().display())
}

#[test]
fn what_would_fetch_run_or_read_elsewhere_is_named_and_the_rest_is_checked() {
    let (repo, outside) = (Repo::new(), Folder::new());
    let server = TcpListener::bind("127.0.0.1:0").unwrap();
    server.set_nonblocking(true).unwrap();
    let url = format!("http://{}/a/b.git", server.local_addr().unwrap());
    let private = outside
        .write("private.yaml", "{apiVersion: v1, kind: ConfigMap, metadata: {name: hunter2}}");
    let private = private.to_str().unwrap();
    let function = json!({"config.kubernetes.io/function": "exec: {path: ./run}"});
    let plugin = json!({"apiVersion": "a/v1", "kind": "B", "metadata": {"name": "c", "annotations": function}});
    let builtin = |kind: &str, fields| {
        json!([with(
            json!({"apiVersion": "builtin", "kind": kind, "metadata": {"name": "a"}}),
            fields
        )
        .to_string()])
    };
    write(
        &repo,
        &[("db.yaml", &manifest(&repo, "shop", "-n shop")), (".git/config", "a: hunter2")],
    );
    symlink(private, repo.folder.path("link")).unwrap();
    let path = spy(&outside);
    for (field, value) in [
        ("bases", json!([url])),
        ("bases", json!([private])),
        ("bases", json!([private.replace("/tmp", "..")])),
        ("bases", json!(["link"])),
        ("bases", json!([".git/config"])),
        ("components", json!([url])),
        ("crds", json!([url])),
        ("configurations", json!([url])),
        ("openapi", json!({"path": url})),
        ("patchesStrategicMerge", json!([url])),
        ("patchesJson6902", json!([{"PATH": url, "target": {"name": "db"}}])),
        ("replacements", json!([{"path": url}])),
        ("configMapGenerator", json!([{"name": "a", "files": [format!("a={url}")]}])),
        ("configMapGenerator", json!([{"name": "a", "envs": [private]}])),
        ("helmCharts", json!([{"name": "a", "repo": url}])),
        ("generators", json!([plugin.to_string()])),
        ("generators", builtin("HelmChartInflationGenerator", json!({"repo": url}))),
        ("transformers", json!([url])),
        ("transformers", builtin("PatchTransformer", json!({"path": url}))),
        ("transformers", builtin("ValueAddTransformer", json!({"targetFilePath": url}))),
        ("baſes", json!([url])),
    ] {
        // Each of these would fail if it insisted on an object that was left out.
        let kustomization = json!({
            "namespace": "pay", "resources": ["db.yaml"], field: value,
            "replicas": [{"name": "absent", "count": 1}],
        });
        let kustomization = match field {
            "bases" | "helmCharts" => with(
                kustomization,
                json!({
                    "patches": [{"patch": "{apiVersion: apps/v1, kind: Deployment, metadata: {name: absent}}"}],
                    "configMapGenerator": [{"name": "a", "behavior": "merge"}, {"name": "a-b", "behavior": "replace"}],
                }),
            ),
            "baſes" => with(kustomization, json!({"replicas": []})),
            _ => kustomization,
        };
        repo.folder.write("kustomization.yaml", kustomization.to_string());
        let expected = ["db.yaml:7 error wrongScope", "kustomization.yaml:1 warning notFollowed"];
        assert_eq!(findings(&repo, "."), expected, "{kustomization}");
        repo.command("check .").env("PATH", &path).run().never_says("hunter2").never_says(&url);
    }
    assert!(server.accept().is_err());
    let seen = outside.read("seen");
    assert!(
        ["hunter2", "127.0.0.1", "private", "./run"].iter().all(|text| !seen.contains(text)),
        "{seen}"
    );
}

#[test]
fn no_plaintext_reaches_the_scratch_files_and_none_of_them_stays() {
    let (repo, outside) = (Repo::new(), Folder::new());
    let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "a"}, "data": {"a": base64("hunter2")}});
    let patches = json!([{"target": {"name": "a"}, "patch": "[{op: add, path: /stringData, value: {b: hunter2}}]"}]);
    let sources = json!({"literals": ["a=hunter2"], "envs": ["a.env"], "files": ["b=a.env"]});
    let kustomization = json!({
        "resources": ["db.yaml", "a.yaml", "../flux.yaml"],
        "patches": patches,
        "replacements": [{"sourceValue": "hunter2", "targets": [{"select": {"name": "a"}, "fieldPaths": ["data.a"]}]}],
        "secretGenerator": [with(json!({"name": "b"}), sources.clone())],
        "configMapGenerator": [with(json!({"name": "c"}), sources)],
    });
    write(
        &repo,
        &[
            ("app/db.yaml", &(manifest(&repo, "shop", "-n shop") + "  b: hunter2")),
            ("app/a.yaml", &secret.to_string()),
            ("app/a.env", "C=hunter2"),
            ("app/kustomization.yaml", &kustomization.to_string()),
            ("flux.yaml", &flux(json!({"path": "app", "patches": patches}))),
        ],
    );
    let scratch = Folder::new();
    let run =
        repo.command("check .").env("PATH", spy(&outside)).env("TMPDIR", scratch.root()).run();
    assert_has(&run.never_says("hunter2").never_says("unverified").stderr, "1 root(s)");
    let seen = outside.read("seen");
    assert!(seen.starts_with("700\n") && seen.contains("KamusSecret"), "{seen}");
    assert!(!seen.contains("hunter2") && !seen.contains(&base64("hunter2")), "{seen}");
    assert_eq!(scratch.root().read_dir().unwrap().count(), 0);
}

#[test]
fn circles_and_endless_nesting_are_faults_and_no_crash() {
    let repo = Repo::new();
    write(
        &repo,
        &[
            ("db.yaml", &manifest(&repo, "shop", "-n shop")),
            ("top/kustomization.yaml", "resources: [../0, ../db.yaml]"),
        ],
    );
    for (depth, cause) in [(2, "cycle detected"), (2000, "nested over 64 deep")] {
        for number in 0..depth {
            repo.folder.write(
                &format!("{number}/kustomization.yaml"),
                format!("resources: [../{}]", (number + 1) % depth),
            );
        }
        assert_has(&repo.run("check .").stdout, cause);
    }
}
