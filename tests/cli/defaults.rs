//! With no settings, a command gives no value to the wrong party, and loses none.

use std::fs::File;
use std::os::unix::fs::PermissionsExt;

use serde_json::json;

use crate::support::peers::secret;
use crate::support::repo::Repo;
use crate::support::{Runner, Server, Tenant, assert_has};

#[test]
fn the_key_and_its_source_are_always_named() {
    let repo = Repo::new();
    let key = repo.key.name();
    let encryptor = Server::start(&mut repo.key.kamus("encryptor"));
    for command in ["encrypt -s 1", "seal --name db --from-literal a=1 --from-literal b=2"] {
        for (flags, source) in [
            (String::new(), format!("key {key} from KAMUS_KEY")),
            (format!("--key {key}"), format!("key {key} from --key")),
            ("--public-key key.pub".into(), "from key.pub".into()),
            (format!("-u {}", encryptor.url()), format!("the encryptor at {}", encryptor.url())),
        ] {
            let mut command = repo.command(&format!("{command} -n shop {flags}"));
            let run = command.env("KAMUS_KEY", &key).run();
            run.ok();
            assert_has(&run.stderr, &source);
            assert_eq!(run.stderr.matches("Encrypting with").count(), 1, "{run:?}");
        }
    }
    repo.command("public-key").env("KAMUS_KEY", &key).run().fails(2, "To make one, pass --key");
}

#[test]
fn a_file_that_gets_a_key_or_a_plaintext_becomes_private() {
    let repo = Repo::new();
    repo.seal("-n shop --into db.yaml --from-literal a=1", "").ok();
    repo.folder.write("value", repo.key.encrypt("shop", "1"));
    for (arguments, mode) in [
        ("keygen", 0o600),
        ("unseal -f db.yaml", 0o600),
        ("decrypt -f value", 0o600),
        ("crd", 0o644),
    ] {
        let file = File::create(repo.folder.path("out")).unwrap();
        file.set_permissions(PermissionsExt::from_mode(0o644)).unwrap();
        let mut command = repo.command(arguments);
        command.env("KAMUS_KEY", repo.key.name()).stdout(file.try_clone().unwrap());
        assert!(command.status().unwrap().success());
        assert_eq!(file.metadata().unwrap().permissions().mode() & 0o777, mode, "{arguments}");
    }
}

#[test]
fn the_keys_of_a_merge_cannot_be_taken_for_the_whole_secret() {
    let (repo, tenant) = (Repo::new(), Tenant::new());
    let sealed = repo.seal(&format!("-n {} --name db --from-literal a=1", tenant.namespace), "");
    let merge = sealed.ok() + "target: {mode: Merge}";
    repo.holds(&merge, &[("a", "1")]);
    let printed = repo.key.kamus("unseal").feed(&merge).ok();
    tenant.plane.tool("kubectl", "apply -f -").feed(&printed).fails(1, "MergedKeys");
    repo.seal("", &printed).fails(1, "found no Secret");
}

#[test]
fn seal_copies_no_value_and_no_instruction_from_a_secrets_metadata() {
    let repo = Repo::new();
    let labels = json!({
        "copy": "hunter2",
        "kustomize.toolkit.fluxcd.io/reconcile": "disabled",
        "argocd.argoproj.io/secret-type": "repository",
    });
    let annotations = json!({
        "kustomize.toolkit.fluxcd.io/reconcile": "disabled",
        "kustomize.toolkit.fluxcd.io/ssa": "IfNotPresent",
        "argocd.argoproj.io/sync-options": "Prune=false",
        "helm.sh/resource-policy": "keep",
        "team": "shop",
    });
    let metadata = json!({"labels": labels, "annotations": annotations});
    let live = secret("db", json!({"metadata": metadata, "stringData": {"a": "hunter2"}}));
    let run = repo.seal("-o json", live.to_string());
    let sealed = run.never_says("hunter2").json();
    assert_eq!(
        sealed["metadata"]["labels"],
        json!({"argocd.argoproj.io/secret-type": "repository"})
    );
    assert_eq!(sealed["metadata"]["annotations"], json!({"team": "shop"}));
    assert_eq!(run.stderr.matches("left out").count(), 6);
}

#[test]
fn an_edit_gives_no_value_to_a_key_or_a_namespace_that_the_file_lacks() {
    let repo = Repo::new();
    repo.add_key("stranger", "");
    for (edit, file) in [
        ("seal --into db.yaml --from-literal a=1", "db.yaml"),
        ("encrypt --into values.yaml --path a -s 1", "values.yaml"),
        ("encrypt -O -o value -s 1", "value"),
    ] {
        let run = |flags: &str| repo.run(&format!("{edit} -n shop --public-key {flags}"));
        run("key.pub").ok();
        let before = repo.folder.read(file);
        run("key.pub --public-key stranger.pub").fails(1, "would let another key read");
        run("stranger.pub").fails(1, "and this would use");
        assert_eq!(repo.folder.read(file), before);
        run("key.pub --public-key stranger.pub --allow-other-key").ok();
    }

    repo.seal("-n staging --into staging.yaml --from-literal a=1", "").ok();
    let live = secret("staging", json!({"stringData": {"a": "2"}})).to_string();
    repo.seal("--into staging.yaml", &live).fails(1, "would get the values of a Secret in shop");
    repo.seal("--into staging.yaml -n staging", &live).ok();
}

#[test]
fn a_pipe_that_failed_empties_no_value() {
    let repo = Repo::new();
    for edit in ["seal --into db.yaml --from-file a=-", "encrypt --into values.yaml --path a"] {
        let run = |stdin| repo.command(&format!("{edit} -n shop --public-key key.pub")).feed(stdin);
        run("1").ok();
        run("").fails(1, "is empty, as after a command that failed");
    }
    repo.seal("--into db.yaml --from-literal a=", "").ok();
    repo.holds(repo.folder.read("db.yaml"), &[("a", "")]);
}

#[test]
fn reencrypt_replaces_only_what_it_can_verify_or_a_commit_holds() {
    let repo = Repo::new();
    let next = repo.add_key("next", "");
    let reencrypt = |flags: &str| {
        repo.run(&format!("reencrypt db.yaml --to next.pub --key {} {flags}", repo.key.name()))
    };
    repo.seal("-n shop --into db.yaml --from-literal a=1", "").ok();
    reencrypt("").fails(1, "Commit the file first");
    repo.commit();
    let committed = repo.folder.read("db.yaml");
    repo.seal("--into db.yaml --from-literal b=2", "").ok();
    repo.git("add db.yaml");
    reencrypt("").fails(1, "Commit the file first");
    repo.holds(repo.folder.read("db.yaml"), &[("a", "1"), ("b", "2")]);
    reencrypt(&format!("--key {}", next.name())).ok();

    repo.folder.write("db.yaml", format!("# An edit of no value.\n{committed}"));
    reencrypt("").ok();
    next.kamus("unseal").feed(repo.folder.read("db.yaml")).ok();
}
