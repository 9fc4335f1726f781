//! The name of a Kubernetes object.

use std::fmt;
use std::ops::Deref;
use std::sync::Arc;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use serde::{Deserialize, Serialize};

/// Clones share their text, since stores, indexes and queues hold several of each.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(from = "Parts", into = "Parts")]
pub struct ObjectId(Arc<Parts>);

#[derive(Debug, Clone, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Parts {
    /// Empty for an object that has no namespace.
    pub namespace: String,
    pub name: String,
}

impl ObjectId {
    pub fn of(meta: &ObjectMeta) -> Self {
        let [namespace, name] = [&meta.namespace, &meta.name].map(Option::as_deref);
        Self::new(namespace.unwrap_or_default(), name.unwrap_or_default())
    }

    pub fn new(namespace: &str, name: &str) -> Self {
        Parts { namespace: namespace.to_owned(), name: name.to_owned() }.into()
    }
}

impl Deref for ObjectId {
    type Target = Parts;

    fn deref(&self) -> &Parts {
        &self.0
    }
}

impl From<Parts> for ObjectId {
    fn from(parts: Parts) -> Self {
        Self(parts.into())
    }
}

impl From<ObjectId> for Parts {
    fn from(id: ObjectId) -> Self {
        Arc::unwrap_or_clone(id.0)
    }
}

impl fmt::Display for ObjectId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.namespace, self.name)
    }
}
