//! Seeded trees of overlays, components, prefixes, Flux and Argo CD. The judge is the real kustomize on
//! the tree itself, edited as those tools edit it, and then the real key.

use std::collections::BTreeSet;

use fastrand::Rng;
use serde_json::{Value, json};

use super::{argo, flux, manifest};
use crate::support::peers::OldRepo;
use crate::support::repo::Repo;
use crate::support::{Runner, items, text, tool, with, yaml_documents};

const SEEDS: u64 = 24;
const NAMESPACES: [&str; 3] = ["a", "b", "c"];

struct Root {
    folder: String,
    /// What its deployer writes into the kustomization.
    edits: Value,
    default_namespace: &'static str,
}

fn namespace(random: &mut Rng) -> &'static str {
    NAMESPACES[random.usize(..NAMESPACES.len())]
}

/// Some fields of a kustomization.
fn settings(random: &mut Rng, may_have_component: bool) -> Value {
    let all = [
        ("namespace", json!(namespace(random)), 2),
        ("namePrefix", json!(format!("{}-", random.lowercase())), 9),
        ("nameSuffix", json!("-x"), 20),
        ("components", json!(["../part"]), if may_have_component { 5 } else { u32::MAX }),
    ];
    all.into_iter()
        .filter(|(.., odds)| random.u32(..*odds) == 0)
        .map(|(name, value, _)| (name, value))
        .collect()
}

/// Writes all but `base/db.yaml`.
fn grow(repo: &Repo, random: &mut Rng) -> Vec<Root> {
    let write = |name: &str, content: Value| drop(repo.folder.write(name, content.to_string()));
    write(
        "base/kustomization.yaml",
        with(settings(random, false), json!({"resources": ["db.yaml"]})),
    );
    write(
        "part/kustomization.yaml",
        with(settings(random, false), json!({"kind": "Component", "resources": []})),
    );
    let (mut folders, mut included) = (vec!["base".to_owned()], BTreeSet::new());
    for number in 0..random.usize(..4) {
        let base = random.choice(&folders).unwrap().clone();
        let own = with(settings(random, true), json!({"resources": [format!("../{base}")]}));
        write(&format!("overlay-{number}/kustomization.yaml"), own);
        folders.push(format!("overlay-{number}"));
        included.insert(base);
    }

    let (mut roots, mut deployers, mut patches) = (Vec::new(), Vec::new(), Vec::new());
    for folder in folders {
        let mut root =
            Root { folder: folder.clone(), edits: settings(random, true), default_namespace: "a" };
        let deployer = match random.u8(..4) {
            0 => {
                let mut spec = with(root.edits.clone(), json!({"path": format!("./{folder}")}));
                let target = spec.as_object_mut().unwrap().remove("namespace");
                let patch =
                    json!([{"op": "add", "path": "/spec/targetNamespace", "value": target}]);
                match target {
                    Some(_) if random.bool() => patches
                        .push(json!({"target": {"name": folder}, "patch": patch.to_string()})),
                    _ => spec["targetNamespace"] = json!(target),
                }
                flux(spec).parse().unwrap()
            }
            1 => {
                root.default_namespace = namespace(random);
                argo(json!({"path": folder, "kustomize": root.edits}), root.default_namespace)
            }
            _ => {
                roots.extend(
                    (!included.contains(&folder)).then_some(Root { edits: json!({}), ..root }),
                );
                continue;
            }
        };
        write(
            &format!("cluster/{folder}.yaml"),
            with(deployer, json!({"metadata": {"name": folder}})),
        );
        deployers.push(format!("{folder}.yaml"));
        roots.push(root);
    }
    if !patches.is_empty() {
        write("cluster/kustomization.yaml", json!({"resources": deployers, "patches": patches}));
    }
    roots
}

/// The one object of each root.
fn build(repo: &Repo, roots: &[Root]) -> Vec<Value> {
    let build = |root: &Root| {
        let file = format!("{}/kustomization.yaml", root.folder);
        let before = repo.folder.read(&file);
        let own: Value = before.parse().unwrap();
        let components =
            [&own, &root.edits].map(|it| it["components"].as_array().cloned().unwrap_or_default());
        let edited =
            with(with(own, root.edits.clone()), json!({"components": components.concat()}));
        repo.folder.write(&file, edited.to_string());
        let output = tool("kustomize").arg("build").arg(repo.folder.path(&root.folder)).run().ok();
        repo.folder.write(&file, before);
        let mut object = yaml_documents(&output).remove(0);
        if object["metadata"]["namespace"].is_null() {
            object["metadata"]["namespace"] = root.default_namespace.into();
        }
        object
    };
    roots.iter().map(build).collect()
}

fn all_open(repo: &Repo, objects: &[Value]) -> bool {
    repo.key.kamus("unseal").feed(json!(objects).to_string()).code == Some(0)
}

#[test]
fn check_passes_exactly_when_each_value_opens_and_all_commands_find_the_same_values() {
    let mut verdicts = Vec::new();
    for seed in 0..SEEDS {
        let (repo, mut random) = (Repo::new(), Rng::with_seed(seed));
        let roots = grow(&repo, &mut random);
        let own = if random.bool() { namespace(&mut random) } else { "" };
        let scope = ["a", "b", "a,b", "b,c", "a,b,c", "a,b,c"][random.usize(..6)];
        let flags = format!("-n {scope} {}", if random.bool() { "--bind-name" } else { "" });
        repo.folder.write("base/db.yaml", manifest(&repo, own, &flags));

        let built = build(&repo, &roots);
        let opens = all_open(&repo, &built);
        for path in [".", "base/db.yaml"] {
            let run = repo.run(&format!("check {path} -n a --strict"));
            assert_eq!(run.code == Some(0), opens, "seed {seed}, {path}: {run:?}");
        }
        verdicts.push(opens);

        let value = repo.key.encrypt("a", "1");
        let places = [
            "a: V",
            "# V",
            "a: {{ .a | default \"V\" }}",
            "a: |\n  x=V V",
            "a: [V",
            "{\"a\": [\"V\"]}",
        ];
        let mut count = 1;
        for file in ["a.yaml", "b.txt", "c.yaml.j2"] {
            let place = places[random.usize(..places.len())];
            repo.folder.write(&format!("loose/{file}"), place.replace('V', &value));
            count += place.matches('V').count();
        }
        let rows = repo.run("list . -n a -o json").json();
        let report: Value = repo.run("check . --list-keys -o json").stdout.parse().unwrap();
        let by_key =
            report["keys"].as_object().unwrap().values().map(|it| it["values"].as_u64().unwrap());
        assert_eq!([items(&rows).len(), by_key.sum::<u64>() as usize], [count; 2], "seed {seed}");
        let moved = repo.run(&format!("reencrypt . --all --key {}", repo.key.name())).stderr;
        assert!(
            moved.contains(&format!("Moved {count} value(s) in 4 file(s)")),
            "seed {seed}: {moved}"
        );

        let label = |it: &Value| {
            format!("{}/{}", text(&it["metadata"]["namespace"]), text(&it["metadata"]["name"]))
        };
        assert_eq!(
            rows[0]["deployedAs"],
            json!(BTreeSet::from_iter(built.iter().map(label))),
            "seed {seed}"
        );
    }
    let passed = verdicts.iter().filter(|opens| **opens).count();
    assert!((4..verdicts.len() - 4).contains(&passed), "{passed} passed, so the trees test little");
}

#[test]
fn check_accepts_what_import_wrote() {
    let mut imported = 0;
    let keys = OldRepo::new(2048);
    for seed in SEEDS..2 * SEEDS {
        let (repo, mut random) = (Repo::new(), Rng::with_seed(seed));
        let roots = grow(&repo, &mut random);
        let own = random.bool().then(|| namespace(&mut random));
        let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "db", "namespace": own}, "stringData": {"a": "1"}});
        keys.sops("db.yaml", "--encrypted-regex ^stringData$", secret.to_string());
        repo.folder.write("base/db.yaml", keys.repo.folder.read("db.yaml"));
        let before =
            Vec::from_iter(build(&repo, &roots).into_iter().map(|mut it| it["metadata"].take()));

        let mut import = repo.command("import base -n a --public-key key.pub");
        let run = import.env("SOPS_AGE_KEY_FILE", keys.repo.folder.path("age.key")).run();
        let is_renamed = before.iter().any(|metadata| metadata["name"] != "db");
        assert_eq!(
            (run.code == Some(0), run.stderr.contains("renames it")),
            (!is_renamed, is_renamed),
            "seed {seed}: {run:?}"
        );
        if is_renamed {
            continue;
        }
        imported += 1;
        repo.run("check .").ok();
        std::fs::rename(repo.folder.path("base/db.kamus.yaml"), repo.folder.path("base/db.yaml"))
            .unwrap();
        repo.run("check . -n a --strict").ok();
        let after = build(&repo, &roots);
        assert!(all_open(&repo, &after), "seed {seed}");
        let mut pairs = before.iter().zip(&after);
        assert!(
            pairs.all(|(old, new)| old["namespace"] == new["metadata"]["namespace"]),
            "seed {seed}"
        );
    }
    assert!(imported >= 6, "only {imported} were imported, so the trees test little");
}
