//! The order in which one namespace's objects run.
//!
//! The newest change goes first, since someone is probably waiting for it. Every fourth turn goes to
//! the object that has waited longest, so that a backlog advances under any flow of changes.

use std::collections::{BTreeMap, HashMap};

use crate::types::object_id::ObjectId;

/// One turn in this many ignores priorities.
pub const OLDEST_EVERY: u64 = 4;

/// Why an object is enqueued, least urgent first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Priority {
    /// A list, a retry or a new key.
    Backlog,
    /// It is new. A restore looks the same, so this yields to edits.
    Created,
    /// It was edited, or something that it depends on was.
    Changed,
}

#[derive(Default)]
pub struct Lanes {
    /// For each priority, by time of arrival.
    lanes: [BTreeMap<u64, ObjectId>; 3],
    places: HashMap<ObjectId, Place>,
    arrivals: u64,
    turns: u64,
}

#[derive(Clone, Copy)]
struct Place {
    priority: Priority,
    arrival: u64,
}

impl Lanes {
    /// An object that waits already moves forward, or stays.
    pub fn push(&mut self, id: ObjectId, priority: Priority) {
        if let Some(old) = self.places.get(&id) {
            if priority < old.priority || priority == Priority::Backlog {
                return;
            }
            self.lanes[old.priority as usize].remove(&old.arrival);
        }
        self.arrivals += 1;
        self.lanes[priority as usize].insert(self.arrivals, id.clone());
        self.places.insert(id, Place { priority, arrival: self.arrivals });
    }

    pub fn peek(&self) -> Option<&ObjectId> {
        let [_, created, changed] = &self.lanes;
        let newest = changed.last_key_value().or(created.last_key_value());
        let oldest = || self.lanes.iter().filter_map(BTreeMap::first_key_value).min();
        let is_turn_of_oldest = self.turns % OLDEST_EVERY == OLDEST_EVERY - 1;
        newest.filter(|_| !is_turn_of_oldest).or_else(oldest).map(|(_, id)| id)
    }

    pub fn pop(&mut self) -> Option<ObjectId> {
        let id = self.peek()?.clone();
        let place = self.places.remove(&id)?;
        self.turns += 1;
        self.lanes[place.priority as usize].remove(&place.arrival)
    }

    pub fn has_change(&self) -> bool {
        !self.lanes[Priority::Changed as usize].is_empty()
    }

    pub fn is_empty(&self) -> bool {
        self.places.is_empty()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Plays steps such as `b1`: the object 1 arrives as backlog, or with `n` as new, or with `c` as
    /// changed. `.` starts one. Returns the order in which all start.
    fn order(steps: &str) -> String {
        let mut lanes = Lanes::default();
        let mut started = Vec::new();
        for step in steps.split(' ') {
            match step.split_at(1) {
                ("b", name) => lanes.push(ObjectId::new("", name), Priority::Backlog),
                ("n", name) => lanes.push(ObjectId::new("", name), Priority::Created),
                ("c", name) => lanes.push(ObjectId::new("", name), Priority::Changed),
                _ => started.extend(lanes.pop()),
            }
        }
        started.extend(std::iter::from_fn(|| lanes.pop()));
        started.iter().map(|id| id.name.as_str()).collect()
    }

    #[test]
    fn which_object_goes_next() {
        #[rustfmt::skip]
        let rules = [
            ("a backlog, in order", "b1 b2 b3 b1", "123"),
            ("a new object, before a first sync", "b1 b2 n3", "312"),
            ("a new object, before a restore", "n1 n2 n3", "321"),
            ("an edit, before a restore that goes on", "n1 c2 n3", "231"),
            ("an edit of an object in the backlog", "b1 b2 b3 c3", "312"),
            ("a list doesn't move an edit back", "b1 c2 b2", "21"),
            ("a backlog, under a flow of edits", "b1 b2 ca . cb . cc . cd . ce . cf . cg . ch .", "abc1efg2hd"),
        ];
        for (case, steps, expected) in rules {
            assert_eq!(order(steps), expected, "{case}");
        }
    }
}
