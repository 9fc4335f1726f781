//! `--unchanged`: a list of what a rotation may do. Any other changed file gets an alarm.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::Path;

use rayon::prelude::*;

use super::change::{Change, Note, Weight};
use super::keys::{RuleFile, Settings, kind_of, recipients};
use super::object::{Recipient, Recipients};
use super::rewrap::is_rewrap;
use super::snapshot::{Edit, File, Snapshot, has_inert_comments};
use super::values::{PolicyOf, Rewrap};
use crate::envelope::{PublicKey, PublicKeys};
use crate::files::walk::has_manifest_name;
use crate::repo::source::values::Holder;

const NOT_ALLOWED: &str = "it is no part of a rotation";

pub struct Rotation<'a> {
    pub rewraps: &'a [Rewrap<'a>],
    pub expected: Option<&'a PublicKeys>,
}

struct Keys {
    expected: Recipients,
    /// The former recipients of the rewrapped values, and the expected ones. No other key may leave
    /// a list.
    involved: Recipients,
    /// For a list whose keys changed in another way.
    objection: &'static str,
}

pub fn object(
    files: &[File],
    settings: &Settings<'_>,
    rotation: &Rotation<'_>,
    policy_of: &PolicyOf<'_>,
    changes: &mut Vec<Change>,
) {
    let keys = Keys::of(rotation);
    let moved = moved_whole(files);
    let of_file = |file: &File| match file.edit {
        Edit::None | Edit::Rewrap => None,
        Edit::Mode => Some("its mode changed"),
        _ if file.holds_rules() || moved.contains(&*file.path) => None,
        _ if holds_only_keys(file) => keys.object_to_key_file(file),
        _ => Some(NOT_ALLOWED),
    };
    let all_rules = Vec::from_iter(settings.rule_files.iter().flat_map(|it| &it.keys).flatten());
    let of_values: Vec<_> = (rotation.rewraps.par_chunk_by(|a, b| a.file == b.file))
        .map(|own| (own[0].file, object_to_values(own, rotation.expected, policy_of)))
        .collect();

    let all = files.iter().map(|it| (&*it.path, of_file(it))).chain(of_values);
    let mut objections = BTreeMap::from_iter(all.filter_map(|(file, words)| Some((file, words?))));
    // Rules that didn't change are at fault only if no other file is.
    let is_sound = objections.is_empty();
    for rules in settings.rule_files.iter().filter(|it| it.file.is_changed() || is_sound) {
        objections.extend(
            keys.object_to_rules(rules, &all_rules).map(|words| (&*rules.file.path, words)),
        );
    }
    // A file that has an alarm needs no second one.
    let failing =
        changes.iter().filter(|it| it.notes.iter().any(|note| note.weight <= Weight::Alarm));
    let failing = BTreeSet::from_iter(failing.map(|it| it.file.clone()));
    for file in files.iter().filter(|it| !failing.contains(&*it.path.to_string_lossy())) {
        changes.extend(objections.get(&*file.path).map(|words| {
            Change::new(&file.path, &Holder::default(), kind_of(file), vec![Note::alarm(*words)])
        }));
    }
}

/// `rewraps` all belong to one file.
fn object_to_values(
    rewraps: &[Rewrap<'_>],
    expected: Option<&PublicKeys>,
    policy_of: &PolicyOf<'_>,
) -> Option<&'static str> {
    let Some(expected) = expected else {
        return Some("its recipients changed. Pass the new ones with --expect-key");
    };
    let rule = policy_of(rewraps.first()?.file).and_then(|policy| policy.keys);
    // No cluster can vouch for a team's key, so it may only stay.
    let stays = |key: &&PublicKey| {
        rewraps.iter().all(|it| it.old.envelope().is_some_and(|value| value.is_sealed_to(key)))
    };
    let kept = rule.iter().flat_map(|rule| &rule.of_team).filter(stays);
    let wanted =
        PublicKeys::new(expected.iter().chain(kept).cloned()).unwrap_or_else(|_| expected.clone());
    if !rewraps
        .iter()
        .all(|it| it.new.envelope().is_some_and(|value| value.is_sealed_to_exactly(&wanted)))
    {
        return Some("its recipients changed, and --expect-key doesn't give exactly the new ones");
    }
    (rule?.keys != wanted).then_some("its new recipients are not those of its rule")
}

impl Keys {
    fn of(Rotation { rewraps, expected }: &Rotation<'_>) -> Self {
        let expected =
            Recipients::from_iter(expected.iter().flat_map(|it| it.iter()).map(Recipient::from));
        let lists = |rewrap: &Rewrap<'_>| {
            rewrap
                .old
                .envelope()
                .map(|value| Vec::from_iter(value.identities().map(|key| key.checksum)))
        };
        let distinct = HashMap::<_, _>::from_iter(rewraps.iter().map(|it| (lists(it), it.old)));
        let former = distinct.values().flat_map(|value| value.recipients());
        let objection = match (rewraps.is_empty(), expected.is_empty()) {
            (true, _) => "its keys changed, and no value was rewrapped",
            (_, true) => "its keys changed. Pass the new ones with --expect-key",
            _ => "its keys changed, and --expect-key doesn't give exactly the new ones",
        };
        Self { involved: former.chain(expected.clone()).collect(), expected, objection }
    }

    fn object_to_key_file(&self, file: &File) -> Option<&'static str> {
        let [old, new] = file.sides().map(|side| recipients(&side.public_keys));
        let is_rotated = old.is_subset(&self.involved) && new.is_subset(&self.expected);
        // The file must not lose a key that the values keep, such as the recovery key.
        let drops_a_current =
            file.edit != Edit::Removed && old.difference(&new).any(|it| self.expected.contains(it));
        (old != new && (!is_rotated || drops_a_current)).then_some(self.objection)
    }

    /// Even an unchanged rule file can get other keys, through the key files that it names.
    fn object_to_rules(
        &self,
        RuleFile { file, keys }: &RuleFile<'_>,
        all: &[&[Recipients; 2]],
    ) -> Option<&'static str> {
        let Some(keys) = keys else {
            return Some(if file.is_changed() {
                NOT_ALLOWED
            } else {
                "its rules or their keys cannot be read"
            });
        };
        if file.is_changed() && !is_inert(&file.new) {
            return Some(NOT_ALLOWED);
        }
        keys.iter().filter(|[old, new]| old != new).find_map(|[old, new]| {
            if *new != self.expected || self.involved == self.expected && !old.is_subset(new) {
                Some(self.objection)
            } else if !old.is_subset(&self.involved)
                || all.iter().any(|it| it[0] != *old && it[1] == *new)
            {
                Some("a rule would get the keys of another")
            } else {
                None
            }
        })
    }
}

fn holds_only_keys(file: &File) -> bool {
    (file.edit == Edit::Added || file.old.public_keys.is_some())
        && (file.edit == Edit::Removed || file.new.public_keys.is_some() && is_inert(&file.new))
        && !has_manifest_name(&file.path)
}

fn is_inert(side: &Snapshot) -> bool {
    side.text.as_ref().is_some_and(|(text, _)| has_inert_comments(text))
}

/// Both ends of each manifest that only moved, or was rewrapped too. `values` judges where it went.
fn moved_whole(files: &[File]) -> BTreeSet<&Path> {
    let first =
        |side: &Snapshot| side.objects.iter().flat_map(|it| it.values.values()).next()?.identity();
    let of = |edit| files.iter().filter(move |it| it.edit == edit && has_manifest_name(&it.path));
    let mut left =
        HashMap::<_, _>::from_iter(of(Edit::Removed).filter_map(|it| Some((first(&it.old)?, it))));
    let mut ends = BTreeSet::new();
    for to in of(Edit::Added) {
        let Some(from) = first(&to.new).and_then(|it| left.remove(&it)) else { continue };
        let texts = from.old.text.as_ref().zip(to.new.text.as_ref());
        if texts.is_some_and(|(old, new)| old == new || old.1 == new.1 && is_rewrap(&old.0, &new.0))
        {
            ends.extend([&*from.path, &*to.path]);
        }
    }
    ends
}
