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
    /// The edits to the repository's other files, in order.
    pub edits: Vec<Edit>,
    /// A shell script.
    pub cut_over: String,
    /// Why the script has no commands.
    #[serde(skip)]
    pub obstacle: Option<Obstacle>,
    /// What may deploy the files in other ways than were seen.
    pub warnings: Vec<Diagnostic>,
}

/// Each message completes "There are no commands, because".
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
    /// How the import changes the Secret's meaning.
    pub notes: Vec<String>,
    pub rule: Option<Rule>,
    pub problem: Option<String>,
    #[serde(skip)]
    pub handover: Handover,
}

/// What the cut-over and the edits need to know.
#[derive(Default)]
pub struct Handover {
    /// The Secret's name in the cluster. `None` if a variable hides it.
    pub name: Option<String>,
    /// The namespace written in the new file.
    pub namespace: Option<String>,
    pub places: Places,
    pub is_merge: bool,
    /// See [`Draft::is_enforced`].
    pub is_enforced: bool,
    pub replaces_a_base: bool,
    /// See [`Draft::encrypted_inputs`].
    pub inputs: Vec<PathBuf>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Outcome {
    Imported,
    Planned,
    /// Imported by an earlier run.
    Done,
    /// Its original has been removed.
    Finished,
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
            handover: Handover::default(),
        }
    }

    pub fn refuse(&mut self, problem: &Finding) {
        self.outcome = Outcome::NeedsAPerson;
        (self.rule, self.problem) = (Some(problem.rule), Some(problem.to_string()));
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

#[derive(Clone, Serialize)]
pub struct Edit {
    #[serde(serialize_with = "lossy")]
    pub file: PathBuf,
    /// As in "add db.kamus.yaml to resources".
    pub change: String,
}

/// What the roots say of one Secret.
#[derive(Clone, Default)]
pub struct Places {
    /// The Secret's name, if all roots agree on it.
    pub name: Option<String>,
    pub cluster_count: usize,
    /// Flux or Argo CD deploys from the repository, but not this Secret.
    pub is_unused: bool,
}
