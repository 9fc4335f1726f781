//! One value for several keys and namespaces, through the commands.

use kamus::envelope::Suite;
use kamus::types::day::Day;

use crate::support::old::OldKey;
use crate::support::repo::{Repo, as_saved, envelopes, fingerprints};
use crate::support::{Key, Run, Runner, assert_has, base64, damage};

const DB: &str = "-n shop --into db.yaml --from-literal a=1";

fn unseal(repo: &Repo, key: &Key, flags: &str) -> Run {
    key.kamus(&format!("unseal -o json {flags}")).feed(repo.folder.read("db.yaml"))
}

fn reencrypt(repo: &Repo, key: &Key, flags: &str) -> Run {
    repo.run(&format!("reencrypt . --key {} {flags}", key.name()))
}

#[test]
fn who_asks_for_nothing_new_gets_the_suites_that_older_releases_open() {
    let repo = Repo::new();
    repo.add_key("us", "");
    repo.add_key("pq", "--post-quantum");
    let key = format!("--key {}", repo.key.name());
    for (flags, suite) in [
        (format!("-n shop {key}"), Suite::Symmetric),
        ("-n shop --public-key key.pub".into(), Suite::Multi),
        ("-n shop,shop --public-key key.pub --public-key key.pub".into(), Suite::Multi),
        ("-n shop --public-key key.pub --public-key us.pub".into(), Suite::Multi),
        ("-n shop --public-key pq.pub".into(), Suite::Multi),
        ("-n shop --public-key key.pub --expires 90d".into(), Suite::Multi),
        (format!("-n pay,shop {key}"), Suite::Multi),
        (format!("-n shop --bind-name=db {key}"), Suite::Multi),
    ] {
        let value = envelopes(&repo.run(&format!("encrypt -s 1 {flags}")).ok()).remove(0);
        assert_eq!(
            (value.suite(), value.claims().sealed_on.is_some()),
            (suite, suite == Suite::Multi),
            "{flags}"
        );
    }
}

#[test]
fn each_recipient_opens_it_alone_and_a_stranger_is_told_all_its_keys() {
    let repo = Repo::new();
    let us = repo.add_key("us", "");
    let both = format!(
        "# eu\n{}\n{} # us\n",
        repo.folder.read("key.pub"),
        repo.folder.read("us.pub").trim()
    );
    for saved in as_saved(&both) {
        repo.folder.write("both.pub", saved);
        assert_has(
            &repo.run(&format!("seal --public-key both.pub {DB}")).stderr,
            "with public keys",
        );
        for key in [&repo.key, &us] {
            assert_eq!(unseal(&repo, key, "").json()["data"]["a"], base64("1"));
        }
    }
    let names = repo.envelopes("db.yaml")[0].key_references();
    unseal(&repo, &Key::new(), "")
        .fails(1, &format!("UnknownKey: stringData.a needs one of the keys {names}"));
    assert_eq!(
        repo.run("check db.yaml --list-keys").ok().matches("1 value(s) in 1 file(s)").count(),
        2
    );

    repo.run("check db.yaml --public-key us.pub").ok();
    repo.run("check db.yaml --public-key us.pub --public-key key.pub").ok();
    repo.add_key("asia", "");
    assert_has(
        &repo.run("check db.yaml --public-key both.pub --public-key asia.pub").stdout,
        "lacks a recipient",
    );
    assert_has(
        &repo.run(&format!("check db.yaml --forbid-key {}", us.name())).stdout,
        "forbidden key",
    );
    repo.seal(DB, "").fails(1, "its values have 2 recipients");
}

#[test]
fn a_manifest_for_several_namespaces_names_none_and_opens_in_each() {
    let repo = Repo::new();
    let secret = r#"{"kind": "Secret", "metadata": {"name": "db", "namespace": "pay"}, "stringData": {"a": "1"}}"#;
    repo.seal("-n shop,pay --into db.yaml", secret).ok();
    repo.seal("--into db.yaml --from-literal b=2", "").ok();
    assert!(!repo.folder.read("db.yaml").contains("namespace"));
    for namespace in ["pay", "shop"] {
        assert_eq!(
            unseal(&repo, &repo.key, &format!("-n {namespace}")).json()["data"]["b"],
            base64("2")
        );
    }
    unseal(&repo, &repo.key, "-n jobs").fails(1, "WrongScope");
    assert!(!repo.run("check db.yaml").ok().contains("error"));
    repo.run("check db.yaml -n pay,shop").ok();
    assert_has(
        &repo.run("check db.yaml -n jobs,pay").stdout,
        "[namespaces pay,shop, no service account], not for namespace jobs",
    );
}

#[test]
fn a_bound_value_follows_the_targets_name_and_check_sees_it_with_no_key() {
    let repo = Repo::new();
    repo.seal(&format!("{DB} --bind-name"), "").ok();
    repo.seal("--into db.yaml --from-literal b=2", "").ok();
    assert!(repo.envelopes("db.yaml").iter().all(|value| value.claims().secret() == Some("db")));
    let bound = repo.folder.read("db.yaml");
    let renamed = bound.replace("name: db", "name: other");
    for (manifest, opens) in [
        (bound.clone(), true),
        (format!("{renamed}target: {{name: db}}\n"), true),
        (renamed, false),
        (format!("{bound}target: {{name: other}}\n"), false),
    ] {
        repo.folder.write("db.yaml", manifest);
        let (unsealed, checked) = (unseal(&repo, &repo.key, ""), repo.run("check db.yaml -o json"));
        assert_eq!([unsealed.code, checked.code], [Some((!opens).into()); 2]);
        if !opens {
            unsealed
                .fails(1, "WrongScope")
                .fails(1, "is bound to the Secret db, and would go into other");
            assert_has(&checked.stdout, "wrongScope");
        }
    }

    let value = repo.key.encrypt("shop -a api --bind-name=db", "1");
    let config_map = format!(
        "{{kind: ConfigMap, metadata: {{name: db, namespace: shop}}, data: {{a: {value}}}}}"
    );
    assert_has(&repo.command("check -").feed(config_map).stdout, "only a KamusSecret opens it");
}

#[test]
fn bad_flags_and_too_many_recipients_are_refused_with_the_cause() {
    let repo = Repo::new();
    for (flags, cause) in [
        ("--expires 2020-01-01", "after today"),
        ("--expires soon", "such as 2027-06-30 or 90d"),
        ("--bind-name=DB", "lower-case"),
        ("--expires 1d -u http://127.0.0.1:1", "Leave --kamus-url out"),
    ] {
        repo.run(&format!("encrypt -n shop -s 1 {flags}")).fails(2, cause);
    }

    let keys: Vec<_> =
        (0..17).map(|_| repo.key.kamus("public-key --post-quantum").run().ok()).collect();
    repo.folder.write("key.pub", keys.concat());
    repo.seal(DB, "").fails(1, "is one of 17, and a value can have at most 16 recipients");
    repo.folder.write("key.pub", keys[1..].concat());
    let values: String = (0..60).map(|number| format!(" --from-literal k{number}=1")).collect();
    repo.seal(&format!("{DB}{values}"), "").fails(1, "Each value carries all its recipients");
    assert!(!repo.folder.path("db.yaml").exists());
}

#[test]
fn one_command_adds_or_drops_a_cluster_and_fingerprints_stay() {
    let repo = Repo::new();
    let [us, asia] = ["us", "asia"].map(|name| repo.add_key(name, ""));
    repo.seal(&format!("{DB} --public-key us.pub --expires 9999-12-31 --bind-name"), "").ok();
    let before = repo.envelopes("db.yaml");

    let added = reencrypt(&repo, &us, "--to key.pub --to us.pub --to asia.pub");
    assert_has(&added.stderr, "1 of them keep their fingerprint");
    unseal(&repo, &asia, "").ok();
    let text = repo.folder.read("db.yaml");
    assert_has(&reencrypt(&repo, &us, "--to asia.pub --to us.pub --to key.pub").stderr, "Moved 0");
    assert_has(&reencrypt(&repo, &us, "").stderr, "1 under the first key already");
    reencrypt(&repo, &Key::new(), &format!("--key {}", us.name()))
        .fails(1, "would drop the others");
    reencrypt(&repo, &Key::new(), "--to us.pub").fails(1, "needs one of the keys");
    assert_eq!(repo.folder.read("db.yaml"), text);

    repo.commit();
    reencrypt(&repo, &us, "--to asia.pub").ok();
    unseal(&repo, &us, "").fails(1, "UnknownKey");
    reencrypt(&repo, &repo.key, &format!("--key {}", asia.name())).ok();
    repo.holds(repo.folder.read("db.yaml"), &[("a", "1")]);
    assert_eq!(fingerprints(&repo.envelopes("db.yaml")), fingerprints(&before));

    repo.folder.write("value.txt", damage(&before[0].to_string()));
    assert_has(
        &reencrypt(&repo, &repo.key, "--to key.pub").stderr,
        "value.txt:1: a value is damaged",
    );
}

#[test]
fn older_values_get_recipients_and_no_date_and_keep_their_folds() {
    let (repo, old) = (Repo::new(), OldKey::new());
    let us = repo.add_key("us", "");
    let (value, legacy) = (repo.key.encrypt("shop", "1"), old.encrypt("shop", "api", "2"));
    let folded = [&value[..40], &value[40..130], &value[130..]].join("\n    ");
    let manifest = format!(
        "apiVersion: soluto.com/v1alpha2\nkind: KamusSecret\nmetadata: {{name: db, namespace: shop}}\n\
         serviceAccount: api\nstringData:\n  a: >\n    {folded}\n  b: {legacy}\n"
    );
    repo.folder.write("db.yaml", manifest);
    old.configure(
        repo.command(&format!(
            "reencrypt db.yaml --key {} --to key.pub --to us.pub",
            repo.key.name()
        )),
    )
    .run()
    .ok();

    assert_eq!(
        unseal(&repo, &us, "").json()["data"],
        serde_json::json!({"a": base64("1"), "b": base64("2")})
    );
    let values = repo.envelopes("db.yaml");
    assert!(
        values
            .iter()
            .all(|value| value.suite() == Suite::Multi && value.claims().sealed_on.is_none())
    );
    assert_has(&repo.folder.read("db.yaml"), &format!("{}\n", &values[0].to_string()[..40]));
}

#[test]
fn another_namespace_makes_a_new_value_and_says_so() {
    let repo = Repo::new();
    repo.seal(&format!("{DB} --expires 2999-01-01"), "").ok();
    let before = repo.envelopes("db.yaml");
    let moved = reencrypt(&repo, &repo.key, "--to-namespace pay");
    assert_has(&moved.stderr, "new values with new fingerprints");
    assert_has(&moved.stderr, "KamusSecret db goes from shop to pay");
    assert_eq!(unseal(&repo, &repo.key, "").json()["metadata"]["namespace"], "pay");
    let after = repo.envelopes("db.yaml");
    assert_ne!(fingerprints(&after), fingerprints(&before));
    assert_eq!(after[0].claims().expires_on, Day::today().parse_later("2999-01-01"));
    assert_eq!(after[0].claims().sealed_on, before[0].claims().sealed_on);

    assert_has(&reencrypt(&repo, &repo.key, "--to-namespace pay").stderr, "Moved 0");
    assert_has(&reencrypt(&repo, &repo.key, "--to-namespace a,b").stderr, "db is still in pay");
}

#[test]
fn post_quantum_values_stay_so_and_a_mix_is_warned_of() {
    let repo = Repo::new();
    let key = repo.add_key("pq", "--post-quantum");
    assert!(!repo.run(&format!("seal --public-key pq.pub {DB}")).stderr.contains("warning"));
    repo.run(&format!("seal --into db.yaml --from-literal b=2 --key {}", key.name())).ok();
    reencrypt(&repo, &repo.key, &format!("--key {}", key.name())).ok();
    assert!(repo.envelopes("db.yaml").iter().all(|value| value.is_post_quantum()));
    repo.holds(repo.folder.read("db.yaml"), &[("a", "1"), ("b", "2")]);
    let weaker = |flags| repo.seal(&format!("--into db.yaml --from-literal c=3 {flags}"), "");
    weaker("").fails(1, "the new ones would not be");
    assert_has(&weaker("--allow-other-key").stderr, "the new ones are not");

    let mixed = "only as safe as the weakest";
    assert_has(&repo.seal(&format!("--public-key pq.pub {DB}"), "").stderr, mixed);
    assert_has(
        &reencrypt(&repo, &repo.key, "--to key.pub --to pq.pub --allow-other-key").stderr,
        mixed,
    );
    assert_eq!(repo.run("check db.yaml").ok().matches(mixed).count(), 1);
}

#[test]
fn no_recipient_is_lost_unseen() {
    let repo = Repo::new();
    let us = repo.add_key("us", "--post-quantum");
    repo.seal(DB, "").ok();
    let wider =
        repo.seal("--public-key us.pub --into db.yaml --from-literal b=1 --allow-other-key", "");
    assert_has(&wider.stderr, "had values that lack a recipient");
    assert_has(&repo.run("check db.yaml").ok(), "its values have different recipients");
    repo.seal("--into db.yaml --from-literal b=2", "").fails(1, "its values have 2 recipients");
    repo.folder.write("copy.yaml", repo.folder.read("db.yaml"));
    let narrower = repo.seal("--into copy.yaml --from-literal b=2 --allow-other-key", "");
    assert_has(&narrower.stderr, "had values for a key that cannot open the new ones");
    std::fs::remove_file(repo.folder.path("copy.yaml")).unwrap();

    reencrypt(&repo, &repo.key, "--to key.pub us.pub").fails(2, "Put --to before each");
    let [ours, theirs] =
        [&repo.key, &us].map(|key| envelopes(&key.encrypt("shop", ""))[0].key_references());
    repo.commit();
    let moved = reencrypt(&repo, &repo.key, "--to us.pub");
    assert_has(
        &moved.stderr,
        &format!("Added to 1 value(s): {theirs}\nDropped from 2 value(s): {ours}\n"),
    );
    repo.commit();
    reencrypt(&repo, &us, "--to key.pub").fails(1, "is post-quantum, and would no longer be");
    assert_has(
        &reencrypt(&repo, &us, "--to key.pub --allow-other-key").stderr,
        "were post-quantum, and no longer are",
    );
}

#[test]
fn an_archive_is_left_whole_and_a_template_is_pointed_out() {
    let repo = Repo::new();
    repo.add_key("us", "");
    let value = repo.key.encrypt("shop", "1");
    let archive = format!("header\0\0{value}\0next");
    repo.folder.write("backup.tar", &archive);
    repo.folder.write(
        "db.yaml",
        format!("{{{{- if .on }}}}\nnamespace: shop\na: {value}\n{{{{- end }}}}\n"),
    );
    let moved = reencrypt(&repo, &repo.key, "--to key.pub --to us.pub --to-namespace pay");
    assert_has(&moved.stderr, "backup.tar: skipped, because it is binary");
    assert_has(&moved.stderr, "db.yaml: it is not plain YAML, so correct any namespace");
    assert_eq!(repo.folder.read("backup.tar"), archive);
}
