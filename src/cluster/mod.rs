//! Calls to the Kubernetes API server, the permissions that they need, and leader election. Every
//! call has a deadline, and fails with an [`ApiError`], which holds none of the server's free text.

mod access;
mod client;
mod connect;
mod error;
pub mod events;
mod fence;
pub mod jwt;
mod kamus_secrets;
mod leader;
mod list;
pub mod list_splitter;
mod namespaces;
pub mod outbox;
mod pod_owners;
mod public_key;
mod required_permissions;
pub mod resources;
mod revisions;
pub mod rules;
mod secrets;
mod server;
mod tokens;
mod transport;
mod watch;
mod watched;
mod workloads;

pub use access::Subject;
pub use client::Cluster;
pub use error::{ApiError, DeniedBy};
pub use leader::Elector;
pub use namespaces::NamespaceEntry;
pub use pod_owners::PodOwner;
pub use public_key::Published;
pub use required_permissions::RequiredPermissions;
pub use secrets::{Run, SecretEntry};
pub use server::{Component, Server};
pub use tokens::Caller;
pub use watch::{StreamEvent, WatchStream};
pub use watched::{Selector, Watched};
pub use workloads::{ChangedSource, Data, SourceData};
