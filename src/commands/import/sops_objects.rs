//! The Secrets that a Secret or a SopsSecret under SOPS describes.

use super::draft::{Draft, KSOPS, Origin, Source, Tool, is_name, names};
use super::report::SEAL_LIVE;
use crate::document::node::Node;
use crate::document::objects::{duplicate_keys, is_kind};
use crate::repo::diagnostic::{Finding, Rule};
use crate::repo::sealing::plain::{PlainSecret, reason_to_skip, strings, values};
use crate::resource::inheritable;

pub const KINDS: [&str; 2] = ["Secret", "SopsSecret"];

pub fn is_encrypted(node: &Node) -> bool {
    node.leaves().iter().any(|leaf| leaf.scalar().is_some_and(|text| text.starts_with("ENC[")))
}

pub fn has_encrypted_names(object: &Node) -> bool {
    let names = parts(object)
        .into_iter()
        .flat_map(|(_, metadata)| [metadata.get("name"), metadata.get("namespace")]);
    names.chain([object.get("kind")]).flatten().any(is_encrypted)
}

/// `object` has readable names, and `encrypted` is as in the file.
pub fn drafts(
    origin: Origin,
    object: &Node,
    encrypted: &Node,
    source: impl Fn(usize) -> Source,
) -> Result<Vec<Draft>, Finding> {
    let is_secret = is_kind(object, "Secret");
    if let Some(what) = reason_to_skip(object) {
        return Err(Rule::Unsupported
            .finding(format_args!("it is {what}, which no KamusSecret may make"))
            .help("Keep it as it is"));
    }
    if parts(encrypted).is_empty() {
        return Err(Rule::Unsupported
            .finding("it has no spec.secretTemplates")
            .help(format_args!("Seal its Secret: {SEAL_LIVE}")));
    }
    let owner = (!is_secret).then(|| names(object)).transpose()?.map(|it| it.0.into());
    let draft = |(index, (part, metadata)): (usize, (&Node, &Node))| {
        let tool = if is_secret { Tool::Secret } else { Tool::SopsSecret };
        let origin = Origin { owner: owner.clone(), ..origin.clone() }
            .with(tool, &text_to_digest(part, metadata));
        let mut draft = Draft::new(origin, source(index), settings(object, index)?);
        if is_secret && let Some(metadata) = object.get("metadata") {
            draft.follow_ksops(metadata);
        }
        let enforces = object.get("spec").and_then(|spec| spec.get("enforceOwnership"));
        draft.is_enforced = enforces.is_some_and(|it| it.to_json() != false);
        if ["labels", "annotations"].iter().any(|it| metadata.get(it).is_some_and(is_encrypted)) {
            draft
                .notes
                .push("its labels or annotations were encrypted, and become readable".into());
        }
        Ok(draft)
    };
    parts(encrypted).into_iter().enumerate().map(draft).collect()
}

/// The Secret at `index` of a decrypted `object`.
pub fn secret(object: &Node, index: usize) -> Result<PlainSecret, Finding> {
    if object.text_at(&["apiVersion"]) == Some("isindir.github.com/v1alpha2") {
        return Err(Rule::Unsupported
            .finding("v1alpha2 gives `data` another meaning")
            .help("Pass --from-cluster"));
    }
    let mut problems = duplicate_keys(object);
    let values =
        parts(object).get(index).map(|(part, _)| values(part, &mut problems)).unwrap_or_default();
    match problems.into_iter().next() {
        Some(problem) => Err(problem.into()),
        None => Ok(PlainSecret { values, ..settings(object, index)? }),
    }
}

/// The keys whose values Flux sees as text, and so fills its variables in.
pub fn text_keys(object: &Node) -> impl Iterator<Item = &str> {
    let values = object.values().filter(|(field, _)| *field == "stringData");
    values.map(|(_, entry)| entry.name())
}

/// For each Secret: the node with its type and data, and the node with its name.
fn parts(object: &Node) -> Vec<(&Node, &Node)> {
    match object.get("spec") {
        Some(spec) => spec.items("secretTemplates").iter().map(|it| (it, it)).collect(),
        None => vec![(object, object.get("metadata").unwrap_or(object))],
    }
}

pub fn settings(object: &Node, index: usize) -> Result<PlainSecret, Finding> {
    let (_, namespace) = names(object)?;
    let (part, metadata) =
        *parts(object).get(index).ok_or(Rule::Unsupported.finding("sops gave another object"))?;
    let name = metadata.text_at(&["name"]).filter(|name| is_name(name));
    let mut annotations = inheritable(&strings(metadata, "annotations")?);
    annotations.retain(|name, _| !name.starts_with(KSOPS));
    Ok(PlainSecret {
        name: name
            .ok_or(
                Rule::InvalidManifest
                    .finding("a Secret in it has no valid name")
                    .help("Correct that"),
            )?
            .into(),
        namespace: namespace.map(String::from),
        secret_type: part.text_at(&["type"]).map(String::from),
        labels: inheritable(&strings(metadata, "labels")?),
        annotations,
        immutable: part.get("immutable").is_some_and(|it| it.to_json() == true),
        ..PlainSecret::default()
    })
}

/// The text to digest: the Secret's settings and ciphertexts. A value that was added by hand may be
/// plain, so it is left out.
fn text_to_digest(part: &Node, metadata: &Node) -> String {
    let settings = [
        part.get("type"),
        part.get("immutable"),
        metadata.get("labels"),
        metadata.get("annotations"),
    ];
    let values = part
        .values()
        .map(|(_, entry)| (entry.name(), entry.value.scalar().filter(|it| it.starts_with("ENC["))));
    serde_json::json!([settings.map(|it| it.map(Node::to_json)), Vec::from_iter(values)])
        .to_string()
}
