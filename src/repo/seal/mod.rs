//! `kamus seal`.

pub mod generate;
pub mod plain;
