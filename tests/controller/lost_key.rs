//! A real Vault loses its key while the Secrets still exist, or gets it back.

use std::process::Command;

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::support::repo::Repo;
use crate::support::vault::{MAIN_KEY, Vault};
use crate::support::{
    Key, Plane, Reply, Runner, Server, Tenant, assert_has, condition, kamus, text, wait_until,
};

fn start(vault: &Vault, tenant: &Tenant, interval: &str) -> Server {
    Server::start(vault.with_key(tenant.controller_command()).args(["--sample-interval", interval]))
}

fn create(vault: &Vault, tenant: &Tenant, name: &str) {
    tenant.create(
        "kamussecrets",
        name,
        json!({"stringData": {"a": vault.encrypt(&tenant.namespace, "1")}}),
    );
}

/// Gives the condition's message.
#[track_caller]
fn wait_lost(tenant: &Tenant, name: &str) -> String {
    let is_lost = |object: &Value| condition(object, "Decryptable")["status"] == "False";
    let object = tenant.wait(&format!("kamussecrets/{name}"), is_lost);
    assert_eq!(condition(&object, "Ready")["status"], "True");
    text(&condition(&object, "Decryptable")["message"]).into()
}

#[track_caller]
fn wait_found(tenant: &Tenant, name: &str) {
    tenant
        .wait(&format!("kamussecrets/{name}"), |object| condition(object, "Decryptable").is_null());
}

fn unwraps(controller: &Server) -> f64 {
    controller.metric(&["kamus_kms_calls_total", "unwrap"])
}

#[test]
fn a_key_that_is_made_again_loses_only_the_older_values_until_it_is_restored() {
    let (vault, tenant) = (Vault::new(), Tenant::new());
    let mut controller = start(&vault, &tenant, "1h");
    ["old", "older"].iter().for_each(|name| create(&vault, &tenant, name));
    controller.wait_objects("Synced", 2);
    let secret = tenant.get("secrets/old");
    let backup = vault.destroy_key();
    create(&vault, &tenant, "new");
    controller.wait_objects("Synced", 3);

    controller.stop();
    let mut controller = start(&vault, &tenant, "1h");
    for name in ["old", "older"] {
        assert_has(&wait_lost(&tenant, name), "could not be made again: the value a");
        tenant.wait_event(name, "Warning KeyLost: Secret");
    }
    assert_eq!(controller.wait_log("could not be made again")["level"], "WARN");
    wait_until(
        "the gauge",
        || controller.metric(&["kamus_undecryptable_objects"]),
        |&count| count == 2.0,
    );
    assert_eq!(tenant.get("secrets/old")["data"], secret["data"]);
    assert_eq!(tenant.events("new"), [""; 0]);

    // A restart neither forgets it nor says it again.
    controller.stop();
    let writes = tenant.writes();
    let controller = start(&vault, &tenant, "1h");
    wait_until("both samples", || unwraps(&controller), |&count| count >= 2.0);
    assert_eq!(controller.metric(&["kamus_undecryptable_objects"]), 2.0);
    assert_eq!(tenant.writes(), writes);

    vault.restore_key(&backup);
    for name in ["old", "older"] {
        wait_found(&tenant, name);
        tenant.wait_event(name, "Normal Decryptable");
    }
}

#[test]
fn a_loss_shows_again_after_its_manifest_could_not_be_read() {
    let (vault, tenant) = (Vault::new(), Tenant::new());
    tenant.run_without("get", "kamussecrets");
    let without_get = json!({"rules": tenant.get("roles/limited")["rules"]});
    tenant.grant_all();
    create(&vault, &tenant, "db");
    start(&vault, &tenant, "1h").wait_objects("Synced", 1);
    let backup = vault.destroy_key();
    let other_key = ["--key", &tenant.key.name()];
    let controller = Server::start(vault.with_key(tenant.controller_command()).args(other_key));
    wait_lost(&tenant, "db");

    tenant.patch("roles/limited", without_get);
    let is_refused = |reply: &Reply| reply.body.contains("may not get kamussecrets");
    wait_until("a refused sample", || controller.get("/readyz"), is_refused);
    // A change of keys makes the controller read every manifest again.
    tenant.key.rewrite(&Key::new().line);
    controller.wait_objects("Forbidden", 1);
    tenant.grant_all();
    controller.wait_objects("Synced", 1);
    assert_eq!(controller.metric(&["kamus_undecryptable_objects"]), 1.0);
    vault.restore_key(&backup);
    wait_found(&tenant, "db");
}

#[test]
fn a_retired_version_is_noticed_while_it_runs_and_an_outage_is_not_taken_for_it() {
    let (vault, tenant) = (Vault::new(), Tenant::new());
    let controller = start(&vault, &tenant, "2s");
    create(&vault, &tenant, "first");
    vault.admin("POST", &format!("{MAIN_KEY}/rotate"), json!({}));
    create(&vault, &tenant, "second");
    controller.wait_objects("Synced", 2);
    let writes = wait_until("the audit log", || tenant.writes(), |writes| writes.len() == 4);

    let wait_warning = |cause: &str| {
        let warns = |body: &String| {
            body.contains("Cannot tell whether stored values") && body.contains(cause)
        };
        wait_until(cause, || controller.get("/readyz").body, warns);
    };
    vault.allow("kamus", &["encrypt"]);
    wait_warning("Vault denied it");
    vault.allow("kamus", &["encrypt", "decrypt"]);
    vault.signal(Signal::STOP);
    wait_warning("is unavailable");
    vault.signal(Signal::CONT);
    controller.wait_ready();
    assert_eq!(tenant.writes(), writes);

    let oldest = |version| {
        vault.admin(
            "POST",
            &format!("{MAIN_KEY}/config"),
            json!({"min_decryption_version": version}),
        )
    };
    oldest(2);
    assert_has(&wait_lost(&tenant, "first"), "lower its min_decryption_version");
    assert_eq!(tenant.events("second"), [""; 0]);
    oldest(1);
    wait_found(&tenant, "first");
}

#[test]
fn doctor_names_what_is_lost_and_the_printed_command_seals_it_again() {
    let (vault, tenant) = (Vault::new(), Tenant::on(Plane::start(&[])));
    let plane = &tenant.plane;
    let mut command = vault.with_key(kamus("controller --sample-interval 2s"));
    let home = plane.kubeconfig(&plane.token("kamus", "kamus-controller", &[]), "kamus");
    let controller = Server::start(command.env("KUBECONFIG", tenant.folder.write("home", home)));
    controller.wait_log("published a new public key");
    let shell = |script: &str| {
        let folders = [kamus(""), plane.tool("kubectl", "")].map(|command| {
            std::path::Path::new(command.get_program()).parent().unwrap().display().to_string()
        });
        let mut shell = Command::new("/bin/bash");
        shell.args(["-eo", "pipefail", "-c", script]).current_dir(tenant.folder.root()).env_clear();
        shell.env("PATH", folders.join(":")).env("KUBECONFIG", plane.file("kubeconfig"));
        shell.env("HOME", tenant.folder.root()).run()
    };
    let seal = format!(
        "printf 'one\\n\\xff' | kamus seal -n {} --into db.yaml --from-file a=- --generate b=hex",
        tenant.namespace
    );
    shell(&seal).ok();
    let other =
        shell(&format!("kamus seal -n {} --name other --generate a=hex", tenant.namespace)).ok();
    let db = tenant.folder.read("db.yaml") + "templates: {url: 'x:<%= b %>'}\n";
    shell(&format!("kubectl apply -f {}", tenant.folder.write("db.yaml", &db).display())).ok();
    tenant.wait_reason("db", "Synced");
    let secret = tenant.get("secrets/db");

    vault.destroy_key();
    wait_lost(&tenant, "db");
    assert_has(&shell("kamus doctor").stdout, &format!("key is lost: {}/db", tenant.namespace));

    vault.with_key(kamus(""));
    controller.wait_log("doesn't open");
    let message = wait_lost(&tenant, "db");
    let advice = message.split_once("commit FILE: ").unwrap().1.replace("FILE", "db.yaml");

    // The Secret is still the only copy after an edit, which GitOps makes unasked.
    tenant.patch("kamussecrets/db", json!({"metadata": {"labels": {"release": "2"}}}));
    let failing = tenant.wait_reason("db", "DecryptFailed");
    assert_has(text(&condition(&failing, "Decryptable")["message"]), "As the last copy");
    assert_eq!(controller.metric(&["kamus_undecryptable_objects"]), 1.0);
    assert_has(
        &shell("kamus doctor").stdout,
        "As a result: [objects] 1 KamusSecret(s) are DecryptFailed",
    );

    let file = format!("{db}---\n{other}");
    tenant.folder.write("db.yaml", &file);
    shell(&advice.replace("kubectl", "kubectl --as nobody")).fails(1, "found no Secret");
    assert_eq!(tenant.folder.read("db.yaml"), file);
    shell(&format!("{advice}\nkubectl apply -f db.yaml")).ok();
    tenant.wait_reason("db", "Synced");
    wait_found(&tenant, "db");
    assert_eq!(tenant.get("secrets/db")["data"], secret["data"]);
}

#[test]
fn with_another_recipient_the_advice_keeps_it() {
    let (vault, tenant, repo) = (Vault::new(), Tenant::new(), Repo::new());
    repo.folder.write("vault.pub", vault.with_key(kamus("public-key")).run().ok());
    let flags = format!("-n {} -s 1 --public-key vault.pub --public-key key.pub", tenant.namespace);
    let value = repo.run(&format!("encrypt {flags}")).ok();
    let _controller = start(&vault, &tenant, "2s");
    tenant.create("kamussecrets", "db", json!({"stringData": {"a": value}}));
    tenant.wait_reason("db", "Synced");
    vault.destroy_key();
    assert_has(&wait_lost(&tenant, "db"), "kamus reencrypt FILE --key KEY --to");
}

#[test]
fn a_value_that_failed_opens_once_the_address_is_corrected_or_the_key_restored() {
    let (right, wrong, tenant) = (Vault::new(), Vault::new(), Tenant::new());
    create(&right, &tenant, "moved");
    let mut controller = start(&wrong, &tenant, "1h");
    tenant.wait_reason("moved", "DecryptFailed");
    controller.stop();
    let mut controller = start(&right, &tenant, "1h");
    tenant.wait_reason("moved", "Synced");
    controller.stop();

    // Here no setting changes. First a restart must find the key, and then the controller alone.
    for (name, interval) in [("restarted", "1h"), ("running", "2s")] {
        create(&right, &tenant, name);
        let backup = right.destroy_key();
        let mut controller = start(&right, &tenant, interval);
        tenant.wait_reason(name, "DecryptFailed");
        right.restore_key(&backup);
        if name == "restarted" {
            controller.stop();
            controller = start(&right, &tenant, interval);
        }
        tenant.wait_reason(name, "Synced");
        controller.stop();
    }
}

#[test]
fn a_loss_names_every_object_under_the_key_and_all_clear_when_it_returns() {
    let (vault, tenant) = (Vault::new(), Tenant::new());
    let mut controller = start(&vault, &tenant, "1h");
    // Each has a public key of its own, and there are more than an hour's unwraps.
    let mut seal = vault.with_key(kamus(&format!("encrypt -n {},pay -s 1", tenant.namespace)));
    for number in 0..100 {
        let values = json!({"stringData": {"a": seal.run().ok()}});
        tenant.create("kamussecrets", &format!("db-{number}"), values);
    }
    controller.wait_objects("Synced", 100);
    tenant.patch("kamussecrets/db-0", json!({"suspend": true}));
    tenant.wait_reason("db-0", "Suspended");
    controller.stop();

    vault.admin("POST", &format!("{MAIN_KEY}/rotate"), json!({}));
    let oldest = |version| {
        vault.admin(
            "POST",
            &format!("{MAIN_KEY}/config"),
            json!({"min_decryption_version": version}),
        )
    };
    oldest(2);
    let controller = start(&vault, &tenant, "1h");
    let lost = || controller.metric(&["kamus_undecryptable_objects"]);
    wait_until("all to be named", lost, |&count| count == 100.0);
    oldest(1);
    wait_until("all to clear", lost, |&count| count == 0.0);
    tenant.wait_reason("db-0", "Suspended");
}
