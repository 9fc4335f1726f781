//! The keys in which two versions of a Secret's data differ. It holds no value.

use std::collections::{BTreeMap, BTreeSet};

use k8s_openapi::api::core::v1::Secret;
use serde::Serialize;

use crate::resource::Unsealed;

pub type Data<'a> = BTreeMap<&'a str, &'a [u8]>;

#[derive(Debug, Default, Serialize)]
pub struct KeyDiff {
    pub added: Vec<String>,
    pub changed: Vec<String>,
    pub removed: Vec<String>,
}

impl KeyDiff {
    pub fn between(old: &Data<'_>, new: &Data<'_>) -> Self {
        let mut diff = Self::default();
        for key in BTreeSet::from_iter(old.keys().chain(new.keys()).copied()) {
            match (old.get(key), new.get(key)) {
                (None, _) => diff.added.push(key.into()),
                (_, None) => diff.removed.push(key.into()),
                (old, new) if old != new => diff.changed.push(key.into()),
                _ => {}
            }
        }
        diff
    }

    /// Each list that isn't empty, with its verb.
    pub fn lists(&self) -> impl Iterator<Item = (&'static str, &Vec<String>)> {
        let all = [("added", &self.added), ("changed", &self.changed), ("removed", &self.removed)];
        all.into_iter().filter(|(_, keys)| !keys.is_empty())
    }

    pub fn keys(&self) -> BTreeSet<String> {
        self.lists().flat_map(|(_, keys)| keys.clone()).collect()
    }

    pub fn is_empty(&self) -> bool {
        self.lists().next().is_none()
    }
}

pub fn data_of(secret: &Secret) -> Data<'_> {
    secret.data.iter().flatten().map(|(key, value)| (key.as_str(), &value.0[..])).collect()
}

pub fn wanted_data(unsealed: &Unsealed) -> Data<'_> {
    unsealed.data.iter().map(|(key, value)| (key.as_str(), value.expose())).collect()
}
