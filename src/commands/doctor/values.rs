//! Which keys the cluster's values need, and whether a backup of the keys opens them.

use std::collections::{BTreeMap, BTreeSet};

use k8s_openapi::api::core::v1::ConfigMap;

use super::objects::reason_of;
use super::report::Count;
use super::{Doctor, Severity, abbreviate, text};
use crate::cipher::{Cipher, Ciphertext, DecryptError};
use crate::envelope::KeyRef;
use crate::kms::reference::describe;
use crate::repo::source::values::{Encrypted, in_text};
use crate::resource::{KamusSecret, Reason, Value};
use crate::types::names::showable_key;
use crate::types::object_id::ObjectId;
use crate::types::scope::Scope;
use crate::types::within::Within;

/// The key name shown for old values, which name no key. Only a controller that has opened one
/// knows its key.
pub const OLD_KEY: &str = "legacy";

/// The places of the values that didn't open, by what is wrong with them.
type Failures = BTreeMap<String, Vec<String>>;

impl Doctor<'_> {
    pub(super) async fn check_values(&mut self, kamus_secrets: &[KamusSecret]) {
        let mut failures = Failures::new();
        for kamus_secret in kamus_secrets {
            let mut keys =
                kamus_secret.status.iter().flat_map(|status| status.keys.iter().flatten());
            let old_key = keys.find(|key| key.starts_with(OLD_KEY)).map_or(OLD_KEY, String::as_str);
            let reader = Scope::of_reader(
                &kamus_secret.metadata.namespace,
                kamus_secret.service_account.as_deref().unwrap_or_default(),
            );
            let reason = Reason::from_name(reason_of(kamus_secret));
            for (key, value) in kamus_secret
                .data
                .iter()
                .chain(&kamus_secret.string_data)
                .flat_map(|values| &values.0)
            {
                let place = format!("{} {}", kamus_secret.id(), showable_key(key));
                let value = if let Value::Text(text) = value {
                    text.parse::<Ciphertext>().ok()
                } else {
                    None
                };
                match value {
                    Some(value) => {
                        let holder = kamus_secret.id().to_string();
                        self.count(&value, old_key, &holder, &place, |it| it.in_kamus_secrets += 1);
                        match (reason, keys_of(&value)) {
                            // Of several keys, status doesn't say which one opened it.
                            (Some(Reason::Synced), Some(keys)) if keys.len() == 1 => {
                                self.keys.configured.extend(keys)
                            }
                            (Some(Reason::Suspended), keys) => self.keys.needed.extend(keys),
                            _ => {}
                        }
                        self.open(&value, reader.as_ref().ok().into_iter(), place, &mut failures)
                            .await;
                    }
                    None => {
                        failures.entry("is not a whole ciphertext".into()).or_default().push(place)
                    }
                }
            }
        }
        self.report_failures(failures);
    }

    pub(super) async fn check_config_maps(&mut self, watched: &[String]) {
        let mut found = Vec::new();
        let cluster = self.cluster;
        let mut each = |json: &str| {
            let Ok(map) = serde_json::from_str::<ConfigMap>(json) else { return };
            let id = ObjectId::new(
                &map.metadata.namespace.unwrap_or_default(),
                &map.metadata.name.unwrap_or_default(),
            );
            let binary = map
                .binary_data
                .into_iter()
                .flatten()
                .map(|(key, bytes)| (key, String::from_utf8_lossy(&bytes.0).into()));
            for (key, text) in map.data.into_iter().flatten().chain(binary) {
                let values = in_text(&text).into_iter().map(|found| match found.value.ok()? {
                    Encrypted::Current(value) => Some(Ciphertext::Current(value)),
                    Encrypted::Legacy(value) => value.map(Ciphertext::Legacy),
                });
                found.extend(
                    values.map(|value| (id.clone(), format!("ConfigMap {id} {key}"), value)),
                );
            }
        };
        let list = async |within: &Within| {
            cluster.list_json(&within.path("/api/v1", "configmaps"), &mut each).await
        };
        self.list_with_fallback("configmaps", watched, list).await;

        let mut failures = Failures::new();
        let mut accounts = BTreeMap::new();
        for (id, place, value) in found {
            let namespace = id.namespace.clone();
            let Some(value) = value else {
                let severity =
                    if self.cipher.is_some() { Severity::Fault } else { Severity::Warning };
                self.report.add(
                    severity,
                    "values",
                    format!("{place} holds a damaged value."),
                    "Encrypt it again.",
                );
                continue;
            };
            self.count(&value, OLD_KEY, &format!("ConfigMap {id}"), &place, |it| {
                it.in_config_maps += 1
            });
            self.keys.needed.extend(keys_of(&value));
            // An old value doesn't name its account, so try each account in its namespace.
            if self.cipher.is_some()
                && keys_of(&value).is_none()
                && !accounts.contains_key(&namespace)
            {
                accounts.insert(namespace.clone(), self.accounts(&namespace).await);
            }
            self.open(&value, accounts.get(&namespace).into_iter().flatten(), place, &mut failures)
                .await;
        }
        self.report_failures(failures);
    }

    async fn accounts(&mut self, namespace: &str) -> Vec<Scope> {
        let path = format!("/api/v1/namespaces/{namespace}/serviceaccounts");
        let accounts = self.list("decrypt", &path, |_| true).await.unwrap_or_default();
        let names = accounts.iter().map(|account| text(&account["metadata"]["name"])).chain([""]);
        names.filter_map(|name| Scope::of_reader(namespace, name).ok()).collect()
    }

    /// Counts a value under each of its keys.
    fn count(
        &mut self,
        value: &Ciphertext,
        old_key: &str,
        holder: &str,
        place: &str,
        add: fn(&mut Count),
    ) {
        let keys: BTreeSet<_> = match value {
            Ciphertext::Current(value) => value.keys().into_iter().map(describe).collect(),
            Ciphertext::Legacy(_) => [old_key.replace(char::is_control, " ")].into(),
        };
        // With the current key, a value needs none of its others here.
        let current = self.report.current_key.clone().filter(|current| keys.contains(current));
        for key in keys {
            if current.as_ref().is_none_or(|current| *current == key) {
                self.report.needed_by.entry(key.clone()).or_default().insert(holder.into());
            }
            add(self.report.values.entry(key).or_default().entry(value.format()).or_default());
        }
        self.recovery.iter_mut().for_each(|recovery| recovery.note(value, place));
    }

    async fn open(
        &mut self,
        value: &Ciphertext,
        readers: impl Iterator<Item = &Scope>,
        place: String,
        failures: &mut Failures,
    ) {
        let Some(cipher) = self.cipher else { return };
        match open(cipher, value, readers).await {
            Ok(()) => self.report.opened += 1,
            Err(error) => failures.entry(error.to_string()).or_default().push(place),
        }
    }

    fn report_failures(&mut self, failures: Failures) {
        for (problem, places) in failures.into_iter().filter(|_| self.cipher.is_some()) {
            let fix =
                "Don't rely on these keys alone. Add the missing one, or encrypt the value again.";
            let each = if places.len() > 1 { "Each of " } else { "" };
            self.report.fault("decrypt", format!("{each}{} {problem}.", abbreviate(&places)), fix);
        }
    }
}

fn keys_of(value: &Ciphertext) -> Option<BTreeSet<KeyRef>> {
    match value {
        Ciphertext::Current(value) => {
            Some(value.keys().iter().map(|key| key.reference().clone()).collect())
        }
        Ciphertext::Legacy(_) => None,
    }
}

/// Only an old value needs a reader.
async fn open(
    cipher: &Cipher,
    value: &Ciphertext,
    readers: impl Iterator<Item = &Scope>,
) -> Result<(), DecryptError> {
    if let Ciphertext::Current(value) = value {
        return cipher.recover(value).await.map(drop);
    }
    for reader in readers {
        match cipher.decrypt(value, reader.into()).await {
            Err(DecryptError::LegacyFailed) => {}
            answer => return answer.map(drop),
        }
    }
    Err(DecryptError::LegacyFailed)
}
