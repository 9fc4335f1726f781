//! A first sync and a restart, against the API server's own speed.

use std::time::Duration;

use kamus::cipher::encrypt_to;
use kamus::envelope::{PublicKey, PublicKeys};
use kamus::types::scope::Scope;
use kamus::types::secret::Plaintext;
use serde_json::{Value, json};

use crate::cluster::{Bench, VALUE, wait_synced};
use crate::figure::{Figure, rounds};
use crate::support::fake::{Answer, Fake};
use crate::support::{Key, Runner, Server, kamus};
use crate::{ROUNDS, plot, row, seconds};

/// Seconds from its start until all are ready, and its peak memory.
pub fn sync_all(start: impl FnOnce() -> Server, count: usize) -> [f64; 2] {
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
    let before = bench.writes();
    let mut controller = bench.controller(&[]);
    wait_synced(&controller, count);
    // Its sample follows a pause of a second.
    std::thread::sleep(Duration::from_secs(3));
    let kms_calls = controller.metric(&["kamus_kms_calls_total"]);
    let memory = controller.peak_kib() as f64 / 1024.0;
    controller.stop();
    Restart { writes: (bench.writes() - before) as f64, kms_calls, memory }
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
        "1.1×",
        ratio.median() <= 1.1,
    );

    let large = figure(|round| round.large.ours);
    let bare = figure(|round| round.large.bare);
    let ratio = figure(|round| round.large.ours / round.large.bare);
    row(
        "10,000, against a bare client",
        format!("{large:.1} s against {bare:.1} s: {}", ratio.times()),
        "1.2×",
        ratio.median() <= 1.2,
    );
    behind_a_slow_kms(1, "1,000 sealed with one public key, behind a KMS that takes 20 ms");
    behind_a_slow_kms(3, "The same, with three recipients");

    let idle = figure(|round| round.small.idle_memory).median();
    let memory = figure(|round| round.small.memory).median();
    let large_memory = figure(|round| round.large.memory.max(round.restart.memory)).median();
    row(
        "Peak memory: idle, at 1,000, at 10,000",
        format!("{idle:.1}, {memory:.1} and {large_memory:.1} MiB"),
        "20, 30 and 64 MiB",
        idle <= 20.0 && memory <= 30.0 && large_memory <= 64.0,
    );

    let writes = figure(|round| round.restart.writes).highest();
    let kms_calls = figure(|round| round.restart.kms_calls).highest();
    row(
        "A restart with 10,000 synced, apart from the Lease",
        format!("writes: {writes}; KMS calls: {kms_calls}"),
        "0 writes; no call per object",
        writes == 0.0 && kms_calls <= 2.0,
    );

    let middle = figure(|round| round.middle.ours).median();
    let middle_memory = figure(|round| round.middle.memory).median();
    plot::draw(
        &[(1000.0, small.median()), (3000.0, middle), (10_000.0, large.median())],
        &[(0.0, idle), (1000.0, memory), (3000.0, middle_memory), (10_000.0, large_memory)],
    );
}

/// One of the recipients is the controller's.
fn behind_a_slow_kms(recipients: usize, work: &str) {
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
        let other = |_| Key::new().kamus("public-key").run().ok().parse().unwrap();
        let keys = PublicKeys::new((1..recipients).map(other).chain([public.clone()])).unwrap();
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
                encrypt_to(&keys, &(&scope).into(), &Plaintext::new(VALUE)).unwrap().to_string()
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
    row(work, measured, "1 unwrap; 1.5×", unwraps == 1.0 && ratio.median() <= 1.5);
}
