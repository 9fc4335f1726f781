//! The Secrets that a Secret or a SopsSecret under SOPS describes.

use super::draft::{Draft, Origin, Problem, Source, Tool};
use crate::document::node::Node;
use crate::document::objects::{duplicate_keys, is_kind, name_and_namespace};
use crate::names::is_dns_subdomain;
use crate::repo::seal::plain::{PlainSecret, reason_to_skip, strings, values};
use crate::resource::inheritable;

pub const KINDS: [&str; 2] = ["Secret", "SopsSecret"];

pub fn is_encrypted(node: &Node) -> bool {
    node.leaves().iter().any(|leaf| leaf.typed().is_some_and(|text| text.starts_with("ENC[")))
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
) -> Result<Vec<Draft>, Problem> {
    let is_secret = is_kind(object, "Secret");
    if let Some(what) = reason_to_skip(object) {
        return Err(Problem(format!(
            "it is {what}, which no KamusSecret may make. Keep it as it is"
        )));
    }
    let owner = (!is_secret).then(|| name_and_namespace(object)).transpose()?.map(|it| it.0.into());
    let draft = |(index, (part, metadata)): (usize, (&Node, &Node))| {
        let tool = if is_secret { Tool::Secret } else { Tool::SopsSecret };
        let origin =
            Origin { owner: owner.clone(), ..origin.clone() }.with(tool, &sealed_parts(part));
        let mut draft = Draft::new(origin, source(index), settings(object, index)?);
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
pub fn secret(object: &Node, index: usize) -> Result<PlainSecret, Problem> {
    let mut problems = duplicate_keys(object);
    let values =
        parts(object).get(index).map(|(part, _)| values(part, &mut problems)).unwrap_or_default();
    match problems.into_iter().next() {
        Some(problem) => Err(problem.into()),
        None => Ok(PlainSecret { values, ..settings(object, index)? }),
    }
}

/// For each Secret: the node with its type and data, and the node with its name.
fn parts(object: &Node) -> Vec<(&Node, &Node)> {
    match object.get("spec") {
        Some(spec) => spec.items("secretTemplates").iter().map(|it| (it, it)).collect(),
        None => vec![(object, object.get("metadata").unwrap_or(object))],
    }
}

fn settings(object: &Node, index: usize) -> Result<PlainSecret, Problem> {
    let (_, namespace) = name_and_namespace(object)?;
    let (part, metadata) =
        *parts(object).get(index).ok_or(Problem::of("sops gave another object"))?;
    let name = metadata.text_at(&["name"]).filter(|name| is_dns_subdomain(name));
    Ok(PlainSecret {
        name: name.ok_or(Problem::of("a Secret in it has no valid name. Correct that"))?.into(),
        namespace: namespace.map(String::from),
        secret_type: part.text_at(&["type"]).map(String::from),
        labels: inheritable(&strings(metadata, "labels")?),
        annotations: inheritable(&strings(metadata, "annotations")?),
        immutable: part.get("immutable").is_some_and(|it| it.to_json() == true),
        ..PlainSecret::default()
    })
}

/// Only its ciphertexts: a value that was added by hand may be plain.
fn sealed_parts(part: &Node) -> String {
    let values = part.values().map(|(_, entry)| &entry.value).filter(|value| is_encrypted(value));
    values.filter_map(Node::typed).collect()
}
