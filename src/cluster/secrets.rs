//! Reads and writes of Secrets.

use k8s_openapi::api::core::v1::Secret;
use kube::api::{DeleteParams, GetParams, Preconditions};
use kube::core::{Request, request};
use kube::{Api, ResourceExt};
use zeroize::Zeroizing;

use super::client::{call, optional, parse, post};
use super::resources::{self, Resource};
use super::watched::{Selector, Watched, requests_in};
use super::{ApiError, Cluster};
use crate::resource::mark::Changed;
use crate::resource::mark::{self, Mark, Merged};
use crate::resource::{KIND, Metadata, Owner};
use crate::types::object_id::ObjectId;

/// All that is remembered of a Secret between reconciles.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct SecretEntry {
    pub id: ObjectId,
    pub uid: String,
    pub resource_version: String,
    /// The KamusSecret that its mark names.
    pub kamus_secret: Option<ObjectId>,
    /// The mark says to keep the Secret when its KamusSecret is deleted.
    pub keep: bool,
    /// The mark says that the Secret could not be made again.
    pub last_copy: bool,
    /// The UID of the controller owner reference.
    pub owner_uid: Option<String>,
    /// Another KamusSecret waits as a second owner.
    pub has_successor: bool,
    /// No other writer has put anything in its metadata.
    pub is_all_ours: bool,
    pub mergers: Vec<MergerEntry>,
    /// Only of a copy, so that it can be written again without a read.
    pub changed: Option<Box<Changed>>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Run {
    Real,
    /// Runs validation and admission, and stores nothing.
    Dry,
}

/// A KamusSecret with keys in this Secret.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct MergerEntry {
    pub name: String,
    pub keep: bool,
    pub last_copy: bool,
    pub has_consent: bool,
}

impl SecretEntry {
    fn new(meta: Metadata) -> Self {
        let id = meta.id();
        let mark = Mark::read(&meta.annotations, &id);
        let is_all_ours = mark.as_ref().is_some_and(|mark| {
            meta.labels.keys().all(|key| key == mark::MANAGED || mark.labels.contains(key))
                && meta
                    .annotations
                    .keys()
                    .all(|key| key == mark::MARK || mark.annotations.contains(key))
                && meta.finalizers.is_empty()
                && meta.owner_references.is_empty()
        });
        let mergers =
            Merged::read(&meta.annotations, &id).mergers.into_iter().map(|(name, merger)| {
                MergerEntry {
                    has_consent: mark::allowed_mergers(&meta.annotations)
                        .any(|allowed| allowed == name),
                    keep: merger.keep,
                    last_copy: merger.last_copy,
                    name,
                }
            });
        Self {
            mergers: mergers.collect(),
            changed: mark
                .as_ref()
                .filter(|mark| mark.kamus_secret.namespace != id.namespace)
                .and_then(|mark| mark.changed.clone().map(Box::new)),
            keep: mark.as_ref().is_some_and(|mark| mark.keep),
            last_copy: mark.as_ref().is_some_and(|mark| mark.last_copy),
            // Most Secrets have the name of their KamusSecret, and can share its text.
            kamus_secret: mark
                .map(|mark| if mark.kamus_secret == id { id.clone() } else { mark.kamus_secret }),
            has_successor: meta
                .owner_references
                .iter()
                .any(|owner| !owner.controller && owner.kind == KIND),
            owner_uid: meta
                .owner_references
                .into_iter()
                .find(|owner| owner.controller)
                .map(|owner| owner.uid),
            id,
            uid: meta.uid,
            resource_version: meta.resource_version,
            is_all_ours,
        }
    }

    pub fn of(secret: &Secret) -> Self {
        let owners = secret.owner_references().iter();
        let owners = owners.map(|owner| Owner {
            kind: owner.kind.clone(),
            uid: owner.uid.clone(),
            controller: owner.controller == Some(true),
        });
        Self::new(Metadata {
            name: secret.name_any(),
            namespace: secret.namespace().unwrap_or_default(),
            uid: secret.uid().unwrap_or_default(),
            resource_version: secret.resource_version().unwrap_or_default(),
            finalizers: secret.finalizers().into(),
            owner_references: owners.collect(),
            labels: secret.labels().clone(),
            annotations: secret.annotations().clone(),
            ..Metadata::default()
        })
    }

    /// A copy that has gained a controller owner is no longer ours.
    pub fn is_copy_of(&self, kamus_secret: &ObjectId) -> bool {
        self.kamus_secret.as_ref() == Some(kamus_secret)
            && self.id.namespace != kamus_secret.namespace
            && self.owner_uid.is_none()
    }

    /// Whether this is a copy, or holds merged keys, that must be removed when `kamus_secret` is
    /// deleted.
    pub fn goes_with(&self, kamus_secret: &ObjectId) -> bool {
        let is_kept = self.merger(kamus_secret).map_or(self.keep, |merger| merger.keep);
        (self.is_copy_of(kamus_secret) || self.merger(kamus_secret).is_some())
            && !is_kept
            && !self.is_last_copy_of(kamus_secret)
    }

    /// Whether it holds values of `kamus_secret` that no longer open.
    pub fn is_last_copy_of(&self, kamus_secret: &ObjectId) -> bool {
        self.merger(kamus_secret).map_or(self.last_copy, |merger| merger.last_copy)
    }

    pub fn merger(&self, kamus_secret: &ObjectId) -> Option<&MergerEntry> {
        self.mergers.iter().find(|merger| {
            merger.name == kamus_secret.name && self.id.namespace == kamus_secret.namespace
        })
    }
}

impl Watched for SecretEntry {
    const RESOURCE: Resource = resources::SECRETS;
    const API_PATH: &str = "/api/v1";
    const SELECTOR: Selector = Selector::Label(mark::MANAGED);
    const METADATA_ONLY: bool = true;

    fn from_json(json: &str) -> Option<Self> {
        Metadata::of_object(json).map(Self::new)
    }

    fn refers_to(&self) -> Vec<ObjectId> {
        let mergers =
            self.mergers.iter().map(|merger| ObjectId::new(&self.id.namespace, &merger.name));
        self.kamus_secret.iter().cloned().chain(mergers).collect()
    }

    fn id(&self) -> ObjectId {
        self.id.clone()
    }

    fn resource_version(&self) -> &str {
        &self.resource_version
    }
}

impl Cluster {
    pub async fn get_secret(&self, id: &ObjectId) -> Result<Option<Secret>, ApiError> {
        self.get_secret_at_most(id, usize::MAX).await
    }

    /// Fails as too large if its JSON is longer than `max_bytes`.
    pub async fn get_secret_at_most(
        &self,
        id: &ObjectId,
        max_bytes: usize,
    ) -> Result<Option<Secret>, ApiError> {
        let request =
            requests_in::<SecretEntry>(&id.namespace).get(&id.name, &GetParams::default());
        self.get_at_most(request, max_bytes).await?.map(|json| parse(&json)).transpose()
    }

    /// Returns the Secret as it was stored, or as it would be.
    pub async fn create_secret(&self, secret: &Secret, run: Run) -> Result<Secret, ApiError> {
        self.write_secret(secret, |to, body| to.create(&post(run == Run::Dry), body)).await
    }

    /// Fails as stale unless `secret` has the stored resourceVersion.
    pub async fn update_secret(&self, secret: &Secret, run: Run) -> Result<Secret, ApiError> {
        let params = post(run == Run::Dry);
        self.write_secret(secret, |to, body| to.replace(&secret.name_any(), &params, body)).await
    }

    /// Deletes only this exact version, so that an unseen change is never lost.
    pub async fn delete_secret(&self, secret: &SecretEntry) -> Result<(), ApiError> {
        let params = DeleteParams::default().preconditions(Preconditions {
            uid: Some(secret.uid.clone()),
            resource_version: Some(secret.resource_version.clone()),
        });
        let api = Api::<Secret>::namespaced(self.client.clone(), &secret.id.namespace);
        optional(call(api.delete(&secret.id.name, &params)).await).map(drop)
    }

    async fn write_secret(
        &self,
        secret: &Secret,
        request: impl FnOnce(Request, Vec<u8>) -> Result<http::Request<Vec<u8>>, request::Error>,
    ) -> Result<Secret, ApiError> {
        let body = serde_json::to_vec(secret).map_err(|_| ApiError::Unreadable)?;
        let reply = self
            .send(request(
                requests_in::<SecretEntry>(&secret.namespace().unwrap_or_default()),
                body,
            ))
            .await?;
        parse(&Zeroizing::new(reply))
    }
}
