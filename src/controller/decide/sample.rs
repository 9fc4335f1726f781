//! Which stored values to open next, so that a lost key is noticed while the Secrets still exist,
//! and a key that is back is noticed too.

use std::cmp::Reverse;
use std::collections::{HashMap, HashSet};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::time::Duration;

use tokio::time::Instant;

use crate::cipher::KeyId;
use crate::types::object_id::ObjectId;
use crate::util::backoff::Backoff;

const UNWRAPS_PER_ROUND: usize = 32;
/// A tenant can make any number of objects fail, so those get only this many of the unwraps.
const UNWRAPS_FOR_FAILING: usize = 8;
/// Within a round: for a lost key, and for a sample that met an outage.
const AGAIN: Backoff = Backoff::new(Duration::from_secs(5), Duration::from_secs(4 * 60));
/// Lost keys have this limit in place of the round's, or waiting for one would use that up.
const BETWEEN_LOST_KEYS: Duration = Duration::from_secs(5);
/// After a start, objects are noted one by one. The choice waits for a pause, or for this long.
const PAUSE: Duration = Duration::from_secs(1);
const LONGEST_WAIT: Duration = Duration::from_secs(60);

/// What is believed of one object's values.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum ValueHealth {
    /// `written` is the resourceVersion of its Secret, or the highest if that is of other values.
    Opens { keys: Box<[KeyId]>, written: u64 },
    /// The Secret exists, but a value that it was made from no longer opens.
    Lost(FailedValue),
    /// It is `DecryptFailed`.
    Failing(FailedValue),
}

/// A value that doesn't open, by its place among the object's values.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct FailedValue {
    pub key: KeyId,
    pub position: usize,
}

/// The values for which one sample stands.
#[derive(Debug, Clone, PartialEq, Eq, Hash, PartialOrd, Ord)]
enum Group {
    Opens(KeyId),
    /// By [`KeyId::version`].
    Lost(u64),
    /// One may be damaged while another is not, so each stands for itself.
    Failing(ObjectId),
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Sample {
    group: Group,
    pub object: ObjectId,
    pub key: KeyId,
    /// `None` is any value with that key, and is expected to open.
    pub position: Option<usize>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Verdict {
    Opens,
    /// Its key is gone.
    Lost,
    /// It fails for a cause of its own.
    Damaged,
    /// With the cause, unless the object had merely changed.
    Unknown(Option<String>),
}

/// A key has turned out to be lost, or to be back.
pub struct KeyNews {
    /// The objects that use the key. The sampler forgets each until its next reconcile.
    pub doubted: Vec<ObjectId>,
}

/// Tells a reconcile to open every value, since a sample has contradicted what was believed of them.
pub struct Doubt;

/// What a reconcile tells the sampler of its object.
pub enum Assessment {
    /// `is_proven` if the values were opened just now, which saves a sample in this round.
    Found {
        health: ValueHealth,
        is_proven: bool,
    },
    NothingToSample,
}

#[derive(Default)]
struct Check {
    round: u32,
    repeats: u32,
    again_at: Option<Instant>,
    problem: Option<String>,
}

pub struct Sampler {
    interval: Duration,
    /// With the round in which a reconcile last opened the object's values, or 0.
    standings: HashMap<ObjectId, (ValueHealth, u32)>,
    checks: HashMap<Group, Check>,
    round: u32,
    round_began: Instant,
    spent: usize,
    spent_on_failing: usize,
    /// The earliest time for the next sample of a lost key.
    next_lost: Instant,
    /// The first and last time since the last choice that an unproven standing was noted.
    noted: Option<(Instant, Instant)>,
    again_at: Option<Instant>,
}

impl Sampler {
    pub fn new(interval: Duration, now: Instant) -> Self {
        Self {
            interval,
            standings: HashMap::new(),
            checks: HashMap::new(),
            round: 1,
            round_began: now,
            spent: 0,
            spent_on_failing: 0,
            next_lost: now,
            noted: None,
            again_at: None,
        }
    }

    pub fn hear(&mut self, id: &ObjectId, assessment: Assessment, now: Instant) {
        match assessment {
            Assessment::Found { health, is_proven } => self.note(id, health, is_proven, now),
            Assessment::NothingToSample => drop(self.standings.remove(id)),
        }
    }

    fn note(&mut self, id: &ObjectId, standing: ValueHealth, is_proven: bool, now: Instant) {
        if !is_proven && self.standings.get(id).is_some_and(|(old, _)| *old == standing) {
            return;
        }
        if !is_proven || matches!(standing, ValueHealth::Lost(_)) {
            self.noted = Some((self.noted.map_or(now, |(first, _)| first), now));
        }
        self.standings.insert(id.clone(), (standing, if is_proven { self.round } else { 0 }));
    }

    /// Why a sample could not tell, if one could not.
    pub fn problem(&self) -> Option<&str> {
        self.checks.values().filter_map(|check| check.problem.as_deref()).min()
    }

    /// The samples to take now. Each must be passed to [`Self::record`].
    pub fn due(&mut self, now: Instant) -> Vec<Sample> {
        let is_new_round = now.duration_since(self.round_began) >= self.interval;
        let has_news = self
            .noted
            .is_some_and(|(first, last)| now >= last + PAUSE || now >= first + LONGEST_WAIT);
        if is_new_round {
            self.round += 1;
            self.round_began = now;
            (self.spent, self.spent_on_failing) = (0, 0);
        } else if !has_news && self.again_at.is_none_or(|at| now < at) {
            return Vec::new();
        }
        self.noted = None;

        let witnesses = self.witnesses();
        self.checks.retain(|group, _| witnesses.contains_key(group));
        let repeats = self.checks.values().filter_map(|check| check.again_at);
        self.again_at = repeats.filter(|at| *at > now).min();
        let (lost, mut waiting): (Vec<_>, Vec<_>) = witnesses
            .into_values()
            .filter(|(sample, opened_in)| match self.checks.get(&sample.group) {
                Some(check) if check.round == self.round => {
                    check.again_at.is_some_and(|at| at <= now)
                }
                _ => *opened_in != self.round || matches!(sample.group, Group::Lost(_)),
            })
            .map(|(sample, _)| sample)
            .partition(|sample| matches!(sample.group, Group::Lost(_)));
        // Whichever has waited longest goes first, so that all take turns.
        let last_round =
            |sample: &Sample| self.checks.get(&sample.group).map_or(0, |check| check.round);
        waiting.sort_by_cached_key(|sample| (last_round(sample), sample.group.clone()));
        // But each version of a key comes before any version's second public key.
        let mut versions = HashSet::new();
        waiting.sort_by_cached_key(
            |sample| matches!(sample.group, Group::Opens(key) if !versions.insert(key.version)),
        );
        waiting.retain(|sample| self.spend(&sample.group));
        waiting.extend(self.one_of_lost(lost, now));
        waiting
    }

    fn one_of_lost(&mut self, mut lost: Vec<Sample>, now: Instant) -> Option<Sample> {
        let due_at = |sample: &Sample| self.checks.get(&sample.group)?.again_at;
        lost.sort_by_key(|sample| Reverse(due_at(sample)));
        let chosen = lost.pop_if(|_| now >= self.next_lost);
        if chosen.is_some() {
            self.next_lost = now + BETWEEN_LOST_KEYS;
        }
        if !lost.is_empty() {
            self.again_at = self.again_at.into_iter().chain([self.next_lost]).min();
        }
        chosen
    }

    pub fn record(&mut self, sample: &Sample, verdict: Verdict, now: Instant) -> Option<KeyNews> {
        let is_contradicted = matches!(
            (&sample.group, &verdict),
            (Group::Opens(_) | Group::Failing(_), Verdict::Lost)
                | (Group::Lost(_) | Group::Failing(_), Verdict::Opens)
                | (Group::Lost(_), Verdict::Damaged)
        );
        let is_lost = verdict == Verdict::Lost;
        // A reconcile may have found this loss, and then nobody has looked at the others.
        let is_news = is_contradicted || (is_lost && !self.checks.contains_key(&sample.group));
        let check = self.checks.entry(sample.group.clone()).or_default();
        let repeats = check.repeats;
        *check = Check { round: self.round, ..Check::default() };
        let is_unknown = matches!(verdict, Verdict::Unknown(_));
        if is_unknown || (matches!(sample.group, Group::Lost(_)) && !is_contradicted) {
            check.repeats = repeats.saturating_add(1);
            check.again_at = Some(now + AGAIN.ceiling(repeats));
            self.again_at = self.again_at.into_iter().chain(check.again_at).min();
        }
        if let Verdict::Unknown(problem) = verdict {
            check.problem = problem;
            // Nothing was unwrapped.
            let was_counted = !matches!(sample.group, Group::Lost(_));
            self.spent = self.spent.saturating_sub(was_counted.into());
        }
        is_news.then(|| {
            let is_same = |key: &KeyId| key.version == sample.key.version;
            let shares_key = |standing: &ValueHealth| match standing {
                ValueHealth::Opens { keys, .. } => is_lost && keys.iter().any(is_same),
                ValueHealth::Lost(culprit) => !is_lost && is_same(&culprit.key),
                ValueHealth::Failing(culprit) => is_contradicted && is_same(&culprit.key),
            };
            let sharers = self.standings.extract_if(|_, (standing, _)| shares_key(standing));
            KeyNews { doubted: sharers.map(|(id, _)| id).collect() }
        })
    }

    /// For each group, its sample and the round in which that object was last opened.
    ///
    /// Of those that open, the Secret that was written first is chosen: a key that is made again under
    /// its old name opens the newer values, and not the older. Those that are lost take turns.
    fn witnesses(&self) -> HashMap<Group, (Sample, u32)> {
        let mut best = HashMap::<Group, (u64, Sample, u32)>::new();
        for (id, (standing, opened_in)) in &self.standings {
            let mut offer = |group: Group, rank, key, position| {
                if best.get(&group).is_none_or(|(best, ..)| rank < *best) {
                    let sample = Sample { group: group.clone(), object: id.clone(), key, position };
                    best.insert(group, (rank, sample, *opened_in));
                }
            };
            match *standing {
                ValueHealth::Opens { ref keys, written } => {
                    keys.iter().for_each(|&key| offer(Group::Opens(key), written, key, None));
                }
                ValueHealth::Lost(FailedValue { key, position }) => {
                    let hasher = BuildHasherDefault::<DefaultHasher>::default();
                    let turn = hasher.hash_one((id, self.next_lost));
                    offer(Group::Lost(key.version), turn, key, Some(position));
                }
                ValueHealth::Failing(FailedValue { key, position }) => {
                    offer(Group::Failing(id.clone()), 0, key, Some(position));
                }
            }
        }
        best.into_iter()
            .map(|(group, (_, sample, opened_in))| (group, (sample, opened_in)))
            .collect()
    }

    fn spend(&mut self, group: &Group) -> bool {
        let is_failing = matches!(group, Group::Failing(_));
        let has_room = self.spent < UNWRAPS_PER_ROUND
            && (!is_failing || self.spent_on_failing < UNWRAPS_FOR_FAILING);
        self.spent += usize::from(has_room);
        self.spent_on_failing += usize::from(has_room && is_failing);
        has_room
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const HOUR: u64 = 3600;

    fn id(number: u64) -> ObjectId {
        ObjectId::new("shop", &number.to_string())
    }

    /// The numbers from 10,000 are public keys of the version 0.
    fn key(number: u64) -> KeyId {
        KeyId { version: if number < 10_000 { number } else { 0 }, public_key: number }
    }

    fn opens(number: u64, written: u64) -> ValueHealth {
        ValueHealth::Opens { keys: [key(number)].into(), written }
    }

    fn culprit(number: u64) -> FailedValue {
        FailedValue { key: key(number), position: 0 }
    }

    /// Objects are numbered in order.
    fn sampler(standings: impl IntoIterator<Item = ValueHealth>, are_proven: bool) -> Sampler {
        let mut sampler = Sampler::new(Duration::from_secs(HOUR), Instant::now());
        for (number, standing) in (0..).zip(standings) {
            sampler.note(&id(number), standing, are_proven, sampler.round_began);
        }
        sampler
    }

    /// The samples of each hour. `verdict` gives their results.
    fn run(
        sampler: &mut Sampler,
        hours: u64,
        verdict: impl Fn(&Sample) -> Verdict,
    ) -> Vec<Vec<Sample>> {
        let start = sampler.round_began;
        let mut taken = vec![Vec::new(); hours as usize];
        for second in 0..hours * HOUR {
            let now = start + Duration::from_secs(second);
            for sample in sampler.due(now) {
                sampler.record(&sample, verdict(&sample), now);
                taken[(second / HOUR) as usize].push(sample);
            }
        }
        taken
    }

    /// Those of the first `count` objects that the sampler has handed back.
    fn doubted(sampler: &Sampler, count: u64) -> Vec<u64> {
        (0..count).filter(|&number| !sampler.standings.contains_key(&id(number))).collect()
    }

    fn as_believed(sample: &Sample) -> Verdict {
        match sample.group {
            Group::Opens(_) => Verdict::Opens,
            Group::Lost(_) => Verdict::Lost,
            Group::Failing(_) => Verdict::Damaged,
        }
    }

    #[test]
    fn how_many_unwraps_each_hour_costs() {
        let many = |standing: fn(u64) -> ValueHealth| (0..1000).map(standing).collect::<Vec<_>>();
        #[rustfmt::skip]
        let rules = [
            ("one key, after a restart", many(|n| opens(0, n)), false, [1, 1, 1]),
            ("one key, just decrypted", many(|n| opens(0, n)), true, [0, 1, 1]),
            ("three versions", many(|n| opens(n % 3, n)), false, [3, 3, 3]),
            ("a thousand keys", many(|n| opens(n, n)), false, [32, 32, 32]),
            ("damaged values", many(|_| ValueHealth::Failing(culprit(0))), false, [8, 8, 8]),
            ("a lost key", many(|_| ValueHealth::Lost(culprit(0))), true, [20, 15, 15]),
            ("its thousand public keys", many(|n| ValueHealth::Lost(culprit(10_000 + n))), true, [20, 15, 15]),
            ("a thousand lost keys", many(|n| ValueHealth::Lost(culprit(n))), true, [720, 720, 720]),
        ];
        for (case, standings, are_proven, expected) in rules {
            let taken = run(&mut sampler(standings, are_proven), 3, as_believed);
            assert_eq!(taken.iter().map(Vec::len).collect::<Vec<_>>(), expected, "{case}");
        }
    }

    #[test]
    fn all_keys_take_turns_however_many_objects_fail() {
        let failing = (0..1000).map(|_| ValueHealth::Failing(culprit(1000)));
        let mut sampler = sampler((0..72).map(|key| opens(key, 0)).chain(failing), false);
        let taken = run(&mut sampler, 6, as_believed);
        for hours in taken.chunks(3) {
            let keys: HashSet<_> = hours.iter().flatten().map(|sample| sample.key).collect();
            assert_eq!(keys.len(), 73);
        }
    }

    #[test]
    fn no_version_waits_behind_the_public_keys_of_another() {
        let standings = (10_000..10_100).map(|key| opens(key, 0)).chain([opens(1, 0)]);
        for samples in run(&mut sampler(standings, false), 4, as_believed) {
            assert!(samples.iter().any(|sample| sample.key == key(1)));
        }
    }

    #[test]
    fn each_lost_key_is_tried_every_five_minutes_whatever_else_waits() {
        let lost = (0..40).map(|key| ValueHealth::Lost(culprit(key)));
        let mut sampler = sampler(lost.chain((100..200).map(|key| opens(key, 0))), false);
        let (start, mut last_tried) = (sampler.round_began, [0; 40]);
        for second in 0..2 * HOUR {
            let now = start + Duration::from_secs(second);
            for sample in sampler.due(now) {
                sampler.record(&sample, as_believed(&sample), now);
                last_tried
                    .get_mut(sample.key.version as usize)
                    .into_iter()
                    .for_each(|at| *at = second);
            }
            assert!(last_tried.iter().all(|at| second - at < 300), "{second}: {last_tried:?}");
        }
    }

    #[test]
    fn the_sample_comes_from_the_oldest_secret() {
        let mut sampler = sampler([opens(0, 7), opens(0, 3), opens(0, 9)], false);
        assert_eq!(run(&mut sampler, 1, as_believed)[0][0].object, id(1));
    }

    #[test]
    fn whom_a_sample_puts_in_doubt() {
        let outage = Verdict::Unknown(Some("down".into()));
        #[rustfmt::skip]
        let rules: [(_, _, _, &[_]); 4] = [
            ("all is as believed", 0, Verdict::Opens, &[]),
            ("a key is lost", 0, Verdict::Lost, &[0, 1]),
            ("an outage", 0, outage.clone(), &[]),
            ("a key is back", 2, Verdict::Opens, &[3, 4]),
        ];
        for (case, key, verdict, expected) in rules {
            let standings = [
                opens(0, 1),
                opens(10_000, 2),
                opens(1, 3),
                ValueHealth::Lost(culprit(2)),
                ValueHealth::Failing(culprit(2)),
            ];
            let mut sampler = sampler(standings, false);
            run(&mut sampler, 1, |sample| {
                if sample.key.public_key == key { verdict.clone() } else { as_believed(sample) }
            });
            assert_eq!(doubted(&sampler, 5), expected, "{case}");
            assert_eq!(sampler.problem().is_some(), verdict == outage, "{case}");
        }
    }

    #[test]
    fn a_loss_that_a_reconcile_found_widens_to_its_key() {
        let mut sampler =
            sampler([ValueHealth::Lost(culprit(0)), opens(10_000, 1), opens(1, 1)], true);
        run(&mut sampler, 1, as_believed);
        assert_eq!(doubted(&sampler, 3), [1]);
    }
}
