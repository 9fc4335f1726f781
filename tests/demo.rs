//! `scripts/demo`, and the way in which `scripts/tools` gets micromamba.

use std::io::{BufRead, BufReader};
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};

use rustix::process::{Pid, Signal, kill_process_group, test_kill_process_group};
use sha2::{Digest, Sha256};

use crate::support::fake::{Answer, Fake};
use crate::support::{Folder, Runner, assert_has, repository, tool, wait_for_error};

/// A background job inherits an ignored SIGINT, which no shell can trap. Python ignores SIGPIPE.
const WITH_A_TERMINALS_SIGNALS: &str = "import os, signal, sys
for number in signal.SIGINT, signal.SIGPIPE:
    signal.signal(number, signal.SIG_DFL)
os.execv(sys.argv[1], sys.argv[1:])";

/// `cluster` stands for the user's own, which must hear nothing.
fn demo(scratch: &Folder, home: &Folder, cluster: &Fake) -> Command {
    // Installs the tools, so that the demo doesn't race another test to.
    tool("helm");
    let config = format!(
        "{{current-context: a, contexts: [{{name: a, context: {{cluster: a}}}}], \
         clusters: [{{name: a, cluster: {{server: '{}'}}}}]}}",
        cluster.url
    );
    let mut demo = Command::new("python3");
    demo.args(["-c", WITH_A_TERMINALS_SIGNALS]).arg(repository().join("scripts/demo"));
    demo.env("KAMUS_BIN", env!("CARGO_BIN_EXE_kamus")).env("TMPDIR", scratch.root());
    demo.env("KUBECONFIG", home.write("kubeconfig", config))
        .env("HELM_KUBEAPISERVER", &cluster.url);
    demo.process_group(0);
    demo
}

fn is_empty(folder: &Folder) -> bool {
    folder.root().read_dir().unwrap().next().is_none()
}

#[test]
fn the_demo_shows_the_secret_the_failure_and_the_recovery() {
    let (scratch, home, cluster) =
        (Folder::new(), Folder::new(), Fake::start(|_| Answer::new(500, "")));
    let shown = demo(&scratch, &home, &cluster).run().ok();
    assert_has(&shown, "\nhunter2\n");
    assert_has(shown.split_once("Events:").unwrap().1, "may not update kamussecrets/finalizers");
    assert_has(shown.split_once("Give the rule back").unwrap().1, "secret/cache");
    assert!(is_empty(&scratch) && cluster.received().is_empty());
}

#[test]
fn ctrl_c_leaves_no_process_and_no_file() {
    let (scratch, home, cluster) =
        (Folder::new(), Folder::new(), Fake::start(|_| Answer::new(500, "")));
    let mut child = demo(&scratch, &home, &cluster).stdout(Stdio::piped()).spawn().unwrap();
    let mut lines = BufReader::new(child.stdout.take().unwrap()).lines();
    assert!(lines.any(|line| line.unwrap().contains("Encrypt over HTTP")));
    let group = Pid::from_child(&child);
    kill_process_group(group, Signal::INT).unwrap();
    assert_eq!(child.wait().unwrap().code(), Some(130));
    assert!(is_empty(&scratch));
    wait_for_error("every process to end", || test_kill_process_group(group));
}

#[test]
fn a_downloaded_micromamba_runs_only_if_it_matches_its_checksum() {
    let program = "#!/bin/sh\necho \"stand-in: $*\"\n";
    let install = |checksum: String| {
        let release = Fake::start(move |request| {
            Answer::new(200, if request.path.ends_with(".sha256") { &checksum } else { program })
        });
        let (cache, bin) = (Folder::new(), Folder::new());
        // Only these commands, so that it finds neither micromamba nor conda.
        let path = std::env::var("PATH").unwrap();
        for name in "bash cat chmod curl cut ln mkdir mv rm sha256sum shasum uname".split(' ') {
            let mut places = std::env::split_paths(&path).map(|folder| folder.join(name));
            if let Some(found) = places.find(|place| place.exists()) {
                std::os::unix::fs::symlink(found, bin.path(name)).unwrap();
            }
        }
        let mut tools = Command::new(repository().join("scripts/tools"));
        tools
            .arg("cluster")
            .env_clear()
            .env("PATH", bin.root())
            .env("KAMUS_TOOLS_DIR", cache.root());
        let run = tools.env("KAMUS_MICROMAMBA_RELEASE", &release.url).run();
        (run, std::fs::read_to_string(cache.path("install.log")).unwrap_or_default())
    };
    let (installed, log) = install(hex::encode(Sha256::digest(program)));
    installed.ok();
    assert_has(&log, "stand-in: create");
    let (refused, log) = install(hex::encode([0; 32]));
    refused.fails(1, "doesn't match its checksum");
    assert_eq!(log, "");
}
