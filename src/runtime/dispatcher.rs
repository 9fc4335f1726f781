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

use super::lanes::Priority;
use super::queue::{Queue, namespace_share};
use crate::types::object_id::ObjectId;

const RETRY_AFTER_PANIC: Duration = Duration::from_secs(60);

pub trait Reconciler: Send + Sync + 'static {
    /// Per-object state between reconciles. A default state is not stored.
    type State: Default + PartialEq + Send;
    /// What another task can tell an object's next reconcile.
    type Message: Send;

    /// Every object that may need work.
    fn all(&self) -> Vec<ObjectId>;

    /// The most bytes that a reconcile would take now.
    fn cost(&self, id: &ObjectId, state: Option<&Self::State>) -> usize;

    /// `granted` is its cost when it started, up to [`Dispatcher::namespace_share`]. Returns the time
    /// until the next try, if one is needed. With zero, that try goes ahead of any backlog.
    fn reconcile(
        &self,
        id: &ObjectId,
        state: &mut Self::State,
        granted: usize,
        message: Option<Self::Message>,
    ) -> impl Future<Output = Option<Duration>> + Send;
}

/// Drops enqueued objects while it isn't running, as on a standby: each run starts with every
/// object.
pub struct Dispatcher<M> {
    /// The bytes that all reconciles in flight may take.
    budget: usize,
    queue: Mutex<Option<UnboundedSender<Enqueued<M>>>>,
}

type Enqueued<M> = (ObjectId, Priority, Option<M>);

struct Finished<S> {
    id: ObjectId,
    state: Box<S>,
    retry_in: Option<Duration>,
}

impl<M: Send + 'static> Dispatcher<M> {
    pub fn new(budget: usize) -> Self {
        Self { budget, queue: Mutex::default() }
    }

    pub fn namespace_share(&self) -> usize {
        namespace_share(self.budget)
    }

    pub fn enqueue(&self, priority: Priority, ids: impl IntoIterator<Item = ObjectId>) {
        if let Some(queue) = &*self.queue.lock() {
            ids.into_iter().for_each(|id| drop(queue.send((id, priority, None))));
        }
    }

    /// Enqueues `id` with a message. Of several that wait, its reconcile gets the last.
    pub fn send(&self, priority: Priority, id: ObjectId, message: M) {
        if let Some(queue) = &*self.queue.lock() {
            queue.send((id, priority, Some(message))).ok();
        }
    }

    /// After `stop`, lets the reconciles in flight finish. Dropping the future aborts them at once.
    pub async fn run<R: Reconciler<Message = M>>(&self, reconciler: &Arc<R>, stop: impl Future) {
        let (sender, mut enqueued) = unbounded_channel();
        *self.queue.lock() = Some(sender);
        let mut stop = pin!(stop);
        let mut queue = Queue::new(self.budget);
        reconciler.all().into_iter().for_each(|id| queue.add(id, Priority::Backlog));
        // Boxed, or the map's spare room would count as much as its entries.
        let mut states = HashMap::<ObjectId, Box<R::State>>::new();
        let mut inbox = HashMap::new();
        let mut running = JoinSet::new();
        loop {
            while let Some((id, granted)) = queue
                .start(Instant::now(), |id| reconciler.cost(id, states.get(id).map(Box::as_ref)))
            {
                let (state, message) = (states.remove(&id).unwrap_or_default(), inbox.remove(&id));
                // Boxed, because tokio aligns a task to 128 bytes, and glibc is bad at reusing a large
                // aligned block. Unboxed, each reconcile left 4 kB of the heap idle.
                running.spawn(run_one(reconciler.clone(), id, state, granted, message).boxed());
            }
            let timer = queue.next_timer();
            tokio::select! {
                _ = &mut stop => break,
                Some((id, priority, message)) = enqueued.recv() => {
                    inbox.extend(message.map(|message| (id.clone(), message)));
                    queue.add(id, priority);
                }
                Some(Ok(Finished { id, state, retry_in })) = running.join_next() => {
                    if *state != R::State::default() {
                        states.insert(id.clone(), state);
                    }
                    if retry_in == Some(Duration::ZERO) {
                        queue.add(id.clone(), Priority::Changed);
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
    mut state: Box<R::State>,
    granted: usize,
    message: Option<R::Message>,
) -> Finished<R::State> {
    let attempt = AssertUnwindSafe(reconciler.reconcile(&id, &mut state, granted, message))
        .catch_unwind()
        .await;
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
