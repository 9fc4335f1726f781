//! One reconcile of one workload: read, decide, and write.

use std::time::Duration;

use k8s_openapi::jiff::Timestamp;
use serde_json::{Value, json};
use tokio::time::Instant;

use super::context::{Context, Sources};
use super::decide::faults::Faults;
use super::decide::notes;
use super::decide::record::Record;
use super::decide::restart::{History, Observed, Write};
use super::decide::spec::{RECORD, RELEASE, RESTARTED_AT, RestartConfig, WorkloadId};
use super::decide::stage::{Request, Verdict};
use super::decide::trial::{Trial, TrialMonitor, next_look};
use super::outbox::Outbox;
use super::workload::{Workload, WorkloadKind};
use crate::cluster::events::Event;
use crate::cluster::{ApiError, Watched};
use crate::runtime::Store;

/// What is remembered of a workload between reconciles.
#[derive(Default, PartialEq)]
pub struct State {
    pub history: History,
    pub outbox: Outbox,
    pub retries: u32,
    monitor: TrialMonitor,
    /// The patches in a row that have failed, other than by a conflict.
    refusals: u32,
}

pub struct Reconcile<'a, K> {
    pub context: &'a Context,
    pub store: &'a Store<Workload<K>>,
    pub id: &'a WorkloadId,
    pub workload: &'a Workload<K>,
    pub state: &'a mut State,
    pub faults: &'a mut Faults,
}

impl<K: WorkloadKind> Reconcile<'_, K> {
    /// Returns the time until the next look, if a restart or a trial needs one.
    pub async fn run(&mut self, config: &RestartConfig) -> Option<Duration> {
        let Self { context, id, workload: Workload { spec, progress, .. }, .. } = *self;
        let digester = context.key.get(&context.cluster).await;
        let digester = digester.map_err(|failure| self.faults.add_failure(failure)).ok()?;
        for annotation in &config.invalid_annotations {
            let note = format!(
                "The annotation {annotation} takes NAME or NAMESPACE/NAME, with commas between."
            );
            self.faults.add("InvalidAnnotation", note);
        }
        let Sources { observations: sources, versions } =
            context.observe_sources(spec, config, &digester, self.faults).await;
        let key = digester.digest([spec.uid.as_bytes()]);
        let latest = self.state.history.latest(spec, &key);
        let is_released = self.state.history.is_released(spec);
        let announced = self.state.history.announced(spec, &latest);
        let trial = latest.trial.clone().filter(|trial| {
            !is_released && trial.counts(progress, |source| sources.contains_key(source))
        });
        let mut trial = self.judge(trial).await;
        if let Some(reverted) = self.state.history.reverted(&latest, &sources)
            && self.has_started_since(&reverted.since).await
        {
            self.state.history.mix(latest, &reverted);
        }

        let faults_digest = self.faults.digest(&digester);
        let started = format!("{:.3}", Timestamp::now());
        let observed =
            Observed { spec, key, sources, faults_digest, trial: trial.clone(), time: &started };
        let now = Instant::now();
        let refusals = self.state.refusals;
        let mut has_asked = false;
        let ask = |changed: &[String], next: &mut Option<Trial>| {
            let Some(stages) = &context.stages else { return Verdict::Go };
            let changes = changed.iter().filter_map(|name| versions.get(name).cloned()).collect();
            let request = Request::new(changes, changed, next, progress.fitness(spec));
            let request = request.released(is_released).refused(refusals);
            let verdict = stages.with_board(|board| board.ask(id, request, next, &started, now));
            has_asked = true;
            trial.clone_from(next);
            verdict
        };
        let decision = self.state.history.decide(observed, context.settings.delay, now, ask);
        if let Some(stages) = context.stages.as_ref().filter(|_| !has_asked) {
            stages.with_board(|board| board.report(id, trial.as_ref()));
        }

        if decision.faults_are_known {
            self.state.outbox.reported.extend(self.faults.events.iter().cloned());
        }
        if decision.wait.is_some() {
            let (namespace, name) = (&id.id.namespace, &id.id.name);
            tracing::debug!(namespace, name, "A restart is waiting.");
        }
        if let Some(write) = decision.write {
            self.write(write, &announced, &started).await;
        }
        let look = trial.filter(Trial::is_open).map(|trial| next_look(&trial, progress));
        decision.wait.into_iter().chain(look).min()
    }

    /// Brings the outcome of an open trial up to date.
    async fn judge(&mut self, trial: Option<Trial>) -> Option<Trial> {
        let staging = self.context.stages.as_ref()?.staging;
        let mut trial = trial?;
        if trial.is_open() {
            let Workload { spec, progress, .. } = self.workload;
            let pods = self.context.count_pods(spec, progress, &trial.started).await;
            let pods = pods.map_err(|failure| self.faults.add_failure(failure)).ok();
            trial.outcome = self.state.monitor.outcome(
                &trial,
                progress,
                pods.as_ref(),
                staging,
                Timestamp::now(),
            );
        }
        Some(trial)
    }

    /// Whether a container may have started after `time`. Only staged restarts may list pods.
    async fn has_started_since(&self, time: &str) -> bool {
        let Workload { spec, progress, .. } = self.workload;
        if self.context.stages.is_none() || progress.desired == 0 {
            return false;
        }
        let pods = self.context.count_pods(spec, progress, time).await;
        pods.map_or(true, |pods| pods.last_start > time.parse().ok())
    }

    async fn write(&mut self, write: Write, announced: &Record, started: &str) {
        let Write { record, changed, ends_release } = write;
        // One patch does both, so that a crash can neither lose a restart nor repeat one.
        let mut patch = json!({"metadata": {"annotations": {RECORD: json!(record).to_string()}}});
        if !changed.is_empty() {
            patch["spec"]["template"]["metadata"]["annotations"][RESTARTED_AT] = json!(started);
        }
        if ends_release {
            patch["metadata"]["annotations"][RELEASE] = Value::Null;
        }
        if !self.patch(patch).await {
            return;
        }
        let waiting = self.context.stages.as_ref().zip(record.trial.as_ref());
        let waiting =
            waiting.map_or(0, |(stages, trial)| stages.with_board(|it| it.waiting_for(trial)));
        let mut events = notes::of_write(self.id, announced, &record, waiting);
        events.extend((!changed.is_empty()).then(|| self.count_restart(&changed)));
        events.into_iter().for_each(|event| self.state.outbox.announce(self.id, event));
        self.state.history.confirm(record);
    }

    fn count_restart(&self, changed: &[String]) -> Event {
        let (reason, what) = if self.workload.spec.is_paused {
            ("RestartPending", "It restarts once it is resumed, or its pods are deleted")
        } else {
            self.context.metrics.restart(K::KIND);
            ("Restarted", "Restarted")
        };
        Event::normal(reason, format!("{what}, because this changed: {}.", changed.join(", ")))
    }

    /// Returns whether it was written.
    pub async fn patch(&mut self, patch: Value) -> bool {
        let cluster = &self.context.cluster;
        match cluster.patch(self.workload, patch).await {
            Ok(written) => {
                self.store.remember(written);
                self.state.refusals = 0;
                return true;
            }
            Err(ApiError::Stale | ApiError::NotFound | ApiError::NotLeader) => {
                self.faults.need_retry = true
            }
            Err(error) => {
                self.state.refusals = self.state.refusals.saturating_add(1);
                let action = format!("patch {}", self.id);
                let needed = [Workload::<K>::RESOURCE.permission("patch", &self.id.id.namespace)];
                self.faults.add_failure(cluster.diagnose(&action, &error, &needed).await);
            }
        }
        false
    }
}
