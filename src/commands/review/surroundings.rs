//! The changes outside KamusSecrets that can direct plaintext all the same: templates, patches,
//! charts, kustomizations, consent, and the keys that later values will be sealed to.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Component, Path, PathBuf};

use serde_json::{Map, Value as Json};

use super::change::{Change, Kind, Note};
use super::concern::{Concern, is_settings};
use super::notes::{differing, texts};
use super::snapshot::{File, Snapshot};
use super::values::Found;
use crate::envelope::PublicKeys;
use crate::files::walk::{has_manifest_name, is_kustomization};
use crate::repo::source::values::Holder;
use crate::types::names::showable_key;

/// The fields of a kustomization that never touch a KamusSecret.
const HARMLESS: [&str; 2] = ["images", "replicas"];

/// For a public key in a file that the review doesn't have.
const UNKNOWN: &str = "unknown";

struct Surroundings<'a> {
    files: BTreeMap<&'a Path, &'a File>,
    found: &'a Found<'a>,
    /// The files in which a value is no longer the same.
    with_changes: BTreeSet<&'a str>,
    /// The folders of the charts that make or hold secrets.
    charts: BTreeSet<&'a Path>,
    /// What kustomizations read, other than plain manifests.
    patches: BTreeSet<PathBuf>,
    /// A file that may fill a KamusSecret's fields from others.
    renderer: Option<&'a Path>,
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
        renderer: files.iter().find(|file| file.new.renders).map(|file| file.path.as_path()),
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
        let concern = new.concern.or(old.concern).map(Concern::describe).or_else(|| {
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

        let may_be_input =
            has_manifest_name(path) || path.extension().is_some_and(|it| it == "env");
        if has_other_text
            && concern.is_none()
            && may_be_input
            && !is_settings(path)
            && (old.has_other_text || new.has_other_text)
        {
            let note = Note::plain("it changed, and could feed what is rendered by");
            notes.extend(note.of(self.renderer.map(Path::display)));
        }

        let mut public_keys = self.unexplained(&old.public_keys, &new.public_keys);
        if is_kustomization(path) {
            notes.extend(Note::alarm("the kustomization changed").of(self.changed_fields(file)));
        } else if is_settings(path) {
            let [(old_rules, old_items), (new_rules, new_items)] = file.sides().map(split_rules);
            notes.extend(
                (old_rules != new_rules).then(|| Note::alarm("the rules of sealing changed")),
            );
            let rules = old_items.iter().zip(&new_items).filter(|(old, new)| old != new);
            let unexplained = rules.flat_map(|(old, new)| {
                self.unexplained(
                    &self.keys_named(file, old, |it| &it.old),
                    &self.keys_named(file, new, |it| &it.new),
                )
            });
            public_keys = unexplained.collect();
        }
        notes.extend(Note::alarm("new values may be sealed to the public key").of(public_keys));
        notes
    }

    /// The keys that a list gained, except those already reported as new recipients of its values.
    fn unexplained(&self, old: &BTreeSet<String>, new: &BTreeSet<String>) -> BTreeSet<String> {
        let is_explained = |key: &&String| {
            let before = self.found.new_recipients.get(key.as_str());
            before.is_some_and(|before| {
                old.is_empty() || old.iter().any(|it| before.contains(it.as_str()))
            })
        };
        let gained = new.iter().filter(|key| !old.contains(*key) || *key == UNKNOWN);
        gained.filter(|key| !is_explained(key)).cloned().collect()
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
            if (is_new || resources(old).contains(*to)) && resources(old).contains(*from) {
                expected.insert(to.into());
                expected.retain(|it| !is_gone || it != from);
            }
        }
        let mut fields = differing(&old.settings, &new.settings);
        fields.retain(|field| !HARMLESS.contains(field) && *field != "resources");
        fields.extend((expected != resources(new)).then_some("resources"));
        fields.into_iter().map(showable_key).collect()
    }

    /// Each of `items` is a public key, or the name of a file of them.
    fn keys_named(
        &self,
        rules: &File,
        items: &[String],
        side: fn(&File) -> &Snapshot,
    ) -> BTreeSet<String> {
        let keys = |item: &String| {
            let in_file =
                self.files.get(&*resolve(&rules.path, item)).map(|it| &side(it).public_keys);
            match (item.parse::<PublicKeys>(), in_file) {
                (Ok(keys), _) => keys.iter().map(|key| key.fingerprint()).collect(),
                (_, Some(keys)) if !keys.is_empty() => keys.clone(),
                _ => [UNKNOWN.into()].into(),
            }
        };
        items.iter().flat_map(keys).collect()
    }
}

/// `.kamus.yaml` without its public keys, and those of each rule.
fn split_rules(side: &Snapshot) -> (Map<String, Json>, Vec<Vec<String>>) {
    let mut settings = side.settings.clone();
    let rules = settings.get_mut("rules").and_then(Json::as_array_mut).into_iter().flatten();
    let named = rules
        .filter_map(Json::as_object_mut)
        .map(|rule| rule.remove("publicKey").unwrap_or_default());
    let items = named.map(|it| texts(&it).into_iter().map(String::from).collect()).collect();
    (settings, items)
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
