//! Turns news of objects into reconciles: one at a time for each object, and fairly among tenants.

mod dispatcher;
mod queue;
pub mod store;
pub mod watch;

use std::time::Duration;

pub use dispatcher::{Dispatcher, Reconciler};

use crate::backoff::Backoff;

/// A grant or a removed obstacle must be noticed within 30 s, and no watch reports either.
pub const RETRY: Backoff = Backoff::new(Duration::from_secs(1), Duration::from_secs(20));
