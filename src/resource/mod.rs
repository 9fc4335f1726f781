//! The KamusSecret resource, its status, and the Secret that a manifest stands for.

pub mod changed;
pub mod crd;
mod failure;
mod first_expiry;
mod inherit;
mod manifest;
pub mod mark;
mod metadata;
mod permission;
pub mod revision;
mod secret_spec;
pub mod status;
mod target;
mod template;
mod unseal;
pub mod validate;

pub use failure::{Failure, Reason};
pub use first_expiry::FirstExpiry;
pub use inherit::{inheritable, invites_a_writer, is_deployment_instruction};
pub use manifest::{KamusSecret, Value};
pub use metadata::{LAST_APPLIED, Metadata, Owner, Strings};
pub use permission::Permission;
pub use secret_spec::SecretSpec;
pub use target::Mode;
pub use template::{Template, TemplateError};
pub use unseal::{CONCURRENT_UNWRAPS, KeyUsage, Sealed, Unsealed};

pub const GROUP: &str = "soluto.com";
pub const VERSION: &str = "v1alpha2";
pub const API_VERSION: &str = "soluto.com/v1alpha2";
pub const KIND: &str = "KamusSecret";
pub const PLURAL: &str = "kamussecrets";
/// Our name in `managedFields`.
pub const FIELD_MANAGER: &str = "kamus";
