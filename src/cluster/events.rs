//! Kubernetes Events. Callers never repeat an Event, so each is a new object and `create` is
//! enough.

use k8s_openapi::api::core::v1::ObjectReference;
use k8s_openapi::api::events::v1 as api;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{MicroTime, ObjectMeta};
use k8s_openapi::jiff::Timestamp;
use kube::Api;
use kube::api::PostParams;

use super::client::call;
use super::{ApiError, Cluster};
use crate::types::object_id::ObjectId;
use crate::util::text::truncate;

/// The API server rejects longer values.
const MAX_NOTE_BYTES: usize = 1024;
const MAX_INSTANCE_BYTES: usize = 128;
const REPORTER: &str = "kamus-controller";

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Event {
    pub kind: EventType,
    pub reason: &'static str,
    pub note: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum EventType {
    Normal,
    Warning,
}

impl Event {
    pub fn normal(reason: &'static str, note: String) -> Self {
        Self { kind: EventType::Normal, reason, note }
    }

    pub fn warning(reason: &'static str, note: String) -> Self {
        Self { kind: EventType::Warning, reason, note }
    }

    pub fn is_warning(&self) -> bool {
        self.kind == EventType::Warning
    }
}

impl Cluster {
    pub async fn publish(&self, about: ObjectReference, event: &Event) -> Result<(), ApiError> {
        let api =
            Api::namespaced(self.client.clone(), about.namespace.as_deref().unwrap_or_default());
        let pod = std::env::var("HOSTNAME").ok().filter(|name| !name.is_empty());
        let object = api::Event {
            metadata: ObjectMeta {
                generate_name: Some(name_prefix(about.name.as_deref().unwrap_or_default())),
                ..ObjectMeta::default()
            },
            event_time: Some(MicroTime(Timestamp::now())),
            type_: Some(if event.is_warning() { "Warning" } else { "Normal" }.into()),
            reason: Some(event.reason.into()),
            note: Some(truncate(&event.note, MAX_NOTE_BYTES)),
            action: Some("Sync".into()),
            regarding: Some(about),
            reporting_controller: Some(REPORTER.into()),
            reporting_instance: Some(truncate(
                pod.as_deref().unwrap_or(REPORTER),
                MAX_INSTANCE_BYTES,
            )),
            ..api::Event::default()
        };
        call(api.create(&PostParams::default(), &object)).await.map(drop)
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
