//! Publishes one KamusSecret's Events, and keeps those that must be tried again.

use super::log_failure;
use crate::cluster::events::{Event, reference};
use crate::cluster::resources::EVENTS;
use crate::cluster::{ApiError, DeniedBy};
use crate::controller::Controller;
use crate::resource::{API_VERSION, Failure, KIND, KamusSecret};

/// Of each, only the latest Event is worth a retry.
#[derive(Clone, Copy)]
pub enum Topic {
    Outcome,
    Loss,
    Expiry,
}

#[derive(Debug, Default, PartialEq, Eq)]
pub struct Outbox {
    /// By topic.
    unsent: [Option<Event>; 3],
    /// Why the last Event was not published. It is logged only when it changes.
    failure: Option<Failure>,
}

impl Outbox {
    /// Publishes `event`, or else the topic's unsent one.
    pub async fn send(
        &mut self,
        controller: &Controller,
        kamus_secret: &KamusSecret,
        topic: Topic,
        event: Option<Event>,
    ) {
        if let Some(event) = event.or(self.withdraw(topic)) {
            let unsent = self.publish(controller, kamus_secret, event).await;
            self.keep(topic, unsent);
        }
    }

    /// Keeps `event` for a retry, unless the topic has one.
    pub fn keep(&mut self, topic: Topic, event: Option<Event>) {
        self.unsent[topic as usize] = self.withdraw(topic).or(event);
    }

    pub fn withdraw(&mut self, topic: Topic) -> Option<Event> {
        self.unsent[topic as usize].take()
    }

    pub fn is_empty(&self) -> bool {
        self.unsent.iter().all(Option::is_none)
    }

    /// Returns the Event if it should be tried again.
    pub async fn publish(
        &mut self,
        controller: &Controller,
        kamus_secret: &KamusSecret,
        event: Event,
    ) -> Option<Event> {
        let meta = &kamus_secret.metadata;
        let about = reference(API_VERSION, KIND, &kamus_secret.id(), &meta.uid);
        let Err(error) = controller.cluster.publish(about, &event).await else {
            self.failure = None;
            return None;
        };
        controller.metrics.report_failure("event");
        controller.report_permissions.observe_error(&error);
        let needed = [EVENTS.permission("create", &meta.namespace)];
        let failure = controller.cluster.diagnose("write an Event", &error, &needed).await;
        if self.failure.as_ref() != Some(&failure) {
            log_failure(kamus_secret, self.failure.insert(failure));
        }
        match error {
            ApiError::Refused { by: DeniedBy::TerminatingNamespace, .. } | ApiError::NotFound => {
                None
            }
            _ => Some(event),
        }
    }
}
