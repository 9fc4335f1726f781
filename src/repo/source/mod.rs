//! What a file holds.

pub mod stand_in;
pub mod values;
