//! The claims of new values, from flags and from the rule that covers their file.

use crate::envelope::Claims;
use crate::repo::rules::Policy;
use crate::types::day::Day;
use crate::types::scope::Namespaces;
use crate::util::command::CommandError;

pub struct Terms<'a> {
    pub namespaces: Namespaces,
    /// Empty for none.
    pub account: &'a str,
    /// The name of the only Secret that the values may open into.
    pub secret: Option<String>,
    pub expires_on: Option<Day>,
}

impl Terms<'_> {
    /// Fails if they contradict `policy`.
    pub fn claims(self, policy: Option<&Policy>) -> Result<Claims, CommandError> {
        let claims = Claims::new(self.namespaces, self.account).map_err(CommandError::usage)?;
        let mut claims = claims.bound_to(self.secret.as_deref()).map_err(CommandError::usage)?;
        claims.expires_on = self.expires_on;
        let Some(policy) = policy else { return Ok(claims) };
        policy.check_claims(&claims).map_err(|problem| {
            let advice = match (policy.bind_name, &self.secret) {
                (Some(true), None) => "Pass --bind-name=NAME",
                _ => "Correct the flag or the manifest, or choose another path",
            };
            CommandError::failed(format!("the new value {problem}. {advice}"))
        })?;
        Ok(claims)
    }
}
