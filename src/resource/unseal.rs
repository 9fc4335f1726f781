//! From a manifest to the Secret that it stands for. The controller and `kamus unseal` share it.
//!
//! It has three steps, so that a caller can stop before the costly one: [`Sealed::read`] is pure,
//! [`Sealed::examine`] unwraps no key, and [`Sealed::decrypt`] does.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::Secret;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;

use super::validate::{check_data, check_size};
use super::{Failure, KamusSecret, Reason, SecretSpec, Strings, Value};
use crate::cipher::{Cipher, Ciphertext, DecryptError};
use crate::telemetry::object_gauges::ValueCounts;
use crate::types::limits;
use crate::types::names::{is_data_key, showable_key};
use crate::types::scope::{Reader, Scope};
use crate::types::secret::Plaintext;
use crate::util::parallel::parallel;
use crate::util::text::decode_base64;

pub const CONCURRENT_UNWRAPS: usize = 8;

/// A valid manifest whose values are still encrypted.
#[derive(Debug)]
pub struct Sealed {
    pub spec: SecretSpec,
    scope: Scope,
    values: BTreeMap<String, SealedValue>,
}

#[derive(Debug)]
struct SealedValue {
    field: Field,
    ciphertext: Result<Ciphertext, DecryptError>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Field {
    Data,
    StringData,
}

/// What a manifest's values need in order to open.
#[derive(Debug, Default)]
pub struct KeyUsage {
    pub keys: BTreeSet<String>,
    /// The configured keys that open them. `None` if that is not known of every value.
    pub opening_keys: Option<BTreeSet<String>>,
    pub legacy_values: usize,
    pub counts: ValueCounts,
}

#[derive(Debug)]
pub struct Unsealed {
    pub spec: SecretSpec,
    pub data: BTreeMap<String, Plaintext>,
}

impl Sealed {
    pub fn read(manifest: &KamusSecret) -> Result<Self, Failure> {
        let (spec, scope) = SecretSpec::read(manifest)?;
        Ok(Self { spec, scope, values: read_values(manifest)? })
    }

    /// All three steps.
    pub async fn unseal(manifest: &KamusSecret, cipher: &Cipher) -> Result<Unsealed, Failure> {
        let sealed = Self::read(manifest)?;
        sealed.examine(cipher).await?;
        sealed.decrypt(cipher).await
    }

    /// The target's name counts, and not the KamusSecret's, which `target.name` would defeat.
    fn reader(&self) -> Reader<'_> {
        Reader { scope: &self.scope, secret: Some(&self.spec.id.name) }
    }

    pub fn key_usage(&self, cipher: &Cipher) -> KeyUsage {
        let values = || self.values.values().filter_map(|value| value.ciphertext.as_ref().ok());
        let mut counts = ValueCounts::new();
        values().for_each(|value| {
            *counts.entry((cipher.key_label(value), value.format())).or_default() += 1
        });
        KeyUsage {
            counts,
            opening_keys: values().map(|value| cipher.opening_key(value)).collect(),
            keys: values().flat_map(|value| cipher.key_names(value)).collect(),
            legacy_values: values().filter(|value| matches!(value, Ciphertext::Legacy(_))).count(),
        }
    }

    pub async fn examine(&self, cipher: &Cipher) -> Result<(), Failure> {
        let mut problems = Problems::default();
        for (key, value) in &self.values {
            let examined = match &value.ciphertext {
                Ok(ciphertext) => cipher.examine(ciphertext, self.reader()).await,
                Err(error) => Err(error.clone()),
            };
            if let Err(error) = examined {
                problems.add_decrypt_error(value.field, key, &error);
            }
        }
        // Some damage shows only in decryption, and the report must name every damaged value.
        if !problems.are_all(Reason::DecryptFailed) {
            problems.into_result()?;
        }
        Ok(())
    }

    /// Returns all of the values, or none.
    pub async fn decrypt(&self, cipher: &Cipher) -> Result<Unsealed, Failure> {
        let Self { spec, values, .. } = self;
        let attempts = values.values().map(|value| async {
            cipher.decrypt(value.ciphertext.as_ref().map_err(Clone::clone)?, self.reader()).await
        });
        let opened: Vec<_> = parallel(CONCURRENT_UNWRAPS, attempts).await;

        let mut data = BTreeMap::new();
        let mut problems = Problems::default();
        for ((key, value), opened) in values.iter().zip(opened) {
            match opened.map(|plaintext| value.field.decode(plaintext)) {
                Ok(Some(plaintext)) => drop(data.insert(key.clone(), plaintext)),
                Ok(None) => problems.add_invalid(
                    value.field,
                    key,
                    "does not decrypt to base64. Move it to stringData, which takes any bytes",
                ),
                Err(error) => problems.add_decrypt_error(value.field, key, &error),
            }
        }
        problems.into_result()?;

        let invalid = |message| Failure::new(Reason::InvalidManifest, message);
        let mut budget = limits::PLAINTEXT_BYTES;
        let mut rendered = Vec::new();
        for (name, template) in &spec.templates {
            let text = template.render(&data, &mut budget);
            rendered.push((
                name.clone(),
                text.map_err(|problem| invalid(format!("templates.{name} {problem}")))?,
            ));
        }
        data.extend(rendered);
        // Omitted values count too, since they take as much memory.
        check_size(&data).map_err(|error| invalid(error.to_string()))?;
        data.retain(|key, _| !spec.omit.contains(key));
        check_data(&spec.secret_type, &data).map_err(|error| invalid(error.to_string()))?;
        Ok(Unsealed { spec: spec.clone(), data })
    }
}

impl Unsealed {
    /// The Secret, with no owner and none of the controller's marks.
    pub fn to_secret(&self) -> Secret {
        let SecretSpec { id, secret_type, immutable, labels, annotations, .. } = self.spec.clone();
        let non_empty = |strings: Strings| (!strings.is_empty()).then_some(strings);
        let data =
            self.data.iter().map(|(key, value)| (key.clone(), ByteString(value.expose().into())));
        Secret {
            metadata: ObjectMeta {
                name: Some(id.name.clone()),
                namespace: Some(id.namespace.clone()),
                labels: non_empty(labels),
                annotations: non_empty(annotations),
                ..ObjectMeta::default()
            },
            type_: Some(secret_type),
            data: Some(data.collect()),
            immutable: immutable.then_some(true),
            ..Secret::default()
        }
    }
}

fn read_values(manifest: &KamusSecret) -> Result<BTreeMap<String, SealedValue>, Failure> {
    let mut texts = BTreeMap::new();
    let mut problems = Problems::default();
    // In this order, so that stringData wins.
    let fields = [(Field::Data, &manifest.data), (Field::StringData, &manifest.string_data)];
    for (field, values) in fields {
        for (key, value) in values.iter().flat_map(|values| &values.0) {
            match value {
                _ if !is_data_key(key) => problems.add_invalid(
                    field,
                    &showable_key(key),
                    "is not a valid key. Use up to 253 letters, digits, '-', '_' and '.'",
                ),
                Value::Text(text) => drop(texts.insert(key, (field, text))),
                Value::Other(kind) => problems.add_invalid(
                    field,
                    key,
                    &format!("is {kind}, not a string. Put the output of `kamus encrypt` there"),
                ),
            }
        }
    }
    problems.into_result()?;
    let parse = |(key, (field, text)): (&String, (Field, &String))| {
        (key.clone(), SealedValue { field, ciphertext: text.parse().map_err(DecryptError::from) })
    };
    Ok(texts.into_iter().map(parse).collect())
}

impl Field {
    fn decode(self, plaintext: Plaintext) -> Option<Plaintext> {
        match self {
            Self::StringData => Some(plaintext),
            Self::Data => decode_base64(plaintext.expose()).map(|bytes| Plaintext::new(&bytes[..])),
        }
    }
}

impl fmt::Display for Field {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Data => "data",
            Self::StringData => "stringData",
        })
    }
}

/// The values that failed, grouped by what is wrong with them.
#[derive(Default)]
struct Problems(BTreeMap<(Reason, String), Vec<String>>);

impl Problems {
    fn add(&mut self, reason: Reason, field: Field, key: &str, problem: String) {
        self.0.entry((reason, problem)).or_default().push(format!("{field}.{key}"));
    }

    fn add_invalid(&mut self, field: Field, key: &str, problem: &str) {
        self.add(Reason::InvalidManifest, field, key, problem.to_owned());
    }

    fn add_decrypt_error(&mut self, field: Field, key: &str, error: &DecryptError) {
        let reason = match error {
            DecryptError::Format(_)
            | DecryptError::NotAuthentic(_)
            | DecryptError::RejectedByVault
            | DecryptError::LegacyFailed => Reason::DecryptFailed,
            DecryptError::WrongScope { .. }
            | DecryptError::WrongName { .. }
            | DecryptError::OnlyIntoSecret(_)
            | DecryptError::PrefixNotAllowed(_) => Reason::WrongScope,
            DecryptError::UnknownKey(_) | DecryptError::NoLegacyKey => Reason::UnknownKey,
            DecryptError::Unavailable(_) => Reason::KeyUnavailable,
        };
        self.add(reason, field, key, format!("{error}{}", error.advice()));
    }

    fn are_all(&self, reason: Reason) -> bool {
        self.0.keys().all(|(found, _)| *found == reason)
    }

    fn into_result(self) -> Result<(), Failure> {
        let Some(&(reason, _)) = self.0.keys().next() else { return Ok(()) };
        // A message can be cut short, so long lists of keys come after everything else.
        let mut sentences = Vec::new();
        let mut lists = Vec::new();
        for ((_, problem), places) in &self.0 {
            sentences.push(match &places[..] {
                [place] => format!("{place} {problem}."),
                [first, _, _, _, ..] => {
                    lists.push(format!("Like {first}: {}.", places[1..].join(", ")));
                    format!("Each of {} values, such as {first}, {problem}.", places.len())
                }
                _ => format!("Each of {} {problem}.", places.join(", ")),
            });
        }
        Err(Failure::new(reason, [sentences, lists].concat().join(" ")))
    }
}
