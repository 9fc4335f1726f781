//! One description of a failure, from which condition, Event, log line and metric are all made.

use super::Permission;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Reason {
    Synced,
    // When values fail in several ways, the first of these is the object's reason.
    InvalidManifest,
    WrongScope,
    DecryptFailed,
    UnknownKey,
    KeyUnavailable,
    Conflict,
    Forbidden,
    CopyRefused,
    /// The API server stored something other than what was sent.
    Altered,
    ApiError,
    /// The controller panicked.
    InternalError,
    /// The Secret is up to date, and a workload has failed on it.
    RestartFailed,
    /// After such a failure, the Secret has earlier values.
    RolledBack,
    /// Neither a failure nor a success.
    Suspended,
}

impl Reason {
    pub const ALL: [Self; 15] = [
        Self::Synced,
        Self::InvalidManifest,
        Self::WrongScope,
        Self::DecryptFailed,
        Self::UnknownKey,
        Self::KeyUnavailable,
        Self::Conflict,
        Self::Forbidden,
        Self::CopyRefused,
        Self::Altered,
        Self::ApiError,
        Self::InternalError,
        Self::RestartFailed,
        Self::RolledBack,
        Self::Suspended,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Self::Synced => "Synced",
            Self::InvalidManifest => "InvalidManifest",
            Self::WrongScope => "WrongScope",
            Self::DecryptFailed => "DecryptFailed",
            Self::UnknownKey => "UnknownKey",
            Self::KeyUnavailable => "KeyUnavailable",
            Self::Conflict => "Conflict",
            Self::Forbidden => "Forbidden",
            Self::ApiError => "ApiError",
            Self::InternalError => "InternalError",
            Self::CopyRefused => "CopyRefused",
            Self::Altered => "Altered",
            Self::RestartFailed => "RestartFailed",
            Self::RolledBack => "RolledBack",
            Self::Suspended => "Suspended",
        }
    }

    pub fn from_name(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|reason| reason.name() == name)
    }

    /// Whether waiting cannot help: it takes an edit, or other settings or keys.
    pub fn is_stalled(self) -> bool {
        match self {
            Self::InvalidManifest | Self::WrongScope | Self::DecryptFailed => true,
            // Flux then ends its health check at once, and is free to apply the fix.
            Self::RestartFailed | Self::RolledBack => true,
            Self::Synced
            | Self::UnknownKey
            | Self::KeyUnavailable
            | Self::Conflict
            | Self::Forbidden
            | Self::CopyRefused
            | Self::Altered
            | Self::ApiError
            | Self::InternalError
            | Self::Suspended => false,
        }
    }
}

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{}: {message}", reason.name())]
pub struct Failure {
    pub reason: Reason,
    /// What happened and what to do. Never a value, nor another server's free text about one.
    pub message: String,
    pub missing_permissions: Vec<Permission>,
}

impl Failure {
    /// Below the 32 KiB that Kubernetes' conventions allow a condition's message.
    const MAX_MESSAGE_BYTES: usize = 32_000;

    pub fn new(reason: Reason, message: impl AsRef<str>) -> Self {
        let message = crate::util::text::truncate(message.as_ref(), Self::MAX_MESSAGE_BYTES);
        Self { reason, message, missing_permissions: Vec::new() }
    }

    /// The missing permissions, for a log line. `None` if there are none.
    pub fn missing_list(&self) -> Option<String> {
        let missing = Vec::from_iter(self.missing_permissions.iter().map(ToString::to_string));
        (!missing.is_empty()).then(|| missing.join(", "))
    }
}
