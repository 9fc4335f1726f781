//! Digests in status, which let a restarted controller skip work that is already done.

use std::collections::BTreeMap;

use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::cluster::SecretEntry;
use crate::resource::{KamusSecret, KeyUsage, SecretSpec, mark};

/// Changes with anything that the Secret is made from.
///
/// The generation stands in for the values: hashing them would publish a hash of any plaintext
/// that was pasted in by mistake. The keys' names make a change of Kamus's settings decrypt its old
/// values again, since those name no key.
pub fn of_inputs(kamus_secret: &KamusSecret, spec: &SecretSpec, usage: &KeyUsage) -> String {
    let meta = &kamus_secret.metadata;
    let forced = meta.annotations.get(mark::RECONCILE);
    digest(&json!([meta.uid, meta.generation, spec.labels, spec.annotations, forced, usage.keys]))
}

/// Changes with anything that could give another result.
pub fn of_attempt(inputs: &str, settings: &[String], found: Option<&SecretEntry>) -> String {
    let found = found.map(|secret| [&secret.uid, &secret.resource_version]);
    digest(&json!([crate::VERSION, inputs, settings, found]))
}

/// Changes with anything in the manifest or the settings that could make a lost value open.
pub fn of_loss(kamus_secret: &KamusSecret, settings: &[String]) -> String {
    let meta = &kamus_secret.metadata;
    digest(&json!([meta.uid, meta.generation, meta.annotations.get(mark::RECONCILE), settings]))
}

/// `versions` has the resourceVersion of the copy in each namespace.
pub fn of_copies(inputs: &str, versions: &BTreeMap<String, String>) -> String {
    digest(&json!([inputs, versions]))
}

fn digest(parts: &Value) -> String {
    hex::encode(&Sha256::digest(parts.to_string())[..16])
}
