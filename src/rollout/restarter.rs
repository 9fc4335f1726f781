//! Watches the workloads of one kind, and has each reconciled.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use serde_json::json;

use super::context::Context;
use super::decide::faults::Faults;
use super::decide::record::Record;
use super::decide::reloader;
use super::decide::spec::{ORDER, RECORD, WorkloadId};
use super::reconcile::{Reconcile, State};
use super::workload::{Workload, WorkloadKind};
use crate::cluster::events::reference;
use crate::cluster::{PodOwner, Watched};
use crate::runtime::{Dispatcher, Priority, RETRY, Reconciler, WatchEvent, Watches};
use crate::telemetry::problems::Problem;
use crate::types::object_id::ObjectId;

pub struct Restarter<K> {
    context: Arc<Context>,
    workloads: Watches<Workload<K>>,
    dispatcher: Dispatcher<Infallible>,
}

/// Which workloads a watch event concerns.
#[derive(Clone, Copy)]
pub enum Affected<'a> {
    All,
    UsersOf(&'a ObjectId),
    /// Those with a source in another namespace.
    AcrossNamespaces,
    Only(&'a WorkloadId),
}

impl<K: WorkloadKind> Reconciler for Restarter<K> {
    type State = State;
    type Message = Infallible;

    fn all(&self) -> Vec<ObjectId> {
        self.workloads.store.ids()
    }

    /// The reply to a patch is the whole workload.
    fn cost(&self, id: &ObjectId, _: Option<&State>) -> usize {
        self.workloads.store.get(id).map_or(0, |workload| 4 * workload.json_bytes)
    }

    async fn reconcile(
        &self,
        id: &ObjectId,
        state: &mut State,
        _: usize,
        _: Option<Infallible>,
    ) -> Option<Duration> {
        let (context, store) = (&*self.context, &*self.workloads.store);
        let id = &WorkloadId { kind: K::KIND, id: id.clone() };
        let Some(workload) = &store.get(&id.id) else {
            *state = State::default();
            context.stages.leave(id);
            context.metrics.problems().set(K::KIND, &id.id, Vec::new());
            return None;
        };
        let spec = &workload.spec;
        let mut faults = Faults::default();
        for name in spec.invalid_switches() {
            faults.add(
                "InvalidAnnotation",
                format!("The annotation {name} takes \"true\" or \"false\"."),
            );
        }
        if spec.order().is_none() {
            let note = format!("The annotation {ORDER} takes \"first\" or \"last\".");
            faults.add("InvalidAnnotation", note);
        }
        if context.settings.dialects.reloader {
            let notes = reloader::unsupported(&spec.annotations);
            notes.into_iter().for_each(|note| faults.add("UnsupportedAnnotation", note));
        }
        let mut reconcile = Reconcile { context, store, id, workload, state, faults: &mut faults };
        let mut wait = None;
        let mut config = spec.restart_config(context.settings.dialects);
        if let Some(template) = &spec.template_from
            && config.take().is_some()
        {
            let note =
                format!("Its pod template is that of Deployment {template}. Annotate that one.");
            reconcile.faults.add("InvalidAnnotation", note);
        }
        if let Some(config) = config {
            wait = reconcile.run(&config).await;
        } else {
            // Drop the record on opt-out; a later opt-in would compare with stale digests.
            reconcile.state.history = Default::default();
            context.stages.leave(id);
            if spec.record().is_some() {
                reconcile.patch(json!({"metadata": {"annotations": {RECORD: null}}})).await;
            }
        }
        faults.events.iter().for_each(|event| context.metrics.restart_fault(event.reason));
        let held = context.stages.stoppage(id).map(|reason| (Problem::Held, reason));
        let fault = faults.events.first().map(|event| (Problem::NotRestarting, event.reason));
        context.metrics.problems().set(K::KIND, &id.id, held.into_iter().chain(fault).collect());
        state.announce_faults(id, &faults.events);
        let about = reference(K::OWNER.api_version(), K::KIND, &id.id, &spec.uid);
        faults.need_retry |=
            state.outbox.flush(&context.cluster, &about, &context.metrics).await.is_err();

        let retry = faults.need_retry.then(|| RETRY.delay(state.retries));
        state.retries = if faults.need_retry { state.retries.saturating_add(1) } else { 0 };
        wait.into_iter().chain(retry).min()
    }
}

impl<K: WorkloadKind> Restarter<K> {
    pub fn new(context: &Arc<Context>, workloads: Watches<Workload<K>>) -> Arc<Self> {
        Arc::new(Self {
            context: context.clone(),
            workloads,
            dispatcher: Dispatcher::new(context.settings.budget / PodOwner::ROLLING.len()),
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
                Affected::Only(one) => {
                    Vec::from_iter((one.kind == K::KIND).then(|| one.id.clone()))
                }
            },
        );
    }

    /// Those with a trial or a pending change. `None` until all workloads are listed.
    pub fn stored_records(&self) -> Option<Vec<(WorkloadId, Record)>> {
        let store = &self.workloads.store;
        let places = self.context.settings.watched.places();
        let record_of = |workload: &Arc<Workload<K>>| {
            let id = WorkloadId { kind: K::KIND, id: workload.id() };
            let record = Record::parse(workload.spec.record())?;
            (record.trial.is_some() || record.pending().is_some()).then_some((id, record))
        };
        let is_listed = places.iter().all(|within| store.is_complete(within));
        is_listed.then(|| store.all().iter().filter_map(record_of).collect())
    }
}
