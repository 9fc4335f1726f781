//! The rules of restarts: pure functions from what was observed to what to do. They make no call and
//! read no clock, so their tests need no control plane.

pub mod debounce;
pub mod digester;
pub mod faults;
#[cfg(test)]
mod fixtures;
pub mod history;
pub mod notes;
pub mod pod;
pub mod progress;
pub mod record;
pub mod reloader;
pub mod reports;
pub mod restart;
pub mod risk;
pub mod sharing;
#[cfg(test)]
mod simulation;
pub mod source;
pub mod spec;
pub mod stage;
pub mod trial;
pub mod uses;
pub mod version;
