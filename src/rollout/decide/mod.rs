//! Pure functions from what was observed to what to do.

pub mod record;
pub mod uses;
