//! Keeps a public key of ours, and the recovery keys, in the ConfigMap from which developers seal.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::Notify;
use tokio::time::{Instant, sleep};

use crate::cipher::{Cipher, DecryptError, EncryptError};
use crate::cluster::events::{Event, reference};
use crate::cluster::resources::{CONFIG_MAPS, PUBLIC_KEY_CONFIG_MAP};
use crate::cluster::{ApiError, Cluster, Published, Watched};
use crate::envelope::{Kem, PublicKey, PublicKeys};
use crate::resource::Failure;
use crate::runtime::{RETRY, Watch, WatchEvent};
use crate::telemetry::health::{Check, Health};
use crate::types::within::Within;
use crate::util::backoff::Backoff;

const RECHECK_INTERVAL: Duration = Duration::from_secs(60 * 60);
/// Between writes, in case another writer keeps undoing them. It stays short, since whatever is
/// sealed meanwhile goes to that writer's key.
const AFTER_WRITE: Backoff = Backoff::new(Duration::from_millis(10), Duration::from_millis(250));
/// Attempts further apart than this don't back off.
const RESET_AFTER: Duration = Duration::from_secs(60);

pub struct Publication {
    pub kem: Kem,
    pub recovery: Option<PublicKeys>,
}

#[derive(Debug, thiserror::Error)]
enum PublishError {
    #[error("{}", .0.message)]
    Refused(Failure),
    #[error("The private half of the public key {0}.")]
    PrivateHalf(DecryptError),
    #[error("Cannot make a public key: {0}.")]
    NewKey(EncryptError),
}

pub struct Publisher {
    publication: Publication,
    cluster: Cluster,
    cipher: Arc<Cipher>,
    check: Check,
    watch_check: Check,
}

impl Publisher {
    pub fn new(
        cluster: Cluster,
        cipher: Arc<Cipher>,
        publication: Publication,
        health: &Health,
    ) -> Self {
        // Syncing doesn't depend on the public key, so these failures don't affect readiness.
        let check = health.advisory("public key");
        let watch_check = health.advisory("watch the public key");
        Self { publication, cluster, cipher, check, watch_check }
    }

    /// Never ends.
    pub async fn run(&self) {
        let changed = Notify::new();
        let watch = Watch::<Published>::new(
            &self.cluster,
            Within::namespace(self.cluster.namespace()),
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
        let mut ours = None;
        loop {
            let result = self.renew_if_stale(&mut ours).await;
            if matches!(result, Ok(false)) {
                self.check.pass();
                tokio::select! {
                    () = changed.notified() => continue,
                    _ = keys.changed() => continue,
                    () = sleep(RECHECK_INTERVAL) => continue,
                }
            }
            attempts = if last.elapsed() < RESET_AFTER { attempts + 1 } else { 0 };
            last = Instant::now();
            match result {
                // The next iteration verifies the new key.
                Ok(_) => sleep(AFTER_WRITE.delay(attempts)).await,
                Err(problem) => {
                    self.check.fail(problem.to_string());
                    tokio::select! {
                        () = changed.notified() => {}
                        () = sleep(RETRY.delay(attempts)) => {}
                    }
                }
            }
        }
    }

    /// Returns whether it wrote the ConfigMap. `ours` is the key that this leader last verified.
    async fn renew_if_stale(&self, ours: &mut Option<PublicKey>) -> Result<bool, PublishError> {
        let Publication { kem, recovery } = &self.publication;
        let found = match self.cluster.get_public_key(self.cluster.namespace()).await {
            Ok(found) => found,
            Err(error) => return Err(self.explain("get", &error).await),
        };
        if let Some(found) = &found
            && self.is_planted(found, ours.as_ref())
        {
            return self.undo(found, ours.as_ref()).await;
        }
        let why = match found.as_ref().map(|found| (found, found.text.parse::<PublicKey>())) {
            None => "there was none".into(),
            Some((_, Err(_))) => "the one there was damaged".into(),
            Some((old, Ok(public))) => match self.cipher.check_public_key(&public, *kem).await {
                Ok(Some(stale)) => format!("the one there, {}, {stale}", public.fingerprint()),
                // Even while the KMS is down, nobody may go on sealing to a planted recovery key.
                _ if old.recovery_keys().as_ref() != Ok(recovery) => {
                    return self.publish(&public, Some(old), "published other recovery keys").await;
                }
                Ok(None) => {
                    *ours = Some(public);
                    return Ok(false);
                }
                Err(error) => return Err(PublishError::PrivateHalf(error)),
            },
        };

        let public = self.cipher.new_public_key(*kem).await;
        let public = public.map_err(PublishError::NewKey)?;
        let message = format!("published a new public key, because {why}");
        // Not before the next check: a write that fails must not make the old key look planted.
        *ours = None;
        self.publish(&public, found.as_ref(), &message).await
    }

    fn is_planted(&self, found: &Published, ours: Option<&PublicKey>) -> bool {
        found.is_immutable
            || ours.is_some_and(|ours| {
                found.text.parse().as_ref() != Ok(ours)
                    || found.recovery_keys().as_ref() != Ok(&self.publication.recovery)
            })
    }

    /// It needs no KMS, so an outage cannot keep a stranger's key in place.
    async fn undo(
        &self,
        planted: &Published,
        ours: Option<&PublicKey>,
    ) -> Result<bool, PublishError> {
        if planted.is_immutable {
            match self.cluster.delete_public_key(planted).await {
                Ok(()) | Err(ApiError::Stale) => {}
                Err(error) => return Err(self.explain("delete", &error).await),
            }
        }
        if let Some(ours) = ours {
            let old = (!planted.is_immutable).then_some(planted);
            self.publish(ours, old, "restored the public key").await?;
        }
        let note = "Someone other than the controller wrote this ConfigMap, so it was replaced. What \
                    was sealed with it meanwhile may be readable by them: change those secrets. Turn \
                    the chart's admissionPolicies.enabled on to prevent this.";
        let event = Event::warning("PublicKeyReplaced", note.into());
        tracing::warn!(reason = event.reason, "{PUBLIC_KEY_CONFIG_MAP}: {note}");
        let about = reference("v1", "ConfigMap", &planted.id(), &planted.uid);
        if let Err(error) = self.cluster.publish(about, &event).await {
            tracing::warn!("Cannot write an Event: {error}.");
        }
        Ok(true)
    }

    async fn publish(
        &self,
        public: &PublicKey,
        found: Option<&Published>,
        message: &str,
    ) -> Result<bool, PublishError> {
        let recovery = self.publication.recovery.as_ref();
        match self.cluster.publish_key(public, recovery, found).await {
            Ok(()) => {
                let fingerprint = public.fingerprint();
                let key = public.private_half().reference();
                tracing::info!(fingerprint, %key, "{message}");
                let all = PublicKeys::from(public.clone()).with(recovery);
                if let Some(weakness) = all.ok().and_then(|all| all.quantum_weakness()) {
                    tracing::warn!("{weakness}");
                }
                Ok(true)
            }
            Err(ApiError::Stale | ApiError::AlreadyExists) => Ok(true),
            Err(error) => {
                Err(self.explain(if found.is_some() { "patch" } else { "create" }, &error).await)
            }
        }
    }

    async fn explain(&self, verb: &str, error: &ApiError) -> PublishError {
        let namespace = self.cluster.namespace();
        let needed = [CONFIG_MAPS.permission(verb, namespace).on(PUBLIC_KEY_CONFIG_MAP)];
        let action = format!("{verb} ConfigMap {namespace}/{PUBLIC_KEY_CONFIG_MAP}");
        PublishError::Refused(self.cluster.diagnose(&action, error, &needed).await)
    }
}
