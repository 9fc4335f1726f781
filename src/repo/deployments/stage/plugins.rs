//! The entries of `generators` and `transformers`. Only those that are built into kustomize stay, and
//! KSOPS, which stands for its files as they are.

use serde_json::{Value as Json, json};

use super::patches::{parse, target_of};
use super::{Context, Omission, Stage, Staged, documents};
use crate::document::node::Node;
use crate::repo::deployments::fields::{get, listed};
use crate::repo::deployments::masks::Origin;

/// The built-in transformers that read no file.
const SELF_CONTAINED: [&str; 9] = [
    "AnnotationsTransformer",
    "HashTransformer",
    "ImageTagTransformer",
    "LabelTransformer",
    "NamespaceTransformer",
    "PrefixSuffixTransformer",
    "PrefixTransformer",
    "ReplicaCountTransformer",
    "SuffixTransformer",
];
const KSOPS_BEHAVIOR: &str = "kustomize.config.k8s.io/behavior";

impl Stage<'_> {
    pub(super) fn add_plugins(
        &mut self,
        item: &Node,
        are_transformers: bool,
        origin: &Origin,
        context: &mut Context<'_>,
    ) -> Staged<()> {
        let text = item.scalar().unwrap_or_default();
        let all = match self.tree.resolve(context.folder, text) {
            _ if text.contains(['\n', '{']) => parse(item, origin)?,
            // A kustomization that builds the settings.
            Ok(folder) if folder.is_dir() => {
                self.leave_out(origin, item, Omission::PluginFolder, are_transformers);
                Vec::new()
            }
            _ => self.read(item, origin, context)?,
        };
        all.iter().try_for_each(|(origin, settings)| {
            self.add_plugin(settings, are_transformers, origin, context)
        })
    }

    fn add_plugin(
        &mut self,
        settings: &Node,
        is_transformer: bool,
        origin: &Origin,
        context: &mut Context<'_>,
    ) -> Staged<()> {
        let [version, kind] =
            ["apiVersion", "kind"].map(|it| settings.text_at(&[it]).unwrap_or_default());
        let mut transformers = Vec::new();
        match (version, kind) {
            ("builtin", "SecretGenerator" | "ConfigMapGenerator") => {
                self.add_generator(settings, kind == "SecretGenerator", origin, context)?;
            }
            ("builtin", "PatchTransformer" | "PatchJson6902Transformer") => {
                transformers.extend(
                    self.patches(settings, origin, context)?
                        .into_iter()
                        .map(|it| ("PatchTransformer", it)),
                );
            }
            ("builtin", "PatchStrategicMergeTransformer") => {
                for item in listed(settings, "paths").iter().chain(get(settings, "patches")) {
                    transformers.extend(
                        self.patches(item, origin, context)?
                            .into_iter()
                            .map(|it| ("PatchTransformer", it)),
                    );
                }
            }
            ("builtin", "ReplacementTransformer") => {
                for item in listed(settings, "replacements") {
                    transformers.push((
                        kind,
                        json!({"replacements": self.replacements(item, origin, context)?}),
                    ));
                }
            }
            ("builtin", "ReplicaCountTransformer") if self.is_incomplete() => {}
            ("builtin", _) if SELF_CONTAINED.contains(&kind) => {
                transformers.push((kind, self.masks.mask(settings, origin, None)));
            }
            ("builtin", "HelmChartInflationGenerator") => {
                self.leave_out(origin, settings, Omission::Chart, false)
            }
            (_, "ksops") => self.add_ksops(settings, origin, context)?,
            _ => self.leave_out(origin, settings, Omission::Plugin, is_transformer),
        }
        for (kind, mut fields) in transformers {
            fields["apiVersion"] = "builtin".into();
            fields["kind"] = kind.into();
            // A NamespaceTransformer takes its namespace from its metadata.
            let name = format!("transformer-{}", self.files.len());
            fields["metadata"] = json!({"name": name, "namespace": fields["metadata"]["namespace"].as_str().unwrap_or_default()});
            let file = self.write(&[fields], context);
            context.push("transformers", file);
        }
        Ok(())
    }

    fn add_ksops(
        &mut self,
        settings: &Node,
        origin: &Origin,
        context: &mut Context<'_>,
    ) -> Staged<()> {
        for generator in listed(settings, "secretFrom") {
            self.add_generator(generator, true, origin, context)?;
            let path = ["metadata", "annotations", "kustomize.config.k8s.io/needs-hash"];
            let needs_hash = path.iter().try_fold(generator, |node, name| node.get(name));
            let added = context.fields.get_mut("secretgenerator").and_then(Json::as_array_mut);
            if let Some(entry) = added.and_then(|all| all.last_mut()) {
                entry["options"]["disableNameSuffixHash"] =
                    json!(needs_hash.and_then(Node::scalar) != Some("true"));
            }
        }
        for path in listed(settings, "files") {
            let Some(file) = self.resolve(path, origin, context, false)? else { continue };
            let is_new = |secret: &Node| {
                secret
                    .text_at(&["metadata", "annotations", KSOPS_BEHAVIOR])
                    .is_none_or(|behavior| behavior == "create")
                    || (self.is_incomplete()
                        && !self.may_have(Some("Secret"), secret.text_at(&["metadata", "name"])))
            };
            let (objects, changes): (Vec<_>, Vec<_>) =
                documents(&file)?.into_iter().partition(is_new);
            self.add_objects(&file, &objects, context);
            for change in changes {
                let mut patch: Json = self.masks.mask(&change, &Origin::of(&file, &change), None);
                if change.text_at(&["metadata", "annotations", KSOPS_BEHAVIOR]) == Some("replace") {
                    for field in ["data", "stringData"] {
                        // Null removes the base's field.
                        match &mut patch[field] {
                            Json::Object(values) => {
                                drop(values.insert("$patch".into(), "replace".into()))
                            }
                            other => *other = Json::Null,
                        }
                    }
                }
                context.push(
                    "patches",
                    json!({"patch": patch.to_string(), "target": target_of(&patch)}),
                );
            }
        }
        Ok(())
    }
}
