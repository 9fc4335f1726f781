//! `encrypt --into`.

use kamus::util::text::Encoding;

use crate::support::repo::{Repo, as_saved, masked};
use crate::support::{Run, Runner, assert_has, in_parallel, tool};

fn set(repo: &Repo, file: &str, flags: &str) -> Run {
    repo.command(&format!("encrypt --public-key key.pub --into {file} {flags}")).feed("hunter2")
}

#[test]
fn helm_reads_the_value_and_the_file_stays_as_it_was_saved() {
    let repo = Repo::new();
    let values = "# é\ndb:\n  password: \"\" # set it\nport: 0x10\n";
    let expected = as_saved(&values.replace("\"\"", "\"X\""));
    for (saved, expected) in as_saved(values).into_iter().zip(expected).rev() {
        let file = repo.folder.write("values.yaml", saved);
        assert_has(
            &set(&repo, "values.yaml", "-n shop --path db.password").stderr,
            "replaced db.password",
        );
        let bytes = std::fs::read(file).unwrap();
        let encoding = Encoding::of(&bytes);
        assert_eq!(encoding.encode(&masked(&encoding.decode(&bytes).unwrap())), expected);
    }
    repo.folder.write("Chart.yaml", "apiVersion: v2\nname: shop\nversion: 1.0.0");
    repo.folder.write("templates/a.yaml", "value: {{ .Values.db.password }}");
    let rendered = tool("helm").arg("template").arg(repo.folder.root()).run().ok();
    assert_eq!(repo.key.decrypt("shop", "", rendered.split("value: ").nth(1).unwrap()), b"hunter2");

    assert_has(
        &set(&repo, "values.yaml", "-n pay --path db.password").stderr,
        "the old value was for [namespace shop",
    );
    let before = repo.folder.read("values.yaml");
    set(&repo, "values.yaml", "-n shop --path db").fails(1, "db is a map or a list");
    set(&repo, "values.yaml", "-n shop --path db.").fails(2, "keys with dots between");
    assert_eq!(repo.folder.read("values.yaml"), before);
}

#[test]
fn writers_take_turns_on_a_new_file_and_follow_its_rule() {
    let repo = Repo::new();
    repo.folder.write(
        ".kamus.yaml",
        "version: 2\nrules: [{path: 'apps/{namespace}', publicKey: key.pub}]",
    );
    in_parallel(6, |number| {
        set(&repo, "apps/shop/values.json", &format!("--path a.k{number}")).ok()
    });
    let written: serde_json::Value =
        serde_json::from_str(&repo.folder.read("apps/shop/values.json")).unwrap();
    assert_eq!(written["a"].as_object().unwrap().len(), 6);
    repo.run("check apps").ok();
    set(&repo, "other.yaml", "-n shop --path a").fails(1, "no rule");
}
