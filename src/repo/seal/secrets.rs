//! The Secrets in the manifests that `seal` is given.

use std::collections::HashSet;
use std::path::PathBuf;

use super::plain::{PlainSecret, reason_to_skip};
use crate::command::{CommandError, Console};
use crate::document::Diagnostic;
use crate::document::objects::{self, is_kind};
use crate::files::input::Input;
use crate::names::showable_key;
use crate::resource::mark::ADOPT;

/// Fails if there is no Secret. With no `files`, reads standard input.
pub fn read(files: &[PathBuf], console: &dyn Console) -> Result<Vec<PlainSecret>, CommandError> {
    let inputs = files.iter().map(|file| Input::new(Some(file)));
    let mut secrets = Vec::new();
    let mut names = HashSet::new();
    let mut others = 0;
    let mut some_are_live = false;
    for input in inputs.chain(files.is_empty().then_some(Input::Stdin)) {
        let invalid = |diagnostic| input.invalid(diagnostic);
        for object in input.parse(objects::parse)? {
            if !is_kind(&object, "Secret") {
                others += 1;
                continue;
            }
            if let Some(what) = reason_to_skip(&object) {
                let name = showable_key(object.text_at(&["metadata", "name"]).unwrap_or_default());
                console.note(&format!("skipped Secret {name}, which is {what}"));
                continue;
            }
            let mut secret = PlainSecret::read(&object).map_err(invalid)?;
            let name = secret.name.clone();
            if !names.insert((secret.namespace.clone(), name.clone())) {
                return Err(invalid(Diagnostic::at(
                    &object,
                    format_args!("Secret {name} appears twice; remove one"),
                ))
                .into());
            }
            for annotation in secret.drop_revealing_annotations() {
                console.note(&format!(
                    "left out the annotation {annotation:?} of {name}, which may hold its data"
                ));
            }
            some_are_live |= object.text_at(&["metadata", "uid"]).is_some();
            secrets.push(secret);
        }
    }

    if others > 0 {
        console.note(&format!("skipped {others} object(s) of other kinds"));
    }
    if some_are_live {
        console.note(&format!(
            "the controller takes over a Secret that exists only if it has the annotation \
             {ADOPT}. `kamus diff -f` prints the commands"
        ));
    }
    if secrets.is_empty() {
        return Err(CommandError::failed(
            "found no Secret to seal. For a .env file, use --from-env-file",
        ));
    }
    Ok(secrets)
}
