//! `kamus seal`: makes KamusSecrets from Secrets, files, literals or generated values (`create`), or
//! edits one in place (`into`).

mod create;
mod generate;
mod into;
mod options;
mod secrets;
mod values;

use std::path::Path;

pub use generate::Recipe;
pub use options::Options;
pub use values::{RegistryLogin, ValueInputs};

use self::values::PublicHalves;
use crate::files::atomic;
use crate::files::lock::WriteLock;
use crate::repo::rules::Policy;
use crate::repo::sealing::amend::Changes;
use crate::repo::sealing::encrypter::Encrypter;
use crate::util::command::{CommandError, Console};
use crate::util::text::shown;

pub enum Output<'a> {
    /// For standard output.
    Manifests(String),
    Created(&'a Path),
    Edited(&'a Path, Changes),
}

/// `connect` is called only if there is something to encrypt, and before any value is asked for.
pub async fn seal<'a>(
    options: &'a Options,
    connect: impl AsyncFnOnce(Option<&Policy>) -> Result<Encrypter, CommandError>,
    console: &dyn Console,
) -> Result<(Output<'a>, PublicHalves), CommandError> {
    let Some(file) = options.into.as_deref() else {
        let (text, public_halves) = create::manifests(options, connect, console).await?;
        return Ok((Output::Manifests(text), public_halves));
    };
    let _lock = WriteLock::to_edit(file, || {
        console.note("waiting for another command that writes to that folder")
    })?;
    if file.metadata().is_ok_and(|found| found.len() > 0) {
        let (changes, public_halves) = into::edit(file, options, connect, console).await?;
        return Ok((Output::Edited(file, changes), public_halves));
    }
    if !options.remove.is_empty() || !options.regenerate.is_empty() || options.replace_only {
        return Err(CommandError::failed(format!("{} doesn't exist, or is empty", shown(file))));
    }
    let (text, public_halves) = create::manifests(options, connect, console).await?;
    atomic::replace(file, b"", text.as_bytes())?;
    Ok((Output::Created(file), public_halves))
}
