//! Removes the copies and merged keys of a deleted KamusSecret. Owner references cannot do that,
//! and a finalizer would block deletes whenever the controller is down.

use std::collections::HashMap;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;

use super::Controller;
use super::decide::cost::Allowance;
use super::decide::orphans::{self, Next, Propagation};
use super::entry::KamusSecretEntry;
use super::error::{Requeue, SyncError, failure_of, first_error};
use super::report::warn_on_secrets;
use crate::cluster::SecretEntry;
use crate::cluster::events::Event;
use crate::resource::Failure;
use crate::runtime::{Change, Store};
use crate::types::object_id::ObjectId;
use crate::types::within::Within;
use crate::util::parallel::parallel;

/// A standby records deletions and never acts on them, so they must expire.
const REMEMBERED_FOR: Duration = Duration::from_secs(60 * 60);

/// The deletions of KamusSecrets that the watch has delivered.
#[derive(Default)]
pub struct Deletions(Mutex<HashMap<ObjectId, (Propagation, Instant)>>);

#[derive(Debug, Default, PartialEq, Eq)]
pub struct OrphanState {
    found_at: Option<Instant>,
    announced: Option<Failure>,
}

impl Deletions {
    pub fn observe(&self, change: &Change<KamusSecretEntry>, secrets: &Store<SecretEntry>) {
        let mut deletions = self.0.lock();
        match (&change.old, &change.new) {
            (_, Some(new)) if !deletions.is_empty() => drop(deletions.remove(&new.id)),
            // Absence from a list doesn't count: etcd may have been restored from an older backup.
            (Some(old), None) if !change.is_from_list => {
                if let Some(propagation) =
                    orphans::propagation(&old.id, old.footprint, &secrets.referring_to(&old.id))
                {
                    deletions.retain(|_, (_, at)| at.elapsed() < REMEMBERED_FOR);
                    deletions.insert(old.id.clone(), (propagation, Instant::now()));
                }
            }
            _ => {}
        }
    }

    /// Forgets a deletion once nothing of it is left. What appears after that comes from a restore,
    /// and gets its grace.
    pub fn forget_if_done(&self, id: &ObjectId, secrets: &Store<SecretEntry>) {
        let mut deletions = self.0.lock();
        if deletions.contains_key(id)
            && !secrets.referring_to(id).iter().any(|entry| entry.goes_with(id))
        {
            deletions.remove(id);
        }
    }

    fn get(&self, id: &ObjectId) -> Option<Propagation> {
        self.0.lock().get(id).map(|(propagation, _)| *propagation)
    }
}

pub async fn reconcile(
    controller: &Controller,
    id: &ObjectId,
    state: &mut OrphanState,
    allowance: Allowance,
) -> Requeue {
    controller.deletions.forget_if_done(id, &controller.secrets.store);
    let marked = controller.marked_for(id);
    let left: Vec<_> =
        marked.iter().filter(|entry| entry.goes_with(id)).map(AsRef::as_ref).collect();
    let is_passed_on = marked.iter().any(|entry| entry.has_successor);
    if left.is_empty()
        || is_passed_on
        || !controller.kamus_secrets.store.is_complete(&Within::namespace(&id.namespace))
    {
        *state = OrphanState::default();
        return Requeue::No;
    }

    let seen = controller.deletions.get(id);
    if seen.is_none() && state.found_at.is_none() {
        report_orphans(controller, id, &left).await;
        state.found_at = Some(Instant::now());
    }
    let grace_left = state
        .found_at
        .and_then(|found| controller.settings.orphan_grace.checked_sub(found.elapsed()));
    let propagation = match orphans::next(id, &marked, seen, grace_left) {
        Next::Wait(rest) => return Requeue::After(rest),
        Next::Propagate(propagation) => propagation,
    };

    let failure = match failure_of(propagate(controller, id, &left, propagation, allowance).await) {
        Ok(Some(failure)) => failure,
        Ok(None) => {
            controller.deletions.forget_if_done(id, &controller.secrets.store);
            *state = OrphanState::default();
            return Requeue::No;
        }
        Err(interruption) => return interruption.into(),
    };
    controller.metrics.reconcile(failure.reason.name(), Duration::ZERO);
    if state.announced.as_ref() != Some(&failure) {
        let note = format!(
            "KamusSecret {id} is gone, but not all of its copies and merged keys. {}",
            failure.message
        );
        warn_on_secrets(controller, id, &left, Event::warning(failure.reason.name(), note)).await;
        state.announced = Some(failure);
    }
    Requeue::WithBackoff
}

async fn propagate(
    controller: &Controller,
    id: &ObjectId,
    left: &[&SecretEntry],
    propagation: Propagation,
    allowance: Allowance,
) -> Result<(), SyncError> {
    // The KamusSecret may have been recreated before the watch shows it.
    if controller.read_kamus_secret_version(id).await?.is_some() {
        return Ok(());
    }
    let writes = left.iter().map(|entry| {
        controller
            .modify(&entry.id, None, allowance, move |live| orphans::plan(id, live, propagation))
    });
    first_error(parallel(allowance.parallel_writes, writes).await)?;
    let verb = if propagation == Propagation::Orphan { "Kept" } else { "Removed" };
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
    warn_on_secrets(controller, id, left, Event::warning("Orphaned", note)).await;
}
