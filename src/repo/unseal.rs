//! `kamus unseal`: the Secrets that a file's KamusSecrets stand for.

use k8s_openapi::api::core::v1::Secret;

use super::manifests;
use crate::cipher::Cipher;
use crate::command::{CommandError, Console};
use crate::files::input::Input;
use crate::resource::Sealed;
use crate::text::printable;

/// Returns all of them or none: piped into kubectl, half a result would look like a whole one.
pub async fn unseal(
    input: &Input,
    namespace: Option<&str>,
    cipher: &Cipher,
    console: &dyn Console,
) -> Result<Vec<Secret>, CommandError> {
    let found = manifests::read(input, namespace)?;
    if found.kamus_secrets.is_empty() {
        return Err(CommandError::failed(format!("{input} holds no KamusSecret")));
    }
    if found.others > 0 {
        console.note(&format!("skipped {} object(s) of other kinds", found.others));
    }

    let mut secrets = Vec::new();
    let mut failures = Vec::new();
    for kamus_secret in &found.kamus_secrets {
        match Sealed::unseal(kamus_secret, cipher).await {
            Ok(unsealed) => secrets.push(unsealed.to_secret()),
            Err(failure) => failures
                .push(printable(format_args!("KamusSecret {}: {failure}", kamus_secret.id()))),
        }
    }
    CommandError::unless_empty(failures).map(|()| secrets)
}
