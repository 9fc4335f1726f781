//! One reconcile: tidy, sync, copy, report, and decide when to look again.

use std::panic::AssertUnwindSafe;
use std::time::Duration;

use futures::FutureExt;
use tokio::time::Instant;

use super::copies::{self, Verified};
use super::decide::digest;
use super::decide::outcome::{Outcome, SyncError};
use super::decide::repair_backoff::RepairBackoff;
use super::orphans::{self, Orphans};
use super::report::{Unreported, report};
use super::sync::{SyncContext, sync};
use super::{Controller, cleanup};
use crate::object_id::ObjectId;
use crate::resource::{Failure, KamusSecret, Reason, Sealed};
use crate::runtime::{RETRY, Reconciler};

/// What status cannot hold. For a healthy object without copies it is the default.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct State {
    /// Which object of this name it is about.
    uid: String,
    retries: u32,
    backoff: RepairBackoff,
    copies: Verified,
    unreported: Unreported,
    orphans: Orphans,
}

impl Reconciler for Controller {
    type State = State;

    fn all(&self) -> Vec<ObjectId> {
        [self.kamus_secrets.store.ids(), self.secrets.store.referents()].concat()
    }

    async fn reconcile(&self, id: &ObjectId, state: &mut State) -> Option<Duration> {
        let kamus_secret = self.kamus_secrets.store.get(id);
        let uid = kamus_secret.as_ref().map_or("", |kamus_secret| &kamus_secret.metadata.uid);
        if uid != state.uid {
            *state = State::default();
        }
        let settled = match &kamus_secret {
            None => {
                self.metrics.object_gauges().remove(id);
                return orphans::clean_up(self, id, &mut state.orphans).await;
            }
            Some(kamus_secret) if kamus_secret.metadata.deletion_timestamp.is_some() => true,
            Some(kamus_secret) if kamus_secret.is_partial => {
                self.reconcile_large(kamus_secret, state).await
            }
            Some(kamus_secret) => self.reconcile_whole(kamus_secret, state).await,
        };

        let retry_in = (!settled).then(|| RETRY.delay(state.retries));
        state.retries = if settled { 0 } else { state.retries.saturating_add(1) };
        state.uid.clear();
        if *state != State::default() {
            uid.clone_into(&mut state.uid);
        }
        retry_in
    }
}

impl Controller {
    async fn reconcile_large(&self, outline: &KamusSecret, state: &mut State) -> bool {
        let _permit = self.large_objects.acquire().await;
        match self.read_kamus_secret(&outline.id()).await {
            Ok(Some(kamus_secret))
                if kamus_secret.metadata.resource_version == outline.metadata.resource_version =>
            {
                self.reconcile_whole(&kamus_secret, state).await
            }
            // The watch will bring the news.
            Ok(_) => false,
            Err(failure) => {
                self.conclude(outline, &Outcome::failed(failure), Instant::now(), state).await
            }
        }
    }

    /// Tells whether nothing is left to retry.
    async fn reconcile_whole(&self, kamus_secret: &KamusSecret, state: &mut State) -> bool {
        let started = Instant::now();
        let outcome = AssertUnwindSafe(self.attempt(kamus_secret, state)).catch_unwind().await;
        match outcome.unwrap_or_else(|_| Some(Outcome::internal_error())) {
            Some(outcome) => self.conclude(kamus_secret, &outcome, started, state).await,
            None => false,
        }
    }

    async fn conclude(
        &self,
        kamus_secret: &KamusSecret,
        outcome: &Outcome,
        started: Instant,
        state: &mut State,
    ) -> bool {
        self.metrics.reconcile(outcome.reason().name(), started.elapsed());
        let is_reported = report(self, kamus_secret, outcome, &mut state.unreported).await;
        self.metrics.object_gauges().set(
            kamus_secret.id(),
            outcome.reason().name(),
            &outcome.usage.counts,
        );
        is_reported && !outcome.needs_retry()
    }

    /// `None` if the KamusSecret turned out to have changed.
    async fn attempt(&self, kamus_secret: &KamusSecret, state: &mut State) -> Option<Outcome> {
        let cleanup_failure = SyncError::into_failure(cleanup::before(self, kamus_secret).await)?;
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
                let work = SyncContext::new(
                    self,
                    kamus_secret,
                    &sealed,
                    digest::of_inputs(kamus_secret, &sealed.spec, &usage),
                );
                let mut outcome = sync(&work, &mut state.backoff).await?;
                if outcome.secret.is_some() {
                    (outcome.copies, outcome.failure) =
                        copies::sync(&work, &mut state.copies).await;
                    outcome.add_failure(SyncError::into_failure(
                        cleanup::after(self, kamus_secret).await,
                    )?);
                }
                outcome
            }
        };
        if outcome.secret.is_none() {
            outcome.copies = copies::as_they_were(self, kamus_secret);
        }
        outcome.add_failure(cleanup_failure);
        Some(Outcome { usage, ..outcome })
    }
}
