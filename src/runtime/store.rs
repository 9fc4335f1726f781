//! A cache of what the watches have seen, and of our own writes before the watches report them.
//!
//! Without our writes, a reconcile that directly follows another would decrypt again, instead of
//! finding nothing to do.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use parking_lot::Mutex;

use super::lanes::Priority;
use crate::cluster::Watched;
use crate::types::object_id::ObjectId;
use crate::types::within::Within;

pub struct Store<T>(Mutex<Inner<T>>);

struct Inner<T> {
    objects: HashMap<ObjectId, Arc<T>>,
    /// Pairs of what is referred to, and the object that refers to it.
    references: BTreeSet<(ObjectId, ObjectId)>,
    /// How far each watch has got.
    positions: HashMap<Within, u64>,
}

/// An object before and after a change. At least one side is `Some`.
pub struct Change<T> {
    pub old: Option<Arc<T>>,
    pub new: Option<Arc<T>>,
    /// A list found the change, so intermediate states may have been missed.
    pub is_from_list: bool,
}

impl<T> Change<T> {
    pub fn sides(&self) -> impl Iterator<Item = &T> {
        self.old.iter().chain(&self.new).map(Arc::as_ref)
    }

    pub fn priority(&self) -> Priority {
        match self.old {
            _ if self.is_from_list => Priority::Backlog,
            None => Priority::Created,
            Some(_) => Priority::Changed,
        }
    }

    pub fn is_same_by<P: PartialEq>(&self, part: impl Fn(&T) -> &P) -> bool {
        self.old.as_deref().map(&part) == self.new.as_deref().map(&part)
    }
}

impl<T> Default for Store<T> {
    fn default() -> Self {
        Self(Mutex::new(Inner {
            objects: HashMap::new(),
            references: BTreeSet::new(),
            positions: HashMap::new(),
        }))
    }
}

impl<T: Watched> Store<T> {
    pub fn get(&self, id: &ObjectId) -> Option<Arc<T>> {
        self.0.lock().objects.get(id).cloned()
    }

    pub fn all(&self) -> Vec<Arc<T>> {
        self.0.lock().objects.values().cloned().collect()
    }

    pub fn ids(&self) -> Vec<ObjectId> {
        self.ids_where(|_| true)
    }

    /// By name, as in a list.
    pub fn ids_where(&self, test: impl Fn(&T) -> bool) -> Vec<ObjectId> {
        let id_of = |(id, object): (&ObjectId, &Arc<T>)| test(object).then(|| id.clone());
        let mut ids = Vec::from_iter(self.0.lock().objects.iter().filter_map(id_of));
        ids.sort_unstable();
        ids
    }

    pub fn referring_to(&self, id: &ObjectId) -> Vec<Arc<T>> {
        let inner = self.0.lock();
        let pairs = inner
            .references
            .range((id.clone(), ObjectId::default())..)
            .take_while(|(to, _)| to == id);
        pairs.filter_map(|(_, from)| inner.objects.get(from).cloned()).collect()
    }

    /// All that its objects refer to.
    pub fn referents(&self) -> Vec<ObjectId> {
        self.referents_where(|_, _| true)
    }

    /// `test` gets what is referred to, and the object that refers to it.
    pub fn referents_where(&self, test: impl Fn(&ObjectId, &ObjectId) -> bool) -> Vec<ObjectId> {
        let inner = self.0.lock();
        let pairs = inner.references.iter().filter(|(to, from)| test(to, from));
        let mut all: Vec<_> = pairs.map(|(to, _)| to.clone()).collect();
        all.dedup();
        all
    }

    /// Whether that place has been listed, so that an object which isn't here doesn't exist.
    pub fn is_complete(&self, within: &Within) -> bool {
        self.0.lock().position(within).is_some()
    }

    /// Stores the reply to a write, unless the watch is past it: the object may be deleted by now.
    pub fn remember(&self, written: T) {
        let id = written.id();
        let version = order(written.resource_version());
        let mut inner = self.0.lock();
        if inner
            .position(&Within::namespace(&id.namespace))
            .is_some_and(|position| position < version)
        {
            inner.put(id, written.shrink(), false);
        }
    }

    /// Removes an object that we deleted, if the store still has that version.
    pub fn forget(&self, deleted: &T) {
        let id = deleted.id();
        let mut inner = self.0.lock();
        if inner
            .objects
            .get(&id)
            .is_some_and(|known| known.resource_version() == deleted.resource_version())
        {
            inner.put(id, None, false);
        }
    }

    /// Applies a watch event. Returns `None` if the store doesn't change.
    pub(super) fn observe(&self, watch: &Within, object: T, deleted: bool) -> Option<Change<T>> {
        if !T::IS_STORED {
            return Some(Change { old: None, new: Some(object.into()), is_from_list: false });
        }
        let id = object.id();
        let version = order(object.resource_version());
        let mut inner = self.0.lock();
        inner.positions.insert(watch.clone(), version);
        let known = inner.objects.get(&id).map_or(0, |known| order(known.resource_version()));
        if version != 0 && (version < known || (version == known && !deleted)) {
            return None;
        }
        inner.put(id, object.shrink().filter(|_| !deleted), false)
    }

    /// Applies one object of a list. A list wins even if it is older than the store, as it is after
    /// an etcd restore.
    pub(super) fn observe_listed(&self, object: T) -> Option<Change<T>> {
        let id = object.id();
        let mut inner = self.0.lock();
        let known = inner.objects.get(&id);
        if known.is_some_and(|known| known.resource_version() == object.resource_version()) {
            return None;
        }
        inner.put(id, Some(object), true)
    }

    /// Ends a list, and drops what wasn't in it.
    pub(super) fn finish_list(
        &self,
        watch: &Within,
        listed: &HashSet<ObjectId>,
        version: &str,
    ) -> Vec<Change<T>> {
        let mut inner = self.0.lock();
        inner.positions.insert(watch.clone(), order(version));
        let is_gone = |id: &&ObjectId| watch.contains(&id.namespace) && !listed.contains(id);
        let gone: Vec<_> = inner.objects.keys().filter(is_gone).cloned().collect();
        gone.into_iter().filter_map(|id| inner.put(id, None, true)).collect()
    }
}

impl<T: Watched> Inner<T> {
    fn position(&self, within: &Within) -> Option<u64> {
        self.positions.get(&Within::Cluster).or_else(|| self.positions.get(within)).copied()
    }

    fn put(&mut self, id: ObjectId, new: Option<T>, is_from_list: bool) -> Option<Change<T>> {
        let (old, new) = (self.objects.remove(&id), new.map(Arc::new));
        for to in old.iter().flat_map(|old| old.refers_to()) {
            self.references.remove(&(to, id.clone()));
        }
        if let Some(new) = &new {
            self.references.extend(new.refers_to().into_iter().map(|to| (to, id.clone())));
            self.objects.insert(id, new.clone());
        }
        (old.is_some() || new.is_some()).then_some(Change { old, new, is_from_list })
    }
}

/// Resource versions of one resource increase numerically. If a server's versions don't parse, all
/// are 0: every event then counts as a change, and no write is remembered.
fn order(resource_version: &str) -> u64 {
    resource_version.parse().unwrap_or(0)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cluster::SecretEntry;

    fn secret(version: u64) -> SecretEntry {
        let id = ObjectId::new("shop", "db");
        SecretEntry { id, resource_version: version.to_string(), ..SecretEntry::default() }
    }

    fn listed_store() -> Store<SecretEntry> {
        let store = Store::default();
        store.finish_list(&Within::Cluster, &HashSet::new(), "1");
        store
    }

    #[test]
    fn the_echo_of_our_own_write_is_no_change() {
        let store = listed_store();
        store.remember(secret(5));
        assert!(store.observe(&Within::Cluster, secret(4), true).is_none());
        assert!(store.observe(&Within::Cluster, secret(5), false).is_none());
        assert!(store.observe(&Within::Cluster, secret(6), false).is_some());
    }

    #[test]
    fn a_late_reply_does_not_bring_a_deleted_object_back() {
        let store = listed_store();
        store.observe(&Within::Cluster, secret(5), false);
        store.observe(&Within::Cluster, secret(6), true);
        store.remember(secret(5));
        assert!(store.ids().is_empty());
    }

    #[test]
    fn a_list_wins_over_newer_versions_and_drops_only_its_own_namespace() {
        let store = listed_store();
        store.observe(&Within::Cluster, secret(9), false);
        assert!(store.observe_listed(secret(3)).is_some());
        assert!(store.finish_list(&Within::namespace("jobs"), &HashSet::new(), "4").is_empty());
        assert_eq!(store.finish_list(&Within::namespace("shop"), &HashSet::new(), "4").len(), 1);
    }
}
