//! Which object to reconcile next.
//!
//! Namespaces take turns, and none can use all workers or all of the budget of bytes, so one
//! tenant's slow, large or broken objects hold up nobody else's.

use std::collections::{BTreeSet, HashMap, VecDeque};

use tokio::time::Instant;

use super::lanes::{Lanes, OLDEST_EVERY, Priority};
use crate::types::object_id::ObjectId;

const WORKERS: usize = 32;
const WORKERS_PER_NAMESPACE: usize = 16;
/// For namespaces with nothing running, when a few others have stalled all the rest.
const SPARE_WORKERS: usize = 32;

/// The part of a budget that one namespace may hold. As much again is kept for the small objects of
/// namespaces with nothing running.
pub const fn namespace_share(budget: usize) -> usize {
    budget / 4
}

pub struct Queue {
    budget: usize,
    namespaces: HashMap<String, NamespaceQueue>,
    /// The namespaces with objects waiting, next first.
    turns: VecDeque<String>,
    /// Those among them with a change waiting.
    urgent: VecDeque<String>,
    starts: u64,
    running: HashMap<ObjectId, Running>,
    running_bytes: usize,
    timers: BTreeSet<(Instant, ObjectId)>,
    due_at: HashMap<ObjectId, Instant>,
}

#[derive(Default)]
struct NamespaceQueue {
    waiting: Lanes,
    running: usize,
    running_bytes: usize,
}

struct Running {
    bytes: usize,
    /// It was enqueued meanwhile, and must run again.
    dirty: Option<Priority>,
}

impl Queue {
    pub fn new(budget: usize) -> Self {
        Self {
            budget,
            namespaces: HashMap::new(),
            turns: VecDeque::new(),
            urgent: VecDeque::new(),
            starts: 0,
            running: HashMap::new(),
            running_bytes: 0,
            timers: BTreeSet::new(),
            due_at: HashMap::new(),
        }
    }

    /// Asks for one reconcile that starts after this call, however often it is asked for.
    pub fn add(&mut self, id: ObjectId, priority: Priority) {
        if let Some(at) = self.due_at.remove(&id) {
            self.timers.remove(&(at, id.clone()));
        }
        if let Some(running) = self.running.get_mut(&id) {
            running.dirty = running.dirty.max(Some(priority));
            return;
        }
        let waiting = &mut self.namespaces.entry(id.namespace.clone()).or_default().waiting;
        if waiting.is_empty() {
            self.turns.push_back(id.namespace.clone());
        }
        if priority == Priority::Changed && !waiting.has_change() {
            self.urgent.push_back(id.namespace.clone());
        }
        waiting.push(id, priority);
    }

    /// The next object that has room to run, and the bytes that it holds until it finishes. One that
    /// costs more than a namespace's share gets that share, and so runs alone in its namespace.
    pub fn start(
        &mut self,
        now: Instant,
        cost: impl Fn(&ObjectId) -> usize,
    ) -> Option<(ObjectId, usize)> {
        while let Some((_, id)) = self.timers.first().filter(|(at, _)| *at <= now) {
            self.add(id.clone(), Priority::Backlog);
        }
        let (namespace, bytes) = self.choose(cost)?;
        let queue = self.namespaces.get_mut(&namespace)?;
        let id = queue.waiting.pop()?;
        queue.running += 1;
        queue.running_bytes += bytes;
        move_to_back(&mut self.turns, &namespace, !queue.waiting.is_empty());
        move_to_back(&mut self.urgent, &namespace, queue.waiting.has_change());
        self.starts += 1;
        self.running_bytes += bytes;
        self.running.insert(id.clone(), Running { bytes, dirty: None });
        Some((id, bytes))
    }

    pub fn finish(&mut self, id: ObjectId, again_at: Option<Instant>) {
        let Some(Running { bytes, dirty }) = self.running.remove(&id) else { return };
        self.running_bytes -= bytes;
        if let Some(queue) = self.namespaces.get_mut(&id.namespace) {
            queue.running -= 1;
            queue.running_bytes -= bytes;
            if queue.running == 0 && queue.waiting.is_empty() {
                self.namespaces.remove(&id.namespace);
            }
        }
        if let Some(priority) = dirty {
            self.add(id, priority);
        } else if let Some(at) = again_at {
            self.timers.insert((at, id.clone()));
            self.due_at.insert(id, at);
        }
    }

    pub fn next_timer(&self) -> Option<Instant> {
        self.timers.first().map(|(at, _)| *at)
    }

    /// The first namespace whose next object has room, and that object's bytes.
    fn choose(&self, cost: impl Fn(&ObjectId) -> usize) -> Option<(String, usize)> {
        let workers = match self.running.len() {
            ..WORKERS => WORKERS_PER_NAMESPACE,
            busy if busy < WORKERS + SPARE_WORKERS => 1,
            _ => return None,
        };
        let share = namespace_share(self.budget);
        let urgent = self.urgent.iter().filter(|_| self.starts % OLDEST_EVERY != OLDEST_EVERY - 1);
        let mut is_full = false;
        for namespace in urgent.chain(&self.turns) {
            let Some(queue) =
                self.namespaces.get(namespace).filter(|queue| queue.running < workers)
            else {
                continue;
            };
            let bytes = cost(queue.waiting.peek()?).min(share);
            if queue.running_bytes + bytes > share {
                continue;
            }
            // Once one lacks room, later ones wait too. Otherwise a large object might never start.
            is_full |= self.running_bytes + bytes > self.budget - share;
            let may_use_reserve = queue.running == 0
                && bytes <= share / 16
                && self.running_bytes + bytes <= self.budget;
            if !is_full || may_use_reserve {
                return Some((namespace.clone(), bytes));
            }
        }
        None
    }
}

fn move_to_back(namespaces: &mut VecDeque<String>, namespace: &str, stays: bool) {
    let position = namespaces.iter().position(|name| name == namespace);
    let removed = position.and_then(|position| namespaces.remove(position));
    namespaces.extend(removed.filter(|_| stays));
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    const BUDGET: usize = 6400;

    fn start_costing(
        queue: &mut Queue,
        now: Instant,
        cost: impl Fn(&ObjectId) -> usize,
    ) -> Vec<ObjectId> {
        std::iter::from_fn(|| queue.start(now, &cost)).map(|(id, _)| id).collect()
    }

    /// Fills each namespace with objects that cost `cost`, and counts how many of those start.
    fn crowd(queue: &mut Queue, namespaces: &str, cost: usize) -> usize {
        for namespace in namespaces.split(' ') {
            (0..20).for_each(|n| queue.add(id(namespace, n), Priority::Backlog));
        }
        let is_new = |id: &ObjectId| namespaces.split(' ').any(|name| name == id.namespace);
        start_costing(queue, Instant::now(), |id| if is_new(id) { cost } else { BUDGET }).len()
    }

    fn id(namespace: &str, name: usize) -> ObjectId {
        ObjectId::new(namespace, &name.to_string())
    }

    fn start_all(queue: &mut Queue, now: Instant) -> Vec<ObjectId> {
        start_costing(queue, now, |_| 1)
    }

    #[test]
    fn a_crowded_namespace_leaves_workers_for_the_others() {
        let mut queue = Queue::new(BUDGET);
        let now = Instant::now();
        (0..1000).for_each(|n| queue.add(id("crowded", n), Priority::Backlog));
        assert_eq!(start_all(&mut queue, now).len(), WORKERS_PER_NAMESPACE);
        queue.add(id("quiet", 0), Priority::Backlog);
        assert_eq!(start_all(&mut queue, now), [id("quiet", 0)]);
    }

    #[test]
    fn namespaces_take_turns_within_the_limit() {
        let mut queue = Queue::new(BUDGET);
        let now = Instant::now();
        for namespace in ["a", "b", "c"] {
            (0..100).for_each(|n| queue.add(id(namespace, n), Priority::Backlog));
        }
        let started = start_all(&mut queue, now);
        assert_eq!(started.len(), WORKERS);
        assert_eq!(started[..4], [id("a", 0), id("b", 0), id("c", 0), id("a", 1)]);

        (0..2).for_each(|n| queue.add(id("quiet", n), Priority::Backlog));
        assert_eq!(start_all(&mut queue, now), [id("quiet", 0)]);
    }

    #[test]
    fn adds_during_a_reconcile_give_exactly_one_more_after_it() {
        let mut queue = Queue::new(BUDGET);
        let now = Instant::now();
        queue.add(id("a", 0), Priority::Backlog);
        assert_eq!(start_all(&mut queue, now).len(), 1);
        queue.add(id("a", 0), Priority::Backlog);
        queue.add(id("a", 0), Priority::Backlog);
        assert_eq!(start_all(&mut queue, now), []);
        queue.finish(id("a", 0), None);
        assert_eq!(start_all(&mut queue, now).len(), 1);
        queue.finish(id("a", 0), None);
        assert_eq!(start_all(&mut queue, now), []);
        assert!(queue.namespaces.is_empty());
    }

    #[test]
    fn a_retry_waits_for_its_time_unless_the_object_is_added_again() {
        let mut queue = Queue::new(BUDGET);
        let now = Instant::now();
        let later = now + Duration::from_secs(9);
        (0..2).for_each(|n| queue.add(id("a", n), Priority::Backlog));
        start_all(&mut queue, now).into_iter().for_each(|id| queue.finish(id, Some(later)));
        queue.add(id("a", 1), Priority::Backlog);
        assert_eq!(start_all(&mut queue, now), [id("a", 1)]);
        queue.finish(id("a", 1), None);
        assert_eq!(start_all(&mut queue, later), [id("a", 0)]);
        assert_eq!(queue.next_timer(), None);
    }

    #[test]
    fn a_namespace_holds_at_most_a_quarter_of_the_budget() {
        for (cost, started) in [(1, WORKERS_PER_NAMESPACE), (400, 4), (1600, 1), (1_000_000, 1)] {
            assert_eq!(crowd(&mut Queue::new(BUDGET), "a", cost), started, "{cost}");
        }
    }

    #[test]
    fn small_objects_still_run_while_others_hang_on_to_all_that_they_may() {
        let mut queue = Queue::new(BUDGET);
        assert_eq!(crowd(&mut queue, "a b c d e", 1600), 3);
        assert_eq!(crowd(&mut queue, "medium", 101), 0);
        assert_eq!(crowd(&mut queue, "small", 100), 1);
        assert!(queue.running_bytes <= BUDGET);
    }

    #[test]
    fn a_large_object_is_not_overtaken_for_ever() {
        let mut queue = Queue::new(BUDGET);
        let cost = |id: &ObjectId| if id.namespace == "large" { 1600 } else { 400 };
        for namespace in ["a", "b", "c"] {
            (0..100).for_each(|n| queue.add(id(namespace, n), Priority::Backlog));
        }
        let mut running = VecDeque::from(start_costing(&mut queue, Instant::now(), cost));
        queue.add(id("large", 0), Priority::Backlog);
        for _ in 0..10 {
            queue.finish(running.pop_front().unwrap(), None);
            running.extend(start_costing(&mut queue, Instant::now(), cost));
        }
        assert!(running.contains(&id("large", 0)));
    }

    #[test]
    fn a_change_goes_ahead_of_the_backlogs_of_other_namespaces_which_still_advance() {
        let mut queue = Queue::new(BUDGET);
        (0..100).for_each(|n| queue.add(id(&format!("restored-{n}"), 0), Priority::Created));
        (0..100).for_each(|n| queue.add(id("busy", n), Priority::Changed));
        let started = start_all(&mut queue, Instant::now());
        let namespaces: Vec<_> = started[..5].iter().map(|id| id.namespace.as_str()).collect();
        assert_eq!(namespaces, ["busy", "busy", "busy", "restored-0", "busy"]);
    }
}
