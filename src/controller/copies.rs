//! Keeps the copies of a Secret right. Each stands alone, so one that fails holds up no other.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use tokio::time::Instant;

use super::Controller;
use super::decide::consent::{Destinations, destinations};
use super::decide::outcome::{Copied, SyncError};
use super::decide::plan::{self, Plan};
use super::decide::repair_backoff::{self, RepairBackoff};
use super::decide::{digest, ownership};
use super::sync::{MAX_ATTEMPTS, SyncContext};
use crate::cluster::SecretEntry;
use crate::cluster::resources::NAMESPACES;
use crate::object_id::ObjectId;
use crate::parallel::parallel;
use crate::resource::status::Copies;
use crate::resource::{Failure, KamusSecret, Reason};

/// For copies of a usual size. Larger ones go fewer at a time.
pub const PARALLEL_COPIES: usize = 16;
const BYTES_IN_FLIGHT: usize = 2 * 1024 * 1024;
/// Keeps status small.
const FAILURES_SHOWN: usize = 5;

/// The copies that are known to be right. Status has only a digest of them.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Verified {
    inputs: String,
    /// The resourceVersion in each namespace.
    versions: BTreeMap<String, String>,
    repairs: HashMap<String, RepairBackoff>,
}

impl Controller {
    /// It fails unless every namespace is known, or a lack of news would look like a lack of consent.
    pub(super) async fn destinations(
        &self,
        home: &str,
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
        if !self.namespaces.store.is_complete("") {
            let (action, needed) =
                ("list namespaces", ["list", "watch"].map(|verb| NAMESPACES.permission(verb, "")));
            return Err(match self.cluster.missing(&needed).await {
                Ok(missing) if !missing.is_empty() => self.cluster.lacking(action, missing).await,
                _ => Failure::new(
                    Reason::ApiError,
                    format!("Cannot {action} yet. If it lasts, read /readyz."),
                ),
            });
        }
        Ok(destinations(
            home,
            copy_to,
            &self.namespaces.store.all(),
            &self.settings.trusted_copy_sources,
        ))
    }
}

pub async fn sync(
    work: &SyncContext<'_>,
    verified: &mut Verified,
) -> (Option<Copied>, Option<Failure>) {
    if work.kamus_secret.copy_to().is_empty() {
        *verified = Verified::default();
        return (None, None);
    }
    let Destinations { agreed, refused: mut failures } = match work
        .controller
        .destinations(&work.kamus_secret.metadata.namespace, work.kamus_secret.copy_to())
        .await
    {
        Ok(destinations) => destinations,
        Err(failure) => return (None, Some(failure)),
    };
    let id = |namespace: &str| ObjectId::new(namespace, &work.sealed.spec.id.name);
    let cached = |namespace: &str| {
        let entry = work.controller.secrets.store.get(&id(namespace));
        entry.filter(|entry| entry.is_copy_of(&work.kamus_secret.id()))
    };
    let present = agreed
        .iter()
        .filter_map(|name| Some((name.clone(), cached(name)?.resource_version.clone())));
    let present: BTreeMap<_, _> = present.collect();

    // After a restart, status vouches for all of them or for none.
    let last = work.status.copies.as_ref().map(|copies| &copies.digest);
    if verified.inputs != work.inputs {
        let is_vouched_for = last == Some(&digest::of_copies(&work.inputs, &present));
        verified.versions = if is_vouched_for { present.clone() } else { BTreeMap::new() };
        verified.inputs.clone_from(&work.inputs);
    }
    verified.versions.retain(|namespace, _| agreed.contains(namespace));
    verified.repairs.retain(|namespace, _| agreed.contains(namespace));

    let has_changed = work.status.secret.as_ref().is_none_or(|last| last.inputs != work.inputs);
    let is_due = |name: &&String| {
        !present.contains_key(*name) || present.get(*name) != verified.versions.get(*name)
    };
    let due: Vec<_> = agreed.iter().filter(is_due).cloned().collect();
    let attempts = due.iter().map(|namespace| {
        let was_right = verified.versions.contains_key(namespace);
        let backoff =
            was_right.then(|| verified.repairs.get(namespace).cloned().unwrap_or_default());
        let attempt = Attempt { work, id: id(namespace), backoff };
        attempt.run(
            cached(namespace).filter(|_| has_changed),
            present.contains_key(namespace) || failed_before(work),
        )
    });
    let width = (BYTES_IN_FLIGHT / work.kamus_secret.weight().max(1)).clamp(1, PARALLEL_COPIES);
    let results: Vec<_> = parallel(width, attempts).await;

    let (mut versions, mut repaired) = (verified.versions.clone(), Vec::new());
    for (namespace, result) in results {
        match result {
            Ok((entry, has_written)) => {
                let was_right = verified
                    .versions
                    .insert(namespace.clone(), entry.resource_version.clone())
                    .is_some();
                versions.insert(namespace.clone(), entry.resource_version);
                if was_right && has_written {
                    verified
                        .repairs
                        .entry(namespace.clone())
                        .or_default()
                        .record_repair(Instant::now());
                    repaired.push(namespace);
                }
            }
            Err(failure) => {
                versions.remove(&namespace);
                failures.insert(namespace, failure);
            }
        }
    }
    repaired.sort();
    let digest = digest::of_copies(&work.inputs, &versions);
    let status = Copies { synced: versions.len() as i64, failed: failures.len() as i64, digest };
    (Some(Copied { status, repaired }), summarise(failures))
}

/// For an object that isn't synced. Its copies stay, but for those that have lost consent.
pub fn as_they_were(controller: &Controller, kamus_secret: &KamusSecret) -> Option<Copied> {
    let (mut status, id) = (kamus_secret.status.as_ref()?.copies.clone()?, kamus_secret.id());
    let present = controller.marked_for(&id).iter().filter(|entry| entry.is_copy_of(&id)).count();
    if controller.secrets.store.is_complete("") {
        status.synced = status.synced.min(present as i64);
    }
    Some(Copied { status, repaired: Vec::new() })
}

/// Then a namespace without a copy may hold a stranger's Secret, which a create would only run into.
fn failed_before(work: &SyncContext<'_>) -> bool {
    work.status.copies.as_ref().is_some_and(|copies| copies.failed > 0)
}

struct Attempt<'a> {
    work: &'a SyncContext<'a>,
    id: ObjectId,
    /// It is there if the copy was right before, so that a write would be a repair.
    backoff: Option<RepairBackoff>,
}

/// A copy as it is afterwards, and whether that took a write.
type Written = (SecretEntry, bool);

impl Attempt<'_> {
    /// A new copy, or an `outdated` one that is all ours, is first written without a read.
    async fn run(
        self,
        outdated: Option<Arc<SecretEntry>>,
        may_exist: bool,
    ) -> (String, Result<Written, Failure>) {
        let SyncContext { controller, kamus_secret, .. } = self.work;
        let outdated = outdated.filter(|old| old.is_all_ours);
        if (outdated.is_some() || !may_exist && self.backoff.is_none())
            && let Ok(unsealed) = self.work.unsealed().await
        {
            let plan = match outdated {
                Some(old) => plan::overwrite(kamus_secret, unsealed, &old),
                None => plan::whole(kamus_secret, unsealed, &self.id, None),
            };
            if let Ok(entry) = controller.apply(&self.id, &plan).await {
                return (self.id.namespace, Ok((entry, true)));
            }
        }

        let mut rounds = 1;
        loop {
            return match self.observe_and_converge().await {
                Err(SyncError::Raced(_)) if rounds < MAX_ATTEMPTS => {
                    rounds += 1;
                    continue;
                }
                result => (self.id.namespace, result.map_err(SyncError::expect_failure)),
            };
        }
    }

    async fn observe_and_converge(&self) -> Result<Written, SyncError> {
        let SyncContext { controller, kamus_secret, .. } = self.work;
        let live = controller.read_secret(&self.id).await?;
        live.iter().try_for_each(|live| ownership::claim_copy(&kamus_secret.id(), live))?;
        let plan = plan::whole(kamus_secret, self.work.unsealed().await?, &self.id, live.as_ref());
        let writes = !matches!(plan, Plan::Keep(_));
        if writes
            && self.backoff.as_ref().is_some_and(|backoff| !backoff.allows_repair(Instant::now()))
        {
            return Err(repair_backoff::failure(&self.id, live.as_ref()).into());
        }
        Ok((controller.apply(&self.id, &plan).await?, writes))
    }
}

/// One failure for all, with the reason of the first that isn't a mere refusal.
fn summarise(failures: BTreeMap<String, Failure>) -> Option<Failure> {
    let (count, mut shown) = (failures.len(), failures.into_values().collect::<Vec<_>>());
    shown.sort_by_key(|failure| failure.reason == Reason::CopyRefused);
    shown.dedup();
    let more = if shown.len() > FAILURES_SHOWN {
        format!(" The first {FAILURES_SHOWN}:")
    } else {
        String::new()
    };
    shown.truncate(FAILURES_SHOWN);
    let details: Vec<_> = shown.iter().map(|failure| failure.message.as_str()).collect();
    let message = format!(
        "The Secret is up to date, but not {count} of its copies.{more} {}",
        details.join(" ")
    );
    let missing_permissions =
        shown.iter().flat_map(|failure| failure.missing_permissions.clone()).collect();
    Some(Failure { missing_permissions, ..Failure::new(shown.first()?.reason, message) })
}
