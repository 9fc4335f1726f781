//! The Secrets in the manifests that `seal` is given.

use std::collections::HashSet;
use std::path::PathBuf;

use crate::document::LineError;
use crate::document::objects::is_kind;
use crate::files::walk::{FoundFile, manifests_with};
use crate::repo::sealing::inspect::has_stray_newline;
use crate::repo::sealing::plain::{PlainSecret, reason_to_skip};
use crate::repo::source::SourceFile;
use crate::resource::KIND;
use crate::resource::mark::ADOPT;
use crate::types::names::showable_key;
use crate::util::command::{CommandError, Console};

/// Fails if there is no Secret. With no `files`, reads standard input.
pub fn read(files: &[PathBuf], console: &dyn Console) -> Result<Vec<PlainSecret>, CommandError> {
    let mut secrets = Vec::new();
    let mut names = HashSet::new();
    let mut problems = Vec::new();
    let mut others = Vec::new();
    let mut some_are_live = false;
    for FoundFile { input, .. } in manifests_with("Secret", files)? {
        let invalid = |error| input.invalid(error);
        for object in SourceFile::open(input.clone())?.into_objects()? {
            if !is_kind(&object, "Secret") {
                others.push(object.text_at(&["kind"]).unwrap_or_default().to_owned());
                continue;
            }
            if let Some(what) = reason_to_skip(&object) {
                let name = showable_key(object.text_at(&["metadata", "name"]).unwrap_or_default());
                console.note(&format!("skipped Secret {name}, which is {what}"));
                continue;
            }
            let mut secret = match PlainSecret::read(&object) {
                Ok(secret) => secret,
                Err(found) => {
                    problems.extend(found.into_iter().map(|it| invalid(it).to_string()));
                    continue;
                }
            };
            let name = secret.name.clone();
            if !names.insert((secret.namespace.clone(), name.clone())) {
                return Err(invalid(LineError::at(
                    &object,
                    format_args!("Secret {name} appears twice; remove one"),
                ))
                .into());
            }
            for note in [secret.drop_instructions(), secret.drop_revealing_metadata()].concat() {
                console.note(&format!("{name}: {note}"));
            }
            for (key, _) in secret.values.iter().filter(|(_, value)| has_stray_newline(value)) {
                console.warn(&format!(
                    "{name}: the value of {key} ends in a newline, as `echo | base64` leaves it"
                ));
            }
            some_are_live |= object.text_at(&["metadata", "uid"]).is_some();
            secrets.push(secret);
        }
    }

    CommandError::unless_empty(problems)?;
    if !others.is_empty() {
        console.note(&format!("skipped {} object(s) of other kinds", others.len()));
    }
    if some_are_live {
        console.note(&format!(
            "the controller takes over a Secret that exists only if it has the annotation \
             {ADOPT}. `kamus diff -f` prints the commands"
        ));
    }
    if secrets.is_empty() {
        let has = |kind| others.iter().any(|other| other == kind);
        let advice = if has("SealedSecret") {
            "For a SealedSecret, use `kamus import`"
        } else if has(KIND) {
            "A KamusSecret is sealed already. To change it, use --into"
        } else {
            "For a .env file, use --from-env-file"
        };
        return Err(CommandError::failed(format!("found no Secret to seal. {advice}")));
    }
    Ok(secrets)
}
