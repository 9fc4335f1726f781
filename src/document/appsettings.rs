//! Kamus's `appsettings.secrets.json`.

use zeroize::Zeroizing;

use super::node::{Content, Node};
use super::{LineError, yaml};

/// The settings, each named as its environment variable would be.
pub fn parse(text: &str) -> Result<Vec<(String, Zeroizing<String>)>, LineError> {
    // .NET allows comments.
    let strict =
        json5::from_str::<serde_json::Value>(text).map(|json| Zeroizing::new(json.to_string()));
    match &yaml::documents(strict.as_ref().map_or(text, |strict| strict))?[..] {
        [root] if matches!(root.content, Content::Map(..)) => Ok(flatten(root, "")),
        _ => {
            let message = "it must hold one JSON object, as Kamus's appsettings.secrets.json does";
            Err(LineError { line: 1, message: message.into() })
        }
    }
}

fn flatten(section: &Node, prefix: &str) -> Vec<(String, Zeroizing<String>)> {
    let settings = section.entries().iter().flat_map(|entry| {
        let name = format!("{prefix}{}", entry.name());
        match &entry.value.content {
            Content::Map(..) => flatten(&entry.value, &format!("{name}__")),
            Content::Scalar(text, _) if !entry.value.is_null() => vec![(name, text.clone())],
            _ => vec![(name, Zeroizing::default())],
        }
    });
    settings.collect()
}
