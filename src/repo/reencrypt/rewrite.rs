//! Moves the values in one file's text to the first key.

use std::collections::BTreeSet;
use std::fmt::Display;

use crate::cipher::{Cipher, Ciphertext, DecryptError, legacy};
use crate::document::Diagnostic;
use crate::document::node::{Entry, Node};
use crate::document::objects::{self, is_kind, name_and_namespace};
use crate::document::splice::{self, Splice};
use crate::envelope::scan::{Found, refold, scan};
use crate::names::showable_key;
use crate::resource::KIND;
use crate::scope::Scope;
use crate::secret::Plaintext;

pub struct Rewriter<'a> {
    pub cipher: &'a Cipher,
    /// Also rewrite the values that are under the first key already.
    pub all: bool,
    /// For manifests that name none.
    pub namespace: Option<&'a str>,
    /// The account that the old values in ConfigMaps were encrypted for.
    pub account: Option<&'a str>,
}

#[derive(Default)]
pub struct Rewritten {
    pub text: String,
    pub moved: usize,
    pub kept: usize,
    /// The lines of old values that were left unchanged because their scope is unknown.
    pub left: BTreeSet<usize>,
}

impl Rewriter<'_> {
    /// Returns the whole new text, or a diagnostic for each value that cannot be moved.
    pub async fn rewrite(&self, text: &str) -> Result<Rewritten, Vec<Diagnostic>> {
        let mut result = Rewritten::default();
        let mut splices = Vec::new();
        let mut diagnostics = Vec::new();
        for found in scan(text) {
            match self.move_value(text, &found).await {
                Ok(Some(splice)) => splices.push(splice),
                Ok(None) => result.kept += 1,
                Err(problem) => diagnostics
                    .push(Diagnostic { line: found.line, message: format!("a value {problem}") }),
            }
        }

        // Kamus's old values have no prefix and no scope, so they are found through manifests.
        let objects = objects::parse(text).unwrap_or_default();
        let mut expected = Vec::new();
        for (position, object) in objects.iter().enumerate() {
            let Some(reader) = self.reader(object) else {
                result.left.extend(
                    object
                        .leaves()
                        .into_iter()
                        .filter(|leaf| {
                            legacy_value(leaf).is_some_and(|value| value.is_recognizable())
                        })
                        .map(|leaf| leaf.line),
                );
                continue;
            };
            for (field, entry) in object.values() {
                let Some(value) = legacy_value(&entry.value)
                    .filter(|value| value.is_recognizable() || is_kind(object, KIND))
                else {
                    continue;
                };
                match self.move_legacy_value(text, entry, value, &reader).await {
                    Ok((splice, new)) => {
                        splices.push(splice);
                        expected.push((position, field, entry.name(), new));
                    }
                    Err(problem) => diagnostics.push(Diagnostic::at(
                        &entry.key,
                        format_args!("{field}.{} {problem}", showable_key(entry.name())),
                    )),
                }
            }
        }
        if !diagnostics.is_empty() {
            return Err(diagnostics);
        }

        result.moved = splices.len();
        let is_as_expected = |new_text: &String| {
            let objects = if expected.is_empty() {
                Vec::new()
            } else {
                objects::parse(new_text).unwrap_or_default()
            };
            expected.iter().all(|(position, field, key, new)| {
                objects
                    .get(*position)
                    .and_then(|object| object.text_at(&[field, key]))
                    .map(str::trim)
                    == Some(new)
            })
        };
        let unsafe_edit =
            || vec![Diagnostic { line: 1, message: crate::document::edit::UnsafeEdit.to_string() }];
        result.text =
            splice::apply(text, splices).filter(is_as_expected).ok_or_else(unsafe_edit)?;
        result.left.extend(legacy::Value::lines_in(&result.text));
        Ok(result)
    }

    async fn move_value(&self, text: &str, found: &Found) -> Result<Option<Splice>, String> {
        let value = found.value.as_ref().map_err(|error| explain((*error).into()))?;
        if !self.all && self.cipher.is_first_key(&value.header().key).await.map_err(explain)? {
            return Ok(None);
        }
        let plaintext = self.cipher.recover(value).await.map_err(explain)?;
        let new = self.encrypt_and_verify(&value.header().scope, &plaintext).await?;
        Ok(Some(Splice { span: found.span.clone(), text: refold(&text[found.span.clone()], &new) }))
    }

    async fn move_legacy_value(
        &self,
        text: &str,
        entry: &Entry,
        value: legacy::Value,
        reader: &Result<Scope, String>,
    ) -> Result<(Splice, String), String> {
        let reader = reader.as_ref().map_err(Clone::clone)?;
        let plaintext =
            self.cipher.decrypt(&Ciphertext::Legacy(value), reader).await.map_err(explain)?;
        // Nothing is encrypted for `default`. In a KamusSecret, no account means the same.
        let account = reader.account().filter(|account| *account != "default").unwrap_or_default();
        let scope = Scope::new(reader.namespace(), account).map_err(cannot_encrypt)?;
        let new = self.encrypt_and_verify(&scope, &plaintext).await?;
        Ok((splice::set(text, entry, &new).ok_or("cannot be replaced where it stands")?, new))
    }

    /// Returns the scope that the object's old values were made for, or `None` to leave them alone.
    fn reader(&self, object: &Node) -> Option<Result<Scope, String>> {
        let own = name_and_namespace(object).ok().and_then(|(_, namespace)| namespace);
        let (namespace, account) = if is_kind(object, KIND) {
            (own.or(self.namespace), object.text_at(&["serviceAccount"]).unwrap_or_default())
        } else if is_kind(object, "ConfigMap") && own.is_none_or(|own| Some(own) == self.namespace)
        {
            (Some(self.namespace?), self.account?)
        } else {
            return None;
        };
        let namespace = namespace.ok_or(
            "is an old value in a manifest that names no namespace: pass one with -n".to_owned(),
        );
        Some(
            namespace
                .and_then(|namespace| Scope::of_reader(namespace, account).map_err(cannot_encrypt)),
        )
    }

    /// The old ciphertext is about to be lost, so decrypt the new one as a reader would, through
    /// the KMS.
    async fn encrypt_and_verify(
        &self,
        scope: &Scope,
        plaintext: &Plaintext,
    ) -> Result<String, String> {
        let new = self.cipher.encrypt(scope, plaintext).await.map_err(cannot_encrypt)?.to_string();
        let unproven = |why: &dyn Display| format!("was encrypted again, but the result {why}");
        match self.cipher.recover(&new.parse().map_err(|error| unproven(&error))?).await {
            Ok(opened) if opened == *plaintext => Ok(new),
            Ok(_) => Err(unproven(&"differs")),
            Err(error) => Err(unproven(&error)),
        }
    }
}

fn legacy_value(node: &Node) -> Option<legacy::Value> {
    legacy::Value::parse(node.text()?)
}

fn explain(error: DecryptError) -> String {
    format!("{error}{}", error.advice())
}

fn cannot_encrypt(error: impl Display) -> String {
    format!("cannot be encrypted again: {error}")
}
