//! The drafts in the given files, and whatever else of those tools needs a person.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::draft::{Draft, GeneratorInput, Origin, Source};
use super::problem::{Problem, SEAL_LIVE};
use super::report::Entry;
use super::sops::{self, Format, SopsFile};
use super::{Options, generator, sealed_secret, sops_objects};
use crate::document::node::Node;
use crate::document::objects::{self, is_kind};
use crate::document::{LineError, template};
use crate::files::walk::{Ignored, has_manifest_name, is_kustomization, walk};
use crate::types::names::showable_key;
use crate::util::command::CommandError;

const NOT_A_SECRET: &str = "it holds no Secret. For Helm values, set each secret with `kamus encrypt \
    --into FILE --path a.b.c`. If a secretGenerator reads it, import that kustomization";

const DAMAGED: &str = "it has values that SOPS encrypted, but is no whole SOPS file. Look for a syntax \
    error, a merge conflict or a lost `sops.mac`";

#[derive(Default)]
struct Found {
    drafts: Vec<Draft>,
    refused: Vec<Entry>,
    /// The files that generators read.
    generator_inputs: BTreeSet<PathBuf>,
}

pub fn drafts(options: &Options) -> Result<(Vec<Draft>, Vec<Entry>), CommandError> {
    let mut files = walk(&options.paths, Ignored::Skip)?;
    // These come first, since they say what other files are for.
    files.sort_by_key(|file| !file.input.path().is_some_and(is_kustomization));
    let mut found = Found::default();
    for file in &files {
        let Some(path) = file.input.path() else {
            return Err(CommandError::usage(
                "import writes beside each file, so it takes no standard input",
            ));
        };
        let text = match file.reason_to_skip() {
            Some(reason) => Err(reason),
            None => file.input.any_text().map(|(text, _)| text).map_err(|error| error.to_string()),
        };
        match text {
            Err(problem) => found.refuse(Origin::new(path, 1), Problem(problem)),
            Ok(_) if path.canonicalize().is_ok_and(|it| found.generator_inputs.contains(&it)) => {}
            Ok(text) if is_kustomization(path) => found.kustomization(path, &text),
            Ok(text) => match Format::of(path, &text) {
                Some(format) => found.sops(SopsFile::new(path, Some(format)), &text, options),
                None if !file.is_named && !has_manifest_name(path) && !has_template_name(path) => {}
                None if text.contains(sops::CIPHERTEXT) => {
                    found.refuse(Origin::new(path, 1), Problem::of(DAMAGED))
                }
                None => found.manifests(path, &text),
            },
        }
    }
    Ok((found.drafts, found.refused))
}

impl Found {
    fn refuse(&mut self, origin: Origin, problem: Problem) {
        self.refused.push(Entry::refused(origin, problem));
    }

    fn add(&mut self, origin: Origin, drafts: Result<Vec<Draft>, Problem>) {
        match drafts {
            Ok(drafts) => self.drafts.extend(drafts),
            Err(problem) => self.refuse(origin, problem),
        }
    }

    fn kustomization(&mut self, path: &Path, text: &str) {
        for kustomization in objects::parse(text).unwrap_or_default() {
            for node in kustomization.items("secretGenerator") {
                let origin = Origin::new(path, node.line);
                let draft = generator::read(origin.clone(), &kustomization, node);
                if let Ok(Some(Draft { source: Source::Generator(inputs), .. })) = &draft {
                    let files = inputs.iter().filter_map(GeneratorInput::path);
                    self.generator_inputs.extend(files.filter_map(|it| it.canonicalize().ok()));
                }
                self.add(origin, draft.map(Vec::from_iter));
            }
        }
        self.manifests(path, text);
    }

    fn manifests(&mut self, path: &Path, text: &str) {
        if !text.contains("encryptedData") && !text.contains(sealed_secret::KIND) {
            return;
        }
        let by_hand = format!("Render it and import the result, or seal its Secret: {SEAL_LIVE}");
        let is_rendered = text.contains("{{") && (has_template_name(path) || is_in_a_chart(path));
        let objects = match (objects::parse(text), template::parse(text)) {
            (Ok(objects), _) if !is_rendered && !objects.iter().any(template::has_bare_action) => {
                objects
            }
            _ if !text.contains("encryptedData") => return,
            (Err(error), Err(_)) => {
                let error = LineError::from(error);
                return self.refuse(Origin::new(path, error.line), error.into());
            }
            _ => {
                return self
                    .refuse(Origin::new(path, 1), Problem(format!("it is a template. {by_hand}")));
            }
        };
        for object in &objects {
            let origin = Origin::new(path, object.line);
            if is_kind(object, sealed_secret::KIND) {
                self.add(origin.clone(), sealed_secret::read(origin, object).map(|it| vec![it]));
            } else if holds_sealed_values(object) {
                self.refuse(
                    origin,
                    Problem(format!("it has sealed values inside another document. {by_hand}")),
                );
            }
        }
    }

    fn sops(&mut self, file: SopsFile, text: &str, options: &Options) {
        let file = Arc::new(file);
        let whole = Origin::new(&file.path, 1);
        let encrypted = objects::parse(text).unwrap_or_default();
        if !file.has_documents() || encrypted.iter().all(|it| it.get("kind").is_none()) {
            return self.refuse(whole, Problem::of(NOT_A_SECRET));
        }
        // Without `encrypted_regex`, even the kind and the name are encrypted.
        let is_hidden = encrypted.iter().any(sops_objects::has_encrypted_names);
        let objects = match is_hidden.then(|| file.objects(options.ignores_mac)) {
            Some(Err(problem)) => return self.refuse(whole, problem),
            Some(Ok(objects)) => objects,
            None => &encrypted,
        };
        for (position, (object, encrypted)) in objects.iter().zip(&encrypted).enumerate() {
            let origin = Origin::new(&file.path, encrypted.line);
            let kind = object.text_at(&["kind"]).unwrap_or_default();
            if sops_objects::KINDS.contains(&kind) {
                let source = |index| Source::Sops(file.clone(), position, index);
                self.add(origin.clone(), sops_objects::drafts(origin, object, encrypted, source));
            } else if encrypted
                .entries()
                .iter()
                .any(|it| it.name() != "sops" && sops_objects::is_encrypted(&it.value))
            {
                let kind = showable_key(kind);
                self.refuse(
                    origin,
                    Problem(format!(
                        "SOPS has encrypted part of a {kind}. Move that into a Secret"
                    )),
                );
            }
        }
    }
}

fn has_template_name(path: &Path) -> bool {
    path.extension().is_some_and(|it| ["tpl", "tmpl", "gotmpl", "j2"].iter().any(|end| it == *end))
}

fn is_in_a_chart(path: &Path) -> bool {
    let path = path.canonicalize().unwrap_or_default();
    path.ancestors().any(|it| it.ends_with("templates") && it.with_file_name("Chart.yaml").exists())
}

/// As Helm values and inline patches do. The CRD has the same word, with no ciphertext under it.
fn holds_sealed_values(object: &Node) -> bool {
    let json = object.to_json().to_string();
    json.contains("encryptedData")
        && object.leaves().iter().filter_map(|it| it.typed()).any(|text| {
            text.split_whitespace().any(|word| {
                word.len() > 300 && word.trim_start_matches(['"', '\'']).starts_with('A')
            })
        })
}
