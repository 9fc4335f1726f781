//! The command line, as whole processes.

use std::process::{Command, Stdio};
use std::time::Duration;

use serde_json::json;

use crate::cluster::{KEYS, VALUE};
use crate::figure::rounds;
use crate::support::Runner;
use crate::support::peers::OldRepo;
use crate::support::repo::Repo;
use crate::support::server::peak_kib;
use crate::{ROUNDS, row, seconds};

/// As Sealed Secrets' controller makes its keys.
const RSA_BITS: usize = 4096;

fn quiet(command: &mut Command) -> &mut Command {
    command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null())
}

pub fn run(mut command: Command) {
    assert!(quiet(&mut command).status().unwrap().success());
}

pub fn secret() -> String {
    let values: serde_json::Value = KEYS.iter().map(|key| (*key, VALUE)).collect();
    json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "db", "namespace": "shop"}, "stringData": values}).to_string()
}

pub fn against_kubeseal() {
    let old = OldRepo::new(RSA_BITS);
    let repo = &old.repo;
    repo.folder.write("secret.json", secret());
    repo.add_key("us", "");
    repo.add_key("recovery", "");
    for (work, more) in [
        ("`kamus seal`, against `kubeseal --cert`", ""),
        ("The same, for three X25519 recipients", "--public-key us.pub --public-key recovery.pub"),
    ] {
        let mut commands = [
            repo.command(&format!("seal --public-key key.pub -f secret.json {more}")),
            old.tool("kubeseal", "--cert a.crt -f secret.json -o yaml"),
        ];
        let [ours, theirs, ratio] = rounds(101, || {
            let [ours, theirs] = commands.each_mut().map(|command| {
                1000.0 * seconds(|| assert!(quiet(command).status().unwrap().success()))
            });
            [ours, theirs, ours / theirs]
        });
        let measured = format!("{ours:.1} ms against {theirs:.1} ms: {}", ratio.times());
        row(work, measured, "0.33×", ratio.median() <= 1.0 / 3.0);
    }
}

pub fn among_teams() {
    let repo_of = |teams: usize, files: usize| {
        let repo = Repo::new();
        let rule =
            json!({"path": "prod/{namespace}", "publicKey": ["key.pub", "keys/{namespace}.pub"]});
        repo.folder.write(".kamus.yaml", json!({"rules": [rule]}).to_string());
        for team in 0..teams {
            repo.add_key(&format!("keys/team-{team}"), "");
            let first = format!("prod/team-{team}/db.yaml");
            repo.command(&format!("seal --into {first} --from-literal a=1 --from-literal b=2"))
                .run()
                .ok();
            let sealed = repo.folder.read(&first);
            (1..files).for_each(|number| {
                drop(repo.folder.write(&format!("prod/team-{team}/{number}.yaml"), &sealed))
            });
        }
        repo.commit();
        repo
    };
    let repos = [repo_of(40, 100), repo_of(1, 1)];
    for arguments in ["seal --from-literal a=2 --into", "edit"] {
        let [large, small, ratio] = rounds(101, || {
            let [large, small] = repos.each_ref().map(|repo| {
                let mut command = repo.command(&format!("{arguments} prod/team-0/db.yaml"));
                command.env("EDITOR", "sed -i 's/^a:.*/a: 2/'");
                1000.0 * seconds(|| run(command))
            });
            [large, small, large / small]
        });
        row(
            &format!(
                "`kamus {}` among 40 teams and 4,000 files, against one file",
                &arguments[..4]
            ),
            format!("{large:.1} ms against {small:.1} ms: {}", ratio.times()),
            "1.2×",
            ratio.median() <= 1.2,
        );
    }
}

pub fn import() {
    let old = OldRepo::new(RSA_BITS);
    for number in 0..200 {
        let secret = secret().replace("\"db\"", &format!("\"db-{number}\""));
        let sealed = old.kubeseal("a", &secret.parse().unwrap());
        old.repo.folder.write(&format!("in/{number}.json"), sealed.to_string());
    }
    let [ours, theirs, ratio] = rounds(ROUNDS, || {
        let ours =
            seconds(|| run(old.import("in --public-key key.pub --sealed-secrets-key a.key")));
        let unseal = "--recovery-unseal --recovery-private-key a.key -f";
        let theirs = seconds(|| {
            (0..200).for_each(|it| run(old.tool("kubeseal", &format!("{unseal} in/{it}.json"))))
        });
        for number in 0..200 {
            std::fs::remove_file(old.repo.folder.path(&format!("in/db-{number}.kamus.yaml")))
                .unwrap();
        }
        [ours, theirs, theirs / ours]
    });
    let measured = format!("{ours:.2} s against {theirs:.1} s: {} as fast", ratio.times());
    let work = "`kamus import` of 200 SealedSecrets, against `kubeseal --recovery-unseal`";
    row(work, measured, "3×", ratio.median() >= 3.0);
}

pub fn against_sops() {
    let old = OldRepo::new(2048);
    let repo = &old.repo;
    old.sops("secret.yaml", "--encrypted-regex ^stringData$", secret());
    let theirs = repo.folder.read("secret.yaml");
    let ours = repo.seal("", secret()).ok();
    for number in 0..200 {
        repo.folder.write(&format!("ours/{number}.yaml"), &ours);
        repo.folder.write(&format!("theirs/{number}.yaml"), &theirs);
    }
    let [ours, theirs, ratio] = rounds(ROUNDS, || {
        let ours = seconds(|| {
            run(repo.command(&format!("reencrypt ours --all --key {}", repo.key.name())))
        });
        let rotate =
            |number| run(old.tool("sops", &format!("rotate --in-place theirs/{number}.yaml")));
        let theirs = seconds(|| (0..200).for_each(rotate));
        [ours, theirs, theirs / ours]
    });
    let measured = format!("{ours:.3} s against {theirs:.1} s: {} as fast", ratio.times());
    row(
        "`kamus reencrypt` on 200 files, against `sops rotate`",
        measured,
        "50×",
        ratio.median() >= 50.0,
    );
}

/// Seconds, and the last peak of memory that was seen before it ended.
pub fn measure(mut command: Command) -> [f64; 2] {
    let mut peak = 0;
    let time = seconds(|| {
        let mut child = quiet(&mut command).spawn().unwrap();
        while child.try_wait().unwrap().is_none() {
            peak = peak_kib(child.id()).unwrap_or(peak);
            std::thread::sleep(Duration::from_millis(2));
        }
        assert!(child.wait().unwrap().success());
    });
    [time, peak as f64 / 1024.0]
}

/// The folders `small` and `large`, with 1,000 and 10,000 KamusSecrets.
fn large_repo(seal_flags: &str) -> Repo {
    let repo = Repo::new();
    let sealed = repo.seal(seal_flags, secret()).ok();
    for (folder, count) in [("small", 1000), ("large", 10_000)] {
        for number in 0..count {
            let text = sealed.replace("name: db", &format!("name: db-{number}"));
            repo.folder.write(&format!("{folder}/{}/{number}.yaml", number / 100), text);
        }
    }
    repo
}

pub fn against_check() {
    let repo = large_repo("--expires 900d");
    repo.add_key("us", "");
    repo.commit();
    repo.run(&format!("reencrypt small large --to us.pub --key {}", repo.key.name())).ok();
    for (name, arguments) in
        [("list", "list"), ("review", "review HEAD --unchanged --expect-key us.pub")]
    {
        let [time, check, ratio, growth] = rounds(ROUNDS, || {
            let [small, large, check] =
                [(arguments, "small"), (arguments, "large"), ("check", "large")].map(
                    |(arguments, folder)| {
                        measure(repo.command(&format!("{arguments} {folder}")))[0]
                    },
                );
            [large, check, large / check, large / small]
        });
        row(
            &format!("`kamus {name}` on 10,000 files, against `check`; and against 1,000 files"),
            format!("{time:.2} s against {check:.2} s: {}; {}", ratio.times(), growth.times()),
            "2×; 11×",
            ratio.median() <= 2.0 && growth.median() <= 11.0,
        );
    }
}

pub fn many_files() {
    let repo = large_repo("");
    for (name, flags) in
        [("check", String::new()), ("reencrypt", format!("--all --key {}", repo.key.name()))]
    {
        let [small, large, ratio, small_memory, large_memory] = rounds(ROUNDS, || {
            let [small, large] = ["small", "large"]
                .map(|folder| measure(repo.command(&format!("{name} {folder} {flags}"))));
            [small[0], large[0], large[0] / small[0], small[1], large[1]]
        });
        let measured = format!(
            "{small:.2} and {large:.2} s: {}; {small_memory:.1} and {large_memory:.1} MiB",
            ratio.times()
        );
        let is_met = ratio.median() <= 11.0 && large_memory.median() - small_memory.median() <= 2.0;
        row(&format!("`kamus {name}` on 1,000 and 10,000 files"), measured, "11×; +2 MiB", is_met);
    }
}
