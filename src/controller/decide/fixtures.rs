//! Objects for the tests of decisions. The KamusSecret is `shop/db`, and so is its Secret.

use std::collections::BTreeMap;
use std::sync::Arc;

use k8s_openapi::api::core::v1::Secret;
use serde_json::{Value, json};

use super::plan::{self, Plan};
use crate::cluster::SecretEntry;
use crate::resource::mark::ALLOW_MERGE;
use crate::resource::{KamusSecret, SecretSpec, Unsealed};
use crate::types::object_id::ObjectId;
use crate::types::secret::Plaintext;

pub const UID: &str = "uid-of-db";

pub fn id() -> ObjectId {
    ObjectId::new("shop", "db")
}

/// `shop/db`, with `fields` laid over it.
pub fn kamus_secret(fields: Value) -> KamusSecret {
    let base = json!({"metadata": {"namespace": "shop", "name": "db", "uid": UID}});
    serde_json::from_value(overlay(base, fields)).unwrap()
}

/// `values` reads as in "a=1 b=2".
pub fn unsealed(kamus_secret: &KamusSecret, values: &str) -> Unsealed {
    let data = pairs(values).map(|(key, value)| (key.into(), Plaintext::new(value))).collect();
    Unsealed { spec: SecretSpec::read(kamus_secret).unwrap().0, data }
}

/// A Secret `shop/db` that someone else made.
pub fn foreign(values: &str) -> Secret {
    let metadata = json!({"namespace": "shop", "name": "db", "uid": "u", "resourceVersion": "1"});
    let mut secret: Secret =
        serde_json::from_value(json!({"metadata": metadata, "type": "Opaque"})).unwrap();
    let data =
        pairs(values).map(|(key, value)| (key.into(), k8s_openapi::ByteString(value.into())));
    secret.data = Some(data.collect());
    secret
}

/// What the KamusSecret with `fields` writes at `place`, as the API server stores it.
pub fn written(fields: Value, place: &str, values: &str) -> Secret {
    let kamus_secret = kamus_secret(fields);
    let (namespace, name) = place.split_once('/').unwrap();
    let id = ObjectId::new(namespace, name);
    let secret = result(plan::converge(&kamus_secret, &unsealed(&kamus_secret, values), &id, None));
    edited(&secret, json!({"metadata": {"name": name, "uid": "u", "resourceVersion": "1"}}))
}

/// Someone else's Secret with `theirs=1`, into which `db` has merged `ours=1`.
pub fn merged(on_delete: &str) -> Secret {
    let kamus_secret = kamus_secret(json!({"target": {"mode": "Merge", "onDelete": on_delete}}));
    let live = annotated(&foreign("theirs=1"), ALLOW_MERGE, "db");
    result(
        super::merge::plan(&kamus_secret, &unsealed(&kamus_secret, "ours=1"), Some(&live)).unwrap(),
    )
}

/// `patch` is a merge patch.
pub fn edited(secret: &Secret, patch: Value) -> Secret {
    serde_json::from_value(overlay(json!(secret), patch)).unwrap()
}

pub fn annotated(secret: &Secret, name: &str, value: impl Into<Value>) -> Secret {
    edited(secret, json!({"metadata": {"annotations": {name: value.into()}}}))
}

pub fn controlled_by(secret: &Secret, api_version: &str, kind: &str, name: &str) -> Secret {
    let owner = json!({"apiVersion": api_version, "kind": kind, "name": name, "uid": "old", "controller": true});
    edited(secret, json!({"metadata": {"ownerReferences": [owner]}}))
}

pub fn entries<'a>(secrets: impl IntoIterator<Item = &'a Secret>) -> Vec<Arc<SecretEntry>> {
    secrets.into_iter().map(|secret| SecretEntry::of(secret).into()).collect()
}

/// The Secret that a plan writes.
#[track_caller]
pub fn result(plan: Plan) -> Secret {
    plan.secret().expect("it writes no Secret").clone()
}

/// A Secret's data, as in "a=1 b=2".
pub fn values(secret: &Secret) -> String {
    let pair = |(key, value): (&String, &k8s_openapi::ByteString)| {
        format!("{key}={}", String::from_utf8_lossy(&value.0))
    };
    secret.data.iter().flat_map(BTreeMap::iter).map(pair).collect::<Vec<_>>().join(" ")
}

fn pairs(values: &str) -> impl Iterator<Item = (&str, &str)> {
    values.split_whitespace().map(|pair| pair.split_once('=').unwrap())
}

fn overlay(base: Value, patch: Value) -> Value {
    let Value::Object(patch) = patch else { return patch };
    let mut fields = if let Value::Object(fields) = base { fields } else { Default::default() };
    for (name, value) in patch {
        let old = fields.remove(&name).unwrap_or_default();
        if !value.is_null() {
            fields.insert(name, overlay(old, value));
        }
    }
    fields.into()
}
