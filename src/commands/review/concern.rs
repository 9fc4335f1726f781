//! Whether a file can direct plaintext by more than the fields and values of its KamusSecrets.

use std::path::Path;

use crate::document::node::{Content, Entry, Node};
use crate::document::objects::is_kind;
use crate::files::walk::{has_manifest_name, is_kustomization};
use crate::resource::{KIND, mark};

/// They choose a namespace for what they apply.
const DEPLOYERS: [&str; 3] = ["Kustomization", "Application", "ApplicationSet"];
const CONSENTS: [&str; 4] =
    [mark::SHARE_WITH, mark::ACCEPT_COPIES_FROM, mark::ALLOW_MERGE, mark::ADOPT];

/// With these, a kustomization takes text from other objects.
const RENDERING_FIELDS: [&str; 5] =
    ["replacements", "vars", "transformers", "generators", "helmCharts"];

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Concern {
    LooseValues,
    NotPlain,
    Consent,
    Mention,
    Deployer,
    Pointer,
}

/// One version of a file, and its documents that are maps.
pub struct Parsed<'a> {
    pub path: &'a Path,
    pub text: &'a str,
    pub documents: &'a [&'a Node],
    pub is_yaml: bool,
}

impl Concern {
    /// For a file whose text changed.
    pub fn describe(self) -> &'static str {
        match self {
            Self::LooseValues => "the text around its values changed, and may direct them",
            Self::NotPlain => {
                "it changed, and is not plain YAML or JSON, so other tools may read more in it"
            }
            Self::Consent => {
                "it changed, and has an annotation that consents to copies, merges or adoption"
            }
            Self::Mention => "it changed, and may make or patch a KamusSecret",
            Self::Deployer => "it changed, and chooses what is applied where",
            Self::Pointer => "it is a link or a submodule, or cannot be read",
        }
    }
}

pub fn is_settings(path: &Path) -> bool {
    is_kustomization(path) || path.ends_with(".kamus.yaml")
}

impl Parsed<'_> {
    /// `None` if comparing its KamusSecrets tells all.
    pub fn concern(&self, has_loose_values: bool) -> Option<Concern> {
        let Self { path, text, documents, is_yaml } = *self;
        let (ours, others): (Vec<&Node>, Vec<&Node>) =
            documents.iter().partition(|it| is_kind(it, KIND));
        let is_exact = self.is_exact();
        // As parsed, since escapes can hide a word.
        let mut rest: String = others.iter().map(|it| it.to_json().to_string()).collect();
        let is_prose = path.extension().is_some_and(|it| it == "md" || it == "txt");
        if (!is_exact || documents.is_empty()) && !is_prose {
            rest.push_str(text);
        }
        // A tag can hide any word, as `!!binary` does.
        let may_hide_one =
            has_manifest_name(path) && (!is_yaml || others.iter().any(|it| has_tag(it)));

        if has_loose_values {
            Some(Concern::LooseValues)
        } else if may_hide_one || !(ours.is_empty() || is_exact && has_manifest_name(path)) {
            Some(Concern::NotPlain)
        } else if CONSENTS.iter().any(|annotation| rest.contains(annotation)) {
            Some(Concern::Consent)
        } else if is_settings(path) {
            (!is_exact || documents.len() != 1).then_some(Concern::NotPlain)
        } else if rest.to_lowercase().contains("kamussecret") {
            Some(Concern::Mention)
        } else {
            let deploys = others.iter().any(|it| DEPLOYERS.iter().any(|kind| is_kind(it, kind)));
            deploys.then_some(Concern::Deployer)
        }
    }

    /// Whether it may fill a KamusSecret's fields from other files.
    pub fn renders(&self) -> bool {
        let is_rendering =
            |it: &&Node| RENDERING_FIELDS.iter().any(|field| it.get(field).is_some());
        let is_ours =
            || self.text.contains(KIND) && self.path.extension().is_none_or(|it| it != "md");
        is_kustomization(self.path) && self.documents.iter().any(is_rendering)
            || ["{{", "{%", "${"].iter().any(|it| self.text.contains(it)) && is_ours()
    }

    /// Whether every tool reads it as we do.
    fn is_exact(&self) -> bool {
        let text = self.text;
        // YAML 1.1, which kubectl reads, ends a line at each of these.
        let has_odd_breaks = ['\u{85}', '\u{2028}', '\u{2029}'].iter().any(|&it| text.contains(it));
        let is_template = text.contains("{{") || text.contains("{%");
        // kubectl lets a merge override the keys before it.
        let may_merge = text.contains("<<")
            && text
                .split(['\r', '\n'])
                .any(|it| it.contains("<<") && !it.trim_start().starts_with('#'));
        let is_plain =
            |it: &&Node| has_plain_nodes(it) && !has_tag(it) && it.duplicates().is_empty();
        !has_odd_breaks && !is_template && !may_merge && self.documents.iter().all(is_plain)
    }
}

/// No anchor, and no key such as `on`.
fn has_plain_nodes(node: &Node) -> bool {
    let is_plain =
        |it: &Entry| it.key.text().is_some() && !it.key.is_shared && has_plain_nodes(&it.value);
    !node.is_shared
        && match &node.content {
            Content::List(items) => items.iter().all(has_plain_nodes),
            _ => node.entries().iter().all(is_plain),
        }
}

fn has_tag(node: &Node) -> bool {
    match &node.content {
        Content::Tagged => true,
        Content::List(items) => items.iter().any(has_tag),
        _ => node.entries().iter().any(|it| has_tag(&it.key) || has_tag(&it.value)),
    }
}
