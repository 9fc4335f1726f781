//! What a server does for its keys in the background: it checks them, follows changes to key
//! files, and wipes expired keys from memory.

use std::time::Duration;

use futures::TryFutureExt;
use futures::future::join_all;
use tokio::time::sleep;

use super::Cipher;
use super::key::Key;
use crate::envelope::Provider;
use crate::telemetry::health::{Check, Health};
use crate::util::backoff::Backoff;

const FILE_INTERVAL: Duration = Duration::from_secs(2);
const SERVICE_INTERVAL: Duration = Duration::from_secs(60 * 60);
const EVICTION_INTERVAL: Duration = Duration::from_secs(10);
const RETRY: Backoff = Backoff::new(Duration::from_secs(1), Duration::from_secs(30));

/// What a server uses its keys for. Only that use is checked, so the server needs no other
/// permission.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum KeyUse {
    Encrypt,
    Decrypt,
}

impl Cipher {
    /// The returned future never ends. From this call on, `health` is not ready until the first
    /// checks have run.
    pub fn health_checks(
        &self,
        key_use: KeyUse,
        health: &Health,
    ) -> impl Future<Output = ()> + use<'_> {
        let keys_in_use = if key_use == KeyUse::Encrypt { 1 } else { usize::MAX };
        let watchers = self.keyring.keys().enumerate().take(keys_in_use).map(|(position, key)| {
            self.watch_key(position, key, key_use, health.check(format!("key {}", key.name())))
        });
        let watchers = join_all(watchers);
        async {
            tokio::join!(watchers, self.evict_expired());
        }
    }

    async fn watch_key(&self, position: usize, key: &Key, key_use: KeyUse, check: Check) {
        let is_file = key.name().provider() == Provider::File;
        let mut failures = 0;
        loop {
            let result = if key_use == KeyUse::Encrypt && !is_file {
                self.wrap_test_key().await.map(drop).map_err(|error| error.to_string())
            } else {
                let refresh = self.keyring.refresh(position, FILE_INTERVAL / 2);
                refresh
                    .and_then(|()| key.prove_unwrapping())
                    .await
                    .map_err(|error| error.to_string())
            };
            check.report_keys(self.keyring.keys().flat_map(Key::loaded).collect());
            let wait = match result {
                Ok(()) => {
                    check.pass();
                    failures = 0;
                    if is_file { FILE_INTERVAL } else { SERVICE_INTERVAL }
                }
                Err(problem) if is_file => {
                    check.warn(format!("{problem}. The keys that were read before stay in use"));
                    FILE_INTERVAL
                }
                Err(problem) => {
                    // An old key's outage must not take every server out of its Service.
                    if position == 0 {
                        check.fail(problem)
                    } else {
                        check.warn(problem)
                    }
                    failures += 1;
                    RETRY.delay(failures - 1)
                }
            };
            sleep(wait).await;
        }
    }

    /// The caches evict only while they are used, and an idle server must forget its keys too.
    async fn evict_expired(&self) {
        loop {
            sleep(EVICTION_INTERVAL).await;
            self.data_keys.run_pending_tasks().await;
            self.unwrapped.run_pending_tasks().await;
            if let Some(legacy) = &self.legacy {
                legacy.evict_expired().await;
            }
        }
    }
}
