//! A Secret as another tool describes it, on its way to becoming a KamusSecret.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use serde::Serialize;
use sha2::{Digest, Sha256};

use super::go_template::{Translation, Untranslatable};
use super::sops::SopsFile;
use crate::repo::sealing::plain::PlainSecret;
use crate::resource::Strings;
use crate::types::secret::Plaintext;

pub struct Draft {
    pub origin: Origin,
    pub source: Source,
    /// Its labels and annotations go on the KamusSecret. It has no values until it is opened.
    pub secret: PlainSecret,
    pub target: Target,
    pub templates: BTreeMap<String, Result<Translation, Untranslatable>>,
    /// Today kustomize adds a hash to its Secret's name.
    pub has_suffix: bool,
    /// KSOPS lays it over another Secret of its name.
    pub merges_into_a_base: bool,
    /// How its meaning changes.
    pub notes: Vec<String>,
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
    /// It tells a second run whether the original has changed.
    #[serde(skip)]
    pub digest: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub enum Tool {
    SealedSecret,
    /// One that SOPS has encrypted.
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
    /// By the position of its object in the file, and its own in that object.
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
    /// With no key, it is a .env file.
    File(Option<String>, SopsFile),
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
        Self { tool: Some(tool), digest: hex::encode(&Sha256::digest(original)[..8]), ..self }
    }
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
            merges_into_a_base: false,
            notes,
        }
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
