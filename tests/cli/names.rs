//! Names from users stay text on a terminal.

use crate::support::repo::Repo;
use crate::support::{Plane, Runner, assert_has};

const FORGERY: &str = "\u{1b}[2K\nforged";

#[test]
fn no_name_forges_a_line_or_drives_the_terminal() {
    let repo = Repo::new();
    let file = format!("a{FORGERY}.yaml");
    let seal = || {
        repo.command("seal --public-key key.pub -n shop --name db --from-literal a=1 --into")
            .arg(&file)
            .run()
    };
    let key = format!("--key {}", repo.key.name());
    let mut runs = vec![seal(), seal(), repo.run(&format!("reencrypt . --all {key}"))];
    let manifest =
        repo.folder.read(&file) + &format!("target: {{name: {}}}\n", serde_json::json!(FORGERY));
    repo.folder.write(&file, manifest);
    runs.push(repo.run("check ."));
    runs.push(repo.command(&format!("unseal {key} -f")).arg(format!("absent{FORGERY}")).run());
    let mut diff = repo.command(&format!("diff {key} -f"));
    runs.push(diff.arg(&file).env("KUBECONFIG", Plane::shared().file("kubeconfig")).run());
    for run in runs {
        assert_has(&(run.stdout.clone() + &run.stderr), r"\u{1b}[2K\nforged");
        run.never_says("\u{1b}").never_says("\nforged");
    }
    let report: serde_json::Value =
        serde_json::from_str(&repo.run("check . -o json").stdout).unwrap();
    assert_eq!(report["findings"][0]["file"], format!("./{file}"));
}
