//! Namespaces, and what they have agreed to.

use super::resources::{self, Resource};
use super::watched::{Selector, Watched};
use crate::resource::{Metadata, mark};
use crate::types::names::list_matches;
use crate::types::object_id::ObjectId;

#[derive(Debug, Clone, Default)]
pub struct NamespaceEntry {
    pub name: String,
    pub resource_version: String,
    pub consent: Consent,
}

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Consent {
    pub share_with: String,
    pub accept_copies_from: String,
    pub is_terminating: bool,
}

impl NamespaceEntry {
    pub fn id_of(name: &str) -> ObjectId {
        ObjectId::new("", name)
    }

    pub fn shares_with(&self, other: &str) -> bool {
        list_matches(&self.consent.share_with, other)
    }

    pub fn accepts_copies_from(&self, other: &str) -> bool {
        list_matches(&self.consent.accept_copies_from, other)
    }
}

impl Watched for NamespaceEntry {
    const RESOURCE: Resource = resources::NAMESPACES;
    const API_PATH: &str = "/api/v1";
    const SELECTOR: Selector = Selector::All;
    const METADATA_ONLY: bool = true;

    fn from_json(json: &str) -> Option<Self> {
        let mut meta = Metadata::of_object(json)?;
        let consent = Consent {
            share_with: meta.annotations.remove(mark::SHARE_WITH).unwrap_or_default(),
            accept_copies_from: meta
                .annotations
                .remove(mark::ACCEPT_COPIES_FROM)
                .unwrap_or_default(),
            is_terminating: meta.deletion_timestamp.is_some(),
        };
        Some(Self { name: meta.name, resource_version: meta.resource_version, consent })
    }

    fn id(&self) -> ObjectId {
        Self::id_of(&self.name)
    }

    fn resource_version(&self) -> &str {
        &self.resource_version
    }
}
