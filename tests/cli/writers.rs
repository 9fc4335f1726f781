//! No edit is lost, and none does harm.

use std::os::unix::fs::{MetadataExt, PermissionsExt, chown, symlink};
use std::process::Stdio;

use rustix::process::{Pid, Signal, geteuid, kill_process};

use crate::support::repo::Repo;
use crate::support::{Folder, assert_has, in_parallel, wait_until};

fn names(repo: &Repo, folder: &str) -> Vec<String> {
    let entries = std::fs::read_dir(repo.folder.path(folder)).unwrap();
    entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect()
}

#[test]
fn writers_to_one_file_take_turns_even_before_it_exists() {
    let repo = Repo::new();
    for round in 0..3 {
        in_parallel(8, |writer| match writer {
            0 if round > 0 => {
                repo.run(&format!("reencrypt a --all --key {}", repo.key.name())).ok()
            }
            _ => repo
                .seal(&format!("-n shop --into a/b/db.yaml --from-literal k{round}{writer}=1"), "")
                .ok(),
        });
    }
    assert_eq!(repo.values(repo.folder.read("a/b/db.yaml")).len(), 22);
    assert_eq!(names(&repo, "a/b"), ["db.yaml"]);
    repo.seal("--into c/d/db.yaml --from-literal a=1", "").fails(2, "no namespace");
    assert!(!repo.folder.path("c").exists());
}

#[test]
fn an_interrupted_run_leaves_no_draft_and_a_crash_leaves_each_file_whole() {
    for signal in [Signal::INT, Signal::TERM, Signal::KILL] {
        let repo = Repo::new();
        let sealed = repo.seal("-n shop --name db --from-literal a=1", "").ok();
        let named = |number| sealed.replace("name: db", &format!("name: db-{number}"));
        for number in 0..1500 {
            repo.folder.write(&format!("many/{number:04}.yaml"), named(number));
        }
        let mut command = repo.command(&format!("reencrypt many --all --key {}", repo.key.name()));
        let mut child = command.stdout(Stdio::null()).spawn().unwrap();
        wait_until(
            "the first file",
            || repo.folder.read("many/0000.yaml"),
            |text| *text != named(0),
        );
        kill_process(Pid::from_child(&child), signal).unwrap();
        assert!(!child.wait().unwrap().success(), "it ended before the signal");

        assert!(signal == Signal::KILL || names(&repo, "many").len() == 1500);
        repo.folder.write("many/.kamus-draftAbCdEf", &sealed[..150]);
        assert_has(&repo.run("check many").stderr, "1500 object(s) and 1500 value(s): no problem");

        let in_use = std::fs::File::create(repo.folder.path("many/.kamus-draftInUse0")).unwrap();
        in_use.lock().unwrap();
        repo.run(&format!("reencrypt many/0000.yaml --key {}", repo.key.name())).ok();
        let drafts = names(&repo, "many").into_iter().filter(|name| name.starts_with('.'));
        assert_eq!(Vec::from_iter(drafts), [".kamus-draftInUse0"]);
    }
}

#[test]
fn the_owner_stays_and_a_read_only_file_or_a_dangling_link_is_refused() {
    let repo = Repo::new();
    let seal =
        |file: &str| repo.seal(&format!("-n shop --name db --into {file} --from-literal a=1"), "");
    seal("db.yaml").ok();
    let file = repo.folder.path("db.yaml");
    // Only root can give a file away.
    let owner = if geteuid().is_root() { 12345 } else { geteuid().as_raw() };
    chown(&file, Some(owner), None).unwrap();
    seal("db.yaml").ok();
    assert_eq!(file.metadata().unwrap().uid(), owner);

    let before = repo.folder.read("db.yaml");
    std::fs::set_permissions(&file, PermissionsExt::from_mode(0o444)).unwrap();
    seal("db.yaml").fails(1, "it is read-only");
    repo.run(&format!("reencrypt . --all --key {}", repo.key.name())).fails(1, "it is read-only");
    assert_eq!(repo.folder.read("db.yaml"), before);
    symlink("absent.yaml", repo.folder.path("link.yaml")).unwrap();
    seal("link.yaml").fails(1, "a link that leads nowhere");
}

#[test]
fn a_bulk_edit_stays_in_its_folder_and_says_that_n_moves_nothing() {
    let (repo, elsewhere) = (Repo::new(), Folder::new());
    let value = repo.key.encrypt("shop", "1");
    repo.folder.write("inside", &value);
    symlink(elsewhere.write("outside", &value), repo.folder.path("link")).unwrap();
    let run = repo.run(&format!("reencrypt . --all -n other --key {}", repo.key.name()));
    assert_eq!(run.ok(), "./inside: 1 value(s)\n");
    assert_has(&run.stderr, "link: skipped this link to a file elsewhere");
    assert_has(&run.stderr, "-n moves nothing, so 1 value(s) keep another namespace");
    assert_eq!(elsewhere.read("outside"), value);
}
