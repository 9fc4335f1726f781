//! `exec` and `decrypt`.

use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};

use rustix::process::{Pid, Signal, kill_process};

use crate::support::old::OldKey;
use crate::support::repo::{Repo, as_saved};
use crate::support::{Key, Runner, damage, kamus};

fn exec(repo: &Repo, flags: &str, script: &str) -> Command {
    let mut command = repo.command(&format!("exec --key {} {flags} -- sh -c", repo.key.name()));
    command.arg(script);
    command
}

#[test]
fn a_program_gets_every_value_or_does_not_run() {
    let repo = Repo::new();
    repo.folder.write("big", "x".repeat(128 * 1024));
    let values =
        "--from-literal PW=a$b --from-literal tls.crt=hunter2 --from-file BIN=- --from-file big";
    repo.seal(&format!("-n shop --into db.yaml {values}"), "hunter2\0").ok();
    let more = "templates: {URL: 'x:<%= PW %>'}\ntarget: {omit: [PW]}";
    repo.folder.write("db.yaml", repo.folder.read("db.yaml") + more);
    repo.seal("-n shop --into api.yaml --from-file TOKEN=-", "é\n").ok();

    let script = r#"printf %s "$URL|$PW|$TOKEN|$KEPT|"; cat"#;
    let refused = exec(&repo, "-f db.yaml", "echo ran").run();
    refused.never_says("hunter2").fails(1, "--omit=BIN").fails(1, "--omit=big");
    let flags = "-f db.yaml -f api.yaml --omit BIN --omit big";
    let run = exec(&repo, flags, script).env("KEPT", "1").env("URL", "old").feed("in");
    assert_eq!(run.ok(), "x:a$b||é\n|1|in");
    // A shell would drop such a name.
    let direct = format!("exec --key {} {flags} -- printenv tls.crt", repo.key.name());
    assert_eq!(repo.run(&direct).ok(), "hunter2\n");

    repo.seal("--into api.yaml --from-literal URL=other", "").ok();
    exec(&repo, "-f db.yaml -f api.yaml", "echo ran").run().fails(1, "give URL different values");
    assert_eq!(exec(&repo, "-f db.yaml -f api.yaml --name api", "echo $URL").run().ok(), "other\n");
    exec(&repo, "-f db.yaml --name api", "echo ran").run().fails(1, "no KamusSecret is named api");
    repo.key.rewrite(Key::new().line);
    exec(&repo, "-f api.yaml", "echo ran").run().fails(1, "UnknownKey");
}

#[test]
fn a_manifest_does_not_choose_the_code_that_runs() {
    let repo = Repo::new();
    for name in ["PATH", "LD_PRELOAD", "NODE_OPTIONS", "npm_config_script_shell"] {
        let sealed = repo.seal("-n shop --name db --from-literal A=1", "").ok();
        repo.folder.write("db.yaml", format!("{sealed}templates: {{{name}: /bin}}"));
        exec(&repo, "-f db.yaml", "echo ran").run().fails(1, &format!("--allow-env={name}"));
        let allowed =
            exec(&repo, &format!("-f db.yaml --allow-env {name}"), &format!("echo ${name}")).run();
        assert_eq!(allowed.ok(), "/bin\n");
    }
}

#[test]
fn signals_and_the_exit_code_are_the_programs() {
    let repo = Repo::new();
    repo.seal("-n shop --into db.yaml --from-literal A=1", "").ok();
    let mut command = exec(&repo, "-f db.yaml", "trap 'exit 42' TERM; echo ready; read -r _");
    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let _open_input = child.stdin.take();
    BufReader::new(child.stdout.take().unwrap()).read_line(&mut String::new()).unwrap();
    kill_process(Pid::from_child(&child), Signal::TERM).unwrap();
    assert_eq!(child.wait().unwrap().code(), Some(42));

    assert_eq!(exec(&repo, "-f db.yaml", "kill -PIPE $$").run().code, None);
    let run =
        |program| repo.run(&format!("exec -f db.yaml --key {} -- {program}", repo.key.name()));
    run("absent").fails(127, "cannot run absent");
    run("./db.yaml").fails(126, "cannot run ./db.yaml");
}

#[test]
fn decrypt_gives_the_exact_bytes_of_one_value() {
    let repo = Repo::new();
    let bytes = b"\xff\0a\r\n";
    let value = repo.key.encrypt("shop -a api --bind-name db", bytes);
    for saved in as_saved(&format!("{value}\n")) {
        let file = repo.folder.write("value", saved);
        assert_eq!(repo.key.kamus("decrypt -f").arg(file).output().unwrap().stdout, bytes);
    }
    let decrypt = |flags: &str, text: &str| repo.key.kamus(&format!("decrypt {flags}")).feed(text);
    decrypt("-n shop -a api", &value).ok();
    decrypt("-n pay", &value).fails(1, "was encrypted for [namespace shop");
    decrypt("", &damage(&value)).fails(1, "is damaged");
    decrypt("", "hunter2").fails(1, "is not a ciphertext").never_says("hunter2");
    decrypt("", &format!("a: {value}")).fails(1, "use `kamus unseal`");

    let old = OldKey::new();
    let value = old.encrypt("shop", "api", "hunter2");
    assert_eq!(old.configure(kamus("decrypt -n shop -a api")).feed(&value).ok(), "hunter2");
    old.configure(kamus("decrypt")).feed(&value).fails(2, "pass -n");
}
