//! The init container's files: the ciphertexts that it reads, and the formats that it writes.

mod ejs;
pub mod folders;
pub mod formats;
mod script;
mod typed;
