//! The controller's rules: pure functions from what was observed to what to do. They make no call
//! and read no clock, so their tests need no control plane.

mod adoption;
pub mod cleanup;
pub mod consent;
pub mod copies;
pub mod cost;
pub mod digest;
pub mod expiry;
#[cfg(test)]
mod fixtures;
pub mod key_diff;
pub mod last_copy;
pub mod loss;
pub mod merge;
pub mod orphans;
pub mod outcome;
pub mod ownership;
pub mod plan;
pub mod preview;
mod pruning;
pub mod repair_backoff;
pub mod restarts;
pub mod sample;
pub mod stamp;
pub mod succession;
pub mod target;
pub mod verify;
