//! Keeps a store current: list, then watch, for ever.

use std::collections::HashSet;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use futures::future::join_all;
use tokio::time::sleep;

use super::store::{Change, Store};
use crate::cluster::{ApiError, Cluster, StreamEvent, WatchStream, Watched};
use crate::telemetry::health::{Check, Health};
use crate::types::within::Within;
use crate::util::backoff::Backoff;

const RETRY: Backoff = Backoff::new(Duration::from_millis(500), Duration::from_secs(10));
/// A watch may be throttled this many times in a row before the server is unready.
const QUIET_THROTTLES: u32 = 3;
const BETWEEN_DISCOVERIES: Duration = Duration::from_secs(10);
const LONGEST_WAIT: Duration = Duration::from_secs(60);

pub enum WatchEvent<T> {
    Changed(Change<T>),
    /// The store is complete.
    Listed,
    /// The store may be incomplete until a later list succeeds.
    ListFailed,
}

/// One kind's watches, one for each namespace or one for all, and the store that they fill.
pub struct Watches<T> {
    pub store: Arc<Store<T>>,
    watches: Vec<Watch<T>>,
}

impl<T: Watched> Watches<T> {
    pub fn new(cluster: &Cluster, places: &[Within], health: &Health) -> Self {
        let store = Arc::<Store<T>>::default();
        let watch = |within: &Within| {
            let permission = T::RESOURCE.permission_within("watch", within);
            let suffix = if T::IS_STORED { "" } else { " for changes" };
            let check = health.check(format!("{permission}{suffix}"));
            Watch::new(cluster, within.clone(), store.clone(), check)
        };
        Self { watches: places.iter().map(watch).collect(), store }
    }

    /// Never ends, unless there is nothing to watch.
    pub async fn run(&self, on_event: impl Fn(WatchEvent<T>) + Sync) {
        join_all(self.watches.iter().map(|watch| watch.run(&on_event))).await;
    }

    /// Whether each watch has listed once, or failed to.
    pub fn has_attempted_list(&self) -> bool {
        self.watches.iter().all(|watch| watch.has_attempted_list.load(Relaxed))
    }
}

pub struct Watch<T> {
    cluster: Cluster,
    within: Within,
    store: Arc<Store<T>>,
    /// Passes while the watch is open.
    check: Check,
    has_attempted_list: AtomicBool,
}

impl<T: Watched> Watch<T> {
    pub fn new(cluster: &Cluster, within: Within, store: Arc<Store<T>>, check: Check) -> Self {
        Self { cluster: cluster.clone(), within, store, check, has_attempted_list: false.into() }
    }

    /// Never ends.
    pub async fn run(&self, mut on_event: impl FnMut(WatchEvent<T>) + Send) {
        let mut failures = 0;
        loop {
            if T::IS_OPTIONAL && self.cluster.serves(T::API_PATH, T::RESOURCE).await == Ok(false) {
                self.await_crd(&mut on_event).await;
            }
            let listed = self.list(&mut on_event).await;
            self.has_attempted_list.store(true, Relaxed);
            on_event(if listed.is_ok() { WatchEvent::Listed } else { WatchEvent::ListFailed });
            let (verb, error) = match listed {
                Ok(version) => ("watch", self.follow(version, &mut failures, &mut on_event).await),
                Err(error) => ("list", error),
            };
            if error != ApiError::Expired {
                self.check.fail(self.cluster.diagnose_watch::<T>(verb, &self.within, &error).await);
            }
            sleep(RETRY.delay(failures)).await;
            failures = failures.saturating_add(1);
        }
    }

    /// Until then there are no objects, and that is no fault.
    async fn await_crd(&self, on_event: &mut impl FnMut(WatchEvent<T>)) {
        let gone = self.store.finish_list(&self.within, &HashSet::new(), "");
        gone.into_iter().map(WatchEvent::Changed).for_each(on_event);
        self.check.pass();
        while self.cluster.serves(T::API_PATH, T::RESOURCE).await != Ok(true) {
            sleep(BETWEEN_DISCOVERIES).await;
        }
    }

    /// Returns the version to watch from.
    async fn list(&self, on_event: &mut impl FnMut(WatchEvent<T>)) -> Result<String, ApiError> {
        let mut listed = HashSet::new();
        let each = |object: T| {
            let Some(object) = object.shrink().filter(|_| T::IS_STORED) else { return };
            listed.insert(object.id());
            if let Some(change) = self.store.observe_listed(object) {
                on_event(WatchEvent::Changed(change));
            }
        };
        let version = self.cluster.list(&self.within, each).await?;
        let gone = self.store.finish_list(&self.within, &listed, &version);
        gone.into_iter().map(WatchEvent::Changed).for_each(on_event);
        Ok(version)
    }

    /// Watches until something goes wrong. The caller then lists again, which is right even when
    /// the server has come back with an older etcd.
    async fn follow(
        &self,
        mut version: String,
        failures: &mut u32,
        on_event: &mut impl FnMut(WatchEvent<T>),
    ) -> ApiError {
        let mut was_throttled = false;
        loop {
            let watched = async {
                let stream = self.cluster.watch::<T>(&self.within, &version).await?;
                if *failures < QUIET_THROTTLES || !was_throttled {
                    self.check.pass();
                }
                // Keeps a proxy that ends every watch at once from causing a busy loop.
                let pause = sleep(RETRY.ceiling(0));
                self.consume(stream, &mut version, on_event).await?;
                pause.await;
                Ok(())
            };
            let Err(error) = watched.await else {
                (*failures, was_throttled) = (0, false);
                continue;
            };
            // Nothing was missed, and a list would only add to the server's load.
            let ApiError::Throttled { retry_after } = error else { return error };
            was_throttled = true;
            *failures = failures.saturating_add(1);
            if *failures >= QUIET_THROTTLES {
                self.check
                    .fail(self.cluster.diagnose_watch::<T>("watch", &self.within, &error).await);
            }
            sleep(retry_after.min(LONGEST_WAIT).max(RETRY.delay(*failures - 1))).await;
        }
    }

    async fn consume(
        &self,
        mut stream: WatchStream,
        version: &mut String,
        on_event: &mut impl FnMut(WatchEvent<T>),
    ) -> Result<(), ApiError> {
        while let Some(event) = stream.next::<T>().await? {
            let (object, is_deleted) = match event {
                StreamEvent::Applied(object) => (object, false),
                StreamEvent::Deleted(object) => (object, true),
                StreamEvent::Bookmark(next) => {
                    *version = next;
                    continue;
                }
            };
            object.resource_version().clone_into(version);
            if let Some(change) = self.store.observe(&self.within, object, is_deleted) {
                on_event(WatchEvent::Changed(change));
            }
        }
        Ok(())
    }
}
