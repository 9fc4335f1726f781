//! How the rules of `.kamus.yaml` are enforced.

use kamus::envelope::Suite;

use crate::support::repo::{Repo, as_saved, fingerprints};
use crate::support::vault::Vault;
use crate::support::{Key, Runner, assert_has, items, kamus, text, unbase64, vectors};

const RULES: &str = "version: 2
rules:
  - path: apps/{namespace}/prod
    publicKey: [key.pub, us.pub]
    bindName: true
  - path: staging
    publicKey: staging.pub
    namespace: [pay, shop]
";
const PROD: &str = "apps/shop/prod/db.yaml";

/// With the keys of `us.pub` and `staging.pub`.
fn ruled() -> (Repo, [Key; 2]) {
    let repo = Repo::new();
    repo.folder.write(".kamus.yaml", RULES);
    let keys = ["us", "staging"].map(|name| repo.add_key(name, ""));
    (repo, keys)
}

/// The rules that the errors of `check` name.
fn broken(repo: &Repo, flags: &str) -> Vec<String> {
    let report: serde_json::Value =
        serde_json::from_str(&repo.run(&format!("check . -o json {flags}")).stdout).unwrap();
    let errors = items(&report["findings"]).iter().filter(|it| it["severity"] == "error");
    errors.map(|it| it["rule"].as_str().unwrap().into()).collect()
}

#[test]
fn the_path_alone_gives_keys_namespace_and_binding() {
    let (repo, [us, staging]) = ruled();
    for saved in as_saved(RULES) {
        repo.folder.write(".kamus.yaml", saved);
        let mut command = repo.command(&format!("seal --into {PROD} --from-literal a=1"));
        command.env("KAMUS_KEY", staging.name()).run().ok();
        let claims = repo.envelopes(PROD)[0].claims().into_owned();
        assert_eq!((claims.namespaces.name(), claims.secret()), (Some("shop"), Some("db")));
    }
    us.kamus("unseal").feed(repo.folder.read(PROD)).ok();
    staging.kamus("unseal").feed(repo.folder.read(PROD)).fails(1, "UnknownKey");

    repo.run("seal --into staging/db.yaml --from-literal a=1").ok();
    repo.run("encrypt -n pay -s 1 -o staging/value").ok();
    assert_eq!(repo.envelopes("staging/db.yaml")[0].claims().namespaces.to_string(), "pay,shop");
    assert_eq!(repo.envelopes("staging/value")[0].suite(), Suite::Multi);
    assert_eq!(repo.run("check .").ok(), "");
    assert_has(&repo.command("check -").feed(repo.folder.read(PROD)).ok(), "were not checked");
}

#[test]
fn a_flag_may_repeat_its_rule_and_never_contradict_it() {
    let (repo, [_, staging]) = ruled();
    let seal = |flags: &str| repo.run(&format!("seal --name db --from-literal a=1 {flags}"));
    for is_new in [true, false] {
        for (flags, cause) in [
            ("--public-key staging.pub", "staging.pub gives the public key"),
            ("--public-key key.pub", "names the public keys"),
            ("--public-key key.pub --allow-other-key", "names the public keys"),
            (&format!("--key {}", staging.name()), "--key and --kamus-url would use others"),
            ("-u http://127.0.0.1:1", "--key and --kamus-url would use others"),
            ("-n pay,shop", "is for pay,shop, and the rule at"),
        ] {
            seal(&format!("--into {PROD} {flags}")).fails(1, cause);
        }
        assert_eq!(repo.folder.path(PROD).exists(), !is_new);
        seal(&format!(
            "--into {PROD} -n shop --bind-name --public-key us.pub --public-key key.pub"
        ))
        .ok();
    }
    seal("-n shop --into other/db.yaml --public-key key.pub").fails(1, "no rule of");
    seal("-n shop --public-key key.pub").fails(1, "a redirection would hide");
    seal("--into apps/Shop/prod/db.yaml").fails(1, "is not named like a namespace");
    repo.run("encrypt -s 1 -o apps/shop/prod/value").fails(1, "Pass --bind-name=NAME");
}

#[test]
fn broken_rules_are_not_missing_ones() {
    let (repo, _) = ruled();
    for (text, cause) in [
        ("version: 2\nrules: [", "not valid YAML"),
        ("verison: 2\nrules: []", "unknown field verison"),
        ("version: 2\nrules: [{path: a, publicKey: [key.pub, gone.pub]}]", "in item 2, publicKey"),
        ("version: 3\nrules: []", "needs a newer release"),
        ("rules: [{path: a, publicKey: []}]", "publicKey is empty"),
        ("rules: [{path: a, publicKey: }]", "publicKey is empty"),
        ("rules: [", "not valid YAML"),
        ("version: 2\nrules: [{path: a, publicKey: gone.pub}]", "nor a file in this repository"),
        ("version: 2\nrules: [{path: a, publicKey: key.pub, bindName: maybe}]", "true or false"),
        ("version: 2\nrules: [{path: '**/{namespace}', publicKey: key.pub}]", "no ** before it"),
    ] {
        repo.folder.write(".kamus.yaml", text);
        repo.seal("-n shop --into a/db.yaml --from-literal a=1", "").fails(1, cause);
    }
}

#[test]
fn a_link_lifts_no_rule() {
    let (repo, _) = ruled();
    repo.run("seal --into staging/db.yaml --from-literal a=1").ok();
    repo.folder.write("apps/shop/prod/.keep", "");
    for (target, link) in [("staging/db.yaml", PROD), ("staging", "apps/shop/prod/linked")] {
        std::os::unix::fs::symlink(repo.folder.path(target), repo.folder.path(link)).unwrap();
    }
    for file in [PROD, "apps/shop/prod/linked/db.yaml"] {
        repo.run(&format!("seal --into {file} --from-literal b=2")).fails(1, "a link leads away");
        assert_has(&repo.run(&format!("check {file}")).stdout, "a link leads away");
    }
}

#[test]
fn files_with_no_value_and_ignored_ones_need_no_rule() {
    let (repo, _) = ruled();
    repo.run(&format!("seal --into {PROD} --from-literal a=1")).ok();
    repo.folder.write("apps/_template/prod/kustomization.yaml", "resources: []");
    repo.folder.write(".gitignore", "build");
    repo.folder.write("build/db.yaml", repo.folder.read(PROD));
    assert_eq!(repo.run("check .").ok(), "");
    repo.run(&format!("reencrypt . --to-rules --key {}", repo.key.name())).ok();
}

#[test]
fn check_finds_each_breach_and_to_rules_mends_those_that_widen_nothing() {
    let (repo, [us, _]) = ruled();
    let reencrypt =
        |flags: &str| repo.run(&format!("reencrypt . --key {} {flags}", repo.key.name()));
    let sealed = |namespace| {
        repo.key.kamus(&format!("seal --name db --from-literal a=1 -n {namespace}")).run().ok()
    };
    repo.folder.write(PROD, sealed("shop"));
    assert_eq!(broken(&repo, "--public-key key.pub --exclude *.pub"), ["againstRule"]);
    reencrypt("--to key.pub").fails(1, "would leave the public keys of the rule");
    reencrypt("--all").fails(1, "would leave the public keys of the rule");
    assert_has(&reencrypt("--to-rules").stderr, "1 of them get other claims");
    assert_eq!(repo.run("check .").ok(), "");

    let before = fingerprints(&repo.envelopes(PROD));
    repo.folder.write(".kamus.yaml", RULES.replace("key.pub, us.pub", "key.pub"));
    assert_has(&repo.run("check .").stdout, "has 1 that the rule doesn't name");
    reencrypt("--to-rules").ok();
    us.kamus("unseal").feed(repo.folder.read(PROD)).fails(1, "UnknownKey");
    assert_eq!(fingerprints(&repo.envelopes(PROD)), before);
    reencrypt("--to-rules --to-namespace pay").fails(1, "is for pay, and the rule at");

    repo.folder.write(PROD, sealed("jobs"));
    repo.folder.write("loose/db.yaml", sealed("shop"));
    assert_eq!(broken(&repo, ""), ["againstRule", "noRule"]);
    reencrypt("--to-rules").fails(1, "pass that with --to-namespace").fails(1, "no rule of");
}

#[test]
fn two_vaults_with_one_reference_are_told_apart_and_each_opens_its_own() {
    let (repo, [eu, us]) = (Repo::new(), [Vault::new(), Vault::new()]);
    // So that the other Vault says "too new", which is no mere rejection.
    us.with_key(kamus("public-key")).run().ok();
    us.admin("POST", "team/transit/keys/main/rotate", serde_json::json!({}));
    for (vault, file) in [(&eu, "eu.pub"), (&us, "us.pub")] {
        repo.folder.write(file, vault.with_key(kamus("public-key")).run().ok());
    }
    let rule = |keys| {
        repo.folder.write(
            ".kamus.yaml",
            format!("version: 2\nrules: [{{path: prod, publicKey: [{keys}]}}]"),
        )
    };
    rule("eu.pub");
    repo.run("seal -n shop --into prod/db.yaml --from-literal a=1 --from-literal b=2").ok();
    let unseal =
        |vault: &Vault| vault.with_key(kamus("unseal")).feed(repo.folder.read("prod/db.yaml"));
    unseal(&us).fails(1, "another Vault's key of the same name");

    rule("us.pub");
    assert_eq!(broken(&repo, ""), ["againstRule"; 2]);
    rule("eu.pub, us.pub");
    eu.with_key(repo.command("reencrypt prod --to-rules")).run().ok();
    assert_eq!(unseal(&us).ok(), unseal(&eu).ok());
    repo.run("check .").ok();

    // With no rule, another public key may be a renewal or a third Vault.
    std::fs::remove_file(repo.folder.path(".kamus.yaml")).unwrap();
    repo.folder.write("eu.pub", eu.with_key(kamus("public-key")).run().ok());
    let keys = "--public-key eu.pub --public-key us.pub";
    assert_has(&repo.run(&format!("check prod {keys}")).ok(), "whether that is the same Vault");
    let edited = repo.run(&format!("seal --into prod/db.yaml --from-literal c=3 {keys}"));
    assert_has(&edited.stderr, "whether that is the same Vault");
}

#[test]
fn a_production_value_that_was_copied_to_staging_is_not_handed_to_its_key() {
    let (repo, [_, staging]) = ruled();
    repo.run(&format!("seal --into {PROD} --from-literal a=1")).ok();
    let copy = format!("# {}\n", repo.envelopes(PROD)[0]);
    repo.folder.write("staging/notes.yaml", &copy);
    let reencrypt = |flags: &str| repo.run(&format!("reencrypt --key {} {flags}", repo.key.name()));
    for flags in [". --to-rules", "staging --to-rules", "staging --to staging.pub"] {
        reencrypt(flags).fails(1, "may belong under the rule at");
    }
    // Once production has other keys, only its values show whose the copy is.
    ["key", "us"].iter().for_each(|name| drop(repo.add_key(name, "")));
    reencrypt("staging --to-rules").fails(1, "--allow-other-key");
    assert_eq!(repo.folder.read("staging/notes.yaml"), copy);

    reencrypt(&format!("staging --to-rules --allow-other-key --key {}", staging.name())).ok();
    let moved = repo.envelopes("staging/notes.yaml")[0].to_string();
    assert_eq!(staging.kamus("decrypt").feed(moved).ok(), "1");
}

#[test]
fn a_value_of_suite_2_still_keeps_its_rule_and_moves_on() {
    let (repo, frozen) = (Repo::new(), vectors("kamus1.json"));
    let value = items(&frozen["file"]).iter().find(|it| it["name"] == "to the public key").unwrap();
    repo.key.rewrite(text(&frozen["keyFile"]));
    repo.folder.write("key.pub", text(&frozen["publicKey"]));
    repo.folder.write(".kamus.yaml", "version: 1\nrules: [{path: '**', publicKey: key.pub}]");
    repo.folder.write("value", text(&value["ciphertext"]));
    assert_eq!(repo.run("check .").ok(), "");
    for (flags, suite) in [("", Suite::PublicKey), ("--all", Suite::Multi)] {
        repo.run(&format!("reencrypt . --to-rules {flags} --key {}", repo.key.name())).ok();
        assert_eq!(repo.envelopes("value")[0].suite(), suite);
        let opened = repo.key.decrypt("shop", "", &repo.folder.read("value"));
        assert_eq!(opened, unbase64(&value["plaintextBase64"]));
    }
}

#[test]
fn an_edit_warns_of_the_values_that_a_new_key_of_the_rule_cannot_open() {
    let repo = Repo::new();
    repo.add_key("us", "");
    let seal = |key: &str| repo.run(&format!("seal -n shop --into db.yaml --from-literal {key}=1"));
    repo.folder.write(".kamus.yaml", "rules: [{path: '**', publicKey: key.pub}]");
    seal("a").ok();
    repo.folder.write(".kamus.yaml", "rules: [{path: '**', publicKey: [key.pub, us.pub]}]");
    assert_has(&seal("b").stderr, "warning: db.yaml has values with other recipients");
    seal("a").never_says("warning").ok();
}
