use serde_json::json;

use crate::support::repo::{Repo, as_saved, masked};
use crate::support::{Runner, assert_has, base64, items, unbase64, with, yaml_documents};

const HEAD: &str = "apiVersion: v1\nkind: Secret\nmetadata: {name: db, namespace: shop}\n";

#[test]
fn every_way_of_saving_a_file_gives_the_same_values() {
    let repo = Repo::new();
    let public_key = format!("# prod\n{}", repo.folder.read("key.pub"));
    let manifest = format!(
        "# ours\n{HEAD}\nstringData:\n  pem: |-\n    a\n    b\n  on: 007\ndata:\n  text: {}\n",
        base64("é$x")
    );
    let env = "# ours\n\nexport on=007\npem=\"a\nb\"  # two lines\n\ntext=é$x\n";
    for ((manifest, env), key) in
        as_saved(&manifest).into_iter().zip(as_saved(env)).zip(as_saved(&public_key))
    {
        repo.folder.write("key.pub", key);
        repo.folder.write(".env", env);
        for run in
            [repo.seal("", manifest), repo.seal("-n shop --name db --from-env-file .env", "")]
        {
            assert_has(&run.stdout, "\"on\": kamus1.");
            repo.holds(run.ok(), &[("on", "007"), ("pem", "a\nb"), ("text", "é$x")]);
        }
    }
}

#[test]
fn a_whole_namespace_is_sealed_without_its_tokens_releases_or_traces() {
    let repo = Repo::new();
    let secret = |name, more| {
        with(
            json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name, "namespace": "shop"}}),
            more,
        )
    };
    let metadata = json!({
        "uid": "1234", "resourceVersion": "5", "creationTimestamp": "2026-01-01T00:00:00Z",
        "ownerReferences": [{"name": "someone"}], "managedFields": [{"manager": "kubectl"}],
        "labels": {"app": "shop", "app.kubernetes.io/managed-by": "Helm", "kamus.soluto.com/managed": "true"},
        "annotations": {
            "kubectl.kubernetes.io/last-applied-configuration": "hunter2", "note": "keep",
            "tool.example/backup": base64("hunter2"), "tool.example/data-hash": "f52fbd",
        },
    });
    let list = json!({"apiVersion": "v1", "kind": "List", "items": [
        secret("db", json!({"metadata": metadata, "type": "Opaque", "data": {"a": base64("hunter2")}})),
        secret("token", json!({"type": "kubernetes.io/service-account-token"})),
        secret("release", json!({"type": "helm.sh/release.v1"})),
        secret("login", json!({"type": "kubernetes.io/basic-auth", "stringData": {"username": ""}})),
    ]});

    let run = repo.seal("-a api", list.to_string());
    for note in [
        "token, which is a token",
        "release, which is a Helm release",
        "tool.example/backup",
        "adopt",
    ] {
        assert_has(&run.stderr, note);
    }
    assert_eq!(
        masked(&run.never_says("hunter2").ok()),
        "apiVersion: soluto.com/v1alpha2\nkind: KamusSecret\nmetadata:\n  name: db\n  namespace: shop\n  \
         labels:\n    app: shop\n  annotations:\n    note: keep\nserviceAccount: api\n\
         propagateAnnotations: true\nstringData:\n  a: X\n---\n\
         apiVersion: soluto.com/v1alpha2\nkind: KamusSecret\nmetadata:\n  name: login\n  namespace: shop\n\
         serviceAccount: api\ntype: kubernetes.io/basic-auth\nstringData:\n  username: X\n"
    );
    assert_eq!(items(&repo.unseal(repo.seal("-o json", list.to_string()).ok())["items"]).len(), 2);
}

#[test]
fn documents_give_one_each_and_none_is_a_failure() {
    let repo = Repo::new();
    let two = format!("{HEAD}---\nkind: ConfigMap\n---\nkind: Secret\nmetadata: {{name: other}}\n");
    let sealed = yaml_documents(&repo.seal("-n jobs", &two).ok());
    assert_eq!(
        [&sealed[0]["metadata"]["namespace"], &sealed[1]["metadata"]["namespace"]],
        ["shop", "jobs"]
    );
    repo.seal("", two).fails(2, "other has no namespace");
    repo.seal("", "kind: ConfigMap").fails(1, "found no Secret");
    repo.seal("", "").fails(1, "found no Secret");
}

#[test]
fn files_folders_and_literals_keep_their_bytes() {
    let repo = Repo::new();
    let binary = b"a\r\n\xff\n";
    for name in ["certs/.hidden", "certs/a.bin", "certs/sub/b", "one"] {
        repo.folder.write(name, binary);
    }
    let sources =
        "--from-file certs --from-file renamed=one --from-file piped=- --from-literal url=a=b";
    let run = repo.seal(&format!("-n shop --name db {sources}"), binary);

    assert_has(&run.stderr, "skipped certs/sub");
    let data = &repo.unseal(run.ok())["data"];
    let bytes = base64(binary);
    assert_eq!(
        *data,
        json!({".hidden": bytes, "a.bin": bytes, "renamed": bytes, "piped": bytes, "url": base64("a=b")})
    );
}

#[test]
fn a_pull_secret_is_what_kubectl_makes() {
    let repo = Repo::new();
    let flags = "--docker-server r.example --docker-username me --docker-email me@example.com";
    let ours = repo.unseal(repo.seal(&format!("-n shop --name pull {flags}"), "a\"b\n").ok());
    let arguments = format!(
        "create secret docker-registry pull --dry-run=client -o json {flags} --docker-password a\"b"
    );
    let theirs = crate::support::tool("kubectl").args(arguments.split(' ')).run().json();

    let config = |secret: &serde_json::Value| {
        serde_json::from_slice::<serde_json::Value>(&unbase64(&secret["data"][".dockerconfigjson"]))
            .unwrap()
    };
    assert_eq!((&ours["type"], config(&ours)), (&theirs["type"], config(&theirs)));
}

#[test]
fn bad_input_is_named_with_its_place_and_never_quoted() {
    let repo = Repo::new();
    for (body, cause) in [
        ("stringData:\n  a:\n", "line 5: stringData.a is ambiguous"),
        ("stringData:\n  a: !hunter2\n", "line 5: stringData.a is not text"),
        ("stringData:\n  a: {hunter2}\n", "line 5: stringData.a is not text"),
        ("stringData:\n  a: hunter2\n  a: b\n", "line 6: the key a appears twice"),
        ("stringData:\n  a=hunter2: b\n", "not a valid key"),
        ("stringdata:\n  a: hunter2\n", "line 4: unknown field stringdata"),
        ("data:\n  a: hunter2\n", "line 5: data.a is not base64"),
        ("stringData:\n  a: \"hunter2\n", "not valid YAML"),
        ("type: kubernetes.io/tls\nstringData: {tls.crt: hunter2}\n", "needs the key tls.key"),
    ] {
        repo.seal("", format!("{HEAD}{body}")).fails(1, cause).never_says("hunter2");
    }

    repo.folder.write("twice.env", "A=hunter2\n\nA=2\n");
    repo.folder.write("vague.env", "A=1\nB=hunter2 # why\n");
    for (flags, code, cause) in [
        ("--from-env-file twice.env", 1, "twice.env: line 3: the key A is given twice"),
        ("--from-env-file vague.env", 1, "vague.env: line 2: the value of B is ambiguous"),
        ("--from-literal hunter2", 2, "takes KEY=VALUE"),
        ("--from-file a=hunter2", 1, "use --from-literal"),
        ("--generate a=hunter2", 2, "KIND is password"),
        ("--from-file a=- --from-file b=-", 2, "only one source"),
        ("--from-literal a=1 --key file:x", 2, "only one of"),
    ] {
        repo.seal(&format!("-n shop --name db {flags}"), "")
            .fails(code, cause)
            .never_says("hunter2");
    }
}

#[test]
fn a_damaged_or_private_key_is_refused_as_a_public_one() {
    let repo = Repo::new();
    let good = repo.folder.read("key.pub");
    for (text, cause) in [
        (crate::support::damage(&good), "is damaged"),
        (format!("{good}{}", &good[..60]), "is damaged"),
        (repo.key.line.clone(), "must start with"),
    ] {
        repo.folder.write("key.pub", text);
        repo.seal("", HEAD).fails(1, cause).never_says(repo.key.line.trim());
    }
}

#[test]
fn each_size_limit_is_met_from_both_sides() {
    let repo = Repo::new();
    let seal = |bytes: usize| repo.seal("-n shop --name db --from-file a=-", vec![b'x'; bytes]);
    assert!(!seal(190_000).stderr.contains("warning"));
    assert_has(&seal(200_000).stderr, "too big for client-side `kubectl apply`");
    seal(1 << 20).ok();
    seal((1 << 20) + 1).fails(1, "limit of 1 MiB");

    let keys = |count: usize| (0..count).map(|n| format!("k{n}=1\n")).collect::<String>();
    let seal = |count| repo.key.kamus("seal -n shop --name db --from-env-file -").feed(keys(count));
    seal(2000).ok();
    seal(2001).fails(1, "the limit is 2000");

    repo.seal("-f /dev/zero", "").fails(1, "limit of 64 MiB");
    let bomb: String = (1..40).map(|n| format!("a{n}: &a{n} [*a{0}, *a{0}]\n", n - 1)).collect();
    repo.seal("", format!("a0: &a0 x\n{bomb}")).fails(1, "with aliases expanded");
}

#[test]
fn a_prefix_scope_opens_only_where_it_is_allowed() {
    let repo = Repo::new();
    let sealed = repo.seal("-n preview-* --name db --from-literal a=1", "").ok();
    let unseal = |flags: &str| repo.key.kamus(&format!("unseal {flags}")).feed(&sealed);

    assert_has(&unseal("-n preview-7 --allow-prefix preview-*").ok(), "namespace: preview-7");
    unseal("-n preview-7").fails(1, "WrongScope").fails(1, "--allow-prefix");
    unseal("-n preview-7 --allow-prefix pre*").fails(1, "not allowed here");
    unseal("-n prod --allow-prefix preview-*").fails(1, "not for [namespace prod");
    unseal("-n prod --allow-prefix *").fails(2, "the start of a namespace's name");
}
