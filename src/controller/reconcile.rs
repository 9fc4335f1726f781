//! One reconcile: tidy, sync, copy, report, and decide when to look again.

use std::panic::AssertUnwindSafe;
use std::time::Duration;

use futures::FutureExt;
use tokio::time::Instant;

use super::copies::{self, Verified};
use super::decide::digest;
use super::decide::outcome::{Outcome, Stop};
use super::decide::repair_backoff::Fight;
use super::orphans::{self, Orphans};
use super::report::{Unreported, report};
use super::sync::{Work, sync};
use super::{Controller, cleanup};
use crate::resource::{Failure, KamusSecret, ObjectId, Reason, Sealed};
use crate::runtime::{RETRY, Reconciler};

/// What status cannot hold. For a healthy object without copies it is the default.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Memory {
    /// Which object of this name it is about.
    uid: String,
    retries: u32,
    fight: Fight,
    copies: Verified,
    unreported: Unreported,
    orphans: Orphans,
}

impl Reconciler for Controller {
    type Memory = Memory;

    fn all(&self) -> Vec<ObjectId> {
        [self.sources.store.ids(), self.secrets.store.referents()].concat()
    }

    async fn reconcile(&self, id: &ObjectId, memory: &mut Memory) -> Option<Duration> {
        let source = self.sources.store.get(id);
        let uid = source.as_ref().map_or("", |source| &source.metadata.uid);
        if uid != memory.uid {
            *memory = Memory::default();
        }
        let settled = match &source {
            None => {
                self.metrics.census().remove(id);
                return orphans::clean_up(self, id, &mut memory.orphans).await;
            }
            Some(source) if source.metadata.deletion_timestamp.is_some() => true,
            Some(source) if source.is_outline => self.reconcile_large(source, memory).await,
            Some(source) => self.reconcile_whole(source, memory).await,
        };

        let retry_in = (!settled).then(|| RETRY.delay(memory.retries));
        memory.retries = if settled { 0 } else { memory.retries.saturating_add(1) };
        memory.uid.clear();
        if *memory != Memory::default() {
            uid.clone_into(&mut memory.uid);
        }
        retry_in
    }
}

impl Controller {
    async fn reconcile_large(&self, outline: &KamusSecret, memory: &mut Memory) -> bool {
        let _place = self.large_objects.acquire().await;
        match self.read_source(&outline.id()).await {
            Ok(Some(source))
                if source.metadata.resource_version == outline.metadata.resource_version =>
            {
                self.reconcile_whole(&source, memory).await
            }
            // The watch will bring the news.
            Ok(_) => false,
            Err(failure) => {
                self.conclude(outline, &Outcome::failed(failure), Instant::now(), memory).await
            }
        }
    }

    /// Tells whether nothing is left to retry.
    async fn reconcile_whole(&self, source: &KamusSecret, memory: &mut Memory) -> bool {
        let started = Instant::now();
        let outcome = AssertUnwindSafe(self.attempt(source, memory)).catch_unwind().await;
        match outcome.unwrap_or_else(|_| Some(Outcome::internal_error())) {
            Some(outcome) => self.conclude(source, &outcome, started, memory).await,
            None => false,
        }
    }

    async fn conclude(
        &self,
        source: &KamusSecret,
        outcome: &Outcome,
        started: Instant,
        memory: &mut Memory,
    ) -> bool {
        self.metrics.reconcile(outcome.reason().name(), started.elapsed());
        let is_reported = report(self, source, outcome, &mut memory.unreported).await;
        self.metrics.census().set(source.id(), outcome.reason().name(), &outcome.usage.counts);
        is_reported && !outcome.needs_retry()
    }

    /// `None` if the KamusSecret turned out to have changed.
    async fn attempt(&self, source: &KamusSecret, memory: &mut Memory) -> Option<Outcome> {
        let untidy = Stop::into_failure(cleanup::before(self, source).await)?;
        let sealed = Sealed::read(source);
        let usage =
            sealed.as_ref().map(|sealed| sealed.key_usage(&self.cipher)).unwrap_or_default();
        let mut outcome = match sealed {
            _ if source.suspend == Some(true) => {
                let message = "The Secret is not kept in step while suspend is true.";
                Outcome::failed(Failure::new(Reason::Suspended, message))
            }
            Err(failure) => Outcome::failed(failure),
            Ok(sealed) => {
                let work = Work::new(
                    self,
                    source,
                    &sealed,
                    digest::of_inputs(source, &sealed.shape, &usage),
                );
                let mut outcome = sync(&work, &mut memory.fight).await?;
                if outcome.secret.is_some() {
                    (outcome.copies, outcome.failure) =
                        copies::sync(&work, &mut memory.copies).await;
                    outcome.add_failure(Stop::into_failure(cleanup::after(self, source).await)?);
                }
                outcome
            }
        };
        if outcome.secret.is_none() {
            outcome.copies = copies::as_they_were(self, source);
        }
        outcome.add_failure(untidy);
        Some(Outcome { usage, ..outcome })
    }
}
