//! Generators, with a token for each value that they would read.

use std::collections::BTreeMap;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::{Value as Json, json};

use super::{Context, Omission, Stage, Staged, annotate};
use crate::document::dotenv::{self, Dialect};
use crate::document::node::Node;
use crate::files::input::Input;
use crate::repo::deployments::fields::{get, key_and_file, listed};
use crate::repo::deployments::masks::{Lines, Origin};

impl Stage<'_> {
    /// `generator` is an entry of a kustomization, or the settings of the built-in plugin.
    pub(super) fn add_generator(
        &mut self,
        generator: &Node,
        is_secret: bool,
        origin: &Origin,
        context: &mut Context<'_>,
    ) -> Staged<()> {
        // A generator counts as a document of its own.
        let origin = &Origin { document: origin.place(generator.line).line, ..origin.clone() };
        let tokens = self.tokens(generator, is_secret, origin, context)?;
        let setting =
            |name| get(generator, name).or_else(|| get(get(generator, "metadata")?, name));
        let settings = ["name", "namespace", "behavior", "type", "options"].into_iter();
        let mut entry: Json =
            settings.filter_map(|name| Some((name, setting(name)?.to_json()))).collect();
        entry["literals"] = tokens.iter().map(|(key, token)| format!("{key}={token}")).collect();

        let kind = if is_secret { "Secret" } else { "ConfigMap" };
        let name = entry["name"].as_str();
        let lacks_its_base = self.is_incomplete() && !self.may_have(Some(kind), name);
        if lacks_its_base
            || entry["behavior"]
                .as_str()
                .is_none_or(|behavior| behavior != "merge" && behavior != "replace")
        {
            let data = BTreeMap::from_iter(
                tokens.iter().map(|(key, token)| (key, STANDARD.encode(token))),
            );
            let secret_type = entry.get("type").cloned().unwrap_or("Opaque".into());
            let original = json!({
                "apiVersion": "v1", "kind": kind, "metadata": {"name": name}, "type": secret_type, "data": data,
            });
            let token = self.add_original(original, true, origin, generator.line);
            entry["behavior"] = "create".into();
            if !entry["options"].is_object() {
                entry["options"] = json!({});
            }
            annotate(entry.get_mut("options"), token);
        }
        context.push(if is_secret { "secretgenerator" } else { "configmapgenerator" }, entry);
        Ok(())
    }

    /// Each key, and the token for its value.
    fn tokens(
        &mut self,
        generator: &Node,
        is_secret: bool,
        origin: &Origin,
        context: &Context<'_>,
    ) -> Staged<Vec<(String, String)>> {
        let mut tokens = Vec::new();
        for literal in listed(generator, "literals") {
            let (key, value) =
                literal.scalar().and_then(|it| it.split_once('=')).unwrap_or_default();
            let value = (!is_secret).then(|| value.trim_matches(['"', '\'']));
            tokens.push((key.into(), self.masks.token(value, origin, literal.line)));
        }
        let envs =
            listed(generator, "envs").iter().chain(listed(generator, "env")).map(|it| (it, true));
        let files = listed(generator, "files").iter().chain(listed(generator, "binaryFiles"));
        for (node, is_env) in envs.chain(files.map(|it| (it, false))) {
            let source = node.scalar().unwrap_or_default();
            let (key, path) = if is_env { ("", source) } else { key_and_file(source) };
            let file = match self.resolve_text(path, node, origin, context, false) {
                Ok(Some(file)) => file,
                Err(fault) if !is_secret => return Err(fault),
                // A Secret's files are often kept out of Git.
                _ => continue,
            };
            let inside = Origin { file: file.clone(), document: 1, lines: Lines::After(0) };
            let read = || {
                Input::File(file.to_path_buf()).any_text().map(|(text, _)| text).unwrap_or_default()
            };
            if !is_env {
                let text = (!is_secret).then(read);
                tokens.push((
                    key.into(),
                    self.masks.token(text.as_deref().map(|it| &**it), &inside, 1),
                ));
            } else if let Ok(parsed) = dotenv::parse(&read(), Some(Dialect::Kubectl)) {
                // SOPS drops its `sops_` keys when it decrypts the file.
                let is_sops = parsed.variables.iter().any(|it| it.key == "sops_mac");
                for variable in
                    parsed.variables.iter().filter(|it| !is_sops || !it.key.starts_with("sops_"))
                {
                    let value =
                        (!is_secret).then(|| String::from_utf8_lossy(variable.value.expose()));
                    tokens.push((
                        variable.key.clone(),
                        self.masks.token(value.as_deref(), &inside, variable.line),
                    ));
                }
            } else {
                self.leave_out(origin, node, Omission::EnvFile, false);
            }
        }
        Ok(tokens)
    }
}
