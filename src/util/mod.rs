//! Plumbing that knows nothing of keys or clusters.

pub(crate) mod backoff;
pub(crate) mod command;
pub(crate) mod json;
pub(crate) mod memory;
pub(crate) mod parallel;
pub mod text;
