//! Manifests as text.

use serde::Serialize;

#[derive(Debug, Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    Yaml,
    Json,
}

#[derive(Debug, thiserror::Error)]
#[error("cannot write the result as {0:?}; please report it")]
pub struct RenderError(Format);

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct List<'a, T> {
    api_version: &'static str,
    kind: &'static str,
    items: &'a [T],
}

/// Several objects become YAML documents, or a JSON `List`.
pub fn render<T: Serialize>(objects: &[T], format: Format) -> Result<String, RenderError> {
    let text = match (format, objects) {
        (Format::Yaml, _) => {
            let documents: Option<Vec<_>> = objects.iter().map(yaml).collect();
            documents.map(|documents| documents.join("---\n"))
        }
        (Format::Json, [object]) => json(object),
        (Format::Json, items) => json(&List { api_version: "v1", kind: "List", items }),
    };
    text.ok_or(RenderError(format))
}

fn yaml(object: &impl Serialize) -> Option<String> {
    // A folded value is harder to copy, and to find with grep.
    let options = serde_saphyr::ser_options! { prefer_block_scalars: false };
    serde_saphyr::to_string_with_options(object, options).ok()
}

fn json(object: &impl Serialize) -> Option<String> {
    serde_json::to_string_pretty(object).ok().map(|text| text + "\n")
}
