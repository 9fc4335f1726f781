//! What became of each Secret. Its fields are the JSON report.

use std::path::{Path, PathBuf};

use serde::{Serialize, Serializer};

use super::draft::{Draft, Origin};
use crate::repo::diagnostic::{Diagnostic, Finding, Rule};
use crate::types::object_id::ObjectId;

/// The way out when only the cluster has the finished Secret.
pub const SEAL_LIVE: &str = "kubectl get secret NAME -o yaml | kamus seal";

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Report {
    pub secrets: Vec<Entry>,
    /// A shell script.
    pub cut_over: String,
    /// Why the script has no commands.
    #[serde(skip)]
    pub obstacle: Option<Obstacle>,
    /// What may deploy the files in other ways than were seen.
    pub warnings: Vec<Diagnostic>,
}

/// It completes "There are no commands, because".
#[derive(Debug, thiserror::Error)]
pub enum Obstacle {
    #[error("the file of {0} has a name that cannot be typed. Rename its folder")]
    FileName(String),
    #[error(
        "{secret} is in both {} and {}. Run this again with only the paths that one cluster applies",
        places[0],
        places[1]
    )]
    Twins { secret: ObjectId, places: [String; 2] },
}

#[derive(Serialize)]
pub struct Entry {
    #[serde(flatten)]
    pub origin: Origin,
    pub namespaces: Vec<String>,
    pub name: Option<String>,
    pub outcome: Outcome,
    #[serde(serialize_with = "lossy_if_any")]
    pub output: Option<PathBuf>,
    /// How its meaning changes.
    pub notes: Vec<String>,
    pub rule: Option<Rule>,
    pub problem: Option<String>,
    /// The new file has `metadata.namespace`.
    #[serde(skip)]
    pub names_a_namespace: bool,
    #[serde(skip)]
    pub is_merge: bool,
    /// A Secret of its name is in use today.
    #[serde(skip)]
    pub replaces_a_secret: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Outcome {
    Imported,
    Planned,
    /// By an earlier run.
    Done,
    NeedsAPerson,
}

impl Entry {
    pub fn refused(origin: Origin, problem: Finding) -> Self {
        Self {
            origin,
            namespaces: Vec::new(),
            name: None,
            outcome: Outcome::NeedsAPerson,
            output: None,
            notes: Vec::new(),
            rule: Some(problem.rule),
            problem: Some(problem.to_string()),
            names_a_namespace: false,
            is_merge: false,
            replaces_a_secret: false,
        }
    }

    pub fn location(&self) -> String {
        format!("{}:{}", self.origin.file.display(), self.origin.line)
    }
}

impl Draft {
    pub fn refused(&self, problem: Finding) -> Entry {
        Entry {
            name: Some(self.secret.name.clone()),
            ..Entry::refused(self.origin.clone(), problem)
        }
    }
}

pub fn lossy<S: Serializer>(path: &Path, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_str(&path.display())
}

fn lossy_if_any<S: Serializer>(path: &Option<PathBuf>, serializer: S) -> Result<S::Ok, S::Error> {
    path.as_ref().map(|path| path.to_string_lossy()).serialize(serializer)
}
