//! Reconciles the workloads of one kind.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::jiff::Timestamp;
use serde_json::{Value, json};
use tokio::time::Instant;

use super::decide::record::{Reading, Record, compare, missing_key};
use super::decide::uses::{Kind, Need, Source};
use super::key::Digester;
use super::workload::{Facts, OPT_IN, RECORD, RESTARTED_AT, Wishes, Workload};
use super::{Concerned, Shared};
use crate::cluster::access::{CONFIG_MAPS, SECRETS};
use crate::cluster::events::{Notice, reference};
use crate::cluster::namespaces::NamespaceEntry;
use crate::cluster::workloads::Data;
use crate::cluster::{ApiError, Watched};
use crate::resource::{Failure, ObjectId, Reason, mark};
use crate::runtime::watch::{News, Watches};
use crate::runtime::{Dispatcher, RETRY, Reconciler};
use crate::telemetry::health::Health;

/// A source that never stands still gives a restart after this many settling times.
const PATIENCE: u32 = 10;

pub struct Restarter<const KIND: usize> {
    shared: Arc<Shared>,
    workloads: Watches<Workload<KIND>>,
    dispatcher: Dispatcher,
}

#[derive(Default, PartialEq)]
pub struct Memory {
    /// `kubectl rollout undo` brings an older one back, and `kubectl replace` drops it.
    record: Option<Record>,
    settling: Option<Settling>,
    /// The faults that were reported, although the record may not say so yet.
    reported: Vec<Notice>,
    retries: u32,
}

#[derive(PartialEq)]
struct Settling {
    record: Record,
    template: u64,
    since: Instant,
    at_most_until: Instant,
}

#[derive(Default)]
struct Faults {
    notices: Vec<Notice>,
    /// No watch would tell of their end.
    need_retry: bool,
    /// One of them may end by itself, and so is not worth a write to record.
    is_passing: bool,
}

impl Faults {
    fn add(&mut self, reason: &'static str, note: String) {
        self.notices.push(Notice { is_warning: true, reason, note });
    }

    fn add_failure(&mut self, failure: Failure) {
        self.is_passing |= failure.reason == Reason::ApiError;
        self.add(failure.reason.name(), failure.message);
        self.need_retry = true;
    }
}

impl<const KIND: usize> Reconciler for Restarter<KIND> {
    type Memory = Memory;

    fn all(&self) -> Vec<ObjectId> {
        self.workloads.store.ids()
    }

    async fn reconcile(&self, id: &ObjectId, memory: &mut Memory) -> Option<Duration> {
        let Some(workload) = self.workloads.store.get(id) else {
            *memory = Memory::default();
            return None;
        };
        let (mut faults, mut wait) = (Faults::default(), None);
        match workload.facts.wishes(self.shared.settings.honours_wave) {
            Some(wishes) => match self.shared.key.get(&self.shared.cluster).await {
                Ok(digester) => {
                    wait = self.check(&workload, &wishes, &digester, memory, &mut faults).await
                }
                Err(failure) => faults.add_failure(failure),
            },
            // Or opting in again would compare with what is long past.
            None if workload.facts.record().is_some() => {
                memory.record = None;
                self.patch(
                    &workload,
                    json!({"metadata": {"annotations": {RECORD: null}}}),
                    &mut faults,
                )
                .await;
            }
            None => memory.record = None,
        }
        if workload.facts.is_undecided() {
            faults.add(
                "InvalidAnnotation",
                format!("The annotation {OPT_IN} takes \"true\" or \"false\"."),
            );
        }
        self.report(&workload.facts, &faults, memory).await;

        let retry = faults.need_retry.then(|| RETRY.delay(memory.retries));
        memory.retries = if faults.need_retry { memory.retries.saturating_add(1) } else { 0 };
        wait.into_iter().chain(retry).min()
    }
}

impl<const KIND: usize> Restarter<KIND> {
    pub(super) fn new(shared: &Arc<Shared>, health: &Health) -> Arc<Self> {
        let workloads = Watches::new(&shared.cluster, &shared.settings.reach.places(), health);
        Arc::new(Self { shared: shared.clone(), workloads, dispatcher: Dispatcher::default() })
    }

    pub async fn observe(&self) {
        let tell = |news: News<Workload<KIND>>| match news {
            News::Changed(change) if !change.is_same_by(|workload| &workload.facts) => {
                self.dispatcher.wake(change.sides().map(Watched::id).take(1));
            }
            _ => {}
        };
        self.workloads.run(tell).await;
    }

    pub async fn work(self: &Arc<Self>, stop: impl Future) {
        self.dispatcher.run(self, stop).await;
    }

    pub(super) fn wake(&self, which: Concerned<'_>) {
        let store = &self.workloads.store;
        self.dispatcher.wake(match which {
            Concerned::All => store.ids(),
            Concerned::UsersOf(source) => {
                store.referring_to(source).iter().map(|user| user.id()).collect()
            }
            Concerned::AcrossNamespaces => store.ids_where(|user| {
                user.refers_to().iter().any(|source| source.namespace != user.facts.id.namespace)
            }),
        });
    }

    /// Gives the time until a restart is due, if one is waiting.
    async fn check(
        &self,
        workload: &Workload<KIND>,
        wishes: &Wishes,
        digester: &Digester,
        memory: &mut Memory,
        faults: &mut Faults,
    ) -> Option<Duration> {
        let facts = &workload.facts;
        let key = digester.digest([facts.uid.as_bytes()]);
        let stored: Option<Record> =
            facts.record().and_then(|json| serde_json::from_str(json).ok());
        let known = memory.record.iter().chain(&stored).filter(|record| record.key == key);
        let old = known.max_by_key(|record| record.revision).cloned().unwrap_or_default();

        let (mut next, mut changed) =
            compare(&old, &key, &self.read_all(facts, wishes, digester, faults).await);
        if !faults.is_passing {
            let notes = faults.notices.iter().map(|notice| notice.note.as_bytes());
            next.reported =
                if faults.notices.is_empty() { String::new() } else { digester.digest(notes) };
            if next.reported == old.reported {
                memory.reported.extend(faults.notices.iter().cloned());
            }
        }
        // A rollout that began after we saw the change, as in a release, brings it to the pods.
        if memory
            .settling
            .as_ref()
            .is_some_and(|seen| seen.record == next && seen.template != facts.template)
        {
            changed.clear();
        } else if changed.is_empty() {
            memory.settling = None;
        } else if let Some(wait) = memory.settle(&next, facts.template, self.shared.settings.settle)
        {
            tracing::debug!(
                namespace = facts.id.namespace,
                name = facts.id.name,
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
        (memory.record, memory.settling) = (Some(next), None);
        if !changed.is_empty() {
            let (reason, what) = match facts.is_held {
                true => {
                    ("RestartPending", "It restarts once it is resumed, or its pods are deleted")
                }
                false => {
                    self.shared.metrics.restart(Workload::<KIND>::KIND);
                    ("Restarted", "Restarted")
                }
            };
            let note = format!("{what}, because this changed: {}.", changed.join(", "));
            self.announce(facts, &Notice { is_warning: false, reason, note }).await;
        }
        None
    }

    async fn read_all(
        &self,
        facts: &Facts,
        wishes: &Wishes,
        digester: &Digester,
        faults: &mut Faults,
    ) -> BTreeMap<String, Reading> {
        for annotation in &wishes.broken {
            faults.add(
                "InvalidAnnotation",
                format!(
                    "The annotation {annotation} takes NAME or NAMESPACE/NAME, with commas between."
                ),
            );
        }
        let mut readings = BTreeMap::new();
        for (source, used) in &wishes.uses.0 {
            let _place = self.shared.reads.acquire().await;
            let Some(data) = self.read(&facts.id.namespace, source, faults).await else {
                let is_awaited = used.need == Need::Named && !faults.is_passing;
                let awaited =
                    is_awaited.then(|| Reading::new(digester, &facts.uid, source, used, None));
                readings.insert(source.to_string(), awaited.unwrap_or(Reading::Unknown));
                continue;
            };
            let reading = Reading::new(digester, &facts.uid, source, used, data.as_ref());
            let lack = match data.as_ref().and_then(|data| missing_key(used, data)) {
                Some(key) => format!("has no key {key}"),
                None => "doesn't exist".into(),
            };
            match reading {
                Reading::Blocking => faults.add(
                    "SourceMissing",
                    format!("{source} {lack}. No pod can start without it, so restarts wait."),
                ),
                Reading::Awaited(_) => faults.add(
                    "SourceMissing",
                    format!("{source} {lack}. Create it, or take it out of the annotation."),
                ),
                _ => {}
            }
            readings.insert(source.to_string(), reading);
        }
        readings
    }

    /// `None` if it cannot be read, and `Some(None)` if it doesn't exist.
    async fn read(&self, home: &str, source: &Source, faults: &mut Faults) -> Option<Option<Data>> {
        let (Shared { cluster, namespaces, settings, .. }, id) = (&*self.shared, &source.id);
        // A restart tells when another tenant's data changes, and so needs their consent.
        if id.namespace != home {
            let why = match namespaces.get(&NamespaceEntry::id_of(&id.namespace)) {
                Some(theirs) if theirs.shares_with(home) => None,
                _ if !settings.reach.is_whole_cluster() => {
                    Some("the controller runs with --watch-namespace".into())
                }
                // Its list is yet to come, or /readyz says why it doesn't.
                _ if !namespaces.is_complete("") => {
                    faults.is_passing = true;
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
    async fn patch(&self, workload: &Workload<KIND>, patch: Value, faults: &mut Faults) -> bool {
        let (cluster, id) = (&self.shared.cluster, &workload.facts.id);
        match cluster.patch(workload, patch).await {
            Ok(written) => {
                self.workloads.store.remember(written);
                return true;
            }
            Err(ApiError::Stale | ApiError::NotFound | ApiError::NotLeader) => {
                faults.need_retry = true
            }
            Err(error) => {
                let needed = [Workload::<KIND>::RESOURCE.permission("patch", &id.namespace)];
                faults.add_failure(
                    cluster
                        .diagnose(
                            &format!("patch {} {id}", Workload::<KIND>::KIND),
                            &error,
                            &needed,
                        )
                        .await,
                );
            }
        }
        false
    }

    async fn report(&self, facts: &Facts, faults: &Faults, memory: &mut Memory) {
        for notice in &faults.notices {
            self.shared.metrics.restart_fault(notice.reason);
            if !memory.reported.contains(notice) {
                self.announce(facts, notice).await;
            }
        }
        memory.reported.clone_from(&faults.notices);
    }

    async fn announce(&self, facts: &Facts, notice: &Notice) {
        let (kind, ObjectId { namespace, name }, reason) =
            (Workload::<KIND>::KIND, &facts.id, notice.reason);
        if notice.is_warning {
            tracing::warn!(kind, namespace, name, reason, "{}", notice.note);
        } else {
            tracing::info!(kind, namespace, name, reason, "{}", notice.note);
        }
        if let Err(error) = self
            .shared
            .cluster
            .publish(reference("apps/v1", kind, &facts.id, &facts.uid), notice)
            .await
        {
            self.shared.metrics.report_failure("event");
            tracing::warn!(kind, namespace, name, "Cannot write an Event: {error}.");
        }
    }
}

impl Memory {
    /// How much longer to wait, so that changes close together give one restart.
    fn settle(&mut self, next: &Record, template: u64, time: Duration) -> Option<Duration> {
        let now = Instant::now();
        let first = || Settling {
            record: next.clone(),
            template,
            since: now,
            at_most_until: now + time * PATIENCE,
        };
        let settling = self.settling.get_or_insert_with(first);
        if settling.record != *next {
            (settling.record, settling.template, settling.since) = (next.clone(), template, now);
        }
        let due = settling.at_most_until.min(settling.since + time);
        (now < due).then(|| due - now)
    }
}
