use serde_json::json;

use super::entry;
use crate::support::fake::{Answer, Fake};
use crate::support::peers::{OldRepo, secret};
use crate::support::{Runner, assert_has, base64, text, yaml_documents};

const DATA: &str = "--encrypted-regex ^(data|stringData)$";
const FLAGS: &str = "--public-key key.pub -o json";

#[test]
fn secrets_and_sops_secrets_give_their_values() {
    let old = OldRepo::new(2048);
    let fields = json!({"stringData": {"a": "hunter2", "on": "007"}, "data": {"b": base64("x\n")}});
    let [first, second, hidden] =
        ["first", "second", "hidden"].map(|name| secret(name, fields.clone()));
    old.sops("-two.yaml", DATA, format!("---\n{first}\n---\nkind: Service\n---\n{second}"));
    old.sops("whole.json", "", hidden.to_string());
    let templates = "  - {name: one, labels: {a: b}, stringData: {a: '${X}'}}\n  - {name: two, type: t, data: {a: MQ==}}";
    let operator = format!(
        "kind: SopsSecret\nmetadata: {{name: all}}\nspec:\n  enforceOwnership: true\n  secretTemplates:\n{templates}"
    );
    old.sops("app/operator.yaml", "--encrypted-suffix Templates", operator);
    old.repo
        .folder
        .write("flux.yaml", "kind: Kustomization\nspec: {path: ./app, targetNamespace: jobs}");

    let run = old.import(&format!(". {FLAGS}")).run();
    run.never_says("hunter2").ok();
    for name in ["first", "second", "hidden"] {
        let imported = old.repo.folder.read(&format!("{name}.kamus.yaml"));
        old.repo.holds(imported, &[("a", "hunter2"), ("b", "x\n"), ("on", "007")]);
    }
    let [one, two] = ["one", "two"]
        .map(|it| old.repo.unseal(old.repo.folder.read(&format!("app/{it}.kamus.yaml"))));
    assert_eq!(one["metadata"], json!({"name": "one", "namespace": "jobs", "labels": {"a": "b"}}));
    assert_eq!([&two["type"], &two["data"]["a"]], ["t", "MQ=="]);
    let notes = entry(&run, "one")["notes"].to_string();
    assert_has(&notes, "become readable");
    let suspend = "sopssecret/all --type merge";
    assert_has(text(&run.json()["cutOver"]), suspend);
}

#[test]
fn a_generator_gives_what_kustomize_makes_of_its_decrypted_files() {
    let old = OldRepo::new(2048);
    let kustomization = "namespace: shop\ngeneratorOptions: {labels: {a: b}}\nsecretGenerator:\n\
        - {name: db, envs: [db.env], files: [key=id.pem, app.yaml, plain.txt], literals: ['l=\"q\"'], type: t}";
    for folder in ["app", "plain"] {
        old.repo.folder.write(&format!("{folder}/kustomization.yaml"), kustomization);
        old.repo.folder.write(&format!("{folder}/plain.txt"), "public");
    }
    let files: [(_, &[u8]); 3] = [
        ("db.env", b"# c\nA=\"a b\" #c\nB=\n"),
        ("id.pem", b"\xffhunter2"),
        ("app.yaml", b"a: 1\n"),
    ];
    for (name, content) in files {
        old.sops(&format!("app/{name}"), "", content);
        old.repo.folder.write(&format!("plain/{name}"), content);
    }

    let run = old.import(&format!("app {FLAGS}")).run();
    assert_has(&entry(&run, "db")["notes"].to_string(), "loses the hash");
    let theirs = yaml_documents(&old.tool("kustomize", "build plain").run().ok()).remove(0);
    let ours = old.repo.unseal(old.repo.folder.read("app/db.kamus.yaml"));
    for part in ["/data", "/type", "/metadata/labels", "/metadata/namespace"] {
        assert_eq!(ours.pointer(part), theirs.pointer(part), "{part}");
    }
}

#[test]
fn a_generators_key_chooses_the_format_and_a_file_inside_data_is_named() {
    let old = OldRepo::new(2048);
    old.sops("app/secret.yaml", "", "a: 1\n");
    let inside = json!({"data": {"a.yaml": base64(old.repo.folder.read("app/secret.yaml"))}});
    old.repo.folder.write("inside.json", secret("inside", inside).to_string());
    let generator = "secretGenerator: [{name: db, files: [config.json=secret.yaml]}]";
    old.repo.folder.write("app/kustomization.yaml", generator);

    let run = old.import(&format!(". -n shop {FLAGS}")).run();
    assert_has(text(&entry(&run, "inside.json")["problem"]), "its data holds a SOPS file");
    let imported = old.repo.unseal(old.repo.folder.read("app/db.kamus.yaml"));
    let json = ["", "\n"].map(|end| json!(base64(format!("{{\n\t\"a\": 1\n}}{end}"))));
    assert!(json.contains(&imported["data"]["config.json"]), "{imported}");
}

#[test]
fn each_obstacle_gets_its_own_advice() {
    let old = OldRepo::new(2048);
    let plain = "kind: Secret\nmetadata: {name: db, namespace: shop}\nstringData: {a: hunter2}";
    old.sops("in/db.yaml", DATA, plain);
    let import = |flags: &str| old.import(&format!("in --public-key key.pub {flags}"));
    import("").env("PATH", "/absent").run().fails(1, "cannot run sops");
    assert_has(&import("--dry-run").env("PATH", "/absent").run().ok(), "Would import (1)");
    import("").env("SOPS_AGE_KEY_FILE", "absent").run().fails(1, "sops has no key that opens it");
    old.repo.folder.write("in/db.yaml", old.repo.folder.read("in/db.yaml").replace("shop", "jobs"));
    import("").run().fails(1, "pass --ignore-mac").never_says("hunter2");
    import("--ignore-mac").run().ok();

    old.sops("in/values.yaml", "", "db: {password: hunter2}");
    assert_has(
        &import("").run().stderr,
        "in/values.yaml:1: it holds no Secret. For Helm values, set each secret with `kamus encrypt --into",
    );
}

#[test]
fn the_vault_token_goes_only_to_the_users_own_vault() {
    let old = OldRepo::new(2048);
    let named = Fake::start(|_| Answer::new(400, "{}"));
    old.sops("db.yaml", DATA, "kind: Secret\nmetadata: {name: db}\nstringData: {a: hunter2}");
    let key = json!({
        "vault_address": named.url, "engine_path": "transit", "key_name": "a", "enc": "vault:v1:a",
        "created_at": "2026-01-01T00:00:00Z",
    });
    let file = old
        .repo
        .folder
        .read("db.yaml")
        .replace("sops:\n", &format!("sops:\n    hc_vault: [{key}]\n"));
    old.repo.folder.write("db.yaml", file);
    let import = |address: &str| {
        let mut import = old.import("db.yaml -n shop --public-key key.pub");
        import.env("VAULT_TOKEN", "mine").env("VAULT_ADDR", address);
        import
    };
    let without_age = |address| import(address).env("SOPS_AGE_KEY_FILE", "absent").run();

    for address in ["", "http://127.0.0.1:1"] {
        without_age(address).fails(1, "it names a Vault that is not VAULT_ADDR");
    }
    assert!(named.received().is_empty());
    without_age(&named.url).fails(1, "sops has no key");
    assert_eq!(named.received()[0].header("x-vault-token"), "mine");
    import("").run().ok();
}
