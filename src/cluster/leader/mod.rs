//! Leader election that compares no two clocks: a standby waits until the Lease has stood unchanged
//! for its whole duration, and the leader stops writing well before that.

use std::time::Duration;

use k8s_openapi::api::coordination::v1::{Lease, LeaseSpec};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{MicroTime, ObjectMeta};
use k8s_openapi::jiff::Timestamp;
use kube::{Api, ResourceExt};
use tokio::time::{Instant, sleep, sleep_until, timeout};

use super::client::{optional, post};
use super::fence::Fence;
use super::resources::LEASES;
use super::{ApiError, Cluster};
use crate::telemetry::health::{Check, Health};
use crate::telemetry::metrics::Metrics;

const LEASE_SECONDS: u16 = 15;
/// How long one renewal lets the leader write.
const TERM: Duration = Duration::from_secs(10);
const RENEW_INTERVAL: Duration = Duration::from_secs(2);
const POLL_INTERVAL: Duration = Duration::from_millis(750);
/// Short, so that a dead connection leaves time to try another.
const CALL_DEADLINE: Duration = Duration::from_secs(3);

pub struct Elector {
    cluster: Cluster,
    name: String,
    identity: String,
    fence: Fence,
    check: Check,
    metrics: Metrics,
}

impl Elector {
    /// From now on, `cluster` and its later clones write only while this elector is the leader.
    pub fn new(cluster: &mut Cluster, name: String, health: &Health, metrics: Metrics) -> Self {
        let fence = Fence::closed();
        cluster.set_fence(fence.clone());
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
                () = self.renew_until_lost() => false,
                () = work() => true,
            };
            self.fence.close();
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
        let mut observed = None::<LeaseSpec>;
        let mut observed_at = Instant::now();
        loop {
            match self.read().await {
                Ok(lease) => {
                    let spec = lease.as_ref().and_then(|lease| lease.spec.clone());
                    // A deleted Lease is waited out too, because its holder may not have noticed.
                    if lease.is_some() && spec != observed {
                        observed = spec;
                        observed_at = Instant::now();
                    }
                    let holder = observed.as_ref().and_then(|spec| spec.holder_identity.as_ref());
                    let is_held =
                        holder.is_some_and(|holder| !holder.is_empty() && *holder != self.identity);
                    if is_held && observed_at.elapsed().as_secs() < LEASE_SECONDS.into() {
                        self.check.pass();
                    } else if self.try_acquire_or_renew(lease).await {
                        return;
                    }
                }
                Err(error) => self.report_failure("get", &error).await,
            }
            sleep(POLL_INTERVAL).await;
        }
    }

    async fn renew_until_lost(&self) {
        let renew = async {
            loop {
                sleep(RENEW_INTERVAL).await;
                match self.read().await {
                    Ok(Some(lease)) if !self.is_ours(&lease) => return,
                    Ok(lease) => drop(self.try_acquire_or_renew(lease).await),
                    Err(error) => self.report_failure("get", &error).await,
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

    /// Fails if the Lease has changed since it was `read`.
    async fn try_acquire_or_renew(&self, read: Option<Lease>) -> bool {
        // Start the term before the request: a slow reply must shorten it, not extend it.
        let started = Instant::now();
        let now = MicroTime(Timestamp::now());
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
            Some(_) => (
                "update",
                with_deadline(self.api().replace(&self.name, &post(false), &lease)).await,
            ),
            None => ("create", with_deadline(self.api().create(&post(false), &lease)).await),
        };
        match &written {
            Ok(_) => {
                self.fence.open_until(started + TERM);
                self.check.pass();
            }
            Err(ApiError::Stale | ApiError::AlreadyExists) => {}
            Err(error) => self.report_failure(verb, error).await,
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
            match with_deadline(self.api().replace(&self.name, &post(false), &lease)).await {
                Err(ApiError::Stale) => {}
                written => return written.map(drop),
            }
        }
        Ok(())
    }

    async fn read(&self) -> Result<Option<Lease>, ApiError> {
        optional(with_deadline(self.api().get(&self.name)).await)
    }

    fn is_ours(&self, lease: &Lease) -> bool {
        lease.spec.as_ref().and_then(|spec| spec.holder_identity.as_ref()) == Some(&self.identity)
    }

    fn api(&self) -> Api<Lease> {
        Api::namespaced(self.cluster.unfenced.clone(), self.cluster.namespace())
    }

    async fn report_failure(&self, verb: &str, error: &ApiError) {
        let namespace = self.cluster.namespace();
        let needed = [LEASES.permission(verb, namespace).on(&self.name)];
        let action = format!("{verb} Lease {namespace}/{}", self.name);
        self.check.fail(self.cluster.diagnose(&action, error, &needed).await.message);
    }
}

async fn with_deadline<T>(request: impl Future<Output = kube::Result<T>>) -> Result<T, ApiError> {
    Ok(timeout(CALL_DEADLINE, request).await.map_err(|_| ApiError::TimedOut)??)
}

#[cfg(test)]
mod tests;
