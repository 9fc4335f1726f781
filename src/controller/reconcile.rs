//! One reconcile: clean up, sync, copy, report, and decide when to try again.

use std::panic::AssertUnwindSafe;
use std::time::Duration;

use futures::FutureExt;
use tokio::time::Instant;

use super::decide::copies::VerifiedCopies;
use super::decide::digest;
use super::decide::outcome::Outcome;
use super::decide::repair_backoff::RepairBackoff;
use super::error::{Superseded, failure_of};
use super::orphans::{self, OrphanState};
use super::report::{Unreported, report};
use super::sync::{SyncContext, sync};
use super::{Controller, cleanup, copies};
use crate::object_id::ObjectId;
use crate::resource::{Failure, KamusSecret, Reason, Sealed};
use crate::runtime::{RETRY, Reconciler};

/// Per-object state that status cannot hold. A healthy object without copies has the default.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct State {
    /// The object's UID. A new object of the same name starts with fresh state.
    uid: String,
    retries: u32,
    backoff: RepairBackoff,
    copies: VerifiedCopies,
    unreported: Unreported,
    orphans: OrphanState,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Requeue {
    No,
    WithBackoff,
}

impl Reconciler for Controller {
    type State = State;

    fn all(&self) -> Vec<ObjectId> {
        [self.kamus_secrets.store.ids(), self.secrets.store.referents()].concat()
    }

    async fn reconcile(&self, id: &ObjectId, state: &mut State) -> Option<Duration> {
        let kamus_secret = self.kamus_secrets.store.get(id);
        let uid = kamus_secret.as_ref().map_or("", |found| &found.metadata.uid);
        if uid != state.uid {
            *state = State::default();
        }
        let requeue = match &kamus_secret {
            None => {
                self.metrics.object_gauges().remove(id);
                return orphans::reconcile(self, id, &mut state.orphans).await;
            }
            Some(found) if found.metadata.deletion_timestamp.is_some() => Requeue::No,
            Some(found) if found.is_partial => self.reconcile_partial(found, state).await,
            Some(found) => self.reconcile_whole(found, state).await,
        };

        let retry_in = (requeue == Requeue::WithBackoff).then(|| RETRY.delay(state.retries));
        state.retries = retry_in.map_or(0, |_| state.retries.saturating_add(1));
        // The dispatcher drops a default state, so store the UID only if there is other state.
        state.uid.clear();
        if *state != State::default() {
            uid.clone_into(&mut state.uid);
        }
        retry_in
    }
}

impl Controller {
    /// The store holds only a part of a large object, so the rest is read now.
    async fn reconcile_partial(&self, partial: &KamusSecret, state: &mut State) -> Requeue {
        let _permit = self.large_objects.acquire().await;
        match self.read_kamus_secret(&partial.id()).await {
            Ok(Some(whole))
                if whole.metadata.resource_version == partial.metadata.resource_version =>
            {
                self.reconcile_whole(&whole, state).await
            }
            // The object has changed or been deleted, and the watch will enqueue it.
            Ok(_) => Requeue::WithBackoff,
            Err(failure) => {
                self.conclude(partial, &Outcome::failed(failure), Instant::now(), state).await
            }
        }
    }

    async fn reconcile_whole(&self, kamus_secret: &KamusSecret, state: &mut State) -> Requeue {
        let started = Instant::now();
        let outcome = AssertUnwindSafe(self.attempt(kamus_secret, state)).catch_unwind().await;
        match outcome.unwrap_or_else(|_| Ok(Outcome::internal_error())) {
            Ok(outcome) => self.conclude(kamus_secret, &outcome, started, state).await,
            Err(Superseded) => Requeue::WithBackoff,
        }
    }

    async fn conclude(
        &self,
        kamus_secret: &KamusSecret,
        outcome: &Outcome,
        started: Instant,
        state: &mut State,
    ) -> Requeue {
        let reason = outcome.reason().name();
        self.metrics.reconcile(reason, started.elapsed());
        let is_reported = report(self, kamus_secret, outcome, &mut state.unreported).await;
        self.metrics.object_gauges().set(kamus_secret.id(), reason, &outcome.usage.counts);
        if is_reported && !outcome.needs_retry() { Requeue::No } else { Requeue::WithBackoff }
    }

    async fn attempt(
        &self,
        kamus_secret: &KamusSecret,
        state: &mut State,
    ) -> Result<Outcome, Superseded> {
        let cleanup_failure = failure_of(cleanup::before_sync(self, kamus_secret).await)?;
        let sealed = Sealed::read(kamus_secret);
        let usage =
            sealed.as_ref().map(|sealed| sealed.key_usage(&self.cipher)).unwrap_or_default();
        let mut outcome = match sealed {
            _ if kamus_secret.suspend == Some(true) => {
                let message = "The Secret is not kept in step while suspend is true.";
                Outcome::failed(Failure::new(Reason::Suspended, message))
            }
            Err(failure) => Outcome::failed(failure),
            Ok(sealed) => {
                let inputs = digest::of_inputs(kamus_secret, &sealed.spec, &usage);
                let context = SyncContext::new(self, kamus_secret, &sealed, inputs);
                let mut outcome = sync(&context, &mut state.backoff).await?;
                if outcome.secret.is_some() {
                    (outcome.copies, outcome.failure) =
                        copies::sync(&context, &mut state.copies).await;
                    outcome.add_failure(failure_of(cleanup::after_sync(self, kamus_secret).await)?);
                }
                outcome
            }
        };
        if outcome.secret.is_none() {
            outcome.copies = copies::unchanged(self, kamus_secret);
        }
        outcome.add_failure(cleanup_failure);
        Ok(Outcome { usage, ..outcome })
    }
}
