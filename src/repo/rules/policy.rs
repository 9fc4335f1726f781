//! What one rule demands of a value. `seal`, `encrypt`, `check` and `reencrypt` all judge by it.

use crate::envelope::{Claims, Envelope, PublicKeys};
use crate::types::scope::Namespaces;
use crate::util::command::CommandError;

pub struct Policy {
    /// Where the rule stands, as in `.kamus.yaml:3`.
    pub rule: String,
    /// `None` leaves them to whoever seals.
    pub keys: Option<PublicKeys>,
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
#[derive(Clone)]
pub struct RuleKeys {
    /// Where the rule stands.
    pub rule: String,
    pub keys: PublicKeys,
}

impl RuleKeys {
    /// For flags that choose other keys, as `contradiction` says.
    pub fn refusal(&self, contradiction: &str) -> CommandError {
        CommandError::failed(format!(
            "the rule at {} names the {}, and {contradiction}. Leave the flag out, or change the rule",
            self.rule,
            self.keys.describe()
        ))
    }
}

impl Policy {
    pub fn rule_keys(&self) -> Option<RuleKeys> {
        Some(RuleKeys { rule: self.rule.clone(), keys: self.keys.clone()? })
    }

    /// `None` is an old value from Kamus.
    pub fn check(&self, value: Option<&Envelope>) -> Result<(), Breach> {
        value.map_or(Ok(()), |value| self.check_claims(&value.claims()))?;
        let Some(keys) = &self.keys else { return Ok(()) };
        let value = value.ok_or_else(|| Breach::Legacy { rule: self.rule.clone() })?;
        if value.is_sealed_to_exactly(keys) {
            return Ok(());
        }
        // By public key, since two Vaults can have the same reference.
        let missing = keys.iter().filter(|key| !value.is_sealed_to(key));
        let missing: Vec<_> = missing.map(|key| key.fingerprint()).collect();
        let extra = (value.keys().len() + missing.len()).saturating_sub(keys.iter().len());
        let differences = [
            (!missing.is_empty()).then(|| format!("lacks {}", missing.join(", "))),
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
