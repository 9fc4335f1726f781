//! Opens the samples that [`super::decide::sample`] chooses. Reconciles send the sampler an
//! [`Assessment`], and it sends them a [`Doubt`].

use std::time::Duration;

use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};
use tokio::sync::{Mutex, MutexGuard};
use tokio::time::{Instant, sleep};

use super::Controller;
use super::decide::loss::Origin;
use super::decide::sample::{Assessment, Doubt, Sample, Sampler, Verdict};
use super::error::SyncError;
use super::stored::StoredValues;
use crate::runtime::Priority;
use crate::types::object_id::ObjectId;

const TICK: Duration = Duration::from_secs(1);
/// A KMS's node may lag for a moment, so a loss is believed only when it shows twice.
const CONFIRM_AFTER: Duration = Duration::from_secs(2);

type Message = (ObjectId, Assessment, Instant);

/// The way to the sampler. It is emptied at each tick and after each sample, so it stays short.
pub struct SamplerInbox(UnboundedSender<Message>, Mutex<UnboundedReceiver<Message>>);

impl SamplerInbox {
    pub fn new() -> Self {
        let (sender, receiver) = unbounded_channel();
        Self(sender, receiver.into())
    }

    /// For a new term. What an earlier one left may be about objects that have gone since.
    pub async fn open(&self) -> MutexGuard<'_, UnboundedReceiver<Message>> {
        let mut receiver = self.1.lock().await;
        while receiver.try_recv().is_ok() {}
        receiver
    }

    pub fn send(&self, id: &ObjectId, assessment: Assessment) {
        self.0.send((id.clone(), assessment, Instant::now())).ok();
    }
}

impl Controller {
    /// Never ends.
    pub(super) async fn sample_values(&self, inbox: &mut UnboundedReceiver<Message>) {
        let mut catch_up = |sampler: &mut Sampler| {
            while let Ok((id, assessment, at)) = inbox.try_recv() {
                sampler.hear(&id, assessment, at);
            }
        };
        let mut sampler = Sampler::new(self.settings.sample_interval, Instant::now());
        loop {
            sleep(TICK).await;
            catch_up(&mut sampler);
            let due = sampler.due(Instant::now());
            if !due.is_empty() {
                self.cipher.forget_keys();
            }
            let (mut news, mut suspects) = (Vec::new(), Vec::new());
            let mut record = |sample: &Sample, verdict| {
                catch_up(&mut sampler);
                news.extend(sampler.record(sample, verdict, Instant::now()));
            };
            for sample in due {
                match self.open_sample(&sample).await {
                    Verdict::Lost if sample.position.is_none() => suspects.push(sample),
                    verdict => record(&sample, verdict),
                }
            }
            // One wait for all: until a loss is believed, a prune can still take its Secret.
            if !suspects.is_empty() {
                sleep(CONFIRM_AFTER).await;
                self.cipher.forget_keys();
            }
            for sample in suspects {
                record(&sample, self.open_sample(&sample).await);
            }
            if !news.is_empty() {
                self.cipher.announce_key_change();
            }
            for id in news.into_iter().flat_map(|news| news.doubted) {
                self.dispatcher.send(Priority::Backlog, id, Doubt);
            }
            match sampler.problem() {
                Some(problem) => self
                    .sample_check
                    .fail(format!("Cannot tell whether stored values still open. {problem}")),
                None => self.sample_check.pass(),
            }
        }
    }

    async fn open_sample(&self, sample: &Sample) -> Verdict {
        let Some(entry) = self.kamus_secrets.store.get(&sample.object) else {
            return Verdict::Unknown(None);
        };
        let manifest = match self.read_manifest(&entry).await.map_err(SyncError::into_failure) {
            Ok(manifest) => manifest,
            Err(Ok(failure)) => return Verdict::Unknown(Some(failure.message)),
            Err(Err(_interruption)) => return Verdict::Unknown(None),
        };
        let status = manifest.status.clone().unwrap_or_default();
        let is_in_sync = status.secret_was_synced()
            && status.observed_generation == Some(manifest.metadata.generation);
        let values = StoredValues::new(&manifest, &self.cipher, Origin::new(is_in_sync, &status));
        let Some(values) = values else { return Verdict::Unknown(None) };
        let Some(value) = values.find(sample.key, sample.position) else {
            return Verdict::Unknown(None);
        };
        match values.error_of(value).await {
            None => Verdict::Opens,
            Some(error) if error.is_inconclusive() => {
                Verdict::Unknown(Some(format!("A sample {error}")))
            }
            Some(error) if values.is_lost_by(value, &error) && self.has_secret(&manifest) => {
                Verdict::Lost
            }
            Some(_) => Verdict::Damaged,
        }
    }
}
