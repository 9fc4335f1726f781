//! The namespaces that a server works in.

use std::collections::BTreeSet;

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

    /// What to list and watch. The empty name stands for the whole cluster.
    pub fn namespaces(&self) -> Vec<String> {
        if self.is_whole_cluster() { vec![String::new()] } else { self.0.iter().cloned().collect() }
    }
}
