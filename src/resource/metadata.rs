//! The part of an object's metadata that we use.

use std::collections::BTreeMap;

use serde::{Deserialize, Deserializer};

use crate::types::object_id::ObjectId;

pub type Strings = BTreeMap<String, String>;

pub const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";

/// A lean `ObjectMeta`. It never builds `managedFields` and drops the last-applied annotation,
/// which together outweigh the rest of an object.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Metadata {
    pub name: String,
    pub namespace: String,
    pub uid: String,
    pub resource_version: String,
    pub generation: i64,
    pub deletion_timestamp: Option<String>,
    pub finalizers: Vec<String>,
    pub owner_references: Vec<Owner>,
    #[serde(deserialize_with = "lean_strings")]
    pub labels: Strings,
    #[serde(deserialize_with = "lean_strings")]
    pub annotations: Strings,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default)]
pub struct Owner {
    pub kind: String,
    pub uid: String,
    pub controller: bool,
}

impl Metadata {
    /// Skips the rest of the object without building it.
    pub fn of_object(json: &str) -> Option<Self> {
        #[derive(Deserialize)]
        struct Object {
            metadata: Metadata,
        }
        serde_json::from_str::<Object>(json).ok().map(|object| object.metadata)
    }

    pub fn id(&self) -> ObjectId {
        ObjectId::new(&self.namespace, &self.name)
    }
}

fn lean_strings<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Strings, D::Error> {
    let mut strings = Option::<Strings>::deserialize(deserializer)?.unwrap_or_default();
    strings.remove(LAST_APPLIED);
    Ok(strings)
}
