//! The field `target`. Its comments become `kubectl explain`.

use schemars::JsonSchema;
use serde::Deserialize;

use super::Strings;

#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Target {
    /// The Secret's name; by default this object's.
    pub name: Option<String>,
    /// Own, the default, makes the whole Secret. Merge keeps only these keys, in a Secret whose
    /// annotation kamus.soluto.com/allow-merge names this object.
    pub mode: Option<Mode>,
    /// Whether the Secret, its copies and merged keys go when this object does. Delete by default.
    pub on_delete: Option<OnDelete>,
    /// IfIdentical takes an existing Secret over if it has exactly the data that would be written.
    pub adopt: Option<Adopt>,
    /// Makes the Secret immutable. A change then replaces it.
    pub immutable: Option<bool>,
    /// More labels for the Secret.
    pub labels: Option<Strings>,
    /// More annotations for the Secret.
    pub annotations: Option<Strings>,
    /// Keys of stringData or data that only feed templates, and stay out of the Secret.
    pub omit: Option<Vec<String>>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize, JsonSchema)]
pub enum Mode {
    #[default]
    Own,
    Merge,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize, JsonSchema)]
pub enum OnDelete {
    #[default]
    Delete,
    Keep,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize, JsonSchema)]
pub enum Adopt {
    IfIdentical,
}
