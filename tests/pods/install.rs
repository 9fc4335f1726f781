//! The main job, from `helm install` to a value in a pod.

use std::process::Command;

use serde_json::json;

use crate::release::{Release, process_of};
use crate::support::{Runner, Tenant, assert_has, repository};
use crate::workloads::{output, running, wait_printed, with_init};

/// The commands of the README's first screen and of its install, less those that build and push.
fn readme_commands() -> String {
    let readme = std::fs::read_to_string(repository().join("README.md")).unwrap();
    let (before_failures, _) = readme.split_once("## When it fails").unwrap();
    let blocks = before_failures.split("```sh\n").skip(1);
    let lines = blocks.flat_map(|block| block.split_once("```").unwrap().0.lines());
    let builds =
        |line: &&str| ["cargo", "docker", "scripts/"].iter().any(|start| line.starts_with(start));
    let commands: Vec<_> = lines.filter(|line| !builds(line)).collect();
    commands.join("\n").replace("registry.example.com/", "")
}

#[test]
fn the_readmes_install_ends_in_a_pod_that_prints_its_value() {
    let release = Release::vacant("kamus");
    let folder = &release.home.folder;
    std::os::unix::fs::symlink(repository().join("charts"), folder.path("charts")).unwrap();
    std::os::unix::fs::symlink(env!("CARGO_BIN_EXE_kamus"), folder.path("kamus")).unwrap();
    let path = format!("{}:{}", folder.root().display(), std::env::var("PATH").unwrap());
    let mut shell = Command::new("bash");
    shell.args(["-exc", &readme_commands()]).current_dir(folder.root());
    shell.env("PATH", path).env("HOME", folder.root()).feed("hunter2").ok();

    let shop = Tenant::existing(release.home.plane.clone(), "shop");
    shop.wait("serviceaccounts/default", |account| !account.is_null());
    assert_eq!(output(&shop, running("echo $user $token ${#password}")), "api hunter2 32\n");
    assert_has(&release.kamus("doctor").run().ok(), "KamusSecrets: 1 Synced");
}

#[test]
fn a_changed_value_restarts_a_deployment_whose_new_pods_read_it() {
    let release = Release::install("--set rollouts.enabled=true,rollouts.delay=0s");
    let tenant = release.tenant();
    tenant.synced("db", &[("password", "first")]);
    let labels = json!({"app": "api"});
    let spec = json!({
        "replicas": 2, "selector": {"matchLabels": labels},
        "template": {"metadata": {"labels": labels}, "spec": running("echo $password; sleep 1d")},
    });
    let opt_in = json!({"annotations": {"kamus.soluto.com/restart-on-change": "true"}});
    tenant.create("deployments", "api", json!({"metadata": opt_in, "spec": spec}));
    wait_printed(&tenant, "api", "first\nfirst\n");

    tenant.patch("kamussecrets/db", tenant.sealed(&[("password", "second")]));
    wait_printed(&tenant, "api", "second\nsecond\n");
}

#[test]
fn the_init_container_decrypts_through_the_service_and_all_run_under_any_uid() {
    let release = Release::prepare("restricted");
    release.kubectl("label namespace restricted pod-security.kubernetes.io/enforce=restricted");
    release.upgrade("--set securityContext.runAsUser=1000730000,securityContext.runAsGroup=0");
    for component in ["controller", "encryptor", "decryptor"] {
        let process = release.pods(component).iter().find_map(process_of).unwrap();
        let status = std::fs::read_to_string(format!("/proc/{process}/status")).unwrap();
        assert_has(&status, "Uid:\t1000730000\t");
    }

    let tenant = release.tenant();
    let value = release.encrypt(&tenant, "hunter2");
    let mut pod = with_init(&tenant, &value, &format!("http://{}", release.decryptor_host()));
    pod["securityContext"] = json!({"runAsUser": 1000740000, "runAsGroup": 0});
    assert_eq!(output(&tenant, pod), "hunter2");
    tenant.synced("db", &[("a", "1")]);
}
