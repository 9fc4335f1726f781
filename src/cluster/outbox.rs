//! The Events about one object that are still to be written.

use k8s_openapi::api::core::v1::ObjectReference;

use super::events::Event;
use super::resources::EVENTS;
use super::{ApiError, Cluster, DeniedBy};
use crate::resource::Failure;
use crate::telemetry::metrics::Metrics;

/// Bounds the memory of an object whose Events are refused for good.
const MAX_UNSENT: usize = 8;

/// A later Event on a topic makes an earlier one pointless.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Topic {
    Outcome,
    StatusWrite,
    Loss,
    Expiry,
}

#[derive(Debug, Default, PartialEq, Eq)]
pub struct Outbox {
    /// Oldest first.
    unsent: Vec<(Option<Topic>, Event)>,
    /// Why the last write failed. It is logged only when it changes.
    failure: Option<Failure>,
}

impl Outbox {
    pub fn add(&mut self, topic: Option<Topic>, event: Event) {
        topic.into_iter().for_each(|topic| self.withdraw(topic));
        self.unsent.drain(..self.unsent.len().saturating_sub(MAX_UNSENT - 1));
        self.unsent.push((topic, event));
    }

    pub fn withdraw(&mut self, topic: Topic) {
        self.unsent.retain(|(own, _)| *own != Some(topic));
    }

    pub fn is_empty(&self) -> bool {
        self.unsent.is_empty()
    }

    /// Stops at the first Event that is refused, and keeps the rest for the next call.
    pub async fn flush(
        &mut self,
        cluster: &Cluster,
        about: &ObjectReference,
        metrics: &Metrics,
    ) -> Result<(), ApiError> {
        while let Some((_, event)) = self.unsent.first() {
            if let Err(error) = cluster.publish(about.clone(), event).await {
                metrics.report_failure("event");
                self.log(cluster, about, &error).await;
                // No Event can ever be written in a namespace that is going.
                if let ApiError::Refused { by: DeniedBy::TerminatingNamespace, .. }
                | ApiError::NotFound = error
                {
                    self.unsent.clear();
                }
                return Err(error);
            }
            self.unsent.remove(0);
        }
        *self = Self::default();
        Ok(())
    }

    async fn log(&mut self, cluster: &Cluster, about: &ObjectReference, error: &ApiError) {
        let [kind, namespace, name] = [&about.kind, &about.namespace, &about.name]
            .map(|part| part.as_deref().unwrap_or_default());
        let needed = [EVENTS.permission("create", namespace)];
        let failure = cluster.diagnose("write an Event", error, &needed).await;
        if self.failure.as_ref() != Some(&failure) {
            let (reason, missing_permissions) = (failure.reason.name(), failure.missing_list());
            tracing::warn!(
                kind,
                namespace,
                name,
                reason,
                missing_permissions,
                "{}",
                failure.message
            );
            self.failure = Some(failure);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_keeps_the_newest_events_and_one_of_each_topic() {
        let mut outbox = Outbox::default();
        for number in 0..12 {
            let topic = (number >= 10).then_some(Topic::Loss);
            outbox.add(topic, Event::normal("Test", number.to_string()));
        }
        let notes = Vec::from_iter(outbox.unsent.iter().map(|(_, event)| event.note.as_str()));
        assert_eq!(notes, ["3", "4", "5", "6", "7", "8", "9", "11"]);
    }
}
