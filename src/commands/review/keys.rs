//! What new values will be sealed to: the files of public keys, and the rules of `.kamus.yaml`.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Component, Path, PathBuf};

use serde_json::Value as Json;

use super::change::{Change, Kind, Note, Weight};
use super::object::{Recipient, Recipients};
use super::snapshot::{Edit, File};
use crate::document::yaml;
use crate::envelope::PublicKeys;
use crate::files::public_key;
use crate::repo::rules::{self, KeyNames, KeySource};
use crate::repo::source::values::Holder;

pub struct Settings<'a> {
    files: &'a [File],
    pub rule_files: Vec<RuleFile<'a>>,
    /// The files of keys that the rules name, before and after.
    key_files: [BTreeMap<PathBuf, PublicKeys>; 2],
}

pub struct RuleFile<'a> {
    pub file: &'a File,
    /// Each rule's shared keys before and after, and a further pair for each team whose own key
    /// changes. `None` if more than keys changed, or a key cannot be read.
    pub keys: Option<Vec<[Recipients; 2]>>,
}

impl<'a> Settings<'a> {
    pub fn of(files: &'a [File], top: &Path) -> Self {
        let mut settings = Self { files, rule_files: Vec::new(), key_files: Default::default() };
        for file in files.iter().filter(|file| file.holds_rules()) {
            let keys = settings.keys_of_rules(file, top);
            settings.rule_files.push(RuleFile { file, keys });
        }
        settings
    }

    /// Maps each recipient, as printed, to its name. A change could put any key into the file
    /// called `prod`, so a key that comes or goes shows its fingerprint too.
    pub fn names(&self) -> BTreeMap<String, String> {
        let [old, new] = self.key_files.clone().map(KeyNames::new);
        let each = old.iter().chain(new.iter()).map(|(name, key)| {
            let stays = old.of_public_key(key) == new.of_public_key(key);
            let name = if stays { name.clone() } else { format!("{name} ({})", key.fingerprint()) };
            (Recipient::from(key).to_string(), name)
        });
        each.collect()
    }

    fn keys_of_rules(&mut self, file: &File, top: &Path) -> Option<Vec<[Recipients; 2]>> {
        let [old, new] = file.sides().map(|side| read_rules(&side.text.as_ref()?.0));
        let ((old_rest, old), (new_rest, new)) = old.zip(new)?;
        let folder = file.path.parent()?;
        let mut all = Vec::new();
        for lists in old.iter().zip(&new).map(<[_; 2]>::from) {
            let shared = [
                self.shared_keys(0, lists[0], file, top)?,
                self.shared_keys(1, lists[1], file, top)?,
            ];
            all.push(shared.clone());
            for team_file in lists[1].iter().filter_map(KeySource::team_file) {
                let inside = self.files.iter().filter_map(|it| it.path.strip_prefix(folder).ok());
                for team in
                    BTreeSet::from_iter(inside.filter_map(|path| team_file.namespace_of(path)))
                {
                    let path = resolve(&file.path, &team_file.path(team));
                    let own = [0, 1].map(|side| recipients(&self.keys_in(side, &path, top)));
                    all.extend(
                        (own[0] != own[1]).then(|| [0, 1].map(|side| &shared[side] | &own[side])),
                    );
                }
            }
        }
        (old_rest == new_rest).then_some(all)
    }

    /// The keys that all teams of a rule have.
    fn shared_keys(
        &mut self,
        side: usize,
        list: &[KeySource],
        file: &File,
        top: &Path,
    ) -> Option<Recipients> {
        let mut all = Recipients::new();
        for source in list {
            let keys = match source {
                KeySource::Text(text) => text.parse().ok()?,
                KeySource::File(path) => {
                    self.keys_in(side, &resolve(&file.path, path.as_ref()), top)?
                }
                KeySource::Team(_) => continue,
            };
            all.extend(keys.iter().map(Recipient::from));
        }
        Some(all)
    }

    fn keys_in(&mut self, side: usize, path: &Path, top: &Path) -> Option<PublicKeys> {
        let keys = match self.files.binary_search_by(|it| it.path.as_path().cmp(path)) {
            Ok(at) => self.files[at].sides()[side].public_keys.clone(),
            // The key file lies outside the given paths.
            Err(_) => public_key::read(&top.join(path)).ok(),
        };
        self.key_files[side].extend(keys.clone().map(|keys| (path.into(), keys)));
        keys
    }

    pub fn compare(&self) -> Vec<Change> {
        let of_keys = self.files.iter().filter(|it| it.is_changed()).map(|file| {
            let [old, new] = file.sides().map(|side| recipients(&side.public_keys));
            (file, notes(&old, &new))
        });
        let of_rules = self.rule_files.iter().filter(|it| it.file.is_changed()).map(|rule_file| {
            let mut all = match &rule_file.keys {
                Some(keys) => keys.iter().flat_map(|[old, new]| notes(old, new)).collect(),
                None => vec![Note::alarm("the rules of sealing changed")],
            };
            all.sort();
            all.dedup();
            (rule_file.file, all)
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

/// The rules without their shared keys, and each rule's list of keys.
fn read_rules(text: &str) -> Option<(Json, Vec<Vec<KeySource>>)> {
    let lists = Vec::from_iter(rules::parse(text).ok()?.into_iter().map(|rule| rule.public_keys));
    let mut rest = yaml::documents(text).ok()?.first()?.to_exact_json();
    for (rule, list) in rest["rules"].as_array_mut()?.iter_mut().zip(&lists) {
        let of_teams = list
            .iter()
            .filter_map(KeySource::team_file)
            .map(|file| file.path("*").display().to_string());
        rule.get_mut("publicKey").into_iter().for_each(|keys| *keys = of_teams.clone().collect());
    }
    Some((rest, lists))
}

/// Doesn't consult the disk, which has only one side of the change.
fn resolve(file: &Path, relative: &Path) -> PathBuf {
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
