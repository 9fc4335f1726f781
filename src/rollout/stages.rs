//! Shares the board of staged restarts among the restarters, keeps its plan current, and passes
//! their reports on.

use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::{Instant, sleep, timeout};

use super::decide::record::Record;
use super::decide::reports::{News, Report, Reports, Standing};
use super::decide::spec::WorkloadId;
use super::decide::stage::Board;
use super::decide::trial::{Staging, Trial};
use crate::telemetry::metrics::Metrics;
use crate::types::object_id::ObjectId;

/// A plan looks at every request, so a burst of requests shares one.
const BETWEEN_PLANS: Duration = Duration::from_millis(50);
/// A wait can also end with time alone.
const TICK: Duration = Duration::from_secs(1);

pub struct Stages {
    board: Mutex<Board>,
    reports: Mutex<Reports>,
    has_changed: Notify,
}

impl Stages {
    pub fn new(staging: Staging) -> Self {
        let (reports, has_changed) = Default::default();
        Self { board: Mutex::new(Board::new(staging)), reports, has_changed }
    }

    pub fn forget(&self) {
        let mut board = self.board.lock();
        *board = Board::new(board.staging);
        *self.reports.lock() = Reports::default();
    }

    pub fn with_board<T>(&self, work: impl FnOnce(&mut Board) -> T) -> T {
        let result = work(&mut self.board.lock());
        self.has_changed.notify_one();
        result
    }

    pub fn report(&self, id: &WorkloadId, reports: Vec<Report>) {
        self.reports.lock().set(id, reports);
        self.has_changed.notify_one();
    }

    /// For a workload that is gone, or has opted out.
    pub fn leave(&self, id: &WorkloadId) {
        self.board.lock().report(id, None);
        self.report(id, Vec::new());
    }

    pub fn stoppage(&self, id: &WorkloadId) -> Option<&'static str> {
        self.board.lock().stoppage(id)
    }

    pub fn standing(&self, kamus_secret: &ObjectId) -> Standing {
        self.reports.lock().standing(kamus_secret)
    }

    /// `stored` gives the records that have a trial or a pending change, once all workloads are
    /// listed. Never ends.
    pub async fn plan(
        &self,
        stored: impl Fn() -> Option<Vec<(WorkloadId, Record)>>,
        wake: impl Fn(WorkloadId),
        tell: impl Fn(News),
        metrics: &Metrics,
    ) {
        while stored().map(|records| self.seed(records, &wake)).is_none() {
            sleep(BETWEEN_PLANS).await;
        }
        loop {
            let (woken, counts) = {
                let mut board = self.board.lock();
                (board.update(Instant::now()), board.counts())
            };
            woken.into_iter().for_each(&wake);
            let news = self.reports.lock().take_news();
            tell(news);
            counts.into_iter().for_each(|(state, count)| metrics.staged_workloads(state, count));
            sleep(BETWEEN_PLANS).await;
            let _ = timeout(TICK, self.has_changed.notified()).await;
        }
    }

    fn seed(&self, records: Vec<(WorkloadId, Record)>, wake: impl Fn(WorkloadId)) {
        let unfinished = records.iter().filter(|(_, record)| {
            record.pending().is_some() || record.trial.as_ref().is_some_and(Trial::is_open)
        });
        let unfinished: Vec<_> = unfinished.map(|(id, _)| id.clone()).collect();
        self.board.lock().seed(records.into_iter().filter_map(|(id, it)| Some((id, it.trial?))));
        self.reports.lock().expect(unfinished.iter().cloned().collect());
        unfinished.into_iter().for_each(wake);
    }
}
