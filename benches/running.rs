//! A controller that has caught up: one apply, its memory beside other Secrets, and copies.

use std::io::{BufRead, BufReader};
use std::time::Duration;

use reqwest::Method;
use serde_json::{Value, json};

use crate::cluster::{Bench, manifest, secret_of, wait_synced};
use crate::figure::{Figure, rounds};
use crate::support::{base64, text, wait_until, with};
use crate::sync::sync_all;
use crate::{ROUNDS, row, seconds};

pub fn latency() {
    let (bench, mut round) = (Bench::new(), 0);
    let (tenant, encrypt) = (&bench.tenant, bench.encrypter());
    // The cluster is idle for each sample.
    let samples = |start: String, apply: &mut dyn FnMut(&Value)| -> Figure {
        let sample = |number| {
            let manifest = manifest(&format!("{start}-{number}"), &encrypt);
            std::thread::sleep(Duration::from_millis(20));
            1000.0 * seconds(|| apply(&manifest))
        };
        (0..200).map(sample).collect()
    };
    let create = |manifest: &Value| {
        bench
            .each([()], async |()| bench.create(&tenant.path("kamussecrets"), manifest).await)
            .remove(0)
    };

    let [ours, slowest, theirs, ratio] = rounds(ROUNDS, || {
        let mut controller = bench.controller(&[]).ready();
        wait_synced(&controller, 400 * round);
        round += 1;
        let from = text(&tenant.get("secrets?limit=1")["metadata"]["resourceVersion"]).to_owned();
        let watch = tenant.plane.client.get(format!(
            "{}{}",
            tenant.plane.url,
            tenant.path(&format!("secrets?watch=true&resourceVersion={from}"))
        ));
        let mut events =
            BufReader::new(watch.bearer_auth(&tenant.plane.token).send().unwrap()).lines();
        let ours = samples(format!("db-{round}"), &mut |manifest| {
            create(manifest);
            assert!(
                events.next().unwrap().unwrap().contains(&manifest["metadata"]["name"].to_string())
            );
        });
        controller.stop();
        let theirs = samples(format!("bare-{round}"), &mut |manifest| {
            let secret = secret_of(&create(manifest));
            bench.each([()], async |()| {
                bench.send(&bench.token, Method::POST, &tenant.path("secrets"), &secret).await
            });
        });
        let [median, theirs] = [ours.median(), theirs.median()];
        [median, ours.percentile(99), theirs, median / theirs]
    });
    let measured = format!(
        "median {ours:.1} ms against {theirs:.1} ms: {}; p99 {slowest:.1} ms",
        ratio.times()
    );
    row(
        "One apply until its Secret exists, against two creates",
        measured,
        "2×",
        ratio.median() <= 2.0,
    );
}

pub fn beside_other_secrets() {
    let bench = Bench::new();
    bench.create_sources(1000, &bench.encrypter());
    sync_all(|| bench.controller(&[]), 1000);
    let peaks = || {
        rounds(ROUNDS, || {
            [&[][..], &["--rollouts"]].map(|flags| sync_all(|| bench.controller(flags), 1000)[1])
        })
        .map(|peak| peak.median())
    };
    let alone = peaks();

    // One that runs meanwhile sees each of them come.
    let mut watching = bench.controller(&["--rollouts"]);
    let data = base64([7; 10_000]);
    bench.each(0..20_000, async |number| {
        bench
            .create(
                &bench.tenant.path("secrets"),
                &json!({"metadata": {"name": format!("other-{number}")}, "data": {"a": data}}),
            )
            .await;
    });
    let during = watching.peak_kib() as f64 / 1024.0;
    watching.stop();
    let beside = peaks();
    let more = (beside[0] - alone[0]).max(beside[1].max(during) - alone[1]);
    let measured = format!(
        "{:.1} to {:.1} MiB; with `--rollouts` {:.1} to {:.1}, and {during:.1} while they are made",
        alone[0], beside[0], alone[1], beside[1]
    );
    row(
        "Memory at 1,000, alone and beside 20,000 other Secrets of 10 kB",
        measured,
        "+5 MiB",
        more <= 5.0,
    );
}

pub fn copies() {
    let bench = Bench::new();
    let (tenant, encrypt) = (&bench.tenant, bench.encrypter());
    tenant.agree("share-with", "*");
    let consent = json!({"kamus.soluto.com/accept-copies-from": "*"});
    bench.each(0..1000, async |number| {
        bench
            .create(
                "/api/v1/namespaces",
                &json!({"metadata": {"name": format!("team-{number}"), "annotations": consent}}),
            )
            .await
    });
    wait_until(
        "Kubernetes to settle",
        || tenant.plane.list("/api/v1/serviceaccounts").len(),
        |&count| count > 1000,
    );
    let controller = bench.controller(&[]);
    let source = tenant.create(
        "kamussecrets",
        "ca",
        with(manifest("ca", &encrypt), json!({"copyTo": ["team-*"]})),
    );
    tenant.wait_message("ca", "Synced", "1000 namespace");
    let path = |secret: &Value| {
        format!("/api/v1/namespaces/{}/secrets", text(&secret["metadata"]["namespace"]))
    };
    let mut theirs = bench.each(0..1000, async |number| {
        let metadata = json!({"name": "bare", "namespace": format!("team-{number}"), "annotations": secret_of(&source)["metadata"]["annotations"]});
        let secret = json!({"metadata": metadata, "data": secret_of(&source)["data"]});
        bench.create(&path(&secret), &secret).await
    });

    let [ours, bare, ratio] = rounds(ROUNDS, || {
        let value = fastrand::u64(..).to_string();
        let (change, before) =
            (tenant.sealed(&[("a", &value)]), controller.metric(&["kamus_secret_writes_total"]));
        let ours = seconds(|| {
            tenant.patch("kamussecrets/ca", change);
            while controller.metric(&["kamus_secret_writes_total"]) < before + 1001.0 {
                std::thread::sleep(Duration::from_millis(20));
            }
        });
        tenant.wait_reason("ca", "Synced");
        let bare = seconds(|| {
            theirs = bench.each(std::mem::take(&mut theirs), async |mut secret| {
                (secret["data"]["a"], secret["metadata"]["managedFields"]) =
                    (json!(base64(&value)), Value::Null);
                bench
                    .send(&bench.token, Method::PUT, &format!("{}/bare", path(&secret)), &secret)
                    .await
            });
        });
        [ours, bare, ours / bare]
    });
    let measured = format!("{ours:.2} s against {bare:.2} s: {}", ratio.times());
    row(
        "One change copied to 1,000 namespaces, against 1,000 updates",
        measured,
        "1.5×",
        ratio.median() <= 1.5,
    );
}
