//! The rules about which keys values and public keys may need.

use super::rules::{Checked, Rule};
use crate::command::CommandError;
use crate::document::Diagnostic;
use crate::envelope::public::PublicKey;
use crate::envelope::{Provider, WrappedKey};
use crate::kms::KeyPattern;
use crate::kms::reference::{describe, is_same_version};

/// Stands for the key of each of Kamus's old values.
const LEGACY: &str = "legacy";

pub struct ForbiddenKeys {
    patterns: Vec<KeyPattern>,
    legacy: bool,
}

impl ForbiddenKeys {
    /// Refuses a name that could never match, since the check would then always pass.
    pub fn parse(names: &[String]) -> Result<Self, CommandError> {
        let (legacy, others): (Vec<_>, Vec<_>) = names.iter().partition(|name| *name == LEGACY);
        let patterns: Result<_, _> =
            others.into_iter().map(|name| KeyPattern::parse(name)).collect();
        let patterns = patterns.map_err(|error| {
            let schemes = Provider::ALL.map(Provider::name).join(":…, ");
            CommandError::usage(format!("--forbid-key takes {schemes}:… or {LEGACY}: {error}"))
        })?;
        Ok(Self { patterns, legacy: !legacy.is_empty() })
    }

    pub(super) fn flag(&self, checked: &mut Checked) {
        let mut flag = |line, message| {
            checked.findings.push((Rule::ForbiddenKey, Diagnostic { line, message }))
        };
        for (line, key) in checked.public_keys.iter().filter(|(_, key)| self.contains(Some(key))) {
            let advice = "Replace it with the output of `kamus public-key`";
            flag(
                *line,
                format!("a public key seals for the forbidden key {}. {advice}", key.reference()),
            );
        }
        for (line, key) in checked.values.iter().filter(|(_, key)| self.contains(key.as_ref())) {
            let name = key_name(key.as_ref());
            flag(
                *line,
                format!("a value needs the forbidden key {name}. Move it with `kamus reencrypt`"),
            );
        }
    }

    fn contains(&self, key: Option<&WrappedKey>) -> bool {
        key.map_or(self.legacy, |key| {
            self.patterns.iter().any(|pattern| pattern.matches(key.reference()))
        })
    }
}

/// Returns the name that `--list-keys` shows and `--forbid-key` takes.
pub fn key_name(key: Option<&WrappedKey>) -> String {
    key.map_or(LEGACY.into(), |key| key.reference().to_string())
}

/// Flags the values and public keys that `current` would not have made.
pub fn flag_stale(checked: &mut Checked, current: &PublicKey, rule: Rule) {
    let current = current.private_half();
    let mut flag = |line, key: Option<&WrappedKey>, what: &str, advice: &str| {
        if !key.is_some_and(|key| is_same_version(key, current)) {
            let needed = key.map_or("Kamus's old key".into(), describe);
            let message = format!(
                "{what} needs {needed}, and the current public key has {}. {advice}",
                describe(current)
            );
            checked.findings.push((rule, Diagnostic { line, message }));
        }
    };
    for (line, key) in &checked.values {
        let advice = "Run `kamus reencrypt --all`, or renew the public key if it is the older";
        flag(*line, key.as_ref(), "a value", advice);
    }
    for (line, key) in &checked.public_keys {
        flag(*line, Some(key), "a public key", "Replace it with the output of `kamus public-key`");
    }
}
