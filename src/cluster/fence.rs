//! Stops the writes of a controller whose term as leader is over.

use std::sync::Arc;

use parking_lot::Mutex;
use tokio::time::Instant;

/// The deadline until which this process may write. Every write checks it, which also stops a
/// process that was frozen past its term.
#[derive(Clone)]
pub struct Fence(Arc<Mutex<Instant>>);

#[derive(Debug, thiserror::Error)]
#[error("the leader's term is over")]
pub struct FenceClosed;

impl Fence {
    pub fn closed() -> Self {
        Self(Arc::new(Mutex::new(Instant::now())))
    }

    pub fn open_until(&self, deadline: Instant) {
        *self.0.lock() = deadline;
    }

    pub fn close(&self) {
        self.open_until(Instant::now());
    }

    pub fn deadline(&self) -> Instant {
        *self.0.lock()
    }

    pub fn is_open(&self) -> bool {
        Instant::now() < self.deadline()
    }
}
