//! One reconcile of one workload: read, decide, and write.

use std::time::Duration;

use k8s_openapi::jiff::Timestamp;
use serde_json::{Value, json};
use tokio::time::Instant;

use super::context::Context;
use super::decide::debounce::Now;
use super::decide::faults::Faults;
use super::decide::history::History;
use super::decide::notes;
use super::decide::record::Record;
use super::decide::restart::{Observed, PodList, Write, decide};
use super::decide::source::Sources;
use super::decide::spec::{RECORD, RELEASE, RESTARTED_AT, RestartConfig, WorkloadId};
use super::workload::{Workload, WorkloadKind};
use crate::cluster::events::Event;
use crate::cluster::outbox::Outbox;
use crate::cluster::{ApiError, Watched};
use crate::runtime::Store;

/// What is remembered of a workload between reconciles.
#[derive(Default, PartialEq)]
pub struct State {
    pub history: History,
    pub outbox: Outbox,
    /// The faults that were announced, although the record may not say so yet.
    known_faults: Vec<Event>,
    pub retries: u32,
}

impl State {
    /// Announces those of `faults` that the last reconcile didn't have.
    pub fn announce_faults(&mut self, about: &WorkloadId, faults: &[Event]) {
        let known = std::mem::replace(&mut self.known_faults, faults.into());
        let new = faults.iter().filter(|event| !known.contains(event));
        new.for_each(|event| self.announce(about, event.clone()));
    }

    fn announce(&mut self, about: &WorkloadId, event: Event) {
        let (kind, namespace, name) = (about.kind, &about.id.namespace, &about.id.name);
        if event.is_warning() {
            tracing::warn!(kind, namespace, name, reason = event.reason, "{}", event.note);
        } else {
            tracing::info!(kind, namespace, name, reason = event.reason, "{}", event.note);
        }
        self.outbox.add(None, event);
    }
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
        let runner = context.runner_of(id).filter(|_| progress.desired == 0);
        let (owner, progress) =
            runner.as_ref().map_or((spec, progress), |it| (&it.spec, &it.progress));
        let digester = context.key.get(&context.cluster).await;
        let digester = digester.map_err(|failure| self.faults.add_failure(failure)).ok()?;
        for annotation in &config.invalid_annotations {
            let note = format!(
                "The annotation {annotation} takes NAME or NAMESPACE/NAME, with commas between."
            );
            self.faults.add("InvalidAnnotation", note);
        }
        let sources = &context.observe_sources(spec, config, &digester, self.faults).await;
        let now = Now { instant: Instant::now(), time: Timestamp::now() };
        let key = &digester.digest([spec.uid.as_bytes()]);
        let announced = self.state.history.announced(spec, key);
        if self.state.history.latest(spec, key).revision == 0 {
            self.name_older_pods(sources).await;
        }
        let mut listed = None;
        if self.state.history.needs_pods {
            let pods = context.list_pods(owner, progress).await;
            listed = Some(pods.map_err(|failure| self.faults.add_failure(failure)));
        }
        let pods = match &listed {
            None => PodList::NotRead,
            Some(Ok(pods)) => PodList::Read(pods),
            Some(Err(())) => PodList::Unreadable,
        };

        let faults_digest = self.faults.digest(&digester);
        let observed = Observed { id, spec, progress, key, sources, faults_digest, pods, now };
        let (history, delay) = (&mut self.state.history, context.settings.delay);
        let decision = context.stages.with_board(|board| decide(history, &observed, delay, board));
        if !self.faults.is_transient {
            context.stages.report(id, decision.reports);
        }
        if decision.faults_are_known {
            self.state.known_faults.extend(self.faults.events.iter().cloned());
        }
        if decision.wait.is_some() {
            let (namespace, name) = (&id.id.namespace, &id.id.name);
            tracing::debug!(namespace, name, "A restart is waiting.");
        }
        if let Some(write) = decision.write {
            self.write(write, &announced).await;
        }
        decision.wait
    }

    /// A first record restarts nothing, although a source may have changed while nobody followed it.
    async fn name_older_pods(&mut self, sources: &Sources) {
        let Workload { spec, progress, .. } = self.workload;
        let mut changes = sources.values().filter_map(|source| source.last_change);
        if progress.desired > 0
            && changes.any(|change| change.time > progress.created)
            && let Ok(pods) = self.context.list_pods(spec, progress).await
            && let Some(event) = notes::perhaps_stale(self.id, sources, &pods)
        {
            self.state.announce(self.id, event);
        }
    }

    async fn write(&mut self, write: Write, announced: &Record) {
        let Write { record, restart, ends_release } = write;
        // One patch does both, so that a crash can neither lose a restart nor repeat one.
        let mut patch = json!({"metadata": {"annotations": {RECORD: json!(record).to_string()}}});
        if let Some(restart) = &restart {
            patch["spec"]["template"]["metadata"]["annotations"][RESTARTED_AT] = json!(restart.at);
        }
        if ends_release {
            patch["metadata"]["annotations"][RELEASE] = Value::Null;
        }
        let Some(written) = self.patch(patch).await else { return };
        let waiting = |trial| self.context.stages.with_board(|board| board.waiting_for(trial));
        let waiting = record.trial.as_ref().map_or(0, waiting);
        let mut events = notes::of_write(self.id, announced, &record, waiting);
        events.extend(restart.map(|restart| self.count_restart(&restart.sources)));
        events.into_iter().for_each(|event| self.state.announce(self.id, event));
        self.state.history.confirm(record, written);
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

    /// Returns the hash of the pod template, if it was written.
    pub async fn patch(&mut self, patch: Value) -> Option<u64> {
        let cluster = &self.context.cluster;
        match cluster.patch(self.workload, patch).await {
            Ok(written) => {
                let template_hash = written.spec.template_hash;
                self.store.remember(written);
                self.state.history.refusals = 0;
                return Some(template_hash);
            }
            Err(ApiError::Stale | ApiError::NotFound | ApiError::NotLeader) => {
                self.faults.need_retry = true
            }
            Err(error) => {
                self.state.history.refusals = self.state.history.refusals.saturating_add(1);
                let action = format!("patch {}", self.id);
                let needed = [Workload::<K>::RESOURCE.permission("patch", &self.id.id.namespace)];
                self.faults.add_failure(cluster.diagnose(&action, &error, &needed).await);
            }
        }
        None
    }
}
