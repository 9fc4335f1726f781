//! Writes the copies of a Secret. A copy that fails doesn't block the others.

use std::collections::BTreeSet;
use std::sync::Arc;

use k8s_openapi::jiff::Timestamp;
use tokio::time::Instant;

use super::Controller;
use super::decide::consent::{Destinations, destinations};
use super::decide::copies::{self, DueCopy, FailedCopy, FirstCall, SyncedCopy, VerifiedCopies};
use super::decide::outcome::Copied;
use super::decide::plan::{self, Plan};
use super::decide::stamp::{stamp, stamp_with};
use super::decide::{ownership, repair_backoff};
use super::error::{Interruption, MAX_ATTEMPTS, SyncError};
use super::sync::SyncContext;
use crate::cluster::SecretEntry;
use crate::cluster::resources::NAMESPACES;
use crate::resource::mark::Changed;
use crate::resource::{Failure, KamusSecret, Reason};
use crate::types::object_id::ObjectId;
use crate::types::within::Within;
use crate::util::parallel::parallel;

impl Controller {
    /// Fails until namespaces have been listed: an unlisted one would look like withdrawn consent.
    pub(super) async fn destinations(
        &self,
        origin: &str,
        copy_to: &[String],
    ) -> Result<Destinations, Failure> {
        if copy_to.is_empty() {
            return Ok(Destinations::default());
        }
        if !self.settings.watched.is_whole_cluster() {
            let message = "copyTo needs a controller that can read namespaces, and this one runs with \
                           --watch-namespace. Remove one or the other.";
            return Err(Failure::new(Reason::CopyRefused, message));
        }
        if !self.namespaces.store.is_complete(&Within::Cluster) {
            let action = "list namespaces";
            let needed =
                ["list", "watch"].map(|verb| NAMESPACES.permission_within(verb, &Within::Cluster));
            return Err(match self.cluster.missing(&needed).await {
                Ok(missing) if !missing.is_empty() => {
                    self.cluster.forbidden_failure(action, missing).await
                }
                _ => Failure::new(
                    Reason::ApiError,
                    format!("Cannot {action} yet. If it lasts, read /readyz."),
                ),
            });
        }
        Ok(destinations(
            origin,
            copy_to,
            &self.namespaces.store.all(),
            &self.settings.trusted_copy_origins,
        ))
    }
}

/// See [`super::decide::outcome::Synced`] for `changed_keys`.
pub async fn sync(
    context: &SyncContext<'_>,
    changed_keys: Option<&BTreeSet<String>>,
    verified: &mut VerifiedCopies,
) -> Result<(Option<Copied>, Option<Failure>), Interruption> {
    let SyncContext { controller, kamus_secret, status, inputs, .. } = context;
    if kamus_secret.copy_to().is_empty() {
        *verified = VerifiedCopies::default();
        return Ok((None, None));
    }
    let origin = &kamus_secret.metadata.namespace;
    let Destinations { agreed, refused, skipped } =
        match controller.destinations(origin, kamus_secret.copy_to()).await {
            Ok(destinations) => destinations,
            Err(failure) => return Ok((None, Some(failure))),
        };
    let version = |namespace: &String| {
        Some((namespace.clone(), cached(context, namespace)?.resource_version.clone()))
    };
    let present = agreed.iter().filter_map(version).collect();
    let due = verified.due(status, inputs, &agreed, &present);
    let changed_keys = changed_keys.filter(|_| copies::are_untouched(status, &present));

    let writes = due.iter().map(|copy| sync_one(context, copy, changed_keys));
    let results = parallel(context.allowance.parallel_writes, writes).await;
    let interruption = results.iter().find_map(|result| result.as_ref().err().copied());
    // The copies that were written are recorded even then, or they would be read again.
    let ended = due.into_iter().zip(results);
    let ended = ended.filter_map(|(copy, result)| Some((copy.namespace, result.ok()?)));
    let (mut copied, failure) = verified.record(ended, refused, Instant::now());
    if let Some(interruption) = interruption {
        return Err(interruption);
    }
    copied.status.without_consent =
        (skipped > 0 && agreed.is_empty() && failure.is_none()).then_some(skipped);
    Ok((Some(copied), failure))
}

/// Returns the status of the copies when the Secret itself failed to sync.
pub fn unchanged(controller: &Controller, kamus_secret: &KamusSecret) -> Option<Copied> {
    let id = kamus_secret.id();
    let count = || controller.marked_for(&id).iter().filter(|entry| entry.is_copy_of(&id)).count();
    let present = controller.secrets.store.is_complete(&Within::Cluster).then(count);
    copies::unchanged(kamus_secret.status.as_ref()?, present)
}

fn cached(context: &SyncContext<'_>, namespace: &str) -> Option<Arc<SecretEntry>> {
    let id = ObjectId::new(namespace, &context.sealed.spec.id.name);
    let entry = context.controller.secrets.store.get(&id);
    entry.filter(|entry| entry.is_copy_of(&context.kamus_secret.id()))
}

async fn sync_one(
    context: &SyncContext<'_>,
    copy: &DueCopy,
    changed_keys: Option<&BTreeSet<String>>,
) -> Result<Result<SyncedCopy, FailedCopy>, Interruption> {
    let id = ObjectId::new(&copy.namespace, &context.sealed.spec.id.name);
    let result = match write_unread(context, copy, &id, changed_keys).await {
        Some(Ok(entry)) => {
            Ok(SyncedCopy { resource_version: entry.resource_version, was_written: true })
        }
        Some(Err(altered @ SyncError::Altered(..))) => Err(altered),
        _ => {
            let mut attempts = 1;
            loop {
                match read_and_converge(context, copy, &id).await {
                    Err(SyncError::Raced(_)) if attempts < MAX_ATTEMPTS => attempts += 1,
                    result => break result,
                }
            }
        }
    };
    Ok(match result {
        Ok(synced) => Ok(synced),
        Err(SyncError::Altered(entry, failure)) => {
            Err(FailedCopy { failure, altered_uid: Some(entry.uid) })
        }
        Err(other) => Err(FailedCopy { failure: other.into_failure()?, altered_uid: None }),
    })
}

/// `None` if the copy must be read first.
async fn write_unread(
    context: &SyncContext<'_>,
    copy: &DueCopy,
    id: &ObjectId,
    changed_keys: Option<&BTreeSet<String>>,
) -> Option<Result<SecretEntry, SyncError>> {
    let SyncContext { controller, kamus_secret, status, .. } = context;
    let cached = cached(context, &copy.namespace);
    let call = copy.first_call(status, changed_keys.is_some(), cached.as_deref());
    if call == FirstCall::Read {
        return None;
    }
    let unsealed = context.unsealed().await.ok()?;
    let now = Timestamp::now();
    let (mut plan, changed) = match call {
        FirstCall::Overwrite(old, changed) => {
            (plan::overwrite(kamus_secret, unsealed, old), changed.clone().with(changed_keys?, now))
        }
        _ => (plan::converge(kamus_secret, unsealed, id, None), Changed::since(now)),
    };
    stamp_with(&mut plan, changed);
    Some(controller.apply(id, &plan, Some(unsealed)).await)
}

async fn read_and_converge(
    context: &SyncContext<'_>,
    copy: &DueCopy,
    id: &ObjectId,
) -> Result<SyncedCopy, SyncError> {
    let SyncContext { controller, kamus_secret, .. } = context;
    let live = controller.read_secret(id, context.allowance).await?;
    if let Some(live) = &live
        && !ownership::lost_its_marks(live, copy.altered_uid.as_deref())
    {
        ownership::claim_copy(&kamus_secret.id(), live)?;
    }
    let unsealed = context.unsealed().await?;
    let mut plan = plan::converge(kamus_secret, unsealed, id, live.as_ref());
    if let Some(live) = live.as_ref().filter(|_| copy.was_altered) {
        controller.require_progress(&plan, live, unsealed).await?;
    }
    let was_written = !matches!(plan, Plan::Keep(_));
    if was_written
        && copy.repair.as_ref().is_some_and(|backoff| !backoff.allows_repair(Instant::now()))
    {
        return Err(repair_backoff::failure(id, live.as_ref()).into());
    }
    match &live {
        Some(live) => drop(stamp(&mut plan, live, Timestamp::now())),
        None => stamp_with(&mut plan, Changed::since(Timestamp::now())),
    }
    Ok(SyncedCopy {
        resource_version: controller.apply(id, &plan, Some(unsealed)).await?.resource_version,
        was_written,
    })
}
