//! Makes the value that takes an old one's place.

use std::fmt::Display;

use super::handover::{Recipients, Survey, team_objection};
use super::plan::{Goal, Step};
use crate::cipher::{Cipher, Ciphertext, DecryptError, encrypt_to_recipients, legacy};
use crate::envelope::{Claims, Envelope, Kem, PublicKeys};
use crate::repo::diagnostic::{Finding, Rule};
use crate::repo::rules::Policy;
use crate::types::scope::{Namespaces, Scope};
use crate::types::secret::Plaintext;

pub struct Mover<'a> {
    pub cipher: &'a Cipher,
    pub goal: Goal<'a>,
    /// `None` if any value may go to the goal's keys.
    pub survey: Option<&'a Survey>,
}

pub struct Moved {
    pub value: Envelope,
    /// The user's keys opened it. Those behind `--to` may all be elsewhere.
    pub is_verified: bool,
}

/// `secret` is the name of the Secret that a value goes into. The errors complete "a value …".
impl Mover<'_> {
    /// `None` if the value stays.
    pub async fn moved(
        &self,
        value: &Envelope,
        secret: Option<&str>,
    ) -> Result<Option<Moved>, Finding> {
        let is_there = match self.goal.keys {
            Some(keys) => value.is_sealed_to_exactly(keys),
            None => self.cipher.has_first_key(value).await.map_err(explain)?,
        };
        let kem = Kem::new(value.is_post_quantum());
        let step = self.goal.step(value, is_there, secret)?;
        if step != Step::Keep {
            let from = &value.claims().namespaces;
            self.guard(&Recipients::of_value(value), from, value.is_post_quantum())?;
        }
        Ok(Some(match (step, value) {
            (Step::Reseal(claims), _) => {
                self.seal(claims, kem, &self.cipher.recover(value).await.map_err(explain)?).await?
            }
            (Step::Rewrap, Envelope::Multi(old)) => {
                let unlocked = self.cipher.unlock(old).await.map_err(explain)?;
                let new = unlocked.seal_to(&self.recipients(kem).await?).map_err(cannot_encrypt)?;
                let plaintext = self.cipher.recover(value).await.map_err(explain)?;
                self.verified(Envelope::Multi(new), &plaintext).await?
            }
            _ => return Ok(None),
        }))
    }

    pub async fn moved_from_kamus(
        &self,
        value: legacy::Value,
        reader: &Scope,
        secret: Option<&str>,
    ) -> Result<Moved, Finding> {
        let plaintext = self
            .cipher
            .decrypt(&Ciphertext::Legacy(value), reader.into())
            .await
            .map_err(explain)?;
        // Nothing is encrypted for `default`. In a KamusSecret, no account means the same.
        let account = reader.account().filter(|account| *account != "default").unwrap_or_default();
        let claims = self
            .goal
            .claims(Claims::new(reader.into(), account).map_err(cannot_encrypt)?, secret)?;
        self.goal.check(&claims)?;
        self.guard(&Recipients::default(), &reader.into(), false)?;
        self.seal(claims, Kem::default(), &plaintext).await
    }

    /// Refuses to open a value to others than it is meant for.
    fn guard(
        &self,
        readers: &Recipients,
        from: &Namespaces,
        is_post_quantum: bool,
    ) -> Result<(), Finding> {
        let Some(survey) = self.survey else { return Ok(()) };
        if is_post_quantum && self.goal.keys.is_some_and(|keys| !keys.are_post_quantum()) {
            let finding = Rule::OtherKey.finding("is post-quantum, and would no longer be");
            return Err(
                finding.help("Make the public keys with --post-quantum, or pass --allow-other-key")
            );
        }
        let Some(Policy { keys: Some(rule), namespaces, .. }) = self.goal.policy else {
            return Ok(());
        };
        let of_other_team = namespaces.as_ref().and_then(|team| team_objection(from, team, rule));
        of_other_team.or_else(|| survey.objection(readers, rule)).map_or(Ok(()), Err)
    }

    async fn seal(
        &self,
        claims: Claims,
        kem: Kem,
        plaintext: &Plaintext,
    ) -> Result<Moved, Finding> {
        let new = match (claims.as_scope(), self.goal.keys) {
            (Some(scope), None) => self.cipher.encrypt(&scope, plaintext).await,
            // With no date of today: nobody knows when the secret was first sealed.
            _ => encrypt_to_recipients(&self.recipients(kem).await?, claims, plaintext),
        };
        self.verified(new.map_err(cannot_encrypt)?, plaintext).await
    }

    async fn recipients(&self, kem: Kem) -> Result<PublicKeys, Finding> {
        match self.goal.keys {
            Some(keys) => Ok(keys.clone()),
            None => Ok(self.cipher.own_public_key(kem).await.map_err(cannot_encrypt)?.into()),
        }
    }

    /// The old ciphertext is about to be lost, so decrypt the new one as a reader would, through
    /// the KMS.
    async fn verified(&self, new: Envelope, plaintext: &Plaintext) -> Result<Moved, Finding> {
        let unproven = |why: &dyn Display| {
            Rule::CannotSeal.finding(format_args!("was encrypted again, but the result {why}"))
        };
        let value = new.to_string().parse().map_err(|error| unproven(&error))?;
        match self.cipher.recover(&value).await {
            Ok(opened) if opened == *plaintext => Ok(Moved { value, is_verified: true }),
            Ok(_) => Err(unproven(&"differs")),
            Err(_) if self.goal.keys.is_some() => Ok(Moved { value, is_verified: false }),
            Err(error) => Err(unproven(&error)),
        }
    }
}

pub fn explain(error: DecryptError) -> Finding {
    (&error).into()
}

pub fn cannot_encrypt(error: impl Display) -> Finding {
    Rule::CannotSeal.finding(format_args!("cannot be encrypted again: {error}"))
}
