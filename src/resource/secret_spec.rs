//! All of a manifest but its values: the Secret's settings, and the scope that it decrypts as.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Display;

use super::inherit::inheritable;
use super::template::Template;
use super::validate::{check_count, check_type};
use super::{Failure, KamusSecret, Mode, Reason, Strings, mark};
use crate::types::names::{
    is_data_key, is_dns_subdomain, is_label_value, is_namespace_pattern, is_qualified_name,
    showable_key,
};
use crate::types::object_id::ObjectId;
use crate::types::scope::Scope;

/// Everything about the Secret but the values.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct SecretSpec {
    pub id: ObjectId,
    pub secret_type: String,
    pub immutable: bool,
    pub labels: Strings,
    pub annotations: Strings,
    pub templates: BTreeMap<String, Template>,
    /// The values that only feed templates.
    pub omit: BTreeSet<String>,
}

/// What is wrong with a manifest, and in which of its top-level fields.
#[derive(Debug)]
pub struct Invalid {
    pub field: &'static str,
    pub message: String,
}

impl Invalid {
    fn new(field: &'static str, message: impl ToString) -> Self {
        Self { field, message: message.to_string() }
    }
}

impl From<Invalid> for Failure {
    fn from(invalid: Invalid) -> Self {
        Self::new(Reason::InvalidManifest, invalid.message)
    }
}

impl SecretSpec {
    pub fn read(manifest: &KamusSecret) -> Result<(Self, Scope), Invalid> {
        if manifest.unreadable {
            let message =
                "a field has the wrong type: compare it with `kubectl explain kamussecret`";
            return Err(Invalid::new("kind", message));
        }
        let metadata = &manifest.metadata;
        if !is_dns_subdomain(&metadata.name) {
            return Err(Invalid::new("metadata", "metadata.name is missing, or not a valid name"));
        }
        let account = manifest.service_account.as_deref().unwrap_or_default();
        let reader = Scope::of_reader(&metadata.namespace, account);
        let reader = reader.map_err(|error| Invalid::new("serviceAccount", error))?;
        check_target(manifest)?;
        if !manifest.copy_to().iter().all(|pattern| is_namespace_pattern(pattern)) {
            return Err(Invalid::new(
                "copyTo",
                "copyTo takes names of namespaces, prefixes such as preview-*, or \"*\"",
            ));
        }

        let values = manifest.data.iter().chain(&manifest.string_data);
        let keys: BTreeSet<_> =
            values.flat_map(|values| values.0.keys().map(String::as_str)).collect();
        let templates = templates(manifest, &keys)?;
        check_count(keys.len() + templates.len())
            .map_err(|error| Invalid::new("stringData", error))?;
        let secret_type = manifest.secret_type.as_deref().filter(|name| !name.is_empty());
        let secret_type = secret_type.unwrap_or("Opaque").to_owned();
        let target = manifest.target.as_deref().cloned().unwrap_or_default();
        let omit = BTreeSet::from_iter(target.omit.unwrap_or_default());
        check_omit(&omit, &keys, &templates)?;
        let has_key =
            |key: &str| keys.contains(key) && !omit.contains(key) || templates.contains_key(key);
        check_type(&secret_type, has_key).map_err(|error| Invalid::new("type", error))?;

        let mut labels = inheritable(&metadata.labels);
        let mut annotations = Strings::new();
        if manifest.propagate_annotations == Some(true) {
            annotations = inheritable(&metadata.annotations);
        }
        labels.extend(target.labels.unwrap_or_default());
        annotations.extend(target.annotations.unwrap_or_default());
        let id = manifest.target_id();
        let immutable = target.immutable == Some(true);
        Ok((Self { id, secret_type, immutable, labels, annotations, templates, omit }, reader))
    }

    /// The keys of the Secret that the value `key` goes into.
    pub fn keys_made_from<'a>(&'a self, key: &'a str) -> BTreeSet<&'a str> {
        let templates = self.templates.iter().filter(|(_, template)| template.uses(key));
        let own = (!self.omit.contains(key)).then_some(key);
        templates.map(|(name, _)| name.as_str()).chain(own).collect()
    }
}

/// A misspelt key would leave the real one in the Secret.
fn check_omit(
    omit: &BTreeSet<String>,
    keys: &BTreeSet<&str>,
    templates: &BTreeMap<String, Template>,
) -> Result<(), Invalid> {
    for key in omit {
        let problem = if !keys.contains(key.as_str()) {
            "which is no key of stringData or data"
        } else if !templates.values().any(|template| template.uses(key)) {
            "which no template uses. Use it in one, or remove the value"
        } else {
            continue;
        };
        let message = format!("target.omit names \"{}\", {problem}", showable_key(key));
        return Err(Invalid::new("target", message));
    }
    Ok(())
}

fn templates(
    manifest: &KamusSecret,
    keys: &BTreeSet<&str>,
) -> Result<BTreeMap<String, Template>, Invalid> {
    let parse = |(name, text): (&String, &String)| {
        let invalid = |problem: &dyn Display| {
            Invalid::new("templates", format_args!("templates.{} {problem}", showable_key(name)))
        };
        if !is_data_key(name) {
            return Err(invalid(
                &"is not a valid key. Use up to 253 letters, digits, '-', '_' and '.'",
            ));
        } else if keys.contains(name.as_str()) {
            return Err(invalid(&"has the name of a value; rename one"));
        }
        let parsed = Template::parse(text, |key| keys.contains(key));
        Ok((name.clone(), parsed.map_err(|error| invalid(&error))?))
    };
    manifest.templates.iter().flatten().map(parse).collect()
}

fn check_target(manifest: &KamusSecret) -> Result<(), Invalid> {
    let invalid = |message: String| Err(Invalid::new("target", message));
    let Some(target) = &manifest.target else { return Ok(()) };
    if !is_dns_subdomain(&manifest.target_id().name) {
        return invalid(
            "target.name is not a valid name. Use lower-case letters, digits, '-' and '.'".into(),
        );
    }
    for (field, strings) in [("labels", &target.labels), ("annotations", &target.annotations)] {
        for (key, value) in strings.iter().flatten() {
            // Otherwise a manifest could forge a mark, or give itself consent.
            if key.starts_with(mark::PREFIX) {
                return invalid(format!(
                    "target.{field} cannot set keys under {}; remove them",
                    mark::PREFIX
                ));
            }
            if !is_qualified_name(key) || (field == "labels" && !is_label_value(value)) {
                return invalid(format!(
                    "target.{field}.{} is not valid in Kubernetes",
                    showable_key(key)
                ));
            }
        }
    }

    let is_filled = |strings: &Option<Strings>| strings.iter().any(|strings| !strings.is_empty());
    let owners_choices = [
        ("type", !matches!(manifest.secret_type.as_deref(), None | Some("" | "Opaque"))),
        ("propagateAnnotations", manifest.propagate_annotations == Some(true)),
        ("copyTo", !manifest.copy_to().is_empty()),
        ("target.immutable", target.immutable == Some(true)),
        ("target.labels", is_filled(&target.labels)),
        ("target.annotations", is_filled(&target.annotations)),
    ];
    match owners_choices.iter().find(|(_, is_set)| *is_set && manifest.mode() == Mode::Merge) {
        Some((field, _)) => invalid(format!(
            "target.mode Merge adds only keys to someone else's Secret: remove {field}"
        )),
        None => Ok(()),
    }
}
