//! What any controller needs: watches that fill a store, a fair work queue, and a dispatcher that
//! runs reconciles. It knows nothing of KamusSecrets.

mod dispatcher;
mod lanes;
mod queue;
mod store;
mod watch;
mod watched_namespaces;

use std::time::Duration;

pub use dispatcher::{Dispatcher, Reconciler};
pub use lanes::Priority;
pub use store::{Change, Store};
pub use watch::{Watch, WatchEvent, Watches};
pub use watched_namespaces::WatchedNamespaces;

use crate::util::backoff::Backoff;

/// A new permission or a removed obstacle must be noticed within 30 s, and no watch reports either.
pub const RETRY: Backoff = Backoff::new(Duration::from_secs(1), Duration::from_secs(20));

/// Runs background work that has nothing to finish, and drops it at `stop`.
pub async fn until(stop: impl Future, work: impl Future) {
    tokio::select! {
        _ = stop => {}
        _ = work => {}
    }
}
