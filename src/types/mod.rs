//! The small types and rules that every layer speaks in.

pub mod day;
pub(crate) mod expiry;
pub(crate) mod limits;
pub(crate) mod names;
pub(crate) mod object_id;
pub mod scope;
pub mod secret;
pub(crate) mod within;
