//! The ControllerRevision that keeps a KamusSecret's last values that passed, still encrypted.

use k8s_openapi::api::apps::v1::ControllerRevision;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{ObjectMeta, OwnerReference};
use k8s_openapi::apimachinery::pkg::runtime::RawExtension;
use serde::Deserialize;
use serde_json::json;

use super::manifest::Values;
use super::{API_VERSION, KIND, KamusSecret, Value};

/// The label whose value is the KamusSecret's UID.
pub const OWNER: &str = "kamus.soluto.com/revision-of";

/// Its `data` is stored, and has the fields of a manifest that the Secret's data is made from.
pub fn of(kamus_secret: &KamusSecret) -> ControllerRevision {
    let KamusSecret { metadata, target, .. } = kamus_secret;
    let texts = |values: &Option<Values>| {
        let texts = values.iter().flat_map(|it| &it.0).filter_map(|(key, value)| match value {
            Value::Text(text) => Some((key.clone(), json!(text))),
            Value::Other(_) => None,
        });
        serde_json::Map::from_iter(texts)
    };
    let owner = OwnerReference {
        api_version: API_VERSION.into(),
        kind: KIND.into(),
        name: metadata.name.clone(),
        uid: metadata.uid.clone(),
        // No StatefulSet adopts a revision that has a controller.
        controller: Some(true),
        block_owner_deletion: None,
    };
    ControllerRevision {
        metadata: ObjectMeta {
            name: Some(format!("kamus-{}-{}", metadata.uid, metadata.generation)),
            namespace: Some(metadata.namespace.clone()),
            labels: Some([(OWNER.into(), metadata.uid.clone())].into()),
            owner_references: Some(vec![owner]),
            ..ObjectMeta::default()
        },
        revision: metadata.generation,
        data: Some(RawExtension(json!({
            "serviceAccount": kamus_secret.service_account,
            "type": kamus_secret.secret_type,
            "stringData": texts(&kamus_secret.string_data),
            "data": texts(&kamus_secret.data),
            "templates": kamus_secret.templates,
            "target": {"omit": target.as_ref().and_then(|target| target.omit.as_ref())},
        }))),
    }
}

/// `kamus_secret` with the values of `revision`. They open only in its own namespace, as any would.
pub fn restore(kamus_secret: &KamusSecret, revision: &ControllerRevision) -> Option<KamusSecret> {
    let old = KamusSecret::deserialize(&revision.data.as_ref()?.0).ok()?;
    let mut target = kamus_secret.target.clone().unwrap_or_default();
    target.omit = old.target.and_then(|target| target.omit);
    Some(KamusSecret {
        service_account: old.service_account,
        secret_type: old.secret_type,
        string_data: old.string_data,
        data: old.data,
        templates: old.templates,
        target: Some(target),
        ..kamus_secret.clone()
    })
}
