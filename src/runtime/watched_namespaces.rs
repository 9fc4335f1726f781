//! The namespaces that a server works in.

use std::collections::BTreeSet;

use crate::types::within::Within;

#[derive(Debug, Clone)]
pub struct WatchedNamespaces(BTreeSet<String>);

impl WatchedNamespaces {
    /// An empty list means the whole cluster.
    pub fn new(namespaces: &[String]) -> Self {
        Self(namespaces.iter().cloned().collect())
    }

    pub fn is_whole_cluster(&self) -> bool {
        self.0.is_empty()
    }

    /// What to list and watch.
    pub fn places(&self) -> Vec<Within> {
        if self.is_whole_cluster() {
            vec![Within::Cluster]
        } else {
            self.0.iter().cloned().map(Within::Namespace).collect()
        }
    }
}
