//! YAML, JSON and .env text as trees with spans, the Kubernetes objects in them, and edits that
//! leave the rest of the text alone. It does no I/O.

pub mod appsettings;
pub mod dotenv;
pub mod edit;
mod json;
pub mod kamus_secret;
mod line_error;
pub mod lists;
pub mod node;
pub mod objects;
pub mod path;
pub mod render;
pub mod set;
pub mod splice;
pub mod template;
pub mod yaml;

pub use line_error::LineError;
