//! `encrypt --into FILE --path a.b.c`.

use std::path::Path;

use zeroize::Zeroizing;

use crate::document::path::ValuePath;
use crate::document::set::{Set, set};
use crate::envelope::Envelope;
use crate::files::atomic;
use crate::files::input::Input;
use crate::files::lock::WriteLock;
use crate::util::command::{CommandError, Console};
use crate::util::text::{Encoding, printable, shown};

/// A place that is known to take a value. Other writers wait until it is dropped.
pub struct Slot<'a> {
    file: &'a Path,
    path: &'a ValuePath,
    before: Zeroizing<String>,
    encoding: Encoding,
    _lock: WriteLock,
}

impl<'a> Slot<'a> {
    pub fn open(
        file: &'a Path,
        path: &'a ValuePath,
        console: &dyn Console,
    ) -> Result<Self, CommandError> {
        let _lock = WriteLock::to_edit(file, || {
            console.note("waiting for another command that writes to that folder")
        })?;
        let (before, encoding) = if file.exists() {
            Input::File(file.into()).text_and_encoding()?
        } else {
            (Zeroizing::default(), Encoding::of(b""))
        };
        let slot = Self { file, path, before, encoding, _lock };
        slot.with("trial").map(|_| slot)
    }

    /// The ciphertext that would be replaced.
    pub fn old(&self) -> Option<Envelope> {
        self.with("trial").ok()?.old?.text()?.parse().ok()
    }

    /// Returns whether an old value was replaced.
    pub fn fill(self, new: &Envelope) -> Result<bool, CommandError> {
        let Set { text, old } = self.with(&new.to_string())?;
        atomic::replace(
            self.file,
            &self.encoding.encode(&self.before),
            &self.encoding.encode(&text),
        )?;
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
