//! Refills the cache of manifests a page at a time, so that a long backlog costs no read for each object.
//!
//! The watch's own list cannot wait for the reconciles: until it ends, no edit would be seen. A backlog
//! runs by name within each namespace, as a list does, so a namespace's next page is what it needs next.

use std::collections::HashMap;

use super::Controller;
use super::entry::KamusSecretEntry;
use crate::cluster::Watched;
use crate::types::within::Within;

/// For fewer objects than this, single reads are cheaper than a list.
const FEW: usize = 8;
const PAGE_SIZE: usize = 250;

/// Each namespace is listed at most once in an epoch.
#[derive(Default)]
pub struct ReadAhead {
    epoch: u64,
    cursors: HashMap<String, Cursor>,
}

enum Cursor {
    Misses(usize),
    NextPage(String),
    Done,
}

impl Controller {
    /// Call it when the cache lacks the manifest of `missed`.
    pub(super) async fn read_ahead(&self, missed: &KamusSecretEntry, epoch: u64) {
        // One page at a time, since pages are outside the budget for reconciles.
        let Ok(mut state) = self.read_ahead.try_lock() else { return };
        if state.epoch != epoch {
            *state = ReadAhead { epoch, cursors: HashMap::new() };
        }
        // Half of the room, so that other namespaces get their pages too.
        let spare = self.settings.spare_cache_bytes();
        let room = self.manifest_cache.available_permits().saturating_sub(spare) / 2;
        let limit = PAGE_SIZE.min(room / missed.size.manifest_bytes());

        let namespace = &missed.id.namespace;
        let cursor = state.cursors.entry(namespace.clone()).or_insert(Cursor::Misses(0));
        let page = match cursor {
            Cursor::Misses(count) if *count < FEW => return *count += 1,
            Cursor::Done => return,
            _ if limit < FEW => return,
            Cursor::Misses(_) => None,
            Cursor::NextPage(token) => Some(token.clone()),
        };
        let each = |listed: KamusSecretEntry| {
            if let Some(entry) = self.kamus_secrets.store.get(&listed.id)
                && entry.resource_version() == listed.resource_version()
                && entry.restore_manifest(listed, epoch)
            {
                entry.cache_manifest(&self.manifest_cache, spare);
            }
        };
        // After a failure each object is read alone, which also explains the failure.
        let next =
            self.cluster.list_page(&Within::namespace(namespace), limit as u32, page, each).await;
        *cursor = next.ok().flatten().map_or(Cursor::Done, Cursor::NextPage);
    }
}
