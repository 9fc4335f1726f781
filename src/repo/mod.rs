//! What commands do to a repository's files: seal, unseal, check, re-encrypt and diff, with the
//! defaults of `.kamus.yaml`.

pub mod check;
mod config;
pub mod defaults;
pub mod diff;
pub mod encrypter;
mod manifests;
pub mod reencrypt;
pub mod seal;
pub mod unseal;
