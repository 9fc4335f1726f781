//! What the restarts have to tell each KamusSecret about its values.

use std::collections::{BTreeMap, BTreeSet};

use super::source::Carrier;
use super::spec::WorkloadId;
use crate::types::object_id::ObjectId;

/// A workload has not passed the data in that Secret, or not yet.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Report {
    pub carrier: Carrier,
    pub failure: Option<RestartFailure>,
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct RestartFailure {
    pub workload: WorkloadId,
    /// Completes a sentence about the workload.
    pub what: String,
    /// It has made a pod with this data. A StatefulSet that waits for a broken pod has not.
    pub has_tried: bool,
}

#[derive(Debug, Default)]
pub struct Standing {
    pub reports: Vec<Report>,
    /// A new leader has not heard from every workload yet.
    pub may_lack_some: bool,
}

#[derive(Default)]
pub struct Reports {
    by_workload: BTreeMap<WorkloadId, Vec<Report>>,
    /// With how many workloads make each report.
    by_kamus_secret: BTreeMap<ObjectId, BTreeMap<Report, usize>>,
    /// Those whose records have unfinished business. `None` until all are listed.
    awaited: Option<BTreeSet<WorkloadId>>,
    news: News,
}

#[derive(Default)]
pub struct News {
    /// The KamusSecrets that have a new failure or one less, a first report, or none any more.
    pub about: BTreeSet<ObjectId>,
    /// Every workload has now been heard from.
    pub is_now_complete: bool,
}

impl Reports {
    /// Each of `unfinished` must report once more.
    pub fn expect(&mut self, unfinished: BTreeSet<WorkloadId>) {
        self.news.is_now_complete |= unfinished.is_empty();
        self.awaited = Some(unfinished);
    }

    pub fn set(&mut self, id: &WorkloadId, reports: Vec<Report>) {
        if let Some(awaited) = &mut self.awaited {
            self.news.is_now_complete |= awaited.remove(id) && awaited.is_empty();
        }
        // Added first, so that a report which stays is no news.
        reports.iter().for_each(|report| self.count(report, 1));
        let old = match reports.is_empty() {
            true => self.by_workload.remove(id),
            false => self.by_workload.insert(id.clone(), reports),
        };
        old.iter().flatten().for_each(|report| self.count(report, -1));
    }

    pub fn standing(&self, kamus_secret: &ObjectId) -> Standing {
        let reports = self.by_kamus_secret.get(kamus_secret).into_iter().flat_map(BTreeMap::keys);
        let may_lack_some = self.awaited.as_ref().is_none_or(|awaited| !awaited.is_empty());
        Standing { reports: reports.cloned().collect(), may_lack_some }
    }

    pub fn take_news(&mut self) -> News {
        std::mem::take(&mut self.news)
    }

    fn count(&mut self, report: &Report, step: isize) {
        let id = &report.carrier.kamus_secret;
        let counts = self.by_kamus_secret.entry(id.clone()).or_default();
        let before = counts.len();
        let count = counts.remove(report).unwrap_or(0).saturating_add_signed(step);
        counts.extend((count > 0).then(|| (report.clone(), count)));
        if counts.len() != before && (report.failure.is_some() || counts.len().min(before) == 0) {
            self.news.about.insert(id.clone());
        }
        if counts.is_empty() {
            self.by_kamus_secret.remove(id);
        }
    }
}
