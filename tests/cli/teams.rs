//! One repository for many teams.

use std::fs::{Permissions, set_permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use serde_json::{Value, json};

use crate::support::peers::tools_path;
use crate::support::repo::Repo;
use crate::support::{Key, Run, Runner, assert_has, commands_of, items, text, tool};

const DB: &str = "prod/pay/db.yaml";

/// With the keys of production, of the team `pay` and of the team `shop`.
fn repo() -> (Repo, [Key; 3]) {
    let repo = Repo::new();
    let keys =
        ["keys/prod", "keys/teams/pay", "keys/teams/shop"].map(|name| repo.add_key(name, ""));
    std::fs::rename(repo.folder.path("key.pub"), repo.folder.path("keys/recovery.pub")).unwrap();
    let list = ["keys/prod.pub", "keys/recovery.pub", "keys/teams/{namespace}.pub"];
    let rule = json!({"path": "prod/{namespace}", "publicKey": list, "bindName": true});
    repo.folder.write(".kamus.yaml", json!({"rules": [rule]}).to_string());
    for file in [DB, "prod/shop/db.yaml"] {
        repo.run(&format!("seal --into {file} --from-literal a=1 --from-literal b=2")).ok();
    }
    repo.commit();
    (repo, keys)
}

fn rotate(repo: &Repo, name: &str, flags: &str) -> Run {
    repo.add_key(name, "");
    reencrypt(repo, flags)
}

fn reencrypt(repo: &Repo, flags: &str) -> Run {
    repo.run(&format!("reencrypt prod --to-rules {flags} --key {}", repo.key.name()))
}

fn git(repo: &Repo, arguments: &str) -> Option<i32> {
    let mut git = tool("/usr/bin/git");
    git.args(["-c", "user.name=T", "-c", "user.email=t@example.com"]).args(arguments.split(' '));
    git.current_dir(repo.folder.root()).run().code
}

#[test]
fn a_teams_key_opens_its_own_values_and_no_others() {
    let (repo, [_, pay, _]) = repo();
    let exec = |file| repo.run(&format!("exec {file} --key {} -- printenv a", pay.name()));
    assert_eq!(exec("prod/pay").ok(), "1\n");
    exec("prod/shop/db.yaml").fails(1, "shop (file:");

    let sealed = repo.run(&format!("seal --into {DB} --from-literal a=3"));
    assert_has(&sealed.stderr, "Encrypting with public keys prod, recovery, pay from the rule");
    assert_has(&repo.run("list -f prod/shop").ok(), "  prod, recovery, shop  ");
    let row = &repo.run("list prod/shop -o json").json()[0];
    assert_eq!(
        (&row["keyNames"], items(&row["keys"]).len()),
        (&json!(["prod", "recovery", "shop"]), 3)
    );
    assert_has(&repo.run("check prod --list-keys").ok(), "1 file(s)\tshop\n");
    repo.run("seal --into prod/pay/new.yaml --from-literal a=1").ok();
    assert_has(&repo.run("review HEAD --strict").ok(), "under: pay, prod, recovery");

    repo.run("seal --into prod/web/db.yaml --from-literal a=1")
        .fails(1, "keys/teams/web.pub is missing");
    repo.folder.write("prod/web/db.yaml", repo.folder.read(DB));
    assert_has(&repo.run("check prod").stdout, "web.pub is missing");
}

#[test]
fn a_value_copied_from_another_team_is_not_handed_over() {
    let (repo, _) = repo();
    repo.folder.write("prod/pay/copy.yaml", repo.folder.read("prod/shop/db.yaml"));
    reencrypt(&repo, "").fails(1, "If it was copied here, delete it");
    let moving =
        format!("reencrypt prod/pay --to-rules --to-namespace pay --key {}", repo.key.name());
    repo.run(&moving).fails(1, "is for shop, and would open with the key of the team pay");
    repo.run(&format!("{moving} --allow-other-key")).ok();
}

#[test]
fn values_are_bound_to_the_name_that_a_kustomization_gives_their_secret() {
    let (repo, [_, pay, _]) = repo();
    let binding = repo.folder.read(".kamus.yaml");
    repo.folder.write(".kamus.yaml", binding.replace("true", "null"));
    for file in ["api", "web"] {
        repo.run(&format!("seal --into prod/pay/{file}.yaml --from-literal a=1")).ok();
    }
    repo.folder
        .write("prod/pay/kustomization.yaml", "namePrefix: eu-\nresources: [api.yaml, web.yaml]");
    repo.folder.write(".kamus.yaml", binding);
    repo.run("seal --into prod/pay/web.yaml --from-literal a=2").ok();
    reencrypt(&repo, "").ok();
    repo.run("seal --into prod/pay/api.yaml --from-literal b=3").ok();
    repo.run("check prod --strict").ok();
    let exec = format!("exec prod/pay/api.yaml --name api --key {} -- printenv a b", pay.name());
    assert_eq!(repo.run(&exec).ok(), "1\n3\n");
}

#[test]
fn no_value_is_bound_to_a_name_that_cannot_be_rendered() {
    let (repo, [_, pay, _]) = repo();
    let kustomize = |resources| {
        let text = format!("namePrefix: eu-\nresources: [{resources}]");
        repo.folder.write("prod/pay/kustomization.yaml", text);
    };
    kustomize("db.yaml");
    repo.run(&format!("reencrypt prod --rebind --key {}", repo.key.name())).ok();
    let bound = repo.folder.read(DB);

    let create = "seal --into prod/pay/new.yaml --from-literal a=1".to_owned();
    let unseal = format!("unseal {DB} --key {}", pay.name());
    let rebind = format!("reencrypt prod --rebind --key {}", repo.key.name());
    for (command, resources) in [(&create, "db.yaml, new.yaml"), (&unseal, "db.yaml")] {
        kustomize(resources);
        let without_tools = repo.command(command).env("PATH", "").run();
        without_tools.fails(1, "renames its Secret, and neither kustomize nor kubectl is on PATH");
    }
    kustomize("db.yaml, new.yaml, gone.yaml");
    for command in [&create, &unseal, &rebind] {
        repo.run(command).fails(1, "name is unknown until a root that renames it builds");
    }
    repo.run(&format!("{rebind} --no-render")).fails(2, "cannot be used with");
    reencrypt(&repo, "").ok();
    assert_eq!(repo.folder.read(DB), bound);
    assert!(!repo.folder.path("prod/pay/new.yaml").exists());

    // An edit follows the old values, and a new file its kustomization.
    repo.run(&format!("seal --into {DB} --from-literal c=3")).ok();
    kustomize("db.yaml, new.yaml");
    repo.run(&create).ok();
    repo.run("check prod --strict").ok();
}

#[test]
fn a_signal_while_a_new_file_is_rendered_leaves_no_file_without_values() {
    let (repo, _) = repo();
    repo.folder.write("prod/pay/kustomization.yaml", "namePrefix: eu-\nresources: [new.yaml]");
    // The pause lets the signal arrive while the build is still running.
    let script = "#!/bin/sh\n: > \"$0.ran\"\nkill $PPID\n/bin/sleep 1\nexit 1\n";
    let kustomize = repo.folder.write("bin/kustomize", script);
    set_permissions(kustomize, Permissions::from_mode(0o755)).unwrap();
    let mut seal = repo.command("seal --into prod/pay/new.yaml --from-literal a=1");
    assert_ne!(seal.env("PATH", repo.folder.path("bin")).run().code, Some(0));
    assert!(repo.folder.path("bin/kustomize.ran").exists());
    assert!(!repo.folder.path("prod/pay/new.yaml").exists());
}

#[test]
fn a_root_that_renames_nothing_holds_up_no_binding() {
    let (repo, _) = repo();
    repo.folder.write("prod/pay/kustomization.yaml", "resources: [db.yaml, api.yaml, web.yaml]");
    repo.run("seal --into prod/pay/api.yaml --from-literal a=1").ok();
    repo.command("seal --into prod/pay/web.yaml --from-literal a=1").env("PATH", "").run().ok();
    repo.run("check prod --strict").ok();
}

#[test]
fn a_secret_with_several_names_needs_a_target_name_to_be_bound() {
    let (repo, _) = repo();
    repo.folder.write("prod/pay/kustomization.yaml", "resources: [db.yaml, new.yaml]");
    for region in ["eu", "us"] {
        let overlay = format!("namePrefix: {region}-\nresources: [../prod/pay]");
        repo.folder.write(&format!("{region}/kustomization.yaml"), overlay);
    }
    repo.run("seal --into prod/pay/new.yaml --from-literal a=1").fails(1, "as eu-new and us-new");
    repo.folder.write("prod/pay/kustomization.yaml", "resources: [db.yaml]");
    repo.run(&format!("reencrypt prod --rebind --key {}", repo.key.name()))
        .fails(1, "Set target.name");
    repo.folder.write(DB, repo.folder.read(DB) + "target: {name: db}\n");
    repo.run("check . --strict").ok();
}

#[test]
fn a_team_cannot_override_the_platforms_rule() {
    let (repo, _) = repo();
    repo.add_key("prod/pay/mine", "");
    let own = "rules: [{path: '**', publicKey: mine.pub, namespace: pay}]";
    repo.folder.write("prod/pay/.kamus.yaml", own);
    assert_has(
        &repo.run(&format!("seal --into {DB} --from-literal a=3")).stderr,
        "prod, recovery, pay",
    );
    assert_has(&repo.run("check prod").ok(), "its rules are ignored");
    repo.folder.write("prod/pay/.kamus.yaml", "rules: [");
    reencrypt(&repo, "").ok();
    assert_eq!(repo.run("check prod/pay --strict").code, Some(1));
    repo.folder.write("prod/pay/.kamus.yaml", own);

    // Where the platform names no keys, the team's count.
    let platforms = repo.folder.read(".kamus.yaml");
    repo.folder.write(".kamus.yaml", "rules: [{path: prod, bindName: true}]");
    assert_has(
        &repo.run("seal --into prod/pay/own.yaml --from-literal a=1").stderr,
        "public key mine from",
    );
    assert_eq!(repo.run("list prod/pay/own.yaml -o json").json()[0]["boundTo"], "own");
    repo.folder.write(".kamus.yaml", platforms);
    assert_has(
        &repo.run("check prod").stdout,
        "lacks prod, recovery, pay, and has 1 that the rule doesn't name",
    );
}

#[test]
fn a_rotation_is_proved_for_all_teams_at_once_and_hides_no_new_team_key() {
    let (repo, _) = repo();
    assert_has(&rotate(&repo, "keys/prod", "").stderr, "Added to 4 value(s): prod (file:");
    let outside = crate::support::Folder::new();
    let expected = outside
        .write("keys", repo.folder.read("keys/prod.pub") + &repo.folder.read("keys/recovery.pub"));
    let prove =
        || repo.run(&format!("review HEAD --unchanged --expect-key {}", expected.display()));
    assert_has(&prove().ok(), "new recipient: prod (");
    rotate(&repo, "keys/teams/pay", "").ok();
    assert_eq!(prove().code, Some(1));
}

#[test]
fn a_renamed_secret_is_bound_again_only_on_request() {
    let (repo, _) = repo();
    repo.folder.write(DB, repo.folder.read(DB).replace("name: db", "name: database"));
    assert_has(&repo.run("check prod").stdout, "--rebind");
    reencrypt(&repo, "").fails(1, "pass --rebind");
    assert_has(
        &reencrypt(&repo, "--rebind").stderr,
        "stringData.a is now bound to database, and not to db",
    );
    repo.holds(repo.folder.read(DB), &[("a", "1"), ("b", "2")]);

    repo.folder.write("prod/pay/kustomization.yaml", "namePrefix: eu-\nresources: [db.yaml]");
    let rebound = repo.run(&format!("reencrypt prod --rebind --key {}", repo.key.name()));
    assert_has(&rebound.stderr, "bound to eu-database");
    reencrypt(&repo, "").ok();
    repo.run("check prod --strict").ok();
}

#[test]
fn one_command_settles_a_merge_or_a_revert_across_a_rotation() {
    let (repo, _) = repo();
    let change = |value: &str| {
        repo.run(&format!("seal --into {DB} --from-literal {value}")).ok();
        repo.commit();
    };
    let settle = |values| {
        assert_has(&repo.run("check prod").stdout, "kamus reencrypt --resolve");
        assert_has(&reencrypt(&repo, "--resolve").stderr, "its conflicts are settled");
        repo.run("check prod --strict").ok();
        repo.holds(repo.folder.read(DB), values);
        repo.commit();
    };
    repo.git("switch --create topic");
    change("a=3");
    repo.git("switch main");
    rotate(&repo, "keys/prod", "").ok();
    change("b=5");
    assert_eq!(git(&repo, "merge topic"), Some(1));
    settle(&[("a", "3"), ("b", "5")]);
    assert_eq!(git(&repo, "revert topic"), Some(1));
    settle(&[("a", "1"), ("b", "5")]);

    repo.git("switch topic");
    change("a=4");
    repo.git("switch main");
    assert_eq!(git(&repo, "merge topic"), Some(1));
    let conflict = repo.folder.read(DB);
    reencrypt(&repo, "--resolve").fails(1, "both sides change the same");
    repo.folder.write(DB, format!("# Mine.\n{conflict}"));
    reencrypt(&repo, "--resolve").fails(1, "that edit would be lost");
}

#[test]
fn blame_sees_past_rotations_moves_and_merges() {
    let (repo, _) = repo();
    let head = || repo.git("rev-parse HEAD").trim().to_owned();
    let first = head();
    repo.git("switch --create topic");
    repo.run(&format!("seal --into {DB} --from-literal a=3")).ok();
    repo.git("commit --all --message change --author=Pay<pay@example.com>");
    let second = head();
    repo.git("switch main");
    rotate(&repo, "keys/prod", "").ok();
    repo.commit();
    git(&repo, "merge topic");
    reencrypt(&repo, "--resolve").ok();
    repo.commit();
    repo.git(&format!("mv {DB} prod/pay/moved.yaml"));
    rotate(&repo, "keys/teams/pay", "").ok();
    repo.commit();
    repo.run("seal --into prod/pay/moved.yaml --from-literal c=4").ok();

    let rows = repo.run("list prod/pay --blame -o json").json();
    let commits =
        Value::from_iter(items(&rows).iter().map(|row| row["lastChange"]["commit"].clone()));
    assert_eq!(commits, json!([second, first, null]));
    assert_eq!(text(&rows[0]["lastChange"]["author"]), "Pay <pay@example.com>");
    assert_has(&repo.run("list prod/pay --blame").ok(), "uncommitted");
    repo.git(&format!("clone --depth 1 file://{} shallow", repo.folder.root().display()));
    repo.run("list shallow/prod --blame").fails(1, "git fetch --unshallow");
}

#[test]
fn blame_follows_a_renamed_key_and_stops_at_a_swap() {
    let (repo, _) = repo();
    let authors = |replacements: [(&str, &str); 3], author: &str| {
        let edit =
            |text: String, (from, to)| text.replace(&format!(" {from}: "), &format!(" {to}: "));
        repo.folder.write(DB, replacements.into_iter().fold(repo.folder.read(DB), edit));
        repo.git(&format!("commit --all --message change --author={author}<x@example.com>"));
        let rows = repo.run("list prod/pay --blame -o json").json();
        items(&rows)
            .iter()
            .filter(|row| text(&row["lastChange"]["author"]).starts_with(author))
            .count()
    };
    assert_eq!(authors([("a", "x"), ("b", "y"), ("y", "b")], "Renamer"), 0);
    assert_eq!(authors([("x", "y"), ("b", "x"), ("y", "b")], "Swapper"), 2);
}

#[test]
fn each_command_takes_paths_with_and_without_a_flag() {
    let (repo, _) = repo();
    let key = format!("--key {}", repo.key.name());
    for command in [
        "check".into(),
        "list".into(),
        "review HEAD".into(),
        format!("unseal {key}"),
        format!("reencrypt --to-rules {key}"),
    ] {
        let [bare, flagged, folder] = [DB, "-f prod/pay/db.yaml", "prod/pay"]
            .map(|paths| repo.run(&format!("{command} {paths}")).ok());
        assert_eq!([&bare, &bare], [&flagged, &folder], "{command}");
    }
    repo.folder.write("plain/db.yaml", repo.run(&format!("unseal {DB} {key}")).ok());
    assert_has(&repo.run(&format!("seal plain --into {DB}")).stderr, "replaced a, b");
    repo.run("edti").fails(2, "a similar subcommand exists: 'edit'");
    repo.run("check").fails(2, "required");
}

#[test]
fn the_pages_for_a_new_team_a_leaver_and_an_auditor_work_as_typed() {
    let repo = Repo::new();
    repo.folder.write("keys/prod.pub", repo.folder.read("key.pub"));
    repo.add_key("keys/recovery", "");
    repo.folder.write("editor", r#"echo 'user: api' >>"$1""#);
    repo.commit();
    let run = |page: &str, stdin: &str| {
        let binary = Path::new(env!("CARGO_BIN_EXE_kamus")).parent().unwrap();
        let mut shell = tool("/bin/bash");
        shell.args(["-exo", "pipefail", "-c", &commands_of(page)]).current_dir(repo.folder.root());
        shell
            .env("PATH", format!("{}:{}", binary.display(), tools_path()))
            .env("EDITOR", "sh editor");
        let identity = ["AUTHOR", "COMMITTER"]
            .into_iter()
            .flat_map(|role| ["NAME", "EMAIL"].map(|part| (format!("GIT_{role}_{part}"), "test")));
        shell.envs(identity).feed(stdin).ok()
    };
    assert_has(&run("docs/teams.md", ""), "\napi\n");
    let leavers = repo.folder.write("leaver.key", repo.folder.read("pay.key"));
    repo.folder.write("editor", r#"sed -i 's/^password:.*/password: new/' "$1""#);
    run("docs/leaver.md", "");
    repo.holds(repo.folder.read(DB), &[("password", "new"), ("user", "api")]);
    assert_eq!(repo.run(&format!("unseal {DB} --key file:{}", leavers.display())).code, Some(1));
    assert!(!repo.git("ls-files").contains(".key"));
    assert_has(&run("docs/audit.md", ""), "test <test>");
}
