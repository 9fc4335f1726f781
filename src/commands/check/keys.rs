//! The rules about which keys values and public keys may need.

use std::collections::BTreeSet;

use super::rules::{Checked, Rule};
use crate::document::LineError;
use crate::envelope::{Envelope, Provider, PublicKey, PublicKeys, WrappedKey};
use crate::kms::KeyPattern;
use crate::kms::reference::{all_missing, describe, is_ambiguous, is_same_version};
use crate::repo::rules::{Breach, NoRule, Policy};
use crate::util::command::CommandError;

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
            checked.findings.push((Rule::ForbiddenKey, LineError { line, message }))
        };
        for (line, key) in checked.public_keys.iter().filter(|(_, key)| self.contains(key)) {
            let advice = "Replace it with the output of `kamus public-key`";
            flag(
                *line,
                format!("a public key seals for the forbidden key {}. {advice}", key.reference()),
            );
        }
        for (line, value) in &checked.values {
            let forbidden = match value {
                None => self.legacy.then(|| LEGACY.into()),
                Some(value) => {
                    let mut keys = value.keys().into_iter();
                    keys.find(|key| self.contains(key)).map(|key| key.reference().to_string())
                }
            };
            let Some(name) = forbidden else { continue };
            flag(
                *line,
                if value.as_ref().is_some_and(|value| value.keys().len() > 1) {
                    format!(
                        "a value opens with the forbidden key {name}. If that leaked, change the secret; otherwise drop it with `kamus reencrypt --to`"
                    )
                } else {
                    format!(
                        "a value needs the forbidden key {name}. If that leaked, change the secret; otherwise move it with `kamus reencrypt`"
                    )
                },
            );
        }
    }

    fn contains(&self, key: &WrappedKey) -> bool {
        self.patterns.iter().any(|pattern| pattern.matches(key.reference()))
    }
}

/// Returns the names that `--list-keys` shows and `--forbid-key` takes.
pub fn key_names(value: Option<&Envelope>) -> BTreeSet<String> {
    value.map_or_else(
        || [LEGACY.into()].into(),
        |value| value.keys().iter().map(|key| key.reference().to_string()).collect(),
    )
}

/// Flags the values that lack the key or version of one of `current`, and the public keys that match
/// none of them.
pub fn flag_stale(checked: &mut Checked, current: &PublicKeys) {
    let current: Vec<_> = current.iter().map(PublicKey::private_half).collect();
    let mut flag = |rule, line, message| checked.findings.push((rule, LineError { line, message }));
    for (line, value) in &checked.values {
        let keys = value.as_ref().map(Envelope::keys).unwrap_or_default();
        let Some(&missing) = all_missing(&current, &keys, is_same_version).first() else {
            if keys.len() > 1 && current.iter().any(|key| is_ambiguous(key) && !keys.contains(key))
            {
                let message = "a value has another public key of a Vault than the current one, and nothing shows whether that is the same Vault";
                flag(Rule::Unchecked, *line, message.into());
            }
            continue;
        };
        let command = if current.len() > 1 || keys.len() > 1 { "--to" } else { "--all" };
        let advice =
            format!("Run `kamus reencrypt {command}`, or renew the public key if it is the older");
        let has = if keys.is_empty() { "Kamus's old key".into() } else { any_of(&keys) };
        flag(
            Rule::StaleKey,
            *line,
            if current.len() > 1 {
                format!(
                    "a value needs {has}, and lacks a recipient for a current public key of {}. {advice}",
                    describe(missing)
                )
            } else {
                format!(
                    "a value needs {has}, and the current public key has {}. {advice}",
                    describe(missing)
                )
            },
        );
    }
    for (line, key) in &checked.public_keys {
        if !current.iter().any(|one| is_same_version(key, one)) {
            let message = format!(
                "a public key needs {}, and the current public key has {}. Replace it with the output of `kamus public-key`",
                describe(key),
                any_of(&current)
            );
            flag(Rule::StaleKey, *line, message);
        }
    }
}

pub fn flag_breaches(checked: &mut Checked, policy: &Policy) {
    for (line, value) in &checked.values {
        let Err(problem) = policy.check(value.as_ref()) else { continue };
        let is_elsewhere = matches!(problem, Breach::Elsewhere { .. });
        let to_rules = if policy.keys.is_some() { " --to-rules" } else { "" };
        let to_namespace = if is_elsewhere { " --to-namespace NAME" } else { "" };
        let message = format!(
            "a value {problem}. If it belongs here, run `kamus reencrypt{to_rules}{to_namespace}`"
        );
        checked.findings.push((Rule::AgainstRule, LineError { line: *line, message }));
    }
}

pub fn flag_no_rule(checked: &mut Checked, no_rule: &NoRule) {
    for (line, _) in &checked.values {
        let message = format!("{no_rule} this value. Move it, or add a rule");
        checked.findings.push((Rule::NoRule, LineError { line: *line, message }));
    }
}

/// Warns once a file.
pub fn flag_quantum_weakness(checked: &mut Checked) {
    let mut values = checked.values.iter();
    let found = values.find_map(|(line, value)| Some((*line, value.as_ref()?.quantum_weakness()?)));
    if let Some((line, weakness)) = found {
        checked.findings.push((Rule::Unchecked, LineError { line, message: weakness.to_string() }));
    }
}

fn any_of(keys: &[&WrappedKey]) -> String {
    Vec::from_iter(keys.iter().map(|key| describe(key))).join(" or ")
}
