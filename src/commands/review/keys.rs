//! What new values will be sealed to: the files of public keys, and the rules of `.kamus.yaml`.

use std::path::{Component, Path, PathBuf};

use serde_json::Value as Json;

use super::change::{Change, Kind, Note, Weight};
use super::object::{Recipient, Recipients};
use super::snapshot::{Edit, File, Snapshot};
use crate::document::yaml;
use crate::envelope::PublicKeys;
use crate::files::public_key;
use crate::repo::rules;
use crate::repo::source::values::Holder;

pub struct Settings<'a> {
    files: &'a [File],
    pub rule_files: Vec<RuleFile<'a>>,
}

pub struct RuleFile<'a> {
    pub file: &'a File,
    /// Each rule's keys before and after. `None` if more than those changed, or one cannot be read.
    pub keys: Option<Vec<[Recipients; 2]>>,
}

impl<'a> Settings<'a> {
    pub fn of(files: &'a [File], top: &Path) -> Self {
        let read = |file: &'a File| {
            let side = |of: fn(&File) -> &Snapshot| {
                let keys_in =
                    |path: &Path| match files.binary_search_by(|it| it.path.as_path().cmp(path)) {
                        Ok(at) => of(&files[at]).public_keys.clone(),
                        // It lies outside the given paths.
                        Err(_) => public_key::read(&top.join(path)).ok(),
                    };
                read_rules(&of(file).text.as_ref()?.0, |name| keys_in(&resolve(&file.path, name)))
            };
            let both =
                side(|it| &it.old).zip(side(|it| &it.new)).filter(|(old, new)| old.0 == new.0);
            RuleFile {
                file,
                keys: both.map(|(old, new)| old.1.into_iter().zip(new.1).map(Into::into).collect()),
            }
        };
        Self { files, rule_files: files.iter().filter(|it| it.holds_rules()).map(read).collect() }
    }

    pub fn compare(&self) -> Vec<Change> {
        let of_keys = self.files.iter().filter(|it| it.is_changed()).map(|file| {
            let [old, new] = file.sides().map(|side| recipients(&side.public_keys));
            (file, notes(&old, &new))
        });
        let of_rules = self.rule_files.iter().filter(|it| it.file.is_changed()).map(|it| {
            let mut all = match &it.keys {
                Some(keys) => keys.iter().flat_map(|[old, new]| notes(old, new)).collect(),
                None => vec![Note::alarm("the rules of sealing changed")],
            };
            all.sort();
            all.dedup();
            (it.file, all)
        });
        let row = |(file, notes): (&File, _)| {
            Change::new(&file.path, &Holder::default(), kind_of(file), notes)
        };
        of_keys.chain(of_rules).filter(|(_, notes)| !notes.is_empty()).map(row).collect()
    }
}

pub fn kind_of(file: &File) -> Kind {
    match file.edit {
        Edit::Added => Kind::Added,
        Edit::Removed => Kind::Removed,
        _ => Kind::Changed,
    }
}

pub fn recipients(keys: &Option<PublicKeys>) -> Recipients {
    keys.iter().flat_map(PublicKeys::iter).map(Recipient::from).collect()
}

fn notes(old: &Recipients, new: &Recipients) -> Vec<Note> {
    let notes = [
        Note::new(Weight::Recipient, "new values may be sealed to").of(new.difference(old)),
        Note::new(Weight::Recipient, "new values are no longer sealed to").of(old.difference(new)),
    ];
    notes.into_iter().flatten().collect()
}

/// All but the lists of keys, and each rule's keys.
fn read_rules(
    text: &str,
    keys_in: impl Fn(&str) -> Option<PublicKeys>,
) -> Option<(Json, Vec<Recipients>)> {
    let keys_of = |items: &[String]| {
        let each = items.iter().map(|item| item.parse().ok().or_else(|| keys_in(item)));
        let all: Vec<PublicKeys> = each.collect::<Option<_>>()?;
        Some(all.iter().flat_map(PublicKeys::iter).map(Recipient::from).collect())
    };
    let keys = rules::parse(text)
        .ok()?
        .iter()
        .map(|rule| keys_of(&rule.public_keys))
        .collect::<Option<_>>()?;
    let mut rest = yaml::documents(text).ok()?.first()?.to_exact_json();
    let lists =
        rest["rules"].as_array_mut()?.iter_mut().filter_map(|rule| rule.get_mut("publicKey"));
    lists.for_each(|list| *list = Json::Null);
    Some((rest, keys))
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
