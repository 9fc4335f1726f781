//! The writes of Secrets. Each is verified against the API server's reply.

use k8s_openapi::api::core::v1::Secret;
use k8s_openapi::jiff::Timestamp;
use kube::ResourceExt;

use super::decide::cost::Allowance;
use super::decide::merge;
use super::decide::plan::Plan;
use super::decide::stamp::stamp;
use super::decide::verify::{self, Differences};
use super::error::{MAX_ATTEMPTS, SyncError};
use super::{Controller, report};
use crate::cluster::{ApiError, Run, SecretEntry};
use crate::resource::{KamusSecret, Unsealed, mark};
use crate::runtime::Priority;
use crate::types::object_id::ObjectId;

pub struct Modified {
    pub entry: SecretEntry,
    /// The resourceVersion before the write.
    pub old_version: String,
    /// Merged keys could not be taken out, and an Event on the Secret has said so.
    pub has_keys_left: bool,
}

impl Controller {
    /// Returns the Secret as it is after the write. See [`verify::differences`] for `content`.
    pub(super) async fn apply(
        &self,
        id: &ObjectId,
        plan: &Plan,
        content: Option<&Unsealed>,
    ) -> Result<SecretEntry, SyncError> {
        let cluster = &self.cluster;
        let (sent, stored) = match plan {
            Plan::Keep(secret) => return Ok(secret.clone()),
            Plan::Delete(old) => {
                self.explain(id, plan, cluster.delete_secret(old).await).await?;
                self.metrics.secret_write(plan.verb());
                self.secrets.store.forget(old);
                return Ok(old.clone());
            }
            Plan::Create(secret) => (secret, cluster.create_secret(secret, Run::Real).await),
            Plan::Update { secret, .. } => (secret, cluster.update_secret(secret, Run::Real).await),
            Plan::Replace { old, new } => (new, self.replace(old, new).await),
        };
        let stored = self.explain(id, plan, stored).await?;
        self.metrics.secret_write(plan.verb());

        let entry = SecretEntry::of(&stored);
        let differences = verify::differences(sent, &stored, content);
        // Without our label the watch would never report its end, and it would stay in the store.
        if differences.is_empty() || stored.labels().contains_key(mark::MANAGED) {
            self.secrets.store.remember(entry.clone());
        }
        // The store drops the watch's echo of our write, so enqueue the other mergers here.
        self.dispatcher.enqueue(
            Priority::Changed,
            entry.mergers.iter().map(|merger| ObjectId::new(&id.namespace, &merger.name)),
        );
        if differences.is_empty() {
            return Ok(entry);
        }
        if matches!(plan, Plan::Replace { .. }) {
            self.altered_replacements.insert(id.clone(), ()).await;
        }
        Err(SyncError::Altered(entry.into(), verify::failure(id, &differences)))
    }

    /// For a Secret that admission has altered: fails unless a dry run shows that `plan` would mend
    /// something. Writing regardless would loop, and each write may restart workloads.
    pub(super) async fn require_progress(
        &self,
        plan: &Plan,
        live: &Secret,
        content: &Unsealed,
    ) -> Result<(), SyncError> {
        let Some(sent) = plan.secret() else { return Ok(()) };
        let entry = SecretEntry::of(live);
        let now = verify::differences(sent, live, Some(content));
        let must_wait = matches!(plan, Plan::Replace { .. })
            && self.altered_replacements.contains_key(&entry.id);
        if !must_wait {
            let after = self.predict(plan, sent, live, content).await;
            if verify::would_mend(&now, &self.explain(&entry.id, plan, after).await?) {
                return Ok(());
            }
        }
        let failure = verify::failure(&entry.id, &now);
        Err(SyncError::Altered(entry.into(), failure))
    }

    /// How `sent` would be altered, as far as dry runs can tell.
    async fn predict(
        &self,
        plan: &Plan,
        sent: &Secret,
        live: &Secret,
        content: &Unsealed,
    ) -> Result<Differences, ApiError> {
        let mut probe = sent.clone();
        probe.metadata.resource_version = live.resource_version();
        let stored = match self.cluster.update_secret(&probe, Run::Dry).await {
            // A dry run cannot create a Secret whose name is taken, so use a similar name.
            Err(ApiError::Invalid(_)) if matches!(plan, Plan::Replace { .. }) => {
                probe.metadata.resource_version = None;
                probe.metadata.name = Some(verify::probe_name(&sent.name_any(), fastrand::u32(..)));
                self.cluster.create_secret(&probe, Run::Dry).await
            }
            other => other,
        };
        Ok(verify::differences(sent, &stored?, Some(content)))
    }

    /// Reads a Secret and applies the plan that `decide` returns, retrying after a lost race. If
    /// `kamus_secret` is given, confirms before each write that it is unchanged.
    pub(super) async fn modify(
        &self,
        id: &ObjectId,
        kamus_secret: Option<&KamusSecret>,
        allowance: Allowance,
        decide: impl Fn(&Secret) -> Option<Plan>,
    ) -> Result<Option<Modified>, SyncError> {
        let mut attempts = 1;
        loop {
            let live = self.read_secret(id, allowance).await?;
            let Some((mut plan, live)) = live.and_then(|live| decide(&live).zip(Some(live))) else {
                return Ok(None);
            };
            if let Some(kamus_secret) = kamus_secret {
                self.confirm_kamus_secret(kamus_secret).await?;
            }
            stamp(&mut plan, &live, Timestamp::now());
            let written = match self.apply(id, &plan, None).await {
                Err(SyncError::Raced(_)) if attempts < MAX_ATTEMPTS => {
                    attempts += 1;
                    continue;
                }
                result => result?,
            };
            let keys_left = merge::keys_left(&live, &plan);
            let has_keys_left = keys_left.is_some();
            if let Some(event) = keys_left {
                report::warn_on_secrets(self, id, &[&written], event).await;
            }
            let old_version = live.resource_version().unwrap_or_default();
            return Ok(Some(Modified { entry: written, old_version, has_keys_left }));
        }
    }

    /// Deletes the old Secret only after a dry run shows that the new one would be accepted.
    async fn replace(&self, old: &SecretEntry, new: &Secret) -> Result<Secret, ApiError> {
        match self.cluster.create_secret(new, Run::Dry).await {
            // The name is checked last, so everything else has passed.
            Ok(_) | Err(ApiError::AlreadyExists) => {}
            Err(error) => return Err(error),
        }
        self.cluster.delete_secret(old).await?;
        self.cluster.create_secret(new, Run::Real).await
    }

    async fn explain<T>(
        &self,
        id: &ObjectId,
        plan: &Plan,
        result: Result<T, ApiError>,
    ) -> Result<T, SyncError> {
        let error = match result {
            Ok(done) => return Ok(done),
            Err(error) => error,
        };
        let action = format!("{} Secret {id}", plan.verb());
        let failure =
            self.cluster.diagnose(&action, &error, &plan.permissions(&id.namespace)).await;
        Err(match error {
            ApiError::AlreadyExists | ApiError::Stale | ApiError::NotFound => {
                SyncError::Raced(failure)
            }
            _ => SyncError::Failed(failure),
        })
    }
}
