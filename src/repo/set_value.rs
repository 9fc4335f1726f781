//! `encrypt --into FILE --path a.b.c`.

use std::path::Path;

use zeroize::Zeroizing;

use crate::command::{CommandError, Console};
use crate::document::path::ValuePath;
use crate::document::set::{Set, set};
use crate::envelope::Envelope;
use crate::files::atomic;
use crate::files::input::Input;
use crate::files::lock::Turn;
use crate::kms::reference::has_all_keys;
use crate::text::{Encoding, printable, shown};

/// A place that is known to take a value. Other writers wait until it is dropped.
pub struct Slot<'a> {
    file: &'a Path,
    path: &'a ValuePath,
    before: Zeroizing<String>,
    encoding: Encoding,
    _turn: Turn,
}

impl<'a> Slot<'a> {
    pub fn open(
        file: &'a Path,
        path: &'a ValuePath,
        console: &dyn Console,
    ) -> Result<Self, CommandError> {
        let _turn = Turn::to_edit(file, || {
            console.note("waiting for another command that writes to that folder")
        })?;
        let (before, encoding) = if file.exists() {
            Input::File(file.into()).text_and_encoding()?
        } else {
            (Zeroizing::default(), Encoding::of(b""))
        };
        let slot = Self { file, path, before, encoding, _turn };
        slot.with("trial").map(|_| slot)
    }

    /// Returns whether it replaced something.
    pub fn fill(self, new: &Envelope, console: &dyn Console) -> Result<bool, CommandError> {
        let Set { text, old } = self.with(&new.to_string())?;
        atomic::replace(
            self.file,
            &self.encoding.encode(&self.before),
            &self.encoding.encode(&text),
        )?;
        if let Some(old) = old.as_ref().and_then(|it| it.text()?.parse::<Envelope>().ok())
            && (old.claims().to_string() != new.claims().to_string()
                || !has_all_keys(&old.keys(), &new.keys()))
        {
            console.warn(&format!(
                "the old value was for [{}] under {}, and the new one is for [{}] under {}",
                old.claims(),
                old.key_names(),
                new.claims(),
                new.key_names(),
            ));
        }
        Ok(old.is_some())
    }

    fn with(&self, value: &str) -> Result<Set, CommandError> {
        let is_new_json =
            self.before.trim().is_empty() && self.file.extension().is_some_and(|it| it == "json");
        set(if is_new_json { "{}\n" } else { &self.before }, self.path, value).map_err(|error| {
            CommandError::failed(format!("{}: {}", shown(self.file), printable(error)))
        })
    }
}
