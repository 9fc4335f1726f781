//! The changes outside KamusSecrets that can direct plaintext all the same: templates, patches,
//! charts, kustomizations, consent, and the keys that later values will be sealed to.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Component, Path, PathBuf};

use serde_json::{Map, Value as Json};

use super::change::{Change, Kind, Note};
use super::notes::{differing, texts};
use super::snapshot::{File, Snapshot};
use super::values::Found;
use crate::files::walk::{has_manifest_name, is_kustomization};
use crate::names::showable_key;
use crate::repo::places::Holder;

/// The fields of a kustomization that never touch a KamusSecret.
const HARMLESS: [&str; 2] = ["images", "replicas"];

struct Surroundings<'a> {
    files: BTreeMap<&'a Path, &'a File>,
    found: &'a Found<'a>,
    /// The files in which a value is no longer the same.
    with_changes: BTreeSet<&'a str>,
    /// The folders of the charts that make or hold secrets.
    charts: BTreeSet<&'a Path>,
    /// What kustomizations read, other than plain manifests.
    patches: BTreeSet<PathBuf>,
}

pub fn compare(files: &[File], found: &Found<'_>) -> Vec<Change> {
    let by_path: BTreeMap<_, _> = files.iter().map(|file| (file.path.as_path(), file)).collect();
    let templates = files.iter().filter(|file| file.sides().iter().any(|it| it.concern.is_some()));
    let folders = templates.flat_map(|file| file.path.ancestors().skip(1));
    let changes = found.changes.iter().filter(|it| !it.keeps_the_secret());
    let surroundings = Surroundings {
        charts: folders.filter(|it| by_path.contains_key(&*it.join("Chart.yaml"))).collect(),
        patches: files
            .iter()
            .filter(|file| is_kustomization(&file.path))
            .flat_map(patches)
            .collect(),
        with_changes: changes.map(|it| it.file.as_str()).collect(),
        files: by_path,
        found,
    };
    let row = |file: &File| {
        let notes = surroundings.notes(file);
        (!notes.is_empty())
            .then(|| Change::new(&file.path, &Holder::default(), Kind::Changed, notes))
    };
    files.iter().filter(|file| file.is_changed()).filter_map(row).collect()
}

impl Surroundings<'_> {
    fn notes(&self, file: &File) -> Vec<Note> {
        let File { path, old, new } = file;
        let concern = new.concern.or(old.concern).or_else(|| {
            if path.ancestors().any(|folder| self.charts.contains(folder)) {
                Some("it changed, and belongs to a chart that holds secrets")
            } else {
                self.patches.contains(path).then_some("it changed, and a kustomization reads it")
            }
        });
        // Values can also trade places where no key tells them apart.
        let has_other_text = old.outline != new.outline
            || old.meaning != new.meaning && !self.with_changes.contains(&*path.to_string_lossy());
        let mut notes = Vec::from_iter(concern.filter(|_| has_other_text).map(Note::alarm));

        let mut public_keys = Vec::from_iter(new.public_keys.difference(&old.public_keys).cloned());
        if is_kustomization(path) {
            notes.extend(Note::alarm("the kustomization changed").of(self.changed_fields(file)));
        } else if path.ends_with(".kamus.yaml") {
            let [(old_rules, old_keys), (new_rules, new_keys)] = file.sides().map(split_rules);
            notes.extend(
                (old_rules != new_rules).then(|| Note::alarm("the rules of sealing changed")),
            );
            public_keys = new_keys
                .difference(&old_keys)
                .flat_map(|(_, it)| self.keys_named(file, it))
                .collect();
        }
        // A rewrapped value has already called these out.
        public_keys.retain(|key| !self.found.new_recipients.contains(key.as_str()));
        notes.extend(Note::alarm("new values may be sealed to the public key").of(public_keys));
        notes
    }

    /// A list of resources may follow the files that moved.
    fn changed_fields(&self, File { path, old, new }: &File) -> Vec<String> {
        let resources = |side: &Snapshot| -> BTreeSet<_> {
            let listed = texts(side.settings.get("resources").unwrap_or_default());
            listed.into_iter().map(|it| resolve(path, it)).collect()
        };
        let mut expected = resources(old);
        for (from, to) in &self.found.moves {
            let is_gone = self.files.get(from).is_some_and(|it| it.new.objects.is_empty());
            let is_new = self.files.get(to).is_some_and(|it| it.old.objects.is_empty());
            if is_new && resources(old).contains(*from) {
                expected.insert(to.into());
                expected.retain(|it| !is_gone || it != from);
            }
        }
        let mut fields = differing(&old.settings, &new.settings);
        fields.retain(|field| !HARMLESS.contains(field) && *field != "resources");
        fields.extend((expected != resources(new)).then_some("resources"));
        fields.into_iter().map(showable_key).collect()
    }

    /// `item` is a public key, or the name of a file of them.
    fn keys_named(&self, rules: &File, item: &str) -> Vec<String> {
        let in_file = self.files.get(&*resolve(&rules.path, item)).map(|it| &it.new.public_keys);
        match (item.parse::<crate::envelope::PublicKeys>(), in_file) {
            (Ok(keys), _) => keys.iter().map(|key| key.fingerprint()).collect(),
            (_, Some(keys)) if !keys.is_empty() => keys.iter().cloned().collect(),
            _ => vec!["unknown".into()],
        }
    }
}

/// `.kamus.yaml` without its public keys; and those, each with the number of its rule.
fn split_rules(side: &Snapshot) -> (Map<String, Json>, BTreeSet<(usize, String)>) {
    let mut settings = side.settings.clone();
    let mut keys = BTreeSet::new();
    let rules = settings.get_mut("rules").and_then(Json::as_array_mut).into_iter().flatten();
    for (number, rule) in rules.filter_map(Json::as_object_mut).enumerate() {
        let named = rule.remove("publicKey").unwrap_or_default();
        keys.extend(texts(&named).into_iter().map(|item| (number, item.into())));
    }
    (settings, keys)
}

fn patches(kustomization: &File) -> Vec<PathBuf> {
    fn strings(json: &Json) -> Vec<&str> {
        match json {
            Json::Array(items) => items.iter().flat_map(strings).collect(),
            Json::Object(fields) => fields.values().flat_map(strings).collect(),
            other => other.as_str().into_iter().collect(),
        }
    }
    let mut found = Vec::new();
    for (field, value) in kustomization.sides().into_iter().flat_map(|side| &side.settings) {
        let named = strings(value).into_iter().map(|it| resolve(&kustomization.path, it));
        found.extend(named.filter(|it| field != "resources" || !has_manifest_name(it)));
    }
    found
}

/// By the names alone, since one side is not on the disk.
fn resolve(file: &Path, relative: &str) -> PathBuf {
    let mut resolved = PathBuf::new();
    for part in file.with_file_name(relative).components() {
        match part {
            Component::CurDir => {}
            Component::ParentDir if resolved.pop() => {}
            _ => resolved.push(part),
        }
    }
    resolved
}
