//! From a SealedSecret to a draft.

use std::collections::BTreeMap;

use super::draft::{Draft, Origin, SealedScope, Source, Target, Tool, names};
use super::go_template::translate;
use crate::document::node::Node;
use crate::document::objects::duplicate_keys;
use crate::repo::diagnostic::{Finding, Rule};
use crate::repo::sealing::plain::{PlainSecret, strings};
use crate::resource::{LAST_APPLIED, Strings, inheritable, mark};
use crate::types::names::{is_data_key, showable_key};
use crate::util::text::decode_base64;

pub const KIND: &str = "SealedSecret";
pub const PREFIX: &str = "sealedsecrets.bitnami.com/";

pub fn read(origin: Origin, object: &Node) -> Result<Draft, Finding> {
    if let Some(duplicate) = duplicate_keys(object).into_iter().next() {
        return Err(duplicate.into());
    }
    let (name, namespace) = names(object)?;
    let spec = object.get("spec").ok_or(Rule::InvalidManifest.finding("it has no spec"))?;
    let template = spec.get("template");
    let [labels, annotations] = metadata(Some(object))?;
    let [secret_labels, secret_annotations] = metadata(template)?;
    let scope = match ["cluster-wide", "namespace-wide"].map(|it| is_on(&annotations, it)) {
        [true, _] => SealedScope::ClusterWide,
        [false, true] => SealedScope::NamespaceWide,
        [false, false] => SealedScope::Strict,
    };

    let values = encrypted_values(spec)?;
    let texts = template.and_then(|it| it.get("data")).map(Node::entries).unwrap_or_default();
    let templates = texts.iter().map(|entry| {
        let text =
            if entry.value.is_null() { "" } else { entry.value.scalar().unwrap_or_default() };
        (entry.name().into(), translate(entry.name(), text, |key| values.contains_key(key)))
    });
    let templates = templates.collect();
    let source = match spec.text_at(&["data"]).filter(|blob| !blob.is_empty()) {
        None => Source::Sealed(scope, values),
        Some(_) if !values.is_empty() => {
            return Err(Rule::InvalidManifest
                .finding("it has both data and encryptedData")
                .help("Remove one"));
        }
        Some(blob) => Source::SealedBlob(scope, decode("spec.data", blob)?),
    };
    let secret = PlainSecret {
        name: name.into(),
        namespace: namespace.map(String::from),
        secret_type: template.and_then(|it| it.text_at(&["type"])).map(String::from),
        immutable: template
            .and_then(|it| it.get("immutable"))
            .is_some_and(|it| it.to_json() == true),
        labels: inheritable(&labels),
        annotations: inheritable(&annotations),
        values: BTreeMap::new(),
    };

    let origin = Origin {
        owner: Some(name.into()),
        ..origin.with(
            Tool::SealedSecret,
            &serde_json::json!([labels, annotations, spec.to_json()]).to_string(),
        )
    };
    let mut draft = Draft { templates, ..Draft::new(origin, source, secret) };
    draft.target = Target {
        is_merge: false,
        is_kept: is_on(&secret_annotations, "skip-set-owner-references"),
        labels: carried(&secret_labels),
        annotations: carried(&secret_annotations),
    };
    if draft.secret.labels.keys().any(|label| !secret_labels.contains_key(label)) {
        draft.notes.push("the SealedSecret's own labels now reach its Secret too".into());
    }
    if is_on(&secret_annotations, "patch") || is_on(&annotations, "patch") {
        draft.make_merge();
    }
    Ok(draft)
}

/// `name` is an annotation of Sealed Secrets, without its prefix.
pub fn is_on(annotations: &Strings, name: &str) -> bool {
    annotations.get(&format!("{PREFIX}{name}")).is_some_and(|value| value == "true")
}

/// The labels or annotations that were meant for the Secret itself.
pub fn carried(strings: &Strings) -> Strings {
    let mut carried = strings.clone();
    carried.retain(|key, _| {
        ![PREFIX, mark::PREFIX, LAST_APPLIED].iter().any(|it| key.starts_with(it))
    });
    carried
}

/// The labels and the annotations.
fn metadata(object: Option<&Node>) -> Result<[Strings; 2], Finding> {
    let Some(metadata) = object.and_then(|it| it.get("metadata")) else {
        return Ok(Default::default());
    };
    Ok([strings(metadata, "labels")?, strings(metadata, "annotations")?])
}

fn encrypted_values(spec: &Node) -> Result<BTreeMap<String, Vec<u8>>, Finding> {
    let value = |(key, text): (String, String)| {
        let name = format!("encryptedData.{}", showable_key(&key));
        if !is_data_key(&key) {
            return Err(Rule::InvalidManifest
                .finding(format_args!("{name} is not a valid key"))
                .help("Rename it"));
        }
        Ok((key, decode(&name, &text)?))
    };
    strings(spec, "encryptedData")?.into_iter().map(value).collect()
}

fn decode(name: &str, text: &str) -> Result<Vec<u8>, Finding> {
    let bytes = decode_base64(text.as_bytes()).map(|bytes| bytes.to_vec());
    bytes.ok_or_else(|| {
        Rule::InvalidManifest
            .finding(format_args!("{name} is not base64, so kubeseal didn't make it"))
            .help("Correct or remove it")
    })
}
