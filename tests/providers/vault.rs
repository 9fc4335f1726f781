//! The Vault provider, against a real Vault.

use std::process::{Command, Stdio};

use parking_lot::Mutex;
use rustix::process::Signal;
use serde_json::json;

use super::{Fault, Remote, Service, Versioned, unseal};
use crate::support::daemon::reserve_port;
use crate::support::fake::{Answer, Fake};
use crate::support::vault::MAIN_KEY;
pub use crate::support::vault::Vault;
use crate::support::{
    Folder, Plane, Runner, Server, Tenant, kamus, pod, tool, wait_for, wait_until,
};

fn path(key: &str) -> String {
    key.replace("vault:team/transit/", "team/transit/keys/")
}

impl Service for Vault {
    fn new_key(&self) -> String {
        let key = format!("vault:team/transit/key-{}", fastrand::u32(..));
        self.admin("POST", &path(&key), json!({}));
        key
    }

    fn connect(&self, command: &mut Command) {
        Vault::connect(self, command);
    }

    fn rotate(&self, key: &str) {
        self.admin("POST", &format!("{}/rotate", path(key)), json!({}));
    }
}

impl Remote for Vault {
    fn set_fault(&self, fault: Option<Fault>) {
        const QUOTA: &str = "sys/quotas/rate-limit/tight";
        match fault {
            Some(Fault::Denial) => self.allow("kamus", &["encrypt"]),
            Some(Fault::Throttling) => {
                self.admin(
                    "POST",
                    QUOTA,
                    json!({"path": "team/transit/", "rate": 1, "interval": "1h"}),
                );
                self.admin("LIST", "team/transit/keys", json!({}));
            }
            Some(Fault::Outage) => drop(self.admin("PUT", "sys/seal", json!({}))),
            Some(Fault::Hang) => self.signal(Signal::STOP),
            None => {
                self.signal(Signal::CONT);
                let log = self.folder.read("log");
                self.admin(
                    "PUT",
                    "sys/unseal",
                    json!({"key": log.lines().find_map(|line| line.strip_prefix("Unseal Key: "))}),
                );
                self.admin("DELETE", QUOTA, json!({}));
                self.allow("kamus", &["encrypt", "decrypt"]);
            }
        }
    }

    fn permission(&self) -> &'static str {
        "allow update on team/transit/decrypt/"
    }
}

impl Versioned for Vault {
    fn retire_old_versions(&self, key: &str) {
        let latest = self.admin("GET", &path(key), json!({}))["data"]["latest_version"].clone();
        self.admin(
            "POST",
            &format!("{}/config", path(key)),
            json!({"min_decryption_version": latest}),
        );
    }
}

#[test]
fn no_key_is_ever_created_and_each_wrong_setting_is_named() {
    let vault = Vault::new();
    let key = vault.new_key();
    let encrypt = |key: &str| vault.command(key, "encrypt -n shop -s 1");

    encrypt("vault:team/transit/absent").env("VAULT_TOKEN", "root").run().fails(1, "doesn't exist");
    assert_eq!(
        vault.admin("LIST", "team/transit/keys", json!({}))["data"]["keys"]
            .as_array()
            .unwrap()
            .len(),
        1
    );
    encrypt("vault:nowhere/key").env("VAULT_TOKEN", "root").run().fails(1, "no transit engine");
    encrypt(&key)
        .env("VAULT_TOKEN", "hunter2")
        .run()
        .fails(1, "token is not valid")
        .never_says("hunter2");
    vault.admin("POST", "sys/mounts/store", json!({"type": "kv"}));
    encrypt("vault:store/key").env("VAULT_TOKEN", "root").run().fails(1, "no transit engine");
    encrypt(&key).env("VAULT_TOKEN", "a\nb").run().fails(1, "a control character");
    encrypt(&key).env_remove("VAULT_CACERT").run().fails(1, "VAULT_CACERT for a private authority");
    encrypt(&key).env_remove("VAULT_ADDR").run().fails(1, "set VAULT_ADDR");
    encrypt(&key).env_remove("VAULT_TOKEN").run().fails(1, "vault login");
    vault.folder.write(".vault-token", format!("{}\n", vault.token));
    encrypt(&key).env_remove("VAULT_TOKEN").env("HOME", vault.folder.root()).run().ok();
}

#[test]
fn a_value_from_another_key_of_the_same_name_is_not_only_called_damaged() {
    let vault = Vault::new();
    let key = vault.new_key();
    let value = vault.command(&key, "encrypt -n shop -s 1").run().ok();
    vault.admin("POST", &format!("{}/config", path(&key)), json!({"deletion_allowed": true}));
    vault.admin("DELETE", &path(&key), json!({}));
    vault.admin("POST", &path(&key), json!({}));
    unseal(&mut vault.command(&key, "unseal"), "shop", &value).fails(1, "another Vault's key");
}

/// Namespaces are not in the free Vault, and no current one ignores the context.
#[test]
fn the_namespace_is_sent_and_an_ignored_context_is_an_error() {
    let reply = json!({"data": {"ciphertext": "vault:v1:AA=="}, "warnings": ["Endpoint ignored: [associated_data]"]});
    let old = Fake::start(move |_| Answer::new(200, &reply));
    let mut command = kamus("encrypt -n shop -s 1 --key vault:transit/key");
    command.envs([("BAO_ADDR", old.url.as_str()), ("BAO_TOKEN", "a"), ("BAO_NAMESPACE", "team/a")]);
    command.run().fails(1, "ignores associated_data");
    assert_eq!(old.received()[0].header("x-vault-namespace"), "team/a");
}

#[test]
fn the_charts_servers_log_in_with_least_rights_and_again_in_time() {
    let vault = Vault::new();
    let key = vault.new_key();
    let values = format!(
        "keys={{{key}}},vault.address={},vault.caSecret=ca,vault.kubernetesAuth.enabled=true",
        vault.url
    );
    let all_with_keys = "encryptor.usePublicKey=false,decryptor.allowInsecure=true";
    let tenant = Tenant::on(Plane::start(&["--set", &values, "--set", all_with_keys]));
    let plane = &tenant.plane;
    plane.call("POST", "/api/v1/namespaces/kamus/secrets", &json!({"metadata": {"name": "ca"}, "stringData": {"ca.crt": vault.folder.read("vault-ca.pem")}}));
    vault.trust(plane, &plane.token("kamus", "kamus", &[]));

    let roots = [(); 3].map(|()| Folder::new());
    let start = |name: &str, account: &str, verbs: &[&str], root| {
        let server = Server::start(&mut pod::command(plane, "kamus", name, root));
        server.wait_unready(&format!("the role \"{name}\" exist"));
        vault.add_role(name, "kamus", account, verbs);
        server.ready()
    };
    let controller =
        start("kamus-controller", "kamus-controller", &["encrypt", "decrypt"], &roots[0]);
    let encryptor = start("kamus-encryptor", "kamus-encryptor", &["encrypt"], &roots[1]);
    let decryptor = start("kamus-decryptor", "kamus", &["decrypt"], &roots[2]);
    let encrypt = |account: &str| {
        kamus(&format!("encrypt -n {} -a {account} -s 1 -u {}", tenant.namespace, encryptor.url()))
            .run()
            .ok()
    };

    // Only the root's token and ours are left once every login has expired.
    let tokens = || {
        vault.admin("LIST", "auth/token/accessors", json!({}))["data"]["keys"]
            .as_array()
            .unwrap()
            .len()
    };
    for account in ["first", "second"] {
        let value = encrypt(account);
        assert_eq!(decryptor.decrypt(&tenant.token(account, &[]), &value).body, "1");
        tenant.create(
            "kamussecrets",
            account,
            json!({"serviceAccount": account, "stringData": {"a": value}}),
        );
        tenant.wait_data(account, &[("a", "1")]);
        wait_until("the logins to expire", tokens, |&count| count == 2);
    }
    assert_eq!(controller.metric(&["kamus_reconciles_total", "KeyUnavailable"]), 0.0);

    // Any change makes it look again, as it does hourly.
    vault.rotate(&key);
    let label = "label configmap kamus-public-key -n kamus look=again --as \
                 system:serviceaccount:kamus:kamus-controller";
    wait_until("the public key", || plane.tool("kubectl", label).run(), |run| run.code == Some(0));
    controller.wait_log("was made with an earlier version of the key");
}

#[test]
fn the_tls_variables_of_vaults_own_client_are_honoured_or_named() {
    let vault = Vault::new();
    let (key, folder) = (vault.new_key(), &vault.folder);
    let encrypt = |variables: &[(&str, &str)]| {
        let mut command = vault.command(&key, "encrypt -n shop -s 1");
        command
            .env_remove("VAULT_CACERT")
            .envs(variables.iter().copied())
            .current_dir(folder.root())
            .run()
    };
    let authority = folder.read("vault-ca.pem");
    folder.write("authorities/ours.pem", &authority);
    encrypt(&[("VAULT_CAPATH", "authorities")]).ok();
    encrypt(&[("BAO_CACERT_BYTES", &authority)]).ok();
    encrypt(&[("VAULT_CAPATH", "absent")]).fails(1, "VAULT_CAPATH holds no certificate");
    encrypt(&[("VAULT_SKIP_VERIFY", "1"), ("VAULT_TLS_SERVER_NAME", "a")])
        .fails(1, "VAULT_TLS_SERVER_NAME is ignored; VAULT_SKIP_VERIFY is ignored");
    encrypt(&[("VAULT_CLIENT_CERT", "me.crt")]).fails(1, "set both");
}

#[test]
fn a_real_agent_that_demands_its_header_and_a_client_certificate_lets_us_through() {
    let vault = Vault::new();
    let (key, folder) = (vault.new_key(), &vault.folder);
    ["agent", "me"].iter().for_each(|name| drop(folder.certificate(name)));
    let address = reserve_port("127.0.0.1");
    let listener = json!({
        "address": address, "require_request_header": true, "tls_cert_file": "agent.crt", "tls_key_file": "agent.key",
        "tls_require_and_verify_client_cert": true, "tls_client_ca_file": "me-ca.crt",
    });
    let config = json!({"vault": {"address": vault.url, "ca_cert": "vault-ca.pem"}, "cache": {}, "listener": [{"tcp": listener}]});
    let mut agent = tool("vault");
    agent.args(["agent", "-config"]).arg(folder.write("agent.json", config.to_string()));
    let mut agent = agent
        .current_dir(folder.root())
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .spawn()
        .unwrap();
    wait_for("the Agent", || std::net::TcpStream::connect(address));

    let mut command = vault.command(&key, "encrypt -n shop -s 1");
    command
        .current_dir(folder.root())
        .env("VAULT_ADDR", format!("https://{address}"))
        .env("VAULT_CACERT", "agent-ca.crt");
    let without = command.run();
    let with =
        command.envs([("VAULT_CLIENT_CERT", "me.crt"), ("VAULT_CLIENT_KEY", "me.key")]).run();
    agent.kill().and_then(|()| agent.wait()).unwrap();
    without.fails(1, "cannot be reached");
    with.ok();
}

#[test]
fn a_version_that_the_server_lacks_is_retried() {
    let (vault, tenant) = (Vault::new(), Tenant::new());
    vault.encrypt("shop", "1");
    let backup = || vault.admin("GET", "team/transit/backup/main", json!({}))["data"].clone();
    let lagging = backup();
    vault.admin("POST", &format!("{MAIN_KEY}/rotate"), json!({}));
    tenant.create(
        "kamussecrets",
        "db",
        json!({"stringData": {"a": vault.encrypt(&tenant.namespace, "1")}}),
    );
    let current = backup();

    vault.restore_key(&lagging);
    let controller = Server::start(&mut vault.with_key(tenant.controller_command()));
    tenant.wait_failure(&controller, "db", "KeyUnavailable", "a node lags");
    vault.restore_key(&current);
    tenant.wait_reason("db", "Synced");
}

/// A standby of Vault Enterprise, and a denial as older servers word it.
#[test]
fn a_412_is_retried_and_a_bare_denial_mentions_expiry() {
    let replies =
        Mutex::new(vec![(403, "permission denied"), (412, "required index state not present")]);
    let server = Fake::start(move |_| {
        let (status, error) = replies.lock().pop().unwrap();
        Answer::new(status, json!({"errors": [error]}))
    });
    let mut command = kamus("encrypt -n shop -s 1 --key vault:transit/key");
    command
        .envs([("VAULT_ADDR", server.url.as_str()), ("VAULT_TOKEN", "a")])
        .run()
        .fails(1, "hasn't expired");
}
