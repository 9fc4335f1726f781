//! Reconciles the workloads of one kind.

use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::jiff::Timestamp;
use serde_json::{Value, json};
use tokio::time::Instant;

use super::context::Context;
use super::decide::faults::Faults;
use super::decide::reloader;
use super::decide::restart::{Action, History, Observed};
use super::decide::spec::{OPT_IN, RECORD, RESTARTED_AT, RestartConfig, WorkloadSpec};
use super::workload::{Workload, WorkloadKind};
use crate::cluster::events::{Event, reference};
use crate::cluster::{ApiError, Watched};
use crate::object_id::ObjectId;
use crate::runtime::{Dispatcher, Priority, RETRY, Reconciler, WatchEvent, Watches};
use crate::telemetry::health::Health;

/// Bounds the memory of a workload whose Events are refused for good.
const MAX_UNSENT: usize = 8;

pub struct Restarter<K> {
    context: Arc<Context>,
    workloads: Watches<Workload<K>>,
    dispatcher: Dispatcher,
}

#[derive(Default, PartialEq)]
pub struct State {
    history: History,
    /// The faults that were reported, although the record may not say so yet.
    reported: Vec<Event>,
    /// The Events that could not be written yet, oldest first.
    unsent: Vec<Event>,
    retries: u32,
}

/// Which workloads a watch event concerns.
#[derive(Clone, Copy)]
pub enum Affected<'a> {
    All,
    UsersOf(&'a ObjectId),
    /// Those with a source in another namespace.
    AcrossNamespaces,
}

impl<K: WorkloadKind> Reconciler for Restarter<K> {
    type State = State;

    fn all(&self) -> Vec<ObjectId> {
        self.workloads.store.ids()
    }

    /// The reply to a patch is the whole workload.
    fn cost(&self, id: &ObjectId, _: Option<&State>) -> usize {
        self.workloads.store.get(id).map_or(0, |workload| 4 * workload.json_bytes)
    }

    async fn reconcile(&self, id: &ObjectId, state: &mut State, _: usize) -> Option<Duration> {
        let Some(workload) = self.workloads.store.get(id) else {
            *state = State::default();
            return None;
        };
        let mut faults = Faults::default();
        let mut wait = None;
        let dialects = self.context.settings.dialects;
        if dialects.reloader {
            let notes = reloader::unsupported(&workload.spec.annotations);
            notes.into_iter().for_each(|note| faults.add("UnsupportedAnnotation", note));
        }
        if let Some(config) = workload.spec.restart_config(dialects) {
            wait = self.sync(&workload, &config, state, &mut faults).await;
        } else {
            // Drop the record on opt-out; a later opt-in would compare with stale digests.
            state.history = History::default();
            if workload.spec.record().is_some() {
                self.patch(
                    &workload,
                    json!({"metadata": {"annotations": {RECORD: null}}}),
                    &mut faults,
                )
                .await;
            }
        }
        if workload.spec.has_invalid_opt_in() {
            faults.add(
                "InvalidAnnotation",
                format!("The annotation {OPT_IN} takes \"true\" or \"false\"."),
            );
        }
        self.report(&workload.spec, &faults, state);
        self.publish(&workload.spec, state).await;
        faults.need_retry |= !state.unsent.is_empty();

        let retry = faults.need_retry.then(|| RETRY.delay(state.retries));
        state.retries = if faults.need_retry { state.retries.saturating_add(1) } else { 0 };
        wait.into_iter().chain(retry).min()
    }
}

impl<K: WorkloadKind> Restarter<K> {
    pub fn new(context: &Arc<Context>, health: &Health) -> Arc<Self> {
        let workloads =
            Watches::new(&context.cluster, &context.settings.watched.namespaces(), health);
        Arc::new(Self {
            context: context.clone(),
            workloads,
            dispatcher: Dispatcher::new(context.settings.budget / 3),
        })
    }

    pub async fn observe(&self) {
        let on_event = |event: WatchEvent<Workload<K>>| match event {
            WatchEvent::Changed(change) if !change.is_same_by(|workload| &workload.spec) => {
                self.dispatcher.enqueue(change.priority(), change.sides().map(Watched::id).take(1));
            }
            _ => {}
        };
        self.workloads.run(on_event).await;
    }

    pub async fn work(self: &Arc<Self>, stop: impl Future) {
        self.dispatcher.run(self, stop).await;
    }

    pub fn enqueue(&self, affected: Affected<'_>) {
        let store = &self.workloads.store;
        let priority =
            if matches!(affected, Affected::All) { Priority::Backlog } else { Priority::Changed };
        self.dispatcher.enqueue(
            priority,
            match affected {
                Affected::All => store.ids(),
                Affected::UsersOf(source) => {
                    store.referring_to(source).iter().map(|user| user.id()).collect()
                }
                Affected::AcrossNamespaces => store.ids_where(|user| {
                    user.refers_to().iter().any(|source| source.namespace != user.spec.id.namespace)
                }),
            },
        );
    }

    /// Returns the time until a restart is due, if one is waiting.
    async fn sync(
        &self,
        workload: &Workload<K>,
        config: &RestartConfig,
        state: &mut State,
        faults: &mut Faults,
    ) -> Option<Duration> {
        let context = &self.context;
        let spec = &workload.spec;
        let digester = context.key.get(&context.cluster).await;
        let digester = digester.map_err(|failure| faults.add_failure(failure)).ok()?;
        for annotation in &config.invalid_annotations {
            let note = format!(
                "The annotation {annotation} takes NAME or NAMESPACE/NAME, with commas between."
            );
            faults.add("InvalidAnnotation", note);
        }
        let sources = context.observe_sources(spec, config, &digester, faults).await;
        let key = digester.digest([spec.uid.as_bytes()]);
        let observed = Observed { spec, key, sources, faults_digest: faults.digest(&digester) };

        let decision = state.history.decide(observed, context.settings.delay, Instant::now());
        if decision.faults_are_known {
            state.reported.extend(faults.events.iter().cloned());
        }
        let (record, changed) = match decision.action {
            Action::Nothing => return None,
            Action::Wait(wait) => {
                tracing::debug!(
                    namespace = spec.id.namespace,
                    name = spec.id.name,
                    "A restart is waiting."
                );
                return Some(wait);
            }
            Action::Record(record) => (record, None),
            Action::Restart { record, changed } => (record, Some(changed)),
        };

        // One patch does both, so that a crash can neither lose a restart nor repeat one.
        let mut patch = json!({"metadata": {"annotations": {RECORD: json!(record).to_string()}}});
        if changed.is_some() {
            patch["spec"]["template"]["metadata"]["annotations"][RESTARTED_AT] =
                json!(format!("{:.3}", Timestamp::now()));
        }
        if self.patch(workload, patch, faults).await {
            state.history.confirm(record);
            self.announce_restart(spec, &changed?, state);
        }
        None
    }

    /// Returns whether it was written.
    async fn patch(&self, workload: &Workload<K>, patch: Value, faults: &mut Faults) -> bool {
        let cluster = &self.context.cluster;
        let id = &workload.spec.id;
        match cluster.patch(workload, patch).await {
            Ok(written) => {
                self.workloads.store.remember(written);
                return true;
            }
            Err(ApiError::Stale | ApiError::NotFound | ApiError::NotLeader) => {
                faults.need_retry = true
            }
            Err(error) => {
                let action = format!("patch {} {id}", K::KIND);
                let needed = [Workload::<K>::RESOURCE.permission("patch", &id.namespace)];
                faults.add_failure(cluster.diagnose(&action, &error, &needed).await);
            }
        }
        false
    }

    fn announce_restart(&self, spec: &WorkloadSpec, changed: &[String], state: &mut State) {
        let (reason, what) = if spec.is_paused {
            ("RestartPending", "It restarts once it is resumed, or its pods are deleted")
        } else {
            self.context.metrics.restart(K::KIND);
            ("Restarted", "Restarted")
        };
        let note = format!("{what}, because this changed: {}.", changed.join(", "));
        Self::announce(spec, Event::normal(reason, note), state);
    }

    fn report(&self, spec: &WorkloadSpec, faults: &Faults, state: &mut State) {
        for event in &faults.events {
            self.context.metrics.restart_fault(event.reason);
            if !state.reported.contains(event) {
                Self::announce(spec, event.clone(), state);
            }
        }
        state.reported.clone_from(&faults.events);
    }

    fn announce(spec: &WorkloadSpec, event: Event, state: &mut State) {
        let (namespace, name) = (&spec.id.namespace, &spec.id.name);
        let kind = K::KIND;
        if event.is_warning() {
            tracing::warn!(kind, namespace, name, reason = event.reason, "{}", event.note);
        } else {
            tracing::info!(kind, namespace, name, reason = event.reason, "{}", event.note);
        }
        state.unsent.drain(..state.unsent.len().saturating_sub(MAX_UNSENT - 1));
        state.unsent.push(event);
    }

    async fn publish(&self, spec: &WorkloadSpec, state: &mut State) {
        while let Some(event) = state.unsent.first() {
            let about = reference(K::API_VERSION, K::KIND, &spec.id, &spec.uid);
            if let Err(error) = self.context.cluster.publish(about, event).await {
                self.context.metrics.report_failure("event");
                if state.retries == 0 {
                    let (namespace, name) = (&spec.id.namespace, &spec.id.name);
                    tracing::warn!(
                        kind = K::KIND,
                        namespace,
                        name,
                        "Cannot write an Event: {error}."
                    );
                }
                return;
            }
            state.unsent.remove(0);
        }
    }
}
