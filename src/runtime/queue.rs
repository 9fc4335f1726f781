//! Which object to reconcile next.
//!
//! Namespaces take turns, and none can use every worker, so one tenant's slow or broken objects
//! don't delay other tenants. kube's scheduler has a single queue for all.

use std::collections::{BTreeSet, HashMap, HashSet, VecDeque};

use tokio::time::Instant;

use crate::object_id::ObjectId;

const WORKERS: usize = 32;
const WORKERS_PER_NAMESPACE: usize = 16;
/// Reserved for namespaces with nothing running, in case a few others have stalled all `WORKERS`.
const SPARE_WORKERS: usize = 32;

#[derive(Default)]
pub struct Queue {
    namespaces: HashMap<String, NamespaceQueue>,
    /// The namespaces with objects waiting, next first.
    turns: VecDeque<String>,
    /// Queued, or running and due to run again.
    dirty: HashSet<ObjectId>,
    running: HashSet<ObjectId>,
    timers: BTreeSet<(Instant, ObjectId)>,
    due_at: HashMap<ObjectId, Instant>,
}

#[derive(Default)]
struct NamespaceQueue {
    waiting: VecDeque<ObjectId>,
    running: usize,
}

impl Queue {
    /// Requests a reconcile that starts after this call. Repeated requests are coalesced.
    pub fn add(&mut self, id: ObjectId) {
        if let Some(at) = self.due_at.remove(&id) {
            self.timers.remove(&(at, id.clone()));
        }
        if self.dirty.insert(id.clone()) && !self.running.contains(&id) {
            self.push(id);
        }
    }

    /// The next object to run, if a worker is free for it.
    pub fn start(&mut self, now: Instant) -> Option<ObjectId> {
        while let Some((_, id)) = self.timers.first().filter(|(at, _)| *at <= now) {
            self.add(id.clone());
        }
        let share = match self.running.len() {
            ..WORKERS => WORKERS_PER_NAMESPACE,
            busy if busy < WORKERS + SPARE_WORKERS => 1,
            _ => return None,
        };
        let has_room = |queue: &NamespaceQueue| queue.running < share;
        let turn =
            self.turns.iter().position(|name| self.namespaces.get(name).is_some_and(has_room))?;
        let namespace = self.turns.remove(turn)?;
        let queue = self.namespaces.get_mut(&namespace)?;
        let id = queue.waiting.pop_front()?;
        queue.running += 1;
        if !queue.waiting.is_empty() {
            self.turns.push_back(namespace);
        }
        self.dirty.remove(&id);
        self.running.insert(id.clone());
        Some(id)
    }

    pub fn finish(&mut self, id: ObjectId, again_at: Option<Instant>) {
        self.running.remove(&id);
        if let Some(queue) = self.namespaces.get_mut(&id.namespace) {
            queue.running -= 1;
            if queue.running == 0 && queue.waiting.is_empty() {
                self.namespaces.remove(&id.namespace);
            }
        }
        if self.dirty.contains(&id) {
            self.push(id);
        } else if let Some(at) = again_at {
            self.timers.insert((at, id.clone()));
            self.due_at.insert(id, at);
        }
    }

    pub fn next_timer(&self) -> Option<Instant> {
        self.timers.first().map(|(at, _)| *at)
    }

    fn push(&mut self, id: ObjectId) {
        let queue = self.namespaces.entry(id.namespace.clone()).or_default();
        if queue.waiting.is_empty() {
            self.turns.push_back(id.namespace.clone());
        }
        queue.waiting.push_back(id);
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    fn id(namespace: &str, name: usize) -> ObjectId {
        ObjectId::new(namespace, &name.to_string())
    }

    fn start_all(queue: &mut Queue, now: Instant) -> Vec<ObjectId> {
        std::iter::from_fn(|| queue.start(now)).collect()
    }

    #[test]
    fn a_crowded_namespace_leaves_workers_for_the_others() {
        let mut queue = Queue::default();
        let now = Instant::now();
        (0..1000).for_each(|n| queue.add(id("crowded", n)));
        assert_eq!(start_all(&mut queue, now).len(), WORKERS_PER_NAMESPACE);
        queue.add(id("quiet", 0));
        assert_eq!(start_all(&mut queue, now), [id("quiet", 0)]);
    }

    #[test]
    fn namespaces_take_turns_within_the_limit() {
        let mut queue = Queue::default();
        let now = Instant::now();
        for namespace in ["a", "b", "c"] {
            (0..100).for_each(|n| queue.add(id(namespace, n)));
        }
        let started = start_all(&mut queue, now);
        assert_eq!(started.len(), WORKERS);
        assert_eq!(started[..4], [id("a", 0), id("b", 0), id("c", 0), id("a", 1)]);

        (0..2).for_each(|n| queue.add(id("quiet", n)));
        assert_eq!(start_all(&mut queue, now), [id("quiet", 0)]);
    }

    #[test]
    fn adds_during_a_reconcile_give_exactly_one_more_after_it() {
        let mut queue = Queue::default();
        let now = Instant::now();
        queue.add(id("a", 0));
        assert_eq!(start_all(&mut queue, now).len(), 1);
        queue.add(id("a", 0));
        queue.add(id("a", 0));
        assert_eq!(queue.start(now), None);
        queue.finish(id("a", 0), None);
        assert_eq!(start_all(&mut queue, now).len(), 1);
        queue.finish(id("a", 0), None);
        assert_eq!(queue.start(now), None);
        assert!(queue.namespaces.is_empty());
    }

    #[test]
    fn a_retry_waits_for_its_time_unless_the_object_is_added_again() {
        let mut queue = Queue::default();
        let now = Instant::now();
        let later = now + Duration::from_secs(9);
        (0..2).for_each(|n| queue.add(id("a", n)));
        start_all(&mut queue, now).into_iter().for_each(|id| queue.finish(id, Some(later)));
        queue.add(id("a", 1));
        assert_eq!(start_all(&mut queue, now), [id("a", 1)]);
        queue.finish(id("a", 1), None);
        assert_eq!(start_all(&mut queue, later), [id("a", 0)]);
        assert_eq!(queue.next_timer(), None);
    }
}
