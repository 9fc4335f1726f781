//! `--unchanged`, and the marks that fail `--strict`.

use std::os::unix::fs::symlink;

use kamus::envelope::scan::scan;

use super::{DB, Edit, Fixture, STAGING};
use crate::support::repo::Repo;
use crate::support::{Folder, Key, Run, Runner, assert_has};

const RULES: &str = "rules:
  - path: prod
    publicKey: [keys/prod.pub, keys/recovery.pub]
  - path: staging
    publicKey: keys/staging.pub
";

/// A repository whose production key was just rotated. The reviewer's keys lie outside it.
struct Rotated {
    it: Fixture,
    new_key: Key,
    reviewer: Folder,
}

type Attempt = fn(&Rotated);

impl Rotated {
    fn new() -> Self {
        let it = Fixture(Repo::new());
        it.rename("key.pub", "keys/prod.pub");
        for name in ["keys/recovery", "keys/staging", "keys/stranger"] {
            it.0.add_key(name, "");
        }
        it.write(".kamus.yaml", RULES);
        for file in [DB, "prod/api.yaml", STAGING] {
            it.0.run(&format!("seal -n shop --into {file} --from-literal a=1")).ok();
        }
        it.write("prod/web.yaml", "kind: Pod\nmetadata: {name: web, labels: {version: 1.5}}\n");
        it.write("README.md", "# Fleet\n");
        it.0.commit();

        let (new_key, reviewer) = (it.0.add_key("keys/prod", ""), Folder::new());
        it.reencrypt("prod --to-rules");
        reviewer.write(
            "prod.pub",
            it.0.folder.read("keys/prod.pub") + &it.0.folder.read("keys/recovery.pub"),
        );
        it.0.commit();
        Self { it, new_key, reviewer }
    }

    fn prove(&self, flags: &str) -> Run {
        let expected = self.reviewer.path("prod.pub");
        self.it
            .0
            .run(&format!("review HEAD~ --unchanged --expect-key {} {flags}", expected.display()))
    }

    fn rewrap(&self, flags: &str) {
        self.it
            .0
            .run(&format!("reencrypt {flags} --allow-other-key --key {}", self.new_key.name()))
            .ok();
    }

    fn key(&self, name: &str) -> String {
        self.it.0.folder.read(&format!("keys/{name}.pub"))
    }
}

#[test]
fn a_rotation_is_proved_only_with_the_keys_that_the_reviewer_brings() {
    let rotated = Rotated::new();
    let it = &rotated.it;
    let run = rotated.prove("");
    assert_has(&run.ok(), "! new recipient: prod (");
    assert_has(&run.stderr, "1 changed, 2 rewrapped");
    assert_eq!(rotated.prove("--strict").code, Some(1));
    for flags in ["", "--expect-key keys/recovery.pub"] {
        let run = it.0.run(&format!("review HEAD~ --unchanged {flags}"));
        assert_has(
            &run.stderr,
            "not proved to be a rotation: see keys/prod.pub, prod/api.yaml, prod/db.yaml",
        );
    }
    let own = "review HEAD~ --unchanged --expect-key keys/prod.pub --expect-key keys/recovery.pub";
    it.0.run(own).fails(1, "keys/prod.pub is part of the change");

    #[rustfmt::skip]
    let harmless: [Edit; 4] = [
        |it| it.rename("prod/api.yaml", "prod/team/api.yml"),
        |it| { it.rename("keys/prod.pub", "keys/prod-2.pub"); it.replace(".kamus.yaml", "prod.pub", "prod-2.pub") },
        |it| it.write(DB, &it.0.folder.read(DB).replace('\n', "\r\n")),
        // Last, since a reset leaves it as it is.
        |it| { it.0.git("config core.autocrlf true"); it.write("README.md", "# Fleet\r\n") },
    ];
    for edit in harmless {
        edit(it);
        rotated.prove("").ok();
        it.reset();
    }
}

#[test]
fn no_other_reader_and_no_lost_one_hides_in_a_rotation() {
    let rotated = Rotated::new();
    #[rustfmt::skip]
    let attempts: &[(&str, Attempt)] = &[
        ("--expect-key doesn't give", |it| { it.it.append("keys/prod.pub", &it.key("stranger")); it.rewrap("prod --to-rules") }),
        ("--expect-key doesn't give", |it| it.it.append("keys/prod.pub", &it.key("stranger"))),
        ("! new values are no longer sealed to", |it| it.it.replace(".kamus.yaml", ", keys/recovery.pub", "")),
        ("! new values are no longer sealed to", |it| it.it.write("keys/recovery.pub", &it.key("prod"))),
        ("! no longer for", |it| { it.it.replace(".kamus.yaml", ", keys/recovery.pub", ""); it.rewrap("prod --to-rules"); it.it.write(".kamus.yaml", RULES) }),
        ("a rule would get the keys of another", |it| it.it.replace(".kamus.yaml", "keys/staging.pub", "[keys/prod.pub, keys/recovery.pub]")),
        ("--expect-key doesn't give", |it| it.it.write("keys/stranger.pub", &it.key("prod"))),
        ("cannot be read", |it| it.it.rename("keys/recovery.pub", "keys/gone.pub")),
        ("! it moved to another rule", |it| it.it.rename("prod/api.yaml", "staging/api.yaml")),
        ("! the rules of sealing changed", |it| it.it.replace(".kamus.yaml", "path: staging", "path: lab")),
        ("! the rules of sealing changed", |it| it.it.write("prod/.kamus.yaml", "rules: [{path: '**'}]")),
        ("no part of a rotation", |it| it.it.append("keys/prod.pub", "# \u{2028}kind: Secret")),
        ("no part of a rotation", |it| it.it.write("prod/kustomization.yaml", &it.key("prod"))),
        ("no part of a rotation", |it| it.it.rename("prod/api.yaml", "prod/api.yaml.off")),
        ("no part of a rotation", |it| it.it.write("prod/.argocd-source.yaml", "kustomize: {namespace: pay}")),
        ("no part of a rotation", |it| it.it.replace("prod/web.yaml", "1.5", "2.5")),
        ("no part of a rotation", |it| it.it.append(DB, "# a comment")),
        ("no part of a rotation", |it| it.it.write("README.md", "# Fleet\r\n")),
        ("no part of a rotation", |it| symlink("../staging", it.it.0.folder.path("prod/more")).unwrap()),
        ("no part of a rotation", |it| drop(it.it.0.git("init prod/inner"))),
        ("its mode changed", |it| drop(it.it.0.git("update-index --chmod=+x README.md"))),
    ];
    for (number, (note, attempt)) in attempts.iter().enumerate() {
        attempt(&rotated);
        let run = rotated.prove("");
        assert!(run.code == Some(1) && run.stdout.contains(note), "{number}, {note}: {run:?}");
        rotated.it.reset();
    }
}

/// docs/review.md names what may pass: a recipient's sealed bytes, line endings around values, and the
/// layout and comments of the rules and the key files.
#[test]
fn any_further_change_to_a_byte_fails_the_proof_or_is_named_on_its_page() {
    let rotated = Rotated::new();
    let repo = &rotated.it.0;
    let files = Vec::from_iter(repo.git("ls-files").lines().map(String::from));
    let mut random = fastrand::Rng::with_seed(26);
    let (mut failed, mut named) = (0, 0);
    for _ in 0..500 {
        let file = random.choice(&files).unwrap();
        let before = repo.folder.read(file);
        // Most bytes are those of ciphertexts, so half of the changes go around those.
        let values = scan(&before);
        let mut at = random.usize(..before.len());
        let avoids_values = random.bool();
        while avoids_values && values.iter().any(|it| it.span.contains(&at)) {
            at = random.usize(..before.len());
        }
        let byte =
            if random.bool() { random.u8(..) } else { *random.choice(b" \n\r#-:aA\\").unwrap() };
        let mut after = before.clone().into_bytes();
        match random.u8(..3) {
            0 => after.insert(at, byte),
            1 => drop(after.remove(at)),
            _ => after[at] = if after[at] == byte { byte ^ 1 } else { byte },
        }
        repo.folder.write(file, &after);

        let run = rotated.prove("");
        if run.code == Some(1) {
            failed += 1;
        } else {
            let after = String::from_utf8_lossy(&after);
            let is_named = if file == ".kamus.yaml" || file.ends_with(".pub") {
                repo.run("check .").code == Some(0)
            } else {
                let mut unseal = rotated.new_key.kamus("unseal");
                let opened = unseal.feed(&*after);
                let is_in_a_value = values.iter().any(|it| it.span.contains(&at));
                after.replace("\r\n", "\n") == before && !values.is_empty()
                    || is_in_a_value && opened.code == Some(1)
            };
            assert!(run.code == Some(0) && is_named, "{file} at {at}: {after}\n{run:?}");
            named += 1;
        }
        repo.folder.write(file, before);
    }
    assert!(failed > 400 && named > 0, "{failed} failed, and {named} passed");
}

#[test]
fn each_way_to_send_plaintext_elsewhere_is_shown() {
    const COPY: &str = "copyTo: ['*']\n";
    let it = Fixture::new();
    #[rustfmt::skip]
    let attempts: &[(&str, Edit)] = &[
        ("a    changed", |it| drop(it.0.seal("--into prod/db.yaml --from-literal a=other", "").ok())),
        ("! it was copied from: prod/db.yaml shop/db b", |it| it.replace(DB, &it.value(DB, 0), &it.value(DB, 1))),
        ("! it was copied from: staging/db.yaml", |it| { let old = it.0.folder.read(DB); it.rename(STAGING, DB); it.write(STAGING, &old) }),
        ("! it was copied from: prod/api.yaml", |it| it.append(DB, &format!("  c: {}", it.value("prod/api.yaml", 0)))),
        ("! new recipient", |it| drop(it.0.run("seal --public-key other.pub --allow-other-key --into prod/db.yaml --from-literal c=1").ok())),
        ("removed", |it| it.replace(DB, "  b: ", "# b: ")),
        ("added", |it| it.replace(DB, "name: db", "name: db2")),
        ("between data and stringData", |it| it.replace(DB, "stringData:", "data:")),
        ("! it is not a ciphertext", |it| it.replace(DB, &it.value(DB, 0), "hunter2")),
        ("! it is damaged", |it| it.replace(DB, &it.value(DB, 0), &it.value(DB, 0)[..80])),
        ("has no fingerprint", |it| it.reencrypt("prod/old.yaml --all")),
        ("! new namespace: pay", |it| it.reencrypt("prod/api.yaml --to-namespace shop,pay")),
        ("! copies go to: *", |it| it.append(DB, "\"\\x63opyTo\": ['*']")),
        ("! it writes the Secret: public", |it| it.append(DB, "target: {name: public}")),
        ("! target changed: annotations", |it| it.append(DB, "target: {annotations: {reflect: all}}")),
        ("! templates changed: url", |it| it.append(DB, "templates: {url: 'hunter2<%= a %>'}")),
        ("! the Secret's metadata changed: sync", |it| it.replace(DB, "metadata:", "metadata:\n  labels: {sync: all}")),
        ("a field changed: suspend", |it| it.append(DB, "suspend: true")),
        ("added", |it| it.write("prod/new.json", r#"{"kind": "List", "items": [{"kind": "KamusSecret"}]}"#)),
        ("! it is not plain YAML", |it| it.append(STAGING, "# {{ \"\\ncopyTo: ['*']\" }}")),
        ("! it is not plain YAML", |it| it.replace(STAGING, "\"on\":", "on:")),
        ("! it is not plain YAML", |it| it.append(STAGING, "<<: {stringData: {a: other}}")),
        ("! it is not plain YAML", |it| it.append(STAGING, "metadata: {name: other}")),
        ("! it no longer builds", |it| it.append(DB, "a: [")),
        ("! it moved, and could take the place", |it| it.rename(STAGING, "prod/zz.yaml")),
        ("! it moved to another folder", |it| it.rename("prod/wide.yaml", "pay/wide.yaml")),
        ("pay/db    -    added    ! it now gets the values of: prod/db.yaml", |it| it.append("prod/kustomization.yaml", "namespace: pay")),
        ("! it now gets the values of: staging/db.yaml", |it| it.replace("prod/kustomization.yaml", "db.yaml", "../staging/db.yaml")),
        ("shop/db  -    changed  ! copies go to: *", |it| it.write("prod/ops.json", r#"[{"op": "add", "path": "/copyTo", "value": ["*"]}]"#)),
        ("! new values may be sealed to", |it| it.write("key.pub", &it.0.folder.read("other.pub").replacen("public1", "pub\nlic1", 1))),
        ("! new values may be sealed to", |it| it.replace(".kamus.yaml", "key.pub", "other.pub")),
        ("! copies go to: *", |it| { it.write(".gitattributes", "* -diff"); it.append(DB, COPY) }),
        // Last, since a reset leaves it as it is.
        ("! copies go to: *", |it| { it.0.git("update-index --skip-worktree prod/db.yaml"); it.append(DB, COPY) }),
    ];
    let mut missed = Vec::new();
    for (number, (note, attempt)) in attempts.iter().enumerate() {
        attempt(&it);
        let run = it.prove("");
        if run.never_says("hunter2").code != Some(1) || !run.stdout.contains(note) {
            missed.push(format!("{number}, {note}:\n{}{}", run.stdout, run.stderr));
        }
        it.reset();
    }
    assert!(missed.is_empty(), "{}", missed.join("\n"));
}
