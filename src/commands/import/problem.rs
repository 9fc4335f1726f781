//! Why a Secret needs a person.

use std::fmt::Display;

use super::go_template::Untranslatable;
use crate::document::LineError;
use crate::types::names::showable_key;

/// The way out when only the cluster has the finished Secret.
pub const SEAL_LIVE: &str = "kubectl get secret NAME -o yaml | kamus seal";

/// Why a Secret was not imported, and what to do. It quotes no value.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Problem(pub String);

impl Problem {
    pub fn of(cause: impl Display) -> Self {
        Self(cause.to_string())
    }

    pub fn of_template(name: &str, cause: &Untranslatable) -> Self {
        Self(format!(
            "the template {} {cause}. Write that KamusSecret by hand, or pass --from-cluster to seal \
             what the template gives today",
            showable_key(name)
        ))
    }
}

/// The report has the line of the object, which is near enough.
impl From<LineError> for Problem {
    fn from(error: LineError) -> Self {
        Self(error.message)
    }
}
