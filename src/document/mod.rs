//! YAML, JSON and .env text as trees with spans, and edits that keep the rest of the text.

pub mod appsettings;
pub mod dotenv;
pub mod edit;
mod json;
pub mod node;
pub mod objects;
pub mod render;
pub mod splice;
pub mod yaml;
