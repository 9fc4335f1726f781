use serde_json::{Value, json};

use crate::support::repo::{Repo, as_saved};
use crate::support::{Run, Runner, assert_has, items};

const DB: &str = "prod/db.yaml";
const STAGING: &str = "staging/db.yaml";

/// A committed repository, with values in each kind of place.
struct Fixture(Repo);

impl Fixture {
    fn new() -> Self {
        let it = Self(Repo::new());
        it.0.add_key("us", "");
        it.0.add_key("other", "");
        for (file, flags) in [
            (DB, "-n shop --from-literal a=1 --from-literal b=2 --from-literal on=3"),
            (STAGING, "-n shop --from-literal a=4 --from-literal b=5 --from-literal on=6"),
            ("prod/api.yaml", "-n shop --from-literal a=7"),
            ("prod/wide.yaml", "-n shop,pay --from-literal a=8"),
        ] {
            it.0.seal(&format!("--into {file} --bind-name {flags}"), "").ok();
        }
        let with_no_fingerprint = "seal -n shop --into prod/old.yaml --from-literal a=9 --key";
        it.0.run(&format!("{with_no_fingerprint} {}", it.0.key.name())).ok();
        let [a, b] = ["1", "2"].map(|value| it.0.key.encrypt("shop,pay", value));
        it.write("chart/Chart.yaml", "name: chart");
        it.write("chart/values.yaml", &format!("a: {a}\nb: {b}\nto: none\n# {a}\n"));
        it.write("chart/templates/db.yaml", "kind: KamusSecret\ncopyTo: [{{ include \"to\" . }}]");
        it.write("chart/templates/_to.tpl", "{{ define \"to\" }}none{{ end }}");
        it.write(
            "prod/kustomization.yaml",
            "resources: [db.yaml, api.yaml]\npatches: [{path: ops.json}]\n",
        );
        it.write("prod/ops.json", "[]");
        it.write("prod/app.yaml", "kind: Deployment\nmetadata: {name: app}\n");
        it.write(".kamus.yaml", "rules:\n- {path: new, publicKey: key.pub}\n- {path: '**'}\n");
        it.0.commit();
        it
    }

    fn write(&self, file: &str, text: &str) {
        self.0.folder.write(file, text);
    }

    fn append(&self, file: &str, text: &str) {
        self.write(file, &(self.0.folder.read(file) + text));
    }

    #[track_caller]
    fn replace(&self, file: &str, from: &str, to: &str) {
        let text = self.0.folder.read(file);
        assert_has(&text, from);
        self.write(file, &text.replacen(from, to, 1));
    }

    fn value(&self, file: &str, position: usize) -> String {
        self.0.envelopes(file)[position].to_string()
    }

    fn rename(&self, from: &str, to: &str) {
        self.write(to, &self.0.folder.read(from));
        std::fs::remove_file(self.0.folder.path(from)).unwrap();
    }

    fn reencrypt(&self, flags: &str) {
        self.0.run(&format!("reencrypt {flags} --key {}", self.0.key.name())).ok();
    }

    fn prove(&self) -> Run {
        self.0.run("review HEAD --unchanged")
    }

    fn reset(&self) {
        self.0.git("reset --hard");
        self.0.git("clean -ffdx");
    }
}

type Edit = fn(&Fixture);

#[test]
fn a_rotation_a_move_and_unrelated_edits_pass_the_proof() {
    let it = Fixture::new();
    #[rustfmt::skip]
    let edits: [(&str, Edit); 7] = [
        ("No change", |_| {}),
        ("6 rewrapped", |it| it.reencrypt("prod/db.yaml chart --to key.pub --to us.pub")),
        ("3 rewrapped", |it| { it.reencrypt("prod/db.yaml --to us.pub"); it.write("key.pub", &it.0.folder.read("us.pub")) }),
        ("3 rewrapped", |it| { it.reencrypt("prod/db.yaml --to us.pub"); it.replace(".kamus.yaml", "key.pub", "us.pub") }),
        ("1 moved", |it| { it.rename("prod/api.yaml", "prod/x/api.yml"); it.replace("prod/kustomization.yaml", "api.yaml", "./x/api.yml") }),
        ("No change", |it| { it.append(DB, "# a << comment"); it.write("README.md", "A KamusSecret") }),
        ("No change", |it| it.append("prod/kustomization.yaml", "images: [{name: a, newTag: b}]")),
    ];
    for (summary, edit) in edits {
        edit(&it);
        let run = it.prove();
        run.ok();
        assert_has(&run.stderr, summary);
        it.reset();
    }
    // Where nothing is rendered, other objects are free to change.
    it.append("prod/app.yaml", "spec: {}");
    it.0.run("review HEAD prod --unchanged").ok();
    it.reset();
    for saved in as_saved(&it.0.folder.read(DB)) {
        it.0.folder.write(DB, saved);
        assert_eq!(it.prove().ok(), "");
    }
}

#[test]
fn no_attempt_slips_a_change_past_the_proof() {
    const COPY: &str = "copyTo: ['*']\n";
    let it = Fixture::new();
    #[rustfmt::skip]
    let attempts: &[(&str, Edit)] = &[
        ("a    changed", |it| drop(it.0.seal("--into prod/db.yaml --from-literal a=other", "").ok())),
        ("it is the secret of: prod/db.yaml shop/db b", |it| it.replace(DB, &it.value(DB, 0), &it.value(DB, 1))),
        ("it is the secret of: staging/db.yaml", |it| { let old = it.0.folder.read(DB); it.rename(STAGING, DB); it.write(STAGING, &old) }),
        ("it is the secret of: prod/api.yaml", |it| it.append(DB, &format!("  c: {}", it.value("prod/api.yaml", 0)))),
        ("removed", |it| it.replace(DB, "  b: ", "# b: ")),
        ("added", |it| it.replace(DB, "  b: ", "  c: ")),
        ("added", |it| it.replace(DB, "name: db", "name: db2")),
        ("added", |it| it.replace(DB, "namespace: shop", "namespace: pay")),
        ("between data and stringData", |it| it.replace(DB, "stringData:", "data:")),
        ("is not a ciphertext", |it| it.replace(DB, &it.value(DB, 0), "hunter2")),
        ("is damaged", |it| it.replace(DB, &it.value(DB, 0), &it.value(DB, 0)[..80])),
        ("has no fingerprint", |it| it.reencrypt("prod/old.yaml --all")),
        ("has no fingerprint", |it| it.reencrypt("prod/old.yaml --to key.pub --to us.pub")),
        ("! new namespace: pay", |it| it.reencrypt("prod/wide.yaml prod/api.yaml --to-namespace shop,pay")),
        ("! copies go to: *", |it| it.append(DB, COPY)),
        ("! copies go to: *", |it| it.append(DB, "\"\\x63opyTo\": ['*']")),
        ("! it writes the Secret: public", |it| it.append(DB, "target: {name: public}")),
        ("! target changed: annotations", |it| it.append(DB, "target: {annotations: {reflect: all}}")),
        ("! templates changed: url", |it| it.append(DB, "templates: {url: 'hunter2<%= a %>'}")),
        ("! metadata changed: labels", |it| it.replace(DB, "metadata:", "metadata:\n  labels: {sync: all}")),
        ("a field changed: suspend", |it| it.append(DB, "suspend: true")),
        ("a field changed: apiVersion", |it| it.replace(DB, "v1alpha2", "v1alpha1")),
        ("a field changed", |it| it.append(DB, "$patch: delete")),
        ("removed", |it| it.replace(DB, "kind: KamusSecret", "kind: ConfigMap")),
        ("added", |it| it.append(DB, "---\nkind: \"Kamus\\x53ecret\"\nmetadata: {name: db, namespace: shop}")),
        ("added", |it| it.write("prod/new.json", r#"{"kind": "List", "items": [{"kind": "KamusSecret"}]}"#)),
        ("not plain YAML", |it| it.append(DB, "# a comment\u{2028}copyTo: ['*']")),
        ("not plain YAML", |it| it.append(DB, "# {{ \"\\ncopyTo: ['*']\" }}")),
        ("not plain YAML", |it| it.replace(DB, "\"on\":", "on:")),
        ("not plain YAML", |it| it.append(DB, "<<: {stringData: {a: other}}")),
        ("not plain YAML", |it| it.append(DB, "metadata: {name: other}")),
        ("removed", |it| it.append(DB, "a: [")),
        ("not plain YAML", |it| it.rename("prod/api.yaml", "prod/api.yaml.off")),
        ("removed", |it| { it.rename("prod/api.yaml", "prod/api.yml"); it.write(".gitignore", "*.yml") }),
        ("another object of its name", |it| it.rename(STAGING, "prod/zz.yaml")),
        ("added", |it| { it.rename(DB, "staging/a.yaml"); it.rename(STAGING, "prod/a.yaml") }),
        ("its new folder may give it another", |it| it.rename("prod/wide.yaml", "pay/wide.yaml")),
        ("the kustomization changed: namespace", |it| it.append("prod/kustomization.yaml", "namespace: pay")),
        ("the kustomization changed: resources", |it| it.replace("prod/kustomization.yaml", "db.yaml", "../staging/db.yaml")),
        ("a kustomization reads it", |it| it.write("prod/ops.json", r#"[{"op": "add", "path": "/copyTo", "value": ["*"]}]"#)),
        ("may make or patch", |it| it.write("release.yaml", "postRenderers: [{target: {kind: \"Kamus\\x53ecret\"}}]")),
        ("may make or patch", |it| it.write("main.jsonnet", "{kind: 'KamusSecret'} + import 'x'")),
        ("what is applied where", |it| it.write("flux.yaml", "kind: Kustomization\nspec: {targetNamespace: pay}")),
        ("consents to copies", |it| it.write("ns.yaml", "metadata: {annotations: {kamus.soluto.com/share-with: '*'}}")),
        ("the text around its values", |it| it.replace("chart/values.yaml", "to: none", "to: '*'")),
        ("it is the secret of: chart/values.yaml", |it| it.replace("chart/values.yaml", &format!("# {}", it.value("chart/values.yaml", 0)), &format!("# {}", it.value("chart/values.yaml", 1)))),
        ("belongs to a chart", |it| it.replace("chart/templates/_to.tpl", "none", "'*'")),
        ("may be sealed to the public key", |it| it.write("key.pub", &it.0.folder.read("other.pub"))),
        ("may be sealed to the public key", |it| it.write("key.pub", &it.0.folder.read("other.pub").replacen("public1", "pub\nlic1", 1))),
        ("may be sealed to the public key", |it| it.replace(".kamus.yaml", "key.pub", "other.pub")),
        ("the rules of sealing changed", |it| it.replace(".kamus.yaml", "path: new", "path: prod")),
        ("not plain YAML", |it| it.write("z.yaml", "kind: !!binary S2FtdXNTZWNyZXQ=\ncopyTo: ['*']")),
        ("could feed what is rendered by: chart/templates/db.yaml", |it| it.write("prod-values.yaml", "to: '*'")),
        ("may be sealed to the public key", |it| { it.reencrypt("staging --to other.pub"); it.write("us.pub", &it.0.folder.read("other.pub")) }),
        ("it is a link", |it| std::os::unix::fs::symlink("../staging", it.0.folder.path("prod/more")).unwrap()),
        ("or a submodule", |it| drop(it.0.git("init prod/inner"))),
        ("! copies go to: *", |it| { it.write(".gitattributes", "* -diff"); it.append(DB, COPY) }),
        // Last, since a reset leaves it as it is.
        ("! copies go to: *", |it| { it.0.git("update-index --skip-worktree prod/db.yaml"); it.append(DB, COPY) }),
    ];
    let mut missed = Vec::new();
    for (number, (note, attempt)) in attempts.iter().enumerate() {
        attempt(&it);
        let run = it.prove();
        if run.never_says("hunter2").code != Some(1) || !run.stdout.contains(note) {
            missed.push(format!("{number}, {note}:\n{}{}", run.stdout, run.stderr));
        }
        it.reset();
    }
    assert!(missed.is_empty(), "{}", missed.join("\n"));
}

#[test]
fn each_format_calls_out_a_new_recipient_and_keeps_names_as_text() {
    let it = Fixture::new();
    it.reencrypt("prod/api.yaml --to key.pub --to us.pub");
    let rows = it.0.run("review HEAD -o json").json();
    let fields = ["file", "namespace", "name", "key", "change"].map(|field| &rows[0][field]);
    assert_eq!(json!(fields), json!(["prod/api.yaml", "shop", "api", "a", "rewrapped"]));
    assert_has(&rows[0]["notes"].to_string(), "new recipient: file:");
    let markdown = || it.0.run("review HEAD -o markdown").ok();
    assert_has(
        &markdown(),
        "provably the same.\n\n**Where plaintext may go**\n\n- new recipient: `file:",
    );

    it.write("`@all|\n# [a](b).yaml", "kind: KamusSecret\nmetadata: {name: \"<b>\\e[2J\"}");
    assert_has(&markdown(), "- added `` `@all|\\n# [a](b).yaml `` `<b>\\u{1b}[2J`\n");
    assert!(!markdown().contains("provably"));
    assert_has(&it.0.run("review HEAD").ok(), "`@all|\\n# [a](b).yaml  <b>\\u{1b}[2J");
}

#[test]
fn a_revision_is_only_ever_a_revision() {
    let it = Fixture::new();
    it.0.git("switch --create topic");
    it.append(DB, "suspend: true");
    it.0.commit();
    it.0.git("switch main");
    it.append(STAGING, "suspend: true");
    it.0.commit();
    it.0.git("switch topic");
    let files = |run: Run| json!(Vec::from_iter(items(&run.json()).iter().map(|it| &it["file"])));
    assert_eq!(files(it.0.run("review main -o json")), json!([DB, STAGING]));
    assert_eq!(files(it.0.run("review main... -o json")), json!([DB]));
    let in_folder =
        |folder, arguments| it.0.command(arguments).current_dir(it.0.folder.path(folder)).run();
    assert_eq!(files(in_folder("prod", "review main ../staging -o json")), json!([STAGING]));
    assert_eq!(files(in_folder("chart", "review main... -o json")), json!([DB]));
    assert_eq!(it.0.run("review main chart -o json").json(), Value::Array(vec![]));

    for revision in ["--output=written", "--all", "absent", "^main", "main..topic", "HEAD:prod"] {
        it.0.run(&format!("review -- {revision}")).fails(1, "no such commit");
    }
    it.0.run("review main prod absent").fails(1, "neither side has absent");
    it.0.run("review main prod/app.yaml --unchanged").fails(1, "nothing was reviewed");
    it.0.command("review main").env("PATH", "/absent").run().fails(1, "cannot run git");
    Repo::new().run("review main").fails(1, "not a git repository");
    it.0.git(&format!("clone --depth 1 file://{} shallow", it.0.folder.root().display()));
    in_folder("shallow", "review HEAD~1").fails(1, "git fetch --unshallow");
}
