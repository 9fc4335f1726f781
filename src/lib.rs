//! The inside of the `kamus` binary.
//!
//! This library exists for that binary and its tests. It is not a public Rust API, and any release
//! may change it. `docs/architecture.md` explains the layers.

#![cfg_attr(not(test), warn(clippy::unwrap_used, clippy::expect_used, clippy::panic))]

pub mod api;
pub mod cipher;
pub mod cli;
pub mod cluster;
pub mod commands;
mod controller;
pub mod document;
pub mod envelope;
mod files;
pub mod kms;
pub mod repo;
mod resource;
mod rollout;
mod runtime;
pub mod telemetry;
pub mod types;
pub mod util;

pub const VERSION: &str = env!("CARGO_PKG_VERSION");
