use std::process::Command;
use std::time::Duration;

use super::Fleet;
use crate::support::aws::Aws;
use crate::support::fake::{Answer, Fake};
use crate::support::{Reply, Server, Tenant, wait_until};

/// With `fault` from the start, and again under a running controller.
fn survives(fault: impl Fn(&Aws), cause: &str) {
    let (tenant, aws) = (Tenant::new(), Aws::new());
    let key = aws.create_key();
    let mut fleet =
        Fleet::encrypted_by(&tenant, |value| aws.encrypt(&key, &tenant.namespace, value));
    let mut controller = None;
    for version in 0..2 {
        let before = fleet.list("secrets");
        fault(&aws);
        fleet.set_all(10, version);
        let controller = controller.get_or_insert_with(|| {
            Server::start(&mut aws.with_key(tenant.controller_command(), &key))
        });
        fleet.wait_reason("KeyUnavailable");
        tenant.wait_failure(controller, "db-0", "KeyUnavailable", cause);
        assert_eq!(fleet.list("secrets"), before);
        aws.heal();
        fleet.wait_right();
    }
    fleet.ends_right();
}

#[test]
fn it_is_down() {
    survives(|aws| aws.fail("", 503, "KMSInternalException"), "HTTP 503");
}

#[test]
fn it_throttles() {
    survives(|aws| aws.fail("", 400, "ThrottlingException"), "ThrottlingException");
}

#[test]
fn it_hangs() {
    survives(|aws| aws.answer("", Answer::Never), "no answer within");
}

#[test]
fn it_is_slow() {
    let (tenant, aws) = (Tenant::new(), Aws::new());
    let key = aws.create_key();
    let mut fleet =
        Fleet::encrypted_by(&tenant, |value| aws.encrypt(&key, &tenant.namespace, value));
    aws.slow_down(Duration::from_secs(2));
    fleet.set_all(20, 0);
    let _controller = Server::start(&mut aws.with_key(tenant.controller_command(), &key));
    fleet.ends_right();
    assert_eq!(aws.unwraps_of_values(), 1);
}

#[test]
fn an_outage_of_an_old_key_is_a_warning_and_of_the_first_a_failure() {
    let tenant = Tenant::new();
    let down = Fake::start(|_| Answer::new(503, ""));
    let start = |mut command: Command, keys: &str| {
        Server::start(
            command.args(keys.split(' ')).env("VAULT_ADDR", &down.url).env("VAULT_TOKEN", "any"),
        )
    };
    let decryptor = start(tenant.decryptor_command(), "--key vault:transit/old");
    let warns = |reply: &Reply| {
        reply.status == 200 && reply.body.contains("warning: key vault:transit/old is unavailable")
    };
    wait_until("a warning", || decryptor.get("/readyz"), warns);
    assert_eq!(
        decryptor.decrypt(&tenant.token("api", &[]), &tenant.encrypt_for("api", "1")).body,
        "1"
    );

    let keys = format!("--key vault:transit/new --key {}", tenant.key.name());
    start(tenant.controller_command(), &keys).wait_unready("key vault:transit/new is unavailable");
}
