//! Size limits that a sealed manifest would hit only when it is applied.

use crate::command::Console;

/// Kubernetes' limit on an object's annotations, where `kubectl apply` keeps a copy of the object.
const ANNOTATION_BYTES: usize = 256 * 1024;
/// etcd's default limit on a request.
const OBJECT_BYTES: usize = 1536 * 1024;

pub fn warn_of_size(name: &str, json_bytes: usize, console: &dyn Console) {
    // kubectl adds the annotation's name, and a little more.
    match json_bytes + 256 {
        bytes if bytes > OBJECT_BYTES => console.warn(&format!(
            "{name} is over 1.5 MiB, which most clusters refuse to store. Split it"
        )),
        bytes if bytes > ANNOTATION_BYTES => console.warn(&format!(
            "{name} is too big for client-side `kubectl apply`. Use `kubectl apply --server-side`"
        )),
        _ => {}
    }
}
