//! The flags that several commands share.

pub mod cluster;
pub mod encrypter;
pub mod kamus_flags;
pub mod keys;
pub mod legacy;
pub mod server;
