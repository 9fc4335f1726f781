//! The flags that several commands share.

pub mod cluster;
pub mod encrypter;
pub mod kamus_flags;
pub mod keys;
pub mod legacy;
pub mod parse;
pub mod paths;
pub mod published;
pub mod recovery;
pub mod server;

/// The formats of a command that reports findings.
#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum ReportFormat {
    Text,
    Json,
}
