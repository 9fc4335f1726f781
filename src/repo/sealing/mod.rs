//! What all commands that make new values have in common.

pub mod amend;
pub mod encrypter;
pub mod inspect;
pub mod plain;
pub mod revealing;
pub mod same_keys;
pub mod size;
pub mod terms;
