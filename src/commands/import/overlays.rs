//! What kustomize does to a Secret after it is read from its file. `import` does none of that, so
//! the result would differ from the live Secret.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use regex::Regex;

use super::draft::Draft;
use crate::document::node::Node;
use crate::document::objects;
use crate::files::walk::FoundFile;
use crate::repo::kustomization::{Kustomization, Patch};

/// The words with which a patch reaches past labels and annotations.
static CONTENT: LazyLock<Option<Regex>> =
    LazyLock::new(|| Regex::new(r"\b(data|type)\b|[a-z]Data\b|secretTemplates|\$patch").ok());

/// From least to most.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Effect {
    Metadata,
    Name,
    Content,
}

pub struct Overlays(Vec<Overlay>);

struct Overlay {
    file: PathBuf,
    /// All files that it builds from.
    reach: BTreeSet<PathBuf>,
    /// Each with a pattern for the names that it applies to.
    edits: Vec<(String, Effect)>,
}

impl Overlays {
    pub fn of(files: &[FoundFile]) -> Self {
        let all = Kustomization::all(files);
        let overlay = |own: &Kustomization| {
            let components = below(&all, own, |it| &it.components);
            let edits: Vec<_> = components.into_iter().flat_map(edits).collect();
            let bases = (!edits.is_empty()).then(|| below(&all, own, |it| &it.resources))?;
            let files = bases.into_iter().flat_map(|it| it.resources.iter().chain(it.own_files()));
            Some(Overlay { file: own.file.clone(), reach: files.cloned().collect(), edits })
        };
        Self(all.values().filter_map(overlay).collect())
    }

    /// The strongest effect, with its kustomization.
    pub fn on(&self, draft: &Draft) -> Option<(Effect, &Path)> {
        let file = draft.origin.file.canonicalize().ok()?;
        let is_named = |pattern: &str| {
            let mut names = draft.origin.owner.iter().chain([&draft.secret.name]);
            Regex::new(&format!("^(?:{pattern})$"))
                .is_ok_and(|it| names.any(|name| it.is_match(name)))
        };
        let overlays = self.0.iter().filter(|overlay| overlay.reach.contains(&file));
        let edits = overlays.flat_map(|it| it.edits.iter().map(|edit| (edit, it.file.as_path())));
        edits.filter(|((names, _), _)| is_named(names)).map(|(edit, file)| (edit.1, file)).max()
    }
}

/// `start`, and all that `next` leads to from there.
fn below<'a>(
    all: &'a BTreeMap<PathBuf, Kustomization>,
    start: &'a Kustomization,
    next: impl Fn(&Kustomization) -> &Vec<PathBuf>,
) -> Vec<&'a Kustomization> {
    let (mut found, mut waiting) = (BTreeMap::new(), vec![start]);
    while let Some(one) = waiting.pop() {
        if found.insert(&one.file, one).is_none() {
            waiting.extend(next(one).iter().filter_map(|folder| all.get(folder)));
        }
    }
    found.into_values().collect()
}

fn edits(kustomization: &Kustomization) -> Vec<(String, Effect)> {
    let root = &kustomization.root;
    let mut edits: Vec<_> = kustomization.patches.iter().flat_map(edits_of_patch).collect();
    for generator in root.items("secretGenerator") {
        let changes_a_base = generator.text_at(&["behavior"]).is_some_and(|it| it != "create");
        let name = generator.text_at(&["name"]).filter(|_| changes_a_base);
        edits.extend(name.map(|name| (regex::escape(name), Effect::Content)));
    }
    let is_set = |field: &&str| root.text_at(&[field]).is_some_and(|text| !text.is_empty());
    edits.extend(
        ["namePrefix", "nameSuffix"].iter().any(is_set).then(|| (".*".into(), Effect::Name)),
    );
    edits
}

fn edits_of_patch(Patch { text, target, .. }: &Patch) -> Vec<(String, Effect)> {
    let effect = |text: &str| match CONTENT.as_ref().is_none_or(|it| it.is_match(text)) {
        true => Effect::Content,
        false => Effect::Metadata,
    };
    let is_secret = |kind: &str| kind.contains("Secret") && !kind.contains("External");
    let Some(target) = target else {
        let objects = objects::parse(text).unwrap_or_default();
        let secrets = objects.iter().filter(|it| it.text_at(&["kind"]).is_some_and(is_secret));
        let edit = |object: &Node| {
            let name = regex::escape(object.text_at(&["metadata", "name"])?);
            Some((name, effect(&object.to_json().to_string())))
        };
        return secrets.filter_map(edit).collect();
    };
    // With no kind, only the fields that it sets can tell.
    let has_values = ["encryptedData", "stringData", "/data"].iter().any(|it| text.contains(it));
    let names = target.text_at(&["name"]).unwrap_or(".*");
    let applies = target.text_at(&["kind"]).map_or(has_values, is_secret);
    Vec::from_iter(applies.then(|| (names.into(), effect(text))))
}
