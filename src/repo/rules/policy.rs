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

    /// `None` is an old value from Kamus. The error completes "a value …", as does that of
    /// [`Self::check_claims`].
    pub fn check(&self, value: Option<&Envelope>) -> Result<(), String> {
        value.map_or(Ok(()), |value| self.check_claims(&value.claims()))?;
        let Some(keys) = &self.keys else { return Ok(()) };
        let value = value.ok_or_else(|| {
            format!("is an old one from Kamus, which the rule at {} doesn't allow", self.rule)
        })?;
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
        Err(format!(
            "is not sealed to the public keys of the rule at {}: it {differences}",
            self.rule
        ))
    }

    /// Whether `claims` have a namespace that the rule doesn't cover.
    pub fn is_elsewhere(&self, claims: &Claims) -> bool {
        self.namespaces.as_ref().is_some_and(|allowed| !allowed.covers_all(&claims.namespaces))
    }

    pub fn check_claims(&self, claims: &Claims) -> Result<(), String> {
        let rule = &self.rule;
        if let Some(allowed) = self.namespaces.as_ref().filter(|_| self.is_elsewhere(claims)) {
            return Err(format!(
                "is for {}, and the rule at {rule} is for {allowed}",
                claims.namespaces
            ));
        }
        match (self.bind_name, claims.secret()) {
            (Some(true), None) => Err(format!(
                "is bound to no Secret's name, and the rule at {rule} has bindName: true"
            )),
            (Some(false), Some(_)) => Err(format!(
                "is bound to a Secret's name, and the rule at {rule} has bindName: false"
            )),
            _ => Ok(()),
        }
    }
}
