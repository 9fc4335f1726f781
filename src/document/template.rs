//! Manifests with Helm's or Jinja's actions, or Flux's variables in them.

use super::node::{Content, Node, SyntaxError};
use super::objects;

/// Four bytes, like the `{{` and `}}` that it replaces.
const MASKED_LINE: &str = "#   ";

/// Like [`objects::parse`], but a template's actions become variables. Spans fit `text`.
pub fn parse(text: &str) -> Result<Vec<Node>, SyntaxError> {
    match objects::parse(text) {
        Ok(objects) if !objects.iter().any(has_bare_action) => Ok(objects),
        plain => objects::parse(&mask(text)).or(plain),
    }
}

/// Whether a field that the schema checks is filled in later.
pub fn has_variables(object: &Node) -> bool {
    let free_text = ["data", "stringData", "templates"];
    let fields = object.entries().iter().filter(|entry| !free_text.contains(&entry.name()));
    fields.flat_map(|entry| entry.value.leaves()).filter_map(Node::scalar).any(is_variable)
}

pub fn is_variable(text: &str) -> bool {
    text.contains("${") || text.contains("{{")
}

/// Whether `text` is a block scalar of which [`mask`] has left only comments.
pub fn is_masked_block(text: &str) -> bool {
    text.trim_start().starts_with(MASKED_LINE)
        && text.lines().all(|it| matches!(it.trim(), "" | "#"))
}

/// Unquoted, `{{ x }}` is valid YAML: a map whose key is a map.
pub fn has_bare_action(node: &Node) -> bool {
    match &node.content {
        Content::List(items) => items.iter().any(has_bare_action),
        _ => node
            .entries()
            .iter()
            .any(|entry| entry.key.scalar().is_none() || has_bare_action(&entry.value)),
    }
}

/// Turns a template into YAML of the same length. An action that is alone on its lines becomes a
/// comment, and any other a variable.
pub fn mask(text: &str) -> String {
    // Jinja's statements.
    let text = text.replace("{%", "{{").replace("%}", "}}");
    let mut masked = String::with_capacity(text.len());
    let mut rest = text.as_str();
    while let Some((before, after)) = rest.split_once("{{")
        && let Some((inside, after)) = after.split_once("}}")
    {
        masked.push_str(before);
        let start_of_line = masked.rsplit('\n').next().unwrap_or_default().trim();
        let end_of_line = after.lines().next().unwrap_or_default().trim();
        let is_alone =
            start_of_line.is_empty() && (end_of_line.is_empty() || end_of_line.starts_with("{{"));
        let blank = |byte| if matches!(byte, b'\r' | b'\n') { byte as char } else { ' ' };
        if is_alone {
            masked.extend(MASKED_LINE.chars().chain(inside.bytes().map(blank)));
        } else if inside.contains('\n') || inside.is_empty() {
            masked.extend("${_}".chars().chain(inside.bytes().map(blank)));
        } else {
            masked.push_str(&format!("${{{}}}", "_".repeat(inside.len() + 1)));
        }
        rest = after;
    }
    masked + rest
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_template_reads_as_yaml_of_the_same_length() {
        let text = "{% if a %}\n{{- if .a }}\r\n{{/* é\nx */}}\na: {{ é }}-b\nc: \"{{ include \"x\" . }}\"\nd:\n  {{- toYaml . }}\n{{ end }}";
        assert_eq!(mask(text).len(), text.len());
        let object = parse(text).ok().unwrap().remove(0);
        assert_eq!(
            object.to_json(),
            json!({"a": "${_____}-b", "c": format!("${{{}}}", "_".repeat(16)), "d": null})
        );
        assert!(has_variables(&object));
    }

    #[test]
    fn braces_in_quotes_stay_where_the_text_is_yaml() {
        let object = parse("templates: {a: '{{ x }}'}").ok().unwrap().remove(0);
        assert_eq!(object.text_at(&["templates", "a"]), Some("{{ x }}"));
        assert!(!has_variables(&object));
    }
}
