//! One attempt to make a Secret right. Each step is cheaper than the next, and most attempts end
//! before the first API call.

use k8s_openapi::api::core::v1::Secret;
use tokio::sync::OnceCell;
use tokio::time::Instant;

use super::Controller;
use super::decide::digest;
use super::decide::outcome::{Operation, Outcome, SyncError, Synced};
use super::decide::plan::{self, Plan};
use super::decide::repair_backoff::{self, RepairBackoff};
use crate::cluster::SecretEntry;
use crate::resource::status::{READY, Status, SyncedSecret};
use crate::resource::{Failure, KamusSecret, Mode, Reason, Sealed, Unsealed};

/// How many lost races in a row make a failure.
pub const MAX_ATTEMPTS: usize = 4;

/// What the Secret and its copies are made from, for the length of one reconcile.
pub struct SyncContext<'a> {
    pub controller: &'a Controller,
    pub kamus_secret: &'a KamusSecret,
    pub sealed: &'a Sealed,
    pub status: Status,
    /// See [`digest::of_inputs`].
    pub inputs: String,
    unsealed: OnceCell<Result<Unsealed, Failure>>,
}

impl<'a> SyncContext<'a> {
    pub fn new(
        controller: &'a Controller,
        kamus_secret: &'a KamusSecret,
        sealed: &'a Sealed,
        inputs: String,
    ) -> Self {
        let status = kamus_secret.status.clone().unwrap_or_default();
        Self { controller, kamus_secret, sealed, status, inputs, unsealed: OnceCell::new() }
    }

    /// Decrypts at the first call.
    pub async fn unsealed(&self) -> Result<&Unsealed, Failure> {
        let decrypt = || self.sealed.decrypt(&self.controller.cipher);
        self.unsealed.get_or_init(decrypt).await.as_ref().map_err(Clone::clone)
    }
}

/// `None` if the KamusSecret turned out to have changed.
pub async fn sync(work: &SyncContext<'_>, backoff: &mut RepairBackoff) -> Option<Outcome> {
    let mut attempt = Attempt { work, digest: None, backoff };
    match attempt.run().await {
        Ok(synced) => Some(Outcome { secret: Some(synced), ..Outcome::default() }),
        Err(SyncError::Failed(failure) | SyncError::Raced(failure)) => {
            Some(Outcome { attempt: attempt.digest, ..Outcome::failed(failure) })
        }
        Err(SyncError::Superseded) => None,
    }
}

struct Attempt<'a> {
    work: &'a SyncContext<'a>,
    digest: Option<String>,
    backoff: &'a mut RepairBackoff,
}

impl Attempt<'_> {
    async fn run(&mut self) -> Result<Synced, SyncError> {
        let SyncContext { controller, kamus_secret, sealed, status, .. } = self.work;
        let cached = controller.secrets.store.get(&sealed.spec.id);
        let at_rest = self.at_rest(cached.as_deref());
        match sealed.examine(&controller.cipher).await {
            Ok(()) => {}
            // A KMS that is down at start must not turn every healthy object red.
            Err(failure)
                if failure.reason == Reason::KeyUnavailable && status.secret_was_synced() =>
            {
                return at_rest.ok_or(failure.into());
            }
            Err(failure) => return Err(failure.into()),
        }
        if let Some(synced) = at_rest {
            return Ok(synced);
        }

        // A new object rarely has a Secret yet, so creating it unseen saves a read.
        let is_new = cached.is_none()
            && status.condition(READY).is_none()
            && kamus_secret.mode() == Mode::Own;
        let mut result =
            if is_new { self.create_unseen().await } else { self.observe_and_converge().await };
        for _ in 1..MAX_ATTEMPTS {
            if !matches!(result, Err(SyncError::Raced(_))) {
                break;
            }
            result = self.observe_and_converge().await;
        }
        result
    }

    /// Neither the KamusSecret nor the Secret has changed since they last matched.
    fn at_rest(&self, found: Option<&SecretEntry>) -> Option<Synced> {
        let secret = self.record(found?);
        (self.work.status.secret.as_ref() == Some(&secret))
            .then_some(Synced { secret, operation: Operation::Nothing })
    }

    async fn create_unseen(&mut self) -> Result<Synced, SyncError> {
        match self.converge(None).await {
            // RBAC and quota refuse a create before the API server notices that the name is taken.
            Err(SyncError::Failed(failure)) if failure.reason == Reason::Forbidden => {
                Err(SyncError::Raced(failure))
            }
            result => result,
        }
    }

    async fn observe_and_converge(&mut self) -> Result<Synced, SyncError> {
        self.digest = None;
        let live = self.work.controller.read_secret(&self.work.sealed.spec.id).await?;
        if let Some(synced) = self.at_rest(live.as_ref().map(SecretEntry::of).as_ref()) {
            return Ok(synced);
        }
        plan::permit(self.work.kamus_secret, live.as_ref())?;
        self.converge(live.as_ref()).await
    }

    async fn converge(&mut self, live: Option<&Secret>) -> Result<Synced, SyncError> {
        let SyncContext { controller, kamus_secret, sealed, inputs, .. } = self.work;
        let (target, found) = (&sealed.spec.id, live.map(SecretEntry::of));
        self.digest =
            Some(digest::of_attempt(inputs, &controller.cipher.settings(), found.as_ref()));
        if let Some(failure) = self.certain_to_repeat().await {
            return Err(failure.into());
        }

        let plan = plan::plan(kamus_secret, self.work.unsealed().await?, live)?;
        let operation = self.describe(&plan);
        if !matches!(operation, Operation::Nothing | Operation::Created) {
            controller.confirm_kamus_secret(kamus_secret).await?;
        }
        if operation == Operation::Repaired && !self.backoff.allows_repair(Instant::now()) {
            return Err(repair_backoff::failure(target, live).into());
        }
        let secret = self.record(&controller.apply(target, &plan).await?);
        if operation == Operation::Repaired {
            self.backoff.record_repair(Instant::now());
        }
        Ok(Synced { secret, operation })
    }

    /// The last failure, if this is the same attempt and its cause still stands. That spares a
    /// damaged value its KMS call, and a missing permission its refused write.
    async fn certain_to_repeat(&self) -> Option<Failure> {
        let SyncContext { controller, status, .. } = self.work;
        let failure = status.failure().filter(|_| status.failed_attempt == self.digest)?;
        let missing = &failure.missing_permissions;
        let still_missing = !missing.is_empty()
            && controller.cluster.missing(missing).await.as_ref() == Ok(missing);
        (failure.reason.is_stalled() || still_missing).then_some(failure)
    }

    fn describe(&self, plan: &Plan) -> Operation {
        match (plan, &self.work.status.secret) {
            (Plan::Keep(_), _) => Operation::Nothing,
            (Plan::Create(_), None) => Operation::Created,
            (_, None) if self.work.kamus_secret.mode() == Mode::Merge => Operation::Merged,
            (_, None) => Operation::TookOver,
            (_, Some(last)) if last.inputs == self.work.inputs => Operation::Repaired,
            (_, Some(_)) => Operation::Updated,
        }
    }

    fn record(&self, secret: &SecretEntry) -> SyncedSecret {
        SyncedSecret {
            name: secret.id.name.clone(),
            uid: secret.uid.clone(),
            resource_version: secret.resource_version.clone(),
            inputs: self.work.inputs.clone(),
        }
    }
}
