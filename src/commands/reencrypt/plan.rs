//! What `reencrypt` does with one value.

use crate::envelope::{Claims, Envelope, PublicKeys, Suite};
use crate::repo::diagnostic::{Finding, Rule};
use crate::repo::rules::{Breach, Policy};
use crate::types::names::showable_key;
use crate::types::scope::Namespaces;

/// Where the values of one file should end up.
pub struct Goal<'a> {
    /// `None` is the first `--key`.
    pub keys: Option<&'a PublicKeys>,
    pub namespaces: Option<&'a Namespaces>,
    pub policy: Option<&'a Policy>,
    /// Also rewrite the values that are there already.
    pub all: bool,
    pub binding: Binding,
}

/// What becomes of a value that is bound to another name than its Secret has.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Binding {
    Ignore,
    Refuse,
    Follow,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Step {
    Keep,
    /// The same content key for other recipients, so the fingerprint stays.
    Rewrap,
    /// A new value.
    Reseal(Claims),
}

/// The errors complete "a value …".
impl Goal<'_> {
    /// `is_there` says whether `value` has the goal's keys already. `secret` is the name of the
    /// Secret that it goes into, if it is in a KamusSecret.
    pub fn step(
        &self,
        value: &Envelope,
        is_there: bool,
        secret: Option<&str>,
    ) -> Result<Step, Finding> {
        let old = value.claims();
        let claims = self.claims(old.clone().into_owned(), secret)?;
        let is_unchanged = claims == *old;
        // Without --to or --to-rules, an unchanged value is not checked against the rule.
        if is_unchanged && is_there && !self.all && self.keys.is_none() {
            return Ok(Step::Keep);
        }
        self.check(&claims)?;
        if self.keys.is_none() && value.keys().len() > 1 {
            let problem = format!(
                "has {} recipients, and the first key alone would drop the others",
                value.keys().len()
            );
            return Err(Rule::OtherKey
                .finding(problem)
                .help("Name all their public keys with --to, or pass --to-rules"));
        }
        Ok(match is_unchanged {
            true if is_there && !self.all => Step::Keep,
            true if value.suite() == Suite::Multi => Step::Rewrap,
            _ => Step::Reseal(claims),
        })
    }

    /// Whether a value that is `bound_to` that name, or to none, gets its Secret's name.
    pub fn binds(&self, bound_to: Option<&str>) -> bool {
        match bound_to {
            Some(_) => self.binding == Binding::Follow,
            None => self.policy.is_some_and(|policy| {
                policy.bind_name == Some(true) && (self.keys.is_some() || policy.keys.is_none())
            }),
        }
    }

    /// The dates stay, since they are about the secret. A rule may bind a value, and never widens it.
    pub fn claims(&self, mut claims: Claims, secret: Option<&str>) -> Result<Claims, Finding> {
        if let Some(namespaces) = self.namespaces {
            claims.namespaces = namespaces.clone();
        }
        let secret = match (claims.secret(), secret, self.binding) {
            (Some(old), Some(new), Binding::Refuse) if old != new => {
                let problem =
                    format!("is bound to the Secret {old}, and goes into {}", showable_key(new));
                return Err(Rule::WrongScope
                    .finding(problem)
                    .help("If that was renamed, pass --rebind"));
            }
            (old, ..) if self.binds(old) => secret,
            _ => None,
        };
        claims
            .bound_to(secret)
            .map_err(|error| Rule::CannotSeal.finding(format_args!("cannot be bound: {error}")))
    }

    /// Refuses a new value that would break the file's rule.
    pub fn check(&self, claims: &Claims) -> Result<(), Finding> {
        let Some(policy) = self.policy else { return Ok(()) };
        if policy.keys.is_some() && self.keys != policy.public_keys() {
            let problem = format!("would leave the public keys of the rule at {}", policy.rule);
            return Err(Rule::AgainstRule
                .finding(problem)
                .help("Pass --to-rules, and change the rule if need be"));
        }
        policy.check_claims(claims).map_err(|problem| {
            let advice = match (&problem, self.namespaces) {
                (Breach::Elsewhere { .. }, Some(_)) => "Name only the paths that --to-namespace is meant for",
                (Breach::Elsewhere { .. }, None) => {
                    "If it was copied here, delete it. If it belongs here, pass that with --to-namespace"
                }
                _ => "Encrypt it again",
            };
            Rule::AgainstRule.finding(problem).help(advice)
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cipher::encrypt_to;
    use crate::envelope::symmetric::{self, DataKey};
    use crate::envelope::{Kem, KeyRef, Provider, PublicKey, WrappedKey};
    use crate::repo::rules::RuleKeys;
    use crate::types::secret::{Plaintext, SecretKey};

    #[test]
    fn what_happens_to_a_value() {
        let key = |id| {
            let wrapped =
                WrappedKey::new(KeyRef::new(Provider::File, id).unwrap(), vec![0]).unwrap();
            PublicKey::new(Kem::X25519, &SecretKey::generate().unwrap(), wrapped)
        };
        let (one, both) =
            (PublicKeys::from(key("a")), PublicKeys::new(["a", "b"].map(key)).unwrap());
        let (shop, pay): (Namespaces, Namespaces) =
            ("shop".parse().unwrap(), "pay".parse().unwrap());
        let claims = Claims::new(shop.clone(), "").unwrap();
        let value = Plaintext::new("v");
        let wrapped = key("a").private_half().clone();
        let data_key = DataKey { secret: SecretKey::generate().unwrap(), wrapped };
        let old = symmetric::seal(&data_key, &claims.as_scope().unwrap(), &value).unwrap();
        let (old, multi) = (Envelope::Single(old), encrypt_to(&both, &claims, &value).unwrap());
        let rule = |namespaces: &Namespaces, bind_name| Policy {
            rule: "r".into(),
            keys: Some(RuleKeys::unnamed("r", both.clone()).into()),
            namespaces: Some(namespaces.clone()),
            bind_name,
        };
        let (plain, binding, elsewhere) =
            (rule(&shop, None), rule(&shop, Some(true)), rule(&pay, None));

        #[rustfmt::skip]
        let rules = [
            // The value, whether it is there, --to, --to-namespace, the rule, and the result.
            (&old,   true,  None,        None,       None,             "Keep"),
            (&old,   false, None,        None,       None,             "Reseal"),
            (&old,   false, Some(&both), None,       None,             "Reseal"),
            (&multi, true,  None,        None,       Some(&elsewhere), "Keep"),
            (&multi, false, None,        None,       None,             "would drop the others"),
            (&multi, true,  None,        Some(&pay), None,             "would drop the others"),
            (&multi, false, Some(&one),  None,       None,             "Rewrap"),
            (&multi, true,  Some(&both), Some(&pay), None,             "Reseal"),
            (&multi, true,  Some(&both), None,       Some(&plain),     "Keep"),
            (&multi, true,  Some(&both), None,       Some(&binding),   "secret: Some(\"db\")"),
            (&multi, false, Some(&one),  None,       Some(&plain),     "would leave the public keys"),
            (&multi, true,  Some(&both), None,       Some(&elsewhere), "--to-namespace"),
            (&multi, true,  Some(&both), Some(&pay), Some(&elsewhere), "Reseal"),
            (&multi, true,  Some(&both), Some(&pay), Some(&plain),     "is for pay"),
        ];
        for (row, (value, is_there, keys, namespaces, policy, expected)) in
            rules.into_iter().enumerate()
        {
            let step = Goal { keys, namespaces, policy, all: false, binding: Binding::Refuse }
                .step(value, is_there, Some("db"));
            assert!(format!("{step:?}").contains(expected), "row {row}: {step:?}");
        }
    }
}
