//! The tutorial and the runbooks, run from their pages.

use std::sync::Arc;

use kamus::envelope::public_key;
use serde_json::{Value, json};

use crate::release::Release;
use crate::support::{
    Folder, Key, Plane, Runner, Server, Tenant, assert_has, commands_of, kamus, unbase64,
};

/// A reader's machine, with the contexts `eu` and `us`.
fn merged_kubeconfig(planes: [&Plane; 2]) -> String {
    let (mut clusters, mut users, mut contexts) = (vec![], vec![], vec![]);
    for (name, plane) in ["eu", "us"].into_iter().zip(planes) {
        let cluster = json!({"server": plane.url, "certificate-authority": plane.file("ca.crt")});
        clusters.push(json!({"name": name, "cluster": cluster}));
        users.push(json!({"name": name, "user": {"token": plane.token}}));
        contexts.push(json!({"name": name, "context": {"cluster": name, "user": name}}));
    }
    json!({"clusters": clusters, "users": users, "contexts": contexts}).to_string()
}

/// The second cluster has no node, so this runs its controller from what the chart has installed.
fn run_controller(plane: &Arc<Plane>, folder: &Folder) -> Server {
    let home = Tenant::existing(plane.clone(), "kamus");
    let deployment = home.wait("deployments/kamus-controller", |it| !it.is_null());
    let key = folder.write("us/key", unbase64(&home.get("secrets/kamus-key")["data"]["key"]));
    let (_, recovery) = public_key::scan(&deployment["spec"].to_string()).remove(0);
    let recovery = folder.write("us/recovery", recovery.to_string());
    let config = plane.kubeconfig(&plane.token("kamus", "kamus-controller", &[]), "kamus");
    let flags = format!("--key file:{} --recovery-key {}", key.display(), recovery.display());
    let mut command = kamus(&format!("controller --leader-elect {flags}"));
    Server::start(command.env("KUBECONFIG", folder.write("us/kubeconfig", config)))
}

#[test]
fn the_tutorial_ends_with_a_rotated_key_two_clusters_and_its_first_pod() {
    let release = Release::vacant("kamus");
    let (eu, folder) = (&release.home.plane, &release.home.folder);
    let us = Plane::start(&[]);
    us.tool("helm", "uninstall kamus -n kamus").run().ok();
    us.tool("kubectl", "delete namespace kamus").run().ok();
    let config = folder.write("kubeconfig", merged_kubeconfig([eu, &us]));

    let (printed, _controller) = std::thread::scope(|scope| {
        let controller = scope.spawn(|| run_controller(&us, folder));
        let mut shell = release.shell(&commands_of("docs/tutorial.md"));
        (shell.env("KUBECONFIG", config).run().ok(), controller.join().unwrap())
    });
    assert_has(&printed, "my password is hunter2");
    assert_has(&printed, "rewrapped");
    let old_key = "unseal --key file:tutorial/eu.key tutorial/apps/shop/db.yaml";
    assert_eq!(release.kamus(old_key).run().code, Some(1));
    let shops = [eu.clone(), us].map(|plane| Tenant::existing(plane, "shop"));
    shops.iter().for_each(|shop| drop(shop.wait_data("db", &[("password", "hunter2")])));
    assert_eq!(eu.list(&shops[0].path("replicasets")).len(), 1);
}

const COMMIT: &str = "git init && git add .kamus.yaml keys prod staging && git commit -m Seal
    echo '/*' >.git/info/exclude\n";

/// A release with a recovery key, rules for it and for staging, and a copy of its own key in `leaked.key`.
fn before_the_incident() -> (Release, Tenant) {
    let release = Release::prepare("kamus");
    let folder = &release.home.folder;
    let recovery = Key::new();
    folder.write("recovery.key", &recovery.line);
    folder.write("leaked.key", &release.home.key.line);
    let public = folder.write("keys/recovery.pub", recovery.kamus("public-key").run().ok());
    release.upgrade(&format!(
        "--set encryptor.enabled=false,decryptor.enabled=false --set-file recoveryKeys[0]={}",
        public.display()
    ));
    let shop = Tenant::bare(release.home.plane.clone(), "shop");
    release.home.wait("configmaps/kamus-public-key", |it| !it.is_null());
    folder.write("keys/prod.pub", release.kamus("public-key").run().ok());
    folder.write("keys/staging.pub", Key::new().kamus("public-key").run().ok());
    let rule = |cluster| json!({"path": format!("{cluster}/{{namespace}}"), "publicKey": [format!("keys/{cluster}.pub"), "keys/recovery.pub"]});
    folder.write(".kamus.yaml", json!({"rules": [rule("prod"), rule("staging")]}).to_string());
    release.kamus("seal --into staging/shop/db.yaml --from-literal password=staging").run().ok();
    (release, shop)
}

fn seal(release: &Release, shop: &Tenant, name: &str, flags: &str) -> Value {
    let file = release.home.folder.path(&format!("prod/shop/{name}.yaml"));
    release
        .kamus(&format!("seal --into {} --from-literal password=old", file.display()))
        .run()
        .ok();
    if !flags.is_empty() {
        // As it was sealed before the rule.
        let mut seal = release
            .kamus(&format!("seal -n shop --name {name} --from-literal password=old {flags}"));
        std::fs::write(&file, seal.current_dir("/").run().ok()).unwrap();
    }
    release.kubectl(&format!("apply -f {}", file.display()));
    shop.wait_data(name, &[("password", "old")])
}

#[test]
fn the_runbook_for_a_lost_key_saves_values_with_and_without_a_recovery_key() {
    let (release, shop) = before_the_incident();
    let secrets = [
        seal(&release, &shop, "api", ""),
        seal(&release, &shop, "db", &format!("--key {}", release.home.key.name())),
    ];
    std::fs::remove_file(release.home.folder.path("leaked.key")).unwrap();

    let printed = release.shell(&format!("{COMMIT}{}", commands_of("docs/lost-key.md"))).run().ok();
    assert_has(&printed, "Some values need step 3.");
    // Each lost its owner for a while, so only its version differs.
    let content =
        |it: &Value| json!([it["data"], it["metadata"]["uid"], it["metadata"]["ownerReferences"]]);
    let after = [shop.get("secrets/api"), shop.get("secrets/db")];
    assert_eq!(after.each_ref().map(content), secrets.each_ref().map(content));
}

#[test]
fn the_runbook_for_a_rotation_ends_with_one_new_key_and_the_same_secret() {
    let (release, shop) = before_the_incident();
    let secret = seal(&release, &shop, "db", "");
    let commands = format!("{COMMIT}cp leaked.key old.key\n{}", commands_of("docs/rotation.md"));
    assert_has(&release.shell(&commands).run().ok(), ": prod (file:");
    assert_eq!(release.kamus("unseal --key file:old.key prod/").run().code, Some(1));
    assert_eq!(shop.get("secrets/db"), secret);
}

#[test]
fn the_runbook_for_a_leaked_key_ends_with_a_new_secret_that_it_cannot_open() {
    let (release, shop) = before_the_incident();
    seal(&release, &shop, "db", "");
    let steal = || release.kamus("unseal --key file:leaked.key prod/shop/db.yaml").run().code;
    assert_eq!(steal(), Some(0));

    release.shell(&commands_of("docs/leaked-key.md")).feed("new").ok();
    shop.wait_data("db", &[("password", "new")]);
    assert_eq!(steal(), Some(1));
    assert_has(&release.home.folder.read("exposed.json"), "password");
}
