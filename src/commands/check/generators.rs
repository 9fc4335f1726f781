//! Finds plaintext in what a kustomization reads: its generators' sources, and its patches.

use std::path::Path;

use super::plaintext::{is_secret, patch_sets_data, plain_secret, secret_fields};
use super::summary::Checked;
use crate::document::node::Node;
use crate::document::objects::{self, is_kind};
use crate::files::input::Input;
use crate::files::walk::is_ignored;
use crate::repo::deployments;
use crate::repo::deployments::fields::{key_and_file, listed};
use crate::repo::diagnostic::Rule;
use crate::types::names::showable_key;
use crate::util::text::printable;

pub struct Sources<'a> {
    /// `None` for standard input.
    pub kustomization: Option<&'a Path>,
    /// The names of plain Secrets that may have data.
    pub allowed: &'a [String],
    pub is_excluded: &'a dyn Fn(&Path) -> bool,
}

impl Sources<'_> {
    pub fn check(&self, object: &Node, checked: &mut Checked) {
        let plugin = is_kind(object, "SecretGenerator").then_some(object);
        for generator in listed(object, "secretGenerator").iter().chain(plugin) {
            checked.objects += 1;
            let name = generator.text_at(&["name"]).or(generator.text_at(&["metadata", "name"]));
            if self.is_checked(name) {
                self.generator(generator, &showable_key(name.unwrap_or_default()), checked);
            }
        }
        for patch in ["patches", "patchesJson6902"].iter().flat_map(|field| listed(object, field)) {
            let name = patch.text_at(&["target", "name"]);
            if let Some((path, fields)) = patch.get("path").zip(secret_fields(patch))
                && self.is_checked(name)
                && self
                    .read(path, path.scalar().unwrap_or_default(), checked)
                    .is_some_and(|text| patch_sets_data(&text, fields))
            {
                checked.add(path.line, plain_secret(name.unwrap_or_default()));
            }
        }
    }

    fn generator(&self, generator: &Node, name: &str, checked: &mut Checked) {
        let flag = |checked: &mut Checked, place: &Node, what: String| {
            let finding = Rule::PlainSecret
                .finding(format_args!("secretGenerator {name} has {what} not encrypted"));
            checked.add(
                place.line,
                finding.help("Seal that with `kamus seal`, or pass --allow-secret with its name"),
            );
        };
        let mut literals = listed(generator, "literals").iter();
        if let Some(literal) = literals.find(|it| it.scalar().is_some_and(assigns_secret)) {
            flag(checked, literal, "literals, which are".into());
        }
        let envs = listed(generator, "envs")
            .iter()
            .chain(listed(generator, "env"))
            .map(|node| (node, true));
        for (node, is_env) in
            envs.chain(listed(generator, "files").iter().map(|node| (node, false)))
        {
            let source = node.scalar().unwrap_or_default();
            let file = if is_env { source } else { key_and_file(source).1 };
            let Some(text) = self.read(node, file, checked) else { continue };
            let is_plain =
                is_secret(text.as_bytes()) && (!is_env || text.lines().any(assigns_secret));
            if is_plain || has_value_missed_by_sops(&text) {
                flag(checked, node, format!("the file {}, which is", printable(file)));
            }
        }
    }

    /// `None` for a file that Git ignores or the user excludes. An unreadable file gives `None` and
    /// a warning.
    fn read(
        &self,
        place: &Node,
        file: &str,
        checked: &mut Checked,
    ) -> Option<zeroize::Zeroizing<String>> {
        let path = self.kustomization.map(|own| own.with_file_name(file));
        if path.as_ref().is_some_and(|path| (self.is_excluded)(path) || is_ignored(path)) {
            return None;
        }
        let text = self
            .kustomization
            .and_then(|own| deployments::file_named(own, file))
            .and_then(|path| Input::File(path).any_text().ok());
        if text.is_none() {
            // The message omits the file's name, which may be a secret typed under the wrong field.
            let message = "the file that is named here cannot be read, so it was not checked";
            checked.add(
                place.line,
                Rule::Unchecked.finding(message).help("Correct its path, or let Git ignore it"),
            );
        }
        text.map(|(text, _)| text)
    }

    fn is_checked(&self, name: Option<&str>) -> bool {
        !self.allowed.iter().any(|allowed| Some(allowed.as_str()) == name)
    }
}

/// `line` is `KEY=VALUE`, a comment, or a key whose value comes from the environment.
fn assigned_value(line: &str) -> Option<&str> {
    if line.trim_start().starts_with('#') {
        return None;
    }
    let (_, value) = line.split_once('=')?;
    Some(value.trim().trim_matches(['"', '\'']))
}

fn assigns_secret(line: &str) -> bool {
    assigned_value(line).is_some_and(|value| is_secret(value.as_bytes()))
}

/// Whether a file of SOPS has a plain value by mistake: it was added after every other was encrypted,
/// or the rule for what to encrypt matched nothing.
fn has_value_missed_by_sops(text: &str) -> bool {
    let documents = objects::parse(text).unwrap_or_default();
    let values: Vec<_> = if text.contains("sops_mac=") {
        text.lines().filter(|line| !line.starts_with("sops_")).filter_map(assigned_value).collect()
    } else {
        let encrypted = documents.iter().filter(|document| document.get("sops").is_some());
        let fields = encrypted.flat_map(Node::entries).filter(|field| field.name() != "sops");
        fields.flat_map(|field| field.value.leaves()).filter_map(Node::text).collect()
    };
    let exceptions =
        ["encrypted_regex", "encrypted_comment_regex", "_unencrypted:", "_unencrypted="];
    let is_partial =
        !text.contains("unencrypted_suffix") || exceptions.iter().any(|it| text.contains(it));
    let is_meant = is_partial && values.iter().any(|value| value.starts_with("ENC["));
    !is_meant && values.iter().any(|value| is_secret(value.as_bytes()))
}
