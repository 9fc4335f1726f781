//! The rules for values outside a KamusSecret.

use super::{Checked, ManifestOptions, Rule};
use crate::cipher::{DecryptError, legacy};
use crate::document::LineError;
use crate::document::node::Node;
use crate::document::objects::is_kind;
use crate::document::template::is_variable;
use crate::envelope::Claims;
use crate::envelope::scan::scan;
use crate::types::names::showable_key;
use crate::types::scope::Namespaces;

impl Checked {
    /// Values in Helm values, or in a ConfigMap for the init container.
    pub(super) fn other_object(&mut self, object: &Node, options: &ManifestOptions<'_>) {
        let own = object.text_at(&["metadata", "namespace"]).filter(|own| !is_variable(own));
        let namespaces: Vec<_> = match (options.placed_in, own) {
            (None, Some(own)) => vec![own],
            (placed, _) => {
                placed.or(options.namespaces).into_iter().flat_map(Namespaces::iter).collect()
            }
        };
        let namespaces = is_kind(object, "ConfigMap").then_some(&namespaces[..]);
        // SOPS keeps its own wrapped keys there, which look like Kamus's values.
        let ours = object.entries().iter().filter(|entry| entry.name() != "sops");
        let leaves = match object.entries() {
            [] => object.leaves(),
            _ => ours.flat_map(|entry| entry.value.leaves()).collect(),
        };
        for leaf in leaves {
            let text = leaf.typed().unwrap_or_default();
            match legacy::Value::parse(text).filter(legacy::Value::is_recognizable) {
                Some(_) => self.values.push((leaf.line, None)),
                None => self.loose_values(text, leaf.line, namespaces),
            }
        }
    }

    /// `config_map` has the namespaces of the ConfigMap that holds them, if one does.
    pub(super) fn loose_values(
        &mut self,
        text: &str,
        first_line: usize,
        config_map: Option<&[&str]>,
    ) {
        self.values
            .extend(legacy::Value::lines_in(text).iter().map(|line| (first_line + line - 1, None)));
        for found in scan(text) {
            let line = first_line + found.line - 1;
            let mut add = |rule, message| self.findings.push((rule, LineError { line, message }));
            match found.value {
                Ok(value) => {
                    let problem = config_map.and_then(|it| config_map_problem(&value.claims(), it));
                    problem
                        .into_iter()
                        .for_each(|it| add(Rule::WrongScope, format!("a value {it}")));
                    self.values.push((line, Some(value)));
                }
                Err(error) => add(Rule::Damaged, format!("a value {error}. Encrypt it again")),
            }
        }
    }
}

fn config_map_problem(claims: &Claims, namespaces: &[&str]) -> Option<String> {
    if let Some(namespace) = namespaces.iter().find(|it| !claims.namespaces.covers(it)) {
        return Some(format!(
            "was encrypted for [{claims}], not for namespace {}",
            showable_key(namespace)
        ));
    }
    let error = DecryptError::OnlyIntoSecret(claims.secret()?.into());
    Some(format!("{error}{}", error.advice()))
}
