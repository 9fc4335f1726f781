//! Moves the values in one file's text.

use std::collections::BTreeSet;

use super::counts::Counts;
use super::mover::{Moved, Mover, cannot_encrypt, explain};
use crate::cipher::legacy;
use crate::document::edit::UnsafeEdit;
use crate::document::node::{Entry, Node, literal};
use crate::document::objects::{is_kind, name_and_namespace, target_name};
use crate::document::path::Step;
use crate::document::splice::{self, Splice};
use crate::document::template::{self, is_variable};
use crate::envelope::scan::refold;
use crate::envelope::{Envelope, FormatError};
use crate::repo::deployments::{Destination, Destinations};
use crate::repo::diagnostic::{Finding, Rule};
use crate::repo::sealing::size::check_size;
use crate::repo::source::values::{Encrypted, FoundValue, Slot};
use crate::repo::source::{Form, SourceFile};
use crate::resource::KIND;
use crate::types::names::showable_key;
use crate::types::scope::Scope;

pub struct Rewriter<'a> {
    pub source: &'a SourceFile,
    pub destinations: &'a Destinations,
    pub mover: Mover<'a>,
    /// For manifests that name none.
    pub namespace: Option<&'a str>,
    /// The account that the old values in ConfigMaps were encrypted for.
    pub account: Option<&'a str>,
}

/// Findings come with their lines, unless they are about the whole file.
#[derive(Default)]
pub struct Rewritten {
    pub text: String,
    pub counts: Counts,
    /// The old text of each value whose successor the user's keys don't open.
    pub unverified: Vec<String>,
    pub notes: Vec<String>,
    pub warnings: BTreeSet<(Option<usize>, Finding)>,
}

#[derive(Default)]
struct Draft<'a> {
    result: Rewritten,
    splices: Vec<Splice>,
    /// The positions of the objects in which a value moved.
    changed: BTreeSet<usize>,
    /// What the new text must hold: an object's position, a path in it, and the text there.
    expected: Vec<(usize, [&'a str; 2], String)>,
}

impl<'a> Rewriter<'a> {
    /// Returns the whole new text, or a finding for each value that cannot be moved.
    pub async fn rewrite(
        &self,
        values: &[FoundValue],
    ) -> Result<Rewritten, Vec<(Option<usize>, Finding)>> {
        let (mut draft, mut errors) = (Draft::default(), Vec::new());
        for found in values {
            let moved = match &found.value {
                Ok(Encrypted::Current(old)) => {
                    let is_anchor =
                        |other: &FoundValue| other.span.is_some() && other.value == found.value;
                    if found.span.is_none() && values.iter().any(is_anchor) {
                        continue;
                    }
                    self.move_value(found, old, &mut draft).await.map_err(|it| it.about("a value"))
                }
                Ok(Encrypted::Legacy(_)) | Err(FormatError::NotACiphertext) => {
                    self.move_legacy_value(found, &mut draft).await
                }
                Err(error) => Err(explain((*error).into()).about("a value")),
            };
            errors.extend(moved.err().map(|finding| (Some(found.line), finding)));
        }
        self.move_objects(&mut draft);
        if errors.is_empty() { draft.finish(&self.source.text) } else { Err(errors) }
    }

    async fn move_value(
        &self,
        found: &FoundValue,
        old: &Envelope,
        draft: &mut Draft<'_>,
    ) -> Result<(), Finding> {
        draft.result.counts.elsewhere +=
            usize::from(self.namespace.is_some_and(|given| !old.claims().namespaces.covers(given)));
        let secret = self.deployed_secret(found.document, old.claims().secret())?;
        let Some(new) = self.mover.moved(old, secret).await? else {
            draft.result.counts.kept += 1;
            return Ok(());
        };
        let [from, to] = [old, &new.value].map(|value| value.claims().secret().map(String::from));
        if let Some((from, to)) = from.zip(to).filter(|(from, to)| from != to) {
            draft
                .result
                .notes
                .push(format!("{} is now bound to {to}, and not to {from}", found.subject()));
        }
        let escaped =
            || Rule::CannotWrite.finding("is spelled with escapes").help("Write it plainly");
        let span = found.span.clone().ok_or_else(escaped)?;
        let splice = Splice { text: refold(&self.source.text[span.clone()], &new.value), span };
        draft.replace(&self.source.text, found, splice, &new);
        Ok(())
    }

    /// Kamus's old values state no scope, so only those of a KamusSecret or a ConfigMap can move.
    async fn move_legacy_value(
        &self,
        found: &FoundValue,
        draft: &mut Draft<'a>,
    ) -> Result<(), Finding> {
        let movable = self.entry_of(found).and_then(|(position, field, entry)| {
            let value = legacy::Value::parse(entry.value.text()?)?;
            Some((position, field, entry, value, self.reader(&self.source.documents[position])?))
        });
        let Some((position, field, entry, value, reader)) = movable else {
            if found.value.is_ok() {
                draft.result.counts.left += 1;
                draft.warn(
                    Some(found.line),
                    Rule::StaleKey.finding("an old value from Kamus was left"),
                );
            }
            return Ok(());
        };
        let moved = async {
            let secret = self.deployed_secret(Some(position), None)?;
            let new = self.mover.moved_from_kamus(value, &reader?, secret).await?;
            let splice = splice::set(&self.source.text, entry, &new.value.to_string());
            Ok((
                splice.ok_or(Rule::CannotWrite.finding("cannot be replaced where it stands"))?,
                new,
            ))
        };
        let about = |finding: Finding| {
            finding.about(format_args!("{field}.{}", showable_key(entry.name())))
        };
        let (splice, new) = moved.await.map_err(about)?;
        draft.expected.push((position, [field, entry.name()], new.value.to_string()));
        draft.replace(&self.source.text, found, splice, &new);
        Ok(())
    }

    /// The position of its object, and its field and entry there.
    fn entry_of(&self, found: &FoundValue) -> Option<(usize, &'static str, &'a Entry)> {
        let position = found.document.filter(|_| self.source.form == Form::Manifest)?;
        let (field, key) = match &found.slot {
            Slot::Entry { field, key } => (*field, key),
            Slot::Field(path) => match &path.0[..] {
                [Step::Key(field), Step::Key(key)] if field == "data" => ("data", key),
                _ => return None,
            },
            Slot::Text => return None,
        };
        Some((position, field, self.source.documents[position].get(field)?.entry(key)?))
    }

    /// A KamusSecret follows its values to their new namespace, or they would not open in it.
    fn move_objects(&self, draft: &mut Draft<'_>) {
        let Some(namespaces) = self.mover.goal.namespaces else { return };
        let stays = |problem: String, help| Rule::WrongScope.finding(problem).help(help);
        if self.source.form != Form::Manifest {
            if draft.result.counts.moved > 0 && self.source.text.contains("namespace") {
                draft.warn(
                    None,
                    Rule::Unchecked
                        .finding("it is not plain YAML, so correct any namespace in it by hand"),
                );
            }
            return;
        }
        for position in draft.changed.clone() {
            let object = &self.source.documents[position];
            let Ok((name, own)) = name_and_namespace(object) else { continue };
            for Destination { root, namespace, .. } in self.destinations_of(object) {
                let other =
                    namespace.as_deref().filter(|it| Some(*it) != own && !namespaces.covers(it));
                if let Some(other) = other.map(showable_key) {
                    let problem =
                        format!("{root} still puts {name} in {other}, where its values don't open");
                    draft.warn(Some(object.line), stays(problem, "Correct the namespace there"));
                }
            }
            let Some(own) = own.filter(|own| !namespaces.covers(own)) else { continue };
            let entry = object.get("metadata").and_then(|metadata| metadata.entry("namespace"));
            let entry = entry.filter(|entry| is_kind(object, KIND) && !entry.value.is_shared);
            // Unquoted, a name such as `on` or `123` would not be text.
            let new = namespaces.name().filter(|new| literal(new).is_none());
            match entry
                .zip(new)
                .and_then(|(entry, new)| Some((splice::set(&self.source.text, entry, new)?, new)))
            {
                Some((splice, new)) => {
                    draft.splices.push(splice);
                    draft.expected.push((position, ["metadata", "namespace"], new.into()));
                    draft
                        .result
                        .notes
                        .push(format!("KamusSecret {name} goes from {own} to {new} too"));
                }
                None => {
                    let problem = format!("{name} is still in {own}, where its values don't open");
                    draft.warn(Some(object.line), stays(problem, "Correct metadata.namespace"));
                }
            }
        }
    }

    /// Returns the scope that the object's old values were made for, or `None` to leave them alone.
    fn reader(&self, object: &Node) -> Option<Result<Scope, Finding>> {
        let written = name_and_namespace(object).ok().and_then(|(_, namespace)| namespace);
        let deployed = self
            .destinations_of(object)
            .iter()
            .map(|it| it.namespace.as_deref().or(self.namespace));
        let deployed = BTreeSet::from_iter(deployed);
        let own = deployed.first().copied().unwrap_or(written).or(self.namespace);
        let account = if is_kind(object, KIND) {
            object.text_at(&["serviceAccount"]).unwrap_or_default()
        } else if is_kind(object, "ConfigMap") && own == self.namespace {
            self.account?
        } else {
            return None;
        };
        let doubt = self.source.input.path().and_then(|file| self.destinations.doubts(file).next());
        Some(match (own, doubt) {
            (_, Some(doubt)) => Err(Rule::Unverified
                .finding(format_args!(
                    "is an old value, and its namespace is unknown. {}: {}",
                    doubt.place(),
                    doubt.finding.message
                ))
                .help("Correct that, or pass --no-render")),
            (None, _) => Err(Rule::NoNamespace
                .finding("is an old value in a manifest that names no namespace")
                .help("Pass one with -n")),
            _ if deployed.len() > 1 && self.mover.goal.namespaces.is_none() => {
                Err(Rule::NoNamespace
                    .finding("is an old value that is deployed to several namespaces")
                    .help("Pass them all with --to-namespace"))
            }
            (Some(namespace), _) => Scope::of_reader(namespace, account).map_err(cannot_encrypt),
        })
    }

    /// The name of a document's Secret, with any prefix. An unknown name fails only a value that
    /// would be bound to it.
    fn deployed_secret(
        &self,
        document: Option<usize>,
        bound_to: Option<&str>,
    ) -> Result<Option<&'a str>, Finding> {
        let Some(object) = document.map(|position| &self.source.documents[position]) else {
            return Ok(None);
        };
        let Some((file, written)) = self.source.input.path().zip(secret_of(object)) else {
            return Ok(None);
        };
        match self.destinations.secret_name(file, object, written) {
            Err(unknown) if self.mover.goal.binds(bound_to) => {
                Err(Rule::Unverified.finding(format_args!("cannot be bound: {unknown}")))
            }
            deployed => Ok(deployed.ok()),
        }
    }

    fn destinations_of(&self, object: &Node) -> &'a [Destination] {
        self.source
            .input
            .path()
            .and_then(|file| self.destinations.get(file, object.line))
            .unwrap_or_default()
    }
}

impl Draft<'_> {
    fn replace(&mut self, text: &str, old: &FoundValue, splice: Splice, new: &Moved) {
        self.result.unverified.extend((!new.is_verified).then(|| text[splice.span.clone()].into()));
        self.result.counts.add_move(old.envelope(), &new.value);
        if old.envelope().is_some_and(Envelope::is_post_quantum) && !new.value.is_post_quantum() {
            self.warn(
                None,
                Rule::OtherKey.finding("its values were post-quantum, and no longer are"),
            );
        }
        self.changed.extend(old.document);
        self.splices.push(splice);
    }

    fn warn(&mut self, line: Option<usize>, finding: Finding) {
        self.result.warnings.insert((line, finding.into_warning()));
    }

    fn finish(self, text: &str) -> Result<Rewritten, Vec<(Option<usize>, Finding)>> {
        let Self { mut result, splices, changed, expected } = self;
        let unsafe_edit = || vec![(None, Rule::CannotWrite.finding(UnsafeEdit))];
        result.text = splice::apply(text, splices).ok_or_else(unsafe_edit)?;
        if expected.is_empty() && result.text.len() <= text.len() {
            return Ok(result);
        }

        let objects = template::parse(&result.text).unwrap_or_default();
        let holds = |(position, path, new): &(usize, [&str; 2], String)| {
            objects.get(*position).and_then(|object| object.text_at(path)).map(str::trim)
                == Some(new)
        };
        if !expected.iter().all(holds) {
            return Err(unsafe_edit());
        }
        for object in changed.iter().filter_map(|position| objects.get(*position)) {
            let Some(name) = secret_of(object) else { continue };
            let checked = check_size(&showable_key(name), &object.to_json());
            let warning = checked
                .map_err(|error| vec![(Some(object.line), Rule::CannotSeal.finding(error))])?;
            result.warnings.extend(
                warning.map(|it| (Some(object.line), Rule::CannotSeal.finding(it).into_warning())),
            );
        }
        Ok(result)
    }
}

/// The name of the Secret that an object's values go into.
pub fn secret_of(object: &Node) -> Option<&str> {
    target_name(object).filter(|name| is_kind(object, KIND) && !is_variable(name))
}
