use serde_json::{Value, json};

use crate::support::old::OldKey;
use crate::support::repo::{Repo, as_saved};
use crate::support::{Key, Runner, assert_has, base64, items, repository, text};

const HEAD: &str = "apiVersion: soluto.com/v1alpha2\nkind: KamusSecret\nmetadata:\n  name: db\n  namespace: shop\n";

#[test]
fn each_mistake_is_found_at_its_line_and_no_value_is_shown() {
    let repo = Repo::new();
    let [good, elsewhere, narrower] =
        ["shop", "jobs", "shop -a api"].map(|scope| repo.key.encrypt(scope, "1"));
    let values = |lines: String| format!("{HEAD}stringData:\n  good: {good}\n  {lines}\n");
    for (file, line, rule, cause) in [
        (values("a: hunter2".into()), 8, "plaintext", "stringData.a is not a ciphertext"),
        (values("a: 1234".into()), 8, "plaintext", "stringData.a"),
        (values(format!("a: {}", base64([200; 256]))), 8, "plaintext", "stringData.a"),
        (values("a:".into()), 8, "plaintext", "stringData.a"),
        (values(format!("a: {}", &good[..100])), 8, "damaged", "stringData.a is damaged"),
        (values(format!("a: {elsewhere}")), 8, "wrongScope", "namespace jobs"),
        (values(format!("a: {narrower}")), 8, "wrongScope", "service account api"),
        (values(format!("good: {good}")), 8, "invalidManifest", "appears twice"),
        (values(format!("on: {good}")), 8, "invalidManifest", "needs quotes"),
        (values(format!("a/hunter2: {good}")), 8, "invalidManifest", "not a valid key"),
        (
            format!("{HEAD}data: {{a: {good}}}\nstringData: {{a: {good}}}"),
            7,
            "invalidManifest",
            "in data too",
        ),
        (
            format!("{HEAD}stringdata:\n  a: hunter2\n"),
            6,
            "invalidManifest",
            "unknown field stringdata",
        ),
        (format!("{HEAD}  lables: {{}}\n"), 6, "invalidManifest", "unknown field metadata.lables"),
        (format!("{HEAD}type: kubernetes.io/tls\n"), 6, "invalidManifest", "needs the key tls.crt"),
        (HEAD.replace("KamusSecret", "KamusSecrets"), 2, "invalidManifest", "kind must be"),
        (format!("{HEAD}stringData: \"hunter2"), 6, "unreadable", "not valid YAML"),
        (
            "kind: Secret\nmetadata: {name: db}\ndata:\n  a: hunter2\n".into(),
            4,
            "plainSecret",
            "Secret db",
        ),
        (
            "kind: SecretList\nitems:\n- data: {a: hunter2}".into(),
            3,
            "plainSecret",
            "not encrypted",
        ),
        (
            "[{\"kind\": \"Secret\", \"stringdata\": {\"a\": \"hunter2\"}}]".into(),
            1,
            "plainSecret",
            "not encrypted",
        ),
        (
            "kind: Secret\nsops: {}\ndata:\n  a: ENC[x]\n  b: hunter2".into(),
            5,
            "plainSecret",
            "not encrypted",
        ),
        ("secretGenerator:\n- literals: [a=hunter2]".into(), 2, "plainSecret", "literals"),
        (
            format!("{HEAD}templates:\n  url: <%= absent %>hunter2"),
            6,
            "invalidManifest",
            "templates.url names",
        ),
        (
            format!("{HEAD}target:\n  mode: hunter2"),
            7,
            "invalidManifest",
            "target.mode must be one of",
        ),
        (
            format!("{HEAD}target:\n  ondelete: Keep"),
            7,
            "invalidManifest",
            "unknown field target.ondelete",
        ),
        (format!("{HEAD}copyTo: jobs"), 6, "invalidManifest", "copyTo must be a list"),
        (
            format!("kind: ConfigMap\nmetadata: {{namespace: shop}}\ndata:\n  a: {elsewhere}"),
            4,
            "wrongScope",
            "jobs",
        ),
    ] {
        repo.folder.write("deploy/db.yaml", file);
        let run = repo.run("check deploy -o json");
        let report: Value = serde_json::from_str(&run.never_says("hunter2").stdout).unwrap();
        let found: Vec<_> = items(&report["findings"])
            .iter()
            .map(|one| json!([one["file"], one["line"], one["rule"]]))
            .collect();
        assert_eq!(
            (run.code, found),
            (Some(1), vec![json!(["deploy/db.yaml", line, rule])]),
            "{report}"
        );
        assert_has(text(&report["findings"][0]["message"]), cause);
    }
}

#[test]
fn a_sound_repository_passes_however_it_is_saved() {
    let repo = Repo::new();
    let (value, old) = (repo.key.encrypt("sh*", "1"), OldKey::new().encrypt("shop", "", "1"));
    repo.folder.write(".gitignore", "local/\n");
    repo.folder.write("local/db.yaml", "kind: Secret\nstringData: {a: hunter2}");
    repo.folder.write("empty.yaml", "kind: Secret\nstringData: {a: ''}");
    repo.folder.write("README.md", format!("Values look like kamus1.… or {}…", &value[..30]));
    repo.folder.write("patch.yaml", format!("{HEAD}$patch: delete"));
    repo.folder.write("fixtures/db.yaml", "kind: Secret\nstringData: {a: 1}");
    repo.folder.write("tsconfig.json", "{ // not ours\n\t]");
    repo.folder.write("chart/Chart.yaml", "name: shop");
    repo.folder.write("chart/templates/db.yaml", "kind: Secret\ndata:\n  a: {{ .Values.a }}\n");
    for saved in as_saved(&format!("{HEAD}stringData:\n  a: {value}\n  b: {old}\n")) {
        repo.folder.write("db.yaml", saved);
        let run = repo.run("check . --exclude fixtures/*");
        assert_eq!(run.ok().lines().count(), 1);
        assert_has(&run.stdout, "db.yaml:1: warning: a Helm template");
        assert_has(&run.stderr, "2 object(s) and 2 value(s): no error, but 1 warning(s)");
    }
}

#[test]
fn rendered_output_is_checked_for_the_namespace_that_it_will_get() {
    let repo = Repo::new();
    let sealed = repo
        .seal("-n shop --name db --from-literal a=1", "")
        .ok()
        .replace("  namespace: shop\n", "");
    let rendered = format!(
        "---\n# Source: a\nkind: Secret\nmetadata: {{name: theirs}}\ndata: {{a: YQ==}}\n---\n{sealed}"
    );
    let check = |flags: &str| repo.command(&format!("check - {flags}")).feed(&rendered);

    assert_eq!(check("-n shop --allow-secret theirs").ok(), "");
    assert_has(&check("--allow-secret theirs").ok(), "warning: it names no namespace");
    let run = check("-n jobs");
    assert_eq!((run.code, run.stdout.matches("standard input:").count()), (Some(1), 2));
}

#[test]
fn checking_nothing_is_a_failure() {
    let repo = Repo::new();
    repo.folder.write("deploy/app.yaml", "kind: Deployment");
    repo.run("check deploy").fails(1, "nothing was checked");
    repo.run("check -").fails(1, "nothing was checked");
    repo.folder.write("deploy/db.yaml", "kind: SealedSecret");
    repo.run("check deploy").fails(1, "nothing was checked").fails(1, "`kamus import`");
    assert_eq!(repo.run("check absent --allow-empty").code, Some(1));
}

#[test]
fn keys_are_listed_and_can_be_forbidden() {
    let (repo, other) = (Repo::new(), Key::new());
    repo.seal("--into db.yaml -n shop --from-literal a=1 --from-literal b=2", "").ok();
    repo.folder.write("values.yaml", format!("old: {}", OldKey::new().encrypt("shop", "", "1")));
    repo.folder.write("app.toml", format!("\nvalue = \"{}\"", other.encrypt("shop", "1")));

    let listed = repo.run("check . --list-keys").ok();
    assert_eq!(listed.lines().count(), 3);
    let ours =
        listed.lines().find_map(|line| line.strip_suffix("\t2 value(s) in 1 file(s)")).unwrap();
    for (key, place) in
        [(ours, "db.yaml:7"), ("legacy", "values.yaml:1"), (&other.name(), "app.toml:2")]
    {
        let run = repo.run(&format!("check . --forbid-key {key}"));
        assert!(
            run.code == Some(1) && run.stdout.starts_with(&format!("./{place}: error")),
            "{run:?}"
        );
    }
    repo.run(&format!("check . --forbid-key {}", Key::new().name())).fails(2, "--forbid-key");
    repo.run("check . --forbid-key aws:alias/old").fails(2, "needs its ARN");
    let stale = repo.run(&format!("check app.toml key.pub --forbid-key {ours}"));
    assert!(stale.stdout.starts_with("key.pub:1: error: a public key seals for"), "{stale:?}");
    repo.run("check . --forbid-key file:0000000000000000").ok();
}

#[test]
fn the_pre_commit_hooks_pass_other_files_and_stop_plaintext() {
    let repo = Repo::new();
    repo.folder.write("app.yaml", "kind: Deployment");
    repo.folder.write("db.yaml", format!("{HEAD}stringData: {{a: hunter2}}"));
    let hooks = std::fs::read_to_string(repository().join(".pre-commit-hooks.yaml")).unwrap();
    for hook in items(&serde_saphyr::from_str(&hooks).unwrap()) {
        let entry = text(&hook["entry"]).strip_prefix("kamus ").unwrap();
        repo.run(&format!("{entry} app.yaml")).ok();
        assert_eq!(repo.run(&format!("{entry} app.yaml db.yaml")).code, Some(1));
    }
}

#[test]
fn what_may_be_an_old_value_from_azure_is_never_called_sound() {
    let manifest = format!("{HEAD}serviceAccount: api\ndata:\n  a: {}", base64([200; 256]));
    let run = Repo::new().command("check -").feed(manifest);
    assert_has(&run.ok(), ":8: warning: data.a is bare base64");
}

#[test]
fn a_key_that_opens_the_repositorys_values_is_found_in_any_file() {
    let repo = Repo::new();
    let key = repo.key.line.trim();
    repo.folder.write("keys/other.key", &Key::new().line);
    repo.folder.write(".gitignore", "local.key");
    repo.folder.write("local.key", key);
    repo.run("check . --allow-empty").ok();

    let saved = as_saved(&format!("# prod\n{key}\n"));
    for content in saved.into_iter().chain([format!("A=1\nKEY=\"{key}\"").into()]) {
        repo.folder.write("keys/prod.key", content);
        for path in ["keys", "keys/prod.key"] {
            let run = repo.run(&format!("check {path}"));
            assert_eq!((run.never_says(key).code, run.stdout.lines().count()), (Some(1), 1));
            assert_has(&run.stdout, "keys/prod.key:2: error: this is the key file:");
        }
    }
    // A value shows as much as a public key does.
    repo.folder.write("key.pub", "");
    repo.run("check keys --allow-empty").ok();
    repo.folder.write("app.toml", repo.key.encrypt("shop", "1"));
    assert_has(&repo.run("check keys -o json").stdout, "privateKey");
}

#[test]
fn annotations_name_files_from_the_top_and_keep_names_as_text() {
    let repo = Repo::new();
    let plain = format!("{HEAD}stringData: {{a: hunter2}}");
    repo.folder.write("prod/a,b:100%\n::add-mask::x.yaml", &plain);
    let run = repo.command("check . -o github").current_dir(repo.folder.path("prod")).run();
    let start = "::error file=prod/a%2Cb%3A100%25\\n%3A%3Aadd-mask%3A%3Ax.yaml,line=6,title=plaintext::./a,b:100%25";
    assert!(run.stdout.starts_with(start), "{run:?}");
    assert_eq!((run.code, run.stdout.lines().count()), (Some(1), 1));
    let run = repo.command("check - -o github").feed(plain);
    assert!(run.stdout.starts_with("::error title=plaintext::standard input:6: "), "{run:?}");
}
