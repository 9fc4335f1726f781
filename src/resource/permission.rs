//! A permission, as status and messages name it.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::types::within::Within;

/// One thing that RBAC can allow.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Permission {
    /// Empty for the core group.
    pub api_group: String,
    /// With its subresource, as an RBAC rule names it.
    pub resource: String,
    /// As an RBAC rule names it.
    pub verb: String,
    /// Where it is needed. Empty for all namespaces.
    #[serde(rename = "namespace")]
    #[schemars(with = "String")]
    pub within: Within,
    // The one object that it is needed for. No such permission is ever in a status.
    #[serde(skip)]
    pub name: Option<String>,
}

impl Permission {
    /// Limits the permission to one object, except for a create, which RBAC cannot limit by name.
    pub fn on(self, name: &str) -> Self {
        Self { name: (self.verb != "create").then(|| name.into()), ..self }
    }

    /// The rule that grants it, as YAML on one line.
    pub fn rule(&self) -> String {
        let Self { api_group, resource, verb, name, .. } = self;
        let names = name.as_ref().map(|name| format!(" resourceNames: [{name:?}],"));
        let names = names.unwrap_or_default();
        format!(
            "{{apiGroups: [{api_group:?}], resources: [{resource:?}],{names} verbs: [{verb:?}]}}"
        )
    }
}

impl fmt::Display for Permission {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.verb, self.resource)?;
        match &self.within {
            Within::Cluster => write!(f, " cluster-wide"),
            Within::Namespace(namespace) => write!(f, " in namespace {namespace}"),
        }
    }
}
