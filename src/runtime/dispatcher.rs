//! Runs reconciles as the queue allows.

use std::collections::HashMap;
use std::panic::AssertUnwindSafe;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use parking_lot::Mutex;
use tokio::sync::mpsc::{UnboundedSender, unbounded_channel};
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep_until};

use super::queue::Queue;
use crate::object_id::ObjectId;

const RETRY_AFTER_PANIC: Duration = Duration::from_secs(60);

pub trait Reconciler: Send + Sync + 'static {
    /// Per-object state between reconciles. A default state is not stored.
    type State: Default + PartialEq + Send;

    /// Every object that may need work.
    fn all(&self) -> Vec<ObjectId>;

    /// Returns the time until the next try, if one is needed.
    fn reconcile(
        &self,
        id: &ObjectId,
        state: &mut Self::State,
    ) -> impl Future<Output = Option<Duration>> + Send;
}

/// Drops enqueued objects while it isn't running, as on a standby: each run starts with every
/// object.
#[derive(Default)]
pub struct Dispatcher(Mutex<Option<UnboundedSender<ObjectId>>>);

struct Finished<M> {
    id: ObjectId,
    state: M,
    retry_in: Option<Duration>,
}

impl Dispatcher {
    pub fn enqueue(&self, ids: impl IntoIterator<Item = ObjectId>) {
        if let Some(queue) = &*self.0.lock() {
            ids.into_iter().for_each(|id| drop(queue.send(id)));
        }
    }

    /// After `stop`, lets the reconciles in flight finish. Dropping the future aborts them at once.
    pub async fn run<R: Reconciler>(&self, reconciler: &Arc<R>, stop: impl Future) {
        let (sender, mut enqueued) = unbounded_channel();
        *self.0.lock() = Some(sender);
        let mut stop = pin!(stop);
        let mut queue = Queue::default();
        reconciler.all().into_iter().for_each(|id| queue.add(id));
        let mut states = HashMap::new();
        let mut running = JoinSet::new();
        loop {
            while let Some(id) = queue.start(Instant::now()) {
                let state = states.remove(&id).unwrap_or_default();
                running.spawn(run_one(reconciler.clone(), id, state));
            }
            let timer = queue.next_timer();
            tokio::select! {
                _ = &mut stop => break,
                Some(id) = enqueued.recv() => queue.add(id),
                Some(Ok(Finished { id, state, retry_in })) = running.join_next() => {
                    if state != R::State::default() {
                        states.insert(id.clone(), state);
                    }
                    queue.finish(id, retry_in.and_then(|delay| Instant::now().checked_add(delay)));
                }
                () = sleep_until(timer.unwrap_or_else(Instant::now)), if timer.is_some() => {}
            }
        }
        // Don't abort: a Secret's replacement may be between its delete and its create.
        running.join_all().await;
    }
}

async fn run_one<R: Reconciler>(
    reconciler: Arc<R>,
    id: ObjectId,
    mut state: R::State,
) -> Finished<R::State> {
    let attempt = AssertUnwindSafe(reconciler.reconcile(&id, &mut state)).catch_unwind().await;
    let retry_in = attempt.unwrap_or_else(|_| {
        tracing::error!(
            namespace = id.namespace,
            name = id.name,
            "the reconcile hit an internal error"
        );
        Some(RETRY_AFTER_PANIC)
    });
    Finished { id, state, retry_in }
}
