//! The kinds of object that can be listed and watched.

use kube::core::Request;

use super::resources::Resource;
use crate::types::object_id::ObjectId;
use crate::types::within::Within;

/// Which objects of a kind are watched.
#[derive(Clone, Copy)]
pub enum Selector {
    All,
    Label(&'static str),
    Name(&'static str),
}

impl Selector {
    /// The label selector and the field selector.
    pub(super) fn parameters(self) -> (Option<String>, Option<String>) {
        match self {
            Self::All => (None, None),
            Self::Label(label) => (Some(label.into()), None),
            Self::Name(name) => (None, Some(format!("metadata.name={name}"))),
        }
    }
}

/// A kind of object, reduced to the fields that we use.
pub trait Watched: Sized + Send + Sync + 'static {
    const RESOURCE: Resource;
    const API_PATH: &str;
    const SELECTOR: Selector;
    const METADATA_ONLY: bool;
    /// False if only changes matter. Objects are then neither listed nor stored.
    const IS_STORED: bool = true;
    /// Its CRD is another product's, which a cluster may not have.
    const IS_OPTIONAL: bool = false;

    fn from_json(json: &str) -> Option<Self>;
    fn id(&self) -> ObjectId;
    fn resource_version(&self) -> &str;

    /// Returns the part of the object that a store keeps, if any.
    fn shrink(self) -> Option<Self> {
        Some(self)
    }

    /// Returns the keys under which a store indexes the object.
    fn refers_to(&self) -> Vec<ObjectId> {
        Vec::new()
    }
}

pub(super) fn requests<T: Watched>(within: &Within) -> Request {
    Request::new(within.path(T::API_PATH, T::RESOURCE.name))
}

pub(super) fn requests_in<T: Watched>(namespace: &str) -> Request {
    requests::<T>(&Within::namespace(namespace))
}
