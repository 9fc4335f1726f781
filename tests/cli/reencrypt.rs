use kamus::envelope::scan::scan;
use kamus::util::text::decode;

use crate::support::aws::Aws;
use crate::support::fake::Answer;
use crate::support::old::OldKey;
use crate::support::repo::{Repo, as_saved, masked};
use crate::support::{Key, Run, Runner, assert_has, base64, damage};

/// Moves to the repository's key.
fn reencrypt(repo: &Repo, old: &Key, flags: &str) -> Run {
    repo.run(&format!("reencrypt . --key {} --key {} {flags}", repo.key.name(), old.name()))
}

fn fold(value: &str, gap: &str) -> String {
    value
        .as_bytes()
        .chunks(60)
        .map(|part| std::str::from_utf8(part).unwrap())
        .collect::<Vec<_>>()
        .join(gap)
}

#[test]
fn values_move_in_any_text_and_nothing_else_does() {
    let (repo, old) = (Repo::new(), Key::new());
    let value = old.encrypt("shop -a api", "1");
    let text = format!(
        "# é kamus1.json\na: {value}\nb: >\n  {}\nnext: 1\nc: \"{}\"\nd: --set x={value},y=2\n",
        fold(&value, "\n  "),
        fold(&value, "\\n"),
    );
    let shape =
        |text: &str| text.replace(|c: char| c.is_ascii_alphanumeric() || "-_".contains(c), "x");
    for before in as_saved(&text) {
        let file = repo.folder.write(".hidden/values.tpl", &before);
        assert_eq!(reencrypt(&repo, &old, "--dry-run").ok(), "./.hidden/values.tpl: 4 value(s)\n");
        assert_eq!(std::fs::read(&file).unwrap(), before);

        assert_has(&reencrypt(&repo, &old, "").stderr, "Moved 4 value(s) in 1 file(s)");
        let bytes = std::fs::read(&file).unwrap();
        let (after, before) = (decode(&bytes).unwrap(), decode(&before).unwrap());
        assert_eq!((masked(&after), shape(&after)), (masked(&before), shape(&before)));
        for found in scan(&after) {
            assert_eq!(repo.key.decrypt("shop", "api", &found.value.unwrap().to_string()), b"1");
        }

        assert_has(&reencrypt(&repo, &old, "").stderr, "Moved 0 value(s) in 0 file(s); 4 under");
        assert_eq!(std::fs::read(&file).unwrap(), bytes);
        assert_has(&reencrypt(&repo, &old, "--all").stderr, "Moved 4");
    }
}

#[test]
fn a_file_in_another_encoding_keeps_its_bytes_and_a_prefix_its_scope() {
    let (repo, old) = (Repo::new(), Key::new());
    let file = repo
        .folder
        .write("latin1", [b"caf\xe9=", old.encrypt("preview-*", "1").as_bytes()].concat());
    reencrypt(&repo, &old, "").ok();

    let after = std::fs::read(file).unwrap();
    let value: kamus::envelope::Envelope =
        std::str::from_utf8(after.strip_prefix(b"caf\xe9=").unwrap()).unwrap().parse().unwrap();
    assert_eq!(value.claims().namespaces.to_string(), "preview-*");
}

#[test]
fn a_file_with_one_bad_value_stays_whole_and_the_others_move() {
    let (repo, old) = (Repo::new(), Key::new());
    let good = old.encrypt("shop", "1");
    let bad =
        [damage(&good), Key::new().encrypt("shop", "1"), good[..100].into(), format!("{good}x")];
    let files: Vec<_> = bad.iter().map(|bad| format!("{good}\n'{bad}'\n")).collect();
    for (number, text) in files.iter().enumerate() {
        repo.folder.write(&number.to_string(), text);
    }
    repo.folder.write("good", &good);

    let run = reencrypt(&repo, &old, "");
    assert_eq!((run.code, run.stdout.as_str()), (Some(1), "./good: 1 value(s)\n"));
    for (number, text) in files.iter().enumerate() {
        assert_has(&run.stderr, &format!("./{number}:2: a value"));
        assert_eq!(repo.folder.read(&number.to_string()), *text);
    }
    Repo::new()
        .run(&format!("reencrypt . --key {}", old.name()))
        .fails(1, "found no encrypted value");
}

#[test]
fn nothing_is_written_that_the_new_key_does_not_open() {
    let (repo, aws) = (Repo::new(), Aws::new());
    let before = repo.key.encrypt("shop", "1");
    repo.folder.write("value", &before);
    let mut command = aws.with_key(repo.command("reencrypt value"), &aws.create_key());
    command.args(["--key", &repo.key.name()]);

    aws.answer("Decrypt", Answer::new(200, serde_json::json!({"Plaintext": base64([0; 32])})));
    command.run().fails(1, "was encrypted again, but the result is damaged");
    assert_eq!(repo.folder.read("value"), before);
    aws.heal();
    command.run().ok();
}

#[test]
fn old_values_move_where_their_scope_is_known() {
    let (repo, old) = (Repo::new(), OldKey::new());
    let value = |text: &str| old.encrypt("shop", "api", text);
    let head = "apiVersion: soluto.com/v1alpha2\nkind: KamusSecret\nmetadata: {name: db, namespace: shop}\nserviceAccount: api\n";
    let folded = value("1").replace(':', ":\n    ");
    repo.folder.write(
        "db.yaml",
        format!(
            "{head}stringData:\n  a: |\n    {folded}\ndata:\n  b: '{}' # why\n",
            value(&base64("2"))
        ),
    );
    repo.folder.write(
        "init.yaml",
        format!(
            "kind: ConfigMap\nmetadata: {{name: init}}\ndata:\n  c: {}\n  d: plain\n",
            value("3")
        ),
    );
    let run = |flags: &str| {
        old.configure(repo.command(&format!("reencrypt . --key {} {flags}", repo.key.name()))).run()
    };

    assert_has(&run("").stderr, "init.yaml:4: an old value from Kamus was left");
    assert_eq!(
        masked(&repo.folder.read("db.yaml")),
        format!("{head}stringData:\n  a: |\n    X\ndata:\n  b: 'X' # why\n")
    );
    repo.holds(repo.folder.read("db.yaml"), &[("a", "1"), ("b", "2")]);

    run("-n shop -a web")
        .fails(1, "init.yaml:4: data.c is an old value from Kamus that doesn't open");
    run("-n shop -a api").ok();
    let moved = scan(&repo.folder.read("init.yaml")).remove(0).value.unwrap();
    assert_eq!(repo.key.decrypt("shop", "api", &moved.to_string()), b"3");
}

#[test]
fn what_is_left_behind_is_named_by_reencrypt_and_by_check() {
    let (repo, elsewhere) = (Repo::new(), Repo::new());
    let old = OldKey::new().encrypt("shop", "", "1");
    repo.folder.write("a.env", format!("A={old}"));
    repo.folder.write(
        "b.yaml",
        format!("{{{{- if .Values.on }}}}\nkind: KamusSecret\ndata: {{a: {old}}}"),
    );
    repo.folder.write("c.yaml", format!("kind: ConfigMap\ndata:\n  app.yaml: |\n    a: {old}"));
    std::os::unix::fs::symlink(elsewhere.folder.root(), repo.folder.path("link")).unwrap();

    let reports =
        [reencrypt(&repo, &repo.key, "").stderr, repo.run("check . --forbid-key legacy").stdout];
    for place in ["a.env:1", "b.yaml:3", "c.yaml:4", "link to a folder elsewhere"] {
        reports.iter().for_each(|report| assert_has(report, place));
    }

    let appended =
        repo.key.encrypt("shop", "1").encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>();
    repo.folder.write("mixed", [b"a: 1\n", &appended[..]].concat());
    reencrypt(&repo, &repo.key, "").fails(1, "mixed:2: a value is damaged");
}
