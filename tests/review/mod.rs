//! `kamus review`, on real repositories.

mod proof;
mod reach;
mod workflow;

use serde_json::{Value, json};

use crate::support::repo::Repo;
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
            "resources: [db.yaml, api.yaml]\npatches: [{path: ops.json, target: {name: db}}]\n",
        );
        it.write("prod/ops.json", r#"[{"op": "add", "path": "/type", "value": "Opaque"}]"#);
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

    fn prove(&self, flags: &str) -> Run {
        self.0.run(&format!("review HEAD --unchanged {flags}"))
    }

    fn reset(&self) {
        self.0.git("reset --hard");
        self.0.git("clean -ffdx");
    }
}

type Edit = fn(&Fixture);

#[test]
fn each_format_calls_out_a_new_recipient_and_keeps_names_as_text() {
    let it = Fixture::new();
    it.reencrypt("prod/api.yaml --to key.pub --to us.pub");
    let rows = it.0.run("review HEAD -o json").json();
    let fields = ["file", "namespace", "name", "key", "change"].map(|field| &rows[0][field]);
    assert_eq!(json!(fields), json!(["prod/api.yaml", "shop", "api", "a", "rewrapped"]));
    assert_has(&rows[0]["notes"].to_string(), "new recipient: file:");
    assert_eq!(it.0.run("review HEAD --strict").code, Some(1));
    let flags = "-o markdown --expect-key key.pub --expect-key us.pub";
    assert_has(
        &it.prove(flags).ok(),
        "provably the same.\n\n**Recipients change, as expected**\n\n- **!** new recipient: `file:",
    );
    let markdown = || it.0.run("review HEAD -o markdown").ok();

    it.write("`@all|\n# [a](b).yaml", "kind: KamusSecret\nmetadata: {name: \"<b>\\e[2J\"}");
    assert_has(&markdown(), "- added `<b>\\u{1b}[2J` in `` `@all|\\n# [a](b).yaml ``\n");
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
