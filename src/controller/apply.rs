//! The calls that a reconcile makes, each with its failure explained.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use k8s_openapi::api::core::v1::Secret;

use super::Controller;
use super::decide::cost::Allowance;
use super::decide::plan::Plan;
use super::entry::KamusSecretEntry;
use super::error::{MAX_ATTEMPTS, SyncError};
use crate::cluster::resources::{KAMUS_SECRETS, SECRETS};
use crate::cluster::{ApiError, SecretEntry, Watched};
use crate::object_id::ObjectId;
use crate::resource::{Failure, KamusSecret};
use crate::runtime::Priority;

/// A reconcile's part of the memory budget.
pub struct Grant {
    allowance: Allowance,
    is_exceeded: AtomicBool,
}

impl Grant {
    pub fn new(allowance: Allowance) -> Self {
        Self { allowance, is_exceeded: false.into() }
    }

    pub fn parallel_writes(&self) -> usize {
        self.allowance.parallel_writes
    }

    /// A Secret was too large to read. The reconcile then reports nothing, and runs again with more.
    pub fn is_exceeded(&self) -> bool {
        self.is_exceeded.load(Relaxed)
    }
}

impl Controller {
    /// Returns the Secret as it is after the write.
    pub(super) async fn apply(&self, id: &ObjectId, plan: &Plan) -> Result<SecretEntry, SyncError> {
        let cluster = &self.cluster;
        let verb = plan.verb();
        let written = match plan {
            Plan::Keep(secret) => return Ok(secret.clone()),
            Plan::Create(secret) => cluster.create_secret(secret).await,
            Plan::Update { secret, .. } => cluster.update_secret(secret).await,
            Plan::Replace { old, new } => self.replace(old, new).await,
            Plan::Delete(old) => cluster.delete_secret(old).await.map(|()| old.clone()),
        };
        let error = match written {
            Ok(entry) => {
                self.metrics.secret_write(verb);
                match plan {
                    Plan::Delete(_) => self.secrets.store.forget(&entry),
                    _ => self.secrets.store.remember(entry.clone()),
                }
                // The store drops the watch's echo of our write, so enqueue the other mergers here.
                self.dispatcher.enqueue(
                    Priority::Changed,
                    entry.mergers.iter().map(|merger| ObjectId::new(&id.namespace, &merger.name)),
                );
                return Ok(entry);
            }
            Err(error) => error,
        };
        let failure = cluster
            .diagnose(&format!("{verb} Secret {id}"), &error, &plan.permissions(&id.namespace))
            .await;
        Err(match error {
            ApiError::AlreadyExists | ApiError::Stale | ApiError::NotFound => {
                SyncError::Raced(failure)
            }
            _ => SyncError::Failed(failure),
        })
    }

    /// Reads a Secret and applies the plan that `decide` returns, retrying after a lost race. If
    /// `kamus_secret` is given, confirms before each write that it is unchanged.
    pub(super) async fn read_modify_write(
        &self,
        id: &ObjectId,
        kamus_secret: Option<&KamusSecret>,
        grant: &Grant,
        decide: impl Fn(&Secret) -> Option<Plan>,
    ) -> Result<(), SyncError> {
        let mut result = Ok(());
        for _ in 0..MAX_ATTEMPTS {
            let Some(plan) = self.read_secret(id, grant).await?.as_ref().and_then(&decide) else {
                return Ok(());
            };
            if let Some(kamus_secret) = kamus_secret {
                self.confirm_kamus_secret(kamus_secret).await?;
            }
            result = self.apply(id, &plan).await.map(drop);
            if !matches!(result, Err(SyncError::Raced(_))) {
                break;
            }
        }
        result
    }

    /// Fails if the KamusSecret has changed or been deleted. Call it after reading the Secret: the
    /// garbage collector's changes can reach us before the deletion that caused them, and undoing
    /// them would lose an orphaned Secret.
    pub(super) async fn confirm_kamus_secret(
        &self,
        kamus_secret: &KamusSecret,
    ) -> Result<(), SyncError> {
        let version = self.read_kamus_secret_version(&kamus_secret.id()).await?;
        let is_unchanged = version.as_ref() == Some(&kamus_secret.metadata.resource_version);
        if is_unchanged { Ok(()) } else { Err(SyncError::Superseded) }
    }

    /// The whole object that `entry` stands for.
    pub(super) async fn read_manifest(
        &self,
        entry: &KamusSecretEntry,
    ) -> Result<KamusSecret, SyncError> {
        if let Some(manifest) = entry.take_manifest() {
            return Ok(manifest);
        }
        // An item of a list can lack the kind, and a proxy may change the layout.
        let read = self.cluster.get_kamus_secret(&entry.id, 2 * entry.size.json_bytes + 1024).await;
        if read.as_ref().is_err_and(|error| *error == ApiError::TooLarge) {
            return Err(SyncError::Superseded);
        }
        let found = self.diagnose_read(&entry.id, read).await?;
        found
            .filter(|found| found.metadata.resource_version == entry.resource_version())
            .ok_or(SyncError::Superseded)
    }

    pub(super) async fn read_kamus_secret_version(
        &self,
        id: &ObjectId,
    ) -> Result<Option<String>, Failure> {
        self.diagnose_read(id, self.cluster.get_kamus_secret_version(id).await).await
    }

    async fn diagnose_read<T>(
        &self,
        id: &ObjectId,
        read: Result<T, ApiError>,
    ) -> Result<T, Failure> {
        let needed = [KAMUS_SECRETS.permission("get", &id.namespace)];
        self.cluster.diagnose_result(read, || format!("read KamusSecret {id}"), &needed).await
    }

    pub(super) async fn read_secret(
        &self,
        id: &ObjectId,
        grant: &Grant,
    ) -> Result<Option<Secret>, Failure> {
        let read = self.cluster.get_secret_at_most(id, grant.allowance.secret_bytes).await;
        if read.as_ref().is_err_and(|error| *error == ApiError::TooLarge) {
            grant.is_exceeded.store(true, Relaxed);
        }
        let needed = [SECRETS.permission("get", &id.namespace)];
        self.cluster.diagnose_result(read, || format!("read Secret {id}"), &needed).await
    }

    /// Deletes the old Secret only after a dry run shows that the new one would be accepted.
    async fn replace(&self, old: &SecretEntry, new: &Secret) -> Result<SecretEntry, ApiError> {
        self.cluster.dry_run_create(new).await?;
        self.cluster.delete_secret(old).await?;
        self.cluster.create_secret(new).await
    }
}
