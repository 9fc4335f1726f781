//! `seal` notices input that is not what its user thinks.

use crate::support::repo::Repo;
use crate::support::{Run, Runner, assert_has, tool};

const SOPS: &str = "ENC[AES256_GCM,data:eA==,iv:eA==,tag:eA==,type:str]";

fn seal(repo: &Repo, flags: &str, stdin: impl AsRef<[u8]>) -> Run {
    repo.seal(&format!("-n shop --name db {flags}"), stdin)
}

#[test]
fn what_cannot_be_meant_is_refused_with_all_its_problems() {
    let repo = Repo::new();
    seal(&repo, "--from-env-file -", format!("A={SOPS}\nsops_version=3.9.0\nsops_mac={SOPS}\n"))
        .fails(1, "sops -d");
    let head = "kind: Secret\nmetadata: {name: db}\n";
    seal(&repo, "", format!("{head}stringData:\n  a: {SOPS}\nsops: {{}}")).fails(1, "sops -d");
    seal(&repo, "", "kind: SealedSecret").fails(1, "kamus import");
    seal(&repo, "", format!("{head}<<<<<<< HEAD\n=======\n>>>>>>> x\n"))
        .fails(1, "line 3: it has Git's conflict markers");
    seal(&repo, "", format!("{head}data:\n  a: '!'\n  b:\n---\n{head}datta: {{}}\n"))
        .fails(1, "line 4: data.a")
        .fails(1, "line 5: data.b")
        .fails(1, "line 9: unknown field");
}

#[test]
fn what_may_not_be_meant_is_sealed_as_it_is_with_a_warning() {
    let repo = Repo::new();
    for (value, warning) in [
        (repo.key.encrypt("shop", "1").as_bytes(), "is a kamus1. ciphertext already"),
        (b"postgres://app:${PW}@db", "looks like a reference"),
        (b"{{ .Values.p }}", "looks like a reference"),
        (b"op://vault/item/field", "looks like a reference"),
        (b"$ANSIBLE_VAULT;1.1;AES256\n3132", "another tool's ciphertext"),
        (b"hunter2\n", "ends in a newline"),
        (b"\xff\xfeh\0i\0", "seems to be UTF-16"),
        (b"two\nlines\n", ""),
    ] {
        repo.folder.write("value", value);
        let run = seal(&repo, "--from-file a=value", "");
        assert_has(&run.stderr, warning);
        assert_eq!(
            run.stderr.matches("warning").count(),
            usize::from(!warning.is_empty()),
            "{run:?}"
        );
        assert_eq!(crate::support::unbase64(&repo.unseal(run.ok())["data"]["a"]), value);
    }
}

#[test]
fn a_certificate_must_fit_its_key() {
    let repo = Repo::new();
    repo.folder.certificate("web");
    let tls = |certificate, key| {
        seal(&repo, &format!("--from-file tls.crt={certificate} --from-file tls.key={key}"), "")
    };
    let good = tls("web.crt", "web.key");
    assert!(good.code == Some(0) && !good.stderr.contains("warning"), "{good:?}");
    tls("web.key", "web.crt").fails(1, "are swapped");
    tls("web.crt", "web-ca.key").fails(1, "tls.key is not the key of");
    tls("web.crt", "web.crt").fails(1, "no private key");

    let old = "req -x509 -newkey rsa:2048 -nodes -subj /CN=old -keyout old.key -out old.crt \
               -not_before 20200101000000Z -not_after 20210101000000Z";
    tool("openssl").args(old.split_whitespace()).current_dir(repo.folder.root()).run().ok();
    let expired = tls("old.crt", "old.key");
    expired.ok();
    assert_has(&expired.stderr, "tls.crt expired on 2021-01-01");
}

#[test]
fn the_kubectl_dialect_reads_a_file_as_kubectl_does() {
    let repo = Repo::new();
    let file = repo.folder.write(".env", "# c\nA=x # note\n  B= y \r\nC=\"z\"\nD=\n");
    seal(&repo, "--from-env-file .env", "")
        .fails(1, "line 2")
        .fails(1, "line 3")
        .fails(1, "--env-dialect");
    let mut kubectl = tool("kubectl");
    kubectl
        .args("create secret generic db --dry-run=client -o json --from-env-file".split(' '))
        .arg(file);
    let ours = repo.unseal(seal(&repo, "--from-env-file .env --env-dialect kubectl", "").ok());
    assert_eq!(ours["data"], kubectl.run().json()["data"]);
}

#[test]
fn a_slip_gets_its_warning_from_every_source() {
    let repo = Repo::new();
    let secret = "kind: Secret\nmetadata: {name: db, namespace: shop}\ndata: {a: aHVudGVyMgo=}";
    assert_has(&repo.seal("", secret).stderr, "the value of a ends in a newline");
    let mut literal = repo.command("seal --public-key key.pub -n shop --name db --from-literal");
    assert_has(&literal.arg("a=1\n").run().stderr, "the value of a ends in a newline");
    let conflict = "<<<<<<< ours\n1\n=======\n2\n>>>>>>> theirs";
    assert_has(
        &repo.seal("-n shop --name db --from-file a=-", conflict).stderr,
        "conflict markers",
    );

    repo.folder.certificate("tls");
    repo.seal("-n shop --into tls.yaml --from-file tls.crt --from-file tls.key", "").ok();
    assert_has(
        &repo.seal("--into tls.yaml --from-file tls.crt", "").stderr,
        "fits the sealed tls.key",
    );
}

#[test]
fn a_template_another_tools_ciphertext_and_an_untyped_tls_pair_are_named() {
    let repo = Repo::new();
    for name in ["{{ .Release.Name }}-db", "{{ .Release.Name }}", "'{{ .Release.Name }}-db'"] {
        let secret = format!("kind: Secret\nmetadata:\n  name: {name}\nstringData: {{a: b}}");
        repo.seal("-n shop", secret).fails(1, "line 3: ").fails(1, "Render it first");
    }

    repo.folder.write(".env", format!("A=\"encrypted:B{}==\"\nB=encrypted:no", "a/9".repeat(45)));
    let run = seal(&repo, "--from-env-file .env", "");
    assert_has(&run.stderr, "warning: db: the value of A looks like another tool's ciphertext");

    repo.folder.certificate("tls");
    let pair = "--from-file tls.crt --from-file tls.key";
    assert_has(&seal(&repo, pair, "").stderr, "--type kubernetes.io/tls");
    for secret_type in ["Opaque", "kubernetes.io/tls"] {
        seal(&repo, &format!("{pair} --type {secret_type}"), "").never_says("--type").ok();
    }
}
