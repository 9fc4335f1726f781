//! The one test of what is a manifest.

use std::path::Path;

use crate::document::node::Node;
use crate::document::{LineError, objects, template};
use crate::files::walk::has_manifest_name;
use crate::resource::KIND;

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Form {
    /// A file that is only searched for values.
    Text,
    Manifest,
    /// A manifest that some tool must fill in first.
    Template,
    HelmTemplate,
    /// A file that should be a manifest, and doesn't parse.
    Invalid(LineError),
}

/// `is_named` if the user, or a kustomization, has asked for this very file.
pub fn parse(path: Option<&Path>, text: &str, is_named: bool) -> (Form, Vec<Node>) {
    let is_template_name = path.is_some_and(is_template_name);
    let is_meant = is_named
        || path.is_some_and(has_manifest_name)
        || (is_template_name && (names_a_secret(text) || text.contains("encryptedData")));
    if !is_meant && !["Secret", "ConfigMap", "ENC["].iter().any(|word| text.contains(word)) {
        return (Form::Text, Vec::new());
    }
    let has_actions = text.contains("{{");
    let masked = || objects::parse(&template::mask(text));
    let (form, documents) = match objects::parse(text) {
        plain if has_actions && path.is_some_and(is_in_a_chart) => {
            (Form::HelmTemplate, masked().or(plain).unwrap_or_default())
        }
        Ok(documents) if !documents.iter().any(template::has_bare_action) => (
            if has_actions && is_template_name { Form::Template } else { Form::Manifest },
            documents,
        ),
        plain => match masked().or(plain) {
            Ok(documents) => (Form::Template, documents),
            Err(error) => (Form::Invalid(error.into()), Vec::new()),
        },
    };
    let is_object = |document: &Node| document.get("kind").or(document.get("sops")).is_some();
    if is_meant || documents.iter().any(is_object) {
        (form, documents)
    } else {
        (Form::Text, Vec::new())
    }
}

/// Whether a text that may not parse seems to hold a Secret, a KamusSecret or a generator.
pub fn names_a_secret(text: &str) -> bool {
    let words = || text.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
    let is_kind = |(field, kind)| field == "kind" && ["Secret", "SecretList"].contains(&kind);
    let has_data = || words().any(|word| word == "data" || word == "stringData");
    text.contains(KIND)
        || text.contains("secretGenerator:")
        || (text.contains("Secret") && words().zip(words().skip(1)).any(is_kind) && has_data())
}

/// Such as `secret.tpl`, `secret.yaml.j2` or `secret.yml.bak`.
fn is_template_name(path: &Path) -> bool {
    let endings = ["tpl", "tmpl", "gotmpl", "j2"];
    path.extension().is_some_and(|ending| endings.iter().any(|known| ending == *known))
        || (!has_manifest_name(path)
            && path.file_stem().is_some_and(|stem| has_manifest_name(stem.as_ref())))
}

fn is_in_a_chart(path: &Path) -> bool {
    let path = std::path::absolute(path).unwrap_or_default();
    path.ancestors()
        .any(|folder| folder.ends_with("templates") && folder.with_file_name("Chart.yaml").exists())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_is_a_manifest() {
        let secret = "kind: Secret\ndata: {a: '{{ .a }}'}";
        for (name, text, expected) in [
            ("a.yaml", "a: 1", "Manifest"),
            ("a.yaml", "a: [", "Invalid"),
            ("a.yaml", "a: {{ .a }}", "Template"),
            ("a.yaml", secret, "Manifest"),
            ("a.yaml.j2", secret, "Template"),
            ("a.yaml.bak", "a: 1", "Text"),
            ("a.txt", secret, "Manifest"),
            ("a.md", "A Secret:\n\n```\nkind: Secret\ndata: {}\n```", "Text"),
        ] {
            let (form, _) = parse(Some(name.as_ref()), text, false);
            assert!(format!("{form:?}").starts_with(expected), "{name} {text}: {form:?}");
        }
    }
}
