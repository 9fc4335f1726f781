//! Where a list, a watch or a permission applies.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

/// In JSON it is the namespace, and empty for the cluster, as in Kubernetes' own types.
#[derive(Debug, Clone, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(from = "String", into = "String")]
pub enum Within {
    Cluster,
    Namespace(String),
}

impl Within {
    pub fn namespace(name: &str) -> Self {
        Self::Namespace(name.into())
    }

    /// The whole cluster, unless `--namespace` narrows it.
    pub fn of_flag(namespace: Option<&str>) -> Self {
        namespace.unwrap_or_default().to_owned().into()
    }

    pub fn contains(&self, namespace: &str) -> bool {
        match self {
            Self::Cluster => true,
            Self::Namespace(own) => own == namespace,
        }
    }

    /// This place, and those of `namespaces` that lie outside it.
    pub fn and<'a>(&self, namespaces: impl Iterator<Item = &'a String>) -> BTreeSet<Self> {
        let outside = namespaces.filter(|namespace| !self.contains(namespace));
        outside.cloned().map(Self::Namespace).chain([self.clone()]).collect()
    }

    /// The path of a resource's list here.
    pub fn path(&self, api: &str, resource: &str) -> String {
        match self {
            Self::Cluster => format!("{api}/{resource}"),
            Self::Namespace(namespace) => format!("{api}/namespaces/{namespace}/{resource}"),
        }
    }
}

/// What follows "in".
impl std::fmt::Display for Within {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Cluster => f.write_str("all namespaces"),
            Self::Namespace(namespace) => f.write_str(namespace),
        }
    }
}

impl From<String> for Within {
    fn from(namespace: String) -> Self {
        if namespace.is_empty() { Self::Cluster } else { Self::Namespace(namespace) }
    }
}

impl From<Within> for String {
    fn from(within: Within) -> Self {
        match within {
            Within::Cluster => Self::new(),
            Within::Namespace(namespace) => namespace,
        }
    }
}
