//! The files of docs/pull-requests.md. A script stands in for `gh`.

use std::os::unix::fs::PermissionsExt;

use ignore::gitignore::GitignoreBuilder;
use serde_json::Value;

use super::{DB, Fixture};
use crate::support::peers::tools_path;
use crate::support::{Folder, Run, Runner, assert_has, items, repository, text, tool};

fn block(language: &str) -> String {
    let page = std::fs::read_to_string(repository().join("docs/pull-requests.md")).unwrap();
    page.split_once(&format!("```{language}\n")).unwrap().1.split_once("```").unwrap().0.into()
}

#[test]
fn the_workflow_passes_actionlint() {
    let mut lint = tool("actionlint");
    lint.arg("-shellcheck").arg(tool("shellcheck").get_program()).arg("-").feed(block("yaml")).ok();
}

#[test]
fn the_workflow_stops_a_marked_change_until_it_is_accepted_and_comments_either_way() {
    let (it, runner) = (Fixture::new(), Folder::new());
    let gh = runner.write("stubs/gh", "#!/bin/sh\necho \"$@\" > \"$RUNNER_TEMP/gh.log\"");
    std::fs::set_permissions(gh, PermissionsExt::from_mode(0o755)).unwrap();
    let workflow: Value = serde_saphyr::from_str(&block("yaml")).unwrap();
    let step = |name: &str, variable: (&str, &str)| -> Run {
        let step = items(&workflow["jobs"]["secrets"]["steps"])
            .iter()
            .find(|it| it["name"] == name)
            .unwrap();
        let folder = if step["working-directory"].is_null() { &it.0.folder } else { &runner };
        let path = format!("{0}/stubs:{0}/bin:{1}", runner.root().display(), tools_path());
        let mut bash = tool("/bin/bash");
        bash.args(["-e", "-c", text(&step["run"])]).current_dir(folder.root()).env("PATH", path);
        let files =
            [("RUNNER_TEMP", ""), ("GITHUB_PATH", "path"), ("GITHUB_STEP_SUMMARY", "summary")];
        bash.envs(files.map(|(name, file)| (name, runner.path(file)))).envs([variable]).run()
    };

    std::os::unix::fs::symlink(env!("CARGO_BIN_EXE_kamus"), runner.path("kamus")).unwrap();
    let pack = "tar -czf kamus.tar.gz kamus && sha256sum kamus.tar.gz";
    let sum = tool("/bin/sh").args(["-c", pack]).current_dir(runner.root()).run().ok();
    assert_eq!(step("Install", ("KAMUS_SHA256", &"0".repeat(64))).code, Some(1));
    step("Install", ("KAMUS_SHA256", &sum[..64])).ok();

    it.append(DB, "copyTo: ['*']");
    it.0.commit();
    step("Check", ("CI", "true")).ok();
    step("Review", ("IS_ACCEPTED", "true")).ok();
    assert_eq!(step("Review", ("IS_ACCEPTED", "false")).code, Some(1));
    step("Comment", ("NUMBER", "7")).ok();
    assert_has(&runner.read("summary"), "**!** copies go to: `*`");
    assert_has(&runner.read("gh.log"), "pr comment 7");
}

#[test]
fn the_owners_guard_the_rules_the_keys_and_the_gate_itself() {
    let mut owners = GitignoreBuilder::new("");
    for line in block("text").lines() {
        owners.add_line(None, line.split(' ').next().unwrap()).unwrap();
    }
    let owners = owners.build().unwrap();
    let is_guarded = |file| owners.matched_path_or_any_parents(file, false).is_ignore();
    let guarded = [
        ".kamus.yaml",
        "apps/pay/.kamus.yaml",
        "apps/pay/team.pub",
        "keys/prod",
        ".github/CODEOWNERS",
    ];
    assert!(guarded.into_iter().all(is_guarded) && !is_guarded("apps/pay/db.yaml"));
}
