//! The drafts in the given files, and whatever else of those tools needs a person.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::draft::{Draft, Origin, Source};
use super::report::Entry;
use super::report::SEAL_LIVE;
use super::sops::{self, Format, SopsFile};
use super::{Options, generator, sealed_secret, sops_objects};
use crate::document::node::Node;
use crate::document::objects::is_kind;
use crate::files::walk::{Ignored, is_excluded, is_kustomization, walk};
use crate::repo::deployments::Deployments;
use crate::repo::deployments::fields::listed;
use crate::repo::diagnostic::{Finding, Rule};
use crate::repo::source::{Form, SourceFile};
use crate::types::names::showable_key;
use crate::util::command::CommandError;
use crate::util::text::decode_base64;

#[derive(Default)]
struct Originals {
    drafts: Vec<Draft>,
    refused: Vec<Entry>,
    /// The files that generators read.
    generator_inputs: BTreeSet<PathBuf>,
}

pub fn drafts(
    options: &Options,
    deployments: &Deployments,
) -> Result<(Vec<Draft>, Vec<Entry>), CommandError> {
    let applied = deployments.applied_by_given().into_iter();
    let applied = applied.filter(|file| !deployments.is_given(file));
    let paths = options.paths.iter().cloned().chain(applied.map(|file| deployments.name_of(&file)));
    let mut files = walk(&Vec::from_iter(paths), Ignored::Skip)?;
    files
        .retain(|file| !file.input.path().is_some_and(|path| is_excluded(&options.excluded, path)));
    let mut found = Originals::default();
    for file in &files {
        let Some(path) = file.input.path() else {
            return Err(CommandError::usage(
                "import writes beside each file, so it takes no standard input",
            ));
        };
        let source = match SourceFile::read(file) {
            Ok(source) => source,
            Err(problem) => {
                found.refuse(Origin::new(path, 1), problem.finding);
                continue;
            }
        };
        match Format::of(&source) {
            _ if is_kustomization(path) => found.kustomization(path, &source),
            Some(format) => {
                found.sops(SopsFile::new(path, Some(format)), &source.documents, options)
            }
            None if source.form == Form::Text => {}
            None if source.text.contains(sops::CIPHERTEXT) => {
                found.refuse(Origin::new(path, 1), damaged())
            }
            None => found.manifests(path, &source),
        }
    }
    let is_input = |origin: &Origin| {
        origin.file.canonicalize().is_ok_and(|file| found.generator_inputs.contains(&file))
    };
    found.drafts.retain(|draft| !is_input(&draft.origin));
    found.refused.retain(|entry| !is_input(&entry.origin));
    Ok((found.drafts, found.refused))
}

impl Originals {
    fn refuse(&mut self, origin: Origin, problem: Finding) {
        self.refused.push(Entry::refused(origin, problem));
    }

    fn add(&mut self, origin: Origin, drafts: Result<Vec<Draft>, Finding>) {
        let inputs = drafts.iter().flatten().flat_map(Draft::encrypted_inputs);
        self.generator_inputs.extend(inputs.filter_map(|file| file.canonicalize().ok()));
        match drafts {
            Ok(drafts) => self.drafts.extend(drafts),
            Err(problem) => self.refuse(origin, problem),
        }
    }

    fn kustomization(&mut self, path: &Path, source: &SourceFile) {
        for kustomization in &source.documents {
            for node in listed(kustomization, "secretGenerator") {
                let origin = Origin::new(path, node.line);
                let draft = generator::read(origin.clone(), kustomization, node);
                self.add(origin, draft.map(Vec::from_iter));
            }
        }
        self.manifests(path, source);
    }

    fn manifests(&mut self, path: &Path, source: &SourceFile) {
        let by_hand = |problem: &str| {
            let help = format!("Render it and import the result, or seal its Secret: {SEAL_LIVE}");
            Rule::Unsupported.finding(problem).help(help)
        };
        match &source.form {
            Form::Manifest => {}
            _ if !source.text.contains("encryptedData") => return,
            Form::Invalid(error) => {
                return self.refuse(
                    Origin::new(path, error.line),
                    Rule::Unreadable.finding(&error.message),
                );
            }
            _ => return self.refuse(Origin::new(path, 1), by_hand("it is a template")),
        }
        for object in &source.documents {
            let origin = Origin::new(path, object.line);
            if is_kind(object, sealed_secret::KIND) {
                self.add(origin.clone(), sealed_secret::read(origin, object).map(|it| vec![it]));
            } else if is_kind(object, "ksops") {
                for entry in listed(object, "secretFrom") {
                    let origin = Origin::new(path, entry.line);
                    self.add(
                        origin.clone(),
                        generator::read_ksops(origin, entry).map(|it| vec![it]),
                    );
                }
            } else if is_kind(object, "Secret") && holds_a_sops_file(object) {
                let finding =
                    Rule::Unsupported.finding("its data holds a SOPS file, which Flux decrypts");
                self.refuse(origin, finding.help(format_args!("Seal the result: {SEAL_LIVE}")));
            } else if source.text.contains("encryptedData") && holds_sealed_values(object) {
                self.refuse(origin, by_hand("it has sealed values inside another document"));
            }
        }
    }

    fn sops(&mut self, file: SopsFile, encrypted: &[Node], options: &Options) {
        let file = Arc::new(file);
        let whole = Origin::new(&file.path, 1);
        if !file.has_documents() || encrypted.iter().all(|it| it.get("kind").is_none()) {
            return self.refuse(whole, not_a_secret());
        }
        // Without `encrypted_regex`, even the kind and the name are encrypted.
        let is_hidden = encrypted.iter().any(sops_objects::has_encrypted_names);
        let objects = match is_hidden.then(|| file.objects(options.ignores_mac)) {
            Some(Err(problem)) => return self.refuse(whole, problem),
            Some(Ok(objects)) => objects.as_slice(),
            None => encrypted,
        };
        for (position, (object, encrypted)) in objects.iter().zip(encrypted).enumerate() {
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
                    Rule::Unsupported
                        .finding(format_args!("SOPS has encrypted part of a {kind}"))
                        .help("Move that into a Secret"),
                );
            }
        }
    }
}

fn not_a_secret() -> Finding {
    Rule::Unsupported.finding("it holds no Secret").help(
        "For Helm values, set each secret with `kamus encrypt --into FILE --path a.b.c`. If a \
         secretGenerator reads it, import that kustomization",
    )
}

fn damaged() -> Finding {
    Rule::Damaged
        .finding("it has values that SOPS encrypted, but is no whole SOPS file")
        .help("Look for a syntax error, a merge conflict or a lost `sops.mac`")
}

fn holds_a_sops_file(secret: &Node) -> bool {
    let values =
        secret.values().filter_map(|(_, entry)| decode_base64(entry.value.scalar()?.as_bytes()));
    { values }.any(|bytes| String::from_utf8_lossy(&bytes).contains(sops::CIPHERTEXT))
}

/// Helm values and inline patches can hold sealed values. The CRD has `encryptedData` too, but no
/// ciphertext.
fn holds_sealed_values(object: &Node) -> bool {
    let json = object.to_json().to_string();
    json.contains("encryptedData")
        && object.leaves().iter().filter_map(|it| it.scalar()).any(|text| {
            text.split_whitespace().any(|word| {
                word.len() > 300 && word.trim_start_matches(['"', '\'']).starts_with('A')
            })
        })
}
