//! Pure functions from what was observed to what to do.

pub mod consent;
pub mod digest;
pub mod merge;
pub mod outcome;
pub mod ownership;
pub mod plan;
pub mod repair_backoff;
