//! Reconciles the workloads of one kind.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::jiff::Timestamp;
use serde_json::{Value, json};
use tokio::time::Instant;

use super::decide::record::{Observation, Record, compare, missing_key};
use super::decide::uses::{Kind, Need, Source};
use super::key::Digester;
use super::workload::{
    OPT_IN, RECORD, RESTARTED_AT, RestartConfig, Workload, WorkloadKind, WorkloadSpec,
};
use super::{Affected, Shared};
use crate::cluster::Data;
use crate::cluster::NamespaceEntry;
use crate::cluster::events::{Event, reference};
use crate::cluster::resources::{CONFIG_MAPS, SECRETS};
use crate::cluster::{ApiError, Watched};
use crate::object_id::ObjectId;
use crate::resource::{Failure, Reason, mark};
use crate::runtime::{Dispatcher, RETRY, Reconciler};
use crate::runtime::{WatchEvent, Watches};
use crate::telemetry::health::Health;

/// A source that never stands still gives a restart after this many settling times.
const MAX_DELAYS: u32 = 10;

pub struct Restarter<K: WorkloadKind> {
    shared: Arc<Shared>,
    workloads: Watches<Workload<K>>,
    dispatcher: Dispatcher,
}

#[derive(Default, PartialEq)]
pub struct State {
    /// `kubectl rollout undo` brings an older one back, and `kubectl replace` drops it.
    record: Option<Record>,
    debounce: Option<Debounce>,
    /// The faults that were reported, although the record may not say so yet.
    reported: Vec<Event>,
    retries: u32,
}

#[derive(PartialEq)]
struct Debounce {
    record: Record,
    template: u64,
    since: Instant,
    at_most_until: Instant,
}

#[derive(Default)]
struct Faults {
    events: Vec<Event>,
    /// No watch would tell of their end.
    need_retry: bool,
    /// One of them may end by itself, and so is not worth a write to record.
    is_transient: bool,
}

impl Faults {
    fn add(&mut self, reason: &'static str, note: String) {
        self.events.push(Event::warning(reason, note));
    }

    fn add_failure(&mut self, failure: Failure) {
        self.is_transient |= failure.reason == Reason::ApiError;
        self.add(failure.reason.name(), failure.message);
        self.need_retry = true;
    }
}

impl<K: WorkloadKind> Reconciler for Restarter<K> {
    type State = State;

    fn all(&self) -> Vec<ObjectId> {
        self.workloads.store.ids()
    }

    async fn reconcile(&self, id: &ObjectId, state: &mut State) -> Option<Duration> {
        let Some(workload) = self.workloads.store.get(id) else {
            *state = State::default();
            return None;
        };
        let (mut faults, mut wait) = (Faults::default(), None);
        match workload.spec.restart_config(self.shared.settings.honours_wave) {
            Some(config) => match self.shared.key.get(&self.shared.cluster).await {
                Ok(digester) => {
                    wait = self.check(&workload, &config, &digester, state, &mut faults).await
                }
                Err(failure) => faults.add_failure(failure),
            },
            // Or opting in again would compare with what is long past.
            None if workload.spec.record().is_some() => {
                state.record = None;
                self.patch(
                    &workload,
                    json!({"metadata": {"annotations": {RECORD: null}}}),
                    &mut faults,
                )
                .await;
            }
            None => state.record = None,
        }
        if workload.spec.has_invalid_opt_in() {
            faults.add(
                "InvalidAnnotation",
                format!("The annotation {OPT_IN} takes \"true\" or \"false\"."),
            );
        }
        self.report(&workload.spec, &faults, state).await;

        let retry = faults.need_retry.then(|| RETRY.delay(state.retries));
        state.retries = if faults.need_retry { state.retries.saturating_add(1) } else { 0 };
        wait.into_iter().chain(retry).min()
    }
}

impl<K: WorkloadKind> Restarter<K> {
    pub(super) fn new(shared: &Arc<Shared>, health: &Health) -> Arc<Self> {
        let workloads =
            Watches::new(&shared.cluster, &shared.settings.watched.namespaces(), health);
        Arc::new(Self { shared: shared.clone(), workloads, dispatcher: Dispatcher::default() })
    }

    pub async fn observe(&self) {
        let tell = |event: WatchEvent<Workload<K>>| match event {
            WatchEvent::Changed(change) if !change.is_same_by(|workload| &workload.spec) => {
                self.dispatcher.enqueue(change.sides().map(Watched::id).take(1));
            }
            _ => {}
        };
        self.workloads.run(tell).await;
    }

    pub async fn work(self: &Arc<Self>, stop: impl Future) {
        self.dispatcher.run(self, stop).await;
    }

    pub(super) fn enqueue(&self, which: Affected<'_>) {
        let store = &self.workloads.store;
        self.dispatcher.enqueue(match which {
            Affected::All => store.ids(),
            Affected::UsersOf(source) => {
                store.referring_to(source).iter().map(|user| user.id()).collect()
            }
            Affected::AcrossNamespaces => store.ids_where(|user| {
                user.refers_to().iter().any(|source| source.namespace != user.spec.id.namespace)
            }),
        });
    }

    /// Gives the time until a restart is due, if one is waiting.
    async fn check(
        &self,
        workload: &Workload<K>,
        config: &RestartConfig,
        digester: &Digester,
        state: &mut State,
        faults: &mut Faults,
    ) -> Option<Duration> {
        let spec = &workload.spec;
        let key = digester.digest([spec.uid.as_bytes()]);
        let stored: Option<Record> = spec.record().and_then(|json| serde_json::from_str(json).ok());
        let known = state.record.iter().chain(&stored).filter(|record| record.key == key);
        let old = known.max_by_key(|record| record.revision).cloned().unwrap_or_default();

        let (mut next, mut changed) =
            compare(&old, &key, &self.read_all(spec, config, digester, faults).await);
        if !faults.is_transient {
            let notes = faults.events.iter().map(|event| event.note.as_bytes());
            next.reported =
                if faults.events.is_empty() { String::new() } else { digester.digest(notes) };
            if next.reported == old.reported {
                state.reported.extend(faults.events.iter().cloned());
            }
        }
        // A rollout that began after we saw the change, as in a release, brings it to the pods.
        if state
            .debounce
            .as_ref()
            .is_some_and(|seen| seen.record == next && seen.template != spec.template)
        {
            changed.clear();
        } else if changed.is_empty() {
            state.debounce = None;
        } else if let Some(wait) = state.settle(&next, spec.template, self.shared.settings.settle) {
            tracing::debug!(
                namespace = spec.id.namespace,
                name = spec.id.name,
                "A restart is waiting."
            );
            return Some(wait);
        }

        if Some(&next) != stored.as_ref() {
            next.revision = next.revision.saturating_add(1);
            // One patch does both, so that a crash can neither lose a restart nor repeat one.
            let mut patch = json!({"metadata": {"annotations": {RECORD: json!(next).to_string()}}});
            if !changed.is_empty() {
                patch["spec"]["template"]["metadata"]["annotations"][RESTARTED_AT] =
                    json!(format!("{:.3}", Timestamp::now()));
            }
            if !self.patch(workload, patch, faults).await {
                return None;
            }
        }
        (state.record, state.debounce) = (Some(next), None);
        if !changed.is_empty() {
            let (reason, what) = match spec.is_paused {
                true => {
                    ("RestartPending", "It restarts once it is resumed, or its pods are deleted")
                }
                false => {
                    self.shared.metrics.restart(K::KIND);
                    ("Restarted", "Restarted")
                }
            };
            let note = format!("{what}, because this changed: {}.", changed.join(", "));
            self.announce(spec, &Event::normal(reason, note)).await;
        }
        None
    }

    async fn read_all(
        &self,
        spec: &WorkloadSpec,
        config: &RestartConfig,
        digester: &Digester,
        faults: &mut Faults,
    ) -> BTreeMap<String, Observation> {
        for annotation in &config.invalid_annotations {
            faults.add(
                "InvalidAnnotation",
                format!(
                    "The annotation {annotation} takes NAME or NAMESPACE/NAME, with commas between."
                ),
            );
        }
        let mut observations = BTreeMap::new();
        for (source, used) in &config.uses.0 {
            let _permit = self.shared.reads.acquire().await;
            let Some(data) = self.read(&spec.id.namespace, source, faults).await else {
                let is_awaited = used.need == Need::Named && !faults.is_transient;
                let awaited =
                    is_awaited.then(|| Observation::new(digester, &spec.uid, source, used, None));
                observations.insert(source.to_string(), awaited.unwrap_or(Observation::Unknown));
                continue;
            };
            let observation = Observation::new(digester, &spec.uid, source, used, data.as_ref());
            let lack = match data.as_ref().and_then(|data| missing_key(used, data)) {
                Some(key) => format!("has no key {key}"),
                None => "doesn't exist".into(),
            };
            match observation {
                Observation::Blocking => faults.add(
                    "SourceMissing",
                    format!("{source} {lack}. No pod can start without it, so restarts wait."),
                ),
                Observation::Awaited(_) => faults.add(
                    "SourceMissing",
                    format!("{source} {lack}. Create it, or take it out of the annotation."),
                ),
                _ => {}
            }
            observations.insert(source.to_string(), observation);
        }
        observations
    }

    /// `None` if it cannot be read, and `Some(None)` if it doesn't exist.
    async fn read(&self, home: &str, source: &Source, faults: &mut Faults) -> Option<Option<Data>> {
        let (Shared { cluster, namespaces, settings, .. }, id) = (&*self.shared, &source.id);
        // A restart tells when another tenant's data changes, and so needs their consent.
        if id.namespace != home {
            let why = match namespaces.get(&NamespaceEntry::id_of(&id.namespace)) {
                Some(theirs) if theirs.shares_with(home) => None,
                _ if !settings.watched.is_whole_cluster() => {
                    Some("the controller runs with --watch-namespace".into())
                }
                // Its list is yet to come, or /readyz says why it doesn't.
                _ if !namespaces.is_complete("") => {
                    faults.is_transient = true;
                    return None;
                }
                None => Some(format!("namespace {} doesn't exist", id.namespace)),
                Some(_) => Some(format!(
                    "namespace {} has not agreed. Add {home} to its annotation {}",
                    id.namespace,
                    mark::SHARE_WITH
                )),
            };
            if let Some(why) = why {
                faults.add("SourceNotShared", format!("{source} is not followed, because {why}."));
                return None;
            }
        }
        let (resource, read) = match source.kind {
            Kind::Secret => (SECRETS, cluster.get_secret_data(id).await),
            Kind::ConfigMap => (CONFIG_MAPS, cluster.get_config_map_data(id).await),
        };
        let needed = [resource.permission("get", &id.namespace)];
        cluster
            .explained(read, || format!("read {source}"), &needed)
            .await
            .map_err(|failure| faults.add_failure(failure))
            .ok()
    }

    /// Tells whether it was written.
    async fn patch(&self, workload: &Workload<K>, patch: Value, faults: &mut Faults) -> bool {
        let (cluster, id) = (&self.shared.cluster, &workload.spec.id);
        match cluster.patch(workload, patch).await {
            Ok(written) => {
                self.workloads.store.remember(written);
                return true;
            }
            Err(ApiError::Stale | ApiError::NotFound | ApiError::NotLeader) => {
                faults.need_retry = true
            }
            Err(error) => {
                let needed = [Workload::<K>::RESOURCE.permission("patch", &id.namespace)];
                faults.add_failure(
                    cluster.diagnose(&format!("patch {} {id}", K::KIND), &error, &needed).await,
                );
            }
        }
        false
    }

    async fn report(&self, spec: &WorkloadSpec, faults: &Faults, state: &mut State) {
        for event in &faults.events {
            self.shared.metrics.restart_fault(event.reason);
            if !state.reported.contains(event) {
                self.announce(spec, event).await;
            }
        }
        state.reported.clone_from(&faults.events);
    }

    async fn announce(&self, spec: &WorkloadSpec, event: &Event) {
        let (kind, ObjectId { namespace, name }, reason) = (K::KIND, &spec.id, event.reason);
        if event.is_warning() {
            tracing::warn!(kind, namespace, name, reason, "{}", event.note);
        } else {
            tracing::info!(kind, namespace, name, reason, "{}", event.note);
        }
        if let Err(error) = self
            .shared
            .cluster
            .publish(reference("apps/v1", kind, &spec.id, &spec.uid), event)
            .await
        {
            self.shared.metrics.report_failure("event");
            tracing::warn!(kind, namespace, name, "Cannot write an Event: {error}.");
        }
    }
}

impl State {
    /// How much longer to wait, so that changes close together give one restart.
    fn settle(&mut self, next: &Record, template: u64, time: Duration) -> Option<Duration> {
        let now = Instant::now();
        let first = || Debounce {
            record: next.clone(),
            template,
            since: now,
            at_most_until: now + time * MAX_DELAYS,
        };
        let debounce = self.debounce.get_or_insert_with(first);
        if debounce.record != *next {
            (debounce.record, debounce.template, debounce.since) = (next.clone(), template, now);
        }
        let due = debounce.at_most_until.min(debounce.since + time);
        (now < due).then(|| due - now)
    }
}
