//! A Secret as another tool describes it, on its way to becoming a KamusSecret.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use serde::Serialize;
use sha2::{Digest, Sha256};

use super::go_template::{Translation, Untranslatable};
use super::sops::SopsFile;
use crate::document::dotenv::Dialect;
use crate::document::node::Node;
use crate::document::objects::name_and_namespace;
use crate::repo::diagnostic::Finding;
use crate::repo::sealing::plain::PlainSecret;
use crate::resource::Strings;
use crate::types::names::is_dns_subdomain;
use crate::types::secret::Plaintext;

/// The annotations with which KSOPS passes a generator's options.
pub const KSOPS: &str = "kustomize.config.k8s.io/";

pub struct Draft {
    pub origin: Origin,
    pub source: Source,
    /// The labels and annotations go on the KamusSecret. The values are empty until the draft is
    /// opened.
    pub secret: PlainSecret,
    pub target: Target,
    pub templates: BTreeMap<String, Result<Translation, Untranslatable>>,
    /// Before the import, kustomize adds a hash to the Secret's name.
    pub has_suffix: bool,
    /// What KSOPS does to another Secret of the same name.
    pub behavior: Behavior,
    /// The SOPS operator takes its Secret back from any new owner.
    pub is_enforced: bool,
    /// How the import changes the Secret's meaning.
    pub notes: Vec<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Behavior {
    Create,
    Merge,
    Replace,
}

#[derive(Clone, Serialize)]
pub struct Origin {
    #[serde(serialize_with = "super::report::lossy")]
    pub file: PathBuf,
    pub line: usize,
    #[serde(rename = "from")]
    pub tool: Option<Tool>,
    /// The name of the SealedSecret or SopsSecret.
    #[serde(skip)]
    pub owner: Option<String>,
    /// Tells a second run whether the original has changed.
    #[serde(skip)]
    pub digest: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub enum Tool {
    SealedSecret,
    /// A Secret that SOPS has encrypted.
    Secret,
    SopsSecret,
    #[serde(rename = "secretGenerator")]
    Generator,
}

/// Where the values are.
pub enum Source {
    Sealed(SealedScope, BTreeMap<String, Vec<u8>>),
    /// The old form of a SealedSecret: a whole Secret in one piece.
    SealedBlob(SealedScope, Vec<u8>),
    /// The file, the object's position in the file, and the Secret's position in the object.
    Sops(Arc<SopsFile>, usize, usize),
    Generator(Vec<GeneratorInput>),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum SealedScope {
    Strict,
    NamespaceWide,
    ClusterWide,
}

pub enum GeneratorInput {
    Literal(String, Plaintext),
    File(String, SopsFile),
    /// With no dialect, a line that tools read differently is an error.
    Env(Option<Dialect>, SopsFile),
}

#[derive(Default)]
pub struct Target {
    pub is_merge: bool,
    pub is_kept: bool,
    pub labels: Strings,
    pub annotations: Strings,
}

impl Origin {
    pub fn new(file: impl Into<PathBuf>, line: usize) -> Self {
        Self { file: file.into(), line, tool: None, owner: None, digest: String::new() }
    }

    /// `original` must hold only what is in Git, since its digest is committed.
    pub fn with(self, tool: Tool, original: &str) -> Self {
        Self { tool: Some(tool), digest: digest(original), ..self }
    }
}

pub fn digest(text: &str) -> String {
    hex::encode(&Sha256::digest(text)[..8])
}

impl Draft {
    pub fn new(origin: Origin, source: Source, secret: PlainSecret) -> Self {
        let (target, templates, notes) = Default::default();
        Self {
            origin,
            source,
            secret,
            target,
            templates,
            has_suffix: false,
            behavior: Behavior::Create,
            is_enforced: false,
            notes,
        }
    }

    /// Takes the options that KSOPS passes to kustomize out of its annotations.
    pub fn follow_ksops(&mut self, metadata: &Node) {
        let option = |name| metadata.get("annotations")?.get(&format!("{KSOPS}{name}"))?.scalar();
        self.behavior = match option("behavior") {
            None | Some("create") => Behavior::Create,
            Some("replace") => Behavior::Replace,
            Some(_) => Behavior::Merge,
        };
        if option("needs-hash") == Some("true") {
            self.lose_suffix();
        }
        if self.behavior == Behavior::Replace {
            let note = "it replaces the Secret of a base. The live Secret keeps that one's labels and \
                        annotations, but a new cluster gets only those that you add to `target`";
            self.notes.push(note.into());
        }
    }

    /// The SOPS files that the draft's generator reads.
    pub fn encrypted_inputs(&self) -> impl Iterator<Item = &PathBuf> {
        let inputs = if let Source::Generator(inputs) = &self.source { &inputs[..] } else { &[] };
        let files = inputs.iter().filter_map(GeneratorInput::file);
        files.filter(|file| file.format.is_some()).map(|file| &file.path)
    }

    pub fn sealed_scope(&self) -> Option<SealedScope> {
        match self.source {
            Source::Sealed(scope, _) | Source::SealedBlob(scope, _) => Some(scope),
            _ => None,
        }
    }

    pub fn lose_suffix(&mut self) {
        self.has_suffix = true;
        let note = "its Secret's name loses the hash, so its workloads roll once when you remove the \
                    generator. After that, a change restarts them only if they opt in to restarts";
        self.notes.push(note.into());
    }

    /// A merge owns only keys.
    pub fn make_merge(&mut self) {
        if !std::mem::replace(&mut self.target.is_merge, true) {
            self.notes.push(
                "it becomes a merge, which never creates the Secret, sets no label, annotation or \
                 type, and takes its keys out when it is deleted"
                    .into(),
            );
        }
    }
}

/// An object's name and namespace. Flux's variables stay, since it fills them in the new file too.
pub fn names(object: &Node) -> Result<(&str, Option<&str>), Finding> {
    let written = |field| object.text_at(&["metadata", field]);
    match (written("name"), written("namespace")) {
        (Some(name), namespace) if is_name(name) && namespace.is_none_or(is_name) => {
            Ok((name, namespace))
        }
        _ => Ok(name_and_namespace(object)?),
    }
}

pub fn is_name(text: &str) -> bool {
    is_dns_subdomain(text) || has_variable(text)
}

pub fn has_variable(text: &str) -> bool {
    text.contains("${")
}
