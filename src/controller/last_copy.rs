//! Marks the Secrets that [`super::decide::last_copy`] chooses.

use super::Controller;
use super::decide::copies::VerifiedCopies;
use super::decide::cost::Allowance;
use super::decide::last_copy;
use super::decide::outcome::Outcome;
use super::error::{SyncError, first_error};
use crate::resource::KamusSecret;
use crate::util::parallel::parallel;

/// It runs before the status is written, so a reported loss is always safe from a prune.
pub async fn mark(
    controller: &Controller,
    kamus_secret: &KamusSecret,
    allowance: Allowance,
    outcome: &mut Outcome,
    copies: &mut VerifiedCopies,
) -> Result<(), SyncError> {
    let is_last_copy = outcome.loss.is_some();
    if !is_last_copy && !outcome.is_recoverable {
        return Ok(());
    }
    let marked = controller.marked_for(&kamus_secret.id());
    let mut due = last_copy::due(kamus_secret, &marked, is_last_copy);
    if is_last_copy && marked.is_empty() {
        due.extend(last_copy::unmarked_target(kamus_secret));
    }
    if due.is_empty() {
        return Ok(());
    }
    // A KamusSecret that has gone meanwhile must not become an owner. The mark is wanted all the more.
    let confirm = (!is_last_copy).then_some(kamus_secret);
    let writes = due.iter().map(|id| {
        controller.modify(id, confirm, allowance, move |live| {
            last_copy::plan(kamus_secret, live, is_last_copy)
        })
    });
    let results = parallel(allowance.parallel_writes, writes).await;

    // A Secret that was right before our own change still is, and could not be verified again.
    for modified in results.iter().flatten().flatten() {
        let (id, from, to) =
            (&modified.entry.id, &modified.old_version, &modified.entry.resource_version);
        let Some(synced) = outcome.secret.as_mut().filter(|it| it.secret.name == id.name) else {
            continue;
        };
        if id.namespace != kamus_secret.metadata.namespace {
            copies.follow(&id.namespace, from, to);
        } else if synced.secret.resource_version == *from {
            synced.secret.resource_version.clone_from(to);
        }
    }
    if outcome.secret.is_some()
        && let Some(copied) = outcome.copies.as_mut().filter(|it| it.status.failed == 0)
    {
        copied.status.digest = copies.digest();
    }
    first_error(results)
}
