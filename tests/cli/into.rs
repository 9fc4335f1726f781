//! `seal --into`. The layouts that an edit keeps are tested in `src/document/edit.rs`.

use std::os::unix::fs::PermissionsExt;

use kamus::util::text::{Encoding, decode};

use crate::support::repo::{Repo, as_saved, masked};
use crate::support::{Key, Runner, assert_has, base64};

fn manifest(name: &str, body: &str) -> String {
    format!("apiVersion: soluto.com/v1alpha2\nkind: KamusSecret\nmetadata:\n  name: {name}\n{body}")
}

#[test]
fn keys_are_added_replaced_and_removed_and_every_other_byte_stays() {
    let repo = Repo::new();
    let value = repo.key.encrypt("shop -a api", "1");
    let body = format!(
        "  namespace: shop\nserviceAccount: api # é\n\nstringData:\n   z: {value}\n   # why\n   old: \"{value}\"  # stays\n   gone: {value}\n"
    );
    for before in as_saved(&manifest("db", &body)) {
        let file = repo.folder.write("db.yaml", &before);
        repo.seal("--into db.yaml --from-literal old=2 --from-literal new=3 --remove gone", "")
            .ok();

        let after = std::fs::read(file).unwrap();
        assert_eq!(Encoding::of(&after), Encoding::of(&before));
        assert_eq!(
            masked(&decode(&after).unwrap()),
            masked(&decode(&before).unwrap()).replace("gone", "new")
        );
        assert_has(&decode(&after).unwrap(), &format!("z: {value}"));
        repo.holds(after, &[("new", "3"), ("old", "2"), ("z", "1")]);
    }
}

#[test]
fn a_new_file_is_made_and_a_link_and_permissions_are_kept() {
    let repo = Repo::new();
    repo.seal("--into prod/db.json --from-literal a=1", "").fails(2, "pass one with -n");
    repo.seal("--into prod/db.json -n shop --from-literal a=1", "").ok();
    let file = repo.folder.path("prod/db.json");
    std::fs::set_permissions(&file, PermissionsExt::from_mode(0o640)).unwrap();
    std::os::unix::fs::symlink(&file, repo.folder.path("link")).unwrap();

    repo.seal("--into link", "kind: Secret\nmetadata: {name: x}\nstringData: {b: 2}").ok();
    repo.run("seal --into link --remove a").ok();
    assert!(repo.folder.read("prod/db.json").starts_with('{'));
    repo.holds(repo.folder.read("prod/db.json"), &[("b", "2")]);
    assert_eq!(file.metadata().unwrap().permissions().mode() & 0o777, 0o640);
}

#[test]
fn the_scope_comes_from_the_values_where_the_manifest_has_none() {
    let repo = Repo::new();
    let body = format!("stringData:\n  a: {}\n", repo.key.encrypt("preview-*", "1"));
    repo.folder.write("db.yaml", manifest("db", &body));
    repo.seal("--into db.yaml --from-literal b=2", "").ok();
    repo.seal("--into db.yaml --from-literal c=3 -n preview-1", "").ok();

    let mut unseal = repo.key.kamus("unseal -n preview-9 --allow-prefix preview-*");
    assert_has(&unseal.feed(repo.folder.read("db.yaml")).ok(), "b: Mg==");
}

#[test]
fn a_refused_edit_changes_nothing() {
    let repo = Repo::new();
    let values = format!("stringData:\n  username: {}\n", repo.key.encrypt("shop", "1"));
    let body = format!("  namespace: shop\ntype: kubernetes.io/basic-auth\n{values}");
    let before = format!("{}---\n{}", manifest("db", &body), manifest("other", &body));
    repo.folder.write("db.yaml", &before);

    for (flags, code, cause) in [
        ("--from-literal a=1", 1, "choose one with --name"),
        ("--name none --from-literal a=1", 1, "no KamusSecret named none"),
        ("--name db --remove a", 1, "no key a to remove"),
        ("--name db --remove username", 1, "needs the key username"),
        ("--name db --from-literal a=1 -n jobs", 1, "is for the namespace shop"),
        ("--name db --from-literal a=1 -a api", 1, "serviceAccount"),
        ("--name db --from-literal a=1 --type Opaque", 2, "keeps the file's type"),
        ("--name db --from-literal a=1 --from-file b=absent", 1, "doesn't exist"),
    ] {
        repo.seal(&format!("--into db.yaml {flags}"), "").fails(code, cause);
        assert_eq!(repo.folder.read("db.yaml"), before);
    }
    repo.seal("--into db.yaml --name other --from-literal a=1", "").ok();
    assert_eq!(
        masked(&repo.folder.read("db.yaml")),
        masked(&before).strip_suffix("  username: X\n").unwrap().to_owned()
            + "  a: X\n  username: X\n"
    );
}

#[test]
fn another_clusters_key_is_refused_unless_told() {
    let (repo, other) = (Repo::new(), Key::new());
    repo.seal("--into db.yaml -n shop --from-literal a=1", "").ok();
    let before = repo.folder.read("db.yaml");
    let edit = |flags: &str| {
        repo.run(&format!("seal --into db.yaml --from-literal a=2 --key {} {flags}", other.name()))
    };

    edit("").fails(1, "--allow-other-key");
    assert_eq!(repo.folder.read("db.yaml"), before);
    edit("--allow-other-key").ok();
    repo.folder.write("db.yaml", before);
    // During a rotation, the file's key is among ours.
    edit(&format!("--key {}", repo.key.name())).ok();
}

#[test]
fn a_generated_key_is_made_again_only_when_told() {
    let repo = Repo::new();
    let seal = |flags: &str| {
        repo.seal(&format!("--into db.yaml -n shop --generate a=password {flags}"), "")
    };
    let values = || repo.values(repo.folder.read("db.yaml"));
    seal("").ok();
    let (before, first) = (repo.folder.read("db.yaml"), values());

    assert_has(&seal("").stderr, "kept a");
    assert_eq!(repo.folder.read("db.yaml"), before);
    seal("--generate ca=ca").ok();
    assert_eq!(values()["a"], first["a"]);
    seal("--generate ca=ca --generate web=tls:a.example").fails(1, "are made together");
    assert_has(&seal("--generate web=tls:a.example").stderr, "ca.crt stays, and is in no chain");
    seal("--generate a=ssh").fails(1, "only one of a and a.pub");
    seal("--regenerate b").fails(2, "needs --generate");
    seal("--regenerate a").ok();
    assert_ne!(values()["a"], first["a"]);
}

#[test]
fn a_template_is_edited_with_the_scope_of_its_values() {
    let repo = Repo::new();
    let value = repo.key.encrypt("shop -a api --bind-name=db", "1");
    for (name, namespace, account) in [
        (r#"{{ include "name" . }}"#, "{{ .Release.Namespace }}", "{{ .Values.account | quote }}"),
        ("db", r#""{{ .Release.Namespace }}""#, "api"),
        ("${APP}", "${NAMESPACE}", "api"),
    ] {
        let body = format!(
            "  namespace: {namespace}\nserviceAccount: {account}\nstringData:\n  a: {value}\n"
        );
        let before =
            format!("{{{{- if .Values.enabled }}}}\n{}{{{{- end }}}}\n", manifest(name, &body));
        repo.folder.write("db.yaml", &before);
        repo.seal("--into db.yaml --from-literal b=2", "").ok();
        assert_eq!(
            masked(&repo.folder.read("db.yaml")),
            masked(&before).replace("X\n", "X\n  b: X\n")
        );
        let values = repo.envelopes("db.yaml");
        assert_eq!(
            values[1].claims().into_owned().undated(),
            values[0].claims().into_owned().undated()
        );
    }
}

#[test]
fn a_namespace_goes_into_a_file_of_many_and_templates_keep_their_keys() {
    let repo = Repo::new();
    let values =
        format!("  namespace: shop\nstringData:\n  a: {}\n", repo.key.encrypt("shop", "old"));
    let db = manifest("db", &format!("{values}templates: {{url: 'x:<%= a %>'}}\n"));
    let web = manifest("web", &format!("{values}target: {{name: site}}\n"));
    repo.folder.write("all.yaml", format!("{db}---\nkind: ConfigMap\n---\n{web}"));
    let secret = |name, data| {
        format!(
            "---\nkind: Secret\nmetadata: {{name: {name}, namespace: shop}}\nstringData: {data}\n"
        )
    };
    let live = [
        secret("site", "{b: two}"),
        secret("db", "{a: one, url: 'x:one'}"),
        secret("stray", "{a: c}"),
    ];

    let run = repo.seal("--into all.yaml", live.concat());
    for said in ["no KamusSecret for stray", "skipped url", "added web/b", "replaced db/a"] {
        assert_has(&run.stderr, said);
    }
    let secrets = &repo.unseal(repo.folder.read("all.yaml"))["items"];
    assert_eq!(
        [&secrets[0]["data"]["url"], &secrets[1]["data"]["b"]],
        [&base64("x:one"), &base64("two")]
    );
    repo.seal("--into all.yaml", &live[2]).fails(1, "no KamusSecret for stray");
}

#[test]
fn two_branches_that_each_add_a_key_merge() {
    let repo = Repo::new();
    repo.seal("-n shop --into base --name db --from-literal m=1 --from-literal o=1", "").ok();
    for key in ["alpha", "zeta"] {
        repo.folder.write(key, repo.folder.read("base"));
        repo.seal(&format!("--into {key} --from-literal {key}=2"), "").ok();
    }
    let mut git = std::process::Command::new("git");
    let merged = git
        .args(["merge-file", "-p", "alpha", "base", "zeta"])
        .current_dir(repo.folder.path(""))
        .run();
    repo.holds(merged.ok(), &[("alpha", "2"), ("m", "1"), ("o", "1"), ("zeta", "2")]);
}
