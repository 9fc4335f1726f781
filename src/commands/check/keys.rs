//! The rules about which keys values and public keys may need. Each finding comes with its line.

use crate::envelope::{Envelope, Provider, PublicKey, PublicKeys, WrappedKey};
use crate::kms::KeyPattern;
use crate::kms::reference::{all_missing, describe, is_ambiguous, is_same_version};
use crate::repo::diagnostic::{Finding, Rule};
use crate::repo::rules::{Breach, Policy};
use crate::repo::source::values::{Encrypted, LEGACY};
use crate::util::command::CommandError;

const RENEW: &str = "Replace it with the output of `kamus public-key`";

type Values<'a> = [(usize, &'a Encrypted)];

#[derive(Default)]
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

    pub(super) fn check(
        &self,
        values: &Values<'_>,
        public_keys: &[(usize, PublicKey)],
    ) -> Vec<(usize, Finding)> {
        let of_value = |value: &Encrypted| {
            let keys = value.envelope().map(Envelope::keys).unwrap_or_default();
            let name = match keys.iter().find(|key| self.contains(key)) {
                Some(key) => key.reference().to_string(),
                None => (self.legacy && keys.is_empty()).then(|| LEGACY.into())?,
            };
            let (verb, remedy) = match keys.len() {
                2.. => ("opens with", "drop it with `kamus reencrypt --to` or `--to-rules`"),
                _ => ("needs", "move it with `kamus reencrypt`"),
            };
            let finding =
                Rule::ForbiddenKey.finding(format_args!("a value {verb} the forbidden key {name}"));
            Some(
                finding.help(format_args!("If that leaked, change the secret; otherwise {remedy}")),
            )
        };
        let forbidden = public_keys.iter().filter(|(_, key)| self.contains(key.private_half()));
        let of_keys = forbidden.map(|(line, key)| {
            let problem = format!(
                "a public key seals for the forbidden key {}",
                key.private_half().reference()
            );
            (*line, Rule::ForbiddenKey.finding(problem).help(RENEW))
        });
        of_keys.chain(judge_each(values, of_value)).collect()
    }

    fn contains(&self, key: &WrappedKey) -> bool {
        self.patterns.iter().any(|pattern| pattern.matches(key.reference()))
    }
}

/// The values that lack the key or version of one of `current`, and the public keys that match none of them.
pub fn check_stale(
    values: &Values<'_>,
    public_keys: &[(usize, PublicKey)],
    current: &PublicKeys,
) -> Vec<(usize, Finding)> {
    let current: Vec<_> = current.iter().map(PublicKey::private_half).collect();
    let stale = public_keys.iter().map(|(line, key)| (*line, key.private_half()));
    let stale = stale.filter(|(_, key)| !current.iter().any(|one| is_same_version(key, one)));
    let of_keys = stale.map(|(line, key)| {
        let problem = format!(
            "a public key needs {}, and the current public key has {}",
            describe(key),
            any_of(&current)
        );
        (line, Rule::StaleKey.finding(problem).help(RENEW))
    });
    judge_each(values, |value| stale_value(value, &current)).chain(of_keys).collect()
}

fn stale_value(value: &Encrypted, current: &[&WrappedKey]) -> Option<Finding> {
    let keys = value.envelope().map(Envelope::keys).unwrap_or_default();
    let Some(&missing) = all_missing(current, &keys, is_same_version).first() else {
        let problem = "a value has another public key of a Vault than the current one, and nothing shows whether that is the same Vault";
        let is_doubtful =
            keys.len() > 1 && current.iter().any(|key| is_ambiguous(key) && !keys.contains(key));
        return is_doubtful.then(|| {
            Rule::Unchecked
                .finding(problem)
                .help("Check that, or run `kamus reencrypt --to` or `--to-rules`")
        });
    };
    let command = if current.len() > 1 || keys.len() > 1 { "--to" } else { "--all" };
    let has = if keys.is_empty() { "Kamus's old key".into() } else { any_of(&keys) };
    let lacks = match current.len() {
        1 => "the current public key has",
        _ => "lacks a recipient for a current public key of",
    };
    let finding = Rule::StaleKey
        .finding(format_args!("a value needs {has}, and {lacks} {}", describe(missing)));
    Some(finding.help(format_args!(
        "Run `kamus reencrypt {command}`, or renew the public key if it is the older"
    )))
}

pub fn check_policy(values: &Values<'_>, policy: &Policy) -> Vec<(usize, Finding)> {
    let of_value = |value: &Encrypted| {
        let breach = policy.check(value.envelope()).err()?;
        let to_rules = if policy.keys.is_some() { " --to-rules" } else { "" };
        let to_namespace =
            if matches!(breach, Breach::Elsewhere { .. }) { " --to-namespace NAME" } else { "" };
        let help = format!("If it belongs here, run `kamus reencrypt{to_rules}{to_namespace}`");
        Some(Rule::AgainstRule.finding(breach).about("a value").help(help))
    };
    judge_each(values, of_value).collect()
}

/// Warns at most once for each file.
pub fn check_quantum_weakness(values: &Values<'_>) -> Option<(usize, Finding)> {
    judge_each(values, |value| Some(Rule::Unchecked.finding(value.envelope()?.quantum_weakness()?)))
        .next()
}

fn judge_each(
    values: &Values<'_>,
    judge: impl Fn(&Encrypted) -> Option<Finding>,
) -> impl Iterator<Item = (usize, Finding)> {
    values.iter().filter_map(move |(line, value)| Some((*line, judge(value)?)))
}

fn any_of(keys: &[&WrappedKey]) -> String {
    Vec::from_iter(keys.iter().map(|key| describe(key))).join(" or ")
}
