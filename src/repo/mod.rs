//! What commands do to a repository's files: seal, unseal, check, re-encrypt and diff, with the
//! rules of `.kamus.yaml`.

pub mod check;
pub mod config;
pub mod defaults;
pub mod diff;
pub mod encrypter;
mod manifests;
pub mod reencrypt;
pub mod seal;
mod size;
mod stand_in;
pub mod terms;
pub mod unseal;
