//! Shares the board of staged restarts among the restarters, and keeps its plan current.

use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::{Instant, sleep, timeout};

use super::decide::spec::WorkloadId;
use super::decide::stage::Board;
use super::decide::trial::{Staging, Trial};
use crate::telemetry::metrics::Metrics;

/// A plan looks at every request, so a burst of requests shares one.
const BETWEEN_PLANS: Duration = Duration::from_millis(50);
/// A wait can also end with time alone.
const TICK: Duration = Duration::from_secs(1);

pub struct Stages {
    pub staging: Staging,
    board: Mutex<Board>,
    has_changed: Notify,
}

impl Stages {
    pub fn new(staging: Staging) -> Self {
        Self { staging, board: Mutex::new(Board::new(staging)), has_changed: Notify::new() }
    }

    pub fn forget(&self) {
        *self.board.lock() = Board::new(self.staging);
    }

    pub fn with_board<T>(&self, work: impl FnOnce(&mut Board) -> T) -> T {
        let result = work(&mut self.board.lock());
        self.has_changed.notify_one();
        result
    }

    /// `stored` gives the trials on all workloads, once those are listed. Never ends.
    pub async fn plan(
        &self,
        stored: impl Fn() -> Option<Vec<(WorkloadId, Trial)>>,
        wake: impl Fn(WorkloadId),
        metrics: &Metrics,
    ) {
        while stored().map(|trials| self.board.lock().seed(trials)).is_none() {
            sleep(BETWEEN_PLANS).await;
        }
        loop {
            let (woken, counts) = {
                let mut board = self.board.lock();
                (board.update(Instant::now()), board.counts())
            };
            woken.into_iter().for_each(&wake);
            counts.into_iter().for_each(|(state, count)| metrics.staged_workloads(state, count));
            sleep(BETWEEN_PLANS).await;
            let _ = timeout(TICK, self.has_changed.notified()).await;
        }
    }
}
