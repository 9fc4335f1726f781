//! Carries out [`super::decide::succession`], and wakes a successor when its predecessor has changed.

use std::collections::HashMap;

use parking_lot::Mutex;

use super::Controller;
use super::decide::cost::Allowance;
use super::decide::succession;
use super::error::{SyncError, first_error};
use crate::resource::KamusSecret;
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

impl Controller {
    /// It asks the API server, since the watch may lag.
    pub(super) async fn still_owns(
        &self,
        predecessor: &ObjectId,
        secret: &ObjectId,
    ) -> Result<bool, SyncError> {
        let found = self.read_kamus_secret(predecessor).await?;
        Ok(found.is_some_and(|found| succession::still_owns(&found, secret)))
    }

    /// Before the Secret itself, whose second owner keeps them from being removed as orphans.
    pub(super) async fn take_copies(
        &self,
        successor: &KamusSecret,
        predecessor: &ObjectId,
        allowance: Allowance,
    ) -> Result<(), SyncError> {
        let (marked, id, target) =
            (self.marked_for(predecessor), &successor.id(), successor.target_id());
        let copies =
            marked.iter().filter(|it| it.is_copy_of(predecessor) && it.id.name == target.name);
        let writes = Vec::from_iter(copies.map(|copy| {
            self.modify(&copy.id, None, allowance, |live| {
                succession::pass_copy(live, predecessor, id)
            })
        }));
        first_error(parallel(allowance.parallel_writes, writes.into_iter()).await)
    }
}
