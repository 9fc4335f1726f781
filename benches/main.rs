//! The measurements of `docs/performance.md`. Each ratio is taken side by side, and is a median.

mod apis;
mod cluster;
mod commands;
mod figure;
mod limits;
mod plot;
#[allow(dead_code, reason = "it is shared with the pod tests, which use all of it")]
#[path = "../tests/pods/release.rs"]
mod release;
mod restarts;
mod roots;
mod running;
#[allow(dead_code, unused_imports, reason = "it is shared with the tests, which use all of it")]
#[path = "../tests/support/mod.rs"]
mod support;
mod sync;

use std::time::Instant;

const ROUNDS: usize = 5;

fn main() {
    // `default_pod` runs this program again, beside the node.
    if std::env::var_os("KAMUS_NODE").is_some() {
        return limits::on_the_node();
    }
    let groups: [(&str, fn()); 18] = [
        ("sync", sync::new_objects),
        ("shapes", limits::shapes),
        ("pod", limits::default_pod),
        ("backlog", limits::edit_behind_a_backlog),
        ("rest", limits::at_rest),
        ("latency", running::latency),
        ("memory", running::beside_other_secrets),
        ("copies", running::copies),
        ("hold", restarts::hold),
        ("encrypt", apis::encrypt),
        ("decrypt", apis::decrypt),
        ("seal", commands::against_kubeseal),
        ("teams", commands::among_teams),
        ("files", commands::many_files),
        ("roots", roots::rendering),
        ("review", commands::against_check),
        ("import", commands::import),
        ("rotate", commands::against_sops),
    ];
    let chosen: Vec<_> =
        std::env::args().skip(1).filter(|argument| !argument.starts_with('-')).collect();
    assert!(
        chosen.iter().all(|name| groups.iter().any(|(group, _)| group == name)),
        "no such group"
    );
    println!("| Work | Measured | Goal | Met |\n|---|---|---|---|");
    for (_, measure) in
        groups.iter().filter(|(name, _)| chosen.is_empty() || chosen.iter().any(|one| one == name))
    {
        measure();
    }
}

fn row(work: &str, measured: String, goal: &str, is_met: bool) {
    println!("| {work} | {measured} | {goal} | {} |", if is_met { "yes" } else { "**no**" });
}

fn seconds(work: impl FnOnce()) -> f64 {
    let started = Instant::now();
    work();
    started.elapsed().as_secs_f64()
}
