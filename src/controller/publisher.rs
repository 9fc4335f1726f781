//! Keeps a public key of ours in the ConfigMap from which developers seal.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::Notify;
use tokio::time::{Instant, sleep};

use crate::cipher::Cipher;
use crate::cluster::resources::{CONFIG_MAPS, PUBLIC_KEY_CONFIG_MAP};
use crate::cluster::{ApiError, Cluster, Published};
use crate::envelope::public::PublicKey;
use crate::runtime::{RETRY, Watch, WatchEvent};
use crate::telemetry::health::{Check, Health};

const RECHECK_INTERVAL: Duration = Duration::from_secs(60 * 60);
/// Renewals closer together than this back off, in case another writer keeps undoing them.
const RESET_AFTER: Duration = Duration::from_secs(60);

pub struct Publisher {
    cluster: Cluster,
    cipher: Arc<Cipher>,
    check: Check,
    watch_check: Check,
}

impl Publisher {
    pub fn new(cluster: Cluster, cipher: Arc<Cipher>, health: &Health) -> Self {
        // Syncing doesn't depend on the public key, so these failures don't affect readiness.
        let check = health.advisory("public key");
        let watch_check = health.advisory("watch the public key");
        Self { cluster, cipher, check, watch_check }
    }

    /// Never ends.
    pub async fn run(&self) {
        let changed = Notify::new();
        let watch = Watch::<Published>::new(
            &self.cluster,
            self.cluster.namespace(),
            Arc::default(),
            self.watch_check.clone(),
        );
        let watch = watch.run(|event| {
            if !matches!(event, WatchEvent::ListFailed) {
                changed.notify_one();
            }
        });
        tokio::join!(watch, self.keep_current(&changed));
    }

    async fn keep_current(&self, changed: &Notify) {
        let mut keys = self.cipher.key_changes();
        let mut attempts = 0;
        let mut last = Instant::now();
        loop {
            match self.renew_if_stale().await {
                Ok(false) => {
                    self.check.pass();
                    tokio::select! {
                        () = changed.notified() => continue,
                        _ = keys.changed() => continue,
                        () = sleep(RECHECK_INTERVAL) => continue,
                    }
                }
                // The next iteration verifies the new key.
                Ok(true) => {}
                Err(problem) => self.check.fail(problem),
            }
            attempts = if last.elapsed() < RESET_AFTER { attempts + 1 } else { 1 };
            last = Instant::now();
            if attempts > 1 {
                sleep(RETRY.delay(attempts - 2)).await;
            }
        }
    }

    /// Returns whether it renewed the key.
    async fn renew_if_stale(&self) -> Result<bool, String> {
        let found = match self.cluster.get_public_key(self.cluster.namespace()).await {
            Ok(found) => found,
            Err(error) => return Err(self.explain("get", &error).await),
        };
        let why = match found.as_ref().map(|found| found.text.parse::<PublicKey>()) {
            None => "there was none".into(),
            Some(Err(_)) => "the one there was damaged".into(),
            Some(Ok(public)) => match self.cipher.check_public_key(&public).await {
                Ok(None) => return Ok(false),
                Ok(Some(stale)) => format!("the one there, {}, {stale}", public.fingerprint()),
                Err(error) => return Err(format!("The private half of the public key {error}.")),
            },
        };

        let public = self.cipher.new_public_key().await;
        let public = public.map_err(|error| format!("Cannot make a public key: {error}."))?;
        match self.cluster.publish_key(&public, found.as_ref()).await {
            Ok(()) => {
                let fingerprint = public.fingerprint();
                let key = public.private_half().reference();
                tracing::info!(fingerprint, %key, "published a new public key, because {why}");
                Ok(true)
            }
            Err(ApiError::Stale | ApiError::AlreadyExists) => Ok(true),
            Err(error) => {
                Err(self.explain(if found.is_some() { "patch" } else { "create" }, &error).await)
            }
        }
    }

    async fn explain(&self, verb: &str, error: &ApiError) -> String {
        let namespace = self.cluster.namespace();
        let needed = [CONFIG_MAPS.permission(verb, namespace).on(PUBLIC_KEY_CONFIG_MAP)];
        let action = format!("{verb} ConfigMap {namespace}/{PUBLIC_KEY_CONFIG_MAP}");
        self.cluster.diagnose(&action, error, &needed).await.message
    }
}
