//! Seeded runs of edits and faults, against a model.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;

use fastrand::Rng;
use serde_json::{Value, json};

use super::{Fleet, data};
use crate::support::vault::{MAIN_KEY, Vault};
use crate::support::{Mutator, Server, Tenant, api_proxy, base64, condition, text, wait_until};

impl Fleet<'_> {
    /// An edit, a delete, or meddling with a Secret, which sets the key `by_hand`.
    fn step(&mut self, random: &mut Rng, by_hand: &str) {
        let number = random.usize(..15);
        let name = format!("db-{number}");
        let tenant = self.tenant;
        let meddle = |method, body| {
            drop(tenant.plane.try_call(method, &tenant.path(&format!("secrets/{name}")), &body))
        };
        match random.usize(..19) {
            0..=2 if self.wanted.remove(&name).is_some() => {
                tenant.delete(&format!("kamussecrets/{name}"))
            }
            3 => meddle("DELETE", Value::Null),
            4 => meddle("PATCH", json!({"stringData": {"a": "by-hand", by_hand: "1"}})),
            _ => self.set(number, random.usize(..Fleet::VERSIONS)),
        }
    }

    /// Waits until every object has a verdict, and none that says `Synced` lies. Gives the objects.
    #[track_caller]
    fn settles_truthfully(&self) -> Vec<Value> {
        let is_truthful = |object: &Value| {
            let name = text(&object["metadata"]["name"]);
            object["status"]["observedGeneration"] == object["metadata"]["generation"]
                && (condition(object, "Ready")["reason"] != "Synced"
                    || self.tenant.get(&format!("secrets/{name}"))["data"]
                        == data(self.wanted[name]))
        };
        wait_until(
            "Synced to be true",
            || self.list("kamussecrets"),
            |all| all.iter().all(is_truthful),
        )
    }
}

#[test]
fn edits_deletes_and_kills_end_as_the_model_says() {
    let tenant = Tenant::new();
    let (mut fleet, mut controller) = (Fleet::new(&tenant), tenant.controller());
    let mut random = Rng::with_seed(0x6b61_6d75);
    for step in 1..=300 {
        if random.usize(..20) == 0 {
            drop(controller);
            controller = tenant.controller();
        }
        fleet.step(&mut random, "extra");
        if step % 50 == 0 {
            fleet.wait_right();
        }
    }
    fleet.ends_right();
}

#[test]
fn with_webhooks_throttling_and_lost_keys_synced_is_never_a_lie() {
    let (tenant, vault) = (Tenant::new(), Vault::new());
    let mut fleet = Fleet::encrypted_by(&tenant, |value| vault.encrypt(&tenant.namespace, value));
    vault.admin("POST", &format!("{MAIN_KEY}/rotate"), json!({}));
    let set_key_lost = |is_lost: bool| {
        vault.admin(
            "POST",
            &format!("{MAIN_KEY}/config"),
            json!({"min_decryption_version": 1 + u8::from(is_lost)}),
        );
    };
    let mutator = Mutator::on(&tenant);
    let patches = [
        json!([]),
        json!([{"op": "add", "path": "/data/a", "value": base64("by-hand")}]),
        json!([{"op": "remove", "path": "/metadata/labels"}]),
    ];
    let to_throttle = Arc::new(AtomicUsize::new(0));
    let left = to_throttle.clone();
    let _proxy = api_proxy(&tenant, move |_| {
        left.fetch_update(SeqCst, SeqCst, |left| left.checked_sub(1)).ok().map(|_| 429)
    });
    let start = || {
        Server::start(vault.with_key(tenant.controller_command()).args(["--sample-interval", "1s"]))
    };

    let mut controller = start();
    let mut random = Rng::with_seed(0x6772_6565);
    let mut seen = String::new();
    for phase in 0..6 {
        mutator.set(patches[phase % 3].clone());
        let is_lost = phase == 3;
        set_key_lost(is_lost);
        if is_lost {
            tenant
                .wait("events?fieldSelector=reason=KeyLost", |events| events["items"] != json!([]));
        }
        for _ in 0..25 {
            match random.usize(..25) {
                0 => {
                    drop(controller);
                    controller = start();
                }
                1..=3 => to_throttle.store(3, SeqCst),
                // A last copy keeps a new key, which could be one that an earlier manifest had.
                _ => fleet.step(&mut random, "b"),
            }
        }
        seen += &json!(fleet.settles_truthfully()).to_string();
    }
    assert!(seen.contains("Altered") && seen.contains("KeyUnavailable"), "the faults met no work");

    mutator.mend();
    fleet.ends_right();
    let is_decryptable = |object: &Value| condition(object, "Decryptable").is_null();
    wait_until(
        "the key to be back",
        || fleet.list("kamussecrets"),
        |all| all.iter().all(is_decryptable),
    );
}
