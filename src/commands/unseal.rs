//! `kamus unseal`: the Secrets that a file's KamusSecrets stand for.

use k8s_openapi::api::core::v1::Secret;
use serde::Serialize;
use serde_json::{Value, json};

use crate::cipher::Cipher;
use crate::files::input::Input;
use crate::repo::manifests;
use crate::resource::{API_VERSION, KamusSecret, Mode, Sealed, Unsealed};
use crate::util::command::{CommandError, Console};
use crate::util::text::printable;

/// What `kamus unseal` prints for one KamusSecret.
#[derive(Serialize)]
#[serde(untagged)]
pub enum Printed {
    Secret(Box<Secret>),
    /// Of a kind that no cluster takes: applied as a Secret, it would remove the owner's keys.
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

/// Fails if `input` has none.
pub fn read(
    input: &Input,
    namespace: Option<&str>,
    console: &dyn Console,
) -> Result<Vec<KamusSecret>, CommandError> {
    let found = manifests::read(input, namespace)?;
    if found.kamus_secrets.is_empty() {
        return Err(CommandError::failed(format!("{input} holds no KamusSecret")));
    }
    if found.others > 0 {
        console.note(&format!("skipped {} object(s) of other kinds", found.others));
    }
    Ok(found.kamus_secrets)
}

/// Returns all of them or none: half a result would look like a whole one.
pub async fn unseal(
    kamus_secrets: &[KamusSecret],
    cipher: &Cipher,
) -> Result<Vec<Unsealed>, CommandError> {
    let mut secrets = Vec::new();
    let mut failures = Vec::new();
    for kamus_secret in kamus_secrets {
        match Sealed::unseal(kamus_secret, cipher).await {
            Ok(unsealed) => secrets.push(unsealed),
            Err(failure) => failures
                .push(printable(format_args!("KamusSecret {}: {failure}", kamus_secret.id()))),
        }
    }
    CommandError::unless_empty(failures).map(|()| secrets)
}
