//! The caches of unwrapped keys: bounded in bytes, and in time.

use std::hash::Hash;
use std::time::Duration;

use moka::future::Cache;

/// How long a key stays in memory, and so how long a revoked KMS permission keeps working.
pub const CACHE_LIFETIME: Duration = Duration::from_secs(5 * 60);
pub const CACHE_BYTES: u64 = 4 * 1024 * 1024;
/// Roughly what a cache entry takes beside its wrapped key.
pub const ENTRY_BYTES: u32 = 512;

/// `wrapped_bytes` returns the part of an entry's size that a caller controls.
pub fn key_cache<K, V>(lifetime: Duration, wrapped_bytes: fn(&K, &V) -> usize) -> Cache<K, V>
where
    K: Hash + Eq + Send + Sync + 'static,
    V: Clone + Send + Sync + 'static,
{
    let weigh = move |key: &K, value: &V| ENTRY_BYTES + wrapped_bytes(key, value) as u32;
    Cache::builder().time_to_live(lifetime).max_capacity(CACHE_BYTES).weigher(weigh).build()
}
