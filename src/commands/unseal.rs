//! `kamus unseal`: the Secrets that a file's KamusSecrets stand for.

use k8s_openapi::api::core::v1::Secret;
use serde::Serialize;
use serde_json::{Value, json};

use crate::resource::{API_VERSION, KamusSecret, Mode, Unsealed};

/// What `kamus unseal` prints for one KamusSecret.
#[derive(Serialize)]
#[serde(untagged)]
pub enum Printed {
    Secret(Box<Secret>),
    /// Has a kind that no cluster accepts: applied as a Secret, it would remove the owner's keys.
    MergedKeys(Value),
}

impl Printed {
    pub fn new(kamus_secret: &KamusSecret, unsealed: &Unsealed) -> Self {
        let secret = unsealed.to_secret();
        match kamus_secret.mode() {
            Mode::Own => Self::Secret(secret.into()),
            Mode::Merge => Self::MergedKeys(json!({
                "apiVersion": API_VERSION,
                "kind": "MergedKeys",
                "metadata": {"name": secret.metadata.name, "namespace": secret.metadata.namespace},
                "data": secret.data,
            })),
        }
    }
}
