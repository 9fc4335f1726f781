//! Kubernetes Events. Callers publish only news, so each is a new object and `create` is enough.

use k8s_openapi::api::core::v1::ObjectReference;
use k8s_openapi::api::events::v1::Event;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{MicroTime, ObjectMeta};
use k8s_openapi::jiff::Timestamp;
use kube::Api;
use kube::api::PostParams;

use super::{ApiError, Cluster, call};
use crate::object_id::ObjectId;
use crate::text::truncate;

/// The API server refuses longer ones.
const MAX_NOTE_BYTES: usize = 1024;
const MAX_INSTANCE_BYTES: usize = 128;
const REPORTER: &str = "kamus-controller";

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Notice {
    pub is_warning: bool,
    pub reason: &'static str,
    pub note: String,
}

impl Cluster {
    pub async fn publish(&self, about: ObjectReference, notice: &Notice) -> Result<(), ApiError> {
        self.may_write()?;
        let api =
            Api::namespaced(self.client.clone(), about.namespace.as_deref().unwrap_or_default());
        let pod = std::env::var("HOSTNAME").ok().filter(|name| !name.is_empty());
        let event = Event {
            metadata: ObjectMeta {
                generate_name: Some(name_prefix(about.name.as_deref().unwrap_or_default())),
                ..ObjectMeta::default()
            },
            event_time: Some(MicroTime(Timestamp::now())),
            type_: Some(if notice.is_warning { "Warning" } else { "Normal" }.into()),
            reason: Some(notice.reason.into()),
            note: Some(truncate(&notice.note, MAX_NOTE_BYTES)),
            action: Some("Sync".into()),
            regarding: Some(about),
            reporting_controller: Some(REPORTER.into()),
            reporting_instance: Some(truncate(
                pod.as_deref().unwrap_or(REPORTER),
                MAX_INSTANCE_BYTES,
            )),
            ..Event::default()
        };
        call(api.create(&PostParams::default(), &event)).await.map(drop)
    }
}

pub fn reference(api_version: &str, kind: &str, id: &ObjectId, uid: &str) -> ObjectReference {
    ObjectReference {
        api_version: Some(api_version.into()),
        kind: Some(kind.into()),
        namespace: Some(id.namespace.clone()),
        name: Some(id.name.clone()),
        uid: Some(uid.into()),
        ..ObjectReference::default()
    }
}

/// Short enough that the API server keeps all of it, and valid wherever the name was cut.
fn name_prefix(name: &str) -> String {
    let start: String = name.chars().take(50).collect();
    format!("{}-", start.trim_end_matches(['.', '-']))
}
