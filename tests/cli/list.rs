use kamus::types::day::Day;
use serde_json::json;

use crate::support::old::OldKey;
use crate::support::repo::{Repo, as_saved, fingerprints};
use crate::support::{Runner, assert_has, items};

#[test]
fn every_value_has_a_row_with_its_place_claims_and_keys() {
    let repo = Repo::new();
    repo.add_key("us", "");
    let flags = "--public-key us.pub --bind-name --expires 2999-01-01 -a api -n pay,shop";
    repo.seal(&format!("{flags} --into db.yaml --from-literal password=hunter2"), "").ok();
    let (loose, old) = (repo.key.encrypt("shop", "1"), OldKey::new().encrypt("shop", "api", "1"));
    let commented = repo.key.encrypt("shop", "2");
    repo.folder.write("values.yaml", format!("a:\n  b.c: [x, {loose}]\nold: {old}\n# {commented}"));
    repo.folder.write("z.conf", format!("\ntoken={loose}"));

    let rows = repo.run("list . -n pay -o json").never_says("hunter2").json();
    let values = repo.envelopes("db.yaml");
    let keys = Vec::from_iter(values[0].key_references().split(", ").map(String::from));
    let expected = json!({
        "file": "./db.yaml", "line": 7, "kind": "KamusSecret", "namespace": "pay", "name": "db",
        "key": "password", "scope": {"namespaces": ["pay", "shop"], "serviceAccount": "api"},
        "boundTo": "db", "keys": keys, "keyNames": keys,
        "fingerprint": fingerprints(&values)[0], "sealedAt": Day::today(), "expiresAt": "2999-01-01",
    });
    assert_eq!(rows[0], expected);
    let places = items(&rows)[1..]
        .iter()
        .map(|it| json!([it["line"], it["key"], it["scope"]["namespaces"]]));
    assert_eq!(
        json!(Vec::from_iter(places)),
        json!([
            [2, r"a.b\.c[1]", ["shop"]],
            [3, "old", null],
            [4, null, ["shop"]],
            [2, null, ["shop"]]
        ])
    );
    assert_has(&repo.run("list db.yaml").ok(), "password  pay,shop account=api secret=db  file:");
    for saved in as_saved(&repo.folder.read("db.yaml")) {
        assert_eq!(repo.command("list - -o json").feed(saved).json()[0]["line"], 7);
    }
}

#[test]
fn what_is_no_value_is_named_and_names_stay_text() {
    let repo = Repo::new();
    let value = repo.key.encrypt("shop", "1");
    let manifest = json!({
        "kind": "KamusSecret", "metadata": {"name": "a\tb\u{1b}[2J"},
        "stringData": {"a": value, "b": "hunter2"},
    });
    repo.folder.write("a\n.json", manifest.to_string());
    repo.folder.write("broken.yaml", "kind: KamusSecret\na: [");
    let run = repo.run("list .");
    assert_has(
        &run.never_says("hunter2").never_says("\u{1b}").ok(),
        r"./a\n.json:1  a\tb\u{1b}[2J  a",
    );
    for gap in
        ["is not a ciphertext", "broken.yaml:2: not valid", "1 value(s); the list is not complete"]
    {
        assert_has(&run.stderr, gap);
    }
    repo.run("list absent").fails(1, "cannot read absent");
}
