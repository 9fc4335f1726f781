//! The controller with many objects: its memory, the chart's own limit, an edit behind them, and rest.

use std::process::Command;
use std::time::{Duration, Instant};

use kamus::cipher::encrypt_to;
use kamus::envelope::PublicKeys;
use kamus::types::scope::Scope;
use kamus::types::secret::Plaintext;
use serde_json::Value;

use crate::cluster::{Bench, VALUE, manifest_of, wait_synced};
use crate::figure::rounds;
use crate::release::{Release, process_of};
use crate::support::server::{CLIENT, peak_kib, sum_of};
use crate::support::{Runner, base64, repository, text};
use crate::sync::sync_all;
use crate::{ROUNDS, row, seconds};

const POD_OBJECTS: usize = 40_000;

pub fn shapes() {
    let peak = |count: usize, value: String| {
        let bench = Bench::new();
        let encrypt = bench.encrypter_of(value);
        let values = || (0..count).map(|key| (format!("key-{key}"), encrypt())).collect::<Value>();
        bench.create_all(
            (0..10_000).map(|number| manifest_of(&format!("db-{number}"), values())).collect(),
        );
        let [[_, first], [_, again]] = [(); 2].map(|()| sync_all(|| bench.controller(&[]), 10_000));
        first.max(again)
    };
    let many = peak(20, VALUE.into());
    let long = peak(2, "x".repeat(5000));
    row(
        "Peak memory at 10,000, with 20 short values each, and with two of 5 kB",
        format!("{many:.1} and {long:.1} MiB"),
        "64 MiB",
        many.max(long) <= 64.0,
    );
}

pub fn default_pod() {
    let mut node = Command::new(repository().join("scripts/node"));
    node.arg(env!("CARGO_BIN_EXE_kamus")).arg(std::env::current_exe().unwrap());
    assert!(node.status().unwrap().success());
}

pub fn on_the_node() {
    let release = Release::prepare("kamus");
    release.upgrade("--set encryptor.enabled=false,decryptor.enabled=false");
    let scale = |replicas: usize| {
        release
            .kubectl(&format!("scale deployment/kamus-controller -n kamus --replicas {replicas}"))
    };
    let stop = || {
        scale(0);
        release.kubectl("wait pods -n kamus --all --for=delete --timeout=2m");
    };
    let bench = Bench::on(release.tenant());
    stop();
    bench.create_sources(POD_OBJECTS, &bench.encrypter());

    let [first, again] = [(); 2].map(|()| {
        scale(1);
        let figures = watch_pod(&release);
        stop();
        figures
    });
    let describe = |figures: Option<[f64; 3]>| match figures {
        Some([time, peak, used]) => {
            format!("{time:.0} s, peak {peak:.0} MiB, {used:.0} MiB of heap")
        }
        None => "killed".into(),
    };
    row(
        "40,000 in the default pod: a first sync, and a restart",
        format!("{}; {}", describe(first), describe(again)),
        "All sync, within 128Mi",
        first.is_some() && again.is_some(),
    );
    // Deleting the CRD with all of these would take minutes, and the node is about to go.
    std::mem::forget(release);
}

/// The seconds until all are synced, the peak memory and the memory then in use. `None` after a kill.
fn watch_pod(release: &Release) -> Option<[f64; 3]> {
    let started = Instant::now();
    loop {
        std::thread::sleep(Duration::from_millis(500));
        let Some(pod) = release.pods("controller").pop() else { continue };
        if pod["status"]["containerStatuses"][0]["restartCount"].as_u64() > Some(0) {
            return None;
        }
        let Some(peak) = process_of(&pod).and_then(peak_kib) else { continue };
        let url = format!("http://{}:9999/metrics", text(&pod["status"]["podIP"]));
        let metrics = CLIENT.get(url).send().and_then(|reply| reply.text()).unwrap_or_default();
        if sum_of(&metrics, &["kamus_objects", "Synced"]) == POD_OBJECTS as f64 {
            let used = sum_of(&metrics, &["kamus_memory_used_bytes"]) / f64::from(1 << 20);
            return Some([started.elapsed().as_secs_f64(), peak as f64 / 1024.0, used]);
        }
    }
}

pub fn edit_behind_a_backlog() {
    let [edit, backlog, share] = rounds(ROUNDS, || {
        let bench = Bench::new();
        let tenant = &bench.tenant;
        let mut controller = bench.controller(&[]);
        tenant.synced("edited", &[("a", "1")]);
        controller.stop();
        bench.create_sources(4000, &bench.encrypter());
        let change = tenant.sealed(&[("a", "2")]);

        let started = Instant::now();
        let controller = bench.controller(&[]).ready();
        wait_synced(&controller, 100);
        let edit = seconds(|| {
            tenant.patch("kamussecrets/edited", change);
            while tenant.get("secrets/edited")["data"]["a"] != base64("2") {
                std::thread::sleep(Duration::from_millis(5));
            }
        });
        wait_synced(&controller, 4001);
        let backlog = started.elapsed().as_secs_f64();
        [edit, backlog, 100.0 * edit / backlog]
    });
    row(
        "An edit, while 4,000 of its namespace await their first sync",
        format!(
            "{edit:.2} s, and at most {:.2} s; {share:.1}% of their {backlog:.1} s",
            edit.highest()
        ),
        "0.5 s; 5%",
        edit.median() <= 0.5 && share.median() <= 5.0,
    );
}

/// An hour is shortened to ten seconds. There are more public keys than one round may open.
pub fn at_rest() {
    const HOUR: Duration = Duration::from_secs(10);
    let bench = Bench::new();
    let scope = Scope::new(&bench.tenant.namespace, "").unwrap();
    let public_key =
        |_| bench.tenant.key.kamus("public-key").run().ok().parse::<PublicKeys>().unwrap();
    let keys: Vec<_> = (0..100).map(public_key).collect();
    bench.create_sources(2000, &|| {
        encrypt_to(&keys[fastrand::usize(..100)], &(&scope).into(), &Plaintext::new(VALUE))
            .unwrap()
            .to_string()
    });
    sync_all(|| bench.controller(&[]), 2000);

    let writes = bench.writes();
    let controller = bench.controller(&["--sample-interval", "10s"]);
    wait_synced(&controller, 2000);
    let unwraps = || controller.metric(&["kamus_kms_calls_total", "unwrap"]);
    // Each count is taken half-way between two rounds.
    std::thread::sleep(HOUR * 3 / 2);
    let [each_hour] = rounds(ROUNDS, || {
        let before = unwraps();
        std::thread::sleep(HOUR);
        [unwraps() - before]
    });
    let (writes, most) = (bench.writes() - writes, each_hour.highest());
    row(
        "At rest, with 2,000 objects under 100 public keys",
        format!("writes: {writes}; unwraps an hour: {:.0} to {most:.0}", each_hour.percentile(0)),
        "0 writes; 32 unwraps",
        writes == 0 && most <= 32.0,
    );
}
