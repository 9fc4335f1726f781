//! The reads of a reconcile, within its part of the budget, and each with its failure explained.

use k8s_openapi::api::core::v1::Secret;

use super::Controller;
use super::decide::cost::Allowance;
use super::entry::KamusSecretEntry;
use super::error::Interruption::{OverAllowance, Superseded};
use super::error::SyncError;
use crate::cluster::resources::{KAMUS_SECRETS, SECRETS};
use crate::cluster::{ApiError, Watched};
use crate::resource::{Failure, KamusSecret};
use crate::types::object_id::ObjectId;

impl Controller {
    /// Fails if the KamusSecret has changed or been deleted. Call it after reading the Secret: the
    /// garbage collector's changes can reach us before the deletion that caused them, and undoing
    /// them would lose an orphaned Secret.
    pub(super) async fn confirm_kamus_secret(
        &self,
        kamus_secret: &KamusSecret,
    ) -> Result<(), SyncError> {
        let version = self.read_kamus_secret_version(&kamus_secret.id()).await?;
        let is_unchanged = version.as_ref() == Some(&kamus_secret.metadata.resource_version);
        if is_unchanged { Ok(()) } else { Err(Superseded.into()) }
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
            return Err(Superseded.into());
        }
        let found = self.diagnose_read(&entry.id, read).await?;
        found
            .filter(|found| found.metadata.resource_version == entry.resource_version())
            .ok_or(Superseded.into())
    }

    pub(super) async fn read_kamus_secret(
        &self,
        id: &ObjectId,
    ) -> Result<Option<KamusSecret>, Failure> {
        self.diagnose_read(id, self.cluster.get_kamus_secret(id, usize::MAX).await).await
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
        allowance: Allowance,
    ) -> Result<Option<Secret>, SyncError> {
        let read = self.cluster.get_secret_at_most(id, allowance.secret_bytes).await;
        if read.as_ref().is_err_and(|error| *error == ApiError::TooLarge) {
            return Err(OverAllowance.into());
        }
        let needed = [SECRETS.permission("get", &id.namespace)];
        Ok(self.cluster.diagnose_result(read, || format!("read Secret {id}"), &needed).await?)
    }
}
