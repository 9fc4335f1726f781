//! The configured keys, and which of them a ciphertext names.

use std::time::Duration;

use tokio::sync::{Mutex, watch};
use tokio::time::Instant;

use super::DecryptError;
use super::call_policy::KeyError;
use super::key::Key;
use crate::envelope::KeyRef;
use crate::kms::{Holds, Refreshed};

/// How often an unknown reference may trigger a key's refresh. Anyone can forge a reference.
const LOOKUP_INTERVAL: Duration = Duration::from_secs(5);

pub struct Keyring {
    entries: Vec<Entry>,
    /// Incremented whenever a configured name resolves to different keys.
    generation: watch::Sender<u64>,
}

struct Entry {
    key: Key,
    last_refresh: Mutex<Option<(Instant, Result<(), KeyError>)>>,
}

impl Keyring {
    pub fn new(keys: Vec<Key>) -> Self {
        let entries = keys.into_iter().map(|key| Entry { key, last_refresh: Mutex::default() });
        Self { entries: entries.collect(), generation: watch::Sender::new(0) }
    }

    pub fn keys(&self) -> impl Iterator<Item = &Key> {
        self.entries.iter().map(|entry| &entry.key)
    }

    pub fn generation(&self) -> u64 {
        *self.generation.borrow()
    }

    pub fn changes(&self) -> watch::Receiver<u64> {
        self.generation.subscribe()
    }

    pub fn announce_change(&self) {
        self.generation.send_modify(|generation| *generation += 1);
    }

    /// The key that is known to hold `reference`, and its position.
    pub fn holder(&self, reference: &KeyRef) -> Option<(usize, &Key)> {
        self.keys().enumerate().find(|(_, key)| key.holds(reference) == Holds::Yes)
    }

    /// Like [`Self::holder`], but refreshes the keys before it gives up.
    pub async fn find(&self, reference: &KeyRef) -> Result<(usize, &Key), DecryptError> {
        if let Some(found) = self.holder(reference) {
            return Ok(found);
        }
        // The value may be newer than what we know: an alias was moved, or a line was added.
        let mut undecided = None;
        for (position, key) in self.keys().enumerate() {
            if key.name().provider() == reference.provider()
                && let Err(error) = self.refresh(position, LOOKUP_INTERVAL).await
                && key.holds(reference) == Holds::Unknown
            {
                undecided = Some(DecryptError::Unavailable(error));
            }
        }
        self.holder(reference)
            .ok_or_else(|| undecided.unwrap_or(DecryptError::UnknownKey(vec![reference.clone()])))
    }

    /// Checks that the key at `position` still matches `reference`. A KMS rejects a value whose
    /// alias has moved just as it rejects a damaged value, but only damage is permanent.
    pub async fn confirm(&self, position: usize, reference: &KeyRef) -> Result<(), DecryptError> {
        // If the refresh fails, use what is already known.
        self.refresh(position, Duration::ZERO).await.ok();
        match self.keys().nth(position).map(|key| key.holds(reference)) {
            Some(Holds::Yes) => Ok(()),
            _ => Err(DecryptError::UnknownKey(vec![reference.clone()])),
        }
    }

    /// Refreshes one key, unless its last refresh is younger than `max_age`.
    pub async fn refresh(&self, position: usize, max_age: Duration) -> Result<(), KeyError> {
        let Some(entry) = self.entries.get(position) else { return Ok(()) };
        let mut last = entry.last_refresh.lock().await;
        if let Some((at, result)) = &*last
            && at.elapsed() < max_age
        {
            return result.clone();
        }
        let refreshed = Box::pin(entry.key.refresh()).await;
        if refreshed == Ok(Refreshed::Changed) {
            tracing::info!(key = %entry.key.name(), "That name now stands for another key.");
            self.announce_change();
        }
        let result = refreshed.map(drop);
        *last = Some((Instant::now(), result.clone()));
        result
    }
}
