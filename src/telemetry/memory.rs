//! Warns when a server keeps so much that its budget for work no longer fits its memory limit.

use std::time::Duration;

use tokio::time::sleep;

use super::health::Check;
use super::metrics::Metrics;
use crate::util::memory::{self, MemoryLimit};

const INTERVAL: Duration = Duration::from_secs(2);
/// Work in flight may use the budget for a while, so only this many samples in a row count.
const SAMPLES: u32 = 5;

/// Never ends. Without a limit it only measures.
pub async fn monitor(limit: Option<MemoryLimit>, check: Check, metrics: &Metrics) {
    metrics
        .memory_limit(limit.map(|limit| limit.0), limit.unwrap_or(MemoryLimit::DEFAULT).budget());
    let mut samples_over = 0u32;
    loop {
        let used = memory::used().unwrap_or_default();
        metrics.memory_used(used);
        let exceeded = limit.filter(|limit| used > limit.at_rest());
        samples_over = exceeded.map_or(0, |_| samples_over.saturating_add(1));
        match exceeded.filter(|_| samples_over >= SAMPLES) {
            Some(limit) => check.warn(format!(
                "Over 5/8 of the memory limit of {limit} is in use, so a burst of work could get \
                 this server killed. Raise the limit (in the chart: resources.requests.memory)"
            )),
            None => check.pass(),
        }
        sleep(INTERVAL).await;
    }
}
