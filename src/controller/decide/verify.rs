//! Whether the API server stored what was sent. Mutating admission can change any of it.

use std::collections::BTreeSet;
use std::fmt;
use std::time::Duration;

use k8s_openapi::api::core::v1::Secret;
use kube::ResourceExt;

use super::ownership::is_controller;
use crate::resource::{Failure, Reason, Unsealed, mark};
use crate::types::object_id::ObjectId;
use crate::util::text::abbreviate;

/// A dry run of a create uses another name, so it misses a webhook that matches by name. After an
/// altered replacement, wait this long before the next.
pub const ALTERED_REPLACEMENT_BACKOFF: Duration = Duration::from_secs(5 * 60);

/// A part of the Secret that we set, and that was not stored as sent. Holds names from the
/// manifest, and never a value.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Difference {
    Type,
    Immutable,
    Owner,
    Label(String),
    Annotation(String),
    Key(String),
}

pub type Differences = BTreeSet<Difference>;

/// What others add is no difference, unless later reconciles would misread it. `content` is what the
/// manifest asks for; a clean-up has none, and only its marks count.
pub fn differences(sent: &Secret, stored: &Secret, content: Option<&Unsealed>) -> Differences {
    let controller = |secret: &Secret| {
        secret.owner_references().iter().find(|owner| is_controller(owner)).cloned()
    };
    // In a merge, these are the other writer's to choose.
    let is_all_ours = mark::Mark::on(sent).is_some();
    let settings = [
        (Difference::Type, sent.type_ != stored.type_),
        (Difference::Immutable, sent.immutable == Some(true) && stored.immutable != Some(true)),
        (Difference::Owner, controller(sent) != controller(stored)),
    ];
    let settings = settings.into_iter().filter(|(_, differs)| is_all_ours && *differs);

    let spec = content.map(|content| &content.spec);
    let labels = spec.iter().flat_map(|spec| spec.labels.keys().map(String::as_str));
    let labels = labels.chain([mark::MANAGED]);
    let labels = labels.filter(|name| sent.labels().get(*name) != stored.labels().get(*name));
    let annotations = spec.iter().flat_map(|spec| spec.annotations.keys().map(String::as_str));
    let annotations = annotations.chain([mark::MARK, mark::MERGED]);
    let annotations =
        annotations.filter(|name| sent.annotations().get(*name) != stored.annotations().get(*name));
    let keys = content.iter().flat_map(|content| &content.data).filter(|(key, value)| {
        let found = stored.data.as_ref().and_then(|data| data.get(*key));
        found.is_none_or(|found| found.0 != value.expose())
    });

    settings
        .map(|(difference, _)| difference)
        .chain(labels.map(|name| Difference::Label(name.into())))
        .chain(annotations.map(|name| Difference::Annotation(name.into())))
        .chain(keys.map(|(key, _)| Difference::Key(key.clone())))
        .collect()
}

/// Whether another write would mend anything. `now` is how the Secret differs, and `after` is how a
/// dry run of that write differs.
pub fn would_mend(now: &Differences, after: &Differences) -> bool {
    now.is_empty() || !now.is_subset(after)
}

/// An unused name that is like `name`, for a dry run of its creation.
pub fn probe_name(name: &str, random: u32) -> String {
    let start = name.get(..240).unwrap_or(name).trim_end_matches(['.', '-']);
    format!("{start}-{random:08x}")
}

pub fn failure(id: &ObjectId, differences: &Differences) -> Failure {
    let names: Vec<_> = differences.iter().map(ToString::to_string).collect();
    let message = format!(
        "Admission changed Secret {id} as it was written. These differ from what was sent: {}. Find \
         the mutating webhook or policy, as with `kubectl get mutatingwebhookconfigurations`, and \
         make it leave them alone.",
        abbreviate(&names),
    );
    Failure::new(Reason::Altered, message)
}

impl fmt::Display for Difference {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Type => write!(f, "the type"),
            Self::Immutable => write!(f, "immutable"),
            Self::Owner => write!(f, "the owner"),
            Self::Label(name) => write!(f, "the label {name}"),
            Self::Annotation(name) => write!(f, "the annotation {name}"),
            Self::Key(name) => write!(f, "the key {name}"),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::super::fixtures::{edited, kamus_secret, merged, unsealed, written};
    use super::*;

    fn named(sent: &Secret, patch: Value, content: Option<&Unsealed>) -> String {
        let found = differences(sent, &edited(sent, patch), content);
        found.iter().map(ToString::to_string).collect::<Vec<_>>().join(", ")
    }

    #[test]
    fn what_admission_may_change_in_a_secret_of_ours() {
        let fields = json!({"target": {"immutable": true, "labels": {"ours": "1"}, "annotations": {"note": "1"}}});
        let content = unsealed(&kamus_secret(fields.clone()), "a=1 b=2");
        let sent = written(fields, "shop/db", "a=1 b=2");
        let owner = json!({"apiVersion": "v1", "kind": "Pod", "name": "other", "uid": "u"});
        let owners = json!([sent.owner_references()[0], owner]);
        #[rustfmt::skip]
        let rules = [
            ("nothing", json!({}), ""),
            ("adds a key, a label and an annotation", json!({"data": {"c": "eA=="}, "metadata": {"labels": {"x": "1"}, "annotations": {"x": "1"}}}), ""),
            ("adds an owner and a finalizer", json!({"metadata": {"ownerReferences": owners, "finalizers": ["x"]}}), ""),
            ("changes one value and drops another", json!({"data": {"a": "eA==", "b": null}}), "the key a, the key b"),
            ("changes the settings", json!({"type": "other", "immutable": null}), "the type, immutable"),
            ("drops the owner", json!({"metadata": {"ownerReferences": null}}), "the owner"),
            ("drops the labels", json!({"metadata": {"labels": null}}), "the label kamus.soluto.com/managed, the label ours"),
            ("drops the annotations", json!({"metadata": {"annotations": null}}), "the annotation kamus.soluto.com/mark, the annotation note"),
            ("adds a mark of ours", json!({"metadata": {"annotations": {mark::MERGED: "{}"}}}), "the annotation kamus.soluto.com/merged"),
        ];
        for (case, patch, expected) in rules {
            assert_eq!(named(&sent, patch, Some(&content)), expected, "{case}");
        }
    }

    #[test]
    fn in_a_merge_only_our_keys_and_record_count() {
        let content = unsealed(&kamus_secret(json!({})), "ours=1");
        let sent = merged("Delete");
        let owner = json!({"apiVersion": "v1", "kind": "Pod", "name": "other", "uid": "u", "controller": true});
        let theirs = json!({"data": {"theirs": "eA=="}, "metadata": {"ownerReferences": [owner]}});
        assert_eq!(named(&sent, theirs, Some(&content)), "");
        assert_eq!(named(&sent, json!({"data": {"ours": "eA=="}}), Some(&content)), "the key ours");
        let no_record = json!({"data": {"ours": "eA=="}, "metadata": {"annotations": null}});
        assert_eq!(named(&sent, no_record, None), "the annotation kamus.soluto.com/merged");
    }

    #[test]
    fn a_secret_is_written_again_only_if_that_mends_something() {
        let keys = |names: &str| names.chars().map(|name| Difference::Key(name.into())).collect();
        #[rustfmt::skip]
        let rules = [
            ("admission still does the same", "a", "a", false),
            ("it would do even more", "a", "ab", false),
            ("it is mended", "a", "", true),
            ("it is half mended, or someone has changed another key", "ab", "a", true),
        ];
        for (case, now, after, expected) in rules {
            assert_eq!(would_mend(&keys(now), &keys(after)), expected, "{case}");
        }
    }
}
