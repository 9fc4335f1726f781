//! `check` on what real repositories hold.

use serde_json::Value;

use crate::support::repo::Repo;
use crate::support::{Runner, assert_has, base64, items, text, tool};

const SOPS: &str = "ENC[AES256_GCM,data:eA==,iv:eA==,tag:eA==,type:str]";
const SECRET: &str = "kind: Secret\nmetadata: {name: db}\n";

/// Each finding, as "file:line rule".
fn findings(repo: &Repo, flags: &str) -> Vec<String> {
    let run = repo.run(&format!("check . -o json --allow-empty --no-render {flags}"));
    let report: Value = serde_json::from_str(&run.never_says("hunter2").stdout).unwrap();
    let line =
        |it: &Value| format!("{}:{} {}", &text(&it["file"])[2..], it["line"], text(&it["rule"]));
    items(&report["findings"]).iter().map(line).collect()
}

fn repo_of(files: &[(&str, &str)]) -> Repo {
    let repo = Repo::new();
    files.iter().for_each(|(name, content)| drop(repo.folder.write(name, content)));
    repo
}

#[test]
fn plaintext_is_found_wherever_it_is_kept_and_can_be_allowed() {
    let generator = |source| format!("secretGenerator:\n- name: db\n  {source}\n");
    let patch = |source| format!("patches:\n- target: {{kind: Secret, name: db}}\n  {source}\n");
    for (file, content, line) in [
        ("kustomization.yaml", generator("envs: [app.env]"), 3),
        ("Kustomization", generator("env: app.env"), 3),
        ("kustomization.yaml", generator("files: [key=app.env]"), 3),
        ("kustomization.yaml", generator("literals: ['a=${A}', b=hunter2]"), 3),
        ("plugin.yaml", "kind: SecretGenerator\nmetadata: {name: db}\nenvs: [app.env]".into(), 3),
        ("kustomization.yaml", patch("patch: '[{op: add, path: /stringData/a, value: hunter2}]'"), 3),
        ("kustomization.yaml", patch("path: operations.txt"), 3),
        ("kustomization.yaml", "patches:\n- patch: |\n    kind: Secret\n    metadata: {name: db}\n    data: {a: hunter2}".into(), 5),
        ("kustomization.yaml", patch("path: operations.txt").replace("Secret", "KamusSecret"), 3),
        ("kustomization.yaml", patch("patch: '[{op: add, path: /stringData/a, value: hunter2}]'").replace("kind: Secret, ", ""), 3),
        ("kustomization.yaml", "replacements:\n- sourceValue: hunter2\n  targets: [{select: {name: db}, fieldPaths: [stringData.a]}]".into(), 2),
        ("kustomization.yaml", generator("envs: [edited.env]"), 3),
        ("kustomization.yaml", generator("files: [edited.yaml]"), 3),
        ("kustomization.yaml", generator("envs: [unmatched.env]"), 3),
        ("kustomization.yaml", generator("files: [unmatched.yaml]"), 3),
        ("db.yaml", format!("{{{{ if .a }}}}\n{SECRET}stringData:\n  a: |\n    {{{{ .a }}}}\n    hunter2"), 5),
        ("values.yaml", "extraObjects:\n- kind: Secret\n  metadata: {name: db}\n  stringData:\n    a: hunter2".into(), 5),
        ("db.yaml", format!("{SECRET}stringData:\n  a: ${{A}}\n  b: pa${{ss}}hunter2"), 5),
        ("db.yaml", format!("{{{{ if .a }}}}\n{SECRET}stringData:\n  a: hunter2\n{{{{ end }}}}"), 5),
        ("db.yaml.bak", format!("{SECRET}stringData: {{a: hunter2}}"), 3),
    ] {
        let operations = "- {op: add, path: /data, value: {a: hunter2}}";
        let repo = repo_of(&[("app.env", "# c\nA=hunter2\n"), ("operations.txt", operations), (file, &content)]);
        repo.folder.write("edited.env", format!("A=hunter2\nsops_mac={SOPS}\nsops_unencrypted_suffix=_unencrypted"));
        repo.folder.write("edited.yaml", format!("a: hunter2\nsops:\n  mac: {SOPS}\n  unencrypted_suffix: _unencrypted"));
        repo.folder.write("unmatched.env", format!("A=hunter2\nsops_mac={SOPS}\nsops_encrypted_regex=^data$"));
        repo.folder.write("unmatched.yaml", format!("a: hunter2\nsops:\n  mac: {SOPS}\n  encrypted_regex: ^data$"));
        assert_eq!(findings(&repo, ""), [format!("{file}:{line} plainSecret")], "{content}");
        assert_eq!(findings(&repo, "--allow-secret db"), [""; 0], "{content}");
    }

    let chart = [
        ("Chart.yaml", ""),
        (
            "templates/db.yaml",
            "kind: Secret\ndata:\n  a: {{ .a }}\n  c: |-\n    {{ .c }}\n  b: hunter2\n",
        ),
    ];
    assert_eq!(
        findings(&repo_of(&chart), ""),
        ["templates/db.yaml:1 unchecked", "templates/db.yaml:6 plainSecret"]
    );
    let nested =
        [("values.yaml", "extraObjects:\n- kind: KamusSecret\n  stringData: {a: hunter2}")];
    assert_eq!(findings(&repo_of(&nested), ""), ["values.yaml:3 plaintext"]);
}

#[test]
fn what_holds_no_secret_raises_no_alarm() {
    let external =
        "kind: ExternalSecret\nmetadata:\n  name: {{ .a }}-x\nspec:\n  data: {{ toYaml .b }}: x\n";
    let wrapped = base64([&[0x0a, 0x24][..], &[0xff; 80]].concat());
    let repo = repo_of(&[
        (".gitignore", "local/\n"),
        (
            "references.yaml",
            &format!(
                "{SECRET}stringData:\n  a: ${{A}}\n  b: op://v/i/f\n  c: {{{{ .c }}}}\n  d: null\n  e: <fill in>\n"
            ),
        ),
        ("external.yaml", external),
        ("chart/Chart.yaml", ""),
        ("chart/templates/external.yaml", external),
        ("gateway.yaml", "kind: Gateway\ncertificateRefs: [{kind: Secret, name: tls}]"),
        (
            "sops.yaml",
            &format!("{SECRET}data:\n  a: {SOPS}\nsops:\n  gcp_kms: [{{enc: {wrapped}}}]"),
        ),
        ("app/sops.env", &format!("A={SOPS}\nsops_version=3.9.0\nsops_mac={SOPS}\n")),
        (
            "app/partly.txt",
            &format!("user: app\na: {SOPS}\nsops:\n  mac: {SOPS}\n  encrypted_regex: ^a$"),
        ),
        (
            "app/kustomization.yaml",
            "secretGenerator:\n- {name: db, envs: [sops.env], files: [partly.txt], literals: ['B=${B}']}",
        ),
        ("local/dev.env", "A=hunter2"),
        (
            "kustomization.yaml",
            "secretGenerator:\n- {name: dev, envs: [local/dev.env, local/absent.env]}",
        ),
    ]);
    repo.folder.write(
        "built.yaml",
        tool("kustomize").arg("build").arg(repo.folder.path("app")).run().ok(),
    );
    assert_eq!(findings(&repo, "--forbid-key legacy"), [""; 0]);
}

#[test]
fn the_summary_names_what_was_not_read_and_strict_fails_on_a_warning() {
    let repo = repo_of(&[
        ("odd.yaml", "a: ["),
        ("kustomization.yaml", "secretGenerator: [{name: db, envs: [absent.env]}]"),
    ]);
    let run = repo.run("check .");
    assert_has(
        &run.ok(),
        "kustomization.yaml:1: warning: the file that is named here cannot be read",
    );
    assert_has(&run.stderr, "no error, but 1 warning(s). Not read as manifests: ./odd.yaml");
    assert_eq!(repo.run("check . --strict").code, Some(1));
}

#[test]
fn findings_come_in_the_order_of_the_files() {
    let repo = Repo::new();
    let names = (0..600).map(|number| format!("{number:03}.yaml"));
    names
        .clone()
        .for_each(|name| drop(repo.folder.write(&name, format!("{SECRET}data: {{a: b}}"))));
    assert_eq!(
        findings(&repo, ""),
        Vec::from_iter(names.map(|name| format!("{name}:3 plainSecret")))
    );
}

#[test]
fn ignoring_a_committed_file_does_not_hide_it() {
    let repo = repo_of(&[
        ("app.env", "A=hunter2"),
        ("kustomization.yaml", "secretGenerator: [{name: db, envs: [app.env]}]"),
        ("secret.yaml", &format!("{SECRET}data: {{a: hunter2}}")),
    ]);
    repo.commit();
    repo.folder.write(".gitignore", "*.env\nsecret.yaml\n");
    assert_eq!(
        findings(&repo, ""),
        ["kustomization.yaml:1 plainSecret", "secret.yaml:3 plainSecret"]
    );
    repo.git("rm --cached app.env secret.yaml");
    assert_eq!(findings(&repo, ""), [""; 0]);
}
