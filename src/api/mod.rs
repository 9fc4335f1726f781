//! The HTTP side: the encryptor, the decryptor and their client, and the life cycle, routes and limits
//! that every server has.

mod audit;
mod body;
mod budget;
pub mod client;
mod connections;
pub mod decryptor;
pub mod encryptor;
mod fields;
pub mod lifecycle;
pub mod limits;
mod problem;
pub mod public_key_file;
mod routes;
mod server;
pub mod tls;
pub mod token_cache;
