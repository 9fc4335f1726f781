//! `scripts/release` on the test's own binary, with a local key and a registry on loopback.

use std::process::Command;

use kamus::VERSION;
use serde_json::Value;

use crate::support::daemon::Daemon;
use crate::support::{Folder, Runner, assert_has, items, script, tool};

#[test]
fn a_release_verifies_until_a_file_changes_and_its_images_can_be_pulled() {
    let folder = Folder::new();
    let registry = Daemon::start(tool("crane").args(["registry", "serve"]), "--address");
    let place = format!("{}/team", registry.address);
    let prepare = |mut command: Command, arguments: &str| {
        command.args(arguments.split(' ')).current_dir(folder.root());
        // Any call beyond loopback fails.
        command.envs([("HTTPS_PROXY", "http://127.0.0.1:1"), ("COSIGN_PASSWORD", "")]);
        command
    };
    let run = |name: &str, arguments: &str| prepare(tool(name), arguments).run();
    let release = |arguments: &str| {
        let mut script = script("release");
        script.envs([("KAMUS_DIST", "dist"), ("KAMUS_REGISTRY", &place)]);
        script.envs([("COSIGN_KEY", "cosign.key"), ("COSIGN_PUBLIC_KEY", "cosign.pub")]);
        prepare(script, arguments)
    };
    run("cosign", "generate-key-pair").ok();
    run("cosign", "generate-key-pair --output-key-prefix other").ok();
    // The licences come from the crates that cargo has downloaded.
    let finds_cargo = ["PATH", "HOME", "CARGO_HOME", "RUSTUP_HOME", "RUSTUP_TOOLCHAIN"];
    let mut pack = release("pack");
    pack.envs(finds_cargo.iter().filter_map(|name| Some((name, std::env::var_os(name)?))));
    pack.env("CARGO_NET_OFFLINE", "true").arg(env!("CARGO_BIN_EXE_kamus")).run().ok();
    for step in ["finish", "sign", "verify", "push"] {
        release(step).run().ok();
    }

    let archive = "tar -xzOf dist/kamus-v*.tar.gz --wildcards 'third-party/aes-gcm-*'";
    let licence = prepare(Command::new("sh"), "-c").arg(archive).run().ok();
    assert_has(&licence, "Permission is hereby granted");
    let sbom: Value =
        serde_json::from_str(&folder.read(&format!("dist/kamus-v{VERSION}.spdx.json"))).unwrap();
    assert!(items(&sbom["packages"]).iter().any(|package| package["name"] == "aes-gcm"));
    let chart = format!("template oci://{place}/charts/kamus --version {VERSION} --plain-http");
    assert_has(&run("helm", &chart).ok(), &format!("{place}/kamus-rs:{VERSION}"));
    let image = format!("{place}/kamus-rs-init:{VERSION}");
    run("crane", &format!("export {image} image.tar")).ok();
    let files = prepare(Command::new("tar"), "-tf image.tar").run().ok();
    assert_has(&files, "usr/share/licenses/kamus/third-party/aes-gcm-");
    let index = run("crane", &format!("manifest {image}")).json();
    let platform =
        format!("linux/{}", index["manifests"][0]["platform"]["architecture"].as_str().unwrap());
    let config = run("crane", &format!("config --platform {platform} {image}")).json();
    assert_eq!(config["config"]["Entrypoint"][1], "init");
    run("cosign", "trusted-root create --out root.json").ok();
    let verify = format!("verify {image} --trusted-root root.json --insecure-ignore-tlog --key");
    run("cosign", &format!("{verify} cosign.pub")).ok();
    assert_ne!(run("cosign", &format!("{verify} other.pub")).code, Some(0));

    let refusal = |command: &mut Command| {
        let run = command.run();
        assert_eq!(run.code, Some(1));
        run.stderr
    };
    assert_has(&refusal(release("verify").env("COSIGN_PUBLIC_KEY", "other.pub")), "its signature");
    folder.write("dist/kamus-extra", "");
    assert_has(&refusal(&mut release("verify")), "kamus-extra is not signed");
    folder.write("dist/kamus.yaml", folder.read("dist/kamus.yaml") + "#");
    assert_has(&refusal(&mut release("verify")), "a file has changed");
    folder.write("dist/SHA256SUMS", folder.read("dist/SHA256SUMS") + "\n");
    assert_has(&refusal(&mut release("verify")), "its signature");
}
