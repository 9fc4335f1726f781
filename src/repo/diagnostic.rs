//! What a command has found, where, and what to do about it. Nothing here quotes a value.

use std::fmt::{self, Display};

use serde::{Serialize, Serializer};
use serde_json::json;

use crate::cipher::DecryptError;
use crate::document::LineError;

/// The names are in JSON reports, and never change.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Rule {
    Unreadable,
    InvalidManifest,
    Plaintext,
    PlainSecret,
    /// A key that opens the repository's values.
    PrivateKey,
    Damaged,
    WrongScope,
    /// A workload needs a key that its KamusSecret doesn't give.
    MissingKey,
    /// Two KamusSecrets own one Secret.
    DuplicateTarget,
    ForbiddenKey,
    /// A value or a public key that needs another key, or version, than the current public key.
    StaleKey,
    NoRule,
    AgainstRule,
    Expired,
    Expiring,
    /// A file or a value that cannot be judged as it is written.
    Unchecked,
    /// A root that could not be rendered.
    Unverified,
    /// A part of a root that rendering left out.
    NotFollowed,
    NoNamespace,
    CannotOpen,
    CannotSeal,
    CannotWrite,
    /// A value would go to other keys than it is meant for.
    OtherKey,
    /// What is deployed is not what the file says.
    Overlaid,
    /// An object that no KamusSecret can stand for.
    Unsupported,
    /// Another file, or the cluster, is in the way.
    Conflict,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Severity {
    Error,
    Warning,
}

/// A [`Diagnostic`] that has no place yet.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Finding {
    pub rule: Rule,
    pub severity: Severity,
    pub message: String,
    /// `None` if the message says enough.
    pub help: Option<String>,
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Diagnostic {
    /// The name of a file, or of an object in a cluster.
    pub file: String,
    /// `None` if the finding is about the whole file or object.
    pub line: Option<usize>,
    pub finding: Finding,
}

impl Rule {
    pub fn finding(self, message: impl Display) -> Finding {
        let is_warning = matches!(self, Self::Expiring | Self::Unchecked | Self::NotFollowed);
        let severity = if is_warning { Severity::Warning } else { Severity::Error };
        Finding { rule: self, severity, message: message.to_string(), help: None }
    }

    /// For a finding with no help of its own.
    fn help(self) -> &'static str {
        match self {
            Self::Unreadable => "Correct the file, or leave it out",
            Self::InvalidManifest => "Correct the manifest",
            Self::Unchecked => "Check it by hand",
            _ => "Remove the cause that the message names",
        }
    }
}

impl Finding {
    pub fn help(self, help: impl Display) -> Self {
        Self { help: Some(help.to_string()), ..self }
    }

    pub fn into_warning(self) -> Self {
        Self { severity: Severity::Warning, ..self }
    }

    /// For a message that lacks its subject, such as "is damaged".
    pub fn about(self, subject: impl Display) -> Self {
        Self { message: format!("{subject} {}", self.message), ..self }
    }

    pub fn at(self, file: impl Display, line: usize) -> Diagnostic {
        Diagnostic { file: file.to_string(), line: Some(line), finding: self }
    }

    pub fn on(self, whole: impl Display) -> Diagnostic {
        Diagnostic { file: whole.to_string(), line: None, finding: self }
    }
}

/// For a caller that knows the line of the object, which is near enough.
impl From<LineError> for Finding {
    fn from(error: LineError) -> Self {
        Rule::InvalidManifest.finding(error.message)
    }
}

/// The message completes "a value …".
impl From<&DecryptError> for Finding {
    fn from(error: &DecryptError) -> Self {
        let rule =
            if matches!(error, DecryptError::Format(_)) { Rule::Damaged } else { Rule::CannotOpen };
        Self { help: error.advice().strip_prefix(". ").map(String::from), ..rule.finding(error) }
    }
}

impl Diagnostic {
    pub fn place(&self) -> String {
        self.line.map_or_else(|| self.file.clone(), |line| format!("{}:{line}", self.file))
    }

    pub fn is_error(&self) -> bool {
        self.finding.severity == Severity::Error
    }
}

impl Display for Severity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(if *self == Self::Error { "error" } else { "warning" })
    }
}

impl Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)?;
        self.help.iter().try_for_each(|help| write!(f, ". {help}"))
    }
}

impl Display for Diagnostic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.place(), self.finding)
    }
}

impl Serialize for Diagnostic {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let Self { file, line, finding: finding @ Finding { rule, severity, help, .. } } = self;
        let (message, help) = (finding.to_string(), help.as_deref().unwrap_or(rule.help()));
        json!({
            "file": file, "line": line, "rule": rule, "severity": severity, "message": message, "help": help,
        })
        .serialize(serializer)
    }
}
