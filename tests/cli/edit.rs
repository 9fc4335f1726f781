//! `kamus edit`, with scripts for editors, and with Vim in a terminal.

use std::io::{BufRead, BufReader, Read, Write};
use std::process::{Command, Stdio};

use rustix::process::{Pid, Signal, kill_process};

use crate::support::repo::{Repo, as_saved};
use crate::support::{Run, Runner, assert_has, terminal, tool, wait_until};

fn repo() -> Repo {
    let repo = Repo::new();
    repo.folder
        .write(".kamus.yaml", "rules: [{path: '*.yaml', publicKey: key.pub, namespace: shop}]");
    repo.folder.write("binary", b"\xff\0");
    repo.folder.write("pem", "one\ntwo\n");
    repo.run("seal --into db.yaml --from-literal a=1 --from-literal b=2 --from-file binary --from-file pem").ok();
    repo.folder.write("db.yaml", format!("# Why.\n{}", repo.folder.read("db.yaml")));
    std::fs::create_dir(repo.folder.path("memory")).unwrap();
    repo
}

/// The editor is `script`, with the buffer in `$1`.
fn command(repo: &Repo, flags: &str, script: &str) -> Command {
    repo.folder.write("editor", script);
    let mut command = repo.command(&format!("edit {flags}"));
    command.env("EDITOR", "sh editor").env("XDG_RUNTIME_DIR", repo.folder.path("memory"));
    command
}

fn edit(repo: &Repo, flags: &str, script: &str) -> Run {
    let run = command(repo, flags, script).run();
    assert_eq!(buffers(repo), 0);
    run
}

fn buffers(repo: &Repo) -> usize {
    repo.folder.path("memory").read_dir().unwrap().count()
}

fn value(repo: &Repo, key: &str) -> String {
    let secret = repo.unseal(std::fs::read(repo.folder.path("db.yaml")).unwrap());
    String::from_utf8(crate::support::unbase64(&secret["data"][key])).unwrap()
}

#[test]
fn with_no_key_only_the_lines_of_the_edit_change() {
    let repo = repo();
    let before = repo.folder.read("db.yaml");
    let script = r#"cp "$1" seen; stat -c %a "$1" "${1%/*}" >modes; touch "$1~"
        sed -i 's/^a:.*/a: 007/; /^b:/d' "$1"; printf 'c: |\n  x\n  y\n' >>"$1""#;
    assert_has(
        &edit(&repo, "db.yaml", script).stderr,
        "db.yaml: added c\ndb.yaml: replaced a\ndb.yaml: removed b",
    );
    assert_has(&repo.folder.read("seen"), "\na: <sealed>\nb: <sealed>\n");
    assert_eq!(repo.folder.read("modes"), "600\n700\n");
    let untouched = |text: &str| {
        let is_edited =
            |line: &&str| ["  a:", "  b:", "  c:"].iter().any(|key| line.starts_with(key));
        String::from_iter(text.split_inclusive('\n').filter(|line| !is_edited(line)))
    };
    assert_eq!(untouched(&repo.folder.read("db.yaml")), untouched(&before));
    assert_eq!(["a", "c"].map(|key| value(&repo, key)), ["007", "x\ny\n"]);

    for saved in as_saved(&before) {
        repo.folder.write("db.yaml", saved);
        edit(&repo, "-f db.yaml", r#"sed -i 's/^a:.*/a: é/; s/$/\r/' "$1""#).ok();
        assert_eq!(["a", "b"].map(|key| value(&repo, key)), ["é", "2"]);
    }
    edit(&repo, "new.yaml", r#"echo 'a: 1' >>"$1""#).ok();
    repo.holds(repo.folder.read("new.yaml"), &[("a", "1")]);
}

#[test]
fn a_key_shows_text_and_an_idle_or_failing_editor_changes_nothing() {
    let repo = repo();
    let (before, flags) =
        (repo.folder.read("db.yaml"), format!("db.yaml --key {}", repo.key.name()));
    assert_has(&edit(&repo, &flags, r#"cp "$1" seen"#).stderr, "nothing was changed");
    assert_has(
        &repo.folder.read("seen"),
        "\na: 1\nb: 2\nbinary: <sealed> # binary\npem: |\n  one\n  two\n",
    );
    edit(&repo, &flags, r#"echo 'c: 3' >>"$1"; exit 1"#).fails(1, "nothing was changed");
    edit(&repo, &flags, r#": >"$1""#).ok();
    edit(&repo, "absent.yaml", "").ok();
    assert_eq!(repo.folder.read("db.yaml"), before);
    assert!(!repo.folder.path("absent.yaml").exists());

    let run = edit(&repo, &flags, r#"sed -i s/two/three/ "$1""#);
    assert!(run.stderr.ends_with("\ndb.yaml: replaced pem\n"), "{run:?}");
    assert_eq!(value(&repo, "pem"), "one\nthree\n");
}

#[test]
fn an_escape_is_pointed_out_and_a_file_that_has_gone_is_not_made_anew() {
    let repo = repo();
    let run = edit(&repo, "db.yaml", r#"printf '%s\n' 'c: "C:\new"' >>"$1""#);
    assert_has(&run.stderr, "in the value of c, a backslash was read as an escape");
    edit(&repo, "db.yaml", r#"test ! -f db.yaml || { rm db.yaml; echo 'd: 1' >>"$1"; }"#)
        .fails(1, "it has gone meanwhile");
    assert!(!repo.folder.path("db.yaml").exists());
}

#[test]
fn a_mistake_reopens_the_editor_with_all_that_was_typed() {
    let repo = repo();
    let script = r#"if grep -q '^# kamus: error' "$1"; then cp "$1" seen; sed -i "s/pass #1/'&'/" "$1"
        else printf 'c: 3\nd: pass #1\n' >>"$1"; fi"#;
    edit(&repo, "db.yaml", script).ok();
    assert_has(&repo.folder.read("seen"), "# kamus: error: line 7: d has ` #` in its value");
    assert_eq!(["c", "d"].map(|key| value(&repo, key)), ["3", "pass #1"]);

    let before = repo.folder.read("db.yaml");
    let stubborn = r#"grep -q hunter2 "$1" || echo 'e: [hunter2' >>"$1""#;
    edit(&repo, "db.yaml", stubborn).fails(1, "nothing was changed").never_says("hunter2");
    assert_eq!(repo.folder.read("db.yaml"), before);
}

#[test]
fn a_change_of_the_file_meanwhile_is_kept_or_asked_about() {
    let repo = repo();
    let script = format!(
        r#"head -n 1 "$1" >>seen; grep -q mine "$1" && exit; sed -i 's/^a:.*/a: mine/' "$1"
        {} seal --into db.yaml --from-literal a=theirs --from-literal b=theirs"#,
        env!("CARGO_BIN_EXE_kamus")
    );
    edit(&repo, "db.yaml", &script).ok();
    assert_has(&repo.folder.read("seen"), "a has changed meanwhile");
    assert_eq!(["a", "b"].map(|key| value(&repo, key)), ["mine", "theirs"]);
}

#[test]
fn no_signal_leaves_the_buffer_or_the_editor_behind() {
    let repo = repo();
    for signal in [Signal::INT, Signal::TERM, Signal::HUP, Signal::QUIT, Signal::KILL] {
        let edit = command(&repo, "db.yaml", "echo $$; exec sleep 200");
        // Under `nohup` or in the background, it would inherit signals that are ignored.
        let mut command = tool("/usr/bin/env");
        command.arg("--default-signal").arg(edit.get_program()).args(edit.get_args());
        command.envs(edit.get_envs().filter_map(|(name, value)| Some((name, value?))));
        command.current_dir(repo.folder.root()).stdin(Stdio::null()).stderr(Stdio::null());
        let mut child = command.stdout(Stdio::piped()).spawn().unwrap();
        let editor = BufReader::new(child.stdout.take().unwrap()).lines().next().unwrap().unwrap();
        assert_eq!(buffers(&repo), 1);
        kill_process(Pid::from_child(&child), signal).unwrap();
        assert!(!child.wait().unwrap().success());
        wait_until("the buffer to go", || buffers(&repo), |count| *count == 0);
        let command_line = || std::fs::read(format!("/proc/{editor}/cmdline")).unwrap_or_default();
        wait_until("the editor to end", command_line, Vec::is_empty);
    }
}

#[test]
fn vim_in_a_terminal_edits_a_value_and_keeps_no_copy_of_it() {
    let repo = repo();
    let vimrc = "set nocompatible backup undofile viminfo='9,<9 backupskip= backupdir=~ undodir=~ directory=~";
    let home = repo.folder.write("home/.vimrc", vimrc).with_file_name("");
    let (mut user, program) = terminal();
    let mut command = command(&repo, &format!("db.yaml --key {}", repo.key.name()), "");
    command.env("VISUAL", "vim").env("TERM", "vt100").env("HOME", &home);
    command
        .stdin(program.try_clone().unwrap())
        .stdout(program.try_clone().unwrap())
        .stderr(program);
    let mut child = command.spawn().unwrap();
    drop(command);
    let mut screen = Vec::new();
    while !String::from_utf8_lossy(&screen).contains("two") {
        let mut chunk = [0; 4096];
        let length = user.read(&mut chunk).unwrap();
        screen.extend(&chunk[..length]);
    }
    // An editor may send this to all processes of its terminal.
    kill_process(Pid::from_child(&child), Signal::INT).unwrap();
    user.write_all(b"/^a:\rcca: typed in vim\x1b:wq\r").unwrap();
    // It fails once nobody has the other side.
    user.read_to_end(&mut screen).unwrap_err();
    assert!(child.wait().unwrap().success());
    assert_eq!(value(&repo, "a"), "typed in vim");
    assert_eq!((home.read_dir().unwrap().count(), buffers(&repo)), (1, 0));
}
