//! `.kamus.yaml`.

use crate::support::repo::{Repo, as_saved};
use crate::support::{Runner, assert_has};

#[test]
fn the_path_picks_the_key_and_the_namespace_and_no_flag_overrides_them() {
    let (repo, staging) = (Repo::new(), Repo::new());
    let inline = staging.folder.read("key.pub");
    let config = format!(
        "rules:\n  - {{path: prod, publicKey: key.pub, namespace: shop}}\n  - path: '*/db.yaml'\n    namespace: test\n    publicKey: {inline}"
    );
    for saved in as_saved(&config) {
        repo.folder.write(".kamus.yaml", saved);
        assert_has(&repo.run("seal --into prod/db.yaml --from-literal a=1").stderr, ".kamus.yaml");
    }
    let namespace =
        |owner: &Repo, file| owner.unseal(repo.folder.read(file))["metadata"]["namespace"].clone();
    assert_eq!(namespace(&repo, "prod/db.yaml"), "shop");

    let mut from_prod = repo.command("seal --into ../staging/db.yaml --from-literal a=1");
    from_prod.current_dir(repo.folder.path("prod")).env("KAMUS_KEY", repo.key.name()).run().ok();
    assert_eq!(namespace(&staging, "staging/db.yaml"), "test");

    for version in ["", "version: 1\n", "version: 2\n"] {
        repo.folder.write(".kamus.yaml", format!("{version}{config}"));
        repo.folder.write("staging.pub", &inline);
        let seal = |flags: &str| repo.run(&format!("seal --from-literal a=1 --into {flags}"));
        seal(&format!("prod/x.yaml --key {}", staging.key.name())).fails(1, "Leave the flag out");
        seal("prod/x.yaml --public-key staging.pub").fails(1, "Leave the flag out");
        seal("prod/x.yaml -n jobs").fails(1, "is for jobs, and the rule at");
        seal("x.yaml -n a --public-key key.pub").fails(1, "no rule of");
    }
}

#[test]
fn a_rule_with_no_public_key_sets_only_the_namespace() {
    let repo = Repo::new();
    repo.folder.write(".kamus.yaml", "rules: [{path: '**', namespace: shop}]");
    repo.run("seal --into db.yaml --from-literal a=1").fails(2, "say how to encrypt");
    repo.seal("--into db.yaml --from-literal a=1 -n pay", "").fails(1, "is for pay");
    repo.run(&format!("seal --into db.yaml --from-literal a=1 --key {}", repo.key.name())).ok();
    assert_eq!(repo.unseal(repo.folder.read("db.yaml"))["metadata"]["namespace"], "shop");
    assert_eq!(repo.run("check .").ok(), "");

    // With no keys in the rule, the file's own values still guard it.
    repo.add_key("other", "");
    repo.run("seal --into db.yaml --from-literal b=2 --public-key other.pub")
        .fails(1, "--allow-other-key");
    repo.folder.write("value", repo.key.encrypt("pay", "1"));
    assert_has(&repo.run("check .").stdout, "run `kamus reencrypt --to-namespace NAME`");
}

#[test]
fn it_can_name_nothing_that_runs_or_is_contacted() {
    let (repo, outside) = (Repo::new(), Repo::new());
    std::os::unix::fs::symlink(outside.folder.path("key.pub"), repo.folder.path("link")).unwrap();
    for (field, cause) in [
        ("kamusUrl: http://127.0.0.1:1", "unknown field kamusUrl"),
        ("context: prod", "unknown field context"),
        ("key: aws:alias/kamus", "unknown field key"),
        ("publicKey: http://127.0.0.1:1/key", "a file in this repository"),
        ("publicKey: /dev/stdin", "a file in this repository"),
        ("publicKey: link", "a file in this repository"),
        ("namespace: Shop", "not a valid name"),
    ] {
        repo.folder.write(".kamus.yaml", format!("rules:\n  - path: '**'\n    {field}\n"));
        repo.run("encrypt -n shop -s 1").fails(1, ".kamus.yaml: line").fails(1, cause);
    }
}

#[test]
fn one_above_the_repository_is_not_read() {
    let repo = Repo::new();
    repo.folder.write(".kamus.yaml", "rules: [{path: '**', publicKey: key.pub}]");
    repo.run("encrypt -n shop -s 1 -o value").ok();
    repo.folder.write("inner/.git/HEAD", "");
    repo.run("encrypt -n shop -s 1 -o inner/value").fails(2, "say how to encrypt");
}
