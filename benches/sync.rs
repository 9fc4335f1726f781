//! The controller, against the API server's own speed.

use std::io::{BufRead, BufReader};
use std::time::Duration;

use kamus::envelope::public::PublicKey;
use kamus::scope::Scope;
use kamus::secret::Plaintext;
use reqwest::Method;
use serde_json::{Value, json};

use crate::cluster::{Bench, VALUE, manifest, secret_of, wait_synced};
use crate::figure::{Figure, rounds};
use crate::support::fake::{Answer, Fake};
use crate::support::{Runner, Server, base64, kamus, text, wait_until, with};
use crate::{ROUNDS, plot, row, seconds};

/// Seconds from its start until all are ready, and its peak memory.
fn sync_all(start: impl FnOnce() -> Server, count: usize) -> [f64; 2] {
    let mut controller = None;
    let time = seconds(|| wait_synced(controller.insert(start()), count));
    let mut controller = controller.unwrap().ready();
    // With no object to wait for, this is the last of its work.
    if count == 0 {
        controller.wait_log("published a new public key");
    }
    let memory = controller.peak_kib() as f64 / 1024.0;
    controller.stop();
    [time, memory]
}

/// One first sync, in seconds and MiB.
struct Race {
    ours: f64,
    bare: f64,
    idle_memory: f64,
    memory: f64,
}

/// Each side gets a new control plane with the same history, because an API server speeds up with use.
fn race(
    start: impl Fn(&Bench) -> Server,
    fill: impl Fn(&Bench) -> Vec<Value>,
    once_synced: impl FnOnce(&Bench),
) -> Race {
    let prepare = || {
        let bench = Bench::new();
        let [_, idle_memory] = sync_all(|| start(&bench), 0);
        (fill(&bench), idle_memory, bench)
    };
    let (sources, idle_memory, bench) = prepare();
    let [ours, memory] = sync_all(|| start(&bench), sources.len());
    let model = bench.tenant.get("kamussecrets/db-0");
    assert_eq!(model["status"]["conditions"][0]["reason"], "Synced");
    once_synced(&bench);
    drop(bench);

    let (sources, _, bench) = prepare();
    Race { ours, bare: seconds(|| bench.sync_bare(&sources, &model)), idle_memory, memory }
}

#[derive(Default)]
struct Restart {
    writes: f64,
    kms_calls: f64,
    memory: f64,
}

fn restart(bench: &Bench, count: usize) -> Restart {
    let writes = || {
        let calls = bench.tenant.plane.calls();
        calls.iter().filter(|call| call.is_write() && call.resource != "leases").count()
    };
    let (before, mut controller) = (writes(), bench.controller(&[]));
    wait_synced(&controller, count);
    let kms_calls = controller.metric(&["kamus_kms_calls_total"]);
    let memory = controller.peak_kib() as f64 / 1024.0;
    controller.stop();
    Restart { writes: (writes() - before) as f64, kms_calls, memory }
}

/// The sizes take turns, so that a machine whose speed drifts treats them alike.
struct Round {
    small: Race,
    large: Race,
    middle: Race,
    restart: Restart,
}

impl Round {
    fn run() -> Self {
        let start = |bench: &Bench| bench.controller(&[]);
        let fill = |count| move |bench: &Bench| bench.create_sources(count, &bench.encrypter());
        let mut restarted = Restart::default();
        Self {
            small: race(start, fill(1000), |_| ()),
            large: race(start, fill(10_000), |bench| restarted = restart(bench, 10_000)),
            middle: race(start, fill(3000), |_| ()),
            restart: restarted,
        }
    }
}

pub fn new_objects() {
    let all: Vec<_> = (0..ROUNDS).map(|_| Round::run()).collect();
    let figure = |pick: fn(&Round) -> f64| all.iter().map(pick).collect::<Figure>();

    let (small, bare) = (figure(|round| round.small.ours), figure(|round| round.small.bare));
    let ratio = figure(|round| round.small.ours / round.small.bare);
    row(
        "1,000 new KamusSecrets of 5 values, against a bare client",
        format!("{small:.2} s against {bare:.2} s: {}", ratio.times()),
        "1.25×",
        ratio.median() <= 1.25,
    );

    let large = figure(|round| round.large.ours);
    let growth = figure(|round| round.large.ours / round.small.ours);
    let bare_growth = figure(|round| round.large.bare / round.small.bare);
    row(
        "10,000, against 1,000",
        format!("{large:.1} s: {}; the bare client {}", growth.times(), bare_growth.times()),
        "11×",
        growth.median() <= 11.0,
    );
    behind_a_slow_kms();

    let idle = figure(|round| round.small.idle_memory).median();
    let memory = figure(|round| round.small.memory).median();
    let large_memory = figure(|round| round.large.memory.max(round.restart.memory)).median();
    row(
        "Peak memory: idle, at 1,000, at 10,000",
        format!("{idle:.1}, {memory:.1} and {large_memory:.1} MiB"),
        "20, 30 and 100 MiB",
        idle <= 20.0 && memory <= 30.0 && large_memory <= 100.0,
    );

    let writes = figure(|round| round.restart.writes).highest();
    let kms_calls = figure(|round| round.restart.kms_calls).highest();
    row(
        "A restart with 10,000 synced, apart from the Lease",
        format!("writes: {writes}; KMS calls: {kms_calls}"),
        "0 writes; no call per object",
        writes == 0.0 && kms_calls <= 1.0,
    );

    let middle = figure(|round| round.middle.ours).median();
    let middle_memory = figure(|round| round.middle.memory).median();
    plot::draw(
        &[(1000.0, small.median()), (3000.0, middle), (10_000.0, large.median())],
        &[(0.0, idle), (1000.0, memory), (3000.0, middle_memory), (10_000.0, large_memory)],
    );
}

fn behind_a_slow_kms() {
    // It speaks Vault's protocol and wraps nothing, since only its delay matters.
    let kms = Fake::start(|request| {
        std::thread::sleep(Duration::from_millis(20));
        let field =
            |name: &str| request.json()[name].as_str().unwrap_or_default().replace("vault:v1:", "");
        Answer::new(
            200,
            json!({"data": {"ciphertext": format!("vault:v1:{}", field("plaintext")), "plaintext": field("ciphertext")}}),
        )
    });
    let with_key = |mut command: std::process::Command| {
        command
            .args(["--key", "vault:transit/key"])
            .env("VAULT_ADDR", &kms.url)
            .env("VAULT_TOKEN", "any");
        command
    };
    let [ours, theirs, ratio, unwraps] = rounds(ROUNDS, || {
        let public: PublicKey = with_key(kamus("public-key")).run().ok().parse().unwrap();
        let unwraps = || {
            let wrapped = Some(public.private_half().bytes());
            let calls = kms.received();
            calls
                .iter()
                .filter(|call| call.json()["ciphertext"].as_str().map(str::as_bytes) == wrapped)
                .count()
        };
        let fill = |bench: &Bench| {
            let scope = Scope::new(&bench.tenant.namespace, "").unwrap();
            bench.create_sources(1000, &|| {
                public.seal(&scope, &Plaintext::new(VALUE)).unwrap().to_string()
            })
        };
        let before = unwraps();
        let Race { ours, bare, .. } =
            race(|bench| Server::start(&mut with_key(bench.controller_command())), fill, |_| ());
        [ours, bare, ours / bare, (unwraps() - before) as f64]
    });
    let unwraps = unwraps.highest();
    let measured =
        format!("unwraps: {unwraps}; {ours:.2} s against {theirs:.2} s: {}", ratio.times());
    row(
        "1,000 sealed with one public key, behind a KMS that takes 20 ms",
        measured,
        "1 unwrap; 1.5×",
        unwraps == 1.0 && ratio.median() <= 1.5,
    );
}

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
