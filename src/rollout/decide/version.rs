//! Names a source and its data in a way that is the same for all of its users.
//!
//! The names are keyed digests. A workload's author can edit its record, and could otherwise claim
//! a failure on any source, and so hold the workloads of other tenants.

use super::digester::Digester;
use super::record::Lookup;
use super::trial::Change;
use super::uses::{Kind, Source, Use};
use crate::resource::mark::Mark;
use crate::types::object_id::ObjectId;

/// The Secret that `source` claims to be a copy of. Anyone can write a mark, so the claim needs the
/// consent of that Secret's namespace.
pub fn claimed_origin(source: &Source, lookup: &Lookup) -> Option<Source> {
    let (Kind::Secret, Lookup::Found(content)) = (source.kind, lookup) else { return None };
    let mark = Mark::read(&content.annotations, &source.id)?;
    let id = ObjectId::new(&mark.kamus_secret.namespace, &source.id.name);
    Some(Source { kind: Kind::Secret, id })
}

/// An entry of [`super::trial::Changes`].
pub fn version(
    digester: &Digester,
    origin: &Source,
    used: &Use,
    lookup: &Lookup,
) -> (String, Change) {
    let name = origin.to_string();
    let data = match lookup {
        Lookup::Found(content) => Some(&content.data),
        Lookup::Missing | Lookup::Unreadable => None,
    };
    let data = data.into_iter().flatten().flat_map(|(key, value)| [key.as_bytes(), value.expose()]);
    let keys = used.keys.keys().map(|key| key.as_bytes());
    let change = Change {
        version: digester.digest([b"version", name.as_bytes()].into_iter().chain(data)),
        keys: if used.all_keys { String::new() } else { digester.digest(keys) },
    };
    (digester.digest([b"source", name.as_bytes()]), change)
}
