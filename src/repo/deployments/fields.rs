//! What each field of a kustomization refers to.

use crate::document::node::{Content, Node};

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Field {
    // In the order in which kustomize gathers objects, so that staging knows at each field whether
    // objects are missing.
    Resources,
    Charts,
    Generators {
        are_secret: bool,
    },
    GeneratorPlugins,
    Components,
    TransformerPlugins,
    /// Each item is a map with a `patch` or a `path`. In the old form, it is the bare patch or
    /// path.
    Patches,
    Replacements,
    Files,
    /// A map that may have a `path`.
    Schema,
    /// A field that fails the build unless the object that it names exists.
    Selective,
    /// A field that names no file.
    Setting,
    /// A field that cannot move or change a value.
    Irrelevant,
    Unknown,
}

impl Field {
    /// Kustomize ignores the case of a name.
    pub fn named(name: &str) -> Self {
        match name.to_ascii_lowercase().as_str() {
            "resources" | "bases" => Self::Resources,
            "helmcharts" | "helmchartinflationgenerator" => Self::Charts,
            "secretgenerator" => Self::Generators { are_secret: true },
            "configmapgenerator" => Self::Generators { are_secret: false },
            "generators" => Self::GeneratorPlugins,
            "components" => Self::Components,
            "transformers" => Self::TransformerPlugins,
            "patches" | "patchesstrategicmerge" | "patchesjson6902" => Self::Patches,
            "replacements" => Self::Replacements,
            "configurations" | "crds" => Self::Files,
            "openapi" => Self::Schema,
            "replicas" | "vars" => Self::Selective,
            "apiversion" | "kind" | "metadata" | "namespace" | "nameprefix" | "namesuffix"
            | "labels" | "commonlabels" | "commonannotations" | "images" | "imagetags"
            | "generatoroptions" | "sortoptions" => Self::Setting,
            "buildmetadata" | "helmglobals" | "validators" => Self::Irrelevant,
            _ => Self::Unknown,
        }
    }
}

/// A field of `map`, whatever its case.
pub fn get<'a>(map: &'a Node, name: &str) -> Option<&'a Node> {
    let entry = map.entries().iter().rfind(|entry| entry.name().eq_ignore_ascii_case(name));
    entry.map(|entry| &entry.value).filter(|value| !value.is_null())
}

/// A list's items, or else the node itself.
pub fn items(node: &Node) -> &[Node] {
    match &node.content {
        Content::List(items) => items,
        _ if node.is_null() => &[],
        _ => std::slice::from_ref(node),
    }
}

/// The items of a field of `map`.
pub fn listed<'a>(map: &'a Node, name: &str) -> &'a [Node] {
    get(map, name).map_or(&[], items)
}

/// A generator's `[KEY=]FILE`.
pub fn key_and_file(source: &str) -> (&str, &str) {
    source.split_once('=').unwrap_or((source.rsplit('/').next().unwrap_or(source), source))
}

/// Each text under `value` that may be a path.
pub fn paths(field: Field, value: &Node) -> Vec<&str> {
    if matches!(field, Field::Charts | Field::Selective | Field::Setting | Field::Irrelevant) {
        return Vec::new();
    }
    let names = ["path", "files", "envs", "env"];
    let of_item = |item| names.iter().flat_map(move |name| listed(item, name)).chain([item]);
    let texts = items(value).iter().flat_map(of_item).filter_map(Node::scalar);
    let is_generator = matches!(field, Field::Generators { .. });
    texts.map(|text| if is_generator { key_and_file(text).1 } else { text }).collect()
}
