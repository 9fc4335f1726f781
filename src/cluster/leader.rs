//! Leader election on a Lease.
//!
//! No two clocks are compared. A standby waits until the Lease has stood unchanged for its whole
//! duration, and the leader stops writing well before that.

use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::api::coordination::v1::{Lease, LeaseSpec};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{MicroTime, ObjectMeta};
use k8s_openapi::jiff::Timestamp;
use kube::{Api, ResourceExt};
use parking_lot::Mutex;
use tokio::time::{Instant, sleep, sleep_until, timeout};

use super::resources::LEASES;
use super::{ApiError, Cluster, optional, post};
use crate::telemetry::health::{Check, Health};
use crate::telemetry::metrics::Metrics;

const LEASE_SECONDS: u16 = 15;
/// How long one renewal lets the leader write.
const TERM: Duration = Duration::from_secs(10);
const RENEW_INTERVAL: Duration = Duration::from_secs(2);
const POLL_INTERVAL: Duration = Duration::from_millis(750);
/// Short, so that a dead connection leaves time to try another.
const CALL_DEADLINE: Duration = Duration::from_secs(3);

/// Until when this process may write. Checking it at each write also stops one that was frozen.
#[derive(Clone)]
pub(super) struct Fence(Arc<Mutex<Instant>>);

impl Fence {
    fn deadline(&self) -> Instant {
        *self.0.lock()
    }

    pub fn is_open(&self) -> bool {
        Instant::now() < self.deadline()
    }
}

pub struct Elector {
    cluster: Cluster,
    name: String,
    identity: String,
    fence: Fence,
    check: Check,
    metrics: Metrics,
}

impl Elector {
    /// From now on, `cluster` and its later clones write only while this leads.
    pub fn new(cluster: &mut Cluster, name: String, health: &Health, metrics: Metrics) -> Self {
        let fence = cluster.fence.insert(Fence(Arc::new(Mutex::new(Instant::now())))).clone();
        let pod = std::env::var("HOSTNAME").unwrap_or_else(|_| "kamus".into());
        let identity = format!("{pod}_{:016x}", fastrand::u64(..));
        Self {
            cluster: cluster.clone(),
            name,
            identity,
            fence,
            check: health.check("leader election"),
            metrics,
        }
    }

    /// Runs `work` in each term, and drops it when the term is lost. `work` must end after `stop`.
    pub async fn lead(&self, stop: impl Future + Clone, work: impl AsyncFn()) {
        loop {
            tokio::select! {
                biased;
                _ = stop.clone() => break,
                () = self.acquire() => {}
            }
            tracing::info!(identity = self.identity, "became the leader");
            self.metrics.leader(true);
            let is_done = tokio::select! {
                biased;
                () = self.keep() => false,
                () = work() => true,
            };
            *self.fence.0.lock() = Instant::now();
            self.metrics.leader(false);
            if is_done {
                break;
            }
            tracing::warn!("lost the lease, and is now a standby");
        }
        if let Err(error) = self.release().await {
            tracing::warn!(
                "cannot hand the lease over, so the next leader waits {LEASE_SECONDS} s: {error}"
            );
        }
    }

    async fn acquire(&self) {
        let mut last_change = (None::<LeaseSpec>, Instant::now());
        loop {
            match self.read().await {
                Ok(lease) => {
                    let spec = lease.as_ref().and_then(|lease| lease.spec.clone());
                    // A deleted Lease is waited out too, because its holder may not have noticed.
                    if lease.is_some() && spec != last_change.0 {
                        last_change = (spec, Instant::now());
                    }
                    let holder =
                        last_change.0.as_ref().and_then(|spec| spec.holder_identity.as_ref());
                    let is_held =
                        holder.is_some_and(|holder| !holder.is_empty() && *holder != self.identity);
                    if is_held && last_change.1.elapsed().as_secs() < LEASE_SECONDS.into() {
                        self.check.pass();
                    } else if self.hold(lease).await {
                        return;
                    }
                }
                Err(error) => self.explain("get", &error).await,
            }
            sleep(POLL_INTERVAL).await;
        }
    }

    /// Ends when the term does.
    async fn keep(&self) {
        let renew = async {
            loop {
                sleep(RENEW_INTERVAL).await;
                match self.read().await {
                    Ok(Some(lease)) if !self.is_ours(&lease) => return,
                    Ok(lease) => drop(self.hold(lease).await),
                    Err(error) => self.explain("get", &error).await,
                }
            }
        };
        let expire = async {
            while self.fence.is_open() {
                sleep_until(self.fence.deadline()).await;
            }
        };
        tokio::select! {
            biased;
            () = expire => {}
            () = renew => {}
        }
    }

    /// Takes or renews the Lease, unless it has changed since it was read.
    async fn hold(&self, read: Option<Lease>) -> bool {
        let (started, now) = (Instant::now(), MicroTime(Timestamp::now()));
        let metadata = ObjectMeta { name: Some(self.name.clone()), ..ObjectMeta::default() };
        let mut lease = read.unwrap_or(Lease { metadata, spec: None });
        let is_renewal = self.is_ours(&lease);
        let old = lease.spec.take().unwrap_or_default();
        lease.spec = Some(LeaseSpec {
            holder_identity: Some(self.identity.clone()),
            lease_duration_seconds: Some(LEASE_SECONDS.into()),
            acquire_time: old.acquire_time.filter(|_| is_renewal).or(Some(now.clone())),
            renew_time: Some(now),
            lease_transitions: Some(
                old.lease_transitions.map_or(0, |count| count.saturating_add((!is_renewal).into())),
            ),
            ..LeaseSpec::default()
        });
        let (verb, written) = match lease.resource_version() {
            Some(_) => {
                ("update", quickly(self.api().replace(&self.name, &post(false), &lease)).await)
            }
            None => ("create", quickly(self.api().create(&post(false), &lease)).await),
        };
        match &written {
            Ok(_) => {
                *self.fence.0.lock() = started + TERM;
                self.check.pass();
            }
            Err(ApiError::Stale | ApiError::AlreadyExists) => {}
            Err(error) => self.explain(verb, error).await,
        }
        written.is_ok()
    }

    async fn release(&self) -> Result<(), ApiError> {
        // A renewal that was dropped may still land between the read and the write.
        for _ in 0..2 {
            let Some(mut lease) = self.read().await?.filter(|lease| self.is_ours(lease)) else {
                break;
            };
            lease.spec.get_or_insert_default().holder_identity = None;
            match quickly(self.api().replace(&self.name, &post(false), &lease)).await {
                Err(ApiError::Stale) => {}
                written => return written.map(drop),
            }
        }
        Ok(())
    }

    async fn read(&self) -> Result<Option<Lease>, ApiError> {
        optional(quickly(self.api().get(&self.name)).await)
    }

    fn is_ours(&self, lease: &Lease) -> bool {
        lease.spec.as_ref().and_then(|spec| spec.holder_identity.as_ref()) == Some(&self.identity)
    }

    fn api(&self) -> Api<Lease> {
        Api::namespaced(self.cluster.client.clone(), self.cluster.namespace())
    }

    async fn explain(&self, verb: &str, error: &ApiError) {
        let namespace = self.cluster.namespace();
        let needed = [LEASES.permission(verb, namespace).on(&self.name)];
        let action = format!("{verb} Lease {namespace}/{}", self.name);
        self.check.fail(self.cluster.diagnose(&action, error, &needed).await.message);
    }
}

async fn quickly<T>(request: impl Future<Output = kube::Result<T>>) -> Result<T, ApiError> {
    Ok(timeout(CALL_DEADLINE, request).await.map_err(|_| ApiError::TimedOut)??)
}
