//! The size limits that users can meet.

const MIB: usize = 1024 * 1024;

/// Kubernetes' own limit on a Secret's data, and so the limit on one value too.
pub const PLAINTEXT_BYTES: usize = MIB;
pub const KEYS_PER_SECRET: usize = 2_000;
/// Holds the largest value even when JSON escapes each byte as `\u00XX`.
pub const REQUEST_BYTES: usize = 8 * MIB;
pub const INPUT_FILE_BYTES: usize = 64 * MIB;

/// A limit as error messages name it.
pub fn describe(bytes: usize) -> String {
    format!("{} MiB", bytes / MIB)
}
