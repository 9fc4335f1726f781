//! The decisions, wired as the controller wires them, in front of the model of Kubernetes.

use std::collections::{BTreeMap, BTreeSet};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::sync::LazyLock;
use std::time::Duration;

use k8s_openapi::jiff::Timestamp;
use serde_json::json;
use tokio::time::Instant;

use super::cluster::{Values, Workload, is_bad};
use crate::resource::changed::KeyChange;
use crate::rollout::decide::debounce::Now;
use crate::rollout::decide::faults::Faults;
use crate::rollout::decide::fixtures::{digester, found, workload};
use crate::rollout::decide::history::History;
use crate::rollout::decide::record::{Observation, Record, observe};
use crate::rollout::decide::reports::Reports;
use crate::rollout::decide::restart::{Observed, PodList, Write, decide};
use crate::rollout::decide::risk::Risk;
use crate::rollout::decide::source::{Carrier, Followed, Sources};
use crate::rollout::decide::spec::{ORDER, RECORD, WorkloadId, WorkloadSpec};
use crate::rollout::decide::stage::Board;
use crate::rollout::decide::trial::{Change, Staging, Trial};
use crate::rollout::decide::uses::{Kind, Source, Use};
use crate::types::object_id::ObjectId;

pub const SOURCES: usize = 2;
pub const VALUES: u32 = 8;
const SECOND: Duration = Duration::from_secs(1);
const DELAY: Duration = Duration::from_secs(2);

static OBSERVATIONS: LazyLock<Vec<Observation>> = LazyLock::new(|| {
    let source = Source { kind: Kind::Secret, id: ObjectId::new("shop", "db") };
    let used = Use { all_keys: true, ..Use::default() };
    let lookups = (0..VALUES).map(|value| found(&[("a", &value.to_string())]));
    lookups
        .map(|it| observe(&digester(), "", &source, &used, &it, &mut Faults::default()))
        .collect()
});

pub struct App {
    pub id: WorkloadId,
    pub workload: Workload,
    pub spec: WorkloadSpec,
    sources: Vec<usize>,
    /// The app reads copies, which come a second late, and go if consent does.
    pub has_copies: bool,
    /// See [`Change::keys`].
    pub keys: &'static str,
    pub history: History,
    /// Only an event or a timer starts a reconcile, so a lost wake-up leaves it behind.
    wake: Option<Instant>,
}

/// Each source's value, and when it was written.
type Secrets = [(u32, Timestamp); SOURCES];

pub struct World {
    pub apps: Vec<App>,
    pub now: Now,
    secrets: Secrets,
    copies: Option<Secrets>,
    pub has_consent: bool,
    /// `None` while no controller runs.
    leader: Option<(Board, Reports)>,
    staging: Staging,
    /// How many of 100 patches meet a conflict.
    pub conflicts: u8,
    pub random: fastrand::Rng,
    /// The names of the apps that have restarted, with a space after each second that had any.
    restarts: String,
    /// By source and value, the apps that the controller has restarted onto it.
    exposed: BTreeMap<(usize, u32), BTreeSet<WorkloadId>>,
}

impl World {
    /// Each word is an app with two pods, named a, b, c… It has the digits of its sources, and letters:
    /// `c` reads copies, `r` recreates, `u` fails with no crash, `f` goes first and `l` last.
    pub fn new(batch: usize, apps: &str) -> Self {
        let app = |(name, word): (char, &str)| {
            let mut app = App {
                id: WorkloadId { kind: "Deployment", id: ObjectId::new("shop", &name.to_string()) },
                workload: Workload::default(),
                spec: workload(json!({}), json!({})),
                sources: word.chars().filter_map(|it| Some(it.to_digit(10)? as usize)).collect(),
                has_copies: word.contains('c'),
                keys: "",
                history: History::default(),
                wake: None,
            };
            app.workload.replicas = 2;
            (app.workload.recreates, app.workload.crashes) =
                (word.contains('r'), !word.contains('u'));
            let orders = ["first", "last"].into_iter().filter(|it| word.contains(&it[..1]));
            app.spec.annotations.extend(orders.map(|order| (ORDER.into(), order.into())));
            app
        };
        // Half a second off, since Kubernetes cuts its times to whole ones.
        let time = Timestamp::from_millisecond(1_000_500).unwrap();
        let secrets = [(0, time); SOURCES];
        let mut world = Self {
            apps: ('a'..).zip(apps.split(' ')).map(app).collect(),
            now: Now { instant: Instant::now(), time },
            secrets,
            copies: Some(secrets),
            has_consent: true,
            leader: None,
            staging: Staging { batch, soak: 3 * SECOND, timeout: 15 * SECOND },
            conflicts: 0,
            random: fastrand::Rng::with_seed(0),
            restarts: String::new(),
            exposed: BTreeMap::new(),
        };
        world.elect();
        world.run(4);
        world
    }

    /// The controller writes the Secret, so one must be running.
    pub fn set(&mut self, source: usize, value: u32) {
        if self.leader.is_some() && self.secrets[source].0 != value {
            self.secrets[source] = (value, self.now.time);
            self.exposed.remove(&(source, value));
            self.wake_where(|app| !app.has_copies && app.sources.contains(&source));
        }
    }

    pub fn value(&self, source: usize) -> u32 {
        self.secrets[source].0
    }

    pub fn release(&mut self, index: usize) {
        self.apps[index].workload.template.image += 1;
        self.apps[index].wake = Some(self.now.instant);
    }

    pub fn scale(&mut self, index: usize, replicas: usize) {
        let app = &mut self.apps[index];
        app.workload.replicas = replicas;
        // Its failure goes with its pods, and the next one tries.
        self.exposed.values_mut().for_each(|all| all.retain(|id| replicas > 0 || *id != app.id));
        if replicas == 0 {
            self.run(4);
        }
    }

    pub fn evict(&mut self, index: usize) {
        self.apps[index].workload.pods.pop();
    }

    pub fn lose_leader(&mut self) {
        self.leader = None;
    }

    pub fn elect(&mut self) {
        self.leader = Some((Board::new(self.staging), Reports::default()));
        self.apps.iter_mut().for_each(|app| app.history = History::default());
        // The first reconciles come before the workloads of all kinds are listed.
        (0..self.apps.len()).for_each(|index| self.reconcile(index));
        let trials = self.apps.iter().filter_map(|it| Some((it.id.clone(), it.record().trial?)));
        self.leader.as_mut().unwrap().0.seed(trials);
    }

    pub fn run(&mut self, seconds: u32) {
        for _ in 0..seconds {
            for _ in 0..3 {
                let woken = self.leader.as_mut().map(|(board, _)| board.update(self.now.instant));
                let Some(woken) = woken else { break };
                self.wake_where(|app| woken.contains(&app.id));
                for index in (0..self.apps.len()).rev() {
                    if self.apps[index].wake.is_some_and(|wake| wake <= self.now.instant) {
                        self.reconcile(index);
                    }
                }
            }
            self.restarts.push(' ');
            self.now = Now { instant: self.now.instant + SECOND, time: self.now.time + SECOND };
            for index in 0..self.apps.len() {
                let values = self.values_for(&self.apps[index]);
                self.apps[index].workload.step(values.as_ref(), self.now.time);
            }
            self.copy();
        }
    }

    /// Runs until nothing moves. Gives the restarts since the last call, with a space between waves.
    pub fn settle(&mut self) -> String {
        if self.leader.is_none() {
            self.elect();
        }
        let state = |world: &Self| Vec::from_iter(world.apps.iter().map(|it| it.record().revision));
        for round in 0.. {
            assert!(round < 20, "it never comes to rest");
            let before = state(self);
            self.run(20);
            if state(self) == before {
                break;
            }
        }
        std::mem::take(&mut self.restarts).split_whitespace().collect::<Vec<_>>().join(" ")
    }

    /// `None` while its Secrets are missing.
    pub fn values_for(&self, app: &App) -> Option<Values> {
        let secrets = if app.has_copies { self.copies? } else { self.secrets };
        Some(app.sources.iter().map(|source| (*source, secrets[*source].0)).collect())
    }

    pub fn held(&self) -> String {
        self.apps.iter().filter(|it| it.record().held.is_some()).map(|it| &*it.id.id.name).collect()
    }

    /// The apps that the KamusSecret of `source` would name as failed.
    pub fn failed_on(&self, source: usize) -> String {
        let standing = self.leader.as_ref().unwrap().1.standing(&kamus_secret(source));
        let failed = standing.reports.into_iter().filter_map(|report| report.failure);
        BTreeSet::from_iter(failed.map(|it| it.workload.id.name.to_string())).into_iter().collect()
    }

    fn copy(&mut self) {
        let old = self.copies;
        if self.leader.is_some() {
            let copy = |source: usize| {
                let (value, _) = self.secrets[source];
                old.map(|copies| copies[source])
                    .filter(|(copied, _)| *copied == value)
                    .unwrap_or((value, self.now.time))
            };
            self.copies = self.has_consent.then(|| std::array::from_fn(copy));
        }
        // An app that cannot start a pod cannot end its trial, so the next one tries.
        for app in self.apps.iter().filter(|app| app.has_copies && self.copies.is_none()) {
            self.exposed.values_mut().for_each(|all| all.retain(|id| *id != app.id));
        }
        if self.copies != old {
            self.wake_where(|app| app.has_copies);
        }
    }

    fn wake_where(&mut self, test: impl Fn(&App) -> bool) {
        let now = self.now.instant;
        self.apps.iter_mut().filter(|app| test(app)).for_each(|app| app.wake = Some(now));
    }

    fn sources_of(&self, app: &App) -> Sources {
        let secrets = if app.has_copies { self.copies } else { Some(self.secrets) };
        let follow = |source: usize| {
            let Some((value, time)) = secrets.map(|it| it[source]) else {
                let change = Change { version: String::new(), keys: String::new() };
                let (observation, version) = (Observation::Blocking, ("gone".into(), change));
                return Followed { observation, version, last_change: None, made_by: Vec::new() };
            };
            let id = kamus_secret(source);
            Followed {
                observation: OBSERVATIONS[value as usize].clone(),
                version: (
                    source.to_string(),
                    Change { version: value.to_string(), keys: app.keys.into() },
                ),
                last_change: Some(KeyChange { time, is_certain: true }),
                made_by: vec![Carrier {
                    kamus_secret: id.clone(),
                    secret: id,
                    resource_version: String::new(),
                }],
            }
        };
        app.sources.iter().map(|source| (source.to_string(), follow(*source))).collect()
    }

    fn reconcile(&mut self, index: usize) {
        // Each reconcile has its own moment, so that the order of events within a second shows.
        self.now.time += Duration::from_micros(10);
        let (sources, values) =
            (&self.sources_of(&self.apps[index]), self.values_for(&self.apps[index]));
        let (app, (board, reports)) = (&mut self.apps[index], self.leader.as_mut().unwrap());
        app.hash_template();
        let strategy = if app.workload.recreates { "Recreate" } else { "" };
        let mut progress = app.workload.progress();
        progress.risk = Risk::of(&json!({"strategy": {"type": strategy}}), progress.desired);
        let pods: Vec<_> = app.workload.pods.iter().map(|it| it.pod.clone()).collect();
        let observed = Observed {
            id: &app.id,
            spec: &app.spec,
            progress: &progress,
            key: "key",
            sources,
            faults_digest: Some(String::new()),
            pods: if app.history.needs_pods { PodList::Read(&pods) } else { PodList::NotRead },
            now: self.now,
        };
        let decision = decide(&mut app.history, &observed, DELAY, board);
        reports.set(&app.id, decision.reports);
        // A look is at least as frequent as the model's seconds allow.
        app.wake = decision.wait.map(|wait| self.now.instant + SECOND * wait.as_secs() as u32);
        let Some(Write { record, restart, .. }) = decision.write else { return };
        app.wake = Some(self.now.instant);
        if self.random.u8(..100) < self.conflicts {
            return;
        }
        if let Some(restart) = restart {
            app.workload.template.restarted_at = restart.at.parse().ok();
            app.hash_template();
            self.restarts += &app.id.id.name;
            let Record { sources: had, trial, .. } = app.record();
            // After two bad values, an app that is down already may have to go before the other.
            let is_down = trial.as_ref().is_some_and(Trial::has_failed);
            let tried = trial.map(|it| it.changes).unwrap_or_default();
            let is_new = |source: usize| {
                let name = &source.to_string();
                had.get(name) != record.sources.get(name)
                    && tried.get(name) != Some(&sources[name].version.1)
            };
            for (source, value) in values.expect("no pod could start") {
                if is_bad(value) && is_new(source) && progress.desired > 0 && self.staging.batch > 0
                {
                    let exposed = self.exposed.entry((source, value)).or_default();
                    exposed.insert(app.id.clone());
                    assert!(
                        exposed.len() == 1 || is_down,
                        "{value} of {source} has restarted {exposed:?}"
                    );
                }
            }
        }
        app.spec.annotations.insert(RECORD.into(), serde_json::to_string(&record).unwrap());
        app.history.confirm(record, app.spec.template_hash);
    }
}

impl App {
    pub fn record(&self) -> Record {
        Record::parse(self.spec.record()).unwrap_or_default()
    }

    fn hash_template(&mut self) {
        let hasher = BuildHasherDefault::<DefaultHasher>::default();
        self.spec.template_hash = hasher.hash_one(self.workload.template);
    }
}

fn kamus_secret(source: usize) -> ObjectId {
    ObjectId::new("shop", &source.to_string())
}
