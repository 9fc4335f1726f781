//! A KamusSecret as users write it. The comments on its fields become `kubectl explain`.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::fmt;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::Deserialize;
use serde::de::{Deserializer, IgnoredAny, MapAccess, SeqAccess, Visitor};

use super::metadata::{LAST_APPLIED, Metadata, Strings};
use super::status::Status;
use super::target::{Mode, OnDelete, Target};
use super::template::Template;
use crate::cipher::Ciphertext;
use crate::envelope::FormatError;
use crate::types::limits;
use crate::types::object_id::ObjectId;

/// Encrypted values that are safe to commit. The controller decrypts them into a Secret in the
/// same namespace, and keeps that Secret in step.
#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct KamusSecret {
    #[serde(default)]
    #[schemars(skip)]
    pub metadata: Metadata,
    /// The service account that the values were encrypted for, if any. It need not exist.
    pub service_account: Option<String>,
    /// The Secret's type; Opaque by default. Service account and bootstrap tokens are refused.
    #[serde(rename = "type")]
    pub secret_type: Option<String>,
    /// Ciphertexts that decrypt to the Secret's values, which may be any bytes. A key here wins
    /// over the same key in data.
    pub string_data: Option<Values>,
    /// Ciphertexts that decrypt to base64, which is then decoded.
    pub data: Option<Values>,
    /// Whether this object's annotations are copied to the Secret. Labels always are.
    pub propagate_annotations: Option<bool>,
    /// More keys, made from the values. <%= KEY %> stands for a value, and may pass it through the
    /// filters urlencode, base64, json and trim, as in <%= KEY | urlencode %>.
    pub templates: Option<Strings>,

    /// Which Secret is written, and how.
    pub target: Option<Box<Target>>,

    /// Namespaces that get a copy of the Secret, if both ends agree: names, prefixes such as
    /// preview-*, or "*".
    pub copy_to: Option<Vec<String>>,

    /// While it is true, the Secret is neither updated nor repaired.
    pub suspend: Option<bool>,

    /// What happens when a workload fails on new values. Hold, the default, stops the other restarts.
    /// Rollback also returns the Secret and its copies to the last values that passed.
    pub on_restart_failure: Option<OnRestartFailure>,

    /// What the controller last found.
    pub status: Option<Status>,
    /// Set on a stored object whose fields have the wrong types, which an older CRD can allow.
    #[serde(skip)]
    pub unreadable: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize, JsonSchema)]
pub enum OnRestartFailure {
    Hold,
    Rollback,
}

impl KamusSecret {
    pub fn id(&self) -> ObjectId {
        self.metadata.id()
    }

    pub fn target_id(&self) -> ObjectId {
        let name = self.target.as_ref().and_then(|target| target.name.as_ref());
        ObjectId::new(
            &self.metadata.namespace,
            name.filter(|name| !name.is_empty()).unwrap_or(&self.metadata.name),
        )
    }

    pub fn mode(&self) -> Mode {
        self.target.as_ref().and_then(|target| target.mode).unwrap_or_default()
    }

    /// Whether its Secret, copies and merged keys are kept when it is deleted.
    pub fn keeps_on_delete(&self) -> bool {
        self.target.as_ref().is_some_and(|target| target.on_delete == Some(OnDelete::Keep))
    }

    pub fn adopts(&self) -> bool {
        self.target.as_ref().is_some_and(|target| target.adopt.is_some())
    }

    pub fn rolls_back(&self) -> bool {
        self.on_restart_failure == Some(OnRestartFailure::Rollback)
    }

    pub fn copy_to(&self) -> &[String] {
        self.copy_to.as_deref().unwrap_or_default()
    }

    /// The most bytes that its templates can give, known without decrypting.
    pub fn max_template_bytes(&self) -> usize {
        // A ciphertext is longer than its plaintext.
        let length = |key: &str| {
            let values = self.data.iter().chain(&self.string_data);
            let lengths = values.filter_map(|values| match values.0.get(key)? {
                Value::Text(text) => Some(text.len()),
                Value::Other(_) => None,
            });
            lengths.max()
        };
        let templates = self.templates.iter().flat_map(Strings::values);
        let templates =
            templates.filter_map(|text| Template::parse(text, |key| length(key).is_some()).ok());
        let bytes = templates.map(|template| template.max_bytes(|key| length(key).unwrap_or(0)));
        bytes.fold(0, usize::saturating_add).min(limits::PLAINTEXT_BYTES)
    }

    pub fn value_count(&self) -> usize {
        self.data.iter().chain(&self.string_data).map(|values| values.0.len()).sum()
    }

    /// Each key with its value. A key in both fields comes twice.
    pub fn values(&self) -> impl Iterator<Item = (&str, Result<Ciphertext, FormatError>)> {
        let entries = self.data.iter().chain(&self.string_data).flat_map(|values| &values.0);
        entries.map(|(key, value)| match value {
            Value::Text(text) => (key.as_str(), text.parse()),
            Value::Other(_) => (key.as_str(), Err(FormatError::NotACiphertext)),
        })
    }

    /// Parses an object from the API server. If other fields are unreadable, the metadata is still
    /// enough to report the problem on the object.
    pub fn from_stored(json: &str) -> Option<Self> {
        #[derive(Deserialize)]
        struct MetadataAndStatus {
            metadata: Metadata,
            status: Option<Status>,
        }
        let Ok(mut object) = serde_json::from_str::<Self>(json) else {
            let MetadataAndStatus { metadata, status } = serde_json::from_str(json).ok()?;
            return Some(Self { metadata, status, unreadable: true, ..Self::default() });
        };
        if json.contains(r#"\":null"#) {
            object.restore_blanks(json);
        }
        Some(object)
    }

    /// A client-side `kubectl apply` drops a key whose value was left blank, which would silently
    /// remove it from the Secret. Only the last-applied annotation still has the key.
    fn restore_blanks(&mut self, json: &str) -> Option<()> {
        let stored: serde_json::Value = serde_json::from_str(json).ok()?;
        let applied: Self =
            serde_json::from_str(stored["metadata"]["annotations"][LAST_APPLIED].as_str()?).ok()?;
        for (applied, ours) in
            [(applied.data, &mut self.data), (applied.string_data, &mut self.string_data)]
        {
            for (key, value) in applied.unwrap_or_default().0 {
                if value == Value::Other("null") {
                    ours.get_or_insert_default().0.entry(key).or_insert(value);
                }
            }
        }
        Some(())
    }
}

#[derive(Debug, Clone, Default, Deserialize)]
pub struct Values(pub BTreeMap<String, Value>);

/// Untyped, as in Kamus's CRD. With a strings-only schema the API server drops `key: null` in
/// silence, and quotes a wrongly typed value in its errors.
impl JsonSchema for Values {
    fn schema_name() -> Cow<'static, str> {
        "Values".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({"type": "object", "x-kubernetes-preserve-unknown-fields": true})
    }
}

/// Whatever stands under a key of `data` or `stringData`.
#[derive(Clone, PartialEq, Eq)]
pub enum Value {
    Text(String),
    /// What it is instead, as in "a number".
    Other(&'static str),
}

/// Hides the text, which may be a plaintext that was pasted by mistake.
impl fmt::Debug for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Value(..)")
    }
}

impl<'de> Deserialize<'de> for Value {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(AnyValue)
    }
}

/// Skips lists and maps without building them, so no depth of nesting fails the whole object.
struct AnyValue;

impl<'de> Visitor<'de> for AnyValue {
    type Value = Value;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("any value")
    }

    fn visit_str<E>(self, text: &str) -> Result<Value, E> {
        Ok(Value::Text(text.to_owned()))
    }

    fn visit_bool<E>(self, _: bool) -> Result<Value, E> {
        Ok(Value::Other("a boolean"))
    }

    fn visit_i64<E>(self, _: i64) -> Result<Value, E> {
        Ok(Value::Other("a number"))
    }

    fn visit_u64<E>(self, _: u64) -> Result<Value, E> {
        Ok(Value::Other("a number"))
    }

    fn visit_f64<E>(self, _: f64) -> Result<Value, E> {
        Ok(Value::Other("a number"))
    }

    fn visit_unit<E>(self) -> Result<Value, E> {
        Ok(Value::Other("null"))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, items: A) -> Result<Value, A::Error> {
        IgnoredAny.visit_seq(items).map(|_| Value::Other("a list"))
    }

    fn visit_map<A: MapAccess<'de>>(self, entries: A) -> Result<Value, A::Error> {
        IgnoredAny.visit_map(entries).map(|_| Value::Other("a map"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_field_of_the_wrong_type_leaves_enough_to_report_on() {
        let json = r#"{"metadata": {"name": "db", "namespace": "shop"}, "serviceAccount": 7}"#;
        let object = KamusSecret::from_stored(json).unwrap();
        assert!(object.unreadable);
        assert_eq!(object.id().to_string(), "shop/db");
    }
}
