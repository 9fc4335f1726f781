//! The budgets, under the chart's own memory limit: the kernel would kill a server that broke its own.

use std::collections::BTreeSet;

use serde_json::json;

use crate::release::Release;
use crate::support::server::CLIENT;
use crate::support::{Reply, assert_has, in_parallel, text, with};

const MIB: usize = 1 << 20;

#[test]
fn small_manifests_that_templates_and_copies_make_huge_all_sync() {
    let release = Release::install("--set encryptor.enabled=false,decryptor.enabled=false");
    let controller = release.pods("controller").remove(0);
    let metrics = format!("http://{}:9999/metrics", text(&controller["status"]["podIP"]));
    assert_has(
        &Reply::to(CLIENT.get(metrics)).body,
        &format!("kamus_memory_limit_bytes {}", 128 * MIB),
    );

    let tenant = release.tenant();
    tenant.agree("share-with", "*");
    let consent = json!({"kamus.soluto.com/accept-copies-from": tenant.namespace});
    for number in 0..40 {
        let metadata = json!({"name": format!("receiver-{number}"), "annotations": consent});
        tenant.plane.call("POST", "/api/v1/namespaces", &json!({"metadata": metadata}));
    }
    let fields = with(tenant.sealed_to_expand(), json!({"copyTo": ["receiver-*"]}));
    let names = ["a", "b", "c", "d", "e", "f"];
    for name in names {
        tenant.create("kamussecrets", name, fields.clone());
    }
    // They run newest first.
    for name in names.iter().rev() {
        tenant.wait_message(name, "Synced", "40 namespace");
    }
    release.assert_never_killed("controller");
}

#[test]
fn a_flood_of_the_largest_bodies_gets_413_or_503_and_kills_neither_api() {
    let release = Release::install("--set autoscale.enabled=false");
    let tenant = release.tenant();
    let token = tenant.token("api", &[]);
    let request =
        json!({"data": "x".repeat(8 * MIB - 100), "namespace": "shop", "service-account": ""});
    let body: &str = request.to_string().leak();

    // What isn't a ciphertext is a 400 to the decryptor, whatever its size.
    for (api, verb, refusal) in [("encryptor", "encrypt", 413), ("decryptor", "decrypt", 400)] {
        let url = format!("http://{}/api/v1/{verb}", release.service(api));
        let send = || {
            let request =
                CLIENT.post(&url).bearer_auth(&token).header("content-type", "application/json");
            Reply::to(request.body(body)).status
        };
        // Nearly as many connections as a server takes, since each has a buffer outside the budget.
        let statuses: BTreeSet<_> = in_parallel(500, |_| send()).into_iter().collect();
        assert!(
            statuses.contains(&refusal) && statuses.is_subset(&[refusal, 503].into()),
            "{statuses:?}"
        );
        release.assert_never_killed(api);
    }
    assert_eq!(release.decrypt(&token, &release.encrypt(&tenant, "1")).body, "1");
}
