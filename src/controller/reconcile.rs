//! One reconcile: clean up, sync, copy, guard a last copy, report, and decide when to try again.

use std::panic::AssertUnwindSafe;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use futures::FutureExt;
use tokio::time::Instant;

use super::assess::assess;
use super::decide::copies::VerifiedCopies;
use super::decide::cost::{Allowance, Size};
use super::decide::digest;
use super::decide::expiry::Expiry;
use super::decide::outcome::{Outcome, Synced};
use super::decide::repair_backoff::RepairBackoff;
use super::decide::restarts::{Probation, rolled_back};
use super::decide::sample::{Assessment, Doubt};
use super::entry::KamusSecretEntry;
use super::error::{Interruption, Requeue, SyncError, failure_of};
use super::orphans::{self, OrphanState};
use super::report::{Unreported, report, report_unread};
use super::sync::{SyncContext, sync};
use super::{Controller, cleanup, copies, last_copy, restarts};
use crate::cluster::Watched;
use crate::resource::status::SyncedSecret;
use crate::resource::{Failure, FirstExpiry, KIND, KamusSecret, Reason, Sealed};
use crate::runtime::{Priority, RETRY, Reconciler};
use crate::types::day::Day;
use crate::types::object_id::ObjectId;

/// Per-object state that status cannot hold. A healthy object without copies has the default.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct State {
    /// The object's UID. A new object of the same name starts with fresh state.
    uid: String,
    /// Until a reconcile needs no retry, each gets an allowance that fits any Secret.
    met_large_secret: bool,
    /// It has got a [`Doubt`], and no reconcile has settled that yet.
    is_doubted: bool,
    retries: u32,
    backoff: RepairBackoff,
    /// The altered Secret, in case status cannot be written. Otherwise each retry would write it again.
    altered: Option<SyncedSecret>,
    copies: VerifiedCopies,
    unreported: Unreported,
    orphans: OrphanState,
    probation: Probation,
}

impl Reconciler for Controller {
    type State = State;
    type Message = Doubt;

    fn all(&self) -> Vec<ObjectId> {
        [self.kamus_secrets.store.ids(), self.secrets.store.referents()].concat()
    }

    fn cost(&self, id: &ObjectId, state: Option<&State>) -> usize {
        self.allowance(self.kamus_secrets.store.get(id).as_deref(), state).bytes
    }

    async fn reconcile(
        &self,
        id: &ObjectId,
        state: &mut State,
        granted: usize,
        doubt: Option<Doubt>,
    ) -> Option<Duration> {
        let entry = self.kamus_secrets.store.get(id);
        let uid = entry.as_ref().map_or("", |entry| &entry.uid);
        if uid != state.uid {
            *state = State { uid: uid.into(), ..State::default() };
        }
        state.is_doubted |= doubt.is_some() && entry.is_some();
        let allowance = self.allowance(entry.as_deref(), Some(state));
        if allowance.bytes > granted {
            // It has grown since it was started.
            return Some(Duration::ZERO);
        }
        let requeue = if let Some(entry) = &entry {
            self.reconcile_entry(entry, state, allowance).await
        } else {
            self.metrics.object_gauges().remove(id);
            self.metrics.problems().set(KIND, id, Vec::new());
            self.successors.remove(id);
            self.sampler.send(id, Assessment::NothingToSample);
            orphans::reconcile(self, id, &mut state.orphans, allowance).await
        };
        self.dispatcher.enqueue(Priority::Changed, self.successors.of(id));
        let retry_in = state.next_try(requeue);

        // The dispatcher drops a default state, so the UID is kept only beside something else.
        state.uid.clear();
        if *state != State::default() {
            uid.clone_into(&mut state.uid);
        }
        retry_in
    }
}

impl State {
    fn next_try(&mut self, requeue: Requeue) -> Option<Duration> {
        match requeue {
            Requeue::No => {
                (self.retries, self.met_large_secret) = (0, false);
                None
            }
            Requeue::After(wait) => Some(wait),
            Requeue::WithLargestAllowance => {
                self.met_large_secret = true;
                Some(Duration::ZERO)
            }
            Requeue::WithBackoff => {
                self.retries = self.retries.saturating_add(1);
                Some(RETRY.delay(self.retries - 1))
            }
        }
    }
}

impl Controller {
    fn allowance(&self, entry: Option<&KamusSecretEntry>, state: Option<&State>) -> Allowance {
        let size = entry.map_or(Size::GONE, |entry| entry.size);
        size.allowance(
            self.dispatcher.namespace_share(),
            state.is_some_and(|state| state.met_large_secret),
        )
    }

    async fn reconcile_entry(
        &self,
        entry: &KamusSecretEntry,
        state: &mut State,
        allowance: Allowance,
    ) -> Requeue {
        let started = Instant::now();
        let epoch = self.epoch.load(Relaxed);
        let has_manifest = entry.mark_reconciled(epoch);
        if entry.is_terminating || (!state.is_doubted && self.is_settled(entry, epoch)) {
            entry.take_manifest();
            return Requeue::No;
        }
        if !has_manifest {
            self.read_ahead(entry, epoch).await;
        }
        let (kamus_secret, outcome) =
            match self.read_manifest(entry).await.map_err(SyncError::into_failure) {
                Ok(kamus_secret) => {
                    let outcome = catch_panic(self.attempt(&kamus_secret, state, allowance)).await;
                    (kamus_secret, outcome)
                }
                Err(Ok(failure)) => return self.conclude_unread(entry, failure, state).await,
                Err(Err(interruption)) => return interruption.into(),
            };
        let expiry = FirstExpiry::of(&kamus_secret).map(|first| Expiry::new(first, Day::today()));
        let outcome = match outcome {
            Ok(outcome) => Outcome { expiry, ..outcome },
            Err(interruption) => return interruption.into(),
        };

        let reason = outcome.reason().name();
        self.metrics.reconcile(reason, started.elapsed());
        let reported = report(self, &kamus_secret, &outcome, &mut state.unreported).await;
        self.count(&entry.id, &outcome);
        if let (Some(wait), Some(_)) = (outcome.look_again, &reported) {
            return Requeue::After(wait);
        }
        let Some(version) = reported.filter(|_| !outcome.needs_retry()) else {
            return Requeue::WithBackoff;
        };
        if let (Some(Synced { secret, .. }), None) = (&outcome.secret, &outcome.failure)
            && let Some(current) = self.kamus_secrets.store.get(&entry.id)
            && current.resource_version() == version
        {
            current.settle((epoch, &secret.uid, &secret.resource_version));
        }
        Requeue::No
    }

    fn count(&self, id: &ObjectId, outcome: &Outcome) {
        let (reason, expiry) = (outcome.reason().name(), outcome.notice().and_then(|it| it.stage));
        let is_lost = outcome.loss.is_some();
        self.metrics.object_gauges().set(id, reason, &outcome.usage.counts, is_lost, expiry);
        self.metrics.problems().set(KIND, id, outcome.problems());
    }

    /// Whether the object and its one Secret are as the last reconcile left them. The echo of our own
    /// write, or a new list of Secrets, then costs no read.
    fn is_settled(&self, entry: &KamusSecretEntry, epoch: u64) -> bool {
        match &self.marked_for(&entry.id)[..] {
            [secret] if !entry.footprint.has_copies && !entry.has_outdated_notice(Day::today()) => {
                entry.is_settled((epoch, &secret.uid, &secret.resource_version))
                    && !entry.awaits_restarts
                    && self.standing(&entry.id).reports.iter().all(|it| it.failure.is_none())
            }
            _ => false,
        }
    }

    async fn conclude_unread(
        &self,
        entry: &KamusSecretEntry,
        failure: Failure,
        state: &mut State,
    ) -> Requeue {
        self.metrics.reconcile(failure.reason.name(), Duration::ZERO);
        self.count(&entry.id, &Outcome::failed(failure.clone()));
        // A loss must show again once the object can be read.
        state.is_doubted |= entry.has_loss;
        self.sampler.send(&entry.id, Assessment::NothingToSample);
        report_unread(self, &entry.to_metadata(), failure, &mut state.unreported).await;
        Requeue::WithBackoff
    }

    async fn attempt(
        &self,
        kamus_secret: &KamusSecret,
        state: &mut State,
        allowance: Allowance,
    ) -> Result<Outcome, Interruption> {
        let cleanup_failure =
            failure_of(cleanup::before_sync(self, kamus_secret, allowance).await)?;
        let is_doubted = state.is_doubted;
        let sealed = Sealed::read(kamus_secret);
        let usage =
            sealed.as_ref().map(|sealed| sealed.key_usage(&self.cipher)).unwrap_or_default();
        let is_rolled_back = rolled_back(kamus_secret).is_some();
        let sealed = match sealed {
            _ if kamus_secret.suspend == Some(true) => {
                let message = "The Secret is not kept in step while suspend is true.";
                Err(Failure::new(Reason::Suspended, message))
            }
            Ok(_) if is_rolled_back => self.read_passed(kamus_secret).await,
            other => other,
        };
        let mut outcome = match sealed {
            Ok(sealed) => {
                let inputs = digest::of_inputs(kamus_secret, &sealed.spec, &usage);
                let inputs = if is_rolled_back { format!("back-{inputs}") } else { inputs };
                let mut status = kamus_secret.status.clone().unwrap_or_default();
                status.secret = state.altered.clone().or(status.secret);
                let context = SyncContext::new(
                    self,
                    kamus_secret,
                    &sealed,
                    allowance,
                    status,
                    inputs,
                    is_doubted,
                );
                let outcome = sync_all(&context, state).await?;
                Outcome { has_decrypted: context.has_decrypted() && !is_rolled_back, ..outcome }
            }
            Err(failure) => Outcome::failed(failure),
        };
        outcome.add_failure(cleanup_failure);
        if outcome.secret.is_none() {
            outcome.copies = copies::unchanged(self, kamus_secret);
        }
        assess(self, kamus_secret, is_doubted, allowance, &mut outcome).await?;
        state.is_doubted &= outcome.is_unsure;
        let marked =
            last_copy::mark(self, kamus_secret, allowance, &mut outcome, &mut state.copies);
        let failure = failure_of(marked.await)?;
        outcome.add_failure(failure);
        restarts::follow(self, kamus_secret, &mut outcome, &state.copies, &mut state.probation)
            .await;
        Ok(Outcome { usage, ..outcome })
    }
}

/// A panic must reach status like any other failure. Its own message might quote a value.
async fn catch_panic(
    attempt: impl Future<Output = Result<Outcome, Interruption>>,
) -> Result<Outcome, Interruption> {
    AssertUnwindSafe(attempt).catch_unwind().await.unwrap_or_else(|_| {
        let message = "The controller hit an internal error. Please report it, with its log.";
        Ok(Outcome::failed(Failure::new(Reason::InternalError, message)))
    })
}

/// The target, and once that is right, its copies and what they replace.
async fn sync_all(context: &SyncContext<'_>, state: &mut State) -> Result<Outcome, Interruption> {
    let SyncContext { controller, kamus_secret, allowance, .. } = *context;
    let mut outcome = sync(context, &mut state.backoff).await?;
    if outcome.secret.is_some() || outcome.altered.is_some() {
        state.altered.clone_from(&outcome.altered);
    }
    if let Some(changed_keys) = outcome.secret.as_ref().map(Synced::changed_keys) {
        (outcome.copies, outcome.failure) =
            copies::sync(context, changed_keys.as_ref(), &mut state.copies).await?;
        outcome.add_failure(failure_of(
            cleanup::after_sync(controller, kamus_secret, allowance).await,
        )?);
    }
    Ok(outcome)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_panic_is_an_internal_error_that_is_retried_and_not_quoted() {
        let outcome = catch_panic(async { panic!("hunter2") }).await.unwrap();
        assert_eq!(outcome.reason(), Reason::InternalError);
        assert!(outcome.needs_retry());
        assert!(!outcome.failure.unwrap().message.contains("hunter2"));
    }
}
