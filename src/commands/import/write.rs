//! Seals an opened draft into its new file.

use std::collections::BTreeSet;

use serde_json::{Map, Value, json};

use super::draft::{Draft, Source};
use super::plan::Job;
use crate::document::render::{Format, render};
use crate::files::atomic;
use crate::files::walk::is_ignored;
use crate::repo::diagnostic::{Finding, Rule};
use crate::repo::sealing::encrypter::{Encrypter, to_strings};
use crate::repo::sealing::plain::{Manifest, PlainSecret};
use crate::repo::sealing::revealing::drop_revealing;
use crate::repo::sealing::size::check_size;
use crate::resource::mark::IMPORTED_FROM;
use crate::resource::{SecretSpec, Strings, validate};

pub async fn write(job: &mut Job, encrypter: &Encrypter) -> Result<(), Finding> {
    let (claims, namespace) = (job.claims()?, job.namespace().map(String::from));
    let Job { draft, output, .. } = job;
    validate::check_size(&draft.secret.values).map_err(|error| Rule::CannotSeal.finding(error))?;
    let Draft { secret, target, notes, .. } = draft;
    notes.extend(secret.drop_revealing_metadata());
    notes.extend(drop_revealing(&secret.values, &mut target.labels, &mut target.annotations));
    let translations = draft.templates.values().flatten();
    for (function, filter) in BTreeSet::from_iter(translations.flat_map(|it| it.approximations())) {
        draft.notes.push(format!(
            "{function} becomes {filter}, which agree on today's values but not on all"
        ));
    }

    let sealed = encrypter
        .encrypt_all(&claims, &draft.secret.values)
        .await
        .map_err(|error| Rule::CannotSeal.finding(error))?;
    let manifest = manifest(draft, namespace.as_deref(), to_strings(&sealed));
    let mut json = json!(manifest);
    draft.notes.extend(
        check_size(&draft.secret.name, &json).map_err(|error| Rule::CannotSeal.finding(error))?,
    );
    // Checks the controller's own rules, without the names, which may hold Flux's variables.
    json["metadata"]["namespace"] = json!("default");
    json["metadata"]["name"] = json!("imported");
    SecretSpec::read(
        &serde_json::from_value(json).map_err(|error| Rule::CannotSeal.finding(error))?,
    )
    .map_err(|it| Rule::InvalidManifest.finding(it.message))?;
    let text =
        render(&[manifest], Format::Yaml).map_err(|error| Rule::CannotSeal.finding(error))?;
    atomic::create(output, text.as_bytes()).map_err(|error| Rule::CannotWrite.finding(error))?;
    if is_ignored(output) {
        draft.notes.push("Git ignores the new file. Add it with `git add --force`".into());
    }
    Ok(())
}

fn manifest(draft: &Draft, namespace: Option<&str>, sealed: Strings) -> Manifest {
    let Draft { origin, secret, target, templates, .. } = draft;
    let is_own = !target.is_merge;
    let secret_type = secret.secret_type.clone().filter(|it| is_own && !it.is_empty());
    let settings =
        PlainSecret { namespace: namespace.map(String::from), secret_type, ..secret.clone() };
    let mut manifest = settings.manifest(None, sealed);
    // A SealedSecret's own annotations never reached its Secret.
    if matches!(draft.source, Source::Sealed(..) | Source::SealedBlob(..)) {
        manifest.propagate_annotations = None;
    }
    manifest.metadata.annotations.insert(IMPORTED_FROM.into(), origin.digest.clone());
    let translated = templates
        .iter()
        .filter_map(|(name, it)| Some((name.clone(), it.as_ref().ok()?.text.clone())));
    manifest.templates = translated.collect();

    let fields = [
        ("adopt", json!("IfIdentical"), true),
        ("mode", json!("Merge"), target.is_merge),
        ("onDelete", json!("Keep"), target.is_kept),
        ("immutable", json!(true), is_own && secret.immutable),
        ("labels", json!(target.labels), is_own && !target.labels.is_empty()),
        ("annotations", json!(target.annotations), is_own && !target.annotations.is_empty()),
    ];
    let fields =
        fields.into_iter().filter_map(|(name, value, is_set)| is_set.then(|| (name.into(), value)));
    manifest.target = Some(Value::Object(Map::from_iter(fields)));
    manifest
}
