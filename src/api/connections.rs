//! Bounds the open connections, without letting slow clients keep the others out.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::task::{AbortHandle, Id, JoinSet};
use tokio::time::{Instant, sleep};

const MAX_CONNECTIONS: usize = 512;
/// At the limit, a connection that has been quiet for this long makes room for a new one.
const EVICTABLE_AFTER: Duration = Duration::from_secs(2);
/// Ends a client that doesn't read its reply.
const STALLED_AFTER: Duration = Duration::from_secs(60);
const SWEEP_INTERVAL: Duration = Duration::from_secs(5);

/// A connection can hold three times its buffer, so only this many connections get a large one.
const LARGE_BUFFERS: usize = 32;
const LARGE_BUFFER_BYTES: usize = 64 * 1024;
const SMALL_BUFFER_BYTES: usize = 16 * 1024;

/// Hands out the sizes of the connections' buffers, which also limit a request's head.
pub struct Buffers(Arc<Semaphore>);

/// One connection's buffer size, which is reserved until this is dropped.
pub struct Buffer(Option<OwnedSemaphorePermit>);

impl Buffers {
    pub fn new() -> Self {
        Self(Semaphore::new(LARGE_BUFFERS).into())
    }

    pub fn take(&self) -> Buffer {
        Buffer(self.0.clone().try_acquire_owned().ok())
    }
}

impl Buffer {
    pub fn bytes(&self) -> usize {
        if self.0.is_some() { LARGE_BUFFER_BYTES } else { SMALL_BUFFER_BYTES }
    }
}

#[derive(Clone)]
pub struct Activity(Arc<Mutex<Phase>>);

struct Phase {
    since: Instant,
    /// A request has begun, and has no response yet.
    is_in_request: bool,
}

impl Activity {
    pub fn set_in_request(&self, is_in_request: bool) {
        *self.0.lock() = Phase { since: Instant::now(), is_in_request };
    }

    fn idle_for(&self) -> Duration {
        self.0.lock().since.elapsed()
    }

    /// Never during a request, which has deadlines of its own.
    fn is_stalled(&self) -> bool {
        let phase = self.0.lock();
        !phase.is_in_request && phase.since.elapsed() >= STALLED_AFTER
    }
}

#[derive(Default)]
pub struct Connections {
    tasks: JoinSet<()>,
    open: HashMap<Id, (AbortHandle, Activity)>,
}

impl Connections {
    pub fn spawn<F: Future<Output = ()> + Send + 'static>(
        &mut self,
        serve: impl FnOnce(Activity) -> F,
    ) {
        let activity =
            Activity(Arc::new(Mutex::new(Phase { since: Instant::now(), is_in_request: false })));
        // Boxed for the same reason as a reconcile, in `runtime/dispatcher.rs`.
        let task = self.tasks.spawn(Box::pin(serve(activity.clone())));
        self.open.insert(task.id(), (task, activity));
    }

    /// Waits until there is room for another connection.
    pub async fn make_room(&mut self) {
        while self.open.len() >= MAX_CONNECTIONS {
            let idlest = self.open.values().max_by_key(|(_, activity)| activity.idle_for());
            if let Some((task, _)) =
                idlest.filter(|(_, activity)| activity.idle_for() >= EVICTABLE_AFTER)
            {
                task.abort();
            }
            self.reap(EVICTABLE_AFTER / 10).await;
        }
    }

    /// Waits for a connection to end or for the sweep interval, then aborts stalled connections if
    /// a sweep is due.
    pub async fn sweep(&mut self, last_sweep: &mut Instant) {
        self.reap(SWEEP_INTERVAL).await;
        if last_sweep.elapsed() >= SWEEP_INTERVAL {
            *last_sweep = Instant::now();
            let stalled = self.open.values().filter(|(_, activity)| activity.is_stalled());
            stalled.for_each(|(task, _)| task.abort());
        }
    }

    async fn reap(&mut self, timeout: Duration) {
        tokio::select! {
            Some(ended) = self.tasks.join_next_with_id() => {
                self.open.remove(&ended.map_or_else(|error| error.id(), |(id, ())| id));
            }
            () = sleep(timeout) => {}
        }
    }
}
