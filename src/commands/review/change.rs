//! One row of a review. Its fields are the JSON report.

use std::collections::BTreeMap;
use std::fmt;
use std::path::Path;

use serde::{Serialize, Serializer};

use crate::repo::source::values::Holder;

#[derive(Serialize)]
pub struct Change {
    pub file: String,
    #[serde(flatten)]
    pub holder: Holder,
    /// `None` for a change of fields, or of a file.
    pub key: Option<String>,
    pub change: Kind,
    pub notes: Vec<Note>,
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
    pub words: String,
    pub names: Vec<String>,
    /// It sends plaintext somewhere new, or may.
    pub is_alarming: bool,
}

impl Change {
    pub fn new(file: &Path, holder: &Holder, change: Kind, notes: Vec<Note>) -> Self {
        Self { file: file.display().to_string(), holder: holder.clone(), key: None, change, notes }
    }

    pub fn keeps_the_secret(&self) -> bool {
        matches!(self.change, Kind::Moved | Kind::Rewrapped)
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
    pub fn plain(words: impl Into<String>) -> Self {
        Self { words: words.into(), names: Vec::new(), is_alarming: false }
    }

    pub fn alarm(words: impl Into<String>) -> Self {
        Self { is_alarming: true, ..Self::plain(words) }
    }

    /// `None` if there are no `names`.
    pub fn of(self, names: impl IntoIterator<Item = impl ToString>) -> Option<Self> {
        let names: Vec<_> = names.into_iter().map(|name| name.to_string()).collect();
        (!names.is_empty()).then_some(Self { names, ..self })
    }

    pub fn render(&self, quote: impl Fn(&str) -> String) -> String {
        let names = Vec::from_iter(self.names.iter().map(|name| quote(name))).join(", ");
        if names.is_empty() { self.words.clone() } else { format!("{}: {names}", self.words) }
    }
}

impl fmt::Display for Note {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.render(str::to_owned))
    }
}

impl Serialize for Note {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

/// As "1 added, 40 rewrapped".
pub fn summary(changes: &[Change]) -> String {
    let mut counts = BTreeMap::new();
    changes.iter().for_each(|it| *counts.entry(it.change).or_insert(0) += 1);
    let parts =
        Vec::from_iter(counts.iter().map(|(kind, count)| format!("{count} {}", kind.name())));
    if parts.is_empty() { "No change".into() } else { parts.join(", ") }
}
