//! Removes the copies and merged keys of a KamusSecret that has gone. No owner reference can do it,
//! and a finalizer would block deletes whenever the controller is down.

use std::collections::HashMap;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;

use super::Controller;
use super::copies::PARALLEL_COPIES;
use super::decide::outcome::SyncError;
use super::decide::plan::{self, Plan};
use super::decide::{merge, ownership};
use crate::cluster::SecretEntry;
use crate::cluster::events::{Event, reference};
use crate::object_id::ObjectId;
use crate::parallel::parallel;
use crate::resource::{Failure, KamusSecret, Mode};
use crate::runtime::RETRY;
use crate::runtime::{Change, Store};

/// A standby never acts on a departure, so it must forget them by itself.
const REMEMBERED_FOR: Duration = Duration::from_secs(60 * 60);
const EVENTS_PER_SOURCE: usize = 5;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Departure {
    Deleted,
    /// With `--cascade=orphan`.
    Orphaning,
}

/// How KamusSecrets were seen to go.
#[derive(Default)]
pub struct Departures(Mutex<HashMap<ObjectId, (Departure, Instant)>>);

#[derive(Debug, Default, PartialEq, Eq)]
pub struct Orphans {
    found_at: Option<Instant>,
    retries: u32,
    told: Option<Failure>,
}

impl Departures {
    pub fn note(&self, change: &Change<KamusSecret>, secrets: &Store<SecretEntry>) {
        let mut all = self.0.lock();
        match (&change.old, &change.new) {
            (_, Some(new)) if !all.is_empty() => drop(all.remove(&new.id())),
            // A list doesn't tell how one went, and after a restore of etcd it may not have gone at all.
            (Some(old), None) if !change.is_from_list && may_leave_something(old, secrets) => {
                let orphans = old.metadata.finalizers.iter().any(|name| name == "orphan");
                all.retain(|_, (_, at)| at.elapsed() < REMEMBERED_FOR);
                all.insert(
                    old.id(),
                    (
                        if orphans { Departure::Orphaning } else { Departure::Deleted },
                        Instant::now(),
                    ),
                );
            }
            _ => {}
        }
    }
}

/// A write may be in flight, so what it asks for counts beside what is there.
fn may_leave_something(kamus_secret: &KamusSecret, secrets: &Store<SecretEntry>) -> bool {
    let id = kamus_secret.id();
    kamus_secret.mode() == Mode::Merge
        || !kamus_secret.copy_to().is_empty()
        || secrets
            .referring_to(&id)
            .iter()
            .any(|entry| entry.is_copy_of(&id) || entry.merger(&id).is_some())
}

/// Gives the time until the next look, if one is needed.
pub async fn clean_up(
    controller: &Controller,
    id: &ObjectId,
    orphans: &mut Orphans,
) -> Option<Duration> {
    let marked = controller.marked_for(id);
    let left: Vec<_> =
        marked.iter().filter(|entry| entry.goes_with(id)).map(AsRef::as_ref).collect();
    if left.is_empty() || !controller.kamus_secrets.store.is_complete(&id.namespace) {
        *orphans = Orphans::default();
        return None;
    }

    let seen = controller.departures.0.lock().get(id).map(|(how, _)| *how);
    if seen.is_none() {
        if orphans.found_at.is_none() {
            report_orphans(controller, id, &left).await;
        }
        let waited = orphans.found_at.get_or_insert_with(Instant::now).elapsed();
        if let Some(rest) = controller.settings.orphan_grace.checked_sub(waited) {
            return Some(rest);
        }
    }
    // The Secret of a KamusSecret that went unseen is still there, without its owner, only if the
    // delete orphaned it.
    let is_orphaned = |entry: &SecretEntry| {
        entry.kamus_secret.as_ref() == Some(id)
            && !entry.is_copy_of(id)
            && !entry.keep
            && entry.owner_uid.is_none()
    };
    let keeps = seen
        .map_or(marked.iter().any(|entry| is_orphaned(entry)), |how| how == Departure::Orphaning);

    let Err(failure) = let_go(controller, id, &left, keeps).await else {
        *orphans = Orphans::default();
        return None;
    };
    controller.metrics.reconcile(failure.reason.name(), Duration::ZERO);
    if orphans.told.as_ref() != Some(&failure) {
        let note = format!(
            "KamusSecret {id} is gone, but not all of its copies and merged keys. {}",
            failure.message
        );
        warn(controller, id, &left, failure.reason.name(), note).await;
        orphans.told = Some(failure);
    }
    orphans.retries = orphans.retries.saturating_add(1);
    Some(RETRY.delay(orphans.retries - 1))
}

async fn let_go(
    controller: &Controller,
    id: &ObjectId,
    left: &[&SecretEntry],
    keeps: bool,
) -> Result<(), Failure> {
    if controller.read_kamus_secret(id).await?.is_some() {
        return Ok(());
    }
    let each = left.iter().map(|entry| {
        controller.read_modify_write(&entry.id, None, move |live| {
            match (SecretEntry::of(live).is_copy_of(id) && ownership::is_ours(id, live), keeps) {
                (true, true) => Some(Plan::Update {
                    secret: plan::with_keep(id, live, true),
                    changes_owners: false,
                }),
                (true, false) => Some(Plan::Delete(SecretEntry::of(live))),
                (false, _) if entry.id.namespace != id.namespace => None,
                (false, true) => merge::set_keep(live, &id.name, true),
                (false, false) => merge::undo(live, &id.name),
            }
        })
    });
    let results: Vec<_> = parallel(PARALLEL_COPIES, each).await;
    results.into_iter().collect::<Result<(), _>>().map_err(SyncError::expect_failure)?;
    let verb = if keeps { "Kept" } else { "Removed" };
    tracing::info!(
        namespace = id.namespace,
        name = id.name,
        "{verb} what it left in {} Secret(s).",
        left.len()
    );
    Ok(())
}

async fn report_orphans(controller: &Controller, id: &ObjectId, left: &[&SecretEntry]) {
    let note = format!(
        "KamusSecret {id} doesn't exist, but {} Secret(s) hold its copies or merged keys. They will be \
         removed in {} s, unless it is applied again.",
        left.len(),
        controller.settings.orphan_grace.as_secs(),
    );
    warn(controller, id, left, "Orphaned", note).await;
}

/// With no KamusSecret to report on, the Events go to the Secrets.
async fn warn(
    controller: &Controller,
    id: &ObjectId,
    left: &[&SecretEntry],
    reason: &'static str,
    note: String,
) {
    tracing::warn!(namespace = id.namespace, name = id.name, reason, "{note}");
    let event = Event::warning(reason, note);
    for entry in left.iter().take(EVENTS_PER_SOURCE) {
        let about = reference("v1", "Secret", &entry.id, &entry.uid);
        if controller.cluster.publish(about, &event).await.is_err() {
            controller.metrics.report_failure("event");
        }
    }
}
