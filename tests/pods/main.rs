//! The chart's pods, on the real node of `scripts/node`. Run them with `scripts/test-pods`.

mod availability;
mod install;
mod keys;
mod manual;
mod memory;
mod release;
mod stages;
#[allow(
    dead_code,
    unused_imports,
    reason = "it is shared with the other tests, which use all of it"
)]
#[path = "../support/mod.rs"]
mod support;
mod workloads;
