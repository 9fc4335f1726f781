//! Gauges of what exists: KamusSecrets by reason, and their values by key and format.

use std::collections::{BTreeMap, HashMap};
use std::hash::{BuildHasher, Hash, RandomState};

use parking_lot::Mutex;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;

use super::label;
use crate::types::expiry::Stage;

/// What one object has added to each gauge.
type Share = Box<[(Gauge, i64)]>;

/// How many values have each key and format.
pub type ValueCounts = BTreeMap<(String, &'static str), u16>;

#[derive(Default)]
pub struct ObjectGauges {
    pub(super) objects: Family<[(&'static str, &'static str); 1], Gauge>,
    pub(super) values: Family<[(&'static str, String); 2], Gauge>,
    pub(super) undecryptable: Gauge,
    pub(super) expiring: Family<[(&'static str, &'static str); 1], Gauge>,
    /// What each object has added, by a hash of its name.
    shares: Mutex<HashMap<u64, Share>>,
    hasher: RandomState,
}

impl ObjectGauges {
    pub fn set(
        &self,
        object: impl Hash,
        reason: &'static str,
        values: &ValueCounts,
        is_lost: bool,
        expiry: Option<Stage>,
    ) {
        let gauge = |(key, format): &(String, &str)| {
            self.values
                .get_or_create(&[("key", label::sanitize(key)), ("format", (*format).into())])
                .clone()
        };
        let own = (self.objects.get_or_create(&[("reason", reason)]).clone(), 1);
        let share: Box<[_]> = values
            .iter()
            .map(|(kind, count)| (gauge(kind), i64::from(*count)))
            .chain([own])
            .chain(is_lost.then(|| (self.undecryptable.clone(), 1)))
            .chain(
                expiry.map(|it| (self.expiring.get_or_create(&[("stage", it.name())]).clone(), 1)),
            )
            .collect();
        add(&share, 1);
        let old = self.shares.lock().insert(self.hasher.hash_one(object), share);
        add(&old.unwrap_or_default(), -1);
    }

    pub fn remove(&self, object: impl Hash) {
        add(&self.shares.lock().remove(&self.hasher.hash_one(object)).unwrap_or_default(), -1);
    }

    /// A standby counts nothing, so that a sum over all pods is right.
    pub(super) fn clear(&self) {
        self.shares.lock().drain().for_each(|(_, share)| add(&share, -1));
    }
}

fn add(share: &[(Gauge, i64)], sign: i64) {
    for (gauge, count) in share {
        gauge.inc_by(count * sign);
    }
}
