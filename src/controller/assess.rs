//! Finds out whether an object's Secret could be made again, and tells the sampler.

use super::Controller;
use super::decide::cost::Allowance;
use super::decide::loss::Origin;
use super::decide::outcome::{FailedAttempt, Outcome};
use super::decide::sample::{Assessment, ValueHealth};
use super::decide::{digest, last_copy, ownership};
use super::error::Interruption;
use super::stored::{Opening, StoredValues};
use crate::resource::status::Status;
use crate::resource::{KamusSecret, Reason};
use crate::types::within::Within;

impl Controller {
    /// Whether its values are in a Secret, a copy or merged keys. Until Secrets can be listed, status
    /// has the last word.
    pub(super) fn has_secret(&self, kamus_secret: &KamusSecret) -> bool {
        let was_synced = kamus_secret.status.as_ref().is_some_and(|status| status.secret.is_some());
        !self.marked_for(&kamus_secret.id()).is_empty()
            || (was_synced
                && !self
                    .secrets
                    .store
                    .is_complete(&Within::namespace(&kamus_secret.metadata.namespace)))
    }

    /// A Secret that Kamus made has an owner, but not the label that our watch selects.
    async fn has_unmarked_secret(
        &self,
        kamus_secret: &KamusSecret,
        allowance: Allowance,
    ) -> Result<bool, Interruption> {
        let Some(id) = last_copy::unmarked_target(kamus_secret) else { return Ok(false) };
        match self.read_secret(&id, allowance).await {
            Ok(live) => Ok(live.is_some_and(|live| ownership::is_ours(&kamus_secret.id(), &live))),
            Err(error) => error.into_failure().map(|_| false),
        }
    }
}

/// `is_doubted` if a sample has shown that a key of the object is lost, or back.
pub async fn assess(
    controller: &Controller,
    kamus_secret: &KamusSecret,
    is_doubted: bool,
    allowance: Allowance,
    outcome: &mut Outcome,
) -> Result<(), Interruption> {
    let (id, no_status) = (kamus_secret.id(), Status::default());
    let status = kamus_secret.status.as_ref().unwrap_or(&no_status);
    let reason = outcome.reason();
    let has_secret = outcome.secret.is_some() || controller.has_secret(kamus_secret);
    let failed_to_decrypt = matches!(reason, Reason::DecryptFailed | Reason::KeyUnavailable);
    let origin = Origin::new(outcome.secret.is_some(), status);
    let matters = has_secret || failed_to_decrypt || reason == Reason::UnknownKey;
    let Some(values) =
        matters.then(|| StoredValues::new(kamus_secret, &controller.cipher, origin)).flatten()
    else {
        controller.sampler.send(&id, Assessment::NothingToSample);
        return Ok(());
    };

    let digest = match &outcome.attempt {
        Some(failed) => failed.digest.clone(),
        None => digest::of_loss(kamus_secret, &controller.cipher.settings()),
    };
    let last = FailedAttempt::of(status).filter(|last| last.digest == digest && !is_doubted);
    let recorded = last.as_ref().and_then(|last| values.culprit(last.culprit?));
    let is_suspect = is_doubted
        || status.loss().is_some()
        || (failed_to_decrypt && last.is_none() && outcome.attempt.is_some())
        || !last_copy::due(kamus_secret, &controller.marked_for(&id), false).is_empty();
    let unproven = Opening::NoLoss { is_proven: false, damaged: recorded };
    let (opening, is_fresh) = match (values.unconfigured_key().await, recorded, status.loss()) {
        (Some(lost), ..) => (lost, true),
        _ if outcome.has_decrypted => (values.all_opened(), true),
        (_, Some(culprit), Some(loss)) => (Opening::Lost(Some(culprit), loss.into()), false),
        _ if is_suspect => (values.try_all().await, true),
        _ => (unproven, false),
    };

    // What was lost stays so until it is proven to open, or until there is nothing left to lose.
    outcome.is_recoverable =
        matches!(opening, Opening::NoLoss { is_proven: true, .. }) && has_secret;
    outcome.loss = match &opening {
        Opening::Lost(_, message)
            if has_secret || controller.has_unmarked_secret(kamus_secret, allowance).await? =>
        {
            Some(message.clone())
        }
        _ if outcome.is_recoverable || !has_secret => None,
        _ => status.loss().map(String::from),
    };
    let health = match opening {
        Opening::Lost(Some(culprit), _) if outcome.loss.is_some() => {
            Some(ValueHealth::Lost(culprit))
        }
        Opening::Lost(Some(culprit), _) | Opening::NoLoss { damaged: Some(culprit), .. }
            if reason == Reason::DecryptFailed =>
        {
            Some(ValueHealth::Failing(culprit))
        }
        Opening::Unknown if has_secret && (is_doubted || outcome.loss.is_some()) => {
            outcome.attempt = last.or(outcome.attempt.take());
            outcome.is_unsure = true;
            return Ok(());
        }
        Opening::Lost(..) => None,
        Opening::NoLoss { .. } | Opening::Unknown => has_secret.then(|| {
            let written =
                outcome.secret.as_ref().and_then(|it| it.secret.resource_version.parse().ok());
            ValueHealth::Opens { keys: values.key_ids(), written: written.unwrap_or(u64::MAX) }
        }),
    };

    let Some(health) = health else {
        controller.sampler.send(&id, Assessment::NothingToSample);
        return Ok(());
    };
    let is_proven = match health {
        ValueHealth::Opens { .. } => outcome.is_recoverable,
        ValueHealth::Lost(culprit) | ValueHealth::Failing(culprit) => {
            outcome.attempt = Some(FailedAttempt { digest, culprit: Some(culprit.position) });
            is_fresh
        }
    };
    controller.sampler.send(&id, Assessment::Found { health, is_proven });
    Ok(())
}
