//! Where values go, by the real kustomize.

mod import;
mod random;
mod references;
mod roots;
mod strangers;

use serde_json::{Value, json};

use crate::support::repo::Repo;
use crate::support::{items, text, with};

fn write(repo: &Repo, files: &[(&str, &str)]) {
    files.iter().for_each(|(name, content)| drop(repo.folder.write(name, content)));
}

/// The KamusSecret `db`, which names `own` if that is not empty. Its value is in line 7 if it does.
fn manifest(repo: &Repo, own: &str, flags: &str) -> String {
    let sealed = repo.seal(&format!("--name db --from-literal a=1 {flags}"), "").ok();
    let lines = sealed.lines().filter(|line| !line.starts_with("  namespace:"));
    let own = if own.is_empty() { String::new() } else { format!("  namespace: {own}\n") };
    String::from_iter(lines.map(|line| format!("{line}\n")))
        .replace("  name: db\n", &format!("  name: db\n{own}"))
}

/// A workload of `kind` that reads `key` of the Secret `db`, which it names in line 12.
fn workload(kind: &str, name: &str, key: &str) -> String {
    format!(
        "apiVersion: apps/v1\nkind: {kind}\nmetadata: {{name: {name}}}\nspec:\n  template:\n    spec:\n      \
         containers:\n      - name: app\n        env:\n        - name: A\n          valueFrom:\n            \
         secretKeyRef: {{name: db, key: {key}}}\n"
    )
}

fn flux(spec: Value) -> String {
    let source = json!({"sourceRef": {"kind": "GitRepository", "name": "flux-system"}});
    let head = json!({"apiVersion": "kustomize.toolkit.fluxcd.io/v1", "kind": "Kustomization"});
    with(head, json!({"metadata": {"name": "app"}, "spec": with(source, spec)})).to_string()
}

fn argo(source: Value, namespace: &str) -> Value {
    json!({
        "apiVersion": "argoproj.io/v1alpha1", "kind": "Application", "metadata": {"name": "app"},
        "spec": {
            "source": with(json!({"repoURL": "https://git.example.com/acme/fleet"}), source),
            "destination": {"namespace": namespace},
        },
    })
}

/// Each as "file:line severity rule".
#[track_caller]
fn findings(repo: &Repo, arguments: &str) -> Vec<String> {
    let run = repo.run(&format!("check -o json --allow-empty {arguments}"));
    let report: Value = serde_json::from_str(&run.stdout).unwrap_or_else(|_| panic!("{run:?}"));
    let line = |it: &Value| {
        let file = text(&it["file"]).trim_start_matches("./");
        format!("{file}:{} {} {}", it["line"], text(&it["severity"]), text(&it["rule"]))
    };
    let all = Vec::from_iter(items(&report["findings"]).iter().map(line));
    assert_eq!(run.code, Some(all.iter().any(|it| it.contains(" error ")).into()), "{run:?}");
    all
}

/// What `list` says that the values become.
#[track_caller]
fn deployed_as(repo: &Repo) -> String {
    let rows = repo.run("list . -o json").json();
    let names = items(&rows).iter().flat_map(|row| row["deployedAs"].as_array()).flatten();
    Vec::from_iter(names.map(text)).join(" ")
}
