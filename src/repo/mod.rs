//! What commands do to a repository's files: a file or folder for each command, and the rules of
//! `.kamus.yaml`.

pub mod check;
pub mod config;
pub mod decrypt;
pub mod defaults;
pub mod diff;
pub mod encrypt;
pub mod encrypter;
pub mod exec;
pub mod found_values;
pub mod import;
mod kustomization;
pub mod list;
mod manifests;
mod placement;
pub mod reencrypt;
pub mod review;
mod same_keys;
pub mod seal;
pub mod set_value;
mod size;
mod stand_in;
pub mod terms;
pub mod unseal;
