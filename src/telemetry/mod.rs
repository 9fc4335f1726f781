//! A server's logs, metrics and readiness.

pub mod health;
mod label;
pub mod log;
pub mod memory;
pub mod metrics;
pub mod object_gauges;
pub mod problems;
