//! Finds a recipient of a value that the configured keys open.

use std::collections::BTreeSet;

use super::{Cipher, DecryptError, UnwrapRequest};
use crate::envelope::{CommittedKey, Envelope, Multi, Recipient, Unlocked, WrappedKey};
use crate::kms::Context;

impl Cipher {
    /// Opens a value whatever its claims, so that it can be given other recipients.
    pub async fn unlock(&self, value: &Multi) -> Result<Unlocked, DecryptError> {
        Ok(value.unlock(self.content_key(value, &value.claims().namespaces.to_string()).await?)?)
    }

    /// Whether the current encryption key opens `value`, as far as references tell.
    pub async fn has_first_key(&self, value: &Envelope) -> Result<bool, DecryptError> {
        self.require_a_key(value).await?;
        for key in value.keys() {
            if self.is_first_key(key).await == Ok(true) {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Checks that some key of `value` is configured. It unwraps nothing.
    pub(super) async fn require_a_key(&self, value: &Envelope) -> Result<(), DecryptError> {
        let keys = value.keys();
        if keys.iter().any(|key| self.keyring.holder(key.reference()).is_some()) {
            return Ok(());
        }
        let mut errors = Vec::new();
        for key in &keys {
            match self.keyring.find(key.reference()).await {
                Ok(_) => return Ok(()),
                Err(error) => errors.push(error),
            }
        }
        Err(most_relevant_error(errors, keys))
    }

    pub(super) async fn content_key(
        &self,
        value: &Multi,
        namespace: &str,
    ) -> Result<CommittedKey, DecryptError> {
        let mut errors = Vec::new();
        for recipient in self.recipients_to_try(value).await {
            let seed = self.unwrap(&recipient.identity.private_half, Context::PublicKey, namespace);
            match seed.await.and_then(|seed| Ok(value.content_key(recipient, &seed)?)) {
                Ok(key) => return Ok(key),
                Err(error) => errors.push(error),
            }
        }
        Err(most_relevant_error(
            errors,
            value.recipients().iter().map(|it| &it.identity.private_half),
        ))
    }

    /// Recipients that are already unwrapped come first: where two Vaults share a reference, the
    /// other Vault's recipient would cost a call for each value. The rest follow in the order of
    /// the configured keys. Recipients with no known key come last, since a lookup refreshes the
    /// keys.
    async fn recipients_to_try<'a>(&self, value: &'a Multi) -> Vec<&'a Recipient> {
        let mut ranked = Vec::new();
        for recipient in value.recipients() {
            let wrapped = &recipient.identity.private_half;
            let holder = self.keyring.holder(wrapped.reference());
            let key_position = holder.map_or(usize::MAX, |(position, _)| position);
            let request = UnwrapRequest {
                key_position,
                wrapped: wrapped.clone(),
                context: Context::PublicKey,
            };
            let is_unwrapped =
                holder.is_some() && matches!(self.unwrapped.get(&request).await, Some(Ok(_)));
            ranked.push(((!is_unwrapped, key_position), recipient));
        }
        ranked.sort_by_key(|(rank, _)| *rank);
        ranked.into_iter().map(|(_, recipient)| recipient).collect()
    }
}

/// Chooses among the errors of all recipients. An outage comes first, so that the value is retried
/// and not taken for lost. Other clusters' keys are unknown here, so that error comes last.
fn most_relevant_error<'a>(
    errors: Vec<DecryptError>,
    keys: impl IntoIterator<Item = &'a WrappedKey>,
) -> DecryptError {
    let known = errors.into_iter().filter(|error| !matches!(error, DecryptError::UnknownKey(_)));
    let rank = |error: &DecryptError| match error {
        _ if error.is_inconclusive() => 0,
        DecryptError::Unavailable(_) => 1,
        _ => 2,
    };
    known.min_by_key(rank).unwrap_or_else(|| {
        let references: BTreeSet<_> = keys.into_iter().map(WrappedKey::reference).collect();
        DecryptError::UnknownKey(references.into_iter().cloned().collect())
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cipher::KeyError;
    use crate::envelope::{KeyRef, Provider};
    use crate::kms::KmsError;

    #[test]
    fn an_outage_outranks_a_loss_which_outranks_damage_and_unknown_keys() {
        let keys = ["b", "a", "a"]
            .map(|id| WrappedKey::new(KeyRef::new(Provider::File, id).unwrap(), vec![0]).unwrap());
        let failed = |error| DecryptError::Unavailable(KeyError { name: "k".into(), error });
        let rising = [
            DecryptError::UnknownKey(Vec::new()),
            DecryptError::RejectedByVault,
            failed(KmsError::Lost("gone".into())),
            failed(KmsError::Unavailable("down".into())),
        ];
        for last in 1..rising.len() {
            assert_eq!(most_relevant_error(rising[..=last].into(), &keys), rising[last]);
        }
        let unknown = most_relevant_error(rising[..1].into(), &keys).to_string();
        assert_eq!(unknown, "needs one of the keys file:a, file:b, and none is configured");
    }
}
