//! The ControllerRevisions of a KamusSecret.

use k8s_openapi::api::apps::v1::ControllerRevision;
use kube::Api;
use kube::api::DeleteParams;

use super::client::{call, optional, post};
use super::resources::REVISIONS;
use super::{ApiError, Cluster};
use crate::resource::Metadata;
use crate::resource::revision::OWNER;
use crate::types::within::Within;

impl Cluster {
    /// `owner` is the KamusSecret's. Only one is in memory at a time.
    pub async fn list_revisions(
        &self,
        owner: &Metadata,
        mut each: impl FnMut(ControllerRevision),
    ) -> Result<(), ApiError> {
        let path = Within::namespace(&owner.namespace).path("/apis/apps/v1", REVISIONS.name);
        let each = |json: &str| serde_json::from_str(json).into_iter().for_each(&mut each);
        self.list_selected(&path, &format!("{OWNER}={}", owner.uid), each).await
    }

    /// Its name says what it holds, so one that exists already will do.
    pub async fn create_revision(
        &self,
        namespace: &str,
        revision: &ControllerRevision,
    ) -> Result<(), ApiError> {
        match call(self.revisions(namespace).create(&post(false), revision)).await {
            Ok(_) | Err(ApiError::AlreadyExists) => Ok(()),
            Err(error) => Err(error),
        }
    }

    pub async fn delete_revision(&self, namespace: &str, name: &str) -> Result<(), ApiError> {
        optional(call(self.revisions(namespace).delete(name, &DeleteParams::default())).await)
            .map(drop)
    }

    fn revisions(&self, namespace: &str) -> Api<ControllerRevision> {
        Api::namespaced(self.client.clone(), namespace)
    }
}
