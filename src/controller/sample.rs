//! Opens the samples that [`super::decide::sample`] chooses, and all values of an object in doubt.

use std::collections::BTreeSet;
use std::time::Duration;

use tokio::time::{Instant, sleep};

use super::Controller;
use super::decide::outcome::{FailedAttempt, Outcome};
use super::decide::sample::{FailedValue, Sample, ValueHealth, Verdict};
use super::decide::{digest, loss};
use super::error::{Superseded, SyncError};
use super::sync::SyncContext;
use crate::cipher::{Cipher, Ciphertext, DecryptError, KeyId};
use crate::parallel::parallel;
use crate::resource::{CONCURRENT_UNWRAPS, Reason, Sealed};

const TICK: Duration = Duration::from_secs(1);
/// A KMS's node may lag for a moment, so a loss is believed only when it shows twice.
const CONFIRM_AFTER: Duration = Duration::from_secs(2);

impl Controller {
    /// Never ends.
    pub(super) async fn sample_values(&self) {
        loop {
            sleep(TICK).await;
            let due = self.sampler.lock().due(Instant::now());
            if !due.is_empty() {
                self.cipher.forget_keys();
            }
            let mut has_changed = false;
            for sample in due {
                let mut verdict = self.open_sample(&sample).await;
                if verdict == Verdict::Fails && sample.position.is_none() {
                    sleep(CONFIRM_AFTER).await;
                    self.cipher.forget_keys();
                    verdict = self.open_sample(&sample).await;
                }
                has_changed |= self.sampler.lock().record(&sample, verdict, Instant::now());
            }
            if has_changed {
                self.cipher.announce_key_change();
            }
            match self.sampler.lock().problem() {
                Some(problem) => self
                    .sample_check
                    .fail(format!("Cannot tell whether stored values still open. {problem}")),
                None => self.sample_check.pass(),
            }
        }
    }

    async fn open_sample(&self, sample: &Sample) -> Verdict {
        let Some(entry) = self.kamus_secrets.store.get(&sample.object) else {
            return Verdict::Unknown(None);
        };
        let sealed = match self.read_manifest(&entry).await.map_err(SyncError::into_failure) {
            Ok(manifest) => Sealed::read(&manifest),
            Err(Ok(failure)) => return Verdict::Unknown(Some(failure.message)),
            Err(Err(Superseded)) => return Verdict::Unknown(None),
        };
        let Ok(sealed) = sealed else { return Verdict::Unknown(None) };
        let values = sealed.values().enumerate();
        let value = values
            .filter(|(position, _)| sample.position.is_none_or(|chosen| chosen == *position))
            .find_map(|(_, (_, value))| {
                value.filter(|value| value.key_id(sealed.reader().scope) == sample.key)
            });
        let Some(value) = value else { return Verdict::Unknown(None) };
        match self.cipher.decrypt(value, sealed.reader()).await {
            Ok(_) => Verdict::Opens,
            Err(error) if error.is_inconclusive() => {
                Verdict::Unknown(Some(format!("A sample {error}")))
            }
            Err(_) => Verdict::Fails,
        }
    }
}

/// What opening every value of an object showed.
enum Trial {
    Opens,
    /// With the first value that fails, and what status should say if the Secret is right.
    Fails(FailedValue, String),
    Unknown,
}

/// Adds to `outcome` whether the values still open, and tells the sampler.
pub async fn assess(context: &SyncContext<'_>, outcome: &mut Outcome) {
    let SyncContext { controller, kamus_secret, sealed, status, inputs, is_doubted, .. } = context;
    let id = kamus_secret.id();
    outcome.has_decrypted = context.has_decrypted();
    let attempt = match (&outcome.secret, &outcome.attempt) {
        (Some(_), _) => digest::of_loss(inputs, &controller.cipher.settings()),
        (None, Some(failed)) if outcome.reason() == Reason::DecryptFailed => failed.digest.clone(),
        _ => return controller.sampler.lock().set_aside(&id),
    };
    let recorded = FailedAttempt::of(status).filter(|last| last.digest == attempt && !is_doubted);
    let recorded = recorded.and_then(|last| culprit(sealed, last.culprit?));
    let is_suspect = *is_doubted || status.loss().is_some() || outcome.secret.is_none();
    let (trial, is_proven) = match recorded {
        _ if outcome.has_decrypted => (Trial::Opens, true),
        Some(culprit) => (Trial::Fails(culprit, status.loss().unwrap_or_default().into()), false),
        None if is_suspect => (try_all(&id.name, sealed, &controller.cipher).await, true),
        None => (Trial::Opens, false),
    };

    let standing = match (trial, &outcome.secret) {
        (Trial::Opens, Some(synced)) => ValueHealth::Opens {
            keys: key_ids(sealed),
            written: synced.secret.resource_version.parse().unwrap_or_default(),
        },
        (Trial::Fails(culprit, message), synced) => {
            outcome.attempt =
                Some(FailedAttempt { digest: attempt, culprit: Some(culprit.position) });
            outcome.loss = synced.is_some().then_some(message);
            if synced.is_some() {
                ValueHealth::Lost(culprit)
            } else {
                ValueHealth::Failing(culprit)
            }
        }
        (Trial::Unknown, Some(_)) => {
            outcome.loss = status.loss().map(String::from);
            outcome.attempt = FailedAttempt::of(status).filter(|_| outcome.loss.is_some());
            outcome.is_unsure = true;
            return;
        }
        (Trial::Opens | Trial::Unknown, None) => return controller.sampler.lock().remove(&id),
    };
    let mut sampler = controller.sampler.lock();
    sampler.note(&id, standing, is_proven, Instant::now());
    // A doubt that arose during this reconcile is for the next.
    if *is_doubted {
        sampler.end_doubt(&id);
    }
}

/// `name` is the KamusSecret's.
async fn try_all(name: &str, sealed: &Sealed, cipher: &Cipher) -> Trial {
    // No key can mend what isn't a ciphertext.
    let Some(values) = sealed.values().map(|(_, value)| value).collect::<Option<Vec<_>>>() else {
        return Trial::Unknown;
    };
    let attempts = values
        .into_iter()
        .map(|value| async { cipher.decrypt(value, sealed.reader()).await.err() });
    let errors: Vec<Option<DecryptError>> = parallel(CONCURRENT_UNWRAPS, attempts).await;
    let lost = || {
        let results = errors.iter().zip(sealed.values()).enumerate();
        results.filter_map(|(position, (error, (key, _)))| {
            Some((position, key, error.as_ref().filter(|error| !error.is_inconclusive())?))
        })
    };
    let keys: Vec<_> = lost().map(|(_, key, _)| key.to_owned()).collect();
    match lost().find_map(|(position, _, error)| culprit(sealed, position).zip(Some(error))) {
        Some((culprit, error)) => {
            let has_others = |value: Option<&_>| matches!(value, Some(Ciphertext::Current(it)) if it.keys().len() > 1);
            let secret = &sealed.spec.id;
            let remedy =
                loss::remedy(name, secret, sealed.values().all(|(_, value)| has_others(value)));
            Trial::Fails(culprit, loss::message(&secret.name, &keys, error, &remedy))
        }
        None if errors.iter().any(Option::is_some) => Trial::Unknown,
        None => Trial::Opens,
    }
}

fn culprit(sealed: &Sealed, position: usize) -> Option<FailedValue> {
    Some(FailedValue {
        key: sealed.values().nth(position)?.1?.key_id(sealed.reader().scope),
        position,
    })
}

fn key_ids(sealed: &Sealed) -> Box<[KeyId]> {
    let values = sealed.values().filter_map(|(_, value)| value);
    let keys: BTreeSet<_> = values.map(|value| value.key_id(sealed.reader().scope)).collect();
    keys.into_iter().collect()
}
