//! `kamus decrypt`: the bytes of one value.

use crate::cipher::{Cipher, Ciphertext, DecryptError};
use crate::envelope::scan::scan;
use crate::envelope::{FormatError, PREFIX};
use crate::files::input::Input;
use crate::types::scope::{Reader, Scope};
use crate::types::secret::Plaintext;
use crate::util::command::CommandError;

/// With no `scope`, the value's claims are not checked: whoever holds the key could ignore them
/// anyway.
pub async fn decrypt(
    input: &Input,
    scope: Option<&Scope>,
    cipher: &Cipher,
) -> Result<Plaintext, CommandError> {
    let text = input.text()?;
    let value = text.trim().trim_matches(['"', '\'']).parse().map_err(|error: FormatError| {
        match scan(&text).len() {
            0 => format!("{input} {error}"),
            1 if text.trim_start().starts_with(PREFIX) => format!("{input} {error}"),
            _ => format!(
                "{input} holds more than one bare value. For a manifest, use `kamus unseal`"
            ),
        }
    });
    let value: Ciphertext = value.map_err(CommandError::failed)?;
    let opened = match (value.envelope(), scope) {
        (Some(envelope), None) => cipher.recover(envelope).await,
        (None, None) => {
            return Err(CommandError::usage(
                "an old value from Kamus doesn't state its scope: pass -n, and -a if it has an account",
            ));
        }
        (envelope, Some(scope)) => {
            let claims = envelope.map(|it| it.claims());
            let secret = claims.as_ref().and_then(|claims| claims.secret());
            cipher.decrypt(&value, Reader { scope, secret }).await
        }
    };
    opened.map_err(|error: DecryptError| {
        CommandError::failed(format!("the value {error}{}", error.advice()))
    })
}
