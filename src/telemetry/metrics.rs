//! Prometheus metrics. No label comes from a request.

use std::sync::Arc;
use std::time::Duration;

use prometheus_client::encoding::text::encode;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::{Metric, Registry};

use super::label;
use super::object_gauges::ObjectGauges;
use super::problems::Problems;

type Labels<const N: usize> = [(&'static str, &'static str); N];

#[derive(Clone)]
pub struct Metrics(Arc<Inner>);

struct Inner {
    registry: Registry,
    checks: Family<[(&'static str, String); 1], Gauge>,
    kms_calls: Family<Labels<3>, Counter>,
    kms_seconds: Histogram,
    requests: Family<[(&'static str, u16); 1], Counter>,
    reconciles: Family<Labels<1>, Counter>,
    reconcile_seconds: Histogram,
    report_failures: Family<Labels<1>, Counter>,
    secret_writes: Family<Labels<1>, Counter>,
    restarts: Family<Labels<1>, Counter>,
    restart_faults: Family<Labels<1>, Counter>,
    staged_workloads: Family<Labels<1>, Gauge>,
    leader: Gauge,
    memory_used: Gauge,
    memory_limit: Gauge,
    memory_budget: Gauge,
    object_gauges: ObjectGauges,
    problems: Problems,
    keys: Family<[(&'static str, String); 2], Gauge>,
}

impl Metrics {
    #[expect(clippy::new_without_default, reason = "a second registry by accident would be silent")]
    pub fn new() -> Self {
        let mut registry = Registry::with_prefix("kamus");
        // A gauge, because scrapers of the older text format refuse the type `info`.
        let build: Family<Labels<1>, Gauge> =
            register(&mut registry, "build_info", "The running release");
        build.get_or_create(&[("version", crate::VERSION)]).set(1);
        let object_gauges = ObjectGauges::default();
        registry.register("objects", "KamusSecrets by reason", object_gauges.objects.clone());
        registry.register("values", "Their values by key and format", object_gauges.values.clone());
        let undecryptable = object_gauges.undecryptable.clone();
        registry.register("undecryptable_objects", "Those whose key is lost", undecryptable);
        let expiring = object_gauges.expiring.clone();
        registry.register(
            "expiring_objects",
            "Those with a value near or past its expiry",
            expiring,
        );
        let r = &mut registry;
        Self(Arc::new(Inner {
            checks: register(r, "check_passing", "1 while a check of /readyz passes"),
            kms_calls: register(r, "kms_calls", "Calls to wrap or unwrap a key"),
            kms_seconds: latency(r, "kms_call_seconds", "How long those calls took"),
            requests: register(r, "api_requests", "Requests to encrypt or decrypt"),
            reconciles: register(r, "reconciles", "Attempts to sync a KamusSecret"),
            reconcile_seconds: latency(r, "reconcile_seconds", "How long those attempts took"),
            report_failures: register(r, "report_failures", "Failed writes of a status or Event"),
            secret_writes: register(
                r,
                "secret_writes",
                "Writes of Secrets, copies and merges included",
            ),
            restarts: register(r, "restarts", "Workloads that were restarted"),
            restart_faults: register(r, "restart_faults", "Checks of a workload that met a fault"),
            staged_workloads: register(r, "staged_workloads", "Workloads in a staged restart"),
            leader: register(r, "leader", "1 while this controller is the one that writes"),
            memory_used: register(
                r,
                "memory_used_bytes",
                "Resident memory that cannot be reclaimed",
            ),
            memory_limit: register(
                r,
                "memory_limit_bytes",
                "The memory limit, or 0 if there is none",
            ),
            memory_budget: register(r, "memory_budget_bytes", "What work in flight may take"),
            problems: register(r, "object_problems", "Objects that need their team"),
            keys: register(r, "key_info", "The keys that this server has loaded"),
            object_gauges,
            registry,
        }))
    }

    pub fn check(&self, name: &str, passing: bool) {
        self.0.checks.get_or_create(&[("check", label::sanitize(name))]).set(passing.into());
    }

    pub fn kms_call(
        &self,
        provider: &'static str,
        operation: &'static str,
        outcome: &'static str,
        took: Duration,
    ) {
        let labels = [("provider", provider), ("operation", operation), ("outcome", outcome)];
        self.0.kms_calls.get_or_create(&labels).inc();
        self.0.kms_seconds.observe(took.as_secs_f64());
    }

    pub fn api_request(&self, status: u16) {
        self.0.requests.get_or_create(&[("status", status)]).inc();
    }

    pub fn reconcile(&self, reason: &'static str, took: Duration) {
        self.0.reconciles.get_or_create(&[("reason", reason)]).inc();
        self.0.reconcile_seconds.observe(took.as_secs_f64());
    }

    pub fn report_failure(&self, kind: &'static str) {
        self.0.report_failures.get_or_create(&[("kind", kind)]).inc();
    }

    pub fn secret_write(&self, verb: &'static str) {
        self.0.secret_writes.get_or_create(&[("verb", verb)]).inc();
    }

    pub fn restart(&self, kind: &'static str) {
        self.0.restarts.get_or_create(&[("kind", kind)]).inc();
    }

    pub fn restart_fault(&self, reason: &'static str) {
        self.0.restart_faults.get_or_create(&[("reason", reason)]).inc();
    }

    pub fn staged_workloads(&self, state: &'static str, count: usize) {
        self.0.staged_workloads.get_or_create(&[("state", state)]).set(count as i64);
    }

    pub(super) fn memory_limit(&self, limit: Option<usize>, budget: usize) {
        self.0.memory_limit.set(limit.unwrap_or_default() as i64);
        self.0.memory_budget.set(budget as i64);
    }

    pub(super) fn memory_used(&self, bytes: usize) {
        self.0.memory_used.set(bytes as i64);
    }

    pub fn leader(&self, leads: bool) {
        self.0.leader.set(leads.into());
        self.0.object_gauges.clear();
        self.0.staged_workloads.clear();
        self.0.problems.clear();
    }

    pub(super) fn keys(&self, keys: &[String]) {
        self.0.keys.clear();
        for (position, key) in keys.iter().enumerate() {
            let labels = [("key", label::sanitize(key)), ("position", position.to_string())];
            self.0.keys.get_or_create(&labels).set(1);
        }
    }

    pub fn problems(&self) -> &Problems {
        &self.0.problems
    }

    pub fn object_gauges(&self) -> &ObjectGauges {
        &self.0.object_gauges
    }

    /// The OpenMetrics text form.
    pub fn render(&self) -> Result<String, std::fmt::Error> {
        let mut text = String::new();
        encode(&mut text, &self.0.registry)?;
        Ok(text)
    }
}

fn register<M: Metric + Clone + Default>(registry: &mut Registry, name: &str, help: &str) -> M {
    let metric = M::default();
    registry.register(name, help, metric.clone());
    metric
}

fn latency(registry: &mut Registry, name: &str, help: &str) -> Histogram {
    let histogram = Histogram::new(exponential_buckets(0.001, 4.0, 8));
    registry.register(name, help, histogram.clone());
    histogram
}
