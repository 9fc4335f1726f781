//! One suite for all five providers.

use std::process::Command;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use parking_lot::Mutex;
use serde_json::json;

use super::azure::Azure;
use super::gcp::Gcp;
use super::vault::Vault;
use super::{Fault, Remote, Service, Versioned, opened};
use crate::support::aws::Aws;
use crate::support::fake::Answer;
use crate::support::{Folder, Runner, Server, Tenant, kamus};

fn keeps_its_values(service: &dyn Service) {
    let (key, folder) = (service.new_key(), Folder::new());
    let value = service.encrypt(&key, "shop", "symmetric");
    let public = folder.write("key.pub", service.command(&key, "public-key").run().ok());
    let sealed = kamus("encrypt -n shop -s public --public-key").arg(public).run().ok();

    service.unseal(&service.new_key(), &value).fails(1, "UnknownKey");
    refuses_another_context(service, &key);

    service.rotate(&key);
    assert_eq!(opened(&service.unseal(&key, &value)), "symmetric");
    assert_eq!(opened(&service.unseal(&key, &sealed)), "public");
    assert_eq!(opened(&service.unseal(&key, &service.encrypt(&key, "shop", "new"))), "new");
}

/// The body would fail under another scope anyway, so the metric must show that the provider refused.
fn refuses_another_context(service: &dyn Service, key: &str) {
    let tenant = Tenant::new();
    let other = tenant.namespace.replace("tenant", "tenent");
    let mut bytes = URL_SAFE_NO_PAD.decode(&service.encrypt(key, &other, "theirs")[7..]).unwrap();
    let at = bytes.windows(other.len()).position(|field| field == other.as_bytes()).unwrap();
    bytes[at..at + other.len()].copy_from_slice(tenant.namespace.as_bytes());
    tenant.create(
        "kamussecrets",
        "db",
        json!({"stringData": {"a": format!("kamus1.{}", URL_SAFE_NO_PAD.encode(bytes))}}),
    );

    let mut command = tenant.controller_command();
    service.connect(command.args(["--key", key]));
    let controller = Server::start(&mut command).ready();
    tenant.wait_failure(&controller, "db", "DecryptFailed", "stringData.a is damaged");
    assert_eq!(controller.metric(&["kamus_kms_calls_total", "rejected"]), 1.0);
}

fn explains_its_faults(service: &dyn Remote) {
    let key = service.new_key();
    let value = service.encrypt(&key, "shop", "1");
    for (fault, advice) in [
        (Fault::Denial, service.permission()),
        (Fault::Throttling, "quota"),
        (Fault::Outage, "is unavailable"),
        (Fault::Hang, "no answer within 8 s"),
    ] {
        service.set_fault(Some(fault));
        service.unseal(&key, &value).fails(1, "KeyUnavailable").fails(1, &key).fails(1, advice);
        service.set_fault(None);
    }
    assert_eq!(opened(&service.unseal(&key, &value)), "1");
}

fn a_version_can_be_retired(service: &dyn Versioned) {
    let (key, folder) = (service.new_key(), Folder::new());
    let run = |mut command: Command| command.current_dir(folder.root()).run();
    let publish = |name| folder.write(name, service.command(&key, "public-key").run().ok());
    publish("repo/key.pub");
    run(kamus("seal --public-key repo/key.pub -n shop --into repo/db.yaml --from-literal a=1"))
        .ok();
    let old = service.encrypt(&key, "shop", "2");
    folder.write("repo/value", &old);

    service.rotate(&key);
    publish("current.pub");
    let check = || run(kamus("check repo --public-key current.pub"));
    let stale = check().stdout;
    assert_eq!(
        (
            stale.matches("error: a value needs").count(),
            stale.matches("error: a public key needs").count()
        ),
        (2, 1)
    );

    publish("repo/key.pub");
    run(service.command(&key, "reencrypt repo --all")).ok();
    check().ok();
    let tenant = Tenant::new();
    let mut controller = tenant.controller_command();
    service.connect(controller.args(["--key", &key, "--sample-interval", "1s"]));
    tenant.create(
        "kamussecrets",
        "db",
        json!({"stringData": {"a": service.encrypt(&key, &tenant.namespace, "3")}}),
    );
    let _controller = Server::start(&mut controller);
    tenant.wait_reason("db", "Synced");

    service.retire_old_versions(&key);
    assert_eq!(opened(&run(service.command(&key, "unseal -f repo/db.yaml -o json"))), "1");
    assert_eq!(opened(&service.unseal(&key, &folder.read("repo/value"))), "2");
    service.unseal(&key, &old).fails(1, "KeyUnavailable").fails(1, "version");

    service.rotate(&key);
    service.retire_old_versions(&key);
    tenant.wait_event("db", "Warning KeyLost");
}

fn conforms(service: &dyn Versioned) {
    keeps_its_values(service);
    explains_its_faults(service);
    a_version_can_be_retired(service);
}

/// A file cannot deny, throttle or hang.
#[test]
fn file() {
    keeps_its_values(&Files(Folder::new(), Mutex::new(0)));
}

/// AWS never retires the old material of a key.
#[test]
fn aws() {
    let aws = Aws::new();
    keeps_its_values(&aws);
    explains_its_faults(&aws);
}

#[test]
fn gcp() {
    conforms(&Gcp::new());
}

#[test]
fn azure() {
    conforms(&Azure::new());
}

#[test]
fn vault() {
    conforms(&Vault::new());
}

struct Files(Folder, Mutex<usize>);

impl Service for Files {
    fn new_key(&self) -> String {
        *self.1.lock() += 1;
        format!(
            "file:{}",
            self.0.write(&self.1.lock().to_string(), kamus("keygen").run().ok()).display()
        )
    }

    fn connect(&self, _: &mut Command) {}

    fn rotate(&self, key: &str) {
        let path = key.strip_prefix("file:").unwrap();
        std::fs::write(path, kamus("keygen").run().ok() + &std::fs::read_to_string(path).unwrap())
            .unwrap();
    }
}

impl Service for Aws {
    fn new_key(&self) -> String {
        format!("aws:{}", self.create_key())
    }

    fn connect(&self, command: &mut Command) {
        self.connect(command);
    }

    fn rotate(&self, key: &str) {
        self.admin("RotateKeyOnDemand", json!({"KeyId": key.rsplit('/').next()}));
    }
}

impl Remote for Aws {
    fn set_fault(&self, fault: Option<Fault>) {
        match fault {
            Some(Fault::Denial) => self.fail("", 400, "AccessDeniedException"),
            Some(Fault::Throttling) => self.fail("", 400, "ThrottlingException"),
            Some(Fault::Outage) => self.fail("", 503, "KMSInternalException"),
            Some(Fault::Hang) => self.answer("", Answer::Never),
            None => self.heal(),
        }
    }

    fn permission(&self) -> &'static str {
        "kms:Decrypt"
    }
}
