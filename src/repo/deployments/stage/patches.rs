//! Patches and replacements, all made inline.

use serde_json::{Value as Json, json};

use super::{Context, Fault, Omission, Original, Stage, Staged, documents};
use crate::document::node::Node;
use crate::document::{LineError, objects};
use crate::repo::deployments::fields::{get, items, listed};
use crate::repo::deployments::masks::Origin;

impl Stage<'_> {
    /// Entries for `patches`, from one entry of any field that holds patches.
    pub(super) fn patches(
        &mut self,
        item: &Node,
        origin: &Origin,
        context: &Context<'_>,
    ) -> Staged<Vec<Json>> {
        self.is_patched = true;
        let inline = get(item, "patch").or(get(item, "jsonOp"));
        let parts = match (get(item, "path"), inline, item.scalar()) {
            (Some(path), ..) => self.read(path, origin, context)?,
            (_, Some(inline), _) => parse(inline, origin)?,
            (.., Some(text)) if text.contains(['\n', '{']) => parse(item, origin)?,
            (.., Some(_)) => self.read(item, origin, context)?,
            _ => vec![(origin.clone(), item.clone())],
        };
        let kind = get(item, "target").and_then(|target| get(target, "kind")?.text());
        let mut masked =
            Vec::from_iter(parts.iter().map(|(origin, part)| self.masks.mask(part, origin, kind)));
        let [target, options] = ["target", "options"].map(|it| get(item, it).map(Node::to_json));
        // The parser has taken the list of a JSON Patch apart.
        let is_json_patch = masked.first().is_some_and(|first| first.get("op").is_some());
        // A `test` of a masked value would always fail, since no two tokens are equal.
        masked
            .retain(|it| it["op"] != "test" || self.masks.find(&it["value"].to_string()).is_none());
        if masked.is_empty() {
            return Ok(Vec::new());
        }
        let patches = if is_json_patch { vec![Json::Array(masked)] } else { masked };
        let entry = |patch: Json| {
            // A patch with no target fails if its object is missing. A patch with a target doesn't.
            let target = target.clone().or_else(|| self.is_incomplete().then(|| target_of(&patch)));
            json!({"patch": patch.to_string(), "target": target, "options": options})
        };
        Ok(patches.into_iter().map(entry).collect())
    }

    pub(super) fn replacements(
        &mut self,
        item: &Node,
        origin: &Origin,
        context: &Context<'_>,
    ) -> Staged<Vec<Json>> {
        self.is_patched = true;
        let all = match get(item, "path") {
            Some(path) => self.read(path, origin, context)?,
            None => vec![(origin.clone(), item.clone())],
        };
        let mut entries = Vec::new();
        for (origin, replacement) in &all {
            let source = get(replacement, "source");
            let [kind, name] = ["kind", "name"].map(|field| get(source?, field)?.text());
            let has_delimiter =
                source.and_then(|it| get(get(it, "options")?, "delimiter")).is_some();
            let is_masked = |original: &Original| {
                original.json["metadata"]["name"].as_str() == name
                    && kind.is_none_or(|kind| original.json["kind"] == kind)
            };
            let is_partial = has_delimiter
                && source.and_then(|it| it.text_at(&["fieldPath"])).is_some_and(|path| {
                    path.to_lowercase().contains("data.") && !path.starts_with("metadata")
                });
            let may_edit = listed(replacement, "targets").iter().any(|target| {
                target
                    .text_at(&["select", "kind"])
                    .is_none_or(|kind| kind.contains("Secret") || kind == "ConfigMap")
            });
            if is_partial && self.originals.values().any(is_masked) {
                // A token cannot be split.
                self.leave_out(origin, replacement, Omission::PartialReplacement, may_edit);
            } else if self.is_incomplete() && !self.may_have(kind, name) {
                self.leave_out(origin, replacement, Omission::SourceOfReplacement, may_edit);
            } else {
                let targets = listed(replacement, "targets").iter().map(Node::to_json);
                let targets = Vec::from_iter(targets.filter_map(without_paths_into_files));
                let literal = get(replacement, "sourceValue")
                    .map(|it| self.masks.token(it.scalar(), origin, it.line));
                let entry = json!({"source": source.map(Node::to_json), "sourceValue": literal, "targets": targets});
                entries.extend((!targets.is_empty()).then_some(entry));
            }
        }
        Ok(entries)
    }

    pub(super) fn read(
        &mut self,
        path: &Node,
        origin: &Origin,
        context: &Context<'_>,
    ) -> Staged<Vec<(Origin, Node)>> {
        let Some(file) = self.resolve(path, origin, context, true)? else { return Ok(Vec::new()) };
        Ok(documents(&file)?.into_iter().map(|it| (Origin::of(&file, &it), it)).collect())
    }
}

/// The documents in the text of `node`, or else the node itself.
pub(super) fn parse(node: &Node, origin: &Origin) -> Staged<Vec<(Origin, Node)>> {
    let Some(text) = node.scalar() else {
        return Ok(items(node).iter().map(|it| (origin.clone(), it.clone())).collect());
    };
    let inside = origin.inside(node);
    let invalid = |LineError { line, message }| (inside.place(line), Fault::Invalid(message));
    let documents = objects::parse(text).map_err(|error| invalid(error.into()))?;
    Ok(documents.into_iter().map(|document| (inside.clone(), document)).collect())
}

pub(super) fn target_of(patch: &Json) -> Json {
    let pattern = |text: &Json| text.as_str().map(regex::escape);
    let metadata = &patch["metadata"];
    json!({"kind": pattern(&patch["kind"]), "name": pattern(&metadata["name"]), "namespace": pattern(&metadata["namespace"])})
}

/// Drops the field paths that lead inside a ConfigMap's files. Those files may be tokens, and say
/// nothing of where a value goes.
fn without_paths_into_files(mut target: Json) -> Option<Json> {
    let is_inside = |path: &str| {
        let key = path.strip_prefix("data.").unwrap_or_default();
        let key =
            key.strip_prefix('[').map_or(key, |rest| rest.split_once(']').unwrap_or_default().1);
        key.replace("\\.", "").contains('.')
    };
    let is_config_map = target["select"]["kind"] == "ConfigMap";
    if let Some(Json::Array(paths)) = target.get_mut("fieldPaths")
        && is_config_map
    {
        let before = paths.len();
        paths.retain(|path| !path.as_str().is_some_and(is_inside));
        // With no field path, the replacement would set the object's name.
        if before > 0 && paths.is_empty() {
            return None;
        }
    }
    Some(target)
}
