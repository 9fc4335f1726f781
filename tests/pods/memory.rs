//! The budgets, under the chart's own memory limit: the kernel would kill a server that broke its own.

use std::collections::BTreeSet;

use serde_json::json;

use crate::release::{DECRYPTOR, Release, process_of};
use crate::support::server::{CLIENT, peak_kib, status_kib};
use crate::support::{Reply, assert_has, in_parallel, text, with};

const MIB: usize = 1 << 20;
/// What the sockets of a flood can hold. Only cgroups v2 counts it against the limit.
const SOCKETS_MIB: usize = 32;

/// The most memory that a process has had, without its code, which the kernel can evict.
fn peak_heap_mib(process: u32) -> Option<usize> {
    let code = status_kib(process, "RssFile:")? + status_kib(process, "RssShmem:")?;
    Some(peak_kib(process)?.saturating_sub(code) / 1024)
}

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
    let release = Release::install(&format!("{DECRYPTOR} --set autoscale.enabled=false"));
    let tenant = release.tenant();
    let token = tenant.token("api", &[]);
    let request =
        json!({"data": "x".repeat(8 * MIB - 100), "namespace": "shop", "service-account": ""});
    let body: &str = request.to_string().leak();

    // What isn't a ciphertext is a 400 to the decryptor, whatever its size.
    for (api, verb, refusal) in [("encryptor", "encrypt", 413), ("decryptor", "decrypt", 400)] {
        let url = format!("http://{}/api/v1/{verb}", release.service(api));
        let process = process_of(&release.pods(api)[0]).unwrap();
        let send = || {
            let request =
                CLIENT.post(&url).bearer_auth(&token).header("content-type", "application/json");
            let reply = request.body(body).send().map_err(|error| format!("{error:?}"))?;
            Ok::<_, String>(reply.status().as_u16())
        };
        // Nearly as many connections as a server takes, since each has buffers outside the budget.
        let answers: BTreeSet<_> = in_parallel(500, |_| send()).into_iter().collect();

        // To survive is not enough: a server that came close was only lucky.
        let peak = peak_heap_mib(process).unwrap_or_else(|| panic!("the {api} was killed"));
        assert!(peak <= 128 - SOCKETS_MIB, "the {api} took {peak} MiB");
        assert!(
            answers.contains(&Ok(refusal)) && answers.is_subset(&[Ok(refusal), Ok(503)].into()),
            "{answers:?}"
        );
    }
    assert_eq!(release.decrypt(&token, &release.encrypt(&tenant, "1")).body, "1");
}
