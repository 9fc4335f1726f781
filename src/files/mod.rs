//! Users' files as bytes and text: reading, walking folders, and atomic writes.

pub mod atomic;
pub mod git;
pub mod input;
pub mod lock;
pub mod public_key;
pub mod scratch;
pub mod walk;
