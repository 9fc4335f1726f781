//! Flux's `postBuild`, as far as the repository shows it. What it doesn't show stays a variable.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use regex::{Captures, Regex};
use serde_json::Value as Json;

use crate::document::node::Node;
use crate::document::objects::is_kind;

const OPT_OUT: &str = "kustomize.toolkit.fluxcd.io/substitute";

#[expect(clippy::expect_used, reason = "the pattern is constant, and the tests compile it")]
static VARIABLE: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"\$\$|\$\{([[:word:]]+)(?::?[-=]([^{}]*))?\}").expect("a valid pattern")
});

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Variables {
    known: BTreeMap<String, String>,
    /// No others can come from the cluster, so a default applies.
    are_all_known: bool,
}

impl Variables {
    /// `siblings` are the objects that are deployed with the Kustomization.
    pub fn new(post_build: &Json, siblings: &[&Node]) -> Self {
        let config_map = |reference: &Json| {
            let is_it = |it: &&&Node| {
                is_kind(it, "ConfigMap")
                    && it.text_at(&["metadata", "name"]) == reference["name"].as_str()
            };
            let found = siblings.iter().find(is_it).filter(|_| reference["kind"] == "ConfigMap")?;
            Some(found.get("data").map(Node::to_json).unwrap_or_default())
        };
        let references = post_build["substituteFrom"].as_array().into_iter().flatten();
        let maps = Vec::from_iter(references.map(config_map));
        let all = maps.iter().flatten().chain([&post_build["substitute"]]);
        let entries = all.filter_map(Json::as_object).flatten();
        Self {
            known: entries
                .filter_map(|(name, it)| Some((name.clone(), it.as_str()?.into())))
                .collect(),
            are_all_known: maps.iter().all(Option::is_some),
        }
    }

    pub fn apply(&self, object: &mut Node) {
        let opts_out = |field| object.text_at(&["metadata", field, OPT_OUT]) == Some("disabled");
        if !opts_out("labels") && !opts_out("annotations") {
            object.rewrite(&mut |leaf| {
                leaf.typed().filter(|it| it.contains('$')).map(|it| self.fill(it))
            });
        }
    }

    fn fill(&self, text: &str) -> String {
        let value = |found: &Captures<'_>| {
            let Some(name) = found.get(1) else { return "$".into() };
            let default = found.get(2).filter(|_| self.are_all_known).map(|it| it.as_str());
            let known =
                self.known.get(name.as_str()).map(String::as_str).filter(|it| !it.is_empty());
            known.or(default).unwrap_or(&found[0]).to_owned()
        };
        VARIABLE.replace_all(text, value).into()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_default_applies_only_if_the_cluster_cannot_set_the_variable() {
        let text = "${A} ${A:=x} ${B:=x} ${B} $${A}";
        let mut settings = json!({"substitute": {"A": "1"}});
        assert_eq!(Variables::new(&settings, &[]).fill(text), "1 1 x ${B} ${A}");
        settings["substituteFrom"] = json!([{"kind": "Secret", "name": "elsewhere"}]);
        assert_eq!(Variables::new(&settings, &[]).fill(text), "1 1 ${B:=x} ${B} ${A}");
    }
}
