//! `kamus check`.

pub mod rules;
