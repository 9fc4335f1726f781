//! Carries out [`super::decide::succession`], and wakes a successor when its predecessor has changed.

use std::collections::HashMap;

use parking_lot::Mutex;

use super::decide::succession;
use super::error::SyncError;
use super::sync::SyncContext;
use crate::types::object_id::ObjectId;
use crate::util::parallel::parallel;

/// The predecessor of each KamusSecret that waits for one.
#[derive(Default)]
pub struct Successors(Mutex<HashMap<ObjectId, ObjectId>>);

impl Successors {
    /// Returns whether that is news.
    pub fn add(&self, successor: ObjectId, predecessor: &ObjectId) -> bool {
        self.0.lock().insert(successor, predecessor.clone()).as_ref() != Some(predecessor)
    }

    pub fn remove(&self, successor: &ObjectId) {
        self.0.lock().remove(successor);
    }

    pub fn of(&self, predecessor: &ObjectId) -> Vec<ObjectId> {
        let all = self.0.lock();
        all.iter()
            .filter(|(_, awaited)| *awaited == predecessor)
            .map(|(id, _)| id.clone())
            .collect()
    }
}

/// It asks the API server, since the watch may lag.
pub async fn must_wait(
    context: &SyncContext<'_>,
    predecessor: &ObjectId,
) -> Result<bool, SyncError> {
    let found = context.controller.read_kamus_secret(predecessor).await?;
    Ok(found.is_some_and(|found| succession::still_owns(&found, &context.sealed.spec.id)))
}

/// Before the Secret itself, whose second owner keeps them from being removed as orphans.
pub async fn take_copies(
    context: &SyncContext<'_>,
    predecessor: &ObjectId,
) -> Result<(), SyncError> {
    let SyncContext { controller, kamus_secret, sealed, grant, .. } = context;
    let (marked, successor) = (controller.marked_for(predecessor), &kamus_secret.id());
    let copies =
        marked.iter().filter(|it| it.is_copy_of(predecessor) && it.id.name == sealed.spec.id.name);
    let writes = Vec::from_iter(copies.map(|copy| {
        controller.modify(&copy.id, None, grant, |live| {
            succession::pass_copy(live, predecessor, successor)
        })
    }));
    parallel(grant.parallel_writes(), writes.into_iter())
        .await
        .into_iter()
        .try_for_each(|result| result.map(drop))
}
