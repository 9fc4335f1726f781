//! The decisions against a model of a cluster, in which an odd value is bad. Every restart checks that
//! a bad value reaches at most one workload.

mod cluster;
mod world;

use std::collections::BTreeSet;

use rayon::prelude::*;

use self::cluster::is_bad;
use self::world::{SOURCES, VALUES, World};

const RUNS: u64 = 2000;

/// The promises that hold once nothing moves.
fn check_at_rest(world: &World) {
    let has_bad_value = |name: &str| {
        let app = world.apps.iter().find(|app| app.id.to_string() == name).unwrap();
        world.values_for(app).is_some_and(|values| values.into_values().any(is_bad))
    };
    for app in &world.apps {
        let Some(values) = world.values_for(app) else { continue };
        let is_red = values.keys().any(|source| !world.failed_on(*source).is_empty());
        if let Some(hold) = app.record().held {
            assert!(has_bad_value(&hold.by), "the hold of {} has outlived its cause", app.id);
            assert!(is_red, "held, but green");
        } else if !(is_red && has_bad_value(&app.id.to_string())) {
            let stale = app.workload.pods.iter().find(|pod| pod.values.as_ref() != Some(&values));
            assert!(stale.is_none(), "{} has {stale:?}, and {:?}", app.id, app.record());
        }
    }
}

fn random_history(seed: u64) -> bool {
    let mut random = fastrand::Rng::with_seed(seed);
    let shapes = ["0", "0", "0u", "0r", "0c", "0cu", "1", "01", "01u", "01c", "0f", "0l"];
    let apps = Vec::from_iter((0..4).map(|_| random.choice(shapes).unwrap())).join(" ");
    let mut world = World::new(random.usize(..4), &apps);
    (world.conflicts, world.random) = (10, random.fork());
    let mut earlier = [0; SOURCES];
    for _ in 0..16 {
        let (index, source) = (random.usize(..world.apps.len()), random.usize(..SOURCES));
        match random.u8(..14) {
            0..3 => {
                earlier[source] = world.value(source);
                world.set(source, random.u32(..VALUES));
            }
            3..5 => world.set(source, earlier[source]),
            5..7 => world.release(index),
            7 => world.scale(index, random.usize(..4)),
            8..11 => world.evict(index),
            11 => world.has_consent = random.bool(),
            12 => world.lose_leader(),
            _ => world.elect(),
        }
        world.run(random.choice([0, 0, 1, 1, 2, 4, 8]).unwrap());
    }
    world.settle();
    check_at_rest(&world);
    let has_hold = !world.held().is_empty();

    (0..SOURCES).for_each(|source| world.set(source, 2 * random.u32(..VALUES / 2)));
    world.settle();
    check_at_rest(&world);
    assert_eq!(world.held(), "");
    world.has_consent = true;
    world.settle();
    check_at_rest(&world);
    assert_eq!((world.held(), world.failed_on(0), world.failed_on(1)), Default::default());
    assert!(world.apps.iter().all(|app| app.record().trial.is_none_or(|trial| !trial.is_open())));
    has_hold
}

#[test]
fn random_histories_keep_the_promises_and_end_with_all_up_to_date() {
    let run = |seed| std::panic::catch_unwind(|| random_history(seed)).map_err(|_| seed);
    let ends: Result<BTreeSet<_>, _> = (0..RUNS).into_par_iter().map(run).collect();
    assert_eq!(ends, Ok([false, true].into()), "some end in a hold; an error is a seed that fails");
}

/// A bad value has reached the first of `apps`.
fn after_a_failure(apps: &str) -> World {
    let mut world = World::new(2, apps);
    world.set(0, 1);
    assert_eq!((world.settle(), world.failed_on(0)), ("a".into(), "a".into()));
    world
}

#[test]
fn the_least_risk_goes_first_and_then_a_batch_at_a_time() {
    let order = |apps| {
        let mut world = World::new(2, apps);
        world.set(0, 2);
        world.settle()
    };
    assert_eq!(order("0r 0c 0 0 1"), "b dc a");
    assert_eq!(order("0l 0 0rf 0"), "c db a");
}

#[test]
fn keys_that_nobody_has_tried_get_a_first_workload_of_their_own() {
    let mut world = World::new(3, "0 0 0 0 0");
    world.apps.iter_mut().zip(["x", "y", "z", "x", "y"]).for_each(|(app, keys)| app.keys = keys);
    world.set(0, 2);
    assert_eq!(world.settle(), "a db ec");
}

#[test]
fn a_fix_starts_with_the_one_that_failed_and_a_revert_restarts_only_that() {
    for (value, restarts) in [(2, "a cb"), (0, "a")] {
        let mut world = after_a_failure("0 0 0");
        assert_eq!(world.held(), "bc");
        world.elect();
        world.set(0, value);
        assert_eq!((world.settle(), world.held()), (restarts.into(), "".into()));
    }
}

#[test]
fn a_pod_that_read_a_reverted_value_restarts_at_once_even_under_a_new_leader() {
    let mut world = after_a_failure("0 0u 0u");
    world.evict(1);
    world.run(3);
    world.elect();
    world.set(0, 0);
    assert_eq!(world.settle(), "ba");
}

#[test]
fn with_no_batch_a_revert_within_the_delay_restarts_only_those_that_read_the_value() {
    let mut world = World::new(0, "0 0");
    world.run(5);
    world.evict(0);
    world.run(1);
    world.set(0, 2);
    world.run(1);
    world.set(0, 0);
    assert_eq!(world.settle(), "a");
}

#[test]
fn a_release_that_comes_with_a_value_is_its_trial() {
    for (lead, value, restarts, failed) in [(0, 1, "", "a"), (1, 1, "", "a"), (0, 2, "cb", "")] {
        let mut world = World::new(2, "0 0 0");
        // The release comes a moment after the value, or a second before it.
        if lead == 0 {
            world.set(0, value);
            world.run(1);
        }
        world.release(0);
        world.run(lead);
        world.set(0, value);
        assert_eq!((world.settle(), world.failed_on(0)), (restarts.into(), failed.into()));
    }
}

#[test]
fn a_release_that_only_some_pods_have_read_the_value_with_goes_first() {
    let mut world = World::new(2, "0 0 0");
    world.release(2);
    world.run(2);
    world.set(0, 2);
    assert_eq!(world.settle(), "c ba");
}

#[test]
fn workloads_that_are_not_healthy_still_go_one_at_a_time() {
    let mut world = World::new(5, "0 0 0");
    world.set(0, 1);
    for _ in 0..20 {
        (0..3).for_each(|index| world.evict(index));
        world.run(1);
    }
    assert_eq!(world.settle(), "a");
}

#[test]
fn a_failure_that_cannot_try_the_fix_holds_nobody() {
    let mut world = after_a_failure("0c 0");
    world.has_consent = false;
    world.run(3);
    assert_eq!(world.held(), "b");
    world.set(0, 2);
    assert_eq!((world.settle(), world.held()), ("b".into(), "".into()));
}

#[test]
fn one_that_was_paused_after_its_failure_lets_another_try_the_fix() {
    let mut world = after_a_failure("0 0");
    world.apps[0].spec.is_paused = true;
    world.set(0, 2);
    assert_eq!(world.settle(), "b a");
}

#[test]
fn one_whose_patch_is_refused_gives_up_the_first_place() {
    let mut world = World::new(1, "0 0");
    world.apps[0].history.refusals = 1;
    world.set(0, 2);
    assert_eq!(world.settle(), "b a");
}
