//! How much memory a reconcile takes, estimated before anything is read or decrypted.

use crate::resource::KamusSecret;

const KIB: usize = 1024;
/// How many Secrets one reconcile writes at once, where its share of the budget allows.
const PARALLEL_WRITES: usize = 16;
/// The JSON of a Secret with 1 MiB of data and all the metadata that it may have.
const LARGEST_SECRET_BYTES: usize = 2048 * KIB;
/// So that the metadata of other writers rarely makes a Secret larger than expected.
const SMALLEST_SECRET_BYTES: usize = 32 * KIB;
/// A Secret is held as it was read, as it should be, as a request and as a reply.
const COPIES_IN_A_WRITE: usize = 5;

/// What a reconcile's memory depends on.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Size {
    pub json_bytes: usize,
    values: usize,
    template_bytes: usize,
    has_copies: bool,
}

/// What one reconcile may do with its part of the budget.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Allowance {
    /// The reconcile's part of the budget.
    pub bytes: usize,
    /// The largest Secret that the reconcile may read, as JSON.
    pub secret_bytes: usize,
    pub parallel_writes: usize,
}

impl Size {
    /// For a KamusSecret that has gone, whose copies may be left.
    pub const GONE: Self = Self { json_bytes: 0, values: 0, template_bytes: 0, has_copies: true };

    pub fn of(kamus_secret: &KamusSecret, json_bytes: usize) -> Self {
        Self {
            json_bytes,
            values: kamus_secret.value_count(),
            template_bytes: kamus_secret.max_template_bytes(),
            has_copies: !kamus_secret.copy_to().is_empty(),
        }
    }

    /// Roughly what the parsed manifest takes.
    pub fn manifest_bytes(&self) -> usize {
        self.json_bytes + KIB + self.values * 128
    }

    /// `share` is what a namespace may hold. `met_large_secret` says that a Secret, such as the target
    /// of a merge, was larger than the manifest suggests.
    pub fn allowance(&self, share: usize, met_large_secret: bool) -> Allowance {
        let expected = (self.json_bytes + self.template_bytes) / 2 * 3;
        let expected = expected.clamp(SMALLEST_SECRET_BYTES, LARGEST_SECRET_BYTES);
        let is_largest = met_large_secret || expected == LARGEST_SECRET_BYTES;
        let each_write =
            COPIES_IN_A_WRITE * if is_largest { LARGEST_SECRET_BYTES } else { expected };
        // The manifest as JSON, parsed, decoded and decrypted, and what its templates give.
        let fixed_bytes = 4 * self.manifest_bytes() + 2 * self.template_bytes;
        let max_writes = if self.has_copies { PARALLEL_WRITES } else { 1 };
        let parallel_writes = (share.saturating_sub(fixed_bytes) / each_write).clamp(1, max_writes);
        Allowance {
            bytes: (fixed_bytes + parallel_writes * each_write).min(share),
            secret_bytes: if is_largest { usize::MAX } else { expected },
            parallel_writes,
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::super::fixtures::kamus_secret;
    use super::*;

    const SHARE: usize = 9 * 1024 * KIB;

    fn allowance(fields: Value, met_large_secret: bool) -> Allowance {
        let json_bytes = fields.to_string().len();
        Size::of(&kamus_secret(fields), json_bytes).allowance(SHARE, met_large_secret)
    }

    #[test]
    fn the_cost_counts_templates_and_copies() {
        let (short, long) = (json!({"a": "x".repeat(200)}), json!({"a": "x".repeat(5500)}));
        let repeated = json!({"b": "<%= a %>".repeat(240)});
        #[rustfmt::skip]
        let rules = [
            // How many run at once in a namespace, and how many Secrets each writes at once.
            ("a small object", json!({"stringData": short}), false, 55, 1),
            ("with copies", json!({"stringData": short, "copyTo": ["*"]}), false, 3, 16),
            ("a template of 1 MiB", json!({"stringData": long, "templates": repeated}), false, 1, 1),
            ("with copies", json!({"stringData": long, "templates": repeated, "copyTo": ["*"]}), false, 1, 1),
            ("a small merge into a large Secret", json!({"stringData": short}), true, 1, 1),
        ];
        for (case, fields, met_large_secret, at_once, parallel_writes) in rules {
            let allowance = allowance(fields, met_large_secret);
            assert_eq!(
                (SHARE / allowance.bytes, allowance.parallel_writes),
                (at_once, parallel_writes),
                "{case}"
            );
        }
    }

    #[test]
    fn after_meeting_a_large_secret_any_secret_can_be_read() {
        assert_eq!(allowance(json!({}), false).secret_bytes, SMALLEST_SECRET_BYTES);
        assert_eq!(allowance(json!({}), true).secret_bytes, usize::MAX);
    }
}
