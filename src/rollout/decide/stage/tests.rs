//! The board against a model of a cluster, in which a workload fails while it runs a bad version.

use std::collections::BTreeSet;

use super::*;
use crate::rollout::decide::progress::Fitness;
use crate::rollout::decide::trial::{Change, Changes, Outcome};
use crate::types::object_id::ObjectId;

const SOURCES: usize = 2;

fn is_bad(version: u32) -> bool {
    version % 2 == 1
}

#[derive(Clone)]
struct App {
    id: WorkloadId,
    /// For each source that it uses, the version that its pods have.
    runs: BTreeMap<usize, u32>,
    /// It can never go first.
    is_paused: bool,
    /// See [`Change::keys`].
    keys: &'static str,
    trial: Option<Trial>,
    held_by: Option<WorkloadId>,
}

impl App {
    fn is_broken(&self) -> bool {
        self.runs.values().copied().any(is_bad)
    }
}

struct World {
    board: Board,
    versions: [u32; SOURCES],
    apps: Vec<App>,
    now: Instant,
    /// The names of those that have restarted, in order.
    restarts: String,
}

impl World {
    /// Each word is an app: the digits of its sources, and `p` if it is paused. Their names are a, b, c…
    fn new(batch: usize, apps: &str) -> Self {
        let app = |(name, word): (char, &str)| App {
            id: WorkloadId { kind: "Deployment", id: ObjectId::new("shop", &name.to_string()) },
            runs: word.chars().filter_map(|it| Some((it.to_digit(10)? as usize, 0))).collect(),
            is_paused: word.contains('p'),
            keys: "",
            trial: None,
            held_by: None,
        };
        let mut board = Board::new(Staging { batch, soak: Duration::ZERO, timeout: Duration::MAX });
        board.seed([]);
        let apps = ('a'..).zip(apps.split(' ')).map(app).collect();
        Self { board, versions: [0; SOURCES], apps, now: Instant::now(), restarts: String::new() }
    }

    fn changes(&self, app: &App) -> Changes {
        let stale = app.runs.iter().filter(|(source, runs)| self.versions[**source] != **runs);
        stale
            .map(|(source, _)| {
                (
                    source.to_string(),
                    Change { version: self.versions[*source].to_string(), keys: app.keys.into() },
                )
            })
            .collect()
    }

    fn reconcile(&mut self, index: usize) {
        let mut app = self.apps[index].clone();
        let changes = self.changes(&app);
        if changes.is_empty() {
            self.board.report(&app.id, app.trial.as_ref());
            self.apps[index].held_by = None;
            return;
        }
        let fitness = match (app.is_paused, app.is_broken()) {
            (true, _) => Fitness::Paused,
            (_, true) => Fitness::Unfit,
            _ => Fitness::Fit,
        };
        let request = Request::new(changes.clone(), &[], &mut app.trial, fitness);
        match self.board.ask(&app.id, request, &mut app.trial, "", self.now) {
            Verdict::Undecided => {}
            Verdict::Wait => app.held_by = None,
            Verdict::Held(by) => app.held_by = Some(by),
            Verdict::Go => {
                self.check_restart(&self.apps[index], &changes);
                app.runs.iter_mut().for_each(|(source, runs)| *runs = self.versions[*source]);
                app.held_by = None;
                self.restarts += &app.id.id.name;
            }
        }
        self.apps[index] = app;
    }

    /// The promises that hold at every restart. They look at the apps, and not at the board.
    fn check_restart(&self, app: &App, changes: &Changes) {
        let own = app.trial.as_ref().filter(|trial| trial.is_open());
        let is_retry = own.is_some_and(|trial| trial.touches(changes));
        let is_tried = is_retry || !app.is_paused && !app.is_broken() && own.is_none();
        for (source, version) in changes {
            let others = self.apps.iter().filter(|other| other.id != app.id);
            let trials = others.filter_map(|other| other.trial.as_ref());
            let on_source = trials.filter(|trial| trial.changes.contains_key(source));
            let on_version = on_source.clone().filter(|trial| trial.changes[source] == *version);
            assert!(!on_version.clone().any(Trial::has_failed), "past a failure of its version");
            assert!(is_retry || !on_source.clone().any(Trial::has_failed), "past a failure");
            let is_proven = on_version
                .clone()
                .chain(&app.trial)
                .any(|it| !it.is_open() && it.changes.get(source) == Some(version));
            let running = on_version.filter(|trial| trial.is_open()).count();
            let room = if is_proven { self.board.staging.batch } else { 1 };
            assert!(running < room || is_proven && !is_tried, "{running} are running already");
        }
    }

    fn judge(&mut self, index: usize) {
        let app = &mut self.apps[index];
        let outcome =
            if app.is_broken() { Outcome::Failed(String::new()) } else { Outcome::Passed };
        if let Some(trial) = app.trial.as_mut().filter(|trial| trial.is_open()) {
            trial.outcome = outcome;
            self.reconcile(index);
        }
    }

    /// Only those that the board wakes ask again, so a lost wake-up leaves one behind.
    fn tick(&mut self) {
        self.now += Duration::from_secs(1);
        for id in self.board.update(self.now) {
            let index = self.apps.iter().position(|app| app.id == id);
            index.into_iter().for_each(|index| self.reconcile(index));
        }
    }

    fn set(&mut self, source: usize, version: u32) {
        self.versions[source] = version;
        (0..self.apps.len()).for_each(|index| self.reconcile(index));
    }

    fn new_leader(&mut self) {
        self.board = Board::new(self.board.staging);
        // The first reconciles come before the workloads of all kinds are listed.
        (0..self.apps.len()).rev().for_each(|index| {
            self.reconcile(index);
            self.tick();
        });
        self.board.seed(self.apps.iter().filter_map(|it| Some((it.id.clone(), it.trial.clone()?))));
    }

    fn delete(&mut self, index: usize) {
        self.board.report(&self.apps.remove(index).id, None);
    }

    /// Runs until nothing moves. Gives the restarts since the last call, with a space after each wave.
    fn settle(&mut self) -> String {
        for _ in 0..80 {
            self.tick();
            self.restarts.push(' ');
            (0..self.apps.len()).for_each(|index| self.judge(index));
        }
        std::mem::take(&mut self.restarts).split_whitespace().collect::<Vec<_>>().join(" ")
    }

    fn held(&self) -> String {
        self.apps.iter().filter(|app| app.held_by.is_some()).map(|app| &*app.id.id.name).collect()
    }
}

#[test]
fn one_goes_first_and_then_a_batch_at_a_time() {
    let mut world = World::new(2, "0p 0 0 0 0 0 1");
    world.set(0, 2);
    assert_eq!(world.settle(), "b cda ef");
}

#[test]
fn a_failure_holds_the_rest_until_a_fix_which_starts_with_the_one_that_failed() {
    let mut world = World::new(2, "0 0 0 0p 1");
    world.apps[0].is_paused = true;
    world.set(0, 1);
    assert_eq!((world.settle(), world.held()), ("b".into(), "acd".into()));
    world.apps[0].is_paused = false;
    world.new_leader();
    world.set(1, 2);
    assert_eq!(world.settle(), "e");
    world.set(0, 2);
    assert_eq!((world.settle(), world.held()), ("b acd".into(), "".into()));
}

#[test]
fn keys_that_nobody_has_tried_get_a_first_workload_of_their_own() {
    let mut world = World::new(3, "0 0 0 0 0");
    world.apps.iter_mut().zip(["x", "y", "y", "x", "y"]).for_each(|(app, keys)| app.keys = keys);
    world.set(0, 2);
    assert_eq!(world.settle(), "a bd ce");
}

#[test]
fn a_revert_restarts_only_the_one_that_failed() {
    let mut world = World::new(2, "0 0 0");
    world.set(0, 1);
    world.settle();
    world.set(0, 0);
    assert_eq!((world.settle(), world.held()), ("a".into(), "".into()));
}

#[test]
fn one_that_was_paused_after_its_failure_lets_another_try_the_fix() {
    let mut world = World::new(2, "0 0");
    world.set(0, 1);
    world.settle();
    world.apps[0].is_paused = true;
    world.set(0, 2);
    assert_eq!(world.settle(), "b a");
}

#[test]
fn without_a_healthy_workload_all_go_after_a_wait() {
    let mut world = World::new(1, "0p 0p");
    world.set(0, 1);
    world.tick();
    assert_eq!(world.restarts, "");
    assert_eq!(world.settle(), "ab");
}

#[test]
fn one_whose_patch_is_refused_gives_up_the_first_place() {
    let mut world = World::new(1, "0 0");
    world.set(0, 2);
    let request =
        Request::new(world.changes(&world.apps[0]), &[], &mut None, Fitness::Fit).refused(1);
    world.board.ask(&world.apps[0].id, request, &mut None, "", world.now);
    world.tick();
    assert_eq!(world.restarts, "b");
}

#[test]
fn random_histories_keep_the_promises_and_end_with_all_up_to_date() {
    let mut ends = BTreeSet::new();
    for seed in 0..500 {
        println!("seed {seed}");
        let mut random = fastrand::Rng::with_seed(seed);
        let shapes =
            (0..8).map(|_| random.choice(["0", "0", "1", "01", "01", "0p", "01p"]).unwrap());
        let shapes: Vec<_> = shapes.collect();
        let mut world = World::new(random.usize(1..4), &shapes.join(" "));
        for _ in 0..100 {
            let index = random.usize(..world.apps.len());
            match random.u8(..40) {
                0..4 => world.set(random.usize(..SOURCES), random.u32(..6)),
                4 => world.new_leader(),
                5 if world.apps.len() > 3 => world.delete(index),
                6..12 => world.reconcile(index),
                12..28 => world.judge(index),
                _ => world.tick(),
            }
        }
        world.settle();
        // At rest, whoever is out of date names a workload that is really broken.
        for app in world.apps.iter().filter(|app| !world.changes(app).is_empty()) {
            let holder = world.apps.iter().find(|it| Some(&it.id) == app.held_by.as_ref());
            assert!(holder.is_some_and(App::is_broken), "{} is stuck", app.id);
        }
        ends.insert(world.held().is_empty());

        (0..SOURCES).for_each(|source| world.set(source, 2 * random.u32(..4)));
        world.settle();
        assert!(
            world.apps.iter().all(|app| world.changes(app).is_empty() && app.held_by.is_none())
        );
        assert_eq!(world.board.counts().map(|(_, count)| count), [0; 4]);
    }
    assert_eq!(ends.len(), 2, "some histories end in a hold, and some don't");
}
