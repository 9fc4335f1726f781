//! The inside of the `kamus` binary.
//!
//! This library exists for that binary and its tests. It is not a public Rust API, and any release
//! may change it. `docs/architecture.md` explains the layers.

#![cfg_attr(not(test), warn(clippy::unwrap_used, clippy::expect_used, clippy::panic))]

pub mod api;
mod backoff;
pub mod cipher;
pub mod cli;
pub mod cluster;
mod command;
mod controller;
pub mod day;
mod doctor;
pub mod document;
pub mod envelope;
mod expiry;
mod files;
mod init;
mod json;
pub mod kms;
mod limits;
mod memory;
mod names;
mod object_id;
mod parallel;
pub mod repo;
mod resource;
mod rollout;
mod runtime;
pub mod scope;
pub mod secret;
pub mod telemetry;
pub mod text;

pub const VERSION: &str = env!("CARGO_PKG_VERSION");
