//! Moves the values in one file's text.

use std::collections::BTreeSet;

use super::counts::Counts;
use super::mover::{Moved, Mover, cannot_encrypt, explain};
use crate::cipher::legacy;
use crate::document::LineError;
use crate::document::edit::UnsafeEdit;
use crate::document::node::{Node, literal};
use crate::document::objects::{self, is_kind, name_and_namespace, target_name};
use crate::document::splice::{self, Splice};
use crate::envelope::Envelope;
use crate::envelope::scan::{refold, scan};
use crate::repo::sealing::size::check_size;
use crate::resource::KIND;
use crate::types::names::showable_key;
use crate::types::scope::Scope;

pub struct Rewriter<'a> {
    pub mover: Mover<'a>,
    /// For manifests that name none.
    pub namespace: Option<&'a str>,
    /// The account that the old values in ConfigMaps were encrypted for.
    pub account: Option<&'a str>,
}

#[derive(Default)]
pub struct Rewritten {
    pub text: String,
    pub counts: Counts,
    /// The lines of old values that were left unchanged because their scope is unknown.
    pub left: BTreeSet<usize>,
    /// The old text of each value whose successor the user's keys don't open.
    pub unverified: Vec<String>,
    pub notes: Vec<String>,
    pub warnings: BTreeSet<String>,
}

#[derive(Default)]
struct Draft<'a> {
    result: Rewritten,
    splices: Vec<Splice>,
    errors: Vec<LineError>,
    /// The positions of the objects in which a value moved.
    changed: BTreeSet<usize>,
    /// What the new text must hold: an object's position, a path in it, and the text there.
    expected: Vec<(usize, [&'a str; 2], String)>,
}

impl Rewriter<'_> {
    /// Returns the whole new text, or a error for each value that cannot be moved.
    pub async fn rewrite(&self, text: &str) -> Result<Rewritten, Vec<LineError>> {
        let objects = objects::parse(text).unwrap_or_default();
        let mut draft = Draft::default();
        self.move_values(text, &objects, &mut draft).await;
        for (position, object) in objects.iter().enumerate() {
            self.move_legacy_values(text, position, object, &mut draft).await;
            if draft.changed.contains(&position) {
                self.move_object(text, position, object, &mut draft);
            }
        }
        // A template doesn't parse, so its manifests cannot follow.
        if self.mover.goal.namespaces.is_some()
            && objects.is_empty()
            && draft.result.counts.moved > 0
            && text.contains("namespace")
        {
            draft
                .result
                .warnings
                .insert("it is not plain YAML, so correct any namespace in it by hand".into());
        }
        if draft.errors.is_empty() { draft.finish(text) } else { Err(draft.errors) }
    }

    async fn move_values(&self, text: &str, objects: &[Node], draft: &mut Draft<'_>) {
        for found in scan(text) {
            let start = found.span.start;
            let position = Some(objects.partition_point(|object| object.span.end <= start))
                .filter(|next| objects.get(*next).is_some_and(|it| it.span.contains(&start)));
            let secret = position.and_then(|position| secret_of(&objects[position]));
            let given = self.namespace.zip(found.value.as_ref().ok());
            draft.result.counts.elsewhere +=
                usize::from(given.is_some_and(|(given, it)| !it.claims().namespaces.covers(given)));
            let moved = match &found.value {
                Ok(old) => self.mover.moved(old, secret).await.map(|new| Some(old).zip(new)),
                Err(error) => Err(explain((*error).into())),
            };
            match moved {
                Ok(Some((old, Moved { value: new, is_verified }))) => {
                    draft
                        .result
                        .unverified
                        .extend((!is_verified).then(|| text[found.span.clone()].into()));
                    draft.count(Some(old), &new);
                    draft.changed.extend(position);
                    let text = refold(&text[found.span.clone()], &new);
                    draft.splices.push(Splice { span: found.span, text });
                }
                Ok(None) => draft.result.counts.kept += 1,
                Err(problem) => draft
                    .errors
                    .push(LineError { line: found.line, message: format!("a value {problem}") }),
            }
        }
    }

    /// Kamus's old values have no prefix and no scope, so they are found through manifests.
    async fn move_legacy_values<'a>(
        &self,
        text: &str,
        position: usize,
        object: &'a Node,
        draft: &mut Draft<'a>,
    ) {
        let Some(reader) = self.reader(object) else {
            let is_old = |leaf: &&Node| legacy_value(leaf).is_some_and(|it| it.is_recognizable());
            return draft
                .result
                .left
                .extend(object.leaves().into_iter().filter(is_old).map(|leaf| leaf.line));
        };
        for (field, entry) in object.values() {
            let value = legacy_value(&entry.value);
            let Some(value) = value.filter(|it| it.is_recognizable() || is_kind(object, KIND))
            else {
                continue;
            };
            let moved = async {
                let new =
                    self.mover.moved_from_kamus(value, &reader.clone()?, secret_of(object)).await?;
                let splice = splice::set(text, entry, &new.value.to_string());
                Ok::<_, String>((splice.ok_or("cannot be replaced where it stands")?, new))
            };
            match moved.await {
                Ok((splice, Moved { value: new, is_verified })) => {
                    draft
                        .result
                        .unverified
                        .extend((!is_verified).then(|| text[splice.span.clone()].into()));
                    draft.count(None, &new);
                    draft.changed.insert(position);
                    draft.splices.push(splice);
                    draft.expected.push((position, [field, entry.name()], new.to_string()));
                }
                Err(problem) => draft.errors.push(LineError::at(
                    &entry.key,
                    format_args!("{field}.{} {problem}", showable_key(entry.name())),
                )),
            }
        }
    }

    /// A KamusSecret follows its values to their new namespace, or they would not open in it.
    fn move_object(&self, text: &str, position: usize, object: &Node, draft: &mut Draft<'_>) {
        let Some(namespaces) = self.mover.goal.namespaces else { return };
        let Ok((name, Some(own))) = name_and_namespace(object) else { return };
        if namespaces.covers(own) {
            return;
        }
        let entry = object.get("metadata").and_then(|metadata| metadata.entry("namespace"));
        let entry = entry.filter(|entry| is_kind(object, KIND) && !entry.value.is_shared);
        // Unquoted, a name such as `on` or `123` would not be text.
        let new = namespaces.name().filter(|new| literal(new).is_none());
        match entry.zip(new).and_then(|(entry, new)| Some((splice::set(text, entry, new)?, new))) {
            Some((splice, new)) => {
                draft.splices.push(splice);
                draft.expected.push((position, ["metadata", "namespace"], new.into()));
                draft.result.notes.push(format!("KamusSecret {name} goes from {own} to {new} too"));
            }
            None => draft.result.warnings.extend([format!(
                "{name} is still in {own}, where its values don't open. Correct metadata.namespace"
            )]),
        }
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
}

impl Draft<'_> {
    /// `old` is `None` for a value from Kamus.
    fn count(&mut self, old: Option<&Envelope>, new: &Envelope) {
        self.result.counts.add_move(old, new);
        if old.is_some_and(Envelope::is_post_quantum) && !new.is_post_quantum() {
            self.result.warnings.insert("its values were post-quantum, and no longer are".into());
        }
    }

    fn finish(self, text: &str) -> Result<Rewritten, Vec<LineError>> {
        let Self { mut result, splices, changed, expected, .. } = self;
        let unsafe_edit = || vec![LineError { line: 1, message: UnsafeEdit.to_string() }];
        result.text = splice::apply(text, splices).ok_or_else(unsafe_edit)?;
        result.left.extend(legacy::Value::lines_in(&result.text));
        if expected.is_empty() && result.text.len() <= text.len() {
            return Ok(result);
        }

        let objects = objects::parse(&result.text).unwrap_or_default();
        let holds = |(position, path, new): &(usize, [&str; 2], String)| {
            objects.get(*position).and_then(|object| object.text_at(path)).map(str::trim)
                == Some(new)
        };
        if !expected.iter().all(holds) {
            return Err(unsafe_edit());
        }
        for object in changed.iter().filter_map(|position| objects.get(*position)) {
            let Some(name) = secret_of(object) else { continue };
            let warning = check_size(&showable_key(name), &object.to_json());
            result
                .warnings
                .extend(warning.map_err(|problem| vec![LineError::at(object, problem)])?);
        }
        Ok(result)
    }
}

/// The name of the Secret that an object's values go into.
fn secret_of(object: &Node) -> Option<&str> {
    target_name(object).filter(|_| is_kind(object, KIND))
}

fn legacy_value(node: &Node) -> Option<legacy::Value> {
    legacy::Value::parse(node.text()?)
}
