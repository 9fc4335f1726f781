//! The rows of a review. Their fields are the JSON report.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::path::Path;

use serde::{Serialize, Serializer};

use crate::repo::deployments::RootId;
use crate::repo::diagnostic::Diagnostic;
use crate::repo::source::values::Holder;

#[derive(Default)]
pub struct Review {
    pub changes: Vec<Change>,
    /// How many changed files have no row.
    pub other_files: usize,
    /// The roots whose workloads are unknown.
    pub gaps: Vec<Diagnostic>,
    /// How many workloads the change reaches in all clusters, and how many of them restart.
    pub readers: usize,
    pub restarts: usize,
    /// `None` if no proof was asked for.
    pub is_proved: Option<bool>,
    /// See [`super::keys::Settings::names`].
    pub(super) key_names: BTreeMap<String, String>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Change {
    pub file: String,
    #[serde(flatten)]
    pub holder: Holder,
    /// `None` for a change of fields, or of a file.
    pub key: Option<String>,
    pub change: Kind,
    pub notes: Vec<Note>,
    pub read_by: BTreeSet<String>,
    pub restarts: BTreeSet<String>,
    /// Where the value or object stood before, and stands now.
    #[serde(skip)]
    pub(super) spots: [Option<Spot>; 2],
    /// For what a root does to an object, that root before and now.
    #[serde(skip)]
    pub(super) roots: [Option<RootId>; 2],
}

/// A file, by its position in the review, and a line of it.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Spot {
    pub file: usize,
    pub line: usize,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Kind {
    Added,
    Removed,
    Changed,
    /// The same value of the same KamusSecret, in another file.
    Moved,
    /// The same fingerprint, for other recipients.
    Rewrapped,
}

/// Our words stay apart from users' names, which each format must escape.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Note {
    pub weight: Weight,
    pub words: String,
    pub names: Vec<String>,
}

/// Every weight but `Remark` gets a `!`. The gravest comes first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Weight {
    /// A workload would lack what it reads.
    Outage,
    /// Plaintext may go somewhere new.
    Alarm,
    /// A recipient comes or goes, as in a rotation.
    Recipient,
    Remark,
}

impl Review {
    /// Calls each key by its name, after its reference if `keeps_references`.
    pub fn name_keys(&mut self, keeps_references: bool) {
        for note in self.changes.iter_mut().flat_map(|change| &mut change.notes) {
            let mut has_keys = false;
            for key in &mut note.names {
                let Some(name) = self.key_names.get(key) else { continue };
                *key = if keeps_references { format!("{key} as {name}") } else { name.clone() };
                has_keys = true;
            }
            if has_keys && !keeps_references {
                note.names.sort();
            }
        }
    }

    /// How many changes have a `!`.
    pub fn marked(&self) -> usize {
        self.changes.iter().filter(|it| it.notes.iter().any(Note::is_marked)).count()
    }

    /// As "1 added, 40 rewrapped".
    pub fn summary(&self) -> String {
        let mut counts = BTreeMap::new();
        self.changes.iter().for_each(|it| *counts.entry(it.change).or_insert(0) += 1);
        let parts = counts.iter().map(|(kind, count)| format!("{count} {}", kind.name()));
        match (Vec::from_iter(parts).join(", "), self.other_files) {
            (counted, _) if !counted.is_empty() => counted,
            (_, 0) => "No change".into(),
            (_, count) => format!("No secret is affected by the {count} changed file(s)"),
        }
    }
}

impl Change {
    pub fn new(file: &Path, holder: &Holder, change: Kind, notes: Vec<Note>) -> Self {
        let (file, holder) = (file.display().to_string(), holder.clone());
        let (key, read_by, restarts, spots, roots) = Default::default();
        Self { file, holder, key, change, notes, read_by, restarts, spots, roots }
    }

    pub fn keeps_the_secret(&self) -> bool {
        matches!(self.change, Kind::Moved | Kind::Rewrapped)
    }

    /// Whether a rotation can cause this change.
    pub fn is_rotation(&self) -> bool {
        match self.notes.iter().map(|note| note.weight).min() {
            Some(Weight::Outage | Weight::Alarm) => false,
            Some(Weight::Recipient) if self.spots == [None; 2] => true,
            _ => self.keeps_the_secret(),
        }
    }

    /// The workloads that this change reaches, as notes.
    pub fn reach(&self) -> impl Iterator<Item = Note> {
        let is_named = |workload: &&String| {
            self.notes
                .iter()
                .any(|note| note.weight == Weight::Outage && note.names.contains(workload))
        };
        let others =
            Vec::from_iter(self.read_by.difference(&self.restarts).filter(|it| !is_named(it)));
        let words = if others.len() == self.read_by.len() { "read by" } else { "also read by" };
        Note::remark("restarts")
            .of(&self.restarts)
            .into_iter()
            .chain(Note::remark(words).of(others))
    }
}

impl Kind {
    pub fn name(self) -> &'static str {
        match self {
            Self::Added => "added",
            Self::Removed => "removed",
            Self::Changed => "changed",
            Self::Moved => "moved",
            Self::Rewrapped => "rewrapped",
        }
    }
}

impl Note {
    pub fn new(weight: Weight, words: impl Into<String>) -> Self {
        Self { weight, words: words.into(), names: Vec::new() }
    }

    pub fn remark(words: impl Into<String>) -> Self {
        Self::new(Weight::Remark, words)
    }

    pub fn alarm(words: impl Into<String>) -> Self {
        Self::new(Weight::Alarm, words)
    }

    /// `None` if there are no `names`.
    pub fn of(self, names: impl IntoIterator<Item = impl ToString>) -> Option<Self> {
        let names: Vec<_> = names.into_iter().map(|name| name.to_string()).collect();
        (!names.is_empty()).then_some(Self { names, ..self })
    }

    pub fn is_marked(&self) -> bool {
        self.weight != Weight::Remark
    }
}

impl fmt::Display for Note {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.words)?;
        let separators = std::iter::once(": ").chain(std::iter::repeat(", "));
        separators.zip(&self.names).try_for_each(|(before, name)| write!(f, "{before}{name}"))
    }
}

impl Serialize for Note {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}
