//! What a cluster gets from one root, with the origin of each object and value.

use serde_json::Value as Json;

use super::kustomize::{self, BuildError};
use super::root::Root;
use super::stage::{Fault, LeftOut, ORIGIN, Original, Stage};
use super::tree::Place;
use crate::document::node::Node;
use crate::document::objects;
use crate::repo::source::values::{FoundValue, Leaf};

/// The length of the hash that kustomize adds to a generated name, with its dash.
const HASH_SUFFIX_LENGTH: usize = 11;

pub struct Deployment {
    pub objects: Vec<Object>,
    pub left_out: Vec<LeftOut>,
    /// The root has patches or replacements.
    pub is_patched: bool,
}

pub struct Object {
    /// The rendered object. Its line numbers match no file, and a Secret's values are hidden.
    pub node: Node,
    pub origin: Place,
    /// The object's own namespace, or else the one that Argo CD gives it.
    pub namespace: Option<String>,
    /// Known for Secrets and their like.
    pub effect: Effect,
    pub parts: Vec<Part>,
}

/// A value of an object, and where it was written.
pub struct Part {
    /// The value's offset in [`Object::node`].
    start: usize,
    pub place: Place,
    /// The first line of the document that holds the value.
    pub document: usize,
}

/// What rendering did to an object besides giving it a namespace, from least to most.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Effect {
    None,
    Metadata,
    Name,
    Content,
}

pub struct Failure {
    pub cause: Cause,
    /// Parts of the root were left out, which may have caused the failure.
    pub is_incomplete: bool,
}

pub enum Cause {
    File(Place, Fault),
    Build(BuildError),
}

pub fn render(root: &Root) -> Result<Deployment, Failure> {
    let mut stage = Stage::new(&root.tree);
    let documents = build(root, &mut stage);
    let documents =
        documents.map_err(|cause| Failure { cause, is_incomplete: !stage.left_out.is_empty() })?;
    let objects = documents.into_iter().map(|node| Object::new(node, root, &stage)).collect();
    Ok(Deployment { objects, left_out: stage.left_out, is_patched: stage.is_patched })
}

fn build(root: &Root, stage: &mut Stage<'_>) -> Result<Vec<Node>, Cause> {
    stage.add_root(root).map_err(|(place, fault)| Cause::File(place, fault))?;
    let text = match root.is_kustomized() {
        true => kustomize::build(&stage.files).map_err(Cause::Build)?,
        false => stage.files.iter().flat_map(|(_, text)| ["---\n", text, "\n"]).collect(),
    };
    let unread =
        |error| Cause::File(root.place.clone(), Fault::Invalid(format!("its output is {error}")));
    objects::parse(&text).map_err(unread)
}

impl Object {
    fn new(mut node: Node, root: &Root, stage: &Stage<'_>) -> Self {
        let marked =
            node.text_at(&["metadata", "annotations", ORIGIN]).and_then(|it| stage.masks.find(it));
        // If a patch replaced all annotations, our mark is gone, and anything may have changed.
        let effect = marked.map_or(Effect::Content, |(number, _)| {
            stage
                .originals
                .get(&number)
                .map_or(Effect::None, |original| Effect::of(original, &node.to_json()))
        });
        let mut parts = Vec::new();
        node.rewrite(&mut |leaf| {
            let (_, masked) = stage.masks.find(leaf.scalar()?)?;
            parts.push(Part {
                start: leaf.span.start,
                place: masked.place.clone(),
                document: masked.document,
            });
            leaf.scalar().map(|text| stage.masks.restore(text))
        });
        root.variables.iter().for_each(|variables| variables.apply(&mut node));

        let first = parts.first().map(|part| Place { line: part.document, ..part.place.clone() });
        let origin = marked
            .map(|(_, masked)| masked.place.clone())
            .or(first)
            .unwrap_or_else(|| root.place.clone());
        let own = node.text_at(&["metadata", "namespace"]).filter(|name| !name.is_empty());
        let namespace = own.map(String::from).or_else(|| root.default_namespace.clone());
        Self { node, origin, namespace, effect, parts }
    }

    pub fn part_at(&self, leaf: &Node) -> Option<&Part> {
        self.parts.iter().find(|part| part.start == leaf.span.start)
    }

    /// Each ciphertext, with the part that holds it and its line in that part's file.
    pub fn values(&self) -> Vec<(&Part, FoundValue)> {
        let of_leaf = |leaf: Leaf<'_>| {
            let part = self.part_at(leaf.node)?;
            let placed = move |found: FoundValue| {
                (part, FoundValue { line: part.place.line + found.line - leaf.line, ..found })
            };
            Some(leaf.values().into_iter().map(placed))
        };
        Leaf::all(&self.node).into_iter().filter_map(of_leaf).flatten().collect()
    }
}

impl Effect {
    fn of(Original { json: original, is_generated }: &Original, rendered: &Json) -> Self {
        let [old, new] =
            [original, rendered].map(|it| it["metadata"]["name"].as_str().unwrap_or_default());
        let has_hash =
            *is_generated && new.starts_with(old) && new.len() == old.len() + HASH_SUFFIX_LENGTH;
        // A generator's options set these.
        let skipped: &[_] = if *is_generated { &["metadata", "immutable"] } else { &["metadata"] };
        let differs =
            |old: &Json, new: &Json, skipped| comparable(old, skipped) != comparable(new, skipped);
        if differs(original, rendered, skipped) {
            Self::Content
        } else if old != new && !has_hash {
            Self::Name
        } else if !is_generated
            && differs(&original["metadata"], &rendered["metadata"], &["namespace"])
        {
            Self::Metadata
        } else {
            Self::None
        }
    }
}

/// Without the fields in `skipped`, our annotation, and the empty ones that kustomize drops or adds.
fn comparable(json: &Json, skipped: &[&str]) -> Json {
    match json {
        Json::Object(fields) => {
            let kept = fields
                .iter()
                .filter(|(name, _)| *name != ORIGIN && !skipped.contains(&name.as_str()));
            let kept = kept.map(|(name, value)| (name.clone(), comparable(value, &[])));
            let kept = serde_json::Map::from_iter(kept.filter(|(_, value)| !value.is_null()));
            if kept.is_empty() { Json::Null } else { kept.into() }
        }
        Json::Array(items) => items.iter().map(|item| comparable(item, &[])).collect(),
        _ => json.clone(),
    }
}
