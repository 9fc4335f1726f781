//! The values of labels in metrics.

/// A name can hold a path, and the encoder doesn't escape label values.
pub fn sanitize(name: &str) -> String {
    name.replace(['"', '\\', '\n'], "_")
}
