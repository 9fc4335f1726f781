//! What commands do to a repository.

pub mod check;
pub mod config;
pub mod reencrypt;
pub mod seal;
