//! List, then watch, for ever.
//!
//! kube's own watcher doesn't tell when a refused watch works again, which `/readyz` must know, and
//! one object that it cannot parse fails the list for all.

use std::collections::HashSet;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use futures::future::join_all;
use futures::{AsyncBufRead, AsyncBufReadExt, StreamExt};
use kube::api::WatchParams;
use kube::core::Status;
use serde::Deserialize;
use serde_json::value::RawValue;
use tokio::time::{sleep, timeout};

use super::store::{Change, Store};
use crate::backoff::Backoff;
use crate::cluster::list::{Selector, Versioned, Watched, parse, read, requests};
use crate::cluster::{ApiError, Cluster, call};
use crate::telemetry::health::{Check, Health};

/// The server ends each watch after this long. That bounds how long a dead connection, or a
/// revoked permission, goes unnoticed.
const WATCH_SECONDS: u32 = 25;
const SILENCE_LIMIT: Duration = Duration::from_secs(WATCH_SECONDS as u64 + 5);
const RETRY: Backoff = Backoff::new(Duration::from_millis(500), Duration::from_secs(10));

pub enum WatchEvent<T> {
    Changed(Change<T>),
    /// The store is complete.
    Listed,
    /// The store is as complete as it will get for now.
    ListFailed,
}

/// One kind's watches, one for each namespace or one for all, and the store that they fill.
pub struct Watches<T> {
    pub store: Arc<Store<T>>,
    each: Vec<(Watch<T>, AtomicBool)>,
}

impl<T: Watched> Watches<T> {
    pub fn new(cluster: &Cluster, namespaces: &[String], health: &Health) -> Self {
        let store = Arc::<Store<T>>::default();
        let watch = |namespace: &String| {
            let which = if T::IS_STORED { "" } else { " for changes" };
            let check =
                health.check(format!("{}{which}", T::RESOURCE.permission("watch", namespace)));
            (
                Watch {
                    cluster: cluster.clone(),
                    namespace: namespace.clone(),
                    store: store.clone(),
                    check,
                },
                false.into(),
            )
        };
        Self { each: namespaces.iter().map(watch).collect(), store }
    }

    /// Never ends, unless there is nothing to watch.
    pub async fn run(&self, on_event: impl Fn(WatchEvent<T>) + Sync) {
        let on_event = &on_event;
        join_all(self.each.iter().map(|(watch, has_attempted_list)| {
            watch.run(move |event| {
                has_attempted_list.fetch_or(!matches!(event, WatchEvent::Changed(_)), Relaxed);
                on_event(event);
            })
        }))
        .await;
    }

    /// Whether each has listed once, or failed to.
    pub fn has_attempted_list(&self) -> bool {
        self.each.iter().all(|(_, has_attempted_list)| has_attempted_list.load(Relaxed))
    }
}

pub struct Watch<T> {
    pub cluster: Cluster,
    /// Empty for all namespaces.
    pub namespace: String,
    pub store: Arc<Store<T>>,
    pub check: Check,
}

#[derive(Deserialize)]
struct WireEvent<'a> {
    #[serde(rename = "type")]
    kind: &'a str,
    #[serde(borrow)]
    object: &'a RawValue,
}

impl<T: Watched> Watch<T> {
    pub async fn run(&self, mut on_event: impl FnMut(WatchEvent<T>) + Send) {
        let mut failures = 0;
        loop {
            let listed = self.list(&mut on_event).await;
            on_event(if listed.is_ok() { WatchEvent::Listed } else { WatchEvent::ListFailed });
            let (verb, error) = match listed {
                Ok(version) => ("watch", self.follow(version, &mut failures, &mut on_event).await),
                Err(error) => ("list", error),
            };
            if error != ApiError::Expired {
                self.check.fail(self.explain(verb, &error).await);
            }
            sleep(RETRY.delay(failures)).await;
            failures = failures.saturating_add(1);
        }
    }

    /// Gives the version to watch from.
    async fn list(&self, on_event: &mut impl FnMut(WatchEvent<T>)) -> Result<String, ApiError> {
        let mut listed = HashSet::new();
        let each = |object: T| {
            let Some(object) = object.shrink().filter(|_| T::IS_STORED) else { return };
            listed.insert(object.id());
            self.store
                .observe_listed(object)
                .into_iter()
                .map(WatchEvent::Changed)
                .for_each(&mut *on_event);
        };
        let version = self.cluster.list(&self.namespace, each).await?;
        let gone = self.store.finish_list(&self.namespace, &listed, &version);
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
        loop {
            let events = match self.open(&version).await {
                Ok(events) => events,
                Err(error) => return error,
            };
            self.check.pass();
            // Keeps a proxy that ends every watch at once from causing a busy loop.
            let pause = sleep(RETRY.ceiling(0));
            if let Err(error) = self.consume(events, &mut version, on_event).await {
                return error;
            }
            *failures = 0;
            pause.await;
        }
    }

    async fn open(&self, version: &str) -> Result<impl AsyncBufRead + use<T>, ApiError> {
        let requests = requests::<T>(&self.namespace);
        let mut params = WatchParams::default().timeout(WATCH_SECONDS);
        (params.label_selector, params.field_selector) = T::SELECTOR.parameters();
        let request = if T::METADATA_ONLY {
            requests.watch_metadata(&params, version)
        } else {
            requests.watch(&params, version)
        };
        call(self.cluster.client.request_stream(request.map_err(kube::Error::BuildRequest)?)).await
    }

    async fn consume(
        &self,
        events: impl AsyncBufRead,
        version: &mut String,
        on_event: &mut impl FnMut(WatchEvent<T>),
    ) -> Result<(), ApiError> {
        let mut lines = std::pin::pin!(events.lines());
        while let Some(line) =
            timeout(SILENCE_LIMIT, lines.next()).await.map_err(|_| ApiError::TimedOut)?
        {
            let line = line.map_err(|_| ApiError::Unreachable("the watch broke off".into()))?;
            let WireEvent { kind, object } = parse(&line)?;
            if kind == "ERROR" {
                return Err(ApiError::from(&parse::<Status>(object.get())?));
            }
            if kind != "BOOKMARK"
                && let Some(object) = read::<T>(object.get())
            {
                object.resource_version().clone_into(version);
                let change = self.store.observe(&self.namespace, object, kind == "DELETED");
                change.into_iter().map(WatchEvent::Changed).for_each(&mut *on_event);
            } else {
                *version = parse::<Versioned>(object.get())?.metadata.resource_version;
            }
        }
        Ok(())
    }

    async fn explain(&self, verb: &str, error: &ApiError) -> String {
        let action = format!("{verb} {}", T::RESOURCE.name);
        if *error == ApiError::NotFound {
            return format!(
                "Cannot {action}: the CRD is not installed. Install the chart, or run \
                 `kamus crd | kubectl apply -f -`"
            );
        }
        let needed = ["list", "watch"].map(|verb| match T::SELECTOR {
            Selector::Name(name) => T::RESOURCE.permission(verb, &self.namespace).on(name),
            _ => T::RESOURCE.permission(verb, &self.namespace),
        });
        self.cluster.diagnose(&action, error, &needed).await.message
    }
}
