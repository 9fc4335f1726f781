//! The ciphertexts of a KamusSecret, even one that is invalid or suspended.

use std::collections::{BTreeMap, BTreeSet};

use super::decide::loss::{self, Origin};
use super::decide::sample::FailedValue;
use crate::cipher::{Cipher, Ciphertext, DecryptError, KeyId};
use crate::resource::{CONCURRENT_UNWRAPS, KamusSecret};
use crate::types::names::{is_dns_subdomain, showable_key};
use crate::types::object_id::ObjectId;
use crate::types::scope::{Reader, Scope};
use crate::util::parallel::parallel;

pub struct StoredValues<'a> {
    kamus_secret: &'a KamusSecret,
    cipher: &'a Cipher,
    origin: Origin<'a>,
    scope: Scope,
    secret: ObjectId,
    /// The Secret that has the values. After a rename it is not the target.
    written: ObjectId,
    /// In the order of their keys.
    values: Vec<(&'a str, Ciphertext)>,
}

/// What opening the values showed.
pub enum Opening {
    /// Nothing is lost. That is proven only if a value that stands for the Secret was opened.
    NoLoss { is_proven: bool, damaged: Option<FailedValue> },
    /// With what status should say. A key that is no longer configured has no value to sample.
    Lost(Option<FailedValue>, String),
    /// An outage hid the answer.
    Unknown,
}

impl<'a> StoredValues<'a> {
    pub fn new(
        kamus_secret: &'a KamusSecret,
        cipher: &'a Cipher,
        origin: Origin<'a>,
    ) -> Option<Self> {
        let namespace = &kamus_secret.metadata.namespace;
        let account = kamus_secret.service_account.as_deref().unwrap_or_default();
        let scope =
            Scope::of_reader(namespace, account).or(Scope::of_reader(namespace, "")).ok()?;
        let values = kamus_secret.values().filter_map(|(key, value)| Some((key, value.ok()?)));
        let values = BTreeMap::from_iter(values).into_iter().collect();
        // The name goes into a printed command.
        let secret = Some(kamus_secret.target_id()).filter(|id| is_dns_subdomain(&id.name));
        let secret = secret.unwrap_or_else(|| kamus_secret.id());
        let last = kamus_secret.status.as_ref().and_then(|status| status.secret.as_ref());
        let last = last.map(|last| &last.name).filter(|name| is_dns_subdomain(name));
        let written = ObjectId::new(namespace, last.unwrap_or(&secret.name));
        Some(Self { kamus_secret, cipher, origin, scope, secret, written, values })
    }

    /// The loss that shows with no call to a KMS, if there is one.
    pub async fn unconfigured_key(&self) -> Option<Opening> {
        let message = match self.origin {
            Origin::Manifest => return None,
            Origin::Keys(keys) => {
                let key = keys.iter().find(|key| self.cipher.lacks(key))?;
                loss::of_key(&self.written.name, key, &self.remedy())
            }
            Origin::Unknown => {
                let mut unknown = Vec::new();
                for (key, value) in &self.values {
                    let error = self.cipher.examine(value, self.reader()).await.err();
                    unknown.extend(error.filter(DecryptError::blames_the_key).map(|it| (key, it)));
                }
                let keys: Vec<_> = unknown.iter().map(|(key, _)| showable_key(key)).collect();
                loss::of_values(&self.written.name, &keys, &unknown.first()?.1, &self.remedy())
            }
        };
        Some(Opening::Lost(None, message))
    }

    pub async fn try_all(&self) -> Opening {
        let attempts = self.values.iter().map(|(_, value)| self.error_of(value));
        let errors: Vec<_> = parallel(CONCURRENT_UNWRAPS, attempts).await;
        let failed = || {
            let all = self.values.iter().zip(&errors).enumerate();
            all.filter_map(|(position, ((key, value), error))| {
                Some((position, *key, value, error.as_ref()?))
            })
        };
        let lost = || failed().filter(|(_, _, value, error)| self.is_lost_by(value, error));
        if let Some((position, _, _, error)) = lost().next() {
            let keys: Vec<_> = lost().map(|(_, key, ..)| showable_key(key)).collect();
            let message = loss::of_values(&self.written.name, &keys, error, &self.remedy());
            return Opening::Lost(self.culprit(position), message);
        }
        if failed().any(|(.., error)| error.is_inconclusive()) {
            return Opening::Unknown;
        }
        let damaged = failed().find_map(|(position, ..)| self.culprit(position));
        let mut results = self.values.iter().zip(&errors);
        let one_opens = results.any(|((_, value), error)| error.is_none() && self.includes(value));
        // With no record of the Secret's keys, the damaged value may be the one that was lost.
        let is_proven = one_opens && (damaged.is_none() || self.origin != Origin::Unknown);
        Opening::NoLoss { is_proven: is_proven || self.origin == Origin::Manifest, damaged }
    }

    /// The result if every value has opened.
    pub fn all_opened(&self) -> Opening {
        let is_proven = self.origin == Origin::Manifest || self.included().next().is_some();
        Opening::NoLoss { is_proven, damaged: None }
    }

    /// The value at `position` if that is given, or else any that stands for the Secret.
    pub fn find(&self, key: KeyId, position: Option<usize>) -> Option<&Ciphertext> {
        let has_key = |value: &&Ciphertext| self.key_id(value) == key;
        match position {
            Some(position) => self.values.get(position).map(|(_, value)| value).filter(has_key),
            None => self.included().find(has_key),
        }
    }

    pub async fn error_of(&self, value: &Ciphertext) -> Option<DecryptError> {
        self.cipher.decrypt(value, self.reader()).await.err()
    }

    pub fn is_lost_by(&self, value: &Ciphertext, error: &DecryptError) -> bool {
        self.includes(value) && self.origin.is_lost_by(error)
    }

    pub fn culprit(&self, position: usize) -> Option<FailedValue> {
        Some(FailedValue { key: self.key_id(&self.values.get(position)?.1), position })
    }

    /// Of the values that stand for the Secret.
    pub fn key_ids(&self) -> Box<[KeyId]> {
        BTreeSet::from_iter(self.included().map(|value| self.key_id(value))).into_iter().collect()
    }

    fn included(&self) -> impl Iterator<Item = &Ciphertext> {
        self.values.iter().map(|(_, value)| value).filter(|value| self.includes(value))
    }

    fn includes(&self, value: &Ciphertext) -> bool {
        self.origin.includes(|| self.cipher.opening_key(value))
    }

    fn key_id(&self, value: &Ciphertext) -> KeyId {
        self.cipher.key_id(value, &self.scope)
    }

    fn reader(&self) -> Reader<'_> {
        Reader { scope: &self.scope, secret: Some(&self.secret.name) }
    }

    fn remedy(&self) -> String {
        let has_others =
            |value: &Ciphertext| value.envelope().is_some_and(|it| it.keys().len() > 1);
        let all_have_others = self.values.iter().all(|(_, value)| has_others(value));
        loss::remedy(&self.kamus_secret.metadata.name, &self.written, all_have_others)
    }
}
