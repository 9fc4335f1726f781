//! Makes the target Secret right. Each step is cheaper than the next, and most attempts end before
//! the first API call.

use k8s_openapi::api::core::v1::Secret;
use k8s_openapi::jiff::Timestamp;
use tokio::sync::OnceCell;
use tokio::time::Instant;

use super::Controller;
use super::decide::cost::Allowance;
use super::decide::outcome::{FailedAttempt, Operation, Outcome, Synced};
use super::decide::repair_backoff::{self, RepairBackoff};
use super::decide::stamp::stamp;
use super::decide::succession::{predecessor, wait};
use super::decide::{digest, target};
use super::error::{Interruption, MAX_ATTEMPTS, SyncError};
use crate::cluster::SecretEntry;
use crate::resource::status::Status;
use crate::resource::{Failure, KamusSecret, Reason, Sealed, Unsealed};
use crate::runtime::Priority;

/// What the Secret and its copies are made from, for the length of one reconcile.
pub struct SyncContext<'a> {
    pub controller: &'a Controller,
    pub kamus_secret: &'a KamusSecret,
    pub sealed: &'a Sealed,
    pub allowance: Allowance,
    pub status: Status,
    /// See [`digest::of_inputs`].
    pub inputs: String,
    /// A sample has shown that a key of this object is lost, or back.
    pub is_doubted: bool,
    unsealed: OnceCell<Result<Unsealed, Failure>>,
}

impl<'a> SyncContext<'a> {
    pub fn new(
        controller: &'a Controller,
        kamus_secret: &'a KamusSecret,
        sealed: &'a Sealed,
        allowance: Allowance,
        status: Status,
        inputs: String,
        is_doubted: bool,
    ) -> Self {
        Self {
            controller,
            kamus_secret,
            sealed,
            allowance,
            status,
            inputs,
            is_doubted,
            unsealed: OnceCell::new(),
        }
    }

    pub fn has_decrypted(&self) -> bool {
        self.unsealed.get().is_some_and(Result::is_ok)
    }

    /// Decrypts on the first call, and caches the result.
    pub async fn unsealed(&self) -> Result<&Unsealed, Failure> {
        let decrypt = || self.sealed.decrypt(&self.controller.cipher);
        self.unsealed.get_or_init(decrypt).await.as_ref().map_err(Clone::clone)
    }
}

pub async fn sync(
    context: &SyncContext<'_>,
    backoff: &mut RepairBackoff,
) -> Result<Outcome, Interruption> {
    let mut attempt = Attempt { context, digest: None, backoff };
    Ok(match attempt.run().await {
        Ok(outcome) => outcome,
        Err(SyncError::Altered(secret, failure)) => Outcome {
            altered: Some(target::record_altered(&secret, &context.inputs)),
            ..Outcome::failed(failure)
        },
        Err(error) => Outcome {
            attempt: attempt.digest.map(FailedAttempt::new),
            ..Outcome::failed(error.into_failure()?)
        },
    })
}

struct Attempt<'a> {
    context: &'a SyncContext<'a>,
    /// See [`digest::of_attempt`].
    digest: Option<String>,
    backoff: &'a mut RepairBackoff,
}

impl Attempt<'_> {
    async fn run(&mut self) -> Result<Outcome, SyncError> {
        let SyncContext { controller, kamus_secret, sealed, status, inputs, .. } = self.context;
        let cached = controller.secrets.store.get(&sealed.spec.id);
        let up_to_date = target::up_to_date(status, inputs, cached.as_deref());
        match (sealed.examine(&controller.cipher).await, up_to_date) {
            (Ok(()), Some(synced)) => return Ok(Outcome::synced(synced)),
            (Err(failure), Some(synced)) if target::tolerates(status, &failure) => {
                return Ok(Outcome::synced(synced));
            }
            (examined, _) => examined?,
        }

        let mut result =
            if target::may_create_unread(kamus_secret.mode(), status, cached.as_deref()) {
                self.create_unread().await
            } else {
                self.read_and_converge().await
            };
        for _ in 1..MAX_ATTEMPTS {
            if !matches!(result, Err(SyncError::Raced(_))) {
                break;
            }
            result = self.read_and_converge().await;
        }
        result
    }

    async fn create_unread(&mut self) -> Result<Outcome, SyncError> {
        match self.converge(None).await {
            // RBAC and quota refuse a create before the API server notices that the name is taken.
            Err(SyncError::Failed(failure)) if failure.reason == Reason::Forbidden => {
                Err(SyncError::Raced(failure))
            }
            result => result,
        }
    }

    async fn read_and_converge(&mut self) -> Result<Outcome, SyncError> {
        let SyncContext { controller, kamus_secret, sealed, status, inputs, .. } = self.context;
        self.digest = None;
        let live = controller.read_secret(&sealed.spec.id, self.context.allowance).await?;
        if let Some(synced) =
            target::up_to_date(status, inputs, live.as_ref().map(SecretEntry::of).as_ref())
        {
            return Ok(Outcome::synced(synced));
        }
        target::permit(kamus_secret, status, live.as_ref())?;
        if let Some(predecessor) = live.as_ref().and_then(|live| predecessor(kamus_secret, live))
            && controller.successors.add(kamus_secret.id(), &predecessor)
        {
            // A change since that read has woken nobody.
            controller.dispatcher.enqueue(Priority::Changed, [kamus_secret.id()]);
        }
        self.converge(live.as_ref()).await
    }

    async fn converge(&mut self, live: Option<&Secret>) -> Result<Outcome, SyncError> {
        let SyncContext { controller, kamus_secret, sealed, status, inputs, .. } = self.context;
        let id = &sealed.spec.id;
        let found = live.map(SecretEntry::of);
        let attempt = self.digest.insert(digest::of_attempt(
            inputs,
            &controller.cipher.settings(),
            found.as_ref(),
        ));
        if let Some(failure) = target::failure_of_attempt(status, attempt)
            && !(self.context.is_doubted && failure.reason == Reason::DecryptFailed)
            && would_repeat(controller, &failure).await
        {
            return Err(failure.into());
        }

        let unsealed = self.context.unsealed().await?;
        let mut plan = target::plan(kamus_secret, unsealed, live)?;
        if let Some(live) = live
            && let Some(predecessor) = predecessor(kamus_secret, live)
        {
            if controller.still_owns(&predecessor, id).await? {
                controller.apply(id, &wait(kamus_secret, live), None).await?;
                return Ok(Outcome { predecessor: Some(predecessor), ..Outcome::default() });
            }
            controller.take_copies(kamus_secret, &predecessor, self.context.allowance).await?;
        }
        if let Some(live) = live.filter(|_| target::was_altered(status, inputs)) {
            controller.require_progress(&plan, live, unsealed).await?;
        }
        let operation = target::operation(&plan, kamus_secret.mode(), status, inputs);
        if !matches!(operation, Operation::Nothing | Operation::Created) {
            controller.confirm_kamus_secret(kamus_secret).await?;
        }
        if operation == Operation::Repaired && !self.backoff.allows_repair(Instant::now()) {
            return Err(repair_backoff::failure(id, live).into());
        }
        let diff = live.map(|live| stamp(&mut plan, live, Timestamp::now())).unwrap_or_default();
        let was_untouched = found.is_some_and(|found| target::is_untouched(status, &found));
        let written = controller.apply(id, &plan, Some(unsealed)).await;
        if operation == Operation::Repaired
            && matches!(written, Ok(_) | Err(SyncError::Altered(..)))
        {
            self.backoff.record_repair(Instant::now());
        }
        let secret = target::record(&written?, inputs);
        controller.successors.remove(&kamus_secret.id());
        Ok(Outcome::synced(Synced { secret, operation, diff, was_untouched }))
    }
}

/// Whether the cause of the last failure persists. Checking saves a KMS call for a damaged value,
/// and a refused write for a missing permission.
async fn would_repeat(controller: &Controller, failure: &Failure) -> bool {
    let missing = &failure.missing_permissions;
    failure.reason.is_stalled()
        || (!missing.is_empty()
            && controller.cluster.missing(missing).await.as_ref() == Ok(missing))
}
