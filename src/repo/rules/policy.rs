//! What one rule demands of a value. `seal`, `encrypt`, `check` and `reencrypt` all judge by it.

use std::path::PathBuf;
use std::sync::Arc;

use super::key_names::KeyNames;
use crate::envelope::{Claims, Envelope, PublicKey, PublicKeys};
use crate::types::scope::Namespaces;
use crate::util::command::CommandError;

pub struct Policy {
    /// Where the rule stands, as in `.kamus.yaml:3`.
    pub rule: String,
    /// `None` leaves them to whoever seals.
    pub keys: Option<Arc<RuleKeys>>,
    /// A value may be for some or all of them.
    pub namespaces: Option<Namespaces>,
    /// `None` leaves it to whoever seals.
    pub bind_name: Option<bool>,
}

/// How a value breaks the rule at `rule`. It completes "a value …".
#[derive(Debug, thiserror::Error)]
pub enum Breach {
    #[error("is an old one from Kamus, which the rule at {rule} doesn't allow")]
    Legacy { rule: String },
    #[error("is not sealed to the public keys of the rule at {rule}: it {differences}")]
    Keys { rule: String, differences: String },
    #[error("is for {found}, and the rule at {rule} is for {allowed}")]
    Elsewhere { rule: String, found: Namespaces, allowed: Namespaces },
    #[error("is bound to no Secret's name, and the rule at {rule} has bindName: true")]
    Unbound { rule: String },
    #[error("is bound to a Secret's name, and the rule at {rule} has bindName: false")]
    Bound { rule: String },
}

/// The public keys of one rule.
pub struct RuleKeys {
    /// Where the rule stands.
    pub rule: String,
    pub keys: PublicKeys,
    /// Those that `{namespace}` chose.
    pub of_team: Vec<PublicKey>,
    pub(super) files: Vec<(PathBuf, PublicKeys)>,
    pub(super) names: KeyNames,
}

impl RuleKeys {
    #[cfg(test)]
    pub fn unnamed(rule: &str, keys: PublicKeys) -> Self {
        let (of_team, files, names) = Default::default();
        Self { rule: rule.into(), keys, of_team, files, names }
    }

    /// As in "public keys prod, recovery".
    pub fn describe(&self) -> String {
        let plural = if self.keys.iter().len() > 1 { "s" } else { "" };
        format!("public key{plural} {}", self.names.list(self.keys.iter()))
    }

    /// For flags that choose other keys, as `contradiction` says.
    pub fn refusal(&self, contradiction: &str) -> CommandError {
        CommandError::failed(format!(
            "the rule at {} names the {}, and {contradiction}. Leave the flag out, or change the rule",
            self.rule,
            self.describe()
        ))
    }
}

impl Policy {
    pub fn public_keys(&self) -> Option<&PublicKeys> {
        self.keys.as_ref().map(|rule| &rule.keys)
    }

    /// With what a rule further in says, where this one is silent.
    pub(super) fn over(self, inner: Self) -> Self {
        Self {
            rule: format!("{} and {}", self.rule, inner.rule),
            keys: self.keys.or(inner.keys),
            namespaces: self.namespaces.or(inner.namespaces),
            bind_name: self.bind_name.or(inner.bind_name),
        }
    }

    /// `None` is an old value from Kamus.
    pub fn check(&self, value: Option<&Envelope>) -> Result<(), Breach> {
        value.map_or(Ok(()), |value| self.check_claims(&value.claims()))?;
        let Some(RuleKeys { keys, names, .. }) = self.keys.as_deref() else { return Ok(()) };
        let value = value.ok_or_else(|| Breach::Legacy { rule: self.rule.clone() })?;
        if value.is_sealed_to_exactly(keys) {
            return Ok(());
        }
        // By public key, since two Vaults can have the same reference.
        let missing = Vec::from_iter(keys.iter().filter(|key| !value.is_sealed_to(key)));
        let extra = (value.keys().len() + missing.len()).saturating_sub(keys.iter().len());
        let differences = [
            (!missing.is_empty()).then(|| format!("lacks {}", names.list(missing))),
            (extra > 0).then(|| format!("has {extra} that the rule doesn't name")),
        ];
        let differences = Vec::from_iter(differences.into_iter().flatten()).join(", and ");
        Err(Breach::Keys { rule: self.rule.clone(), differences })
    }

    pub fn check_claims(&self, claims: &Claims) -> Result<(), Breach> {
        let rule = self.rule.clone();
        match (&self.namespaces, self.bind_name, claims.secret()) {
            (Some(allowed), ..) if !allowed.covers_all(&claims.namespaces) => {
                Err(Breach::Elsewhere {
                    rule,
                    found: claims.namespaces.clone(),
                    allowed: allowed.clone(),
                })
            }
            (_, Some(true), None) => Err(Breach::Unbound { rule }),
            (_, Some(false), Some(_)) => Err(Breach::Bound { rule }),
            _ => Ok(()),
        }
    }
}
