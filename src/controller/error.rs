//! How a step of a reconcile ends early, and when the next reconcile is due.

use std::time::Duration;

use crate::cluster::SecretEntry;
use crate::resource::Failure;

/// How many lost races in a row make a failure.
pub const MAX_ATTEMPTS: usize = 4;

pub enum SyncError {
    Failed(Failure),
    /// Another writer was faster. It is a failure only if it keeps happening.
    Raced(Failure),
    /// The Secret is there, but not as it was sent.
    Altered(Box<SecretEntry>, Failure),
    Interrupted(Interruption),
}

/// Ends a reconcile with nothing to report.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Interruption {
    /// The KamusSecret has changed or been deleted. The watch will enqueue it.
    Superseded,
    /// A Secret was too large to read within the reconcile's allowance.
    OverAllowance,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Requeue {
    No,
    After(Duration),
    WithBackoff,
    /// At once, with an allowance that fits any Secret.
    WithLargestAllowance,
}

impl From<Failure> for SyncError {
    fn from(failure: Failure) -> Self {
        Self::Failed(failure)
    }
}

impl From<Interruption> for SyncError {
    fn from(interruption: Interruption) -> Self {
        Self::Interrupted(interruption)
    }
}

impl From<Interruption> for Requeue {
    fn from(interruption: Interruption) -> Self {
        match interruption {
            Interruption::Superseded => Self::WithBackoff,
            Interruption::OverAllowance => Self::WithLargestAllowance,
        }
    }
}

impl SyncError {
    pub fn into_failure(self) -> Result<Failure, Interruption> {
        match self {
            Self::Failed(failure) | Self::Raced(failure) | Self::Altered(_, failure) => Ok(failure),
            Self::Interrupted(interruption) => Err(interruption),
        }
    }
}

/// Returns the failure of a step that doesn't stop the reconcile.
pub fn failure_of(step: Result<(), SyncError>) -> Result<Option<Failure>, Interruption> {
    step.err().map(SyncError::into_failure).transpose()
}

/// The result of writes that ran side by side. An interruption goes first, or one Secret that keeps
/// failing would deny a large one its allowance for good.
pub fn first_error<T>(results: Vec<Result<T, SyncError>>) -> Result<(), SyncError> {
    let errors = results.into_iter().filter_map(Result::err);
    errors.min_by_key(|error| !matches!(error, SyncError::Interrupted(_))).map_or(Ok(()), Err)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::resource::Reason;

    #[test]
    fn an_interruption_goes_ahead_of_the_first_failure() {
        let failed = |message: &str| Err(Failure::new(Reason::Forbidden, message).into());
        let message = |results| failure_of(first_error(results)).map(|it| it.map(|it| it.message));

        assert_eq!(message(vec![Ok(())]), Ok(None));
        assert_eq!(message(vec![Ok(()), failed("a"), failed("b")]), Ok(Some("a".into())));
        let over = Interruption::OverAllowance;
        assert_eq!(message(vec![failed("a"), Err(over.into())]), Err(over));
    }
}
