//! Flux's `postBuild`, as far as the repository shows it. What it doesn't show stays a variable.

use std::collections::{BTreeMap, BTreeSet};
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

#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Variables {
    known: BTreeMap<String, String>,
    /// The names that come from a Secret, whose values we don't have.
    hidden: BTreeSet<String>,
    /// No other variables can come from the cluster, so a default applies.
    are_all_known: bool,
}

impl Variables {
    /// `siblings` are the objects that are deployed with the Kustomization, which is in `namespace`.
    pub fn new(post_build: &Json, namespace: Option<&str>, siblings: &[&Node]) -> Self {
        let mut variables = Self { are_all_known: true, ..Self::default() };
        for reference in post_build["substituteFrom"].as_array().into_iter().flatten() {
            let is_referenced = |sibling: &&&Node| {
                reference["kind"].as_str().is_some_and(|kind| is_kind(sibling, kind))
                    && sibling.text_at(&["metadata", "name"]) == reference["name"].as_str()
                    && sibling
                        .text_at(&["metadata", "namespace"])
                        .zip(namespace)
                        .is_none_or(|(a, b)| a == b)
            };
            match siblings.iter().find(is_referenced) {
                Some(found) => {
                    for (_, entry) in found.values() {
                        let value = entry.value.scalar().unwrap_or_default();
                        variables.known.insert(entry.name().into(), value.into());
                        variables
                            .hidden
                            .extend(is_kind(found, "Secret").then(|| entry.name().into()));
                    }
                }
                // A source that we cannot see may override any earlier variable.
                None => variables = Self::default(),
            }
        }
        let own = post_build["substitute"].as_object().into_iter().flatten();
        variables
            .known
            .extend(own.filter_map(|(name, it)| Some((name.clone(), it.as_str()?.into()))));
        variables
    }

    pub fn values(&self) -> impl Iterator<Item = &str> {
        self.known.values().map(String::as_str)
    }

    /// Each name and value that Git shows in plain.
    pub fn plain(&self) -> impl Iterator<Item = (&String, &String)> {
        self.known.iter().filter(|(name, _)| !self.hidden.contains(*name))
    }

    pub fn applies_to(&self, object: &Node) -> bool {
        let opts_out = |field| object.text_at(&["metadata", field, OPT_OUT]) == Some("disabled");
        !opts_out("labels") && !opts_out("annotations")
    }

    pub fn apply(&self, object: &mut Node) {
        if self.applies_to(object) {
            object.rewrite(&mut |leaf| {
                leaf.scalar().filter(|text| text.contains('$')).map(|text| self.fill(text))
            });
        }
    }

    /// What Flux makes of `text`, if the repository shows that for sure.
    pub fn exactly(&self, text: &str) -> Option<String> {
        // With no variable at all, Flux leaves even `$$` alone.
        if self.known.is_empty() && self.are_all_known {
            return Some(text.into());
        }
        let is_sure = |found: Captures<'_>| match found.get(1).map(|name| name.as_str()) {
            None => !self.known.is_empty(),
            Some(name) if self.known.contains_key(name) => !self.hidden.contains(name),
            Some(_) => self.are_all_known && found.get(2).is_some(),
        };
        // Any `${` that is left over is one of Flux's functions.
        let is_plain = !VARIABLE.replace_all(text, "").contains("${");
        (is_plain && VARIABLE.captures_iter(text).all(is_sure)).then(|| self.fill(text))
    }

    fn fill(&self, text: &str) -> String {
        let value = |found: &Captures<'_>| {
            let Some(name) = found.get(1) else { return "$".into() };
            let default = found.get(2).map(|text| text.as_str());
            match self.known.get(name.as_str()) {
                Some(known) if known.is_empty() => default.unwrap_or(known),
                Some(known) => known.as_str(),
                None if self.are_all_known => default.unwrap_or(&found[0]),
                None => &found[0],
            }
            .to_owned()
        };
        VARIABLE.replace_all(text, value).into()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::repo::fixtures::source;

    #[test]
    fn a_variable_is_filled_only_if_the_cluster_cannot_set_it_otherwise() {
        let maps = "{kind: ConfigMap, metadata: {name: vars, namespace: other}, data: {C: 2}}\n---\n\
                    {kind: ConfigMap, metadata: {name: vars, namespace: flux}, data: {C: 3}}";
        let maps = source("a.yaml", maps).documents;
        for (names, expected) in [
            ("", "1 1 x ${B} ${A} <> ${C}"),
            ("vars", "1 1 x ${B} ${A} <> 3"),
            ("unseen vars", "1 1 ${B:=x} ${B} ${A} <> 3"),
            ("vars unseen", "1 1 ${B:=x} ${B} ${A} <> ${C}"),
        ] {
            let from = Json::from_iter(
                names.split_whitespace().map(|name| json!({"kind": "ConfigMap", "name": name})),
            );
            let settings = json!({"substitute": {"A": "1", "E": ""}, "substituteFrom": from});
            let variables = Variables::new(&settings, Some("flux"), &Vec::from_iter(&maps));
            assert_eq!(variables.fill("${A} ${A:=x} ${B:=x} ${B} $${A} <${E}> ${C}"), expected);
        }
    }
}
