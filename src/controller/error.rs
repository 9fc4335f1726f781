//! How a step of a reconcile ends early.

use crate::cluster::SecretEntry;
use crate::resource::{Failure, Reason};

/// How many lost races in a row make a failure.
pub const MAX_ATTEMPTS: usize = 4;

pub enum SyncError {
    Failed(Failure),
    /// Another writer was faster. It is a failure only if it keeps happening.
    Raced(Failure),
    /// The Secret is there, but not as it was sent.
    Altered(Box<SecretEntry>, Failure),
    Superseded,
}

/// The KamusSecret has changed or been deleted, so there is nothing to report. The watch will
/// enqueue it.
pub struct Superseded;

impl From<Failure> for SyncError {
    fn from(failure: Failure) -> Self {
        Self::Failed(failure)
    }
}

impl SyncError {
    pub fn into_failure(self) -> Result<Failure, Superseded> {
        match self {
            Self::Failed(failure) | Self::Raced(failure) | Self::Altered(_, failure) => Ok(failure),
            Self::Superseded => Err(Superseded),
        }
    }

    /// For a step that doesn't read the KamusSecret again, and so is never superseded.
    pub fn expect_failure(self) -> Failure {
        self.into_failure().unwrap_or_else(|Superseded| {
            Failure::new(Reason::ApiError, "The KamusSecret changed meanwhile.")
        })
    }
}

/// Returns the failure of a step that doesn't stop the reconcile.
pub fn failure_of(step: Result<(), SyncError>) -> Result<Option<Failure>, Superseded> {
    step.err().map(SyncError::into_failure).transpose()
}
