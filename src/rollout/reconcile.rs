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
use super::decide::trial::{Judge, Trial, next_look};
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
    judge: Judge,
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
        let trial = self.state.history.latest(spec, &key).trial.filter(|trial| {
            !spec.is_released() && trial.counts(progress, |source| sources.contains_key(source))
        });
        let mut trial = self.judge(trial).await;

        let faults_digest = self.faults.digest(&digester);
        let observed = Observed { spec, key, sources, faults_digest, trial: trial.clone() };
        let started = format!("{:.3}", Timestamp::now());
        let (now, refusals, mut has_asked) = (Instant::now(), self.state.refusals, false);
        let ask = |changed: &[String], next: &mut Option<Trial>| {
            let Some(stages) = &context.stages else { return Verdict::Go };
            let changes = changed.iter().filter_map(|name| versions.get(name).cloned()).collect();
            let request =
                Request::new(changes, changed, next.as_ref(), progress.can_go_first(spec));
            let request = request.released(spec.is_released()).refused(refusals);
            let verdict = stages.with_board(|board| board.ask(id, request, next, &started, now));
            (has_asked, trial) = (true, next.clone());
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
            self.write(write, &started).await;
        }
        let look = trial.filter(Trial::is_open).map(|trial| next_look(&trial, progress));
        decision.wait.into_iter().chain(look).min()
    }

    /// Brings the outcome of an open trial up to date.
    async fn judge(&mut self, trial: Option<Trial>) -> Option<Trial> {
        let (mut trial, staging) = (trial?, self.context.stages.as_ref()?.staging);
        if trial.is_open() {
            let Workload { spec, progress, .. } = self.workload;
            let pods = self.context.count_pods(spec, progress, &trial.started).await;
            let pods = pods.map_err(|failure| self.faults.add_failure(failure)).ok();
            trial.outcome = self.state.judge.outcome(
                &trial,
                progress,
                pods.as_ref(),
                staging,
                Timestamp::now(),
            );
        }
        Some(trial)
    }

    async fn write(&mut self, Write { record, changed, ends_release }: Write, started: &str) {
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
        let before = Record::parse(self.workload.spec.record()).unwrap_or_default();
        let waiting = self.context.stages.as_ref().zip(record.trial.as_ref());
        let waiting =
            waiting.map_or(0, |(stages, trial)| stages.with_board(|it| it.waiting_for(trial)));
        let mut events = notes::of_write(self.id, &before, &record, waiting);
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
