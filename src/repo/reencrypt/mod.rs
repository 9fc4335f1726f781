//! `kamus reencrypt`.

pub mod rewrite;
