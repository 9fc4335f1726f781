//! `kamus import`, on files from the real kubeseal and sops.

mod cut_over;
mod edits;
mod pitfalls;
mod sealed_secrets;
mod sops;

use serde_json::Value;

use crate::support::{Run, items};

/// The entry of the JSON report for the Secret or file `name`.
#[track_caller]
fn entry(run: &Run, name: &str) -> Value {
    let report: Value = serde_json::from_str(&run.stdout).expect(&run.stderr);
    let is_it = |it: &&Value| it["name"] == name || it["file"] == format!("./{name}");
    items(&report["secrets"]).iter().find(is_it).expect(&run.stdout).clone()
}
