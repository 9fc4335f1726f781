//! Keeps `reencrypt` from handing a value to the keys of another rule than its own.
//!
//! Copying a production value into `staging/` takes no key. Whoever then moves the repository to
//! its rules would let staging's key open it.

use std::collections::BTreeSet;
use std::path::PathBuf;

use rayon::prelude::*;

use crate::envelope::{Envelope, KeyRef, PublicKeys, Suite, WrappedKey};
use crate::files::walk::{FoundFile, Ignored, walk};
use crate::kms::reference::{is_ambiguous, is_same_key};
use crate::repo::diagnostic::{Finding, Rule};
use crate::repo::rules::{self, RuleKeys, Rules};
use crate::repo::source::SourceFile;
use crate::repo::source::values::Encrypted;
use crate::types::scope::Namespaces;
use crate::util::command::CommandError;

const IF_COPIED: &str =
    "If it was copied here, delete it. If it belongs here, pass --allow-other-key";

/// Who can open a value. Empty for an old value from Kamus.
#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Recipients(BTreeSet<Recipient>);

/// A renewed public key is the same reader, except in a Vault, whose reference names no server.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
struct Recipient {
    reference: KeyRef,
    private_half: Option<Vec<u8>>,
}

/// The readers of every rule in the repository, and of the values under each. Both are by the
/// rule's place.
#[derive(Default)]
pub struct Survey {
    rules: BTreeSet<(String, Recipients)>,
    values: BTreeSet<(String, Recipients)>,
}

impl Recipient {
    fn new(key: &WrappedKey, is_public: bool) -> Self {
        let private_half = (is_public && is_ambiguous(key)).then(|| key.bytes().into());
        Self { reference: key.reference().clone(), private_half }
    }

    fn is(&self, other: &Self) -> bool {
        let halves = self.private_half.as_ref().zip(other.private_half.as_ref());
        is_same_key(&self.reference, &other.reference) && halves.is_none_or(|(a, b)| a == b)
    }
}

impl Recipients {
    pub fn of_value(value: &Envelope) -> Self {
        let is_public = value.suite() != Suite::Symmetric;
        Self(value.keys().into_iter().map(|key| Recipient::new(key, is_public)).collect())
    }

    fn of_keys(keys: &PublicKeys) -> Self {
        Self(keys.iter().map(|key| Recipient::new(key.private_half(), true)).collect())
    }

    fn has(&self, reader: &Recipient) -> bool {
        self.0.iter().any(|own| own.is(reader))
    }

    fn has_all(&self, others: &Self) -> bool {
        others.0.iter().all(|other| self.has(other))
    }

    fn are(&self, others: &Self) -> bool {
        self.has_all(others) && others.has_all(self)
    }
}

impl Survey {
    /// It reads the whole repository around `paths`, since the original of a copy may be anywhere.
    /// `files` are those to rewrite.
    pub fn of(paths: &[PathBuf], files: &[FoundFile], rules: &Rules) -> Result<Self, CommandError> {
        let roots: BTreeSet<_> = paths.iter().filter_map(|path| rules::extent(path)).collect();
        let around = walk(&Vec::from_iter(roots), Ignored::Skip)?;
        let mut survey = Self::default();
        for file in around.iter().filter_map(|file| file.input.path()) {
            if file.ends_with(rules::FILE_NAME) && rules.overriding(file).is_none() {
                let all = rules.all_keys(file)?.into_iter();
                survey.rules.extend(all.map(|it| (it.rule.clone(), Recipients::of_keys(&it.keys))));
            }
        }
        if survey.rules.first().map(|it| &it.0) != survey.rules.last().map(|it| &it.0) {
            // Nothing shows the key of an old value, so those of other clusters must not count.
            let given = files.par_iter().flat_map_iter(|file| readers_in(file, rules, true));
            let around = around.par_iter().flat_map_iter(|file| readers_in(file, rules, false));
            survey.values = given.chain(around).collect();
        }
        Ok(survey)
    }

    /// Why a value with `readers` must not go to `own`, the rule of its path. It completes "a value …".
    pub fn objection(&self, readers: &Recipients, own: &RuleKeys) -> Option<Finding> {
        let wanted = Recipients::of_keys(&own.keys);
        if readers.has_all(&wanted) {
            return None;
        }
        let mut others =
            self.rules.iter().filter(|(rule, theirs)| *rule != own.rule && !theirs.are(&wanted));
        let (rule, _) = others.find(|(rule, theirs)| {
            readers.are(theirs)
                || readers.0.iter().any(|reader| theirs.has(reader) && !wanted.has(reader))
                || self.values.iter().any(|(at, seen)| at == rule && seen.are(readers))
        })?;
        let finding = Rule::OtherKey.finding(format_args!(
            "may belong under the rule at {rule}, whose keys or values have its recipients, and would \
             open with the keys of the rule at {}",
            own.rule
        ));
        Some(finding.help(IF_COPIED))
    }
}

/// Between the teams of one rule, a value's namespaces show whose it is. It completes "a value …".
pub fn team_objection(from: &Namespaces, team: &Namespaces, rule: &RuleKeys) -> Option<Finding> {
    (!rule.of_team.is_empty() && !from.covers_all(team)).then(|| {
        let problem = format!("is for {from}, and would open with the key of the team {team}");
        Rule::OtherKey.finding(problem).help(IF_COPIED)
    })
}

/// A file that cannot be read has none here, and is reported when its turn comes.
fn readers_in(
    file: &FoundFile,
    rules: &Rules,
    counts_old_values: bool,
) -> BTreeSet<(String, Recipients)> {
    let found = || {
        let values =
            SourceFile::read(file).ok()?.values().into_iter().flat_map(|found| found.value);
        let readers = BTreeSet::from_iter(values.filter_map(|value| match value {
            Encrypted::Current(value) => Some(Recipients::of_value(&value)),
            Encrypted::Legacy(_) => counts_old_values.then(Recipients::default),
        }));
        readers.first()?;
        let rule = rules.policy(file.input.path()).ok()??;
        let rule = rule.keys.map_or(rule.rule, |keys| keys.rule.clone());
        Some(readers.into_iter().map(|readers| (rule.clone(), readers)).collect())
    };
    found().unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::envelope::{Kem, Provider, PublicKey};
    use crate::types::secret::SecretKey;

    /// Each letter is a key, and gets a new public key.
    fn keys(letters: &str) -> PublicKeys {
        let key = |letter: char| {
            let reference = KeyRef::new(Provider::File, &letter.to_string()).unwrap();
            let wrapped = WrappedKey::new(reference, vec![0]).unwrap();
            PublicKey::new(Kem::X25519, &SecretKey::generate().unwrap(), wrapped)
        };
        PublicKeys::new(letters.chars().map(key)).unwrap()
    }

    #[test]
    fn which_values_may_go_to_their_rule() {
        #[rustfmt::skip]
        let rules = [
            // The value's keys, its rule's, another rule's, and those of a value under that.
            ("a renewed public key",          "s",  "s",  "p",  "p",  true),
            ("a recovery key joins",          "s",  "sr", "pr", "p",  true),
            ("a rotation",                    "or", "sr", "pr", "pr", true),
            ("both rules rotate alike",       "o",  "s",  "s",  "o",  true),
            ("a recipient leaves",            "sp", "s",  "p",  "p",  true),
            ("a copy",                        "pr", "sr", "pr", "pr", false),
            ("a copy that lacks a recipient", "p",  "sr", "pr", "pr", false),
            ("a copy, amid a rotation",       "o",  "s",  "p",  "o",  false),
            ("a copy, to a wider rule",       "p",  "ps", "p",  "p",  false),
        ];
        for (case, value, own, other, theirs, may_go) in rules {
            let readers = |letters| Recipients::of_keys(&keys(letters));
            let survey = Survey {
                rules: [("own".into(), readers(own)), ("other".into(), readers(other))].into(),
                values: [("own".into(), readers(value)), ("other".into(), readers(theirs))].into(),
            };
            let own = RuleKeys::unnamed("own", keys(own));
            assert_eq!(survey.objection(&readers(value), &own).is_none(), may_go, "{case}");
        }
    }
}
